"""A Python `int` or `bool` that a graph computes has Python's value, or fails a check. What surely fits has none."""

import functools
import itertools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import agrees, arrays, primitives, refused, staged

import autograph_lite as ag

LONG = np.arange(40.0)
TABLE = np.array([10.0, 20.0, 30.0])


def exact(*inputs, checks=None):
    """One graph gives Python's very integers. `checks` says whether it has any."""

    def decorate(function):
        def test():
            graph = jax.jit(staged(function))
            for each in inputs:
                got, wanted = graph(*arrays(each)), function(np, *arrays(each))
                assert [leaf.item() for leaf in jax.tree.leaves(got)] == jax.tree.leaves(wanted)
            names = primitives(jax.make_jaxpr(staged(function))(*arrays(inputs[0])))
            assert checks is None or ("debug_callback" in names) == checks

        return test

    return decorate


def fails(passing, failing, error):
    """One graph gives Python's value for `passing`, and raises `error` for `failing`."""

    def decorate(function):
        def test():
            graph = jax.jit(staged(function))
            assert graph(*arrays(passing)) == function(np, *arrays(passing))
            with pytest.raises(jax.errors.JaxRuntimeError, match=error):
                jax.block_until_ready(graph(*arrays(failing)))

        return test

    return decorate


@exact(3, 0, 70, checks=False)
def test_counters_carry_no_check(xp, n):
    steps, run, longest, left = 0, 0, 0, 100
    while steps < n:
        steps += 1
        left -= 2
        run = run + 1 if steps % 5 else 0
        longest = max(longest, run)
        for _ in range(20):
            if n > 1:
                left += 1
    return steps + 1, 2 * steps + 1, longest, left


@exact(7.0, 39.0, checks=False)
def test_binary_search_carries_no_check(xp, x):
    values, low, high = xp.asarray(LONG), 0, 40
    while low < high:
        middle = (low + high) // 2
        if values[middle] < x:
            low = middle + 1
        else:
            high = middle
    return low


@exact((2, 9), checks=False)
def test_indices_carry_no_check(xp, first, last):
    values, total = xp.arange(20), 0
    for i in range(first, last):
        total = total + values[i - 1] + values[i + 1]
    for i in range(last):
        total = total + values[2 * i + 1]
    return total + int(xp.argmax(values)) * 100, TABLE[last % 3]


def test_what_a_bounded_loop_can_reach_needs_no_check_and_no_unrolling():
    def f(xp, xs):
        k, total, small = 0, 0, 1
        for i, x in enumerate(xs):
            if x > 3:
                k += 1
            total += k * k + i
            small = small * 31 % 1009
        return total * 10, small

    names = primitives(jax.make_jaxpr(staged(f))(LONG))
    assert "scan" in names and "debug_callback" not in names
    assert tuple(jax.jit(staged(f))(LONG)) == f(np, LONG)


@exact((LONG,), checks=False)
def test_a_loop_is_unrolled_where_python_needs_more_bits(xp, xs):
    h, a, b = 7, 0, 1
    for _ in xs:
        h = (h * 1103515245 + 12345) & 0x7FFFFFFF
        a, b = b, a + b * 3
    return h, a % 1000


@exact((np.ones((20, 20)),), checks=False)
def test_nested_loops_are_unrolled_likewise(xp, rows):
    h = 1
    for row in rows:
        for _ in row:
            h = h * 48271 % 2147483647
    return h


@fails(12, 13, "OverflowError")
def test_product_in_a_loop_with_no_bound(xp, n):
    product = 1
    for i in range(1, n + 1):
        product *= i
    return product


@fails(2000, 3000, "OverflowError")
def test_a_large_step_is_no_counter(xp, n):
    total = 0
    for _ in range(n):
        total += 1_000_000
    return total


@fails(3, 9, "OverflowError")
def test_a_counter_that_starts_near_the_limit(xp, n):
    count = 2**31 - 5
    for _ in range(n):
        count += 1
    return count


