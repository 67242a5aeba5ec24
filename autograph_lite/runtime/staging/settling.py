"""Putting back the state at a raise, on the paths that have raised."""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.heap import merged_containers, rollback
from autograph_lite.runtime.staging import blocks, resizing
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.branch import Branch
from autograph_lite.runtime.staging.scopes import Checkpoint, Scope


def settle(scope: Scope, value: Any = None) -> Any:
    """Returns `value`, the scope's result, with the arrays that have taken the place of its own."""
    while scope.checkpoints:
        _widen_resized(scope.checkpoints[-1])
        value = _restore(scope, scope.checkpoints.pop(), value)
        state.known = scope.known
    return value


def _widen_resized(checkpoint: Checkpoint) -> None:
    snapshot, backend = checkpoint.snapshot, checkpoint.region.backend
    for holder, now in snapshot.changes().items():
        if not holder.has_names and now.keys != (then := snapshot.holders[holder]).keys:
            resizing.widen(backend, holder.owner, None if isinstance(now.keys, range) else then.keys)
    for changed in snapshot.changed_buffers():
        if type(changed) is set:
            resizing.widen(backend, changed)


def _restore(scope: Scope, checkpoint: Checkpoint, value: Any) -> Any:
    region, has_failed, snapshot, writes, in_place, copies = checkpoint
    backend = region.backend
    for array, contents, changes in copies.values():
        if backend.changes_in_place([array]) != changes:
            backend.set_item(array, ..., backend.apply("where", has_failed, contents, array))
    if backend.changes_in_place([array for array, _ in snapshot.arrays if id(array) not in copies]) != in_place:
        cause = "An array is changed in place after a line that may raise, and a graph cannot undo that for the handler"
        raise advising(
            Cure.NONE, refusal(cause, "Write `x = x + y` in place of `x += y`, or change it after the `try`.")
        )
    merged_containers.verify()
    undone = rollback.undo(region.superseded[writes:], snapshot, value)
    del region.superseded[writes:]
    merged_containers.accept()
    if undone.problem:
        raise undone.problem
    failed, went_on = Block(), Block()
    failed.known, failed.has_value = scope.known, False
    went_on.take(undone)
    return Branch(backend, has_failed, snapshot, (failed, went_on), [set(), set()], object()).emit(False)


blocks.SETTLE.append(settle)
