"""Taking back what some code has done, although it was not traced into a graph of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.runtime.context import current_region, state
from autograph_lite.runtime.heap import barrier, library_state, merged_containers, rollback
from autograph_lite.runtime.heap.holders import Attributes
from autograph_lite.runtime.heap.snapshot import Snapshot


class Mark:
    """A point to go back to. The operations since then stay in the graph, unused, so they must have had no effects."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self._backend = backend = tracing_backend()
        self._region, self._snapshot = current_region(backend), Snapshot(roots)
        self._failure, self._writes, self._known = self._region.failure, len(self._region.superseded), state.known
        self._effects, self._impure_calls = self._effects_so_far(), state.impure_calls

    def _effects_so_far(self) -> object:
        in_place = self._backend.changes_in_place([array for array, _ in self._snapshot.arrays])
        return state.effects, in_place, len(state.widened), len(self._region.outer_failures)

    def __enter__(self) -> Mark:
        self._outer, state.logs_writes = state.logs_writes, self._region
        return self

    def __exit__(self, *error: object) -> None:
        state.logs_writes = self._outer

    def can_rewind(self, has_no_effects: bool = False) -> bool:
        """Pure unconverted code is trusted only if the caller knows that the graph `has_no_effects` since the mark."""
        snapshot = self._snapshot
        if snapshot.buffers.large or state.scopes or self._effects != self._effects_so_far():
            return False
        if not has_no_effects:
            return not barrier.was_suspended(snapshot.started)
        changes = snapshot.changes()
        # A new attribute may be a cache, which the loop would fill afresh in each iteration.
        fills = any(isinstance(h, Attributes) and now.keys != snapshot.holders[h].keys for h, now in changes.items())
        is_impure = state.impure_calls != self._impure_calls
        return not (is_impure or fills or snapshot.changed_buffers() or library_state.undroppable(changes))

    def rewind(self) -> None:
        region = self._region
        undone = rollback.undo(region.superseded[self._writes :], self._snapshot, None)
        del region.superseded[self._writes :]
        merged_containers.accept()
        region.failure, state.known = self._failure, self._known
        if undone.problem:
            raise undone.problem
