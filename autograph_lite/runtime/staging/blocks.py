"""Tracing a piece of the user's code once, and leaving Python as if it had not run."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import ArrayType, Backend, Graph
from autograph_lite.runtime.context import Region, current_region, entered, prefer_unrolling, state
from autograph_lite.runtime.heap import merged_containers, rollback
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, diagnosis
from autograph_lite.runtime.values.unusable import UNBOUND

_DEEPEST = 40


class Outcome:
    """What one trace of a branch or an iteration did."""

    def __init__(self) -> None:
        self.value: Any = None
        self.changes: dict[Holder, Contents] = {}
        self.written: dict[int, tuple[Any, Any]] = {}  # The older arrays that it wrote, each with its last contents.
        self.overwritten: dict[int, Any] = {}  # Every array that a write superseded, old or new.
        self.has_effects = False  # Whether its graph does more than compute results, as a print does.
        self.uses_condition = False  # Whether its graph reads the condition under which it runs.
        self.failure: Any = 0
        self.shown: dict[int, list[Any]] = {}
        self.error: BaseException | None = None  # Set if it always raises, so that nothing else here matters.
        self.graph: Graph = lambda inputs: []
        self.successors: dict[int, Any] = {}  # For each older array, what stood in its place at the end.
        self.outputs: dict[int, tuple[int, Any]] = {}  # The traced values that the graph returns, and their positions.

    @property
    def can_fail(self) -> bool:
        return type(self.failure) is not int or bool(self.failure)

    def current(self, value: Any) -> Any:
        return self.successors.get(id(value), value)

    def is_inner(self, value: Any) -> bool:
        """Whether `value` exists only inside the graph."""
        return id(value) in self.outputs

    def resolve(self, value: Any, results: list[Any]) -> Any:
        """`value` as it is known once the graph has been emitted and has given `results`."""
        output = self.outputs.get(id(value))
        return value if output is None else results[output[0]]


def capture(
    backend: Backend,
    snapshot: Snapshot,
    body: Callable[[list[Any]], Any],
    inputs: list[ArrayType],
    condition: Callable[[list[Any]], tuple[Any, bool]],
    ignored: Container[Holder] = (),
) -> Outcome:
    """Trace `body`. It runs where `condition`, a function of its inputs, has the given truth."""
    parent, outcome = current_region(backend), Outcome()
    if sum(not region.is_root for region in state.regions) >= _DEEPEST:
        raise refusal(
            f"Staged branches and loops nest more than {_DEEPEST} deep, as when a function recurses on a traced value",
            "Write the recursion as a loop.",
        )

    def run(placeholders: list[Any]) -> list[Any]:
        guard = (True, True) if backend.stops_at_checks else condition(placeholders)
        region = Region(backend, parent, *guard, is_root=False)
        region.is_old = snapshot.is_old
        value = None
        with entered(region), snapshot.watching():
            try:
                value = _run(lambda: body(placeholders), region, outcome)
                merged_containers.verify()
            finally:
                undone = rollback.undo(region, snapshot, value)
                merged_containers.accept()
        if undone.problem:
            raise undone.problem
        outcome.value, outcome.written = undone.value, undone.written
        outcome.overwritten, outcome.successors = undone.overwritten, undone.successors
        outcome.failure, outcome.shown, outcome.uses_condition = region.failure, region.shown, region.is_guard
        outcome.changes = {holder: now for holder, now in undone.changes.items() if holder not in ignored}
        return _outputs(backend, snapshot, outcome)

    merged_containers.verify()
    outcome.graph = backend.trace(run, inputs)
    outcome.has_effects = backend.has_effects(outcome.graph)
    return outcome


def _run(body: Callable[[], Any], region: Region, outcome: Outcome) -> Any:
    try:
        return body()
    except diagnosis.AlwaysFails as failure:
        outcome.error = failure.__cause__
    except Exception as error:
        if explanation := diagnosis.explained(error):
            raise explanation from error
        if isinstance(error, OverflowError):  # The graph's integers may be at fault, and not Python's.
            prefer_unrolling()
        if not diagnosis.can_become_check(error):
            raise
        checks.record(region, *checks.failure_of(region.backend, error))
        outcome.error = error
    return None


def _outputs(backend: Backend, snapshot: Snapshot, outcome: Outcome) -> list[Any]:
    roots: list[Any] = [outcome.failure, list(outcome.shown.values())]
    if outcome.error is None:
        roots += [outcome.value, list(outcome.successors.values()), *(now.values for now in outcome.changes.values())]
    made = Heap(((root, "") for root in roots), snapshot.seen)
    traced = [array for array, _ in made.arrays if backend.is_traced(array)]
    outcome.outputs = {id(array): (position, array) for position, array in enumerate(traced)}
    return traced


def changed_slots(holder: Holder, then: Contents, now: Contents) -> list[Slot]:
    before, after = then.as_dict(), now.as_dict()
    return [Slot(holder, key) for key in {**before, **after} if before.get(key, UNBOUND) is not after.get(key, UNBOUND)]
