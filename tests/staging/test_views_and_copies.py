"""A result shares its elements with its argument exactly where NumPy's does."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import agrees, assert_close, primitives, staged

import autograph_lite as ag

MATRIX = np.arange(6).reshape(2, 3)
EXPRESSIONS = """
    m.T.ravel(); m.T.reshape(-1); xp.ravel(m.T); xp.reshape(xp.transpose(m), (6,)); m.T.reshape(3, 1, 2); m.T.T.ravel()
    m[:, 0].ravel(); m[:, 0].reshape(-1); m[:, 0].reshape(2, 1); m[0].ravel(); m[:, :2].reshape(-1); m[:1].ravel()
    m[::-1].ravel(); xp.flip(m).reshape(-1); xp.flip(m).ravel(); m.ravel("F"); m.T.ravel(order="F"); m.flatten()
    m.reshape(3, 2, order="F"); xp.reshape(m, (2, 3), copy=True); m.swapaxes(0, 1).ravel(); xp.split(m, 3, 1)[0].ravel()
    xp.conj(m); m.conj(); xp.full(m.shape, m); xp.full_like(m, m); xp.positive(m); xp.floor(m); xp.ceil(m); xp.trunc(m)
    xp.round(m); xp.real(m); m.real; xp.asarray(m); xp.array(m); m.astype(m.dtype); m.astype(m.dtype, copy=False)
    xp.tile(m, 1); xp.repeat(m, 1, 0); xp.roll(m, 0); xp.pad(m, 0); xp.sum(m, ()); m.sum(()); xp.max(m, ()); m.clip(0)
    xp.power(m, 1); xp.nan_to_num(m); xp.concatenate([m]); xp.meshgrid(m[0])[0]; xp.block([m]); xp.resize(m, m.shape)
    xp.einsum("ij->ji", m); xp.einsum("ij", m); xp.einsum("ij->i", m); xp.atleast_2d(m, m[0])[1]; m[...]; m[()]
    xp.delete(m, np.array([], int), 0); xp.where(True, m, m); m[[0, 1], :]; xp.dsplit(m[None], 3)[1]; xp.squeeze(m)
    m ** 1; m + 0; m // 1; +m; m.view()
"""


@pytest.mark.parametrize("expression", [part.strip() for part in EXPRESSIONS.strip().replace("\n", ";").split(";")])
def test_write_on_either_side(expression, import_text):
    f = import_text(
        f"""import numpy as np
def f(xp, m):
    m = m + 0
    other = {expression}
    other[(0,) * other.ndim] = 50
    m[-1] += 10
    return m, other
"""
    ).f
    expected = f(np, MATRIX)
    assert_close(staged(f)(jnp.asarray(MATRIX)), expected)
    assert_close(jax.jit(staged(f))(MATRIX), expected)


@agrees(1.0, 2.0, eager=True)
def test_parts_of_a_complex_array_are_views(xp, x):
    z = xp.ones(2) * (x + 2j)
    real = xp.real(z)
    z.imag[0], real[1] = 7, 8
    z[0] += 1
    return real, z.real, z.imag


@agrees(0, 1)
def test_layout_at_a_traced_position(xp, i):
    m = xp.arange(12).reshape(3, 4)
    m[i].ravel()[0] = 50
    m[:, i].ravel()[1] = 60
    m[i : i + 2].ravel()[5] = 70
    m[:, i : i + 2].ravel()[4] = 80
    return m


@agrees(1.0, 2.0, eager=True)
def test_layout_outlives_a_write(xp, x):
    turned = xp.zeros((2, 3)).T
    turned[0, 0] = x
    turned[0, 1] = x
    turned.ravel()[2] = 5
    return turned


@agrees([1.0, 2.0], eager=True)
def test_broadcast_sees_a_write(xp, x):
    y = x * 1
    wide = xp.broadcast_to(y, (2, 2))
    y[0] = 5
    return wide


@agrees(1.0, -1.0, eager=True)
def test_kept_views_see_the_writes_that_overlap_them(xp, x):
    m = xp.zeros((4, 3))
    rows, columns, halves = list(m), list(m.T), [m[:2], m[2:]]
    inner = rows[1][1:]
    rows[0][0] = x
    m[1, 2] = 2
    if x > 0:
        rows[2][1] = 3
        m[3] = 4
        x = x + rows[0][0] + rows[3][0]
    else:
        x = x + rows[3][0]
        rows[1][1] = 5
    for i in range(int(x) + 2):
        rows[0][1] += rows[2][1] + i
        inner[0] += 1
    columns[0][2] = 6
    halves[1][1, 2] = 7
    m[-4, 2] = 8
    return x, m, rows, columns, halves, inner


def test_write_through_one_row_leaves_the_others_alone():
    def size(n):
        def f(xp, x):
            m = xp.zeros((n, 2))
            for row in list(m):
                row[0] = x
            return m

        return len(primitives(jax.make_jaxpr(staged(f))(1.0)))

    assert size(20) <= 2 * size(10)


@agrees(1.0, eager=True)
def test_diagonal_of_a_matrix_is_a_view(xp, x):
    matrix, vector = xp.zeros((2, 3)), xp.zeros(2)
    above, built = xp.diag(matrix, k=1), xp.diag(vector)
    matrix[1, 2] = vector[0] = x
    return above, built


@agrees(1.0)
def test_loop_over_an_unnamed_list_sees_writes(xp, x):
    a, b, c = xp.zeros(2), xp.zeros(2), xp.zeros((3, 2))
    for source, target in [(a, b), (b, c[0])]:
        target[0] = source[0] + x
    for source, target in zip([c[0], c[1]], [c[1], c[2]]):
        target[0] += source[0]
    for each in (a, b):
        each[1] = x
    for each in reversed((a, b)):
        each[1] += x
    return a, b, c


@pytest.mark.parametrize(
    "pairs",
    [
        lambda a, b, c: ((a, b), (b, c)),
        lambda a, b, c: reversed(((b, c), (a, b))),
        lambda a, b, c: zip((a, b), (b, c)),
        lambda *arrays: itertools.pairwise(list(arrays)),
        lambda *arrays: itertools.combinations(arrays, 2),
    ],
)
def test_iterator_that_would_give_old_contents_is_refused(pairs):
    def f(xp, x, wrap):
        a, b, c = xp.zeros(2), xp.zeros(2), xp.zeros(2)
        for source, target in wrap(pairs(a, b, c)):
            target[0] += source[0] + x
        return c

    with pytest.raises(ag.StagingError, match="an iterator has yet to give"):
        jax.jit(lambda x: staged(f)(x, iter))(1.0)
    assert_close(jax.jit(lambda x: staged(f)(x, list))(1.0), f(np, 1.0, list))


@agrees(1.0, eager=True)
def test_a_loop_over_pairs_that_share_their_arrays(xp, x):
    a, b, c = xp.zeros(2), xp.zeros(2), xp.zeros(2)
    for source, target in ((a, b), (b, c)):
        target[0] = source[0] + x
    layers = [a, b, c]
    for source, target in zip(layers[:-1], layers[1:]):
        target[1] = source[1] + x
    rows = xp.zeros((3, 2))
    for source, target in [(rows[0], rows[1]), (rows[1], rows[2])]:
        target[0] = source[0] + x
    return c, rows
