"""Staging a branch."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend, Extended, Graph
from autograph_lite.frameworks.target import Summary
from autograph_lite.runtime.context import Condition, Failure, current_region, restarting, state
from autograph_lite.runtime.heap import array_writes, holders, lasting, merged_containers
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot, spell
from autograph_lite.runtime.heap.reachability import Heap, replaced
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.optimiser import policy
from autograph_lite.runtime.staging import checks, journal, records, tables
from autograph_lite.runtime.staging.blocks import Block, changed_slots, trace_block
from autograph_lite.runtime.staging.diagnosis import AlwaysFails
from autograph_lite.runtime.staging.merging import Merge, Merged
from autograph_lite.runtime.staging.resizing import resized
from autograph_lite.runtime.values import knowledge
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.gathering import Noted, all_refusals
from autograph_lite.runtime.values.mismatches import BRANCHES
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_numeric
from autograph_lite.runtime.values.unusable import UNBOUND

Arm = Callable[[], Any] | None
_Later = Callable[[], Any]  # Makes a value, once the conditional has been emitted.


def stage_if(
    backend: Backend,
    predicate: Condition,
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
    roots = [*closures, *filter(None, (if_true, if_false))]

    state.last_branch = (backend,)

    def stage() -> Any:
        snapshot, choice = Snapshot(roots), object()
        unread = [{slot.holder for slot in snapshot.variables_named(names)} for names in dead]

        def trace(arm: Arm, holds: bool) -> Block:
            with knowledge.knowing(knowledge.assumed(state.known, predicate, [holds])):
                if arm is None:
                    return Block()
                side = int(not holds)
                return trace_block(
                    backend,
                    snapshot,
                    lambda _: arm(),
                    [],
                    lambda _: (predicate, holds),
                    unread[side],
                    choice=(choice, side),
                )

        arms = trace(if_true, True), trace(if_false, False)
        if state.axes and any(arm.error is not None for arm in arms) and tables.decides(predicate):
            state.axes[-1].raises = True
        lasting.note_set_by_both(snapshot.holders, *(arm.changes for arm in arms))
        return Branch(backend, predicate, snapshot, arms, unread, choice).emit(in_test)

    return restarting(stage, roots)


class Branch:
    """Two traced arms, and the merging of what they leave."""

    def __init__(
        self,
        backend: Backend,
        predicate: Condition,
        snapshot: Snapshot,
        arms: tuple[Block, Block],
        unread: list[set[Holder]],
        choice: object,
    ) -> None:
        self._backend, self._snapshot, self._arms, self._unread = backend, snapshot, arms, unread
        self._predicate = predicate
        self._merge = Merge(
            backend, predicate, BRANCHES, lambda value: any(arm.is_inner(value) for arm in arms), choice
        )
        self._alive = [side for side in (0, 1) if arms[side].leaves_state]

    def emit(self, in_test: bool) -> Any:
        merge, arms = self._merge, self._arms
        with all_refusals() as noted:
            resizings, slots = self._changed_slots(noted)
            trees = [self._trees(side, slots) for side in (0, 1)]
            while merge.widens and records.adopt(_differing(*trees), self._snapshot.is_old):
                trees = [self._trees(side, slots) for side in (0, 1)]
            merged_slots = noted.map(lambda slot: self._merged([found.get(slot) for found in trees], slot), slots)
            value = self._merged([found.get(None) for found in trees], None)
            arrays = self._merged_writes()
        failure = self._merged_failure()
        emitted = ""
        if merge.outputs or any(arm.has_effects for arm in arms):
            results, emitted = self._choose(in_test)
            merge.finish(results, {side: arms[side].known for side in self._alive})
        going_on = [arm for arm in arms if arm.error is None]
        if len(going_on) == 1:
            state.known = going_on[0].known

        for holder, contents in resizings.items():
            holder.restore(contents)
        for slot, make in zip(slots, merged_slots, strict=True):
            slot.holder.put(slot.key, make())
        result = [value()]
        journal.branch_staged(self._predicate, lambda: self._state(slots, result[0], arrays), emitted)
        spared = set(map(id, merge.results()))
        for array, merged in arrays:
            array_writes.write(array, merge.value(merged), holding=result, spared=spared)
        merged_containers.accept()
        region = current_region(self._backend)
        checks.record(region, failure())
        if not going_on:
            error: Any = arms[0].error
            if region.is_root and not region.failure.errors:
                raise error
            raise AlwaysFails from error
        return result[0]

    def _choose(self, in_test: bool) -> tuple[list[Any], str]:
        """Emit the choice between the arms. Also says how, for a report."""
        backend, target, reason = self._backend, self._backend.target, ""
        graphs = self._predicate, self._graph(0), self._graph(1)
        if state.stand_ins and not in_test and (results := backend.predicated(*graphs, self._spare_rows())) is not None:
            return results, "both arms run, in place"
        if target:
            first, second = (target.summarise(arm.graph) if arm.is_traced else Summary() for arm in self._arms)
            types = [of for position in self._merge.outputs.values() for of in position.form.types(backend)]
            written = [new for arm in self._arms if state.loops for _, new in arm.written.values()]
            written = [backend.type_of(array) for array in written if backend.is_array(array)]
            reason = policy.against_select(
                target.device(), first.plus(second), types, written, target.conditional_factor()
            )
            if not reason and (results := target.select(*graphs)) is not None:
                return results, "a select"
        return backend.cond(*graphs, in_test=in_test), reason and f"not a select, since {reason}"

    def _spare_rows(self) -> list[tuple[Any, Any]]:
        """Of the containers that an arm has changed. Two that share a column may differ in length."""
        held = (
            value for arm in self._arms for holder in arm.changes for value in self._snapshot.holders[holder].values
        )
        rows = [
            row
            for value in {id(each): each for each in held if is_stand_in(each)}.values()
            for row in value.staged_spare_rows()
        ]
        counts = collections.Counter(id(array) for array, _ in rows)
        return [(array, position) for array, position in rows if counts[id(array)] == 1 and position is not None]

    def _graph(self, side: int) -> Graph:
        arm = self._arms[side]

        def run(_: list[Any]) -> list[Any]:
            results = arm.graph([])
            return self._merge.operands(side, lambda value: arm.resolve(value, results))

        return Extended(run, arm.graph)

    def _state(
        self, slots: list[Slot], result: object, arrays: list[tuple[Any, Merged]]
    ) -> Iterator[tuple[str, ArrayType]]:
        """What comes out of the conditional, for a report."""
        values = [("its value", result), *((slot.label(), slot.holder.get(slot.key)) for slot in slots)]
        values += [(merged.place.label, self._merge.value(merged)) for _, merged in arrays]
        chosen = set(map(id, (self._predicate, *self._merge.results())))
        for name, value in values:
            for label, leaf in Tree(value).labelled(name):
                if id(leaf) in chosen:
                    yield label, self._backend.type_of(leaf)

    def _changed_slots(self, noted: Noted) -> tuple[dict[Holder, Contents], list[Slot]]:
        """The new keys of the containers that both arms resized alike, and the slots to merge."""
        resizings: dict[Holder, Contents] = {}
        slots: dict[Slot, None] = {}
        for holder in {holder: None for side in self._alive for holder in self._arms[side].changes}:
            then = self._snapshot.holders[holder]
            ends = [self._arms[side].changes.get(holder, then) for side in self._alive]
            if not holder.has_names and ends[0].keys != ends[-1].keys:
                with noted:
                    raise resized(self._backend, holder, ends[0], ends[-1], BRANCHES, self._merge.widens)
                continue
            changed = [slot for now in ends for slot in changed_slots(holder, then, now)]
            if not holder.has_names and ends[0].keys != then.keys:
                resizings[holder] = ends[0]
                changed = [slot for slot in changed if slot.key in ends[0].keys]
            slots.update(dict.fromkeys(changed))
        return resizings, list(slots)

    def _trees(self, side: int, slots: list[Slot]) -> dict[Slot | None, Tree]:
        """The slots that are read after this arm, and its result, each taken apart as the arm left it."""
        arm = self._arms[side]
        if side not in self._alive:
            return {}
        with arm.applied(self._snapshot):
            read = [slot for slot in slots if slot.holder not in self._unread[side]]
            found: dict[Slot | None, Tree] = {slot: arm.tree(slot.holder.get(slot.key)) for slot in read}
            return {None: arm.tree(arm.value), **found} if arm.has_value else found

    def _merged(self, trees: list[Tree | None], slot: Slot | None) -> _Later:
        a, b = trees
        if a and b and slot and isinstance(slot.holder, holders.Variable):
            # A read of a variable that may be unbound checks a flag of its own, so any value will do there.
            a, b = (None if a.value is UNBOUND else a), (None if b.value is UNBOUND else b)
        if a and b:
            may_be_absent = slot is None or slot.holder.may_lack_keys
            widens = may_be_absent or not (a.value is UNBOUND or b.value is UNBOUND)
            merged = self._merge.add([a, b], slot.label() if slot else "the expression", widens=widens)
            hoisted = [self._from_one_arm(leaf, side) for side in (0, 1) for leaf in self._made_objects(trees[side])]
            return lambda: ([hoist() for hoist in hoisted], self._merge.value(merged))[1]
        tree = a or b
        if tree is None:
            return lambda: UNBOUND if slot else None
        return self._from_one_arm(tree.value, 0 if a else 1)

    def _made_objects(self, tree: Tree | None) -> list[object]:
        """The alternatives that an arm has made and that keep their identity, such as a closure."""
        leaves = tree.leaves() if tree and state.stand_ins else ()
        return [leaf for leaf in leaves if not (is_numeric(leaf) or leaf is None or self._snapshot.is_old(leaf))]

    def _from_one_arm(self, value: object, side: int) -> _Later:
        """Where nothing reads the other arm's value, this one's objects are kept, and only their arrays replaced."""
        made = Heap([(value, "")], self._snapshot.seen)
        inner = [array for array, _ in made.arrays if self._arms[side].is_inner(array)]
        merged = {id(a): self._merge.add([Tree(a if s == side else UNUSED) for s in (0, 1)], "it") for a in inner}

        def make() -> Any:
            successors = {key: self._merge.value(each) for key, each in merged.items()}
            made.replace(successors)
            return replaced(value, successors)

        return make

    def _merged_writes(self) -> list[tuple[Any, Merged]]:
        originals = {key: array for side in self._alive for key, (array, _) in self._arms[side].written.items()}
        routes = {id(array): route for array, route in self._snapshot.arrays} if originals else {}
        found = []
        for key, array in originals.items():
            ends = [Tree(arm.current(array) if arm.leaves_state else UNUSED) for arm in self._arms]
            found.append((array, self._merge.add(ends, spell(routes.get(key, "an array")))))
        return found

    def _merged_failure(self) -> _Later:
        if not any(arm.failure.is_possible for arm in self._arms):
            return Failure
        first, second = checks.aligned(*(arm.failure for arm in self._arms))
        if type(first.code) is not int or type(second.code) is not int or first.code == second.code:
            merged = self._merge.add([Tree(first), Tree(second)], "")
            return lambda: self._merge.value(merged)
        # Two constant codes are selected outside, so that an `assert` needs no conditional.
        shown = self._merge.add([Tree(first[1:]), Tree(second[1:])], "")
        codes = first.code, second.code
        return lambda: Failure(self._backend.apply("where", self._predicate, *codes), *self._merge.value(shown))


def _differing(first: dict[Slot | None, Tree], second: dict[Slot | None, Tree]) -> Iterator[Tree]:
    for key in first.keys() & second.keys():
        if first[key].value is not UNBOUND is not second[key].value:
            yield from (first[key], second[key])
