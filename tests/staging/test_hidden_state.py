"""State is found by whatever way a branch reaches it. What a graph cannot hold is refused, and left as it was."""

import argparse
import collections
import concurrent.futures
import contextvars
import ctypes
import functools
import hashlib
import operator
import os
import queue
import random
import sys
import threading
import time
import types
import weakref
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
from staging_oracle import agrees, refused

import autograph_lite as ag


class Box:
    v = 0.0


class Local(threading.local):
    pass


class Pair(tuple):
    pass


def with_attribute(owner, box):
    owner.box = box
    return owner


def in_queue(box):
    held = queue.SimpleQueue()
    held.put(box)
    return held


def in_context(box):
    variable = contextvars.ContextVar("box")
    variable.set(box)
    return variable


def structured(box):
    return np.array([(1, box)], dtype=[("n", int), ("box", object)])


# How to hide an object, and how to find it again.
HIDING_PLACES = {
    "set": (lambda box: {box}, lambda held: next(iter(held))),
    "frozenset": (lambda box: frozenset([box]), lambda held: next(iter(held))),
    "key": (lambda box: {box: 1}, lambda held: next(iter(held))),
    "key of a large dict": (lambda box: dict.fromkeys([box, *range(99)]), lambda held: next(iter(held))),
    "keys": (lambda box: {box: 1}.keys(), lambda held: next(iter(held))),
    "values": (lambda box: {1: box}.values(), lambda held: next(iter(held))),
    "items": (lambda box: collections.OrderedDict(a=box).items(), lambda held: next(iter(held))[1]),
    "mapping proxy": (lambda box: types.MappingProxyType({1: box}), lambda held: held[1]),
    "object array": (lambda box: np.array([[None, box]]), lambda held: held[0, 1]),
    "structured array": (structured, lambda held: held["box"][0]),
    "thread-local": (lambda box: with_attribute(threading.local(), box), lambda held: held.box),
    "subclass of thread-local": (lambda box: with_attribute(Local(), box), lambda held: held.box),
    "attribute of a tuple": (lambda box: with_attribute(Pair(), box), lambda held: held.box),
    "context variable": (in_context, lambda held: held.get()),
    "weak reference": (weakref.ref, lambda held: held()),
    "weak proxy": (weakref.proxy, lambda held: held),
    "weak values": (lambda box: weakref.WeakValueDictionary(a=box), lambda held: held["a"]),
    "weak keys": (lambda box: weakref.WeakKeyDictionary({box: 1}), lambda held: list(held)[0]),
    "weak set": (lambda box: weakref.WeakSet([box]), lambda held: list(held)[0]),
    "exception": (ValueError, lambda held: held.args[0]),
    "slice": (slice, lambda held: held.stop),
    "methodcaller": (lambda box: operator.methodcaller("get", 0, box), lambda held: held({})),
    "default factory": (lambda box: collections.defaultdict(lambda: box), lambda held: held.default_factory()),
    "element": (lambda box: ElementTree.Element("a", {"box": box}), lambda held: held.get("box")),
    "partial of JAX": (lambda box: jax.tree_util.Partial(lambda a: a, box), lambda held: held()),
}


