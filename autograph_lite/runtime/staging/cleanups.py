"""A `finally` block, or a manager's exit, runs although a check in its body has failed, so the failure waits."""

from __future__ import annotations

import sys
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends
from autograph_lite.runtime.context import Failure, current_region, staged_region, state
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, diagnosis
from autograph_lite.runtime.staging.scopes import Scope
from autograph_lite.runtime.staging.settling import settle


class Cleanup:
    """Made just before a body, and entered around the code that cleans up. `reads` leads to what that code reads."""

    def __init__(self, reads: Any, prints: bool = True) -> None:
        self._reads = reads
        self._at_raises: list[Snapshot] = []
        self._raised: Failure | None = None  # What was pending when the block began.
        self._sees_later_state = False
        self._scope: Scope | None = None
        if not (state.depth and (prints or any(scope.handlers for scope in state.scopes))):
            return
        region = staged_region()
        if backend := region.backend if region else next((each for each in active_backends() if each.tracing()), None):
            self._scope = Scope(lambda: [reads])
            state.scopes.append(self._scope)
            if prints and not backend.stops_at_checks:
                self._scope.open(current_region(backend))
                state.cleanups.append(self)

    def note_raise(self) -> None:
        if self._raised is None:
            self._at_raises.append(Snapshot([self._reads]))

    def __enter__(self) -> None:
        self.begin(sys.exception())

    def begin(self, error: BaseException | None) -> None:
        self._sees_later_state = any(snapshot.changes() for snapshot in self._at_raises)
        if (scope := self._scope) and scope.region:
            if error is None or not diagnosis.is_ours_to_report(error) or isinstance(error, diagnosis.AlwaysFails):
                settle(scope)
            self._raised, scope.region.failure = scope.region.failure, Failure()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if (scope := self._scope) is None:
            return
        if self in state.cleanups:
            state.cleanups.remove(self)
        try:
            if scope.region and not (error and diagnosis.is_ours_to_report(error)):
                settle(scope)
        finally:
            state.scopes.remove(scope)
            own = scope.close() if scope.region else Failure()
        if scope.region:  # As in Python, an exception of the block's own replaces the pending one.
            checks.record(scope.region, checks.earliest(scope.region.backend, own, self._raised or Failure()))


def refuse_misleading_print() -> None:
    """A graph runs on after a failure, so the block sees the state at the end of the `try`, and not at the raise."""
    if any(cleanup._sees_later_state for cleanup in state.cleanups):
        raise refusal(
            "This `finally` block prints, and what it reads is changed after a line that may raise",
            "Print only what the `try` does not change, or print after the `try`.",
        )
