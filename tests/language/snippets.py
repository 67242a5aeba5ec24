"""Corners of the language. Each public function takes `log`, which notes a value and returns it."""

# ruff: noqa: E721, F821, F841, F842, F811, F823, E722
import collections
import contextlib
import dataclasses
import enum
import functools
import sys
import warnings
import weakref

counter = 0


class _Truth:
    """Notes each time that its truth is taken."""

    def __init__(self, log, value):
        self.log, self.value = log, value

    def __bool__(self):
        return self.log(self.value)

    def __lt__(self, other):
        return self

    def __repr__(self):
        return f"Truth({self.value})"


@contextlib.contextmanager
def _noted(log, name):
    log(f"enter {name}")
    try:
        yield name
    finally:
        log(f"exit {name}")


def _drive(coroutine):
    steps = []
    try:
        while True:
            steps.append(coroutine.send(None))
    except StopIteration as stop:
        return steps, stop.value


class _Pause:
    def __await__(self):
        return (yield "paused")


def _attempt(log, function, *arguments):
    try:
        log(function(*arguments))
    except Exception as error:
        log(error)


# The order of evaluation


def order_in_assignments(log):
    table, box = {}, _Truth(log, True)
    if log(1):
        log(table)[log("a")] = log(box).value = log(2)
        log(table)[log("a")] += log(3)
        (log(table)[log("b")], *log(box).value), c = log([log((4, 5)), log(6)])
        del log(table)[log("a")], log(box).value
    return table, c


def order_in_calls_and_displays(log):
    def take(*arguments, **keywords):
        return arguments, keywords

    for _ in range(1):
        log(take(log(1), *log([2]), a=log(3), **log({"b": 4})))
        log({log(5): log(6), **log({7: 8})})
        log([0, 1, 2, 3][log(0) : log(3) : log(2)])
        log(f"{log(9)!r:>{log(4)}}")


def a_chain_evaluates_each_operand_once(log):
    return log(1) < log(2) < log(3), log(3) < log(2) < log(1), log(1) in log([1]) != log(None) is None


def truth_is_taken_once(log):
    yes, no = _Truth(log, True), _Truth(log, False)
    if yes and (no or not yes):
        log("unreachable")
    if no < 1 < 2:
        log("unreachable")
    while not (no < 1 < 2) and no:
        log("unreachable")
    assert yes if yes else no
    return [1 for _ in "a" if no < 1 < 2], yes and no, no or yes, no < 1 < 2


def the_callee_is_read_before_its_arguments(log):
    def rebind():
        nonlocal items, size
        items, size = [], None
        return "abc"

    items = first = []
    size = len
    items.append(size(rebind()))
    return first, items


# Names


def unbound_local(log):
    if log(False):
        value = 1
    if log(True):
        return value


def unbound_in_lazy_operands(log):
    def in_chain():
        del later
        later = 0

    def in_comparison():
        result = 0 < 1 < later
        later = 0

    def in_message():
        assert False, later
        later = 0

    def in_operand():
        result = 1 and later
        later = 0

    for function in in_chain, in_comparison, in_message, in_operand:
        _attempt(log, function)


def unbound_in_nested_scopes(log):
    def in_generator():
        if not log:
            value = 1
        return list(value for _ in "a")

    def in_comprehension():
        if not log:
            value = 1
        return [value for _ in "a"]

    def in_reduction():
        if not log:
            value = 1
        return sum(value for _ in "a")

    def in_lambda():
        if not log:
            value = 1
        return (lambda: value)()

    def in_first_iterable():
        if not log:
            value = 1
        return [0 for _ in value]

    for function in in_generator, in_comprehension, in_reduction, in_lambda, in_first_iterable:
        _attempt(log, function)


def unbound_walrus_in_a_lambda(log):
    return (lambda: (log(0) and (value := 1), log(1) and value))()


def deleted_twice(log):
    table = {1: 2}
    value = 1
    try:
        if log(True):
            del value, table[1], value
    finally:
        log(table)


