"""What an array would have been in the Python program: a view of another array, or on some paths an alias."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from autograph_lite.runtime.values.side_table import SideTable

# An identity that an array may have, and the choices under which it has it: pairs of a merge and one of its arms.
Origin = tuple[object, frozenset[tuple[object, int]]]
_MOST_ORIGINS = 32
Extent = tuple[int, int, int]  # An axis, with the start and the stop of a range on it.


class View(NamedTuple):
    """How an array shares its elements with `base`."""

    base: Any
    take: Callable[[Any], Any]  # The view of a new base.
    put: Callable[[Any, Any], Any]  # The base, with new contents for the view.
    extent: Extent | None = None  # Set if the view is known to lie within this part of the base.
    in_numpy: Callable[[Any], Any] | None = None  # `take`, for a NumPy array.
    is_fixed: bool = True  # Whether `in_numpy` gives the very elements. For a traced index it gives only the layout.


class _Siblings:
    """The views of one array. They share the reference to it, so that they can all move to its successor at once."""

    def __init__(self, base: object) -> None:
        self.members: dict[int, tuple[Extent | None, weakref.ref[Any]]] = {}
        self.move_to(base)

    def move_to(self, base: object) -> None:
        self.base = base
        _siblings.set(base, weakref.ref(self))


class _Identity:
    is_shared = False  # Whether a merge has given it to another array.


_views: SideTable[tuple[_Siblings, View] | None] = SideTable()  # The base of the `View` is not kept.
_siblings: SideTable[weakref.ref[_Siblings] | None] = SideTable()
# The identities of the NumPy arrays that are read-only just while a region is traced.
temporarily_read_only: set[int] = set()
_origins: SideTable[frozenset[Origin]] = SideTable()


def is_numpy(value: object) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ()))


def has_axes(value: object) -> bool:
    """Whether `value` is an array that is not a scalar. Some frameworks' empty shape is true."""
    return bool(getattr(value, "shape", ()) != ())


def view_of(array: object) -> View | None:
    link = _views.get(array)
    return View(link[0].base, *link[1][1:]) if link else None


def any_is_view(arrays: Iterable[object]) -> bool:
    return _views.has_any(arrays)


def set_view(array: object, view: View | None) -> None:
    if (view and view.base is array) or not type(array).__weakrefoffset__:
        return
    if link := _views.get(array):
        link[0].members.pop(id(array), None)
        _views.set(array, None)
    if view:
        siblings = _siblings_of(view.base) or _Siblings(view.base)
        siblings.members[id(array)] = view.extent, weakref.ref(array)
        _views.set(array, (siblings, View(None, *view[1:])))


def _siblings_of(base: object) -> _Siblings | None:
    reference = _siblings.get(base)
    return reference() if reference else None


def has_views(base: object) -> bool:
    """Whether this module holds a reference to `base`, for its views. It never holds more than one."""
    return _siblings_of(base) is not None


def views_of(base: object, extent: Extent | None = None) -> list[Any]:
    """The live views that were taken directly of `base`, and that may overlap this part of it."""
    if not (siblings := _siblings_of(base)):
        return []
    members = list(siblings.members.values())
    if extent:
        axis, start, stop = extent
        members = [m for m in members if not (e := m[0]) or (e[1] < stop and start < e[2]) or e[0] != axis]
    return [view for _, reference in members if (view := reference()) is not None]


def move_views(old: object, new: object, staying: Mapping[int, object]) -> None:
    """Make the views of `old` views of `new`, apart from those in `staying`, which is by identity."""
    if not (siblings := _siblings_of(old)):
        return
    left = [(staying[key], view_of(staying[key])) for key in siblings.members.keys() & staying.keys()]
    joining = [(view, view_of(view)) for view in views_of(new)]
    _siblings.set(old, None)
    siblings.move_to(new)
    for array, view in (*left, *joining):
        if view:
            set_view(array, view)


def root_of(array: object) -> Any:
    while view := view_of(array):
        array = view.base
    return array


def origins(array: object) -> frozenset[Origin]:
    """The identities that `array` may have. A view has those of its base."""
    root = root_of(array)
    if _origins.get(root) is None:
        _origins.set(root, frozenset([(_Identity(), frozenset())]))
    return _origins.get(root) or frozenset()


def inherit_origins(successor: object, array: object) -> None:
    """Give the identities of `array` to the array that takes its place."""
    _origins.set(successor, origins(array))


def may_have_aliases(array: object) -> bool:
    """Whether another array may be an alias of this one on some paths only."""
    return any(type(identity) is not _Identity or identity.is_shared for identity, _ in origins(array))


def has_origins(array: object) -> bool:
    """Whether `array` has ever been merged with another, or written."""
    return _origins.get(root_of(array)) is not None


def set_origins(array: object, possible: Iterable[Origin]) -> None:
    if possible := frozenset(possible):
        _origins.set(array, unconditional(possible) if len(possible) > _MOST_ORIGINS else possible)
        for identity, _ in possible:
            if type(identity) is _Identity:
                identity.is_shared = True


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
        identity == other and len(choices | others) == len(dict(choices | others))
        for identity, choices in first
        for other, others in second
    )
