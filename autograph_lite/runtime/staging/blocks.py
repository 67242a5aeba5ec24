"""Tracing a piece of the user's code once, and leaving Python as if it had not run."""

from __future__ import annotations

from collections.abc import Callable, Container
from types import ModuleType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.policy import is_user_code
from autograph_lite.frameworks.backend import ArrayType, Backend, Graph
from autograph_lite.runtime.context import Region, current_region, entered, prefer_unrolling, state
from autograph_lite.runtime.heap import holders, merged_containers
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot
from autograph_lite.runtime.heap.reachability import Heap, live_heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, diagnosis
from autograph_lite.runtime.values.aliases import view_of
from autograph_lite.runtime.values.trees import backend_within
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
        result = [None]
        with entered(region):
            try:
                result[0] = _run(lambda: body(placeholders), region, outcome)
                merged_containers.verify()
            finally:
                problem = _undo(region, snapshot, outcome, result)
        if problem:
            raise problem
        outcome.failure, outcome.shown, outcome.uses_condition = region.failure, region.shown, region.is_guard
        outcome.changes = {holder: now for holder, now in outcome.changes.items() if holder not in ignored}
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


def _undo(region: Region, snapshot: Snapshot, outcome: Outcome, result: list[Any]) -> Exception | None:
    _undo_writes(region, snapshot, outcome, result)
    outcome.value = result[0]
    changes = snapshot.changes()
    snapshot.roll_back(changes)
    for holder, now in changes.items():
        if not (now := _without_caches(holder, snapshot.holders[holder], now)).is_same(snapshot.holders[holder]):
            outcome.changes[holder] = now
    buffers, problem = snapshot.roll_back_buffers()
    for array, contents in buffers:
        outcome.successors.setdefault(id(array), contents)
        outcome.written.setdefault(id(array), (array, contents))
    merged_containers.accept()
    return problem


def _undo_writes(region: Region, snapshot: Snapshot, outcome: Outcome, result: list[Any]) -> None:
    """Give the older arrays their places back, so that a write shows as a change of the array and not of its names."""
    first: dict[int, Any] = {}
    last: dict[int, Any] = {}
    for new, old, written in region.superseded:
        original = first.get(id(old), old)
        if snapshot.is_old(original) or snapshot.is_old(first.get(id(written), written)):
            first[id(new)], last[id(original)] = original, new
    outcome.overwritten = {id(old): old for _, old, _ in region.superseded}
    originals = {id(new): first[id(new)] for new in last.values()}
    if not originals:
        return
    live_heap(result, *(holder.owner for holder in snapshot.holders)).replace(originals)
    outcome.successors = last
    for original in originals.values():
        if snapshot.is_old(original) and not view_of(last[id(original)]):
            outcome.written[id(original)] = original, last[id(original)]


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