def deleted_after_an_item(log):
    table = {1: 2}
    if log(False):
        value = 1
    try:
        if log(True):
            del table[1], value
    finally:
        log(table)


def deleted_by_a_nested_function(log):
    def forget():
        nonlocal value
        del value

    value = 1
    forget()
    if log(True):
        return value


def a_handler_unbinds_its_name(log):
    error = 0
    for _ in range(2):
        try:
            log(error)
            1 / 0
        except ZeroDivisionError as error:
            continue


def walrus_targets(log):
    if (a := log(0)) or (b := log(2)) and [c := b + item for item in range(2)]:
        log((a, b, c))
    found = any((last := item) > 1 for item in range(5))
    return found, last, (d := 1) if a else (d := 2), d


def globals_and_nonlocals(log):
    total = 0

    def add(amount):
        if amount:
            global counter
            nonlocal total
            counter = total = total + amount
        return amount and (total := total * 2)

    return [add(amount) for amount in range(3)], total, counter


def closures_share_the_loop_variable(log):
    late, early = [], []
    for index in range(3):
        late.append(lambda: index)
        early.append(lambda index=index: index)
    return [f() for f in late + early]


def helpers_and_literals_that_are_rebound(log):
    def first():
        return second() + 1

    def second():
        nonlocal items
        items = collections.UserList([1])
        return 1

    def rebound():
        return "old"

    items, table = [], {}
    for _ in range(2):
        table[log(rebound())] = first()
        rebound = lambda: "new"
    items.append(items[0])
    return items, table


def imports_in_a_branch(log):
    if log(True):
        import os.path
        from math import floor as down
    return os.path.basename("a/b"), down(1.5)


def annotations_are_left_alone(log):
    if log(True):
        unevaluated: log("never") = 1
        declared: int

        def function(a: log(1) < log(2) = log(3), *, b: "text" = 4 and 5) -> len("ab"):  # noqa: F722
            pass

        class Fields:
            field: 1 and 2 = 3

    return unevaluated, function.__annotations__, function.__kwdefaults__, Fields.__annotations__


def own_variables(log):
    a = 1
    for b in range(2):
        if b:
            c = eval("a + b")
    with _noted(log, "w") as d:
        exec("log(d)")
    return sorted(locals()), dir(), c, list(vars()) == list(locals())


def eval_with_no_namespaces_given(log):
    a = 1
    nothing = None
    if a:
        log(eval("a", None, None))
        log(eval("a", nothing))
        log(eval("a", {"a": 2}))


def own_variables_through_the_builtins_module(log):
    import builtins

    a = 1
    if a:
        return builtins.eval("a"), sorted(builtins.locals())


def own_variables_through_the_frame(log):
    a = 1
    if a:
        return sorted(sys._getframe().f_locals), sys._getframe().f_code.co_name.removeprefix("tf__")


def builtins_may_be_shadowed(log):
    def sum(items):
        return type(items).__name__

    def len(items):
        return "mine"

    range, print = list, log
    print(f"{len([])}")
    return sum(x for x in "ab" if x), [x for x in range("ab")]


# Objects' lifetimes


def objects_die_when_python_drops_them(log):
    class Thing:
        pass

    def things():
        for _ in range(2):
            yield Thing()

    references = []
    for thing in things():
        references.append(weakref.ref(thing))
        log([reference() is None for reference in references])
    thing = Thing()
    reference = weakref.ref(thing)
    if thing and [thing]:
        thing = None
    return reference()


def an_abandoned_generator_is_closed(log):
    def numbers():
        try:
            yield from range(5)
        finally:
            log("closed")

    for number in numbers():
        if number:
            break
    log("after")


# Jumps and exceptions


def loops_with_else(log):
    for a in range(3):
        for b in range(a):
            if b:
                break
        else:
            log("exhausted")
            continue
        while log(a):
            a -= 1
        else:
            break
    else:
        log("unreachable")
    return a, b


def jumps_from_finally(log):
    for step in range(4):
        try:
            if step == 0:
                return "overridden"
            if step == 1:
                raise KeyError(step)
            if step == 2:
                break
        finally:
            if log(step) < 3:
                continue
    return "ended"


