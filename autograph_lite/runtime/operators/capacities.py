"""The room that a value of a traced size needs. It is what the range of that size proves, or else the option."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import note_range_check, state
from autograph_lite.runtime.operators import integers
from autograph_lite.runtime.staging import checks, journal
from autograph_lite.runtime.staging.ranges import COUNTER
from autograph_lite.runtime.values import stand_ins
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.intervals import Interval

_MOST_PROVED = 1 << 22  # A larger bound is seldom reached, and would take too much memory.
_MOST_DOUBLED = 1024


def span(size: object) -> Interval:
    """What is known of a size."""
    return (facts_of(size).span or COUNTER).clipped(Interval(0, 1 << 62))


def proved(size: object) -> int | None:
    high = span(size).high
    return high if high <= _MOST_PROVED else None


def room(backend: Backend, size: Any, capacity: int, what: str) -> int:
    """A capacity for `size` items, which is at least `capacity`. Unless it is proved, passing it fails a check."""
    if (high := proved(size)) is not None:
        # Doubling spares an unrolled loop a copy for each item.
        needed = capacity if high <= capacity else high if high > _MOST_DOUBLED else 1 << (high - 1).bit_length()
        journal.chose(f"{what} has room for {needed}, which the loops' bounds prove enough")
        return needed
    note_range_check(False)
    loops, option = state.loops, stand_ins.capacity()
    if any(loop.guesses_ranges for loop in loops) and all(loop.length is not None for loop in loops):
        loops[-1].waits_for_room = True
    else:
        capacity = max(capacity, option)
    journal.chose(f"{what} has room for {capacity}, by the option capacity")
    error = RuntimeError(
        f"{what.capitalize()} needs room for more than {capacity}. Raise the option capacity={option}."
    )
    vars(error)["needs_room"] = True  # For `jit`, which raises the option itself.
    checks.fail_past_limit(backend, size > capacity, error)
    return capacity


def as_size(backend: Backend, value: Any, known: Interval) -> Any:
    """An integer that was computed from sizes, as the Python `int` that it stands for."""
    if not backend.is_traced(value):
        return int(value)
    result = backend.cast(value, backend.type_of(0)._replace(extra=backend.type_of(value).extra))
    return integers.own(backend, result, [value], Facts(frozenset([int]), known))


def not_negative(size: Any) -> Any:
    """A new size, of which a check has shown that it is not negative."""
    return size if type(size) is int else described(size, facts_of(size)._replace(range=span(size)))


def smaller(backend: Backend, a: Any, b: Any) -> Any:
    if type(a) is int and type(b) is int:
        return min(a, b)
    return as_size(backend, backend.apply("minimum", a, b), Interval(*map(min, span(a), span(b))))


def slice_of(backend: Backend, index: slice, size: Any) -> tuple[Any, int, Any]:
    """The start, the step and the length of ``range(size)[index]``."""
    step = 1 if index.step is None else index.step
    if backend.is_traced(step):
        raise refusal("The step of this slice is traced", "Index with an array of positions.")
    step = range(0, 1, step).step
    if not any(map(backend.is_traced, (index.start, index.stop, size))):
        found = range(size)[index]
        return found.start, step, len(found)
    apply, low = backend.apply, 0 if step > 0 else -1

    def bound(value: Any, default: Any) -> Any:
        if value is None:
            return default
        if not backend.is_traced(value):
            value = range(value).stop
            return apply("maximum", size + value, low) if value < 0 else value and apply("minimum", size + low, value)
        value = integers.as_index(backend, value)
        if (of := backend.type_of(value)).kind != "int" or of.shape:
            raise TypeError("slice indices must be integers or None")
        known, value = facts_of(value).span, backend.cast(value, backend.type_of(0)._replace(extra=of.extra))
        if known and Interval(0, span(size).low + low).covers(known):
            return value
        return apply("where", value < 0, apply("maximum", value + size, low), apply("minimum", value, size + low))

    start = bound(index.start, 0 if step > 0 else size - 1)
    stop = bound(index.stop, size if step > 0 else -1)
    count = stop - start if step == 1 else start - stop if step == -1 else -((start - stop) // step)
    most = span(size).high
    if step > 0 and index.stop is not None and (stops := facts_of(index.stop).span) and stops.low >= 0:
        most = min(most, stops.high)
    if step > 0 and type(index.start) is int and index.start < 0:
        most = min(most, -index.start)
    return start, step, as_size(backend, apply("maximum", count, 0), Interval(0, most))


# Makes the array of a traced size, where the framework has none. The package `sized` puts its own here.
PADDED: list[Callable[[Backend, Any, Any], Any]] = []


def first_rows(backend: Backend, array: Any, count: Any) -> Any:
    """``array[:count]``"""
    if backend.dynamic_shapes or type(count) is int:
        return backend.get_item(array, slice(count))
    return PADDED[0](backend, array, count)
