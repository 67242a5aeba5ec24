"""NumPy's meaning of a write, for arrays that cannot be changed.

The write makes a new array, and every holder of the old one that converted code can see is given the new one.
The views that overlap the write are taken again. An array that is an alias on some paths only becomes `Invalidated`.
"""

from __future__ import annotations

import sys
from collections.abc import Container, Iterable, Iterator
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.frameworks.active import tracer_backend, tracing
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.heap import layouts, untrackable
from autograph_lite.runtime.heap.holders import Locals, Route, Variable, spell
from autograph_lite.runtime.heap.reachability import Heap, live_heap, live_roots, replaced
from autograph_lite.runtime.heap.references import References
from autograph_lite.runtime.heap.views import distinct
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import Extent, is_numpy, origins, root_of, view_of
from autograph_lite.runtime.values.side_table import SideTable
from autograph_lite.runtime.values.unusable import Invalidated

# The arrays that a write supersedes, by identity, each with its successor.
Successors = dict[int, tuple[Any, Any]]
_lines: SideTable[object] = SideTable()  # One token for a root and all its successors.


def write(array: Any, contents: Any, *, holding: Any = None, spared: Container[int] = (), index: Any = ...) -> None:
    """Make `contents` the value of `array`. They differ only at `index`.

    `holding` is a further object to update. The arrays whose identities are `spared` are known to be current.
    """
    if contents is array:
        return
    if type(contents) is Invalidated:
        _supersede(live_heap(holding), {id(array): (array, contents)}, array)
        return
    # A concrete view must not move to a traced base, since it may outlive the trace.
    keeps_views = tracer_backend(array) or not tracer_backend(contents)
    affected = _affected(array, layouts.extent_of(index)) if keeps_views else _by_id(_with_views(root_of(array)))
    every_array = is_numpy(array) or aliases.may_have_aliases(array)
    roots = live_roots(holding)
    # A trace keeps references of its own to its values, so there the counts would never add up.
    is_enough = None if every_array or tracing() else References(affected, roots).are_all_in
    heap = Heap(roots, every_array=every_array, is_enough=is_enough)
    if is_numpy(array):
        _refuse_shared_memory(array, heap)
    if view_of(array) and heap.is_complete and not _has_relatives(array, heap):
        _detach(array)
    successors, root = _write_through(array, contents)
    identity = origins(root)
    layouts.inherit(successors[id(root)][1], root)
    aliases.inherit_origins(successors[id(root)][1], root)
    if state.numpy:
        line = _lines.get(root) or object()
        for each in successors[id(root)]:
            _lines.set(each, line)
    for key in filter(heap.held(affected).__contains__, affected):
        _take_again(affected[key], successors)
    for other, route in heap.arrays:
        if id(other) not in spared and _may_have(other, identity) and root_of(other) is not root:
            successors[id(other)] = other, _invalidated(spell(route))
    for old, new in successors.values():
        if type(new) is not Invalidated:
            aliases.move_views(old, new, affected)
    _supersede(heap, successors, root)


def current(value: Any) -> Any:
    """`value` with the writes that have passed it by, as in ``a[0], a[1] = a[1], a[0]``, where nothing holds it."""
    if (line := _lines.get(root := root_of(value))) is None:
        return value
    roots = _by_id(root_of(array) for array, _ in Heap(live_roots(None)).arrays)
    for other in () if id(root) in roots else roots.values():
        if _lines.get(other) is line:
            return _take_again(value, {id(root): (root, other)})
    return value


def _by_id(arrays: Iterable[Any]) -> dict[int, Any]:
    return {id(array): array for array in arrays}


def count_holders(array: Any) -> int:
    """How many variables, attributes and items hold `array`. A variable shows in its frame and in its cell."""
    places: set[object] = set()
    for holder, contents in live_heap().holders_of({id(array)}):
        is_variable = isinstance(holder, (Locals, Variable))
        for key, value in zip(*contents, strict=True):
            if replaced(value, {id(array): None}) is not value:
                places.add(holder.label(key) if is_variable else (holder, key))
    return len(places)


