"""Converted functions beside the fastest hand-written ones: python benchmarks/jax_graphs.py"""

import functools
import tracemalloc

import equinox
import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
from common import collatz, ratio, smoothing
from jax import lax

import autograph_lite as ag


def where(test, if_true, if_false):
    """In place of `lax.cond`. Each baseline that branches is timed with both, and the faster one counts."""
    return jax.tree.map(functools.partial(jnp.where, test), if_true(), if_false())


def both(function, wrap=lambda function: function):
    return [wrap(functools.partial(function, choose)) for choose in (lax.cond, where)]


def collatz_by_hand(choose, n):
    def iteration(state):
        n, steps = state
        return choose(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return lax.while_loop(lambda state: state[0] != 1, iteration, (n, 0))[1]


def smoothing_by_hand(choose, rate, readings):
    def iteration(state, reading):
        level, loss = state
        update = lambda: (level + rate * (reading - level), loss + (reading - level) ** 2)
        return choose(abs(reading) > 3, lambda: state, update), None

    return lax.scan(iteration, (0.0, 0.0), readings)[0][1]


BUDGET = 3000


def relax(x, matrix):
    for _ in range(BUDGET):
        moved = x + 0.01 * (jnp.tanh(matrix @ x) - x)
        if jnp.max(jnp.abs(moved - x)) < 1e-7:
            break
        x = moved
    return jnp.sum(x)


def _relax_iteration(choose, x, matrix):
    moved = x + 0.01 * (jnp.tanh(matrix @ x) - x)
    done = jnp.max(jnp.abs(moved - x)) < 1e-7
    return choose(done, lambda: x, lambda: moved), done


def relax_by_hand(choose, x, matrix):
    def iteration(state):
        return state[0] + 1, *_relax_iteration(choose, state[1], matrix)

    return jnp.sum(lax.while_loop(lambda state: (state[0] < BUDGET) & ~state[2], iteration, (0, x, False))[1])


def relax_with_checkpoints(choose, x, matrix):
    def iteration(state):
        return _relax_iteration(choose, state[0], matrix)

    loop = functools.partial(equinox.internal.while_loop, max_steps=BUDGET, kind="checkpointed")
    return jnp.sum(loop(lambda state: ~state[1], iteration, (x, False))[0])


def relax_as_a_scan(choose, x, matrix):
    def iteration(state, _):
        return choose(state[1], lambda: state, lambda: _relax_iteration(choose, state[0], matrix)), None

    return jnp.sum(lax.scan(iteration, (x, False), length=BUDGET)[0][0])


def rnn(weights, frames):
    hidden, outputs = jnp.zeros(len(weights)), []
    for frame in frames:
        hidden = jnp.tanh(weights @ hidden + frame)
        outputs.append(hidden)
    return jnp.mean(jnp.stack(outputs) ** 2)


def rnn_by_hand(weights, frames):
    def iteration(hidden, frame):
        hidden = jnp.tanh(weights @ hidden + frame)
        return hidden, hidden

    return jnp.mean(lax.scan(iteration, jnp.zeros(len(weights)), frames)[1] ** 2)


def insertion_sort(values):
    out = jnp.zeros_like(values)
    for i, value in enumerate(values):
        j = i
        while j > 0 and out[j - 1] > value:
            out[j] = out[j - 1]
            j -= 1
        out[j] = value
    return out


def insertion_sort_by_hand(values):
    def insert(out, item):
        i, value = item
        j, out = lax.while_loop(
            lambda state: (state[0] > 0) & (state[1][state[0] - 1] > value),
            lambda state: (state[0] - 1, state[1].at[state[0]].set(state[1][state[0] - 1])),
            (i, out),
        )
        return out.at[j].set(value), None

    return lax.scan(insert, jnp.zeros_like(values), (jnp.arange(len(values)), values))[0]


def newton(a):
    assert a >= 0
    x = a + 1
    while abs(x * x - a) > 1e-4 * a:
        x = 0.5 * (x + a / x)
    return x


def newton_by_hand(targets):
    def fail():
        raise AssertionError

    def root(a):
        return lax.while_loop(lambda x: abs(x * x - a) > 1e-4 * a, lambda x: 0.5 * (x + a / x), a + 1)

    lax.cond(jnp.any(targets < 0), lambda: jax.debug.callback(fail), lambda: None)
    return jax.vmap(root)(targets)


def programs():
    """For each program: the converted function, the hand-written ones, those for gradients, and the arguments."""
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    matrix = normal((48, 48)) / 12
    return {
        "while under vmap": (
            jax.vmap(ag.convert(collatz)),
            both(collatz_by_hand, jax.vmap),
            [],
            [np.arange(1, 20_001)],
        ),
        "loop over an array": (ag.convert(smoothing), *[both(smoothing_by_hand)] * 2, [0.1, 2 * normal(200_000)]),
        "loop with break": (
            ag.convert(relax),
            both(relax_by_hand),
            both(relax_as_a_scan) + both(relax_with_checkpoints),
            [normal(48), matrix],
        ),
        "stacked outputs": (ag.convert(rnn), *[[rnn_by_hand]] * 2, [matrix, normal((3000, 48))]),
        "writes in nested loops": (ag.convert(insertion_sort), [insertion_sort_by_hand], [], [normal(1000)]),
        "while with a check": (jax.vmap(ag.convert(newton)), [newton_by_hand], [], [1 + normal(200_000) ** 2 * 1e4]),
    }


def compiled(function, arguments):
    # A new function each time, or JAX would find its trace in a cache.
    return jax.jit(lambda *arguments: function(*arguments)).lower(*arguments).compile()


def run_time(ours, theirs, arguments):
    graphs = [functools.partial(compiled(function, arguments), *arguments) for function in (ours, theirs)]
    np.testing.assert_allclose(graphs[0](), graphs[1](), rtol=1e-3, atol=1e-6)
    return ratio(*(lambda graph=graph: jax.block_until_ready(graph()) for graph in graphs), repeats=30)


def measure():
    """The ratios of converted to hand-written, by row and then by program."""
    rows = {"run time": {}, "gradient run time": {}, "tracing and compiling": {}}
    for name, (ours, theirs, differentiable, arguments) in programs().items():
        arguments = list(map(jnp.asarray, arguments))
        ratios = {each: run_time(ours, each, arguments) for each in theirs}
        fastest = max(ratios, key=ratios.get)
        rows["run time"][name] = ratios[fastest]
        if differentiable:
            rows["gradient run time"][name] = max(
                run_time(jax.grad(ours), jax.grad(each), arguments) for each in differentiable
            )
        builders = [functools.partial(compiled, function, arguments) for function in (ours, fastest)]
        rows["tracing and compiling"][name] = ratio(*builders, repeats=8)
    return rows


def measure_model():
    """Tracing a model with no traced control flow, converted against unconverted."""

    def transformer(blocks, x):
        for attention, norm, mlp in blocks:
            h = jax.vmap(norm)(x)
            x = x + attention(h, h, h)
            x = x + jax.vmap(mlp)(jax.vmap(norm)(x))
        return x

    key = jax.random.key(0)
    block = (
        equinox.nn.MultiheadAttention(4, 64, key=key),
        equinox.nn.LayerNorm(64),
        equinox.nn.MLP(64, 64, 256, 1, key=key),
    )
    blocks, x, ratios = [block] * 12, jnp.ones((32, 64)), {}
    for name, include in ("the model's own code", ()), ("Equinox's layers too", ("equinox.nn",)):
        pair = ag.convert(transformer, include=include), transformer
        ratios[name] = ratio(*(lambda f=f: jax.make_jaxpr(lambda x: f(blocks, x))(x) for f in pair), repeats=12)
    return ratios


def measure_state():
    """The time and the peak memory of staging a loop that can reach ten times the usual state."""

    @ag.convert
    def f(records, n):
        for i in range(n):
            if i % 2:
                records[0]["count"] += 1
        return records[0]["count"]

    def stage(size):
        records = [{"count": 0, "history": [1.0, 2.0], "name": str(k)} for k in range(size)]
        return lambda: jax.make_jaxpr(lambda n: f([{"count": 0}, *records], n))(3)

    def peak(trace):
        tracemalloc.start()
        trace()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    large, usual = stage(10_000), stage(1000)
    return {"time": ratio(large, usual, repeats=5), "peak memory": peak(large) / peak(usual)}


if __name__ == "__main__":
    for row, ratios in {
        **measure(),
        "tracing a model": measure_model(),
        "ten times the state": measure_state(),
    }.items():
        for name, value in ratios.items():
            print(f"{row:24}{name:26}{value:5.2f}x")
