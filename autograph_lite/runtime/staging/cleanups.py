"""A `finally` block runs although a check in its `try` has failed, so that failure waits until the block has ended."""

from __future__ import annotations

from collections.abc import Callable

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends
from autograph_lite.runtime.context import Failure, current_region, staged_region, state
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks


class Cleanup:
    """Made just before a `try`, and entered around its `finally` block. `reads` names what that block reads."""

    def __init__(self, reads: Callable[[], object]) -> None:
        region = staged_region()
        backends = [region.backend] if region else [each for each in active_backends() if each.tracing()]
        self._regions = [current_region(each) for each in backends if state.depth and not each.stops_at_checks]
        self._reads = reads
        self._at_raises: list[Snapshot] = []
        self._raised: list[Failure] | None = None  # What was pending when the block began.
        self._sees_later_state = False
        for region in self._regions:
            region.outer_failures.append(region.failure)
            region.failure = Failure()
        if self._regions:
            state.cleanups.append(self)

    def note_raise(self) -> None:
        if self._raised is None:
            self._at_raises.append(Snapshot([self._reads]))

    def __enter__(self) -> None:
        self._raised = [region.failure for region in self._regions]
        self._sees_later_state = any(snapshot.changes() for snapshot in self._at_raises)
        for region in self._regions:
            region.failure = Failure()

    def __exit__(self, *error: object) -> None:
        if self._regions:
            state.cleanups.remove(self)
        for region, raised in zip(self._regions, self._raised or (), strict=True):
            # As in Python, an exception of the block's own replaces the pending one.
            failure = checks.earliest(region.backend, region.failure, raised)
            region.failure = region.outer_failures.pop()
            checks.record(region, failure)


def refuse_misleading_print() -> None:
    """A graph runs on after a failure, so the block sees the state at the end of the `try`, and not at the raise."""
    if any(cleanup._sees_later_state for cleanup in state.cleanups):
        raise refusal(
            "This `finally` block prints, and what it reads is changed after a line that may raise",
            "Print only what the `try` does not change, or print after the `try`.",
        )
