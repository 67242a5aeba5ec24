"""The checks of a function's top level wait for one another, and become one."""

import contextlib

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from staging_oracle import primitives

import autograph_lite as ag


def failure(graph, *arguments):
    with pytest.raises(Exception, match="Error") as caught:
        jax.block_until_ready(graph(*arguments))
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()
    return f"{type(caught.value).__name__}: {caught.value}".strip().splitlines()[-1]


def above(x, limit):
    assert x > limit, f"{x} is not above {limit}"


def many(x):
    for limit in (0, 1, 2, 3, 4, 5):
        x = jnp.maximum(x, -9.0)
        above(x, limit)
    if x > 100:
        raise ValueError("large")
    while x != 8:
        x -= 1
    return x


def in_a_scan(function):
    return lambda x: lax.scan(lambda x, _: (function(x), None), x, length=2)[0]


def in_a_shard_map(function):
    mesh = jax.make_mesh((1,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    mapped = jax.shard_map(lambda x: function(x[0])[None], mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    return lambda x: mapped(jnp.stack([x]))


def in_a_vmap(function):
    return lambda x: jax.vmap(function)(jnp.stack([9.0, x]))


@pytest.mark.parametrize("transform", [jax.jit, in_a_scan, in_a_vmap, jax.grad, in_a_shard_map])
def test_one_check_reports_the_first_failure_and_guards_a_loop(transform):
    for function in transform(ag.convert(many)), ag.convert(lambda x: transform(ag.convert(many))(x)):
        assert primitives(jax.make_jaxpr(function)(9.0)).count("debug_callback") == 1
    graph = jax.jit(function)
    assert jnp.all(graph(9.0) > 0)
    assert "AssertionError: 1.5 is not above 2 " in failure(graph, 1.5)


def test_a_loop_that_the_lanes_share_stays_shared():
    def f(x, n):
        above(x, 0)
        while n > 1:
            n /= 2
        return n

    assert jax.vmap(ag.convert(f), (0, None), None)(jnp.ones(3), jnp.float32(3)) == 0.75


def test_prints_stop_at_the_failure_and_a_finally_block_does_not(capsys):
    def f(x):
        above(x, 0)
        try:
            print("one", x)
            above(x, 1)
            print("two", x)
        finally:
            print("closing", x)
        above(x, 2)
        print("three", x)
        return x

    graph = jax.jit(ag.convert(f))
    for x, limit, printed in (-1.0, 0, []), (0.5, 1, ["one", "closing"]), (1.5, 2, ["one", "two", "closing"]):
        assert f"not above {limit}" in failure(graph, x)
        assert capsys.readouterr().out.split()[::2] == printed


jitted_above = jax.jit(ag.convert(lambda x: above(x, 5) or x))


def positive(x):
    above(x, 0)
    return x


def before_a_jitted_function(x):
    return jitted_above(positive(x))


def before_a_scan(x):
    def step(x, _):
        if x < 0:
            print("step", x)
        while x % 1 != 0 and x < 0:
            x -= 1
        above(x, 5)
        return x, None

    return lax.scan(step, positive(x), length=2)[0]


def before_a_try(x):
    above(x, 0)
    try:
        return jitted_above(x)
    finally:
        x = None


@pytest.mark.parametrize("program", [before_a_jitted_function, before_a_scan, before_a_try])
def test_a_check_does_not_wait_past_what_it_cannot_guard(program, capsys):
    graph = jax.jit(ag.convert(program))
    assert "not above 0" in failure(graph, -1.5)
    assert capsys.readouterr().out == ""
    assert "not above 5" in failure(graph, 1.0)


def test_a_check_is_emitted_before_a_callback_of_the_users():
    names = primitives(jax.make_jaxpr(ag.convert(lambda x: jax.debug.print("{}", positive(x))))(1.0))
    assert names.index("guard") < names.index("debug_print")


def test_a_check_stays_when_an_exception_ends_the_function():
    @ag.convert
    def unfinished(x):
        above(x, 0)
        raise NotImplementedError

    def caller(x):
        with contextlib.suppress(NotImplementedError):
            unfinished(x)
        return x

    assert jax.jit(caller)(1.0) == 1
    assert "not above 0" in failure(jax.jit(caller), -1.0)
    with pytest.raises(NotImplementedError):
        jax.jit(unfinished)(1.0)


def test_a_message_shows_an_array_as_it_was():
    def f(x):
        assert x[0] > 0, f"{x}"
        x[0] = 7
        return x

    assert "AssertionError: [0 0]" in failure(jax.jit(ag.convert(f)), jnp.zeros(2, int))


def test_a_check_under_strict_dtype_promotion():
    with jax.numpy_dtype_promotion("strict"):
        assert jax.jit(jax.vmap(ag.convert(positive)))(jnp.ones(1)) == 1


def test_a_lane_whose_loop_another_lane_has_stopped_reports_nothing():
    def f(x, n):
        assert x > 0, "not positive"
        count = 0
        while count < n:
            count += 1
        assert count == n, "cut short"
        return count

    with pytest.raises(Exception, match="not positive"):
        jax.jit(jax.vmap(ag.convert(f)))(jnp.array([-1.0, 1.0]), jnp.array([2, 3])).block_until_ready()