@pytest.mark.parametrize(("hide", "find"), HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_object_in_a_hiding_place(hide, find):
    def f(x):
        box = Box()
        held = hide(box)
        if x > 0:
            find(held).v += 1
        return x + box.v

    graph = jax.jit(ag.convert(f))
    assert [graph(1.0), graph(-1.0)] == [f(1.0), f(-1.0)] == [2, -1]


@agrees(1.0, -1.0)
def test_values_that_a_graph_can_carry_in_unusual_holders(xp, x):
    local, cells, variable = threading.local(), np.array([[0, None]]), contextvars.ContextVar("n", default=0)
    local.n, proxied = 0, {"n": 0}
    view = types.MappingProxyType(proxied)
    if x > 0:
        local.n += 1
        cells[0, 0] = x * 2
        variable.set(variable.get() + 4)
        proxied["n"] = 8
    return x + local.n + cells[0, 0] + variable.get() + view["n"]


@pytest.mark.parametrize("kind", [types.SimpleNamespace, argparse.Namespace])
@pytest.mark.parametrize("assign", [setattr, lambda owner, name, value: vars(owner).update({name: value})])
def test_new_private_attribute_is_no_cache(kind, assign):
    def f(x):
        state = kind()
        if x > 0:
            assign(state, "_seen", 1)
        return x + getattr(state, "_seen", 0)

    assert [jax.jit(ag.convert(f))(x) for x in (1.0, -1.0)] == [f(1.0), f(-1.0)]


def masked():
    return np.ma.array([1.0, 2.0], mask=[False, False])


UNCARRIED = {
    "event": (threading.Event, lambda it: it.set()),
    "semaphore": (threading.Semaphore, lambda it: it.release()),
    "simple queue": (queue.SimpleQueue, lambda it: it.put(1)),
    "simple queue's item": (lambda: in_queue(1), lambda it: it.get()),
    "queue": (queue.Queue, lambda it: it.put(1)),
    "context variable with no value": (lambda: contextvars.ContextVar("n"), lambda it: it.set(1)),
    "mask": (masked, lambda it: operator.setitem(it, 0, np.ma.masked)),
    "masked array's data": (masked, lambda it: operator.setitem(it, 0, 5)),
    "strings": (lambda: np.array(["a"]), lambda it: it.fill("b")),
    "memoryview": (lambda: memoryview(bytearray(1)), lambda it: operator.setitem(it, 0, 1)),
    "ctypes": (ctypes.c_int, lambda it: setattr(it, "value", 1)),
    "element": (lambda: ElementTree.Element("a"), lambda it: it.append(ElementTree.Element("b"))),
    "hash": (hashlib.sha256, lambda it: it.update(b"a")),
    "item of a structured array": (lambda: np.zeros(1, [("n", int)])[0], lambda it: operator.setitem(it, "n", 1)),
    "bit generator": (np.random.PCG64, lambda it: it.random_raw()),
    "weak set": (weakref.WeakSet, lambda it: it.add(Box)),
}


@pytest.mark.parametrize(("make", "change"), UNCARRIED.values(), ids=UNCARRIED)
def test_change_that_a_graph_cannot_hold(make, change):
    def f(x):
        it = make()
        if x > 0:
            change(it)
        return x

    with pytest.raises(ag.StagingError, match="`it|A deque whose size is traced is held by an object"):
        jax.jit(ag.convert(f))(1.0)


@agrees(1.0, -1.0)
def test_reading_what_a_graph_cannot_hold(xp, x):
    event, waiting, values = threading.Event(), in_queue(1), masked()
    if x > 0:
        x = x + event.is_set() + waiting.qsize() + float(values.sum())
    return x


CALLS = Box()


@functools.singledispatch
def dispatched(value):
    raise NotImplementedError


@dispatched.register
def _(value: int):
    CALLS.v += value


@agrees(1.0, -1.0)
def test_singledispatch(xp, x):
    CALLS.v = 0.0
    if x > 0:
        dispatched(1)
    total, CALLS.v = x + CALLS.v, 0.0
    return total


LIBRARY = """
import types
settings = types.SimpleNamespace(n=0)
_table = {}
def registry():
    table, memo = {}, {}
    def call(name):
        memo[name] = True
        return table[name]()
    return table.__setitem__, call
def counting(state):
    def count():
        state["n"] += 1
    return count
def register(name, function):
    _table[name] = function
def find(name):
    return _table[name]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes modules importable, as the user's own or as an installed library."""
    before = set(sys.modules)

    def write(name, text, folder="project"):
        path = tmp_path / folder / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path / folder)

    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def on_both_signs(function):
    graph = jax.jit(ag.convert(function))
    return [graph(1.0), graph(-1.0)]