def is_alone(array: Any, arrays: list[tuple[Any, Route]]) -> bool:
    """Whether none of the other `arrays` shares the elements of `array`, on any path."""
    identity = origins(array)
    return not any(other is not array and _may_have(other, identity) for other, _ in arrays)


def _may_have(array: Any, identity: frozenset[aliases.Origin]) -> bool:
    return aliases.has_origins(array) and aliases.overlap(origins(array), identity)


def _affected(array: Any, extent: Extent | None) -> dict[int, Any]:
    """`array`, the bases above it, and the views of each that may overlap the write, by identity."""
    found = {id(array): array}
    while True:
        for sibling in aliases.views_of(array, extent):
            if id(sibling) not in found:
                found.update(_by_id(_with_views(sibling)))
        if not (view := view_of(array)):
            return found
        array, extent = view.base, view.extent
        found[id(array)] = array


def _with_views(array: Any) -> Iterator[Any]:
    todo = [array]
    for each in todo:  # The list grows.
        todo += aliases.views_of(each)
        yield each


def _has_relatives(view: Any, heap: Heap) -> bool:
    """Whether anything but `view` itself holds an array that shares its root."""
    root = root_of(view)
    return bool(heap.held({id(root)}) or heap.held(set(map(id, _with_views(root))) - {id(view)}))


def _detach(view: Any) -> None:
    """Make a view a root, which saves writing through to a base that nothing can read."""
    layouts.inherit(view, view)
    aliases.inherit_origins(view, view)
    aliases.set_view(view, None)


def _write_through(array: Any, contents: Any) -> tuple[Successors, Any]:
    successors = {id(array): (array, contents)}
    while view := view_of(array):
        base = view.put(view.base, contents)
        aliases.set_view(contents, view._replace(base=base))
        array, contents = view.base, base
        successors[id(array)] = array, contents
    aliases.set_view(contents, None)
    return successors, array


def _take_again(array: Any, successors: Successors) -> Any:
    view = view_of(array)
    if id(array) not in successors and view:
        base = _take_again(view.base, successors)
        # A view of all of it may come back as the base itself, and the two must stay two.
        successors[id(array)] = array, distinct(view.take(base), [base])
        aliases.set_view(successors[id(array)][1], view._replace(base=base))
    return successors[id(array)][1]


def _supersede(heap: Heap, successors: Successors, written: Any) -> None:
    replacements = {key: new for key, (_, new) in successors.items()}
    for iterator, _, _ in heap.opaque:
        if replaced(items := untrackable.fixed_items(iterator), replacements) is not items:
            raise refusal(
                "This writes into an array that an iterator has yet to give, from a tuple or from `itertools`, and "
                "the iterator would give the old contents",
                "Iterate over a list of the items, as with `list(...)`.",
            )
    heap.replace(replacements)
    if region := staged_region() or next(
        (scope.region for scope in state.scopes if scope.checkpoints), state.logs_writes
    ):
        region.superseded += [(new, old, written) for old, new in successors.values()]


def _invalidated(name: str) -> Invalidated:
    return Invalidated(
        f"`{name}` is used after a write at {user_location()} into an array that it may or may not alias, "
        "depending on a traced condition",
        "Copy the array where the two names part, as with `.copy()`.",
    )


def _refuse_shared_memory(array: Any, heap: Heap) -> None:
    for other, route in heap.arrays:
        if (
            other is not array
            and is_numpy(other)
            and root_of(other) is not root_of(array)
            and sys.modules["numpy"].may_share_memory(array, other)
        ):
            raise refusal(
                f"A NumPy array must become part of the graph here, but it shares its memory with `{spell(route)}`",
                "Make it one of the framework's arrays first.",
            )
