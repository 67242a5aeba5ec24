"""NumPy as people write it: its own functions, changes in place, and sizes that depend on traced values."""

import numpy as np
from cases import case

LONG = [float((7 * i) % 23 - 11) for i in range(60)]
POINTS = [[x, LONG[(3 * i) % 60] + 0.1 * i] for i, x in enumerate(LONG)]


def centre(values):
    values -= values.mean()


@case((LONG,), numpy=True)
def augmented_assignment_is_in_place(xp, values):
    alias, tail, before = values, values[30:], values.copy()
    centre(values)
    tail *= 2
    np.add(values, 1, out=values)
    return alias, tail, before


@case((LONG, 10), (LONG, 60), (LONG, 99), (LONG, -5), grad=True, numpy=True)
def prefix_of_traced_length(xp, values, n):
    head = values[:n]
    return head.std() + np.dot(head, head[::-1]) / len(head)


@case((LONG,), ([-v for v in LONG],), grad=True, numpy=True)
def reading_through_a_mask(xp, values):
    positive = values[values > 0.5]
    return np.log(positive).mean() + positive[0] + positive.size


@case((LONG,), (LONG[::-1],), numpy=True)
def positions_of_sign_changes(xp, values):
    (crossings,) = np.nonzero(np.diff(np.sign(values)))
    return len(crossings), np.diff(crossings).max(), np.median(values[crossings]), len(np.unique(values))


@case((POINTS,), (POINTS[::-1],), numpy=True)
def k_means(xp, points):
    centres = points[:3].copy()
    while True:
        labels = np.argmin(np.linalg.norm(points[:, None] - centres, axis=2), axis=1)
        moved = np.array([points[labels == k].mean(axis=0) for k in range(3)])
        if np.allclose(moved, centres):
            return centres
        centres = moved


@case(
    ([[0.0, 2.0, 1.0], [3.0, 1.0, 4.0], [1.0, 5.0, 9.0]],),
    ([[5.0, 2.0, 1.0], [3.0, 1.0, 4.0], [1.0, 5.0, 9.0]],),
    numpy=True,
)
def elimination_with_pivots(xp, matrix):
    for k in range(len(matrix)):
        pivot = k + np.argmax(np.abs(matrix[k:, k]))
        if pivot != k:
            matrix[[k, pivot]] = matrix[[pivot, k]]
        matrix[k + 1 :, k:] -= np.outer(matrix[k + 1 :, k] / matrix[k, k], matrix[k, k:])
    return matrix


@case((LONG,), (LONG[::-1],), numpy=True)
def suppression_of_near_neighbours(xp, positions):
    order, kept = np.argsort(-np.abs(positions), kind="stable"), []
    while order.size > 0:
        kept.append(order[0])
        order = order[1:][np.abs(positions[order[1:]] - positions[order[0]]) > 2.5]
    return len(kept), positions[kept].sum(), kept[-1]


@case((2.0,), (40.0,), numpy=True)
def array_that_grows(xp, limit):
    terms = np.array([1.0, 1.0])
    while terms[-1] < limit:
        terms = np.append(terms, terms[-2:].sum())
    return terms.mean(), terms.shape[0]


@case(([200, 100, 7], 3), numpy=True)
def promotion_is_numpys(xp, counts, k):
    small = counts.astype(np.uint8)
    return small + small, (small * 1.5).dtype == np.float64, (small.astype(np.float32) * k).dtype == np.float64


@case((LONG, 59), (LONG, -60), (LONG, 60), numpy=True)
def index_out_of_range_fails(xp, values, at):
    return values[at]


@case((1.0,), (-3.0,), grad=True, numpy=True)
def seeded_generator_in_a_plain_loop(xp, x):
    generator = np.random.default_rng(0)
    for _ in range(100):
        x = 0.9 * x + generator.normal()
    return x
