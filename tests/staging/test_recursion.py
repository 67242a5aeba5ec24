"""Recursion that a traced value ends is one loop over a stack."""

import dataclasses
import sys

import jax
import numpy as np
import pytest
from case_oracle import agreement_test, case
from staging_oracle import primitives, refused, staged

import autograph_lite as ag
from autograph_lite.runtime.staging import blocks

MIXED = [float((7 * i) % 23 - 11) for i in range(12)]
COUNTS = (6,), (0,), (1,), (9,)
GRID = [[0, 0, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1], [0, 1, 0, 0]]


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@case(*COUNTS)
def mutual(xp, n):
    return is_even(n), is_odd(n + 2)


def reverse(values, low, high):
    if low < high:
        values[low], values[high] = values[high], values[low]
        reverse(values, low + 1, high - 1)


@case((MIXED, 4), (MIXED, 0))
def writes_and_a_closure_inside_a_traced_loop(xp, values, n):
    values, total = values * 1, 0
    for end in range(n):

        def scaled(k):
            return 0 if k == 0 else scaled(k - 1) + end

        total += scaled(end)
        reverse(values, 0, end)
    return values, total


@case(*COUNTS[:3])
def jumps_in_a_loop_around_the_call(xp, n):
    def count(k):
        total = 1
        for smaller in range(k):
            if smaller == 1:
                continue
            total += count(smaller)
            if total > 8:
                break
        return total

    return count(n)


def test_loop_around_a_recursion_is_not_unrolled():
    def size(count):
        def total(xp, n):
            result = 0
            for shift in range(count):
                result += is_even(n + shift)
            return result

        return len(primitives(jax.make_jaxpr(staged(total))(3)))

    assert size(40) == size(80) and size(8) == size(12)