def test_sum_over_a_nest_of_bounded_loops():
    def f(xs):
        total = 0
        for _ in xs:
            for _ in xs:
                total += 1000
        return total

    assert jax.jit(ag.convert(f))(np.zeros(1100)) == 1100 * 1100 * 1000
    with pytest.raises(jax.errors.JaxRuntimeError, match="OverflowError"):
        jax.block_until_ready(jax.jit(ag.convert(f))(np.zeros(1500)))


class Box:
    pass


def in_attribute(n):
    box = Box()
    box.value = n
    box.value *= n
    return box.value


def in_item(n):
    items = {"a": n}
    items["a"] <<= 15
    return items["a"]


@pytest.mark.parametrize(
    "square",
    [
        lambda n: n * n,
        lambda n: n**2,
        lambda n: pow(n, 2),
        lambda n: operator.mul(n, n),
        lambda n: math.prod([n, n]),
        lambda n: functools.reduce(operator.mul, (n, n)),
        lambda n: sum([n * 20000, n * 20000]),
        lambda n: list(itertools.accumulate([n * 20000, n * 20000]))[-1],
        lambda n: math.lcm(n, n + 1),
        lambda n: math.comb(n, 2),
        lambda n: math.perm(n, 2),
        lambda n: int(n * 40000.0),
        lambda n: round(n * 40000.0),
        lambda n: max(n, 5) * abs(n),
        lambda n: divmod(n, 1)[0] * [n, 1][n < 0],
        in_attribute,
        in_item,
    ],
)
def test_every_way_to_outgrow_the_width(square):
    graph = jax.jit(ag.convert(lambda n: square(int(n))))
    assert graph(np.int32(100)) == square(100)
    with pytest.raises(jax.errors.JaxRuntimeError, match="OverflowError"):
        jax.block_until_ready(graph(np.int32(70000)))


@fails(2, 0, "ZeroDivisionError")
def test_integer_division_by_zero(xp, n):
    return 12 // int(n)


@fails(2.5, math.nan, "ValueError")
def test_integer_of_nan(xp, x):
    return int(x)


@fails(1, 3, "IndexError")
def test_bad_index_into_a_numpy_array(xp, i):
    return TABLE[i]


@fails(3, 4, "IndexError")
def test_bad_index_into_a_numpy_array_that_a_loop_writes(xp, n):
    table = np.zeros(3)
    for i in range(n):
        table[i] = i
    return table.sum()


def test_the_limit_of_the_graph_is_no_exception_of_the_programs():
    def f(n):
        try:
            return int(n) * 3
        except Exception:
            return 0

    assert jax.jit(ag.convert(f))(np.int32(5)) == 15


def test_an_array_keeps_the_frameworks_integers():
    def f(n):
        return n * n + 1

    assert jax.jit(ag.convert(f))(np.int32(70000)) == f(jnp.int32(70000))


@exact(5, checks=False)
def test_comparison_with_a_constant_that_the_graph_cannot_hold(xp, n):
    return int(n) < 2**40, -(2**40) > int(n), int(n) == 2**32 + 5


@refused(5, "too large")
def test_arithmetic_with_such_a_constant(xp, n):
    return int(n) % 2**40  # here


@exact(([5, 3, 9] * 7,), ([1700000050, 1700000010, 1700000030] * 7,))
def test_integers_that_are_joined_with_infinity(xp, stamps):
    best, at, worst = math.inf, -1, -math.inf
    for i, stamp in enumerate(stamps):
        if stamp < best:
            best, at = stamp, i
        worst = max(worst, stamp)
    return at, int(best), worst - best, best % 1000


@exact(1.0, -1.0)
def test_a_join_holds_a_number_that_the_array_cannot(xp, x):
    return xp.asarray(200, dtype=xp.uint8) if x > 0 else -1


@refused(1.0, "booleans on one path")
def test_a_mask_on_one_path_is_no_index(xp, x):
    values = xp.ones(3) * x
    index = values > 0 if x > 0 else xp.zeros(3, dtype=int)
    return values[xp.asarray(index)]  # here


@agrees(1.0, -1.0)
def test_a_mask_on_one_path_is_a_weight(xp, x):
    values = xp.asarray([1.0, -2.0]) * x
    weight = values > 0 if x > 0 else xp.ones(2)
    return xp.sum(values * weight)


