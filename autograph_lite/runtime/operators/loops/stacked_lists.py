"""The uses of a list that one loop fills and that is then stacked. See the converter of this name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging.appended_lists import AppendOnly, StackedRows
from autograph_lite.runtime.values.stand_ins import is_stand_in

_STACKERS = ("stack", "array", "asarray")


def appended_to(items: object) -> Any:
    """The list, as the loop adds to it."""
    if type(items) is AppendOnly:
        items.stays_stacked = True
    return items


def unstacked(items: list[Any]) -> list[Any]:
    """The list, with each of its rows."""
    if is_stand_in(items) or not any(type(item) is StackedRows for item in items):
        return items
    return [row for item in items for row in (item.rows() if type(item) is StackedRows else [item])]


def stacking(function: Any, backwards: bool = False) -> Callable[..., Any]:
    """A stand-in for `function`, whose first argument is the list."""

    def call(items: list[Any], /, *rest: Any, **keywords: Any) -> Any:
        if is_stand_in(items):
            return converted(function)(items[::-1] if backwards else items, *rest, **keywords)
        blocks = [item for item in items if type(item) is StackedRows]
        name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
        if not blocks or name not in _STACKERS or module.partition(".")[0] != blocks[0].backend.framework:
            rows = unstacked(items)
            return converted(function)(rows[::-1] if backwards else rows, *rest, **keywords)
        apply = blocks[0].backend.apply
        parts = [item.array if type(item) is StackedRows else apply("stack", [item]) for item in items]
        whole = parts[0] if len(parts) == 1 else apply("concatenate", parts)
        whole = apply("flip", whole, 0) if backwards else whole
        if name != "stack":
            return function(whole, *rest, **keywords)
        if set(keywords) - {"axis", "dim"} or len(rest) > 1:
            return function(apply("unstack", whole), *rest, **keywords)
        return apply("moveaxis", whole, 0, (*rest, *keywords.values(), 0)[0])

    return call
