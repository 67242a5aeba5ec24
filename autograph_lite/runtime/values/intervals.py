"""Interval arithmetic, which proves that an integer fits the graph's width and so needs no check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

_BITS = 256  # Far past any framework's width. Bounds stop growing here, so that they stay cheap to compute.
_HUGE = 1 << _BITS


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    def covers(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def has(self, value: int) -> bool:
        return self.low <= value <= self.high

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def clipped(self, limits: Interval) -> Interval:
        return Interval(*(min(max(bound, limits.low), limits.high) for bound in self))

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


UNLIMITED = Interval(-_HUGE, _HUGE)
ZERO = Interval(0, 0)
BOOLEANS = Interval(0, 1)


def spanning(values: Iterable[int]) -> Interval:
    values = list(values)
    return Interval(min(values), max(values)).clipped(UNLIMITED)


def add(a: Interval, b: Interval) -> Interval:
    return spanning((a.low + b.low, a.high + b.high))


def negative(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def subtract(a: Interval, b: Interval) -> Interval:
    return add(a, negative(b))


def multiply(a: Interval, b: Interval) -> Interval:
    return spanning(x * y for x in a for y in b)


def floor_divide(a: Interval, b: Interval) -> Interval:
    divisors = [y for y in (*b, -1, 1) if y and b.has(y)]
    return spanning(x // y for x in a for y in divisors or [1])


def remainder(a: Interval, b: Interval) -> Interval:
    high = max(b.high - 1, 0)
    return Interval(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)


def power(a: Interval, b: Interval) -> Interval:
    """For the exponents that are not negative."""
    largest = max(a.magnitude, 1) ** min(max(b.high, 0), _BITS)
    return spanning((-largest if a.low < 0 else min(a.low, 1), largest))


def _shift_counts(b: Interval) -> Interval:
    return b.clipped(Interval(0, _BITS))


def shift_left(a: Interval, b: Interval) -> Interval:
    return spanning(x << y for x in a for y in _shift_counts(b))


def shift_right(a: Interval, b: Interval) -> Interval:
    return spanning(x >> y for x in a for y in _shift_counts(b))


def bitwise(a: Interval, b: Interval) -> Interval:
    """For `|` and `^`, which set no bit above those of their operands."""
    both = a.hull(b)
    size = 1 << max(~both.low, both.high, 0).bit_length()
    return Interval(-size if both.low < 0 else 0, size - 1).clipped(UNLIMITED)


def bitwise_and(a: Interval, b: Interval) -> Interval:
    masks = [side.high for side in (a, b) if side.low >= 0]
    return Interval(0, min(masks)) if masks else bitwise(a, b)


def absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), a.magnitude)


Rule = Callable[[Interval, Interval], Interval]
