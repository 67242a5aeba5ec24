"""`assert` and `raise` under a traced condition."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import agrees, primitives, refused, staged

import autograph_lite as ag


class OutOfBounds(Exception):
    def __init__(self, low, high):
        super().__init__(f"outside {low}..{high}")


def checked(xp, x):
    if x > 100:
        raise OutOfBounds(0, 100)
    for i in range(x):
        assert i < 5, f"iteration {i} of {x:3d}"
    if x == -1:
        return 1 // 0
    if x == -2:
        raise ValueError("values", x)
    if x < -5:
        y = x
    return y if x < -2 else x


def failure(graph, *arguments):
    with pytest.raises(jax.errors.JaxRuntimeError) as caught:
        jax.block_until_ready(graph(*arguments))
    return str(caught.value).strip().splitlines()[-1]


@pytest.mark.parametrize(
    ("x", "text", "line"),
    [
        (101, "OutOfBounds: outside 0..100", 2),
        (9, "AssertionError: iteration 5 of   9", 4),
        (-1, "ZeroDivisionError: ", 6),
        (-2, "ValueError: ('values', ", 8),
        (-3, "UnboundLocalError: cannot access local variable 'y'", 11),
    ],
)
def test_check_keeps_its_type_message_and_line(x, text, line):
    graph, place = jax.jit(staged(checked)), f"test_checks.py:{checked.__code__.co_firstlineno + line})"
    assert graph(4) == 4 and graph(-6) == -6
    for message in failure(graph, x), failure(jax.jit(jax.vmap(graph)), jnp.array([1, x, 2])):
        assert text in message and message.endswith(place)


def test_check_does_not_grow_with_the_batch():
    small, large = (primitives(jax.make_jaxpr(jax.vmap(staged(checked)))(jnp.arange(n))) for n in (2, 1000))
    alone = primitives(jax.make_jaxpr(staged(checked))(1))
    twice = primitives(jax.make_jaxpr(jax.vmap(jax.vmap(staged(checked))))(jnp.ones((9, 9), int)))
    assert small == large
    assert small.count("debug_callback") == twice.count("debug_callback") == alone.count("debug_callback") > 0


def test_no_callback_without_a_check():
    def f(xp, x):
        if x > 0:
            return x
        else:
            y = -x
        return y

    assert "debug_callback" not in primitives(jax.make_jaxpr(staged(f))(1))


def countdown(n):
    while n != 0:
        n -= 1
    return n


def test_loop_after_a_failed_check_does_not_run():
    def f(xp, n):
        assert n >= 0
        return countdown(n)

    assert "AssertionError" in failure(jax.jit(jax.vmap(staged(f))), jnp.array([2.0, -0.5]))


def positive(x):
    assert x > 0
    return countdown(x)


@agrees(2.0, -0.5)
def test_check_and_loop_off_their_path_do_nothing(xp, x):
    return x > 0 and positive(x), any(v < 0 or positive(v) for v in (x, x))


def test_path_reaches_into_a_transformation():
    def f(xp, x):
        return jax.vmap(jax.jit(positive))(xp.stack([x, x]))[0] if x > 0 else x

    assert jax.vmap(staged(f))(jnp.array([2.0, -0.5])).tolist() == [0, -0.5]


def test_without_checks_the_graph_serialises():
    exported = jax.export.export(jax.jit(staged(checked, checks=False)))(jax.ShapeDtypeStruct((), jnp.int32))
    assert exported.call(4) == 4
    assert "callback" not in exported.mlir_module()


def test_error_on_every_path_comes_while_tracing():
    def f(xp, x):
        if x > 0:
            raise KeyError("a")
        raise KeyError("a")

    with pytest.raises(KeyError):
        jax.jit(staged(f))(1.0)


def test_other_exceptions_come_while_tracing():
    with pytest.raises(AttributeError):
        jax.jit(staged(lambda xp, x: x.nothing if x > 0 else x))(1.0)


@agrees(2.0, -3.0)
def test_handler_that_cannot_catch_it_or_that_is_inside_the_branch(xp, x):
    try:
        assert x < 100
    except KeyError:
        x = 0.0
    if x > 0:
        try:
            x = {}["k"]
        except KeyError:
            x = x + 1
    return x


@agrees(2.0, -2.0)
def test_suppressed_raise(xp, x):
    with contextlib.suppress(AssertionError):
        assert x > 0
        x = x * 3
    return x


@refused(2.0, "random")
def test_except_cannot_swallow_a_refusal(xp, x):
    import random

    generator = random.Random(0)
    try:
        with contextlib.suppress(Exception):
            while x > 0:
                x = x - generator.random()  # here
            return x
    except BaseException:
        return x


@refused(2.0, "needs the value of a traced array")
def test_except_cannot_swallow_a_tracer_error(xp, x):
    try:
        return [1, 2][: x.tolist()]  # here
    except TypeError:
        return x


def test_plain_code_cannot_swallow_a_refusal():
    @ag.convert
    def f():
        with contextlib.suppress(Exception):
            try:
                jax.jit(lambda x: "a" if x else "b")(True)
            except* Exception:
                pass

    with pytest.raises(ag.StagingError):
        f()


@pytest.mark.parametrize("length", [5, 50, 2000])
def test_an_array_that_is_longer_than_the_bound(length):
    def f(xp, values):
        total = 0
        for value in values:
            ag.set_loop_options(maximum_iterations=2)
            total += value
        return total

    with pytest.raises(RuntimeError, match="more than maximum_iterations=2"):
        jax.jit(staged(f))(np.ones(length))


@pytest.mark.parametrize("needs_python", [False, True])
@pytest.mark.parametrize("length", [5, 50])
def test_a_bound_holds_whether_or_not_the_loop_is_unrolled(length, needs_python):
    def f(xp, limit):
        for i in range(length):
            ag.set_loop_options(maximum_iterations=3)
            if (2**i if needs_python else i) >= limit:
                break
        return i

    graph = jax.jit(staged(f))
    assert graph(2) == f(np, 2)
    with pytest.raises(jax.errors.JaxRuntimeError, match="more than maximum_iterations=3"):
        graph(5).block_until_ready()


def test_converting_again_takes_the_new_options():
    limit = 0

    @ag.convert
    def f(x):
        assert x > limit
        return x

    assert ag.convert(f) is f
    assert "debug_callback" in primitives(jax.make_jaxpr(f)(1))
    assert "debug_callback" not in primitives(jax.make_jaxpr(ag.convert(f, checks=False))(1))


def test_a_check_in_an_empty_batch():
    def f(xp, x):
        assert x > 0, f"{x} is too small"
        assert x < 9
        return x

    assert jax.vmap(staged(f))(np.zeros(0)).shape == (0,)
