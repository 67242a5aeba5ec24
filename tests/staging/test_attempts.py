"""Handlers of staged exceptions see the state as it was at the raise."""

import contextlib
import dataclasses
import logging
import math

from case_oracle import agreement_test, case
from staging_oracle import refused

LONG = [float((7 * i) % 23 - 11) for i in range(40)]
SIGNS = (1.5,), (-2.0,), (-20.0,), (0.0,)
LOOPS = (LONG,), ([1.0] * 40,)
log = logging.getLogger(__name__)


class Rejected(Exception):
    def __init__(self, reason, value):
        super().__init__(f"{reason}: {value}")
        self.reason, self.value = reason, value


class Found(Exception):
    pass


def positive(x):
    if x < -10:
        raise KeyError("far out")
    if x < 0:
        raise ValueError(f"negative: {x}")
    return x


@dataclasses.dataclass
class Account:
    balance: float
    tries: int = 0

    def withdraw(self, amount):
        self.tries += 1
        if amount > self.balance:
            raise Rejected("too much", amount - self.balance)
        if amount < -8:
            raise Rejected("negative", amount)
        self.balance -= amount


@case(*LOOPS)
def attributes_of_the_exception(xp, amounts):
    account, short, odd = Account(5.0), 0.0, 0
    for amount in amounts:
        try:
            account.withdraw(amount)
        except Rejected as error:
            if error.reason == "negative":
                odd += 1
            else:
                short += error.value
    return account.balance, account.tries, short, odd


@case(*LOOPS)
def exception_ends_nested_loops(xp, values):
    seen = 0
    try:
        for i in range(20):
            for j in range(20):
                seen += 1
                if values[i] + values[j + 20] > 19:
                    raise Found(i, j)
    except Found as found:
        return found.args[0], found.args[1], seen
    return -1, -1, seen


@case(*SIGNS)
def inner_handler_raises_another(xp, x):
    steps = 0
    try:
        try:
            steps += 1
            positive(x)
            steps += 10
        except ValueError as error:
            steps += 100
            raise RuntimeError("wrapped") from error
        finally:
            steps += 1000
    except RuntimeError:
        steps += 10000
    except KeyError:
        steps = -steps
    return steps


@case(*SIGNS)
def bare_raise_under_a_condition(xp, x):
    y = 0.0
    try:
        try:
            y = positive(x)
        except (KeyError, ValueError):
            y = 7.0
            if x < -1:
                raise
            y = 8.0
    except LookupError:
        y += 100
    except Exception:
        y += 200
    return y


@case(*SIGNS)
def uncaught_after_cleaning_up(xp, x):
    try:
        return positive(x)
    except ValueError:
        x = x + 1
        raise


@case(*LOOPS)
def list_changed_after_a_raise(xp, values):
    kept, bad = [], []
    for value in values:
        try:
            kept.append(positive(value))
            kept.append(1.0)
        except ValueError:
            bad.append(value)
        except KeyError:
            continue
    return len(kept), len(bad), sum(kept), sum(bad)


@case(*SIGNS)
def containers_changed_after_a_raise(xp, x):
    items, table, seen = [1.0], {"a": 1.0}, {1}
    try:
        items.append(2.0)
        positive(x)
        items.append(3.0)
        table["a"] = 5.0
        table["b"] = 6.0
        seen.add(2)
    except (ValueError, KeyError):
        items[0] = 9.0
    return len(items), sum(items), table["a"], "b" in table, len(seen)


@case(*LOOPS)
def jumps_from_handlers(xp, values):
    total = errors = closed = 0
    for value in values:
        try:
            if value == 3:
                continue
            total += positive(value + 5)
        except ValueError:
            errors += 1
            if errors > 4:
                break
            continue
        finally:
            closed += 1
        total += 0.5
    else:
        total = -total
    return total, errors, closed


@case(*SIGNS)
def else_is_not_guarded(xp, x):
    try:
        y = positive(x + 5)
    except (ValueError, KeyError):
        return -1.0
    else:
        return positive(y - 4)


@case(*SIGNS)
def errors_of_python(xp, x):
    count = 0
    try:
        a = math.sqrt(x)
    except ValueError:
        a, count = 0.0, count + 1
    try:
        b = 1 / float(x)
    except ZeroDivisionError:
        b, count = 0.0, count + 10
    try:
        c = [1.0, 2.0, 3.0][int(x)]
    except IndexError:
        c, count = 0.0, count + 100
    try:
        d = {1: 5.0, -2: 6.0}[int(x)]
    except KeyError:
        d, count = 0.0, count + 1000
    return a, b, c, d, count


@case((2.0,), (-3.0,), grad=True)
def gradient_of_the_handler_alone(xp, x):
    try:
        if x <= 0:
            raise ValueError
        y = xp.log(x) * xp.sqrt(x)
    except ValueError:
        y = x * x
    return y


