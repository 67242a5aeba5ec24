"""Selects and vectorised loops: they are chosen where they should be, and change no value, gradient or error."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from staging_oracle import assert_close, primitives, staged

import autograph_lite as ag
from autograph_lite.frameworks.jax.target import JaxTarget
from autograph_lite.runtime.optimiser import policy

N = 22
RANDOM = np.random.default_rng(0)
# The second has ties and zeros, at which slopes are infinite or depend on the order.
INPUTS = [RANDOM.normal(size=N).astype(np.float32), RANDOM.integers(-2, 3, N).astype(np.float32)]


def appended(xp, xs):
    out = []
    for x in xs:
        out.append(xp.sqrt(x) if x > 0 else x * x)
    return xp.stack(out)


def sums_and_products(xp, xs):
    total, product, count, rows = 1.0, 1.0, 0, xp.zeros(2)
    for i, x in enumerate(xs):
        if x == 0:
            continue
        total -= 1 / x
        product *= 1 + x / 8
        count += 1
        rows = rows + xp.stack([x, x * i])
    return total, product, count, rows


def first_best(xp, xs):
    best, at, payload = -math.inf, -1, 0.0
    for i in range(len(xs)):
        if i % 3 and xs[i] > best:
            best, at, payload = xs[i], i, xs[i] * i
    return best + payload, at


def last_best(xp, xs):
    best = xs[0]
    for x in xs:
        if x <= best:
            best = x
    return best


def builtin_extremes(xp, xs):
    high = low = xs[0]
    for x in xs:
        high, low = max(high, x), min(x, low)
    return high + 2 * low + min(abs(x - 1) for x in xs)


def framework_maximum(xp, xs):
    high = xs[:2]
    for x in xs:
        high = xp.maximum(high, x)
    return high


def flags(xp, xs):
    has_large, are_small, last = False, True, 0.0
    for x in xs:
        has_large = has_large or x > 1.5
        are_small = are_small and abs(x) < 2.1
        if x > 0:
            last = xp.log(x)
    return last, has_large, are_small, any(x > 1.9 for x in xs), all(x > -3 for x in xs)


def search(xp, xs):
    total, out = 0.0, xs * 0
    for i, x in enumerate(xs):
        if x > 1:
            break
        total += xp.sqrt(2 - x)
        out[i] = x
    return total + x, i, out


def writes(xp, xs):
    out, shifted = xp.zeros(2 * N), xs * 1
    for i in xp.arange(1, N - 1):
        if xs[i] > xs[i - 1]:
            out[2 * i] = xs[i + 1]
            out[2 * i] *= 2
        shifted[i] = shifted[i + 1] + shifted[i]
    return out, shifted


def backwards_and_windows(xp, xs):
    flipped, pairs = xp.zeros(N), xp.zeros(2 * N)
    for i in range(N - 1, -1, -1):
        flipped[N - 1 - i] += xs[i]
    for i in range(N):
        pairs[2 * i : 2 * i + 2] = xs[i] * xs[:2]
    return flipped, pairs


def matrix_product(xp, xs):
    a, out = xs[:, None] - xs, xp.zeros((N, N))
    for i in range(N):
        for j in range(N):
            for k in range(N):
                out[i, j] += a[i, k] * a[k, j]
    return out


def closest_pair(xp, xs):
    best, pair, total = math.inf, (0, 0), 0.0
    for i in range(N):
        for j in range(i + 1, N):
            gap = abs(xs[i] - xs[j])
            total += gap / (j - i)
            if gap < best:
                best, pair = gap, (i, j)
    return best + total, pair


def repeats_an_arms_work(xp, xs):
    some, every, last = 0.0, 0.0, 0.0
    for x in xs:
        if x > 0:
            some += xp.sin(x) if 2 * x < 0.5 else x
        every += xp.sin(x) * xp.cos(x)
        if 2 * x < 0.5:
            last = x
    return some + every + last


VECTORISED = [
    *(appended, sums_and_products, first_best, last_best, builtin_extremes, framework_maximum, flags, search, writes),
    *(backwards_and_windows, matrix_product, closest_pair, repeats_an_arms_work),
]


def running_sum(xp, xs):
    total, out = 0.0, xs * 0
    for i, x in enumerate(xs):
        total += x
        out[i] = total
    return out


def reads_the_last_write(xp, xs):
    xs = xs * 1
    for i in range(1, N):
        xs[i] += xs[i - 1]
    return xs


def writes_twice(xp, xs):
    out = xp.zeros(N + 1)
    for i in range(N):
        out[i] += xs[i]
        out[i + 1] = 1
    return out


def histogram(xp, xs):
    counts = xp.zeros(N)
    for x in xs:
        counts[int(abs(x))] += x
    return counts


def sum_then_product(xp, xs):
    total = 0.0
    for x in xs:
        total = total * 0.5 + x
    return total


def counts_records(xp, xs):
    best, records = xs[0], 0
    for x in xs:
        if x > best:
            best, records = x, records + 1
    return best, records


def takes_another_value(xp, xs):
    best = xs[0]
    for x in xs:
        if x > best:
            best = x - 1
    return best


def resets(xp, xs):
    total = 0.0
    for x in xs:
        total = total + x if x > -1 else 0.0
    return total


DEPENDENT = {
    running_sum: "total",
    reads_the_last_write: "xs",
    writes_twice: "out",
    histogram: "counts",
    sum_then_product: "total",
    counts_records: "best",
    takes_another_value: "best",
    resets: "total",
}


WRITERS = {
    search,
    writes,
    backwards_and_windows,
    matrix_product,
    running_sum,
    reads_the_last_write,
    writes_twice,
    histogram,
}


def loss(run):
    return lambda xs: jnp.sum(jnp.sin(jax.tree.leaves(run(xs))[0]))


@pytest.mark.parametrize("function", [*VECTORISED, *DEPENDENT])
def test_values_and_gradients_are_pythons(function, monkeypatch):
    graph = jax.jit(jax.vmap(lambda xs: (staged(function)(xs), jax.grad(loss(staged(function)))(xs))))
    values, slopes = graph(np.stack(INPUTS))
    for lane, xs in enumerate(INPUTS):
        assert_close(jax.tree.map(lambda each: each[lane], values), function(np, xs.copy()))
    if function in WRITERS:
        monkeypatch.setattr(policy, "against_lanes", lambda *_: "a test")  # Op by op, JAX cannot write.
        assert_close(slopes[1], jax.jit(jax.grad(loss(staged(function))))(INPUTS[1]))
    else:
        assert_close(slopes[1], jax.grad(loss(lambda xs: function(jnp, xs)))(INPUTS[1]))


@pytest.mark.parametrize("function", VECTORISED)
def test_no_loop_and_no_conditional_is_left(function):
    assert not {"scan", "while", "cond"} & set(primitives(jax.make_jaxpr(staged(function))(INPUTS[0])))


@pytest.mark.parametrize("function", DEPENDENT)
def test_a_report_names_the_dependence(function):
    with ag.explain() as report:
        assert "scan" in primitives(jax.make_jaxpr(staged(function))(INPUTS[0]))
    assert f"not vectorised, since an iteration needs `{DEPENDENT[function]}` from the one before" in str(report)


@pytest.mark.parametrize("function", [appended, sums_and_products, first_best, builtin_extremes, search, writes])
def test_chunks_give_the_same(function, monkeypatch):
    monkeypatch.setattr(policy, "lanes", lambda *_: 6)
    graph = jax.jit(staged(function))
    for xs in INPUTS:
        assert_close(graph(xs), function(np, xs.copy()))


def roots(xp, xs):
    total = 0.0
    for x in xs:
        y = x * x + 1
        while abs(y * y - x * x - 1) > 1e-3:
            y = (y + (x * x + 1) / y) / 2
        total += y
    return total


def test_inner_loops_of_different_lengths_run_in_step():
    assert "scan" not in primitives(jax.make_jaxpr(staged(roots))(INPUTS[0]))
    assert_close(jax.jit(jax.value_and_grad(staged(roots)))(INPUTS[0]), jax.value_and_grad(roots, 1)(jnp, INPUTS[0]))
    assert jax.jit(checkify.checkify(staged(roots), checkify.float_checks))(INPUTS[0])[0].get() is None


def test_an_inner_loop_does_not_run_after_a_failure():
    def countdown(xp, xs):
        total = 0.0
        for x in xs:
            assert x >= 0
            while x != 0:
                x = x - 1
            total += x
        return total

    with pytest.raises(Exception, match="AssertionError"):
        jax.jit(staged(countdown))(np.float32([3, -1, 0.5] * 8)).block_until_ready()


def test_a_nest_of_sums_of_products_is_a_product_of_matrices():
    assert "dot_general" in primitives(jax.make_jaxpr(staged(matrix_product))(INPUTS[0]))


def test_memory_is_bounded():
    def pairs(xp, points):
        total = 0.0
        for a in points:
            for b in points:
                total += xp.sum(xp.sort(a - b)[1:])
        return total

    compiled = jax.jit(staged(pairs)).lower(jax.ShapeDtypeStruct((20_000, 8), np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 256 << 20


@pytest.mark.parametrize("function", [first_best, last_best, builtin_extremes])
def test_nan_and_infinity_among_the_candidates(function):
    graph = jax.jit(staged(function))
    for odd, places in itertools.product((np.nan, np.inf, -np.inf), ([0], [4], [3, 10], [N - 1], range(N))):
        xs = INPUTS[1].copy()
        xs[list(places)] = odd
        with np.errstate(invalid="ignore"):
            assert_close(graph(xs), function(np, xs))


def test_a_nan_that_has_won_loses_even_to_infinity():
    def unless_worse(xp, xs):
        best, at = xs[0], 0
        for i in range(N):
            if i == 2 or best >= xs[i]:
                continue
            best, at = xs[i], i
        return best, at

    def nested(xp, xs):
        best = xs[0]
        for x in xs:
            if x != 1:
                best = best if best >= x else x
        return best

    for function in (unless_worse, nested):
        graph = jax.jit(staged(function))
        for place in (0, 2, 9):
            xs = INPUTS[1].copy()
            xs[place:] = np.nan, *[-np.inf] * (N - place - 1)
            assert_close(graph(xs), function(np, xs))
        assert_close(graph(INPUTS[1]), function(np, INPUTS[1]))


def test_a_best_value_may_be_an_array_of_one_element():
    def best_row(xp, xs):
        best, at = xs[:1] - 9, 0
        for i, row in enumerate(xs[:, None] * 1):
            if row[0] >= best[0]:
                best, at = row, i
        return best, at

    def row_maxima(xp, xs):
        table, out = xs[:, None] * xs, xp.zeros(N) - 9
        for i in range(N):
            for j in range(N):
                if table[i, j] > out[i]:
                    out[i] = table[i, j]
        return out

    for function in (best_row, row_maxima):
        assert "scan" not in primitives(jax.make_jaxpr(staged(function))(INPUTS[0]))
        for xs in INPUTS:
            assert_close(jax.jit(staged(function))(xs), function(np, xs))
    slope = jax.grad(loss(lambda xs: (xs[:, None] * xs).max(1)))(INPUTS[0])
    assert_close(jax.jit(jax.grad(loss(staged(row_maxima))))(INPUTS[0]), slope)


def test_the_first_failure_is_reported():
    @jax.jit
    @ag.convert
    def checked(xs):
        total = 0.0
        for i, x in enumerate(xs):
            assert x < 5, f"item {i} is {x}"
            if x < 0:
                raise ValueError("negative")
            total += x
        return total

    xs = np.ones(N, np.float32)
    assert checked(xs) == N and "scan" not in primitives(jax.make_jaxpr(checked)(xs))
    xs[[7, 9, 12]] = 6, -1, 8
    with pytest.raises(Exception, match=r"item 7 is 6\.0"):
        checked(xs).block_until_ready()


def test_the_option_keeps_the_order():
    @jax.jit
    @ag.convert
    def in_order(xs):
        total = 0.0
        for x in xs:
            ag.set_loop_options(vectorize=False)
            total += x
        return total

    xs = np.float32([1e8, *[1] * 62, -1e8])
    assert in_order(xs) == 0


def risky(xp, xs):
    x, at = xs[0], int(xs[1])
    y = 1 / x if x != 0 else xp.log(x + 1)
    return (y, xs[at]) if at < N else (y, x - xs[2])


@pytest.mark.parametrize("function", [risky, appended, sums_and_products, flags, search])
def test_checkify_sees_only_what_python_computes(function):
    xs = INPUTS[1].copy()
    xs[[0, 1, -1]] = 0, 50, 3
    errors = checkify.float_checks | checkify.index_checks
    assert jax.jit(checkify.checkify(staged(function), errors))(xs)[0].get() is None


def test_checkify_sees_the_arm_that_is_taken():
    xs = INPUTS[0].copy()
    xs[[1, 2]] = 50, np.nan
    assert "nan" in jax.jit(checkify.checkify(staged(risky), checkify.float_checks))(xs)[0].get()


def test_a_dear_arm_keeps_its_conditional():
    def dear(xp, a):
        return a @ a if a[0, 0] > 0 else a

    with ag.explain() as report:
        found = [primitives(jax.make_jaxpr(staged(dear))(np.ones((n, n), np.float32))) for n in (4, 64)]
    assert ["cond" in each for each in found] == [False, True]
    assert "a select" in str(report) and "not a select, since its arms are too much work" in str(report)


def test_an_accelerator_gets_more_selects_and_copies_of_a_body(monkeypatch):
    monkeypatch.setattr(JaxTarget, "device", lambda self: "gpu")

    def dear(xp, a):
        for _ in range(100):
            a = a @ a if a[0, 0] > 0 else a
        return a

    traced = jax.make_jaxpr(staged(dear))(np.ones((64, 64), np.float32))
    assert "cond" not in primitives(traced)
    assert [each.params["unroll"] for each in traced.eqns if each.primitive.name == "scan"] == [8]


@pytest.mark.parametrize("scale", [1.5, np.full(3, 0.5, np.float32)])
def test_a_lane_that_skips_an_arm_adds_nothing_to_the_slope_of_a_shared_value(scale):
    def term(scale, x):
        if x > 0:
            return jnp.sum(scale * jnp.log(x))
        return 0.0

    def total(scale, xs):
        return sum(term(scale, x) for x in xs)

    xs = jnp.array([2.0, 0.0, -1.0] * 8)
    wanted = jax.grad(total)(scale, xs)
    assert_close(jax.grad(lambda scale: jax.vmap(ag.convert(term), (None, 0))(scale, xs).sum())(scale), wanted)
    assert_close(jax.grad(jax.jit(ag.convert(total)))(scale, xs), wanted)
