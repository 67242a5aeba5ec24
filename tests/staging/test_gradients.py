"""Gradients of staged code, against the same code run op by op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import assert_close, staged

import autograph_lite as ag


def with_break(xp, x):
    for _ in range(50):
        x = x * 1.1 + xp.sin(x)
        if x > 10:
            break
    return x


def with_return(xp, x):
    for weight in xp.linspace(1, 2, 30):
        if x > 5:
            return x**2
        x = x * weight
    return x


def bounded_while(xp, x):
    while x < 20:
        ag.set_loop_options(maximum_iterations=12)
        x = x * x
    return x


def bounded_range(xp, x):
    y = x
    for k in range(int(x) + 1):
        ag.set_loop_options(maximum_iterations=40)
        y = y * x / (k + 1)
    return y


def unbounded_while(xp, x):
    while x < 20:
        x = x * x
    return x


def with_check_and_write(xp, x):
    assert x > 0, f"{x} is not positive"
    out = xp.zeros(20)
    for i, value in enumerate(xp.arange(20.0)):
        if value < x:
            out[i] = x * x
    return xp.sum(out)


def op_by_op(function):
    return staged(function) if function in (bounded_range, with_check_and_write) else lambda x: function(jnp, x)


TRANSFORMS = {"grad": jax.grad, "jacfwd": jax.jacfwd, "twice": lambda f: jax.grad(jax.grad(f)), "hessian": jax.hessian}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("function", [with_break, with_return, bounded_while, bounded_range, with_check_and_write])
def test_derivatives(function, transform):
    points = [1.5, 3.5, 25.5]
    expected = [transform(op_by_op(function))(x) for x in points]
    assert_close(list(map(jax.jit(transform(staged(function))), points)), expected)
    if transform is jax.grad:
        assert_close(jax.vmap(jax.grad(staged(function)))(jnp.array(points)), np.array(expected))
        assert_close(jax.grad(jax.jit(staged(function)))(points[0]), expected[0])


def test_unbounded_loop_has_forward_mode_and_asks_for_a_bound():
    assert_close(jax.jit(jax.jacfwd(staged(unbounded_while)))(1.5), jax.grad(op_by_op(unbounded_while))(1.5))
    with pytest.raises(ag.StagingError, match=r"test_gradients.py:\d+: .*maximum_iterations"):
        jax.jit(jax.grad(staged(unbounded_while)))(1.5)


def test_unbounded_loop_that_the_gradient_does_not_pass_through():
    def f(xp, x, n):
        scale = 1.0
        while n > 0:
            n, scale = n - 1, scale * 2
        return x * scale

    assert jax.jit(jax.grad(staged(f)))(1.0, 3) == 8


def test_loop_that_needs_more_than_its_bound_fails():
    with pytest.raises(jax.errors.JaxRuntimeError, match="more than maximum_iterations=12"):
        jax.jit(staged(bounded_while))(1.0001).block_until_ready()


def branch(xp, x):
    return xp.sqrt(x) if x > 0 else x


def operand(xp, x):
    return x > 0 and xp.log(x)


def finished_loop(xp, x):
    for _ in range(30):
        if x <= 0:
            break
        x = xp.log(x)
    return x


def mask(xp, x):
    y = xp.stack([x, x + 1])
    y[y != 0] = 1 / y[y != 0]
    return xp.sum(y)


@pytest.mark.parametrize("function", [branch, operand, finished_loop, mask])
def test_untaken_path_adds_no_nan(function):
    gradient, points = jax.grad(staged(function)), jnp.array([0.0, -1.0, 1.0, 2.0])
    assert jnp.isfinite(jax.vmap(gradient)(points)).all()
    assert all(jnp.isfinite(jax.jit(gradient)(x)) for x in points)


def test_float_and_math_are_differentiable_without_jit():
    import math

    assert_close(jax.grad(staged(lambda xp, x: math.sqrt(float(x)) if x else 0.0))(4.0), 0.25)


def grow(x, rate):
    for _ in range(30):
        if x > 20 or x <= 0:
            break
        x = x * rate + jnp.sqrt(x * rate)
    return x


def test_gradients_of_a_batch_of_loops_with_an_exit():
    xs, batched = jnp.array([3.0, 30.0, 0.0, -1.0]), jax.vmap(ag.convert(grow), (0, None))
    for order in lambda f: jax.grad(f, 1), lambda f: jax.grad(jax.grad(f, 1), 1):
        wanted = sum(order(grow)(x, 1.5) for x in xs)
        np.testing.assert_allclose(jax.jit(order(lambda xs, rate: batched(xs, rate).sum()))(xs, 1.5), wanted, rtol=1e-4)
    slopes = jax.grad(lambda xs: jax.vmap(batched, (0, None))(xs, 1.5).sum())(xs.reshape(2, 2))
    np.testing.assert_allclose(slopes.ravel(), [jax.grad(grow)(x, 1.5) for x in xs], rtol=1e-4)


def test_gradient_of_a_loop_with_an_exit_that_prints(capsys):
    def f(x):
        for _ in range(30):
            if x > 20:
                break
            print("iteration")
            x = x * 3
        return x

    assert jax.jit(jax.grad(ag.convert(f)))(3.0) == 9
    jax.effects_barrier()
    assert capsys.readouterr().out == "iteration\n" * 2