def test_state_behind_a_library(install):
    install("some_library", LIBRARY, "site-packages")
    import some_library

    def bump_global():
        CALLS.v += 8

    def f(x):
        box, state, (register, call) = Box(), {"n": 0}, some_library.registry()
        register("a", lambda: setattr(box, "v", 1))
        some_library.register("b", bump_global)
        count, CALLS.v = some_library.counting(state), 0
        if x > 0:
            call("a")
            count()
            count()
            some_library.settings.n += 4
        x = x + box.v + state["n"] + some_library.settings.n
        if x > 0:
            some_library.find("b")()
        return x + CALLS.v

    assert on_both_signs(f) == [16, -1]


STATEMENTS = [
    "import counts; counts.calls += 1",
    "import counts as alias; alias.table['n'] += 1",
    "from counts import table; table['n'] += 1",
    "from counts import bump; bump()",
    "from . import inner; inner.calls += 1",
    "from .inner import table; table['n'] += 1",
    "import importlib; importlib.import_module('counts').calls += 1",
    "import counts; setattr(counts, 'cal' + 'ls', 1)",
    "globals()['ow' + 'n'] += 1",
]
COUNTS = "calls = 0\ntable = {'n': 0}\ndef bump():\n    global calls\n    calls += 1\n"
PROGRAM = """
own = 0
def step():
    {}
def total():
    import counts
    from . import inner
    return own + sum(module.calls + module.table['n'] for module in (counts, inner))
def f(x):
    if x > 0:
        step()
    return x + total()
"""


@pytest.mark.parametrize("is_imported", [True, False])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_module_that_a_callee_imports(statement, is_imported, install):
    install("counts", COUNTS)
    install("package/__init__", "")
    install("package/inner", COUNTS)
    install("package/program", PROGRAM.format(statement))
    from package import program

    if is_imported:
        program.total()
    assert on_both_signs(program.f) == [2, -1]


def test_module_that_unconverted_code_is_first_to_import(install):
    install("counts", COUNTS)

    @ag.do_not_convert
    def step():
        import counts

        counts.calls += 1

    with pytest.raises(ag.StagingError, match="`counts` is first imported"):
        on_both_signs(lambda x: step() if x > 0 else None)


def test_environment(monkeypatch):
    monkeypatch.setenv("SOME_FLAG", "0")

    def f(x):
        if x > 0:
            os.environ["SOME_FLAG"] = "1"
        return x

    with pytest.raises(ag.StagingError, match="environ"):
        on_both_signs(f)


@pytest.mark.parametrize(
    ("module", "draw"), [("random", "random"), ("numpy.random", "rand"), ("scipy.stats", "uniform.rvs")]
)
def test_library_that_draws_from_a_global_generator(module, draw, install):
    install("noisy", f"import {module}\ndef noise(): return {module}.{draw}()", "site-packages")
    from noisy import noise

    def f(x):
        while x < 6:
            x = x + noise()
        return x

    before = random.getstate(), np.random.get_state()[2]
    with pytest.raises(ag.StagingError, match="random generator"):
        jax.jit(ag.convert(f))(1.0)
    assert (random.getstate(), np.random.get_state()[2]) == before


@agrees([1.0, 2.0], [-1.0, 5.0], eager=True)
def test_unusual_holders_see_a_write(xp, x):
    def rows(array):
        yield 0
        yield array

    y = x * 1
    cells, local, bound, pending = np.empty(1, object), threading.local(), functools.partial(xp.add, y), rows(y)
    cells[0], local.y, in_view, default = y, y, {"y": y}.values(), lambda array=y: array
    next(pending)
    y[0] = 9
    return cells[0], local.y, bound(0), list(in_view), default(), next(pending)


