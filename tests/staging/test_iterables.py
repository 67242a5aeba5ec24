"""What a loop runs over keeps Python's meaning: a list that it writes into, a range as a value, a counter."""

import bisect
import itertools

import jax
import numpy as np
import pytest
from staging_oracle import agrees, arrays, assert_close, primitives, refused, staged


@pytest.mark.parametrize("make", [lambda size: [1] * size, lambda size: np.ones(size, np.int32)], ids=["list", "NumPy"])
@pytest.mark.parametrize("size", [6, 20])
@pytest.mark.parametrize("order", [iter, reversed])
def test_a_loop_sees_its_writes_to_the_items_ahead(make, size, order):
    def f(xp, limit):
        items, total = make(size), 0
        for i, value in enumerate(items if order is iter else reversed(items)):
            total += value
            if limit < total:
                break
            if i < size - 1:
                items[i + 1 if order is iter else size - 2 - i] += value
        return total

    graph = jax.jit(staged(f))
    for limit in 0, 8, 50, 1000:
        assert_close(graph(*arrays(limit)), f(np, limit))


@agrees(1, -1)
def test_a_plain_loop_sees_a_staged_write_into_its_numpy_array(xp, x):
    items, total = np.ones(3, np.int32), 0
    for value in items:
        total += value
        if x > 0:
            items[2] += 1
    return total


@agrees(5, 0)
def test_a_list_zipped_with_a_traced_range(xp, n):
    items, total = [1] * 6, 0
    for i, value in zip(range(n), items):
        total += value
        items[i + 1] += value
    return total


@agrees(3, 0, -2)
def test_a_traced_range_is_a_value(xp, n):
    span, total = range(1, 2 * n, 2), 0
    for i in span:
        for j in span[::-1]:
            total = total * 2 + i - j
    last = span[-1] + span[0] if span else -1
    return total, last, isinstance(span, range), type(span) is range


@refused(3, "A range with a traced bound is compared")
def test_traced_ranges_are_not_compared(xp, n):
    return range(n) == range(n)  # here


def first_multiple(xp, n):
    for k in itertools.count(n, 2):
        if k % 7 == 0:
            return k


test_count_from_a_traced_start = agrees(1, 7, 30)(first_multiple)


def test_count_from_a_traced_start_is_one_loop():
    assert primitives(jax.make_jaxpr(staged(first_multiple))(1)).count("while") == 1


@agrees(1, 4)
def test_count_from_a_traced_start_that_python_ends(xp, n):
    return [k for k, _ in zip(itertools.count(start=n), "abc")]


@agrees(30, 3)
def test_items_that_the_graphs_integers_cannot_hold_or_multiply(xp, limit):
    total = 0.0
    for value in range(50_000, 50_020):
        if limit < total:
            break
        total += value * value / 1e9
    for items in range(2**40, 2**40 + 20), [2**40 + i for i in range(20)], range(20):
        for value in items:
            if limit + 5 < total:
                break
            total += value * 2654435761 % 3
    return total


@agrees(([1.0, 5.0, 7.0], 4.0), ([1.0, 2.0, 3.0], 4.0), ([9.0, 2.0, 9.0], 4.0))
def test_next_of_a_filtered_generator(xp, values, limit):
    return next((i for i, value in enumerate(values) if value > limit), -1), next(v for v in values if v > 0)


@agrees([1.0, 5.0, 5.0], [3.0, 2.0, 1.0])
def test_index_in_a_list(xp, values):
    scores = [value * 2 for value in values]
    return scores.index(max(scores))


@agrees(-1.0, 1.0, 1.5, 9.0, float("nan"))
def test_bisection_of_plain_knots(xp, x):
    return bisect.bisect_left([0, 1.0, 1.0, 2], x), bisect.bisect([0, 1.0, 1.0, 2], x)


@agrees(3, 0)
def test_special_methods_of_a_class_that_converted_code_defines(xp, n):
    class Pending:
        left = n

        def __len__(self):
            return self.left

    class Flag:
        def __bool__(self):
            return bool(n > 0)

    queue, total = Pending(), 0
    while queue:
        total += len(queue)
        queue.left -= 1
    return total, 1 if Flag() else 2
