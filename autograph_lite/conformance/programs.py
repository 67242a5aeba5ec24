"""The programs of the suite. They take and return numbers, and use nothing of a framework but its operators.

An argument that is a list of floats stands for an array with one axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

# Each with its inputs, and the optional methods of a backend that it needs.
PROGRAMS: list[tuple[Any, list[tuple[Any, ...]], list[str]]] = []

_SIGNS = -2.5, 0.0, 0.5, 3.0
_ROWS = [float(n * 7 % 11) for n in range(24)], [float(n - 20) for n in range(24)]


def program(*inputs: Any, needs: str = "") -> Callable[[Any], Any]:
    def add(function: Any) -> Any:
        PROGRAMS.append((function, [each if type(each) is tuple else (each,) for each in inputs], needs.split()))
        return function

    return add


@program(*_SIGNS)
def branch(x: Any) -> Any:
    if x > 0:
        x = x * 2
    return x


@program(*_SIGNS)
def nested_branches_return_early(x: Any) -> Any:
    if x >= 0:
        if x == 0:
            return 10.0
        if x < 1:
            return x + 1
    return -x


@program(*_SIGNS)
def python_numbers_are_promoted(x: Any) -> Any:
    a, b = (1, 2) if x > 0 else (x, 0.5)
    return a + b


@program(*_SIGNS)
def one_value_in_two_places(x: Any) -> Any:
    a, b = x, x + 1
    if x > 0:
        a = b = x * 3
    return a, b, x


@program(*_SIGNS)
def logic(x: Any) -> Any:
    inside = -1 < x < 1 and not x == 0  # noqa: SIM201 - `not` is what is tested.
    return (1 if inside or x > 2 else 0), (x or 7.0)


@program(*_SIGNS)
def state_in_containers(x: Any) -> Any:
    table: dict[str, Any] = {"count": 0, "items": [x, x]}
    if x > 0:
        table["count"] += 1
        table["items"][1] = x * x
    return table["count"], table["items"][1]


@program(*_SIGNS)
def short_loop_with_a_traced_exit(x: Any) -> Any:
    for step in 1, 2, 3:
        if x > 1:
            break
        x = x + step
    return x


@program(*_SIGNS)
def functions_of_math(x: Any) -> Any:
    return (math.sqrt(x) if x > 0 else math.exp(x)), int(x), abs(x), max(x, 1.0)


@program(*_SIGNS, 100.0, needs="loop")
def loop_without_a_bound(x: Any) -> Any:
    iterations = 0
    while x > 1:
        x, iterations = x / 2, iterations + 1
    return x, iterations


@program(*_SIGNS, needs="loop")
def loop_with_a_bound_and_an_exit(x: Any) -> Any:
    for step in range(50):
        if x > 2:
            break
        x = x + step * 0.125
    return x


@program(5, 0, 1, -3, needs="loop")
def nested_loops_over_traced_ranges(n: Any) -> Any:
    total = 0
    for i in range(n):
        for j in range(i):
            if j == 1:
                continue
            total += i * j + 1
    return total


@program(*_SIGNS, needs="loop")
def loop_swaps_its_state(x: Any) -> Any:
    a, b, left = x, x + 1, x
    while left > 0:
        a, b, left = b, a, left - 1
    return a, b


@program(*_ROWS, needs="loop get_item")
def loop_over_rows_fills_a_list(xs: Any) -> Any:
    total, totals = 0.0, []
    for x in xs:
        total = total * 0.5 + x
        totals.append(total)
    return totals[0], totals[11], totals[-1]


@program((_ROWS[0], 3), (_ROWS[1], 20), needs="get_item set_item")
def write_at_a_traced_index(xs: Any, i: Any) -> Any:
    if xs[i] > 1:
        xs[i] = -1.0
    return xs[3], xs[20]


@program((_ROWS[0], 3), (_ROWS[1], 20), needs="get_window")
def slice_at_a_traced_position(xs: Any, i: Any) -> Any:
    window = xs[i : i + 3]
    return window[0], window[2]


@program(*_SIGNS, needs="check")
def raise_on_one_path(x: Any) -> Any:
    if x > 0:
        if x > 1:
            raise ValueError("too large")
        x = x + 1
    return x


@program(0.5, 3.0, 100.0, needs="check loop")
def assert_inside_a_loop(x: Any) -> Any:
    iterations = 0
    while x > 1:
        assert iterations < 3, "too many iterations"
        x, iterations = x / 2, iterations + 1
    return x


@program(*_SIGNS, needs="print")
def print_on_one_path(x: Any) -> Any:
    if x > 0:
        print("positive")
    return x * 2