class Writer:
    """Another thread, which runs `write` once while a branch waits for it."""

    def __init__(self, write):
        (self._asked, self.ask), (self.answered, self._answer) = os.pipe(), os.pipe()
        self._thread = threading.Thread(target=self._run, args=[write])

    def _run(self, write):
        os.read(self._asked, 1)
        write()
        os.write(self._answer, b"x")

    def __enter__(self):
        self._thread.start()
        return self.ask, self.answered

    def __exit__(self, *error):
        os.write(self.ask, b"x")
        self._thread.join()
        for end in self._asked, self.ask, self.answered, self._answer:
            os.close(end)


def wait_for(pipes):
    os.write(pipes[0], b"x")
    os.read(pipes[1], 1)


@pytest.mark.parametrize("also_writes", [False, True])
@pytest.mark.parametrize("make", [lambda: {0: 0, 1: 2}, lambda: [0, 2], lambda: np.array([0, 2])])
def test_another_threads_write_is_not_the_arms(make, also_writes):
    shared = make()
    also_writes &= type(shared) is dict

    def write():
        shared[0] += 1

    def f(x):
        if x > 0:
            wait_for(pipes)
            x = x * shared[1]
            if also_writes:
                shared[1] = x
        return x

    with Writer(write) as pipes, pytest.raises(ag.StagingError, match="another thread"):
        jax.jit(ag.convert(f))(1.0)
    assert [shared[0], shared[1]] == [1, 2]


def test_arm_that_runs_only_converted_code_is_right_beside_another_thread():
    shared, own, is_running = {"ticks": 0, "scale": 2}, {"n": 0}, [True]

    def tick():
        while is_running[0]:
            shared["ticks"] += 1
            shared[shared["ticks"]] = own and None
            time.sleep(0.001)

    def f(x):
        if x > 0:
            time.sleep(0.05)
            own["n"] = 5
            x = x * shared["scale"]
        return x + own["n"]

    thread = threading.Thread(target=tick)
    thread.start()
    try:
        assert on_both_signs(f) == [7, -1]
    finally:
        is_running[0] = False
        thread.join()
    assert list(shared) == ["ticks", "scale", *range(1, shared["ticks"] + 1)]


def test_loop_that_draws_is_still_unrolled_beside_another_thread():
    def f(values):
        np.random.seed(0)
        return sum(value * np.random.rand() for value in values)

    with Writer(lambda: None):
        np.testing.assert_allclose(jax.jit(ag.convert(f))(np.ones(20)), f(np.ones(20)), rtol=1e-5)


@agrees(1.0, -1.0)
def test_private_attribute_on_one_path(xp, x):
    state = types.SimpleNamespace()
    if x > 0:
        state._seen = 1
    return x + getattr(state, "_seen", 0)


@agrees(1.0, -1.0)
def test_arrays_and_results_that_a_library_holds(xp, x):
    old, new, future = np.poly1d([1.0, 2.0]), np.polynomial.Polynomial([1.0, 2.0]), concurrent.futures.Future()
    future.set_result([1.0])
    if x > 0:
        old.coeffs[0] = 3
        new.coef[0] = 5
        future.result()[0] = 9
    return x + old.coeffs[0] + new.coef[0] + future.result()[0]


@agrees(1.0, -1.0)
def test_write_through_a_flat_iterator(xp, x):
    table = np.zeros((2, 2))
    flat = table.flat
    if x > 0:
        flat[1] = 3
    return x + table[0, 1]


@refused(1.0, "`__class__` is replaced under a traced condition")
def test_class_that_is_replaced(xp, x):
    box = Box()
    if x > 0:
        box.__class__ = type("Full", (Box,), {"v": 1.0})  # here
    return x + box.v


@refused(1.0, "`__dict__` is replaced under a traced condition")
def test_attributes_that_are_replaced_as_a_whole(xp, x):
    box = Box()
    if x > 0:
        box.__dict__ = {"v": 1.0}  # here
    return x + box.v
