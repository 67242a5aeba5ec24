"""Derivatives of loops that no bound limits, against the same code run op by op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from staging_oracle import assert_close, primitives

import autograph_lite as ag
from autograph_lite.frameworks.jax import checkpoints


def relax(x, n):
    """Each iteration's slope depends on its own state, so one that is reversed from the wrong state shows."""
    y = x
    while n > 0:
        y, n = y + 0.01 * jnp.sin(3 * y + x), n - 1
    return y


def by_scan(x, n):
    """The same, with JAX's own derivative. Op by op, so many iterations would be slow."""

    def step(y, index):
        return jnp.where(index < n, y + 0.01 * jnp.sin(3 * y + x), y), None

    return jax.lax.scan(step, x, jnp.arange(300))[0]


@pytest.fixture
def few_checkpoints(monkeypatch):
    """A short loop is then reversed as a very long one is: in many blocks, each recomputed several times."""
    monkeypatch.setattr(checkpoints, "_CHECKPOINTS", (0, 3, 3))
    monkeypatch.setattr(checkpoints, "_TAPE", (0, 2, 2))


def reverse_twice(function):
    return jax.grad(jax.grad(function))


DERIVATIVES = {
    "reverse": jax.grad,
    "forward": jax.jacfwd,
    "reverse_twice": reverse_twice,
    "forward_over_reverse": jax.hessian,
    "reverse_over_forward": lambda f: jax.grad(jax.jacfwd(f)),
}


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_every_number_of_iterations(derivative, few_checkpoints):
    ours, theirs = jax.jit(derivative(ag.convert(relax))), jax.jit(derivative(by_scan))
    assert_close([ours(0.3, n) for n in range(70)], [theirs(0.3, n) for n in range(70)])


def test_around_the_end_of_a_tape_under_checkpoint():
    ours, theirs = jax.jit(jax.grad(jax.checkpoint(ag.convert(relax)))), jax.jit(jax.grad(by_scan))
    counts = [127, 128, 129, 256, 257]
    assert_close([ours(0.3, n) for n in counts], [theirs(0.3, n) for n in counts])


def test_vmap_in_either_order(few_checkpoints):
    xs, counts, function = jnp.array([0.3, -0.4, 0.1, 0.9]), jnp.array([37, 0, 1, 12]), ag.convert(relax)
    wanted = jax.vmap(jax.grad(by_scan))(xs, counts)
    assert_close(jax.jit(jax.vmap(jax.grad(function)))(xs, counts), wanted)
    assert_close(jax.jit(jax.grad(lambda xs: jax.vmap(function)(xs, counts).sum()))(xs), wanted)

    def shared(function):
        return jax.jit(reverse_twice(lambda x: jax.vmap(function, (None, 0))(x, counts).sum()))(0.3)

    assert_close(shared(function), shared(by_scan))


def test_lane_that_has_left_adds_no_nan():
    def logs(x):
        while x > 0:
            x = jnp.log(x)
        return x

    xs = jnp.array([0.0, 1.0, 50.0])
    assert_close(
        jax.jit(jax.grad(lambda xs: jax.vmap(ag.convert(logs))(xs).sum()))(xs), np.array(list(map(jax.grad(logs), xs)))
    )


def chatty(x):
    while x < 20:
        assert x > 1, f"{x} does not grow"
        print("at", x)
        x = x * x
    return x


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_each_print_and_check_happens_once(derivative, capsys):
    function = jax.jit(derivative(ag.convert(chatty)))
    got = function(2.0)
    jax.effects_barrier()
    assert capsys.readouterr().out == "at 2.0\nat 4.0\nat 16.0\n"
    assert_close(got, derivative(lambda x: x**8)(2.0))


def test_prints_under_vmap_in_either_order(capsys):
    function, xs = ag.convert(chatty), jnp.array([5.0, 3.0])
    for slopes in jax.vmap(jax.grad(function)), jax.grad(lambda xs: jax.vmap(function)(xs).sum()):
        assert_close(jax.jit(slopes)(xs), np.array([10, 108]))
        jax.effects_barrier()
        assert sorted(capsys.readouterr().out.splitlines()) == ["at 3.0", "at 5.0", "at 9.0"]


def test_check_fails_under_a_gradient():
    def grow(x):
        while x < 20:
            assert x > 1, f"{x} does not grow"
            x = x * x
        return x

    for slopes in jax.vmap(jax.grad(ag.convert(grow))), jax.grad(lambda xs: jax.vmap(ag.convert(grow))(xs).sum()):
        with pytest.raises(jax.errors.JaxRuntimeError, match="0.5 does not grow"):
            jax.jit(slopes)(jnp.array([2.0, 0.5])).block_until_ready()