def a_return_that_a_manager_cancels(log):
    class Failing:
        def __enter__(self):
            pass

        def __exit__(self, *details):
            raise KeyError

    if log(True):
        with contextlib.suppress(KeyError), Failing():
            return "cancelled"


def a_return_that_finally_cancels(log):
    for attempt in range(2):
        try:
            try:
                if attempt:
                    return "kept"
                return "cancelled"
            finally:
                1 / attempt
        except ZeroDivisionError:
            log("caught")


def a_cancelled_return_in_finally_leaves_the_result(log):
    try:
        if log(True):
            return "pending"
    finally:
        with contextlib.suppress(ZeroDivisionError):
            try:
                return "cancelled"
            finally:
                1 / 0


def reraising_from_a_branch(log):
    try:
        try:
            {}[0]
        except KeyError:
            if log(sys.exception()):
                raise
    except LookupError as error:
        for _ in range(1):
            raise ValueError("outer") from error


def exception_groups(log):
    for size in range(2):
        try:
            raise ExceptionGroup("group", [KeyError(1), *[OSError(2)] * size])
        except* KeyError as group:
            if size:
                log(group)
        except* TypeError:
            log("unreachable")


def stop_iteration_passes_through_loops(log):
    empty = iter(())
    for _ in range(2):
        while log(True):
            log(1 and next(empty))


def stop_iteration_in_a_reduction(log):
    return sum(next(iter(())) for _ in range(2) if log(True))


def assertion_messages_are_lazy(log):
    AssertionError = None
    assert log(True), log("never")
    assert log(0), log(("now", 1))


def warnings_name_the_line_that_warns(log):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(1):
            warnings.warn("careful", stacklevel=1)
    return [str(warning.message) for warning in caught]


# Generators and coroutines


def generators(log):
    def echo():
        received = None
        try:
            while received != "stop":
                if received and (yield "again"):
                    continue
                received = yield received
        except KeyError:
            yield from "ab"
        finally:
            log("done")
        return "result"

    first, second = echo(), echo()
    log([next(first), first.send(1), first.send(0), first.throw(KeyError), *first])
    next(second)
    second.send("stop")


def coroutines(log):
    @contextlib.asynccontextmanager
    async def manager():
        yield await _Pause()
        log("left")

    async def numbers():
        for number in range(5):
            if number == 3:
                return
            await _Pause()
            yield number

    async def main():
        async with manager():
            async for number in numbers():
                if number == 0:
                    continue
                log(number and await _Pause())
            else:
                if log(True):
                    return [n async for n in numbers() if n], sum([await _Pause() or 1 for _ in "ab"])

    return _drive(main())


def generator_expressions_are_lazy(log):
    lazy = (log(item) for item in log([1, 2, 3]) if log(item) > 1)
    log("made")
    return next(lazy), any(log(item) for item in (0, 1, 2)), max((x for x in ()), default=log("none"))


# Patterns


def patterns(log):
    @dataclasses.dataclass
    class Point:
        x: int
        y: int

    class Colour(enum.Enum):
        RED = 1

    def classify(subject):
        match subject:
            case None | True:
                return "singleton"
            case 0 | -1.5 | 2 + 3j | "text" | b"bytes" as literal:
                return "literal", literal
            case Colour.RED:
                return "value"
            case Point(0, y=y) | Point(x=y, y=0) if log(y):
                return "axis", y
            case Point():
                return "point", y
            case [first, *middle, (int(last) | str(last))]:
                return "sequence", first, middle, last
            case [] | [_]:
                return "short"
            case {"key": [*_], **rest}:
                return "mapping", rest
            case other:
                return "other", type(other).__name__

    subjects = [None, True, 1, 0, 2 + 3j, b"bytes", Colour.RED, Point(0, 1), Point(2, 0), Point(0, 0), Point(1, 1)]
    subjects += [(1, 2, 3), collections.deque("ab"), [[]], "ab", {"key": (), 1: 2}, {"key": 1}, [1, 2.0]]
    for subject in subjects:
        _attempt(log, classify, subject)


