"""Long loops are one graph loop, and the result does not depend on that choice."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import agrees, assert_close, primitives, refused, staged

import autograph_lite as ag

LONG = [np.sin(np.arange(40.0)).tolist(), np.cos(np.arange(40.0)).tolist()]


def over_array(xp, x):
    total = 0
    for index, (a, b) in enumerate(zip(x, reversed(x)), 1):
        total += index * a - b
    return total


def with_exit(xp, x):
    for i in range(len(x)):
        if x[i] > 0.99:
            break
    return i


def stacked(xp, x):
    h, outputs = 0, [x[0]]
    for value in x:
        h = xp.tanh(h + value)
        outputs.append(h)
    return xp.stack(outputs)


def stacked_backwards(xp, x):
    h, outputs = xp.zeros(2), []
    for value in reversed(x):
        h = h * 0.5 + value
        outputs.insert(0, h)
    return xp.stack(outputs[::-1], axis=1)


def previous_is_none(xp, x):
    previous, total = None, 0
    for value in x:
        if previous is not None:
            total += abs(value - previous)
        previous = value
    return total


def over_plain_numbers(xp, x):
    for count, limit in enumerate([0.01 * k for k in range(len(x))]):
        if limit > x[1] / 4:
            return count
    return -1


def endless(xp, x):
    for k in itertools.count(2, 3):
        if k > x[1] * 30:
            return k
    return 0


SCALING = [over_array, with_exit, stacked, stacked_backwards, previous_is_none, over_plain_numbers, endless]


@pytest.mark.parametrize("function", SCALING)
def test_long_loop_is_right(function):
    agrees(*LONG)(function)()


@pytest.mark.parametrize("function", SCALING)
def test_graph_does_not_grow_with_the_length(function):
    small, large = (primitives(jax.make_jaxpr(staged(function))(jnp.ones(n))) for n in (50, 1000))
    assert small == large


def test_short_loops_are_unrolled():
    def f(xp, x):
        for i in range(16):
            x = x + i
        for value in x:
            x = x * value
        return x

    assert not {"scan", "while"} & set(primitives(jax.make_jaxpr(staged(f))(jnp.ones(3))))


@pytest.mark.parametrize(("unroll", "length", "loops"), [(False, 3, 1), (True, 40, 0)])
def test_unroll_overrides_the_choice(unroll, length, loops):
    def over_range(xp, x):
        for i in range(length):
            ag.set_loop_options(unroll=unroll)
            x = x + i
        return x

    def over_rows(xp, x):
        total = 0
        for value in x:
            ag.set_loop_options(unroll=unroll)
            total += value
        return total

    for function in over_range, over_rows:
        assert primitives(jax.make_jaxpr(staged(function))(jnp.ones(length))).count("scan") == loops
        agrees([1.0] * length)(function)()


@agrees(*LONG)
def test_list_that_the_loop_also_reads(xp, x):
    sums = [0]
    for value in x:
        sums.append(sums[-1] + value)
    return sums


@agrees(*LONG)
def test_several_appends_of_structures_to_an_attribute(xp, x):
    class Log:
        entries = []

    for index, value in enumerate(x):
        Log.entries.append({"at": index, "value": value if value > 0 else 0})
        Log.entries += [(value, 1)]
    return Log.entries


@agrees(*LONG)
def test_appended_array_that_is_written_later(xp, x):
    buffer, history = xp.zeros(2), []
    for value in x:
        buffer[0] += value
        history.append(buffer)
    return xp.stack(history)


@agrees(0.5, 30.0, 1e6)
def test_long_loop_that_needs_a_python_index(xp, x):
    steps = [lambda v, k=k: v + k for k in range(20)]
    for i in range(len(steps)):
        if x > 100:
            break
        x = steps[i](x)
    return x


@agrees(0.5, 30.0, 1e6)
def test_while_that_needs_a_python_index(xp, x):
    steps, i = [xp.exp, xp.square, xp.negative], 0
    while i < len(steps):
        if x > 20:
            break
        x = steps[i](x)
        i += 1
    return x


@agrees(5, 0, 1)
def test_carry_whose_structure_settles_after_two_iterations(xp, n):
    before = last = None
    total = 0
    for i in range(n):
        total += i if before is None else before * last
        before, last = last, i
    return total


@agrees(1, 4)
def test_name_first_bound_in_a_loop(xp, n):
    for i in range(n):
        if i > 0:
            latest = latest + i  # noqa: F821
        else:
            latest = 0.5
    return latest


@pytest.mark.parametrize("head", ["for _ in range(n):", "for _ in range(100):", "while True:"])
def test_tracing_does_not_double_with_each_level(head, import_text, caplog):
    def traces(depth):
        lines = ["import logging", "count = logging.getLogger('traces').warning", "def f(n, x, state):"]
        for level in range(1, depth + 1):
            lines += ["    " * level + line for line in (f"t{level} = 0", head)]
        lines += ["    " * (depth + 1) + line for line in ("count(1)", f"t{depth + 1} = x", "state['k'] += x")]
        for level in range(depth, 0, -1):
            lines += ["    " * (level + 1) + line for line in (f"t{level} += t{level + 1}", f"if t{level} > n: break")]
        module = import_text("\n".join(lines) + "\n    return t1")
        jax.make_jaxpr(lambda n, x: ag.convert(module.f)(n, x, {"k": 0}))(2, 1.0)
        return sum(record.name == "traces" for record in caplog.records)

    assert 0 < traces(8) < 2**8 / 2


@agrees(0, 3, 10)
def test_condition_that_changes_state(xp, n):
    calls, error = [0], 99

    def far_off():
        calls[0] += 1
        return error > n

    while far_off():
        error = 20 // calls[0]
    while error < 50:
        error = calls[0] = calls[0] * 2
    return calls


@agrees(0, 1)
def test_else_of_an_endless_loop_is_never_traced(xp, n):
    while True:
        if (n := n + 1) > 3:
            break
    else:
        n = "never"
    return n


@refused(3, "An array whose size is traced is handed to `tile`")
def test_carry_that_grows_along_two_axes(xp, n):
    x = xp.ones((2, 2))
    for _ in range(n):
        x = xp.tile(x, (2, 2))  # here
    return x


@refused(3, "A list whose size is traced leaves converted code")
def test_comprehension_over_a_traced_range(xp, n):
    return [i for i in range(n)]  # here


@refused(2.0, "a scalar on one path and an array on another")
def test_sum_of_what_may_be_a_scalar(xp, x):
    y = xp.ones(3) if x > 0 else 1.0
    return xp.sum(y)  # here


@agrees(*LONG)
def test_index_acts_as_a_python_integer(xp, x):
    results = []
    for term in (
        lambda i: 1 / 2**i,
        lambda i: 2**-i,
        lambda i: 1 / (1 << i),
        lambda i: 1 / math.factorial(i),
        lambda i: isinstance(i + 1, int) and type(i) is int,
    ):
        total = 0
        for i, value in enumerate(x):
            total += value * term(i)
        results.append(total)
    return results


@agrees(*LONG)
def test_python_integer_that_outgrows_the_graphs(xp, x):
    total, weight = 0, 1
    for value in x:
        weight *= 3
        total += value * (weight / 3**39)
    return total


@agrees(*LONG)
def test_handler_for_what_only_a_python_index_raises(xp, x):
    total = 0
    for i, value in enumerate(x):
        try:
            total += value * (1 / i)
        except ZeroDivisionError:
            total += 100
    return total


@agrees(3, 0, 1)
def test_two_lists_trade_places(xp, n):
    previous, current = [1, 0, 0], [0, 0, 0]
    for _ in range(n):
        current[:] = 1, previous[0] + previous[1], previous[1] + previous[2]
        previous, current = current, previous
    return previous


def test_negative_power_of_an_integer_fails_at_run_time():
    graph = jax.jit(staged(lambda xp, n: 2 ** int(n)))
    assert graph(3) == 8
    with pytest.raises(jax.errors.JaxRuntimeError, match="Make the base a float"):
        graph(-1).block_until_ready()


@agrees((0, 2), (2, 0), (2, 3))
def test_nest_whose_innermost_loop_changes_types(xp, n, m):
    total, whole, row = 0, 0, 0
    for _ in range(n):
        for _ in range(m):
            k = 0
            while k < m:
                total, row, k = total + 0.5, row + xp.ones(2), k + 1
            whole += int(total)
    return total, whole, row * xp.ones(2)


@agrees(3, 0)
def test_a_while_that_ends_by_its_test_has_not_jumped(xp, n):
    first, count = True, 0
    while first or count < n:
        if not first:
            break
        first = False
    else:
        return -1
    return count


@agrees(3, 0)
def test_none_is_only_used_on_the_paths_that_have_replaced_it(xp, n):
    previous, count, total = None, 0, 0
    while count < n:
        if count > 0:
            total += count * previous
        previous, count = count + 2, count + 1
    return total


@agrees(3.0, 0.0)
def test_helpers_that_each_iteration_makes_anew(xp, n):
    total = 0.0
    while n > 0:

        def cost(step):
            return step * n

        def is_small(step):
            return cost(step) < 1

        step = 1.0
        while not is_small(step):
            step /= 2
        total, n = total + step, n - 1
    return total


def test_the_body_of_a_long_loop_with_an_exit_is_emitted_once():
    def settle(xp, x):
        for _ in range(100):
            x = xp.cos(x)
            if abs(x - 0.739) < 1e-2:
                break
        return x

    assert jax.jit(staged(settle)).lower(1.0).as_text().count("stablehlo.cosine") == 1
    assert_close(jax.jit(staged(settle))(1.0), settle(np, 1.0))


def test_an_effect_of_a_first_iteration_happens_once():
    seen = []
    note = ag.do_not_convert(lambda x: jax.debug.callback(seen.append, x))

    def count(x):
        for _ in range(100):
            note(x)
            x = x + 1
            if x > 2:
                break
        return x

    jax.jit(ag.convert(count))(0).block_until_ready()
    jax.effects_barrier()
    assert sorted(seen) == [0, 1, 2]


@agrees(0.0, 5.0)
def test_a_first_iteration_that_later_ones_need(xp, x):
    total, is_first = None, True
    for _ in range(2000):
        if is_first:
            total, is_first = x, False
        total = total + 1
        if total > 4:
            break
    return total


def test_a_first_iteration_that_fills_a_cache_or_writes_a_file_stands(tmp_path):
    class Log:
        @functools.cached_property
        def counts(self):
            return {"steps": 0}

    def by_property(x):
        log = Log()
        for _ in range(20):
            log.counts["steps"] += 1
            if (x := x * 2) > 20:
                break
        return log.counts["steps"]

    def by_function(x):
        counts = functools.cache(lambda: {"steps": 0})
        for _ in range(20):
            counts()["steps"] += 1
            if (x := x * 2) > 20:
                break
        return counts()["steps"]

    def with_header(x):
        with open(tmp_path / "log", "w") as file:
            for i in range(20):
                if i == 0:
                    file.write("header")
                if (x := x * 2) > 20:
                    break
        return len((tmp_path / "log").read_text())

    for function in by_property, by_function, with_header:
        assert jax.jit(ag.convert(function))(1.0) == function(1.0)


@refused(([1.0, 2.0], 2), "may or may not be the same object")
def test_identity_of_arrays_that_a_loop_swaps(xp, x, n):
    old, new, visits = x + 1, x + 2, 0
    first = old
    for _ in range(n):
        old, new = new, old
        if old is first:  # here
            visits += 1
    return visits


def test_identity_of_arrays_that_a_plain_loop_swaps():
    def visits(xp, x):
        old, new, count = x + 1, x + 2, 0
        first = old
        for _ in range(20):
            old, new = new, old
            count += old is first
        return count, old

    assert_close(jax.jit(staged(visits))(jnp.ones(2)), visits(np, np.ones(2)))