def test_triangular_loop():
    def rows(matrix, right):
        total = 0.0
        for i, row in enumerate(matrix):
            for j in range(i):
                total = total / 2 + jnp.sin(row[j] * right[j])
        return total

    def at_once(matrix, right):
        terms = jnp.sin(matrix * right)[np.tril_indices(len(right), -1)]
        return terms @ 0.5 ** np.arange(len(terms))[::-1]

    matrix, right = jnp.linspace(0, 1, 400).reshape(20, 20), jnp.linspace(1, 2, 20)
    assert "loop_results" in primitives(jax.make_jaxpr(ag.convert(rows))(matrix, right))
    assert_close(
        jax.jit(jax.grad(ag.convert(rows), (0, 1)))(matrix, right), jax.jit(jax.grad(at_once, (0, 1)))(matrix, right)
    )


def reads_under_branches(xs, n):
    total, i = 0.0, 0
    while i < n:
        if xs[i] > 0:
            total = total / 2 + xs[i] ** 2
        elif xs[i] < -1:
            total += jnp.sum(xs[jnp.array([0, 0, i])] ** 3) * xs[i + 1]
        i += 1
    return total


def test_array_that_is_read_under_branches():
    xs, counts = jnp.array([1.0, -2.0, 3.0, -0.5, -3.0, 2.0]), jnp.array([5, 2])
    by_hand = {
        2: lambda xs: xs[0] ** 2 + (2 * xs[0] ** 3 + xs[1] ** 3) * xs[2],
        5: lambda xs: by_hand[2](xs) / 2 + xs[2] ** 2 + (2 * xs[0] ** 3 + xs[4] ** 3) * xs[5],
    }
    for derivative in jax.grad, jax.hessian:
        got = jax.jit(jax.vmap(derivative(ag.convert(reads_under_branches)), (None, 0)))(xs, counts)
        assert_close(list(got), [jax.jit(derivative(by_hand[n]))(xs) for n in counts.tolist()])


def compiled_gradient(function, *arguments):
    return jax.jit(jax.grad(ag.convert(function))).lower(*arguments).compile()


def test_reading_an_item_does_not_cost_the_whole_array():
    gradient = compiled_gradient(reads_under_branches, jnp.ones(100_000), 5)
    assert gradient.memory_analysis().temp_size_in_bytes < 100_000


def test_memory_does_not_follow_the_bound():
    def bounded(x, n):
        for i in range(1_000_000):
            if i >= n:
                break
            x = jnp.sin(x)
        return x.sum()

    state = jnp.ones(256)
    assert compiled_gradient(bounded, state, 5).memory_analysis().temp_size_in_bytes < 250 * state.nbytes


def test_work_follows_the_iterations_made():
    runs = []

    def counted(x):
        return jax.pure_callback(lambda x: runs.append(x) or x, jax.ShapeDtypeStruct((), x.dtype), x)

    def bounded(x, n):
        for i in range(1_000_000):
            if i >= n:
                break
            x = x + 1e-4 * jnp.sin(x * counted(jax.lax.stop_gradient(x)))
        return x

    gradient = jax.jit(jax.value_and_grad(ag.convert(bounded)))
    for iterations, most_runs_of_each in (0, 0), (10, 2), (400, 3):
        runs.clear()
        jax.block_until_ready(gradient(1.0, iterations))
        assert iterations <= len(runs) <= most_runs_of_each * iterations


def test_nested_loops_with_no_bound():
    def nested(x):
        total = 0.0
        while total < 4:
            y = x + total
            while y > 0.5:
                y = y * x / 2
            total = total + y + 1
        return total

    assert_close(jax.jit(jax.grad(ag.convert(nested)))(1.1), jax.grad(nested)(1.1))


def test_random_keys_and_a_custom_rule():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (jnp.clip(cotangent, -1, 1),))

    def walk(x, key):
        while x < 5:
            key, subkey = jax.random.split(key)
            x = clipped(x) * (1.2 + jax.random.uniform(subkey))
        return x

    key = jax.random.key(0)
    assert_close(jax.jit(jax.grad(ag.convert(walk)))(1.0, key), jax.grad(walk)(1.0, key))


def test_loop_that_cannot_be_repeated_needs_a_bound():
    def scaled(x, bound):
        while x < 20:
            ag.set_loop_options(maximum_iterations=bound)
            x = x * io_callback(lambda: np.float32(3), jax.ShapeDtypeStruct((), jnp.float32))
        return x

    converted = ag.convert(scaled)
    assert jax.jit(jax.grad(lambda x: converted(x, 8)))(1.0) == 27
    assert jax.jit(jax.jacfwd(lambda x: converted(x, None)))(1.0) == 27
    with pytest.raises(ag.StagingError, match="cannot be recomputed"):
        jax.jit(jax.grad(lambda x: converted(x, None)))(1.0)
