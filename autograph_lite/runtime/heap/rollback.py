"""Undoing what a traced region did to Python's state, and reporting it so that the graph can do it instead."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

from autograph_lite.conversion.policy import is_user_code
from autograph_lite.errors import StagingError
from autograph_lite.runtime.context import Region
from autograph_lite.runtime.heap import holders
from autograph_lite.runtime.heap.holders import Contents, Holder
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.values.aliases import view_of
from autograph_lite.runtime.values.trees import backend_within


class Undone(NamedTuple):
    """What a region did. An old array is one that was created before the region."""

    value: Any  # The region's result, with the old arrays in place of their successors.
    changes: dict[Holder, Contents]
    written: dict[int, tuple[Any, Any]]  # The old arrays that it wrote, each with its last contents.
    overwritten: dict[int, Any]  # Every array that a write superseded, old or new.
    successors: dict[int, Any]  # For each old array or view, what stood in its place at the end.
    problem: StagingError | None  # Set if it changed something that a graph cannot hold.


def undo(region: Region, snapshot: Snapshot, value: Any) -> Undone:
    """Put back the state of `snapshot`. `value` is the region's result."""
    result = [value]
    written, successors = _undo_writes(region, snapshot, result)
    changed = snapshot.changes()
    snapshot.roll_back(changed)
    changes = {}
    for holder, now in changed.items():
        if not (now := _without_caches(holder, snapshot.holders[holder], now)).is_same(snapshot.holders[holder]):
            changes[holder] = now
    buffers, problem = snapshot.roll_back_buffers()
    for array, contents in buffers:
        successors.setdefault(id(array), contents)
        written.setdefault(id(array), (array, contents))
    overwritten = {id(old): old for _, old, _ in region.superseded}
    return Undone(result[0], changes, written, overwritten, successors, problem)


def _undo_writes(
    region: Region, snapshot: Snapshot, result: list[Any]
) -> tuple[dict[int, tuple[Any, Any]], dict[int, Any]]:
    """Give the old arrays their places back, so that a write shows as a change of the array and not of its names."""
    first: dict[int, Any] = {}
    last: dict[int, Any] = {}
    for new, old, written in region.superseded:
        original = first.get(id(old), old)
        if snapshot.is_old(original) or snapshot.is_old(first.get(id(written), written)):
            first[id(new)], last[id(original)] = original, new
    originals = {id(new): first[id(new)] for new in last.values()}
    if originals:
        live_heap(result, *(holder.owner for holder in snapshot.holders)).replace(originals)
    roots = [old for old in originals.values() if snapshot.is_old(old) and not view_of(last[id(old)])]
    return {id(old): (old, last[id(old)]) for old in roots}, last


def _without_caches(holder: Holder, then: Contents, now: Contents) -> Contents:
    """Leave out the attributes that appeared only because something was computed or imported on first use."""
    if not isinstance(holder, holders.Attributes) or len(now.keys) <= len(then.keys):
        return now
    is_library = not is_user_code(type(holder.instance).__module__, None, ())
    kept = {
        key: value
        for key, value in now.as_dict().items()
        if key in then.keys
        or not (
            holder.is_cache(key)
            or isinstance(value, ModuleType)
            or (is_library and key.startswith("_") and not backend_within(value))
        )
    }
    return Contents(list(kept), list(kept.values()))
