"""Symbolic sizes under `jax.export`. One exported graph must give NumPy's result for each size."""

import collections
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import assert_close, primitives

import autograph_lite as ag


def exported(function, shape="n", **options):
    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), "float32")
    return jax.export.export(jax.jit(ag.convert(function, checks=False, **options)))(argument)


def conditions(x):
    n = x.shape[0]
    by_size = x.sum() if n > 3 else -x.sum()
    kinds = 0
    if n == 1:
        kinds += 1
    if len(x) % 2:
        kinds += 2
    if x.shape != (5,) and 1 < x.size <= 4:
        kinds += 4
    match n:
        case 5:
            kinds += 8
    return by_size, kinds, n in (1, 2), n not in {5}, n in range(3), x.shape in [(2,), (3,)], not n - 1, n > 1.5


def ranges(x):
    total = 0.0
    for i in range(x.shape[0]):
        total += x[i]
    for i in range(len(x) - 1, 0, -2):
        x[i] = x[i - 1]
    for i, item in enumerate(x):
        if i == len(x) // 2:
            break
        total += item
    return total, x, sum(x[i] * i for i in reversed(range(len(x))))


def whiles(x):
    i, n, steps = 0, len(x), 0
    while i < n:
        x[i] += i
        i += 2
    while n > 1:
        n, steps = n // 2, steps + 1
    return x, n, steps, len(x) if x[0] > 0 else 0


def arithmetic(x):
    n = len(x)
    table = {1: 10.0, 2: 20.0}
    numbers = n / 2, float(n), math.sqrt(n), 1 << n, n & 1, abs(n - 3), divmod(n, 2), max(n, 2.5), min(n, x[0])
    return numbers, [3, 4][n % 2], table.get(n, 0.0), round(n / 3)


def searches(x):
    n = len(x)
    positions = [1, 2, 5].index(n), [1, 2, 2].count(n), x.shape.count(1), sum([1, 2, 3, 4, 5, 6][:n])
    return positions, x[n - 1], x[-1], np.zeros(n) + np.arange(n), np.sqrt(n), np.prod(x.shape)


Size = collections.namedtuple("Size", "rows")


def keys(x):
    n, members, table = len(x), {2}, {2: 1, 5: 2}
    members.add(n)
    table[n] = 3
    made = len({n, 2}), len({x.shape, (5,)}), {n: 1, 2: 5}[n], collections.Counter([2, n])[2]
    return made, len(members), table[2], len(table), 2 in {n}, {n: 1}.get(2, 0), {2: 1}.pop(n, 4)


def kinds_and_equality(x):
    n = len(x)
    equal = Size(n) == Size(2), {"rows": n} == {"rows": 2}, operator.eq(n, 2), operator.not_(n - 1)
    return equal, isinstance(n, int), type(n) is int


def divisors(x):
    try:
        return 6 // (len(x) - 1), pow(len(x), 3, 5)
    except ZeroDivisionError:
        return -1, -1


def windows(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += x[i : i + 2].prod()
    return total


@pytest.mark.parametrize(
    "program", [conditions, ranges, whiles, arithmetic, searches, keys, kinds_and_equality, divisors]
)
def test_one_graph_is_right_for_every_size(program):
    graph = exported(program)
    for size in 1, 2, 5:
        x = np.arange(1, size + 1, dtype=np.float32)
        assert_close(graph.call(x), program(x.copy()))


def test_numpy_code_takes_a_symbolic_size():
    x = np.float32([1, 2])
    assert_close(exported(searches, numpy=True).call(x), searches(x))


def test_a_window_moves_over_a_symbolic_size():
    assert exported(windows, "n + 1").call(np.float32([1, 2, 3])) == 8


def test_what_jax_can_decide_stays_plain_and_a_size_can_still_make_a_shape():
    def f(x):
        n, width = x.shape
        if n < 1 or n == 0 or not n or x.shape != (n, 2 * n) or width == n or x.shape in [(), (n, n)]:
            return None
        return jnp.ones((len(x), min(n, 3), max(int(n) // 2, 1), abs(n - 2) + 1)) + x[: min(width, 2)].sum()

    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2 * n"), "float32")
    assert "cond" not in primitives(jax.make_jaxpr(ag.convert(f))(argument))
    assert_close(exported(f, "n, 2 * n").call(np.ones((4, 8), np.float32)), f(np.ones((4, 8))))


def test_keys_that_are_equal_or_not_for_every_size_stay_symbolic():
    def f(x):
        (shape,) = {x.shape, (x + 1).shape}
        made = {shape: jnp.ones(shape), (0,): None}
        made["name"] = None
        return made[x.shape]

    assert exported(f).call(np.zeros(2, np.float32)).tolist() == [1, 1]


def changes_rank(x):
    return x[:, None] if x.shape[0] == 1 else x


def sorts_sizes(x):
    return sorted([x.shape[0], 3])[0]


def joins_sets(x):
    return len({len(x)} | {2})


@pytest.mark.parametrize("program", [changes_rank, sorts_sizes, joins_sets])
def test_what_cannot_be_staged_is_refused_at_its_line(program):
    with pytest.raises(ag.StagingError, match=rf"test_symbolic_sizes\.py:{program.__code__.co_firstlineno + 1}: "):
        exported(program)


def test_numpy_does_not_decide_by_the_equality_of_jax():
    def compare_shapes(x):
        return np.array_equal(x.shape, (2,)), jnp.ones(np.prod(x.shape)).sum(), np.ndim(x.shape)

    graph = exported(compare_shapes)
    for size in 2, 3:
        assert_close(graph.call(np.ones(size, np.float32)), compare_shapes(np.ones(size)))
