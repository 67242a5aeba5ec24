"""Staging a branch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.context import current_region
from autograph_lite.runtime.heap import array_writes, holders, merged_containers
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot, spell
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, journal
from autograph_lite.runtime.staging.blocks import Outcome, capture, changed_slots
from autograph_lite.runtime.staging.diagnosis import AlwaysFails
from autograph_lite.runtime.staging.merging import Merge, Plan
from autograph_lite.runtime.staging.resizing import resized
from autograph_lite.runtime.values.mismatches import BRANCHES
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import UNBOUND

Arm = Callable[[], Any] | None


def stage_if(
    backend: Backend,
    predicate: Any,
    if_true: Arm,
    if_false: Arm,
    *,
    dead: Sequence[Iterable[str]] = ((), ()),
    closures: Iterable[Any] = (),
    in_test: bool = False,
) -> Any:
    """The graph's ``if_true() if predicate else if_false()``, with all that either does to the program's state.

    `dead` names, for each arm, the variables that nothing reads after it. They are variables of the arms, or of the
    user's `closures` if the arms are the runtime's own.
    """
    snapshot = Snapshot([*closures, *filter(None, (if_true, if_false))])
    unread = [{slot.holder for slot in snapshot.variables_named(names)} for names in dead]

    def trace(arm: Arm, holds: bool) -> Outcome:
        if arm is None:
            return Outcome()
        return capture(backend, snapshot, lambda _: arm(), [], lambda _: (predicate, holds), unread[not holds])

    arms = trace(if_true, True), trace(if_false, False)
    return _Join(backend, predicate, snapshot, arms, unread).emit(in_test)


class _Join:
    """The meeting of the two arms."""

    def __init__(
        self, backend: Backend, predicate: Any, snapshot: Snapshot, arms: tuple[Outcome, Outcome], unread: list[Any]
    ) -> None:
        self._backend, self._snapshot, self._arms, self._unread = backend, snapshot, arms, unread
        self._predicate, self._merge = predicate, Merge(backend, predicate, arms)
        self._alive = [side for side in (0, 1) if arms[side].error is None]

    def emit(self, in_test: bool) -> Any:
        merge, arms = self._merge, self._arms
        shapes, slots = self._changed_slots()
        trees = [self._trees(side, slots) for side in (0, 1)]
        values = {slot: self._plan([found.get(slot) for found in trees], slot) for slot in slots}
        value = self._plan([found.get(None) for found in trees], None)
        arrays = self._plan_writes()
        failure = self._plan_failure()
        shown = self._plan_shown()
        merge.emit(has_effects=any(arm.has_effects for arm in arms), in_test=in_test)

        for holder, contents in shapes.items():
            holder.restore(contents)
        for slot, plan in values.items():
            slot.holder.put(slot.key, plan())
        result = [value()]
        journal.branch_staged(self._predicate, lambda: self._state(slots, result[0], arrays))
        spared = set(map(id, merge.results))
        for array, plan in arrays:
            array_writes.write(array, plan(), holding=result, spared=spared)
        merged_containers.record(merge.copies, holding=result)
        region = current_region(self._backend)
        checks.record(region, failure(), {code: [plan() for plan in plans] for code, plans in shown.items()})
        if not self._alive:
            error: Any = arms[0].error
            if region.is_root:
                raise error
            raise AlwaysFails from error
        return result[0]

    def _state(self, slots: list[Slot], result: Any, arrays: list[tuple[Any, Plan]]) -> Iterator[tuple[str, ArrayType]]:
        """What comes out of the conditional, for a report."""
        routes = {id(array): route for array, route in self._snapshot.arrays}
        values = [("its value", result), *((slot.label(), slot.holder.get(slot.key)) for slot in slots)]
        values += [(spell(routes.get(id(array), "an array")), plan()) for array, plan in arrays]
        merged = set(map(id, (self._predicate, *self._merge.results)))
        for name, value in values:
            for label, leaf in Tree(value).labelled(name):
                if id(leaf) in merged:
                    yield label, self._backend.type_of(leaf)

    def _changed_slots(self) -> tuple[dict[Holder, Contents], list[Slot]]:
        """The new keys of the containers that both arms resized alike, and the slots to merge."""
        shapes: dict[Holder, Contents] = {}
        slots: dict[Slot, None] = {}
        for holder in {holder: None for side in self._alive for holder in self._arms[side].changes}:
            then = self._snapshot.holders[holder]
            ends = [self._arms[side].changes.get(holder, then) for side in self._alive]
            if not holder.has_names and ends[0].keys != ends[-1].keys:
                raise resized(holder, ends[0], ends[-1], BRANCHES)
            changed = [slot for now in ends for slot in changed_slots(holder, then, now)]
            if not holder.has_names and ends[0].keys != then.keys:
                shapes[holder] = ends[0]
                changed = [slot for slot in changed if slot.key in ends[0].keys]
            slots.update(dict.fromkeys(changed))
        return shapes, list(slots)

    def _trees(self, side: int, slots: list[Slot]) -> dict[Slot | None, Tree]:
        """The slots that are read after this arm, and its result, each taken apart as the arm left it."""
        arm = self._arms[side]
        if side not in self._alive:
            return {}
        for holder, contents in arm.changes.items():
            holder.restore(contents)
        try:
            read = [slot for slot in slots if slot.holder not in self._unread[side]]
            return {None: Tree(arm.value), **{slot: Tree(slot.holder.get(slot.key)) for slot in read}}
        finally:
            self._snapshot.roll_back(arm.changes)

    def _plan(self, trees: list[Tree | None], slot: Slot | None) -> Plan:
        a, b = trees
        if a and b and slot and isinstance(slot.holder, holders.Variable):
            # A read of a variable that may be unbound checks a flag of its own, so any value will do there.
            a, b = (None if a.value is UNBOUND else a), (None if b.value is UNBOUND else b)
        if a and b:
            return self._merge.both(a, b, _label(slot))
        tree = a or b
        if tree is None:
            return lambda: UNBOUND if slot else None
        return self._merge.only(tree.value, 0 if a else 1, self._snapshot.seen)

    def _plan_writes(self) -> list[tuple[Any, Plan]]:
        originals = {key: array for side in self._alive for key, (array, _) in self._arms[side].written.items()}
        routes = {id(array): route for array, route in self._snapshot.arrays} if originals else {}
        plans = []
        for key, array in originals.items():
            ends = [self._arms[side].current(array) for side in self._alive]
            if len(ends) == 2:
                plans.append((array, self._merge.numbers(ends[0], ends[1], spell(routes.get(key, "an array")))))
            else:
                plans.append((array, self._merge.only(ends[0], self._alive[0], self._snapshot.seen)))
        return plans

    def _plan_failure(self) -> Plan:
        first, second = (arm.failure for arm in self._arms)
        if type(first) is int and type(second) is int and first != second:  # So an `assert` needs no conditional.
            return lambda: self._backend.apply("where", self._predicate, first, second)
        return self._merge.numbers(first, second, "the failure")

    def _plan_shown(self) -> dict[int, list[Plan]]:
        first, second = (arm.shown for arm in self._arms)
        plans = {}
        for code in {**first, **second}:
            if code in first and code in second:
                pairs = zip(first[code], second[code], strict=True)
                plans[code] = [self._merge.numbers(a, b, "the message") for a, b in pairs]
            else:
                side = int(code in second)
                plans[code] = [self._merge.only(value, side, ()) for value in self._arms[side].shown[code]]
        return plans


def _label(slot: Slot | None) -> str:
    if slot is None:
        return "the expression"
    label = slot.label()
    return "the returned value" if label.rstrip("_0123456789") == "return_value" else label
