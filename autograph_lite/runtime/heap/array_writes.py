"""NumPy's meaning of a write, for arrays that cannot be changed.

The write makes a new array, and every holder of the old one that converted code can see is given the new one.
Views are taken again. An array that is the same one on some paths only becomes `Invalidated`.
"""

from __future__ import annotations

import sys
from collections.abc import Container
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.runtime.context import staged_region
from autograph_lite.runtime.heap.holders import Locals, Variable, spell
from autograph_lite.runtime.heap.reachability import Heap, live_heap, replaced
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import is_numpy, origins, root_of, view_of
from autograph_lite.runtime.values.unusable import Invalidated


def write(array: Any, contents: Any, *, holding: Any = None, spared: Container[int] = ()) -> None:
    """Make `contents` the value of `array`.

    `holding` is a further object to update. The arrays whose identities are `spared` are known to be current.
    """
    if contents is array:
        return
    heap = live_heap(holding)
    if type(contents) is Invalidated:
        _supersede(heap, {id(array): (array, contents)}, array)
        return
    if is_numpy(array):
        _refuse_shared_memory(array, heap)
    if view_of(array) and not _has_relatives(array, heap):
        aliases.set_origins(array, origins(array))
        aliases.set_view(array, None)
    successors, root = _write_through(array, contents)
    identity = origins(root)
    aliases.set_origins(successors[id(root)][1], identity)
    for other, route in heap.arrays:
        if root_of(other) is root:
            _take_again(other, successors)
        elif id(other) not in spared and _may_have(other, identity):
            successors[id(other)] = other, _stale(spell(route))
    _supersede(heap, successors, root)


def count_holders(array: Any) -> int:
    """How many variables, attributes and items hold `array`. A variable shows in its frame and in its cell."""
    places = set()
    for holder, contents in live_heap().holders.items():
        is_variable = isinstance(holder, (Locals, Variable))
        for key, value in zip(*contents, strict=True):
            if replaced(value, {id(array): None}) is not value:
                places.add(holder.label(key) if is_variable else (holder, key))
    return len(places)


def is_alone(array: Any, arrays: list[tuple[Any, Any]]) -> bool:
    """Whether none of the other `arrays` shares the elements of `array`, on any path."""
    identity = origins(array)
    return not any(other is not array and _may_have(other, identity) for other, _ in arrays)


def _may_have(array: Any, identity: frozenset[aliases.Origin]) -> bool:
    return aliases.has_origins(array) and aliases.overlap(origins(array), identity)


def _has_relatives(view: Any, heap: Heap) -> bool:
    """Whether anything but `view` itself holds an array that shares its elements."""
    root = root_of(view)
    return any(other is not view and root_of(other) is root and heap.is_held(other) for other, _ in heap.arrays)


def _write_through(array: Any, contents: Any) -> tuple[dict[int, tuple[Any, Any]], Any]:
    successors = {id(array): (array, contents)}
    while view := view_of(array):
        base = view.put(view.base, contents)
        aliases.set_view(contents, view._replace(base=base))
        array, contents = view.base, base
        successors[id(array)] = array, contents
    aliases.set_view(contents, None)
    return successors, array


def _take_again(array: Any, successors: dict[int, tuple[Any, Any]]) -> Any:
    view = view_of(array)
    if id(array) not in successors and view:
        base = _take_again(view.base, successors)
        successors[id(array)] = array, view.take(base)
        aliases.set_view(successors[id(array)][1], view._replace(base=base))
    return successors[id(array)][1]


def _supersede(heap: Heap, successors: dict[int, tuple[Any, Any]], written: Any) -> None:
    heap.replace({key: new for key, (_, new) in successors.items()})
    if region := staged_region():
        region.superseded += [(new, old, written) for old, new in successors.values()]


def _stale(name: str) -> Invalidated:
    return Invalidated(
        f"`{name}` is used after a write at {user_location()} into an array that it is on some paths only",
        "Copy the array where the two names part, as with `.copy()`.",
    )


def _refuse_shared_memory(array: Any, heap: Heap) -> None:
    for other, route in heap.arrays:
        if other is not array and is_numpy(other) and sys.modules["numpy"].may_share_memory(array, other):
            raise refusal(
                f"A NumPy array must become part of the graph here, but it shares its memory with `{spell(route)}`",
                "Make it one of the framework's arrays first.",
            )
