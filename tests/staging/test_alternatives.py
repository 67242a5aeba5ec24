"""Values that are None, a string, a function or an older object on some paths only."""

import functools
import operator
from collections import deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ordinary_values import (
    INTEGERS,
    Job,
    Mode,
    Node,
    digest,
    first_over,
    matches_numpy,
    or_zero,
)
from staging_oracle import agrees, arrays, assert_close, refused, staged

import autograph_lite as ag


@matches_numpy
def test_a_function_that_falls_off_its_end(xp, x):
    r = first_over(x, 3)
    return or_zero(r), r or -1, r is None, r == 4, r in (None, 4), isinstance(r, type(None))


@matches_numpy
def test_a_string_is_looked_for_in_containers(xp, x):
    s = "a" if x[0] > 0 else "b"
    return s in {"a"}, s in {"b": 1}, {"a": 1}.get(s, 5), ["b", "a"].index(s), s in deque(["a"]), "a" in deque([s])


@agrees(*INTEGERS)
def test_state_machine(xp, x):
    m, n = Mode.IDLE, 0
    for v in x:
        match m:
            case Mode.IDLE:
                m = Mode.RUN if v > 0 else m
            case Mode.RUN if v > 4:
                m = Mode.STOP
            case _:
                n += 1
    return n, m is Mode.STOP, m.value == "run", m.name == "IDLE", list(Mode).index(m)


@matches_numpy
def test_chosen_function(xp, x):
    ops = [operator.add, lambda a, b: a * b, max, functools.partial(min, 2)]
    t = 1
    for v in x:
        t = ops[v % 4](t, v)
    return t


@matches_numpy
def test_a_change_through_a_chosen_object(xp, x):
    a, b = Node(1), Node(2)
    for v in x:
        (a if v > 1 else b).bump(v)
    return a.value, b.value


@matches_numpy
def test_appending_to_a_chosen_list(xp, x):
    lo, hi = [], []
    for v in x:
        (hi if v > 1 else lo).append(v)
    return digest(lo), digest(hi)


@matches_numpy
def test_keys_that_one_path_sets(xp, x):
    info = {"a": 1}
    if x[0] > 0:
        info["b"] = x[1]
    if x[1] > 1:
        info["c"] = 3
    return "b" in info, info.get("c", 0), len(info), digest(info.values()), info.pop("b", 7), info == {"a": 1}


@matches_numpy
def test_an_attribute_that_holds_none_reaches_a_library(xp, x):
    n = Node(None)
    for v in x:
        if v > 0:
            n.value = v if n.value is None else n.value + v
    return or_zero(n.value), ag.do_not_convert(lambda n: n.value is None)(n)


@matches_numpy
def test_a_library_gets_one_alternative_at_a_time(xp, x):
    r = first_over(x, 3)
    return (
        sum(map(or_zero, [r, 1])),
        max([r, 1], key=or_zero) is None,
        operator.eq(r, None),
        functools.partial(or_zero, r)(),
    )


@matches_numpy
def test_a_closure_returns_an_alternative_to_a_library(xp, x):
    r = first_over(x, 3)
    return ag.do_not_convert(lambda f: f() is None)(lambda: r)


@matches_numpy
def test_tuples_of_several_lengths(xp, x):
    t = (1, x[1]) if x[0] > 0 else (x[2],) if x[0] < 0 else ()
    return len(t), sum(t), t[0] if t else 9, digest(t + (1,))


@matches_numpy
def test_matching_tuples_of_several_lengths(xp, x):
    c = ("push", x[1]) if x[0] > 2 else ("pop",) if x[0] >= 0 else None
    match c:
        case ("push", n):
            return n
        case ("pop",):
            return 2
    return 3


@matches_numpy
def test_none_or_a_list_that_grows(xp, x):
    a = None
    for v in x:
        if v > 0:
            if a is None:
                a = []
            a.append(v)
    return digest(a or [])


@matches_numpy
def test_iterating_over_a_chosen_range(xp, x):
    return digest(range(3) if x[0] > 0 else range(4, 0, -1))


@matches_numpy
def test_none_or_an_older_dataclass(xp, x):
    old = Job(1)
    a = old if x[0] > 0 else None
    old.cost = 8
    return a.cost if a else 0, a is old


@refused(INTEGERS[0], "only some paths set `extra`")
def test_all_the_attributes_with_one_that_may_be_absent(xp, x):
    n = Node(1)
    if x[0] > 0:
        n.extra = 5
    return getattr(n, "extra", 0), hasattr(n, "extra"), "extra" in vars(n), len(n.__dict__)  # here


def test_a_wrong_use_fails_on_its_own_path():
    graph = jax.jit(staged(lambda xp, x: first_over(x, 3) + 1))
    assert graph(*arrays(INTEGERS[0])) == 5
    with pytest.raises(Exception, match="TypeError: unsupported operand"):
        graph(*arrays(INTEGERS[2])).block_until_ready()


def test_a_gradient_through_none():
    def smallest_root(xp, x):
        best = None
        for v in x:
            if v > 0 and (best is None or v < best**2):
                best = xp.sqrt(v)
        return 0.0 if best is None else best

    assert_close(jax.jit(jax.grad(staged(smallest_root)))(jnp.array([-1.0, 9.0, 4.0])), np.array([0, 0, 0.25]))


def test_refusal_leaves_no_stand_in_with_the_caller():
    held = {"best": None}

    def note(x):
        if x > 0:
            held["best"] = x

    with pytest.raises(ag.StagingError, match="leaves converted code"):
        jax.make_jaxpr(ag.convert(note))(1.0)
    with pytest.raises(ag.StagingError, match="set by a call that was then refused"):
        held["best"] + 1
