"""Writes into JAX arrays have NumPy's meaning, inside and outside `jit`."""

import jax
import jax.numpy as jnp
import pytest
from staging_oracle import agrees, refused, staged

import autograph_lite as ag

VECTORS = [1.0, -2.0, 3.0, 4.0], [-1.0, 5.0, 0.0, -7.0]


def fill(array, value):
    array[:2] = value
    return 1


@agrees(*VECTORS, eager=True)
def test_caller_alias_and_container_see_a_callees_write(xp, x):
    y = x * 1
    alias, holder = y, {"pair": (y, 0)}
    fill(y, 9)
    y[3] += 1
    return y, alias, holder["pair"][0]


@agrees(*VECTORS, eager=True)
def test_views_and_their_base_see_each_others_writes(xp, x):
    flat = x * 1
    matrix, tail = flat.reshape(2, 2), flat[2:]
    column, turned = matrix[:, 0], matrix.T
    matrix[1][0] = 10
    turned[0, 0] = 20
    tail[1] = 30
    xp.ravel(matrix)[1] = 40
    return flat, matrix, tail, column, turned


@agrees(*VECTORS, eager=True)
def test_rows_from_iteration_and_unpacking_are_views(xp, x):
    matrix = xp.stack([x, x])
    top, _ = matrix
    top[0] = 7
    for index, row in enumerate(matrix):
        row[1] = index
    rows = list(matrix)
    for row in rows:
        row[2] = 5
    return matrix


@agrees(*VECTORS)
def test_rows_that_only_the_loop_holds_are_views(xp, x):
    matrix = xp.stack([x, x])
    for row in list(matrix):
        row[2] = 5
    return matrix


@agrees(*VECTORS, eager=True)
def test_copies_do_not_see_a_write(xp, x):
    y = x * 1
    copies = y.astype(y.dtype), y.flatten(), y.copy(), xp.concatenate([y]), y[xp.asarray([0, 1])], +y
    y[0] = 99
    return y, copies


@agrees(*VECTORS, eager=True)
def test_write_made_while_the_expression_is_evaluated(xp, x):
    y = x * 1
    y[fill(y, 8) + 1] = 3
    return y


def held_while_written(xp, x):
    return x + fill(x, 5)  # here


test_write_into_an_earlier_operand = refused(VECTORS[0], "also an earlier operand")(held_while_written)


def test_write_into_an_earlier_operand_without_jit():
    with pytest.raises(ag.StagingError, match="also an earlier operand"):
        staged(held_while_written)(jnp.ones(3))


@agrees(*VECTORS)
def test_finally_writes_into_the_array_being_returned(xp, x):
    try:
        return x
    finally:
        x[0] = 9


@agrees(*VECTORS, eager=True)
def test_loop_sees_writes_ahead_of_it(xp, x):
    y = xp.concatenate([x] * 10)
    for index, value in enumerate(y[:-1]):
        y[index + 1] += value
    return y


@agrees(*VECTORS, eager=True)
def test_masks(xp, x):
    y, matrix = x * 1, xp.stack([x, -x])
    y[y < 0] = -y[y < 0]
    y[y > 3] *= 2
    matrix[:, x > 0] += 1
    matrix[matrix[:, 0] > 0] = x
    return y, matrix


@agrees(0, 1, 3, eager=True)
def test_windows(xp, i):
    grid, k = xp.arange(36).reshape(6, 6), 2
    grid[i : i + k, 1] = -1
    return (
        grid[i + 1 : i + 3, i : k + i],
        grid[0, (i // 2) * k : (i // 2 + 1) * k],
        grid[..., -4 + i // 3 : -2 + i // 3],
    )


@agrees(2.7, -1.2)
def test_value_takes_the_arrays_dtype(xp, x):
    y = xp.zeros(2, dtype=xp.int32)
    y[0] = x
    return y


@agrees(2.0, -3.0)
def test_name_that_may_be_an_alias_is_harmless_until_used(xp, x):
    start = xp.zeros(2)
    y = start + 1 if x > 0 else start
    y[0] = 5
    return y


@refused(2.0, "`start` is used after a write")
def test_name_that_may_be_an_alias(xp, x):
    start = xp.zeros(2)
    y = start + 1 if x > 0 else start
    y[0] = 5
    return start * 1  # here


@refused(3, "`best` is used after a write")
def test_alias_kept_from_an_earlier_iteration(xp, n):
    current, best = xp.zeros(2), xp.ones(2)
    for i in range(n):
        current[0] = i
        if i == 1:
            best = current
    return best * 1  # here


@agrees(*VECTORS)
def test_read_through_a_mask(xp, x):
    return xp.sum(x[x > 0])


@refused(2, "An array whose size is traced leaves converted code")
def test_slice_of_traced_size(xp, n):
    return xp.arange(5)[:n]  # here


@agrees(0, 2, 9)
def test_a_slice_whose_constant_width_is_not_positive(xp, i):
    return xp.sum(xp.arange(5)[i:i]), xp.sum(xp.arange(5)[i : i - 1])


def test_window_that_sticks_out_fails_at_run_time():
    graph = jax.jit(staged(lambda xp, i: xp.arange(5)[i : i + 3]))
    with pytest.raises(jax.errors.JaxRuntimeError, match="A window of 3 does not fit in an axis of 5"):
        graph(3).block_until_ready()


def test_unconverted_caller_keeps_its_array():
    x = jnp.zeros(3)
    ag.convert(fill)(x, 1)
    assert x.tolist() == [0, 0, 0]


def test_returning_a_stale_array_is_refused():
    def f(xp, x):
        start = xp.zeros(2)
        y = start + 1 if x > 0 else start
        y[0] = 5
        return start

    with pytest.raises(Exception, match="`start` is used after a write"):
        jax.jit(staged(f))(1.0)
