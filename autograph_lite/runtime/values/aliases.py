"""What an array would have been in the Python program: a view of another array, or on some paths an alias."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from autograph_lite.runtime.values.side_table import SideTable

# An identity that an array may have, and the choices under which it has it: pairs of a merge and one of its arms.
Origin = tuple[object, frozenset[tuple[object, int]]]
_MOST_ORIGINS = 32


class View(NamedTuple):
    """How an array shares its elements with `base`."""

    base: Any
    take: Callable[[Any], Any]  # The view of a new base.
    put: Callable[[Any, Any], Any]  # The base, with new contents for the view.


_views: SideTable[View | None] = SideTable()
_origins: SideTable[frozenset[Origin]] = SideTable()


def is_numpy(value: object) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ()))


def has_axes(value: Any) -> bool:
    """Whether `value` is an array that is not a scalar. Some frameworks' empty shape is true."""
    return bool(getattr(value, "shape", ()) != ())


def view_of(array: object) -> View | None:
    return _views.get(array)


def set_view(array: object, view: View | None) -> None:
    if view is None or view.base is not array:
        _views.set(array, view)


def root_of(array: Any) -> Any:
    while view := view_of(array):
        array = view.base
    return array


def origins(array: Any) -> frozenset[Origin]:
    """The identities that `array` may have. A view has those of its base."""
    root = root_of(array)
    if _origins.get(root) is None:
        _origins.set(root, frozenset([(object(), frozenset())]))
    return _origins.get(root) or frozenset()


def has_origins(array: object) -> bool:
    """Whether `array` has ever been merged with another, or written."""
    return _origins.get(root_of(array)) is not None


def set_origins(array: Any, possible: Iterable[Origin]) -> None:
    if possible := frozenset(possible):
        _origins.set(array, unconditional(possible) if len(possible) > _MOST_ORIGINS else possible)


def either(sides: Mapping[int, frozenset[Origin]], merge: object) -> frozenset[Origin]:
    """The origins of what `merge` picks among these sides. Many lose their choices, which grow with every merge."""
    if sum(map(len, sides.values())) <= _MOST_ORIGINS:
        return frozenset().union(*(chosen(possible, merge, side) for side, possible in sides.items()))
    return frozenset().union(*(each if len(each) > _MOST_ORIGINS else unconditional(each) for each in sides.values()))


def unconditional(possible: Iterable[Origin]) -> frozenset[Origin]:
    return frozenset((identity, frozenset()) for identity, _ in possible)


def chosen(possible: Iterable[Origin], merge: object, arm: int) -> set[Origin]:
    """These origins, as they hold when `merge` takes `arm`."""
    return {(identity, choices | {(merge, arm)}) for identity, choices in possible}


def overlap(first: Iterable[Origin], second: Iterable[Origin]) -> bool:
    """Whether two arrays with these origins are one array on some path."""
    return any(
        identity is other and len(choices | others) == len(dict(choices | others))
        for identity, choices in first
        for other, others in second
    )
