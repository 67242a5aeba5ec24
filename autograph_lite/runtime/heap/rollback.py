"""Undoing what a traced region did to Python's state, and reporting it so that the graph can do it instead."""

from __future__ import annotations

import inspect
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from autograph_lite.conversion.policy import is_user_code
from autograph_lite.errors import StagingError
from autograph_lite.runtime.heap import barrier, holders, library_state
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.holders import Contents, Holder
from autograph_lite.runtime.heap.reachability import Heap, live_heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.values.aliases import move_views, view_of
from autograph_lite.runtime.values.trees import backend_within

Superseded = list[tuple[Any, Any, Any]]  # As in `Region.superseded`.


class Undone(NamedTuple):
    """What a region did. An old array is one that was created before the region."""

    value: Any  # The region's result, with the old arrays in place of their successors.
    changes: dict[Holder, Contents]
    written: dict[int, tuple[Any, Any]]  # The old arrays that it wrote, each with its last contents.
    overwritten: dict[int, Any]  # Every array that a write superseded, old or new.
    successors: dict[int, Any]  # For each old array or view, what stood in its place at the end.
    problem: StagingError | None  # Set if it changed something that a graph cannot hold.


def undo(superseded: Superseded, snapshot: Snapshot, value: Any) -> Undone:
    """Put back the state of `snapshot`. `value` is the region's result."""
    result = [value]
    written, successors = _undo_writes(superseded, snapshot, result)
    changed = snapshot.changes()
    snapshot.roll_back(changed)
    changes = {}
    for holder, now in changed.items():
        if not (now := _without_caches(holder, snapshot, now)).is_same(snapshot.holders[holder]):
            changes[holder] = now
    buffers, problem = snapshot.roll_back_buffers()
    for array, contents in buffers:
        successors.setdefault(id(array), contents)
        written.setdefault(id(array), (array, contents))
    if snapshot.buffers.was_frozen:
        kept = Heap([([result, *(now.values for now in changes.values())], "")], snapshot.seen)
        snapshot.buffers.thaw_views(array for array, _ in kept.arrays)
    overwritten = {id(old): old for _, old, _ in superseded}
    return Undone(result[0], changes, written, overwritten, successors, problem or library_state.undroppable(changed))


def _undo_writes(
    superseded: Superseded, snapshot: Snapshot, result: list[Any]
) -> tuple[dict[int, tuple[Any, Any]], dict[int, Any]]:
    """Give the old arrays their places back, so that a write shows as a change of the array and not of its names."""
    first: dict[int, Any] = {}
    last: dict[int, Any] = {}
    for new, old, written in superseded:
        original = first.get(id(old), old)
        if snapshot.is_old(original) or snapshot.is_old(first.get(id(written), written)):
            first[id(new)], last[id(original)] = original, new
    originals = {id(new): first[id(new)] for new in last.values()}
    if originals:
        live_heap(result, *snapshot.owners()).replace(originals)
    for new, old, _ in reversed(superseded):
        move_views(new, old, {})
    roots = [old for old in originals.values() if snapshot.is_old(old) and not view_of(last[id(old)])]
    return {id(old): (old, last[id(old)]) for old in roots}, last


def _without_caches(holder: Holder, snapshot: Snapshot, now: Contents) -> Contents:
    """Leave out the attributes that appeared only because something was computed or imported on first use."""
    then = snapshot.holders[holder]
    if library_state.is_cache(holder):
        return then
    if not isinstance(holder, holders.Attributes) or len(now.keys) <= len(then.keys):
        return now

    def is_cache(key: str, value: object) -> bool:
        if barrier.was_stored(holder.instance, key, snapshot.started):
            return False
        if holder.is_cache(key) or isinstance(value, ModuleType) or key.startswith("_autograph_lite"):
            return True
        return key.startswith("_") and _library_names(type(holder.instance), key) and not backend_within(value)

    kept = {key: value for key, value in now.as_dict().items() if key in then.keys or not is_cache(key, value)}
    return Contents(list(kept), list(kept.values()))


def _library_names(cls: type, name: str) -> bool:
    """Whether this is a library's class, and its own code names the attribute."""
    if is_user_code(cls.__module__, None, ()):
        return False
    members = [getattr(member, "fget", member) for base in cls.__mro__ for member in vars(base).values()]
    functions = [inspect.unwrap(member) for member in members if type(member) is FunctionType]
    codes = [function.__code__ for function in functions if type(function) is FunctionType]
    return any(name in facts_about(code).names or name in code.co_consts for code in codes)