@refused(1.0, "a scalar on one path and an array on another")
def test_what_is_computed_from_a_broadcast_scalar_is_not_counted(xp, x):
    y = 0.0 if x > 0 else xp.ones(3)
    return xp.exp(y + 1).sum()  # here


@agrees((np.ones((20, 3)),))
def test_a_scalar_that_becomes_a_vector_is_peeled(xp, rows):
    state, total = 1.0, 0.0
    for row in rows:
        total += xp.sum(state * 2)
        state = state + row
    return total


@exact(1.0, -1.0, -9.0, checks=False)
def test_booleans_stay_pythons(xp, x):
    a, b = bool(x > 0), not x < -5
    return (
        (a | b) + (a ^ b),
        -a,
        ~b,
        a * b + a,
        sum([a, b, True]),
        (a + b) * 2,
        isinstance(a & b, bool),
        type(a + 1) is int,
    )


@exact(*((n,) for n in (1, 8191, 8192, 8193, 2**22 - 1, 2**22 + 1, 2**30, 2**31 - 1, 999_999_999, 10**9)))
def test_logarithms_are_whole_where_pythons_are(xp, n):
    return int(math.log2(n)), math.ceil(math.log2(n)), math.floor(math.log10(n)), math.ceil(math.log10(n))


@agrees(0.03, 1.0, 8.0, 1e12)
def test_logarithms_of_floats(xp, x):
    return math.log2(x), math.log10(x)


def test_gradient_of_a_logarithm_at_a_power():
    assert jax.jit(jax.grad(ag.convert(lambda x: math.log2(x))))(8.0) == pytest.approx(1 / (8 * math.log(2)))


@exact(123456789, 250, -350, 149)
def test_rounding_an_integer(xp, n):
    return round(int(n), 2), round(int(n), -2), round(int(n))


@exact((LONG,))
def test_numpy_integers_of_64_bits(xp, xs):
    small, total = np.arange(40) * 1000, 0
    for i, _ in enumerate(xs):
        total += int(small[i] * 100_000_000 % 7)
    return total


@refused(1, "too large")
def test_numpy_table_that_the_graph_would_cut(xp, i):
    return np.array([1, 2**40])[i]  # here


@agrees(([1.0, 2.0],))
def test_the_graph_reads_a_numpy_array_as_it_was(xp, x):
    weights, parts = np.ones(2, np.float32), []
    for step in range(3):
        parts += [x * weights, xp.dot(x, weights), x.dot(weights), xp.stack([x, weights]), x > weights]
        parts.append(weights.copy() if x[0] > 5 else weights[:] * 1)
        np.add(weights, 1, out=weights)
    return parts


def test_an_operation_is_attributed_to_the_users_line():
    jaxpr = jax.make_jaxpr(ag.convert(lambda x: jnp.sin(x + 1)))(1.0)
    frames = [jax.extend.source_info_util.summarize(equation.source_info) for equation in jaxpr.eqns]
    assert frames and all("test_python_numbers.py" in frame for frame in frames)


def binned(x):
    total = 0.0
    for _ in range(20):
        total += x * int(x * 2)
    return total if x > 0 else -total


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        jax.grad,
        jax.checkpoint,
        lambda f: jax.grad(jax.checkpoint(f)),
        lambda f: lambda x: jax.vmap(jax.vmap(f))(x * jnp.ones((2, 2)))[0, 0],
        lambda f: lambda x: jax.vmap(jax.jit(jax.grad(f)))(x * jnp.ones(2))[0],
        lambda f: lambda x: jax.lax.map(f, x * jnp.ones(2))[0],
        lambda f: jax.shard_map(f, mesh=jax.sharding.Mesh(jax.devices()[:1], "i"), in_specs=jax.P(), out_specs=jax.P()),
    ],
)
def test_the_check_of_an_integer_survives_transformations(transform):
    graph = jax.jit(transform(ag.convert(binned)))
    assert graph(jnp.float32(1)) == 40
    with pytest.raises(jax.errors.JaxRuntimeError, match="OverflowError"):
        jax.block_until_ready(graph(jnp.float32(2e9)))


