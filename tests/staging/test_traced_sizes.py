"""Arrays of a traced size: their padding reaches no value and no gradient, and writes keep NumPy's meaning."""

import numpy as np
from case_oracle import agreement_test, case

X = [0.7, -1.0, 2.3, 0.0, 1.4, -3.0, 0.2, 2.9, -0.5, 1.1, 0.0, 1.9]
Y = [-1.0, 0.0, -2.0, 0.6, 2.2, 1.3] + [0.0] * 6
SMOOTH = [0.7, -1.0, 2.3, -0.1, 1.4, -3.0, 0.2, 2.9, -0.5, 1.1, -2.0, 1.9]
MASKS = (X,), (Y,)
COUNTS = (X, 5), (X, 0), (X, 12), (X, -3), (X, 20)


@case((SMOOTH,), grad=True)
def gradient_under_a_mask(xp, x):
    v = x[x > 0]
    return xp.mean(xp.log(v) / xp.sqrt(v)) + v.std() + xp.prod(v) + xp.linalg.norm(v) + xp.median(v) + xp.cumprod(v)[-2]


@case(([1.0, 2.0, np.nan, np.inf] * 3, 2), ([1.0, 2.0, 3.0, np.nan] * 3, 3))
def padding_is_not_finite(xp, x, n):
    v = x[:n]
    return v @ v, v.max(), v.argmax(), v.mean(), xp.median(v), xp.sort(v)[-1], xp.cumsum(v)[-1], xp.outer(v, v).sum()


@case(*COUNTS)
def write_through_a_view(xp, x, n):
    x = x * 1
    head = x[:n]
    head[:] = head * 2
    head[head < 0] = 0
    x[1] = 5
    return x, head.sum()


@case(*COUNTS)
def write_into_a_copy(xp, x, n):
    x = x * 1
    chosen, head = x[x > 0], x[:n].copy()
    chosen[0] = 100
    head[:] = 3
    x[2] = -50
    return x, chosen.sum(), head.sum()


@case(*COUNTS)
def shifted_in_place(xp, x, n):
    x = x * 1
    x[1:][:n] = x[:-1][:n]
    x[n:] += 1
    x[:n] = x[:n][::-1]
    x[n::2] *= 3
    return x


@case(*MASKS)
def writes_by_masks_and_positions(xp, x):
    x, m = x * 1, xp.zeros((12, 2))
    (at,) = xp.where(x > 0.5)
    x[at] = xp.cumsum(x[at])
    x[at[:-1]] -= 1
    m[at, 1] = x[at]
    m[x < 0] = xp.asarray([7.0, 8.0])
    x[x < 0] = xp.arange(xp.sum(x < 0))
    return x, m


@case((X, 1), (X, 2))
def block_of_a_matrix(xp, x, k):
    a = x.reshape(3, 4) + 4
    for column in range(k):
        factors = a[column + 1 :, column] / a[column, column]
        a[column + 1 :, column:] -= xp.outer(factors, a[column, column:])
    return a, a[k:, :k].sum()


@case(*MASKS)
def shrinks_in_a_loop(xp, x):
    rounds = 0
    while len(x) > 2 and x.std() > 0.3:
        x, rounds = x[x > x.mean() - 0.01], rounds + 1
    return x.sum(), x.size, rounds


@case((X,), ([-1.0] * 12,))
def empty_selection(xp, x):
    v = x[x > 0]
    try:
        top = v.max()
    except ValueError:
        top = -1.0
    return top, v.sum(), v.prod(), (v > 1).all(), v[0] if v.size else 9.0, sum(each * 2 for each in v)


@case(*COUNTS)
def written_in_its_own_loop(xp, x, n):
    v = x[:n] * 1
    for at in range(1, len(v)):
        v[at] += v[at - 1]
    for at, each in enumerate(v):
        if each < 0:
            v[at] = 0
    return v.sum()


@case((X, 3), (X, 4))
def sizes_must_match(xp, x, n):
    return xp.sum(x[:n] * x[-3:])


@case(*MASKS)
def selections_of_integers_and_booleans(xp, x):
    whole, flags = (x * 3).astype(int)[x != 0], (x > 1)[x > 0]
    return (
        whole.min(),
        whole.mean(),
        xp.sum(7 // whole.clip(1, 9)),
        flags.max(),
        flags.argmax(),
        flags.min(),
        3 in whole,
    )


@case(*MASKS)
def rearranged(xp, x):
    v = x[x > 0.1]
    pieces = xp.roll(v, 1), xp.repeat(v, 2), xp.delete(v, 1), xp.insert(v, 1, 5.0), xp.take(x, xp.argsort(v))
    return [xp.sum(each * xp.arange(1, len(each) + 1)) for each in pieces]


@case(*MASKS)
def statistics(xp, x):
    v, m = x[x > 0.1], xp.stack([x, x * x], 1)[x > 0.1]
    between = xp.interp(1.2, xp.sort(v), xp.linspace(0, 1, len(v)))
    solved = xp.linalg.solve(xp.outer(v, v) + xp.eye(len(v)), v).sum()
    return xp.average(v, weights=v), xp.isin(x, v), xp.median(m, axis=0), xp.cov(m.T), xp.argmax(m), between, solved


@case((X, 3), (X, 11), (X, 12))
def window_that_is_known_to_reach_the_end(xp, x, i):
    start = int(i) % 13
    return x[start : start + 2].sum(), len(x[start : start + 2])


@case(*MASKS)
def method_beside_a_merged_container(xp, x):
    chosen = sorted([[x[0]], [x[1]]])[0]
    return x[x > 0].sum() + chosen[0]


test_agrees_with_python = agreement_test(globals())
