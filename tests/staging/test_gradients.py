"""Gradients of staged code, against the same code run op by op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import unneeded_values
from staging_oracle import assert_close, primitives, staged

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
@pytest.mark.parametrize(
    "function", [with_break, with_return, bounded_while, bounded_range, unbounded_while, with_check_and_write]
)
def test_derivatives(function, transform):
    points = [1.5, 3.5, 25.5]
    expected = [transform(op_by_op(function))(x) for x in points]
    assert_close(list(map(jax.jit(transform(staged(function))), points)), expected)
    if transform is jax.grad:
        assert_close(jax.vmap(jax.grad(staged(function)))(jnp.array(points)), np.array(expected))
        assert_close(jax.grad(jax.jit(staged(function)))(points[0]), expected[0])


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


POINTS = np.array(unneeded_values.POINTS, np.float32)
CLIP = unneeded_values.PROGRAMS["clip_by_sqrt"]
UNNEEDED = unneeded_values.PROGRAMS | {
    f"clip_by_{name}": unneeded_values.clipping(size)
    for name, size in {
        "norm": lambda xp, x: jnp.linalg.norm(x),
        "a_finite_slope": lambda xp, x: jnp.sum(x**1.5),  # Only its second derivative is infinite.
        "matrix_product": lambda xp, x: jnp.sum(jnp.outer(x, x + 1) @ jnp.log(jnp.outer(x, x))),
        "convolution": lambda xp, x: jnp.sum(jnp.convolve(x + 1, jnp.log(x))),
        "solve": lambda xp, x: jnp.sum(jnp.linalg.solve(jnp.diag(x), x * x)),
    }.items()
}


def at_each_point(function):
    return np.stack([function(jnp.asarray(x)) for x in POINTS])


def unconverted(function, transform=jax.grad):
    wanted = at_each_point(transform(lambda x: function(jnp, x)))
    assert np.isfinite(wanted).all()
    return wanted


@pytest.mark.parametrize("function", UNNEEDED.values(), ids=UNNEEDED)
def test_value_that_the_path_does_not_need_adds_no_nan(function):
    assert_close(at_each_point(jax.jit(jax.grad(staged(function)))), unconverted(function))


@pytest.mark.parametrize("name", ["clip_by_norm", "clip_by_matrix_product", "branch_in_a_loop", "before_a_break"])
def test_unneeded_value_under_other_transformations(name):
    function, wanted = staged(UNNEEDED[name]), unconverted(UNNEEDED[name])
    assert_close(at_each_point(jax.grad(jax.jit(function))), wanted)
    assert_close(at_each_point(jax.jit(jax.grad(jax.checkpoint(function)))), wanted)
    assert_close(at_each_point(jax.jit(jax.jacfwd(function))), wanted)
    assert_close(jax.jit(jax.vmap(jax.grad(function)))(POINTS), wanted)
    assert_close(jax.jit(jax.grad(lambda xs: jax.vmap(function)(xs).sum()))(POINTS), wanted)


@pytest.mark.parametrize("name", ["clip_by_sqrt", "clip_by_division", "clip_by_a_finite_slope", "last_of_a_list"])
def test_unneeded_value_adds_no_nan_to_a_second_derivative(name):
    function, wanted = staged(UNNEEDED[name]), unconverted(UNNEEDED[name], jax.hessian)
    for second in jax.hessian(function), jax.jacrev(jax.grad(jax.jit(function))), jax.jacrev(jax.jacfwd(function)):
        assert_close(at_each_point(jax.jit(second)), wanted)


def test_second_derivative_where_the_first_is_zero():
    def f(xp, x):
        y = xp.sin(x)
        return y * y if x < 1 else x

    assert jax.jit(jax.grad(jax.grad(staged(f))))(0.0) == jax.jit(jax.hessian(staged(f)))(0.0) == 2


def test_loop_under_a_bare_grad_keeps_the_gradient():
    function = UNNEEDED["only_the_last_iteration"]
    assert_close(at_each_point(jax.grad(staged(function))), unconverted(function))


def test_unneeded_value_from_an_unconverted_caller():
    clip = ag.convert(lambda x, norm: x / norm if norm > 1 else x)
    assert_close(jax.jit(jax.grad(lambda x: clip(x, jnp.linalg.norm(x)).sum()))(jnp.zeros(2)), np.ones(2))


def test_missing_data_adds_no_nan():
    def loss(xp, weights, rows):
        total = 0.0
        for row in rows:
            error = xp.tanh(weights @ row) * weights[0] - 1
            if not xp.isnan(row).any():
                total += error**2
        return total

    weights, rows = jnp.array([0.5, 0.25]), jnp.linspace(0, 1, 40).reshape(20, 2).at[3, 1].set(jnp.nan)
    assert_close(jax.jit(jax.grad(staged(loss)))(weights, rows), jax.grad(loss, 1)(jnp, weights, rows))


def infinite(xp, x):
    root = xp.sqrt(x)
    return root if x < 1 else x


def undefined(xp, x):
    size = xp.sqrt(x * x)
    return size if x < 1 else x


def needed_on_both_paths(xp, x):
    y = xp.sqrt(x) ** 2
    return y if x < 1 else -y


def needed_by_each_iteration(xp, x):
    total = 0.0
    for shift in xp.linspace(0.0, 1.0, 17):
        total += xp.sqrt(x + shift) ** 2
    return total


@pytest.mark.parametrize("function", [infinite, undefined, needed_on_both_paths, needed_by_each_iteration])
def test_gradient_that_is_not_finite_op_by_op_stays_so(function):
    wanted = jax.grad(function, 1)(jnp, 0.0)
    assert not jnp.isfinite(wanted)
    np.testing.assert_array_equal(jax.jit(jax.grad(staged(function)))(0.0), wanted)


def test_a_cached_trace_is_not_guarded_for_its_other_callers():
    jax.jit(jax.grad(staged(UNNEEDED["clip_by_norm"])))(POINTS[1])
    assert jnp.isnan(jax.jit(jax.grad(lambda x: 0 * jnp.linalg.norm(x)))(POINTS[1])).all()


def test_marks_compile_to_nothing():
    def by_hand(x):
        norm = jnp.sqrt(jnp.sum(x * x))
        return jnp.sum(jax.lax.select(norm > 1, x / norm, x))

    ours, theirs = (jax.jit(f).lower(POINTS[0]).compile().as_text().count(" = ") for f in (staged(CLIP), by_hand))
    assert ours == theirs
    assert "guarded" not in primitives(jax.make_jaxpr(staged(CLIP))(POINTS[0]))


@pytest.mark.parametrize("transform", [jax.grad, jax.hessian, lambda f: jax.grad(jax.grad(f))])
def test_elements_outside_a_mask_add_no_nan(transform):
    def masked(xp, a):
        x = xp.array([3.0, 0.0, 2.0]) * a
        x[x > 1] = (x[x > 1] - 1) ** -1 * a + a / (x[x > 1] - 1) ** 0.5
        return xp.sum(x)

    def selected(a):
        x = jnp.array([3.0, 2.0]) * a
        return jnp.sum((x - 1) ** -1 * a + a / (x - 1) ** 0.5)

    assert_close(jax.jit(transform(staged(masked)))(2.0), transform(selected)(2.0))