class Timer:
    def __init__(self):
        self.opened = self.closed = 0

    def __enter__(self):
        self.opened += 1
        return self

    def __exit__(self, kind, error, traceback):
        self.closed += 1
        return False


@case(*SIGNS)
def manager_between(xp, x):
    timer, y = Timer(), 0.0
    try:
        with timer:
            y = positive(x)
            timer.opened += 5
    except (ValueError, KeyError):
        y = -1.0
    return y, timer.opened, timer.closed


@case(*SIGNS)
def exception_kept_for_later(xp, x):
    last = None
    for attempt in range(3):
        try:
            y = positive(x + attempt)
            break
        except ValueError as error:
            last = error
        except KeyError:
            return -5.0
    else:
        raise last
    return y + (last is None)


@case(*SIGNS)
def message_is_only_logged(xp, x):
    try:
        y = positive(x)
    except (ValueError, KeyError) as error:
        text = f"failed at {x:.2f}: {error}"
        log.debug(text)
        log.debug("%s and %r", error, x)
        log.debug("failed: " + str(error))
        y = 0.0
    return y


@case(*LOOPS)
def messages_are_collected(xp, values):
    problems = []
    for at, value in enumerate(values[:5]):
        if value < 0:
            problems.append(f"item {at} is {value}")
    return len(problems)


@case(*SIGNS)
def message_is_raised_later(xp, x):
    problem = None
    if x < -10:
        problem = f"{x} is far out"
    elif x < 0:
        problem = "%.1f is negative" % x  # noqa: UP031
    if problem is not None:
        raise ValueError(problem)
    return x


@case(*SIGNS)
def kind_of_the_exception(xp, x):
    try:
        positive(x)
    except Exception as error:
        return 1 if isinstance(error, KeyError) else 2 + (type(error).__name__ == "ValueError")
    return 0


@case((3,), (0,), (30,))
def only_an_exception_ends_the_loop(xp, n):
    count = 0
    try:
        while True:
            if count >= n:
                raise StopIteration
            count += 1
    except StopIteration:
        return count


@case(*SIGNS)
def return_in_finally(xp, x):
    def clean(x):
        try:
            return positive(x)
        except ValueError:
            return 5.0
        finally:
            calls.append(1)

    calls = []
    try:
        y = clean(x)
    except KeyError:
        y = 6.0
    return y, len(calls)


@case(*SIGNS)
def bound_only_without_a_raise(xp, x):
    try:
        y = positive(x)
        ok = True
    except (ValueError, KeyError):
        ok = False
    return y if ok else -1.0


@case(*SIGNS)
def raise_within_an_expression(xp, x):
    calls = [0]

    def counted(value):
        calls[0] += 1
        return positive(value)

    try:
        y = sum(counted(x + k) for k in (3, 1, 0)) + max([counted(x - 1), 2.0])
    except (ValueError, KeyError):
        y = -1.0
    return y, calls[0]


@case(*SIGNS)
def assertion_is_caught(xp, x):
    try:
        assert x > 0, f"{x} is not positive"
        assert xp.isfinite(1 / x)
    except AssertionError as error:
        log.debug("%s", error)
        return 0.0
    return 1 / x


@case(*SIGNS)
def index_after_a_raise_is_no_error(xp, x):
    table = [1.0, 2.0, 3.0]
    try:
        return table[int(positive(x))]
    except (ValueError, KeyError):
        return -1.0


@case((5.0,), (-2.0,))
def loop_after_a_raise_ends(xp, x):
    steps = 0
    try:
        positive(x)
        while x != 0:
            x -= 1
            steps += 1
    except ValueError:
        steps = -1
    return steps


@dataclasses.dataclass
class Interval:
    low: float
    high: float

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("empty")


@case(*SIGNS)
def constructor_raises(xp, x):
    try:
        span = Interval(0.0, x)
    except ValueError:
        span = Interval(x, 0.0)
    return span.high - span.low


class Overdrawn(Exception):
    def __init__(self, missing):
        Exception.__init__(self, f"{missing} short")
        self.missing = missing


@contextlib.contextmanager
def nested(depth):
    depth[0] += 1
    try:
        yield
    finally:
        depth[0] -= 1


@case(*SIGNS)
def raise_through_a_generator_that_cleans_up(xp, x):
    depth = [0]
    try:
        with nested(depth):
            if x < 0:
                raise Overdrawn(-x)
            depth[0] += 10
    except Overdrawn as error:
        return depth[0], error.missing
    return depth[0], 0.0


@contextlib.contextmanager
def counted(count):
    yield
    count[0] += 1


@refused(1.0, "where a graph cannot follow")
def test_raise_skips_the_rest_of_a_generator(xp, x):
    count = [0]
    with contextlib.suppress(ValueError):
        with counted(count):
            if x < 0:
                raise ValueError  # here
    return count[0]


test_agrees_with_python = agreement_test(globals())
