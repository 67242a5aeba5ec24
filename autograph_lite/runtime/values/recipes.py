"""How Python would have computed a value that is traced only because a loop over plain items is a graph loop.

Such a value has a recipe, which gives it for any iteration. So floats keep their 64 bits, and what was plain in each
iteration is plain again after the loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.side_table import SideTable

MOST_VALUES = 1 << 17  # The iterations of a nest for which Python is asked.


class Axis:
    """The iterations of one loop. Of a triangular one, only as many as `count` says are made."""

    def __init__(self, length: int, outer: Sequence[Axis], count: Recipe | None) -> None:
        self.length, self.outer, self.count = length, tuple(outer), count
        self.index: Any = None  # The traced number of the iteration, while the body is traced.
        self.raises = False  # Whether that trace has found an exception on a path that plain values take.


Position = Mapping[Axis, int]


class Recipe:
    def __init__(self, compute: Callable[[Position], Any], axes: Iterable[Axis], carries: Iterable[Recipe]) -> None:
        self.axes = tuple(sorted(set(axes), key=lambda axis: len(axis.outer)))
        self.carries = frozenset(carries)  # Those that it reads.
        self._compute, self._values = compute, dict[tuple[int, ...], Any]()

    @property
    def size(self) -> int:
        return math.prod(axis.length for axis in self.axes)

    def at(self, position: Position) -> Any:
        key = tuple(map(position.__getitem__, self.axes))
        if key not in self._values:
            self._values[key] = self._compute(position)
        return self._values[key]

    def all_carries(self) -> list[Carried]:
        seen: list[Any] = list(self.carries)
        for carry in seen:  # The list grows.
            parts = (carry.first, carry.last) if carry.stays_plain else ()
            seen += {each for part in parts if isinstance(part, Recipe) for each in part.carries} - set(seen)
        return seen

    def unknown(self) -> set[Carried]:
        """The carries that it waits for: a loop's body must be traced to its end to show that one stays plain."""
        return {carry for carry in self.all_carries() if not carry.stays_plain}

    def is_known(self) -> bool:
        """If not, the loop that may come to know it is traced once more."""
        unknown = self.unknown()
        for carry in unknown:
            carry.is_wanted = True
        return not unknown


class Carried(Recipe):
    """A carry at the start of an iteration. `first` and `last` are plain values or recipes."""

    def __init__(self, axis: Axis, first: Any) -> None:
        super().__init__(self.at, (*axis.outer, axis), [self])
        self.first, self.last, self.stays_plain = first, None, False
        self.is_wanted = False  # Whether a trace would have gone otherwise, had it been known.
        self.is_awaited = False  # Whether a trace has used a placeholder for want of it, and so cannot stand.

    def at(self, position: Position) -> Any:
        *outer, axis = self.axes
        values = self._values.setdefault(tuple(map(position.__getitem__, outer)), [])
        while len(values) <= position[axis]:
            before = {**position, axis: len(values) - 1}
            values.append(value_at(self.last, before) if values else value_at(self.first, position))
        return values[position[axis]]


_recipes: SideTable[Recipe] = SideTable()
recipe_of, attach = _recipes.get, _recipes.set


def value_at(part: Any, position: Position) -> Any:
    return part.at(position) if isinstance(part, Recipe) else part


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind in (bool, int, float, complex) or (kind.__module__ == "numpy" and getattr(value, "shape", 1) == ())


def is_plain(value: object) -> bool:
    """Whether no framework would have a hand in it if the loops ran in Python."""
    return is_number(value) or is_numpy(value) or recipe_of(value) is not None


def part_of(value: object) -> Any:
    """Its recipe, or else the value itself."""
    return recipe_of(value) or value


def of_parts(compute: Callable[[Position], Any], parts: Iterable[Any]) -> Recipe:
    found = [part for part in parts if isinstance(part, Recipe)]
    return Recipe(compute, (axis for each in found for axis in each.axes), (c for each in found for c in each.carries))


def derived(function: Callable[..., Any], *operands: Any) -> Recipe | None:
    """The recipe of ``function(*operands)``, if some operand has one and the others are plain."""
    if not (_recipes.has_any(operands) and all(map(is_plain, operands))):
        return None
    parts = list(map(part_of, operands))
    return of_parts(lambda position: function(*[value_at(part, position) for part in parts]), parts)


def noted(value: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """`value`, which the graph has computed just as ``function(*operands)`` would."""
    if not any(value is operand for operand in operands) and (recipe := derived(function, *operands)):
        attach(value, recipe)
    return value


def chosen(chooser: Recipe, sides: Sequence[Any]) -> Recipe:
    """The first of two sides where `chooser` holds, and else the second. Only that one is computed."""
    parts = list(map(part_of, sides))
    return of_parts(lambda position: value_at(parts[not chooser.at(position)], position), [chooser, *parts])


def pinned(part: Any, axis: Axis, before_end: int) -> Any:
    """What something is this many iterations before the end of a loop."""
    if not isinstance(part, Recipe) or axis not in part.axes:
        return part
    count = axis.count or axis.length
    outer = Recipe(part.at, (each for each in part.axes if each is not axis), part.carries)
    return of_parts(
        lambda position: part.at({**position, axis: value_at(count, position) - before_end}), [outer, count]
    )
