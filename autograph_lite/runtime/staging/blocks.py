"""Tracing a piece of the user's code once, and leaving Python as if it had not run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import AutoGraphError
from autograph_lite.frameworks.backend import ArrayType, Backend, Graph
from autograph_lite.runtime.context import (
    Cure,
    Failure,
    Region,
    Retry,
    cure_for,
    current_region,
    entered,
    request_unrolling,
    staged_depth,
    state,
)
from autograph_lite.runtime.heap import lasting, library_state, merged_containers, rollback
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot, changed_keys
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, diagnosis
from autograph_lite.runtime.staging.handlers import refuse_if_caught
from autograph_lite.runtime.staging.scopes import Scope
from autograph_lite.runtime.values import knowledge
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.trees import Tree, traced_leaves

_DEEPEST = 40
_FRAMES_OF_A_TRACE = 120
SETTLE: list[Callable[[Scope, Any], Any]] = []  # `settling.py` puts its function here.


def _nothing(inputs: list[Any]) -> list[Any]:
    return []


class Block:
    """What one trace of a branch or an iteration did."""

    def __init__(self) -> None:
        self.value: Any = None
        self.changes: dict[Holder, Contents] = {}
        self.written: dict[int, tuple[Any, Any]] = {}  # The older arrays that it wrote, each with its last contents.
        self.overwritten: dict[int, Any] = {}  # Every array that a write superseded, old or new.
        self.has_effects = False  # Whether its graph does more than compute results, as a print does.
        self.uses_condition = False  # Whether its graph reads the condition under which it runs.
        self.failure = Failure()
        self.known: knowledge.Known = state.known  # What holds at its end.
        self.error: BaseException | None = None  # Set if it always raises.
        self.has_value = True
        self.graph: Graph = _nothing
        self.successors: dict[int, Any] = {}  # For each older array, what stood in its place at the end.
        self.outputs: dict[int, tuple[int, Any]] = {}  # The traced values that the graph returns, and their positions.

    @property
    def is_traced(self) -> bool:
        """False for the missing arm of an `if`."""
        return self.graph is not _nothing

    @property
    def leaves_state(self) -> bool:
        """Whether anything reads what it has changed. After an exception only a handler would."""
        return self.error is None or bool(self.failure.errors)

    def take(self, undone: rollback.Undone) -> None:
        self.value, self.written, self.changes = undone.value, undone.written, undone.changes
        self.overwritten, self.successors = undone.overwritten, undone.successors

    @contextlib.contextmanager
    def applied(self, snapshot: Snapshot) -> Iterator[None]:
        """For a while, put the program's state as this block left it."""
        for holder, contents in self.changes.items():
            holder.restore(contents)
        try:
            with knowledge.knowing(self.known):
                yield
        finally:
            snapshot.roll_back(self.changes)

    def tree(self, value: object) -> Tree:
        return Tree(value, self.successors)

    def trees_at(self, snapshot: Snapshot, slots: Iterable[Slot]) -> list[Tree]:
        """What it left in these slots, taken apart as it was then."""
        with self.applied(snapshot):
            return [self.tree(slot.holder.get(slot.key)) for slot in slots]

    def current(self, value: object) -> Any:
        return self.successors.get(id(value), value)

    def is_inner(self, value: object) -> bool:
        """Whether `value` exists only inside the graph."""
        return id(value) in self.outputs

    def resolve(self, value: object, results: list[Any]) -> Any:
        """`value` as it is known once the graph has been emitted and has given `results`."""
        output = self.outputs.get(id(value))
        return value if output is None else results[output[0]]


