"""Indexing an ordinary value by a stand-in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.context import state
from autograph_lite.runtime.values.stand_ins import StandIn, is_stand_in


def by_stand_in(access: Callable[..., Any], owner: object, index: object, *value: object, stores: bool = False) -> Any:
    """``access(owner, index, *value)`` for each ordinary value of a stand-in in `index`. Else NotImplemented.

    With `stores`, the owner cannot hold a stand-in, so that `value` counts too.
    """
    found = state.stand_ins and _first((index, *value) if stores else index)
    if found is None or not is_stand_in(found):
        return NotImplemented
    return found.staged_split(lambda each: access(owner, *(_with(part, found, each) for part in (index, *value))))


def _first(value: object) -> StandIn | None:
    if is_stand_in(value):
        return None if value.staged_is_array else value
    return next((found for part in _parts(value) if (found := _first(part)) is not None), None)


def _parts(value: Any) -> tuple[Any, ...]:
    return (value.start, value.stop, value.step) if type(value) is slice else value if type(value) is tuple else ()


def _with(value: Any, old: StandIn, new: object) -> Any:
    if value is old:
        return new
    parts = [_with(part, old, new) for part in _parts(value)]
    return slice(*parts) if type(value) is slice else tuple(parts) if parts else value