def test_export_leaves_that_check_out_and_says_so():
    with pytest.warns(UserWarning, match="checks=False"):
        exported = jax.export.export(jax.jit(ag.convert(binned)))(jnp.float32(1))
    assert jax.export.deserialize(exported.serialize()).call(jnp.float32(1)) == 40


@exact(0, 5)
def test_inner_loop_that_adds_to_an_outer_sum(xp, n):
    start = position = 0
    for i in range(n):
        for j in range(i):
            position = start + j
        start += i
    return position


@exact(1.0, -1.0)
def test_a_narrow_array_keeps_its_meaning_beside_a_python_integer(xp, x):
    byte = xp.asarray([200, 100], dtype=xp.uint8)
    return (byte[0] if x > 0 else -1) + byte[1].astype(xp.int32), (byte[0] if x > 0 else 0) - 1


@exact((np.arange(0, 200, 10, dtype=np.uint8),))
def test_a_loop_over_bytes(xp, values):
    largest, smaller = 0, 0
    for i, value in enumerate(xp.asarray(values, dtype=xp.uint8)):
        largest = max(largest, value)
        smaller += int(value < i * 20)
    return largest, smaller


@refused(1.0, "Give it one dtype")
def test_no_type_holds_both(xp, x):
    return xp.asarray(3_000_000_000, dtype=xp.uint32) if x > 0 else -1  # here


@fails(5, -5, "OverflowError")
def test_an_integer_that_is_pythons_on_one_path(xp, n):
    k = n if n > 0 else 100_000
    return k * k


@agrees((LONG,), (np.asarray(LONG) + 200,))
def test_a_mean_of_nothing_under_a_handler(xp, xs):
    total, count = 0.0, 0
    for x in xs:
        if x > 100:
            total, count = total + x, count + 1
    try:
        return total / count
    except ZeroDivisionError:
        return -1.0


@exact((LONG,))
def test_a_flag_that_becomes_an_arrays(xp, xs):
    flag, count = True, 0
    for x in xs:
        count += flag + flag
        flag = x > 3
    return count


@exact((np.arange(30, dtype=np.int32),), checks=False)
def test_a_mask_makes_an_overflow_harmless(xp, values):
    h = 7
    for value in values:
        h = ((h * 1103515245 + int(value)) ^ (h << 7)) & 0x7FFFFFFF
    return h, h * h % 65536


@fails(1, 5, "OverflowError")
def test_a_mask_does_not_excuse_a_shift(xp, n):
    return (int(n) * 1_000_000_000 >> 8) & 0xFF


@fails(1, 3, "IndexError")
def test_a_counter_that_starts_far_from_zero(xp, n):
    count = 10**9
    for _ in range(n):
        count += 1
    return TABLE[count - 10**9]


def test_product_with_an_argument_that_was_a_python_integer():
    def factorial(n):
        product = 1
        while n > 1:
            product, n = product * n, n - 1
        return product

    assert jax.jit(ag.convert(factorial))(12) == math.factorial(12)
    with pytest.raises(jax.errors.JaxRuntimeError, match="OverflowError"):
        jax.block_until_ready(jax.jit(ag.convert(factorial))(20))


@agrees((LONG[:20],))
def test_a_float_is_divided_by_a_wide_integer(xp, xs):
    return sum(x / 3**i for i, x in enumerate(xs)) + xs[1] / 10**12 + xs[1] / np.int64(3 * 10**9)


class Money:
    def __init__(self, cents):
        self.cents = cents

    def __mul__(self, factor):
        return Money(self.cents * factor if factor > 0 else 0)

    __rmul__ = __mul__

    def __neg__(self):
        return Money(-self.cents if self.cents > 0 else 0)


@exact(3, -3)
def test_a_users_operators_are_converted(xp, n):
    price = Money(5)
    price *= int(n)
    return price.cents, (int(n) * Money(2)).cents, (-price).cents


@agrees(0, 3)
def test_updating_a_numpy_array_that_a_loop_has_staged(xp, n):
    counts = alias = np.zeros(2)
    for i in range(n):
        counts += i
    counts += 1
    return alias