def trace_block(
    backend: Backend,
    snapshot: Snapshot,
    body: Callable[[list[Any]], Any],
    inputs: list[ArrayType],
    condition: Callable[[list[Any]], tuple[Any, bool]],
    ignored: Container[Holder] = (),
    *,
    implies_path: bool = False,
    choice: tuple[object, int] | None = None,
) -> Block:
    """Trace `body`. It runs where `condition`, a function of its inputs, has the given truth.

    `implies_path` says that the condition holds only on the path that leads here, so that it is guard enough.
    """
    parent, block, outer_trace = current_region(backend), Block(), backend.current_trace()
    if (depth := staged_depth()) >= _DEEPEST or (depth and _is_stack_nearly_full()):
        raise _too_deep(depth)

    def run(placeholders: list[Any]) -> list[Any]:
        guard = (True, True) if backend.stops_at_checks else condition(placeholders)
        region = Region(backend, None if implies_path else parent, *guard, is_root=False)
        region.is_old, region.choice = snapshot.is_old, choice
        region.outer = parent
        value = None
        with entered(region), snapshot.watching(), library_state.lent(snapshot.described, outer_trace, region.trace):
            try:
                value = _in_scope(lambda: _run(lambda: body(placeholders), region, block), region, snapshot)
                block.known = state.known
                merged_containers.verify()
            finally:
                undone = rollback.undo(region.superseded, snapshot, value)
                merged_containers.accept()
                if undone.problem and cure_for(undone.problem) is Cure.NONE:
                    raise undone.problem  # In place of any other exception, after which the planner would try again.
        if undone.problem:
            raise undone.problem
        block.take(undone)
        block.has_value = block.error is None
        block.failure, block.uses_condition = region.failure, region.is_guard
        block.changes = {holder: now for holder, now in undone.changes.items() if holder not in ignored}
        library_state.note_static_changes(snapshot.holders, block.changes)
        lasting.note_changes(snapshot.holders, block.changes, is_arm=choice is not None)
        return _outputs(backend, snapshot, block, region, outer_trace)

    merged_containers.verify()
    block.graph = backend.trace(run, inputs)
    block.has_effects = backend.has_effects(block.graph)
    return block


def _too_deep(depth: int) -> Exception:
    error = refusal(
        f"Staged branches and loops nest more than {depth} deep",
        "Write the recursion as a loop. In emitted source, a function cannot recurse on a traced value.",
    )
    vars(error)["_is_too_deep"] = True
    return error


def is_too_deep(error: BaseException) -> bool:
    return "_is_too_deep" in vars(error)


def _is_stack_nearly_full() -> bool:
    """Calls through C count towards the limit too, and have no frames, so the only way to know is to try."""

    def descend(frames: int) -> bool:
        return frames > 0 and descend(frames - 1)

    try:
        return descend(_FRAMES_OF_A_TRACE)
    except RecursionError:
        return True


def _in_scope(run: Callable[[], Any], region: Region, snapshot: Snapshot) -> Any:
    if not any(scope.handlers for scope in state.scopes):
        return run()
    scope = Scope(lambda: [*snapshot.owners(), *snapshot.roots], region=region)
    state.scopes.append(scope)
    try:
        return SETTLE[0](scope, run())
    finally:
        state.scopes.remove(scope)


def _run(body: Callable[[], Any], region: Region, block: Block) -> Any:
    try:
        return body()
    except diagnosis.AlwaysFails as failure:
        block.error = failure.__cause__
    except (Retry, AutoGraphError):
        raise
    except Exception as error:
        if explanation := diagnosis.explained(error):
            raise explanation from error
        if isinstance(error, OverflowError):  # The graph's integers may be at fault, and not Python's.
            request_unrolling()
        if not diagnosis.can_become_check(error):
            refuse_if_caught(error)  # The handler would run on every path.
            raise
        checks.record(region, checks.failure_of(region.backend, error))
        block.error = error
    return None


def _outputs(backend: Backend, snapshot: Snapshot, block: Block, region: Region, outer_trace: Hashable) -> list[Any]:
    roots: list[Any] = [block.failure.code, list(block.failure.shown.values()), list(block.failure.errors.values())]
    if block.leaves_state:
        roots += [block.value, list(block.successors.values()), *(now.values for now in block.changes.values())]
    made = Heap(((root, "") for root in roots), snapshot.seen)
    library_state.move(made.described, region.trace, outer_trace)  # They may outlive this trace.
    traced = [array for array, _ in made.arrays if backend.is_traced(array)]
    traced += [leaf for leaf in traced_leaves(list(block.failure.errors.values())) if not snapshot.is_old(leaf)]
    traced += [array for part in filter(None, map(integer_part, traced)) for array in part]
    if state.merged and region.choice:
        traced += merged_containers.choosers_in(region, lambda value: id(value) in made.seen)
    traced = list({id(array): array for array in traced}.values())
    block.outputs = {id(array): (position, array) for position, array in enumerate(traced)}
    return traced


def changed_slots(holder: Holder, then: Contents, now: Contents) -> list[Slot]:
    return [Slot(holder, key) for key in changed_keys(then, now)]