def a_pattern_looks_at_each_part_once(log):
    class Noisy:
        __match_args__ = ("a", "b")

        def __getattr__(self, name):
            return log(name)

    match Noisy():
        case Noisy("x", b):
            log("unreachable")
        case Noisy(a, "b"):
            return a


# Classes


def classes_in_branches(log):
    size = 2
    if log(True):

        class Outer:
            size = size if False else 3
            doubled = [2 * item for item in range(size)]

            class Inner:
                def method(self):
                    return size if self else None

    return Outer.doubled, Outer.Inner().method(), Outer.Inner.__name__


def private_names(log):
    class _Vault:
        __secret = 1

        def read(self, __default=5):
            if self.__secret:
                __local = self.__secret + __default
            for __item in range(2):
                __local += __item and (__other := 7)
            return __local, __other, self.__hidden()

        def __hidden(self):
            if not self:
                __never = 0
            return __never

    return _Vault().read()


def super_calls(log):
    class Base:
        def name(self):
            return "base"

        @classmethod
        def make(cls):
            return cls.__name__

    class Child(Base):
        def name(self):
            for _ in range(1):
                if self:
                    return self and super().name(), __class__.__name__

        def in_a_generator(self):
            return self and list(super().name() for _ in "a")

        def in_a_comprehension(self):
            return self and [super().name() for _ in "a"]

        def without_self(self):
            if self:
                del self
                return super()

        @classmethod
        def make(cls):
            return super().make() if cls else None

    for method in Child.name, Child.in_a_generator, Child.in_a_comprehension, Child.without_self:
        try:
            log(method(Child()))
        except Exception as error:
            log(type(error))
    return Child.make()


def decorators_run_in_order(log):
    def tag(name):
        log(name)
        return lambda function: log(f"apply {name}") and function

    for _ in range(1):

        @tag("outer")
        @(tag("inner") if log(True) else None)
        @functools.cache
        def function(a=log("default")):
            """The docstring."""

    return function.__name__, function.__doc__, function()


def properties_and_descriptors(log):
    class Thing:
        @property
        def broken(self):
            return self.missing

        @functools.cached_property
        def once(self):
            return log("computed")

        def __getitem__(self, index):
            return index

    thing = Thing()
    log((thing.once, thing.once, thing[1:2, ...], thing.__class__.__name__))
    _attempt(log, lambda: setattr(thing, "once", 1))
    return thing.broken


def unhashable_classes(log):
    class Meta(type):
        def __eq__(cls, other):
            return log("compared")

    class Table(metaclass=Meta):
        def __getitem__(self, index):
            return range(2)[index]

        def __call__(self):
            return "called"

        def append(self, item):
            return item

    table = Table()
    first, second = table
    return table[0], [item for item in table], table(), table.append(1), table == 1, 1 in table, f"{table and 1}"


def construction(log):
    class Shifty:
        def __new__(cls, other):
            return other or super().__new__(cls)

        def __init__(self, other):
            log("initialised")
            return None if other is None else 1

    log(Shifty(5))
    log(type(Shifty(None)).__name__)
    return Shifty(0)


def functions_changed_between_calls(log):
    class Thing:
        def method(self, a=1, *, b=2):
            return a, b

    def other(self, a=0, *, b=0):
        return "other", a, b

    thing = Thing()
    log(thing.method())
    Thing.method.__defaults__ = (3,)
    log(thing.method())
    Thing.method.__kwdefaults__["b"] = 4
    log(thing.method())
    Thing.method.__code__ = other.__code__
    log(thing.method())
    log(type(Thing()).__name__)
    Thing.__init__ = lambda self: log("new initialiser") and None
    return type(Thing()).__name__


def cyclic_containers(log):
    ring = [1]
    ring.append(ring)
    return ring == ring, 1 in ring, ring in [ring], f"{ring}", "%s" % (ring,)  # noqa: UP031
