"""Programs for the optimiser that run op by op on PyTorch and NumPy. `xp` is the framework, and `xs` has N floats."""

import math

import numpy as np

N = 18
_RANDOM = np.random.default_rng(0)
# The second has ties and zeros, at which slopes are infinite or depend on the order.
INPUTS = [_RANDOM.normal(size=N).astype(np.float32), _RANDOM.integers(-2, 3, N).astype(np.float32)]
INPUTS[1][[0, 5]] = 0, 2
WITH_NAN = np.where(np.arange(N) % 7 == 3, np.nan, INPUTS[1]).astype(np.float32)


def selected(xp, xs):
    x, at = xs[0], int(xs[5] * 20)
    y = 1 / x if x != 0 else xp.log(x + 1)
    if at != 0:
        y = y + 7 // at
    table, row = xs[:2, None] * xs[:3], int(x > 0)
    if xs[1] != 0:
        y = y * table[row, row + 1]
    return xp.sqrt(x) * y if x > 0 else y * xs[1]


def appended(xp, xs):
    return xp.stack([xp.sqrt(xs[i]) if xs[i] > 0 else xs[i] * i for i in range(N)])


def sums_and_products(xp, xs):
    total, product, count = 1.0, xs[1] * 0 + 1, 0
    for x in xs:
        if x == 0:
            continue
        total -= 1 / x
        product *= 1 + x / 8
        count += 1
    return total * product, count


def extremes(xp, xs):
    best, at, low, has_large = -math.inf, -1, xs[0], False
    for i in range(N):
        if xs[i] > best:
            best, at = xs[i], i
        low = min(low, xs[i])
        has_large = has_large or xs[i] > 1.5
    return best + 2 * low, at, has_large


def search(xp, xs):
    """Past the exit, the index is out of range and the root has no slope."""
    total = 0.0
    for i, x in enumerate(xs):
        if xs[i + 3] > 0.9:
            break
        total = total + x * xp.sqrt(1 - xs[i + 3])
    return total, i


def pairs(xp, xs):
    total = 0.0
    for i in range(N):
        for j in range(i + 1, N):
            total += xs[i] * xs[j] / (j - i)
    return total


def products_of_rows(xp, xs):
    weights, rows = xs[:4, None] * xs[:3], xs[:, None] - xs[:3]
    return xp.stack([xp.sum(xp.tanh(weights @ row)) for row in rows])


def writes(xp, xs):
    out = xp.zeros(2 * N)
    for i in range(1, N):
        if xs[i] > xs[i - 1]:
            out[2 * i] = xs[i] / (xs[i] - xs[i - 1])
            out[2 * i] *= 2
    return out


def sums_into_elements(xp, xs):
    out = xp.zeros(N)
    for i in range(N):
        for j in range(N):
            out[i] += xs[i] * xs[j] * j / N**2
    return out


def checked(xp, xs):
    total = 0.0
    for x in xs:
        assert x < 5, "too large"
        if x < -5:
            raise ValueError("too small")
        total += x
    return total


def decays(xp, xs):
    """On PyTorch, all that it does is in place."""
    total = 0.0
    for i in range(N):
        total += xs[i]
        total *= 0.5
    return total


def reads_the_last_write(xp, xs):
    xs = xs * 1
    for i in range(1, N):
        xs[i] += xs[i - 1]
    return xs


def prefixes(xp, xs):
    total = xs[0]
    for i in range(1, N):
        total = total * 0.5 + xp.sum(xs[:i])
    return total


STRAIGHT = [selected, appended, sums_and_products, extremes, search, pairs, products_of_rows, checked]
WRITERS = [writes, sums_into_elements]