@case(*COUNTS[:3])
def list_that_a_frame_fills_in_a_loop(xp, n):
    def size(k):
        return 1 + sum([size(j // 2) for j in range(k)])

    return size(n)


@case(*COUNTS[:2])
def array_that_a_frame_fills_in_a_loop(xp, n):
    def size(k):
        parts = xp.zeros(2)
        for j in range(k):
            parts[j % 2] += size(j // 2)
        return 1 + parts[0] + 2 * parts[1]

    return size(n)


@case(*COUNTS[:2])
def plain_call_after_a_traced_one(xp, n):
    return is_even(n), xp.ones(1 + is_even(2))


def ackermann(m, n):
    if m == 0:
        return n + 1
    if n == 0:
        return ackermann(m - 1, 1)
    return ackermann(m - 1, ackermann(m, n - 1))


@case((2, 3), (0, 0), (1, 4))
def nested_calls(xp, m, n):
    return ackermann(m, n)


@case((GRID, 0, 0), (GRID, 0, 3), (GRID, 0, 2))
def flood_fill(xp, grid, row, column):
    grid = grid * 1

    def fill(r, c):
        if r < 0 or r >= 4 or c < 0 or c >= 4 or grid[r, c] != 0:
            return 0
        grid[r, c] = 2
        return 1 + sum(fill(r + dr, c + dc) for dr, dc in ((0, 1), (1, 0), (0, -1), (-1, 0)))

    return fill(row, column), grid


def sort_range(values, spare, low, high):
    if high - low < 2:
        return
    middle = (low + high) // 2
    sort_range(values, spare, low, middle)
    sort_range(values, spare, middle, high)
    i, j = low, middle
    for k in range(low, high):
        if j >= high or (i < middle and values[i] <= values[j]):
            spare[k] = values[i]
            i += 1
        else:
            spare[k] = values[j]
            j += 1
    values[low:high] = spare[low:high]


@case((MIXED, 12), (MIXED, 5))
def merge_sort_in_place(xp, values, count):
    values = values * 1
    sort_range(values, xp.zeros_like(values), 0, count)
    return values


@case((3,), (0,), (5,))
def hanoi(xp, n):
    moves = []

    def move(n, source, target, spare):
        if n > 0:
            move(n - 1, source, spare, target)
            moves.append((source, target))
            move(n - 1, spare, target, source)

    move(n, 0, 2, 1)
    return len(moves), sum(a * 3 + b for a, b in moves)


@dataclasses.dataclass
class Tree:
    left: object
    right: object
    proposal: object
    size: int
    goes_on: bool


def build_tree(xp, position, direction, depth):
    if depth == 0:
        moved = position + 0.1 * direction * xp.cos(position)
        return Tree(moved, moved, moved, 1, xp.sum(moved * moved) < 3.0)
    tree = build_tree(xp, position, direction, depth - 1)
    if tree.goes_on:
        if direction < 0:
            other = build_tree(xp, tree.left, direction, depth - 1)
            tree.left = other.left
        else:
            other = build_tree(xp, tree.right, direction, depth - 1)
            tree.right = other.right
        if xp.sum(other.proposal) > 0.5:
            tree.proposal = other.proposal
        tree.size += other.size
        tree.goes_on = other.goes_on
    return tree


@case(([0.1, 0.2], 1.0), ([0.1, 0.2], -1.0), ([2.0, 2.0], 1.0))
def doubling_of_a_plain_depth(xp, position, direction):
    tree = build_tree(xp, position, direction, 6)
    return tree.left, tree.right, tree.proposal, tree.size


def height(children, node):
    if node < 0:
        return 0
    heights = [height(children, child) for child in children[node]]
    return 1 + max(height(children, child) * 0 for child in children[node]) + max(heights)


@case(([[1, 2], [3, -1], [-1, -1], [-1, -1]],), ([[-1, -1]] * 4,))
def comprehensions_share_a_variable(xp, children):
    return height(children, 0)


def extended_gcd(a, b):
    if b == 0:
        return a, 1, 0
    g, x, y = extended_gcd(b, a % b)
    return g, y, x - (a // b) * y


@case((240, 46), (5, 0))
def result_is_a_tuple(xp, a, b):
    return extended_gcd(a, b)


def with_helper(n, scale):
    def scaled(value):
        return value * scale + n

    if n <= 0:
        return 1.0
    return scaled(with_helper(n - 1, scale * 0.5))


@case(*COUNTS)
def closure_lives_across_the_call(xp, n):
    return with_helper(n, 2.0)


@case((5,), (0,))
def calls_itself(xp, n):
    return 0 if n == 0 else n + calls_itself(xp, n - 1)


def search(values, wanted, low, high):
    if low > high:
        return None
    middle = (low + high) // 2
    if values[middle] == wanted:
        return middle
    if values[middle] < wanted:
        return search(values, wanted, middle + 1, high)
    return search(values, wanted, low, middle - 1)


@case((sorted(MIXED), 3.0), (sorted(MIXED), 3.5))
def result_may_be_none(xp, values, wanted):
    found = search(values, wanted, 0, len(values) - 1)
    return -1 if found is None else found


def test_graph_does_not_grow_with_a_plain_depth():
    def size(depth):
        program = staged(lambda xp, position: build_tree(xp, position, position[0], depth).size)
        return len(primitives(jax.make_jaxpr(program)(np.ones(2, np.float32))))

    assert size(12) < 1.5 * size(6)


@refused(3, "another name or position may hold the same object")
def test_frame_does_not_own_a_list_with_two_names(xp, n):
    def count(k):
        first = second = [1.0]
        below = count(k - 1) if k > 0 else 0.0
        first[0] += 1  # here
        return second[0] + below

    return count(n)


@pytest.mark.parametrize("limit", [450, 5000])
def test_own_problem_is_named_when_inlining_nests_too_deep(limit):
    """With the smaller limit Python's stack fills first."""

    def count(xp, k):
        return (lambda: count(xp, k - 1) + 1)() if k > 0 else 0

    before = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        with pytest.raises(ag.StagingError, match="cannot suspend it at") as caught:
            jax.make_jaxpr(staged(count))(3)
    finally:
        sys.setrecursionlimit(before)
    assert not blocks.is_too_deep(caught.value)


def test_refusal_of_a_deep_nest_is_marked():
    def nest(xp, x, names):
        return nest(xp, x, names + "a") + 1 if x > len(names) else 0

    with pytest.raises(ag.StagingError, match="nest more than") as caught:
        jax.make_jaxpr(lambda x: staged(nest)(x, ""))(3)
    assert blocks.is_too_deep(caught.value)


def test_the_wrappers_of_one_decorator_are_no_recursion():
    def logged(function):
        def wrapper(*arguments):
            return function(*arguments)

        return wrapper

    double = logged(lambda x: x * 2)
    clipped = logged(lambda x: double(x) if x > 0 else x)

    def f(xp, x):
        return clipped(x) + clipped(-x)

    assert "while" not in primitives(jax.make_jaxpr(staged(f))(3)) and jax.jit(staged(f))(3) == f(np, 3)


test_agrees_with_python = agreement_test(globals())
