"""A graph runs on after an exception that a handler will catch, so the state at the raise is kept in a checkpoint.

Each branch, iteration, `try`, `finally` and `with` is a scope. Where it ends, `settling.py` puts back the state of
its checkpoints on the paths that have raised, and the failure is recorded in the scope around it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import active_backends
from autograph_lite.runtime.context import Condition, Failure, Region, staged_depth, state
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging.handlers import Catching


class Checkpoint(NamedTuple):
    region: Region
    has_failed: Condition
    snapshot: Snapshot
    writes: int  # How many arrays the region had superseded.
    changes_in_place: object  # Of the arrays that have no copy.
    copies: dict[int, tuple[Any, Any, object]]  # For each mutable scalar: itself, its contents, its changes so far.


class Scope:
    handlers: Catching | None = None  # Set for an attempt.

    def __init__(
        self, roots: Callable[[], Sequence[Any]], frame: FrameType | None = None, region: Region | None = None
    ) -> None:
        """All that the code in it can change is reached from `roots`, from `frame`'s globals or from an outer scope's.

        A branch or an iteration gives its `region`.
        """
        self._roots, self._frame, self._depth = roots, frame, staged_depth()
        self._traces = [(each, each.current_trace()) for each in active_backends() if each.tracing()]
        self.region = region  # Else set once its failures are kept apart from the earlier ones.
        self.known = state.known
        self.checkpoints: list[Checkpoint] = []

    def is_in(self, region: Region) -> bool:
        is_in_trace = any(backend is region.backend and trace == region.trace for backend, trace in self._traces)
        return is_in_trace and self._depth == region.depth

    def is_around(self, region: Region | None) -> bool:
        return region is not None and (self.is_in(region) or self.is_around(region.outer))

    def open(self, region: Region) -> None:
        if self.region is None:
            self.region = region
            region.outer_failures.append(region.failure)
            region.failure = Failure()

    def close(self) -> Failure:
        """What was raised in it."""
        assert self.region
        failure, self.region.failure = self.region.failure, self.region.outer_failures.pop()
        return failure


def open_in(region: Region) -> list[Scope]:
    """A failure that will be caught is about to be recorded. Returns the scopes of this region, outermost first."""
    scopes: list[Scope] = [scope for scope in state.scopes if scope.is_in(region)]
    for scope in scopes:
        scope.open(region)
    return scopes


def checkpoint(region: Region, scopes: list[Scope]) -> None:
    if not scopes or scopes[-1].region is not region or type(region.failure.code) is int:
        return
    snapshot = Snapshot(root for scope in scopes for root in scope._roots())
    for scope in scopes:
        if scope._frame:
            snapshot.add_globals_of(scope._frame)
    snapshot.buffers.checksum()
    backend = region.backend
    # Where a number is a mutable array, `total += x` changes it in place. Copying larger arrays would cost too much.
    mutable = (array for array, _ in snapshot.arrays if not backend.immutable_arrays and backend.is_traced(array))
    copies = {
        id(array): (array, backend.apply("copy", array), backend.changes_in_place([array]))
        for array in mutable
        if getattr(array, "shape", None) == ()
    }
    in_place = backend.changes_in_place([array for array, _ in snapshot.arrays if id(array) not in copies])
    has_failed = backend.apply("not_equal", region.failure.code, 0)
    scopes[-1].checkpoints.append(Checkpoint(region, has_failed, snapshot, len(region.superseded), in_place, copies))


def open_checkpoints() -> list[Checkpoint]:
    return [each for scope in state.scopes for each in scope.checkpoints]
