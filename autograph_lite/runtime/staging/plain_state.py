"""The part of a graph loop's state that Python alone would have computed, had it made the iterations."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import keep_in_python
from autograph_lite.runtime.staging import tables
from autograph_lite.runtime.staging.carries import Leaf
from autograph_lite.runtime.values import aliases, recipes
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.recipes import MOST_VALUES, Axis, Carried, Recipe, is_plain, part_of


class PlainState:
    def __init__(self, backend: Backend, axis: Axis) -> None:
        self._backend, self._axis = backend, axis
        self._carries: dict[Leaf, Carried] = {}
        self._traced: set[Carried] = set()  # Those that have turned out not to stay plain.
        self._is_known = False

    def describe(self, index: Any, leaves: list[Leaf]) -> None:
        """Give recipes to the inputs of a trace. At first, each carry that starts plain is taken to stay so."""
        axis = self._axis
        axis.index, axis.raises = index, False
        recipes.attach(index, Recipe(lambda position: position[axis], (*(axis.outer if axis.count else ()), axis), ()))
        if not self._is_known:
            firsts = {leaf: 0 if leaf.first is UNUSED else leaf.first for leaf in filter(self._may_be_plain, leaves)}
            self._carries = {leaf: Carried(axis, part_of(first)) for leaf, first in firsts.items() if is_plain(first)}
        for leaf in leaves:
            if leaf in self._carries:
                recipes.attach(leaf.given, self._carries[leaf])

    def _may_be_plain(self, leaf: Leaf) -> bool:
        """`total += x` changes a mutable array in place, so that it seems to be handed on as it came."""
        return not leaf.form.type.shape and (self._backend.immutable_arrays or leaf.form.type.weak)

    def forget(self) -> None:
        """The state has changed its form."""
        self._is_known = False

    def settle(self) -> bool:
        """Find the carries that do stay plain. Returns whether the last trace stands."""
        if self._is_known:
            return True
        plain = {carry: leaf for leaf, carry in self._carries.items() if is_plain(leaf.last)}
        own = set(self._carries.values())
        while lost := [carry for carry, leaf in plain.items() if _waits_for(leaf.last) & own - plain.keys()]:
            plain = {carry: leaf for carry, leaf in plain.items() if carry not in lost}
        for carry, leaf in plain.items():
            carry.last, carry.stays_plain = part_of(leaf.last), True
        self._carries, self._is_known = {leaf: carry for carry, leaf in plain.items()}, True
        self._traced = own - plain.keys()
        return not any(carry.is_wanted for carry in plain) and not any(carry.is_awaited for carry in own)

    def has(self, value: object) -> bool:
        """Whether this value of an iteration would have been plain."""
        return is_plain(value) and not _waits_for(value) & self._traced

    def after(self, value: object, leaf: Leaf | None = None) -> Any:
        """What a value of the last iteration, or a carry, is after the loop: plain, a recipe, or None if traced."""
        axis = self._axis
        if leaf and (count := leaf.count_after(None if axis.count else axis.length)) is not None:
            return count
        if leaf in self._carries:
            found = recipes.pinned(self._carries[leaf], axis, 0)
        elif self.has(value) and not (leaf and axis.count):
            found = recipes.pinned(part_of(value), axis, 1)
        else:
            return None
        if not isinstance(found, Recipe) or found.axes:
            return found
        return tables.evaluated(found, {}) if _cost(found) <= MOST_VALUES else None

    def each(self, value: object) -> list[Any] | None:
        """What a value is in each iteration, if it is plain."""
        if not self.has(value):
            return None
        recipe = part_of(value)
        if set(recipe.axes) - {self._axis}:
            tables.needs_python(value, "an inner loop lists plain values")
            return None
        return [tables.evaluated(recipe, {self._axis: number}) for number in range(self._axis.length)]


def refuse_numpy_work(values: Iterable[object]) -> None:
    """As a carry, a NumPy array would become the framework's."""
    if any(aliases.is_numpy(value) and aliases.has_axes(value) for value in values):
        raise keep_in_python("it changes a NumPy array")


def in_place_of(traced: Any, plain: Any) -> Any:
    """A result of the loop, given what `PlainState.after` says of it."""
    if not isinstance(plain, Recipe):
        return traced if plain is None else plain
    recipes.attach(traced, plain)
    return traced


def _waits_for(value: object) -> set[Carried]:
    recipe = recipes.recipe_of(value)
    return recipe.unknown() if recipe else set()


def _cost(recipe: Recipe) -> int:
    """The most iterations that Python must go through for one value of it."""
    return max((carry.size for carry in recipe.all_carries()), default=1)
