"""Staging a loop: trace its body until the state that it carries stops changing type, then emit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.backend import ArrayType, Backend, require_loops
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import array_writes, holders, merged_containers
from autograph_lite.runtime.heap.holders import Holder, Slot, spell
from autograph_lite.runtime.heap.reachability import Heap, live_heap, replaced
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import appended_lists, journal
from autograph_lite.runtime.staging.appended_lists import Collector, StackedRows
from autograph_lite.runtime.staging.blocks import Outcome, capture, changed_slots
from autograph_lite.runtime.staging.carries import Aliasing, Carry, Leaf
from autograph_lite.runtime.staging.emit_loop import Emitted, Schedule, emit_loop
from autograph_lite.runtime.staging.loop_type_cache import LoopMemory
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.staging.merging import inherit, select
from autograph_lite.runtime.staging.resizing import resized
from autograph_lite.runtime.values import aliases, mismatches
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.mismatches import ITERATIONS
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import UNBOUND

_MOST_TRACES = 24


# Makes one iteration, given its index and its rows, and says whether to make another.
Iteration = Callable[[Any, list[Any]], Any]


def stage_loop(
    backend: Backend, iteration: Iteration, variables: Variables, schedule: Schedule, reads: Any = None
) -> Any:
    """Emit the loop, and leave its results in the program's state. Returns whether it wanted another iteration."""
    require_loops(backend)
    loop = _Loop(backend, iteration, variables, schedule, reads)
    for _ in range(_MOST_TRACES):
        with journal.trial(variables.closures) as trial:
            if not loop.trace():
                go = loop.emit()
                trial.keep(loop.state(), schedule.length, go is not True)
                return go
    raise refusal("The types of this loop's state change on every iteration", "Give each value one dtype and shape.")


class _Loop:
    def __init__(
        self, backend: Backend, iteration: Iteration, variables: Variables, schedule: Schedule, reads: Any
    ) -> None:
        self._backend, self._iteration, self._schedule = backend, iteration, schedule
        self._snapshot = snapshot = Snapshot([*variables.closures, reads])
        self._stop = snapshot.variable(variables.stop or "")
        carried = [slot for slot in snapshot.variables_named(variables.carried) if slot != self._stop]
        self._results = [slot for slot in snapshot.variables_named(variables.results) if slot not in carried]
        self._unread = {slot.holder for slot in (*snapshot.variables_named(variables.scratch), self._stop) if slot}
        self._unread -= {slot.holder for slot in self._results}
        self._slots: dict[Slot, Carry] = {}
        self._arrays: dict[int, Carry] = {}
        self._lists: dict[Holder, Collector] = {}
        self._go_type = backend.type_of(schedule.go)
        self._aliasing = Aliasing([array for array, _ in snapshot.arrays])
        self._memory = LoopMemory.here()
        self._outcome = Outcome()
        self._test: Outcome | None = None
        for slot in carried:
            # A container may only be changed in place, and then it must stay the object that it is.
            if not _has_mutable_part(Tree(slot.holder.get(slot.key))):
                self._carry(slot).expect_change()
        self._expect_writes([slot.holder.get(slot.key) for slot in snapshot.variables_named(variables.written)])
        self._recall()

    def _carry(self, slot: Slot) -> Carry:
        if slot not in self._slots:
            self._slots[slot] = Carry(self._backend, slot.label(), slot.holder.get(slot.key))
        return self._slots[slot]

    def _carry_array(self, position: int) -> Carry:
        array, route = self._snapshot.arrays[position]
        return self._arrays.setdefault(id(array), Carry(self._backend, spell(route), array))

    def _expect_writes(self, values: list[Any]) -> None:
        """Carry these arrays from the start, which saves the trace that would find that they are written."""
        backend, arrays = self._backend, self._snapshot.arrays
        wanted = {id(value) for value in values if backend.is_traced(value) and backend.is_immutable(value)}
        for position, (array, _) in enumerate(arrays):
            # The write may never be reached, and then must not have spoilt another array.
            if id(array) in wanted and array_writes.is_alone(array, arrays):
                self._carry_array(position).expect_change()

    def _leaves(self) -> list[Leaf]:
        return [leaf for carry in (*self._slots.values(), *self._arrays.values()) for leaf in carry.moving()]

    def _recall(self) -> None:
        found, arrays = list(self._snapshot.holders), self._snapshot.arrays
        for position, key, label, types in self._memory.settled:
            if key is _WHOLE_ARRAY:
                if position < len(arrays) and spell(arrays[position][1]) == label:
                    self._carry_array(position).expect_change(types)
            elif position < len(found) and found[position].label(key) == label:
                if key in self._snapshot.holders[found[position]].keys:
                    self._carry(Slot(found[position], key)).expect_change(types)

    def _remember(self) -> None:
        found = {holder: position for position, holder in enumerate(self._snapshot.holders)}
        arrays = {id(array): position for position, (array, _) in enumerate(self._snapshot.arrays)}
        places = [(found[slot.holder], slot.key, carry) for slot, carry in self._slots.items()]
        places += [(arrays[key], _WHOLE_ARRAY, carry) for key, carry in self._arrays.items()]
        self._memory.settled = [(at, key, c.label, [leaf.type for leaf in c.leaves]) for at, key, c in places]

    def trace(self) -> bool:
        """Trace one iteration. Returns whether the state has changed, so that this must be done again."""
        types: list[Any] = [self._go_type, *self._schedule.input_types(self._backend)]
        first_carried = len(types)
        types += [leaf.type for leaf in self._leaves()]
        self._test = None
        with self._memory.tracing():
            self._outcome = outcome = capture(
                self._backend,
                self._snapshot,
                lambda inputs: self._run(inputs[1:first_carried], inputs[first_carried:]),
                types,
                lambda inputs: (inputs[0], True),
                self._unread,
            )
        if outcome.error is not None:
            if self._schedule.go is True and self._schedule.length is not None:
                raise outcome.error
            outcome.value, outcome.changes, outcome.written = (False, []), {}, {}
            for leaf in self._leaves():
                leaf.last = UNBOUND
            return False
        changed = [self._discover(), self._join(), self._join_go(outcome.value[0], outcome.failure)]
        if any(changed) or (self._aliasing.learn(self._leaves()) and outcome.overwritten):
            return True
        if self._schedule.test is None or self._memory.iteration_makes_test:
            return False
        self._test = self._test_apart(self._schedule.test)
        self._memory.iteration_makes_test = self._test is None
        return self._test is None or self._join_go(self._test.value)

    def _run(self, inputs: list[Any], carried: list[Any]) -> Any:
        self._lists = {holder: Collector(spell(holder.route)) for holder in self._lists}
        if self._lists:
            self._snapshot.replace({id(holder.owner): collector for holder, collector in self._lists.items()})
        self._install(carried, self._aliasing.mark_inputs)
        if self._stop:
            self._stop.holder.put(None, False)
        go = self._iteration(*self._schedule.index_and_rows(inputs))
        if self._schedule.test and self._memory.iteration_makes_test:
            go = self._schedule.test()
        if self._lists:
            heap = live_heap(*(holder.owner for holder in self._snapshot.holders))
            heap.replace({id(collector): holder.owner for holder, collector in self._lists.items()})
        return go, [(collector.prepended, collector.appended) for collector in self._lists.values()]

    def _install(self, moved: list[Any], mark: Callable[[list[Leaf]], None], holding: Any = None) -> None:
        remaining = iter(moved)
        values = {slot: carry.value(remaining) for slot, carry in self._slots.items()}
        contents = [(carry.tree.value, carry.value(remaining)) for carry in self._arrays.values()]
        mark(self._leaves())
        for slot, value in values.items():
            slot.holder.put(slot.key, value)
        spared = set(map(id, moved))
        for array, value in contents:
            array_writes.write(array, value, holding=holding, spared=spared)
        iterations = [
            [pair for slot, value in values.items() for pair in self._slots[slot].copies(value, is_first)]
            for is_first in (True, False)
        ]
        merged_containers.record(*iterations)

    def _discover(self) -> bool:
        """Start to carry whatever else the iteration has changed. Returns whether a list has turned out to grow."""
        snapshot, grown = self._snapshot, False
        for holder, now in self._outcome.changes.items():
            then = snapshot.holders[holder]
            if holder.has_names or now.keys == then.keys:
                for slot in changed_slots(holder, then, now):
                    if slot not in self._results:
                        self._carry(slot)
            elif self._can_collect() and holder not in self._lists and appended_lists.has_grown(holder, then, now):
                self._lists[holder], grown = Collector(""), True
            else:
                raise resized(holder, then, now, ITERATIONS)
        if self._lists and not self._can_collect():
            raise mismatches.structure_change(f"`{spell(next(iter(self._lists)).route)}` grows", _FIXED_SIZE)
        for position, (array, _) in enumerate(snapshot.arrays):
            if id(array) in self._outcome.written:
                self._carry_array(position)
        return grown

    def _can_collect(self) -> bool:
        return self._schedule.length is not None and self._schedule.go is True and self._outcome.value[0] is True

    def _last_values(self, slots: list[Slot]) -> list[Tree]:
        changes = self._outcome.changes
        for holder, contents in changes.items():
            holder.restore(contents)
        try:
            return [Tree(slot.holder.get(slot.key)) for slot in slots]
        finally:
            self._snapshot.roll_back(changes)

    def _join(self) -> bool:
        changed = False
        for (slot, carry), last in zip(self._slots.items(), self._last_values(list(self._slots)), strict=True):
            is_variable = isinstance(slot.holder, holders.Variable)
            if not is_variable and (carry.tree.value is UNBOUND) != (last.value is UNBOUND):
                raise mismatches.mismatch(self._backend, carry.tree, last, carry.label, ITERATIONS)
            changed |= carry.join(last, self._outcome)
        for carry in self._arrays.values():
            changed |= carry.join(Tree(self._outcome.current(carry.tree.value)), self._outcome)
        return changed

    def _join_go(self, *deciding: Any) -> bool:
        before, backend = self._go_type, self._backend
        for value in deciding:
            as_flag = backend.type_of(value)._replace(kind="bool", dtype=before.dtype, weak=before.weak)
            self._go_type = backend.promote(self._go_type, as_flag)
        return self._go_type != before

    def emit(self) -> Any:
        self._refuse_lost_updates()
        self._remember()
        backend, outcome = self._backend, self._outcome
        left = [tree.value for tree in self._last_values(self._results)]
        made = Heap([(left, "")], self._snapshot.seen)
        kept = [array for array, _ in made.arrays if outcome.is_inner(array)]
        added = [[[Tree(item) for item in end] for end in ends] for ends in outcome.value[1]]
        stacked = [leaf for ends in added for end in ends for tree in end for leaf in tree.leaves()]
        self._refuse_written(stacked)
        stacked = list({id(leaf): leaf for leaf in stacked if outcome.is_inner(leaf)}.values())
        emitted = emit_loop(backend, outcome, self._schedule, self._go_type, self._leaves(), kept, stacked, self._test)

        state.irreversible |= outcome.has_effects
        results = self._final_results(left, made, dict(zip(map(id, kept), emitted.kept, strict=True)))
        state.irreversible = False
        for slot, value in zip(self._results, results, strict=True):
            slot.holder.put(slot.key, value)
        self._extend_lists(added, dict(zip(map(id, stacked), emitted.stacked, strict=True)))
        self._install(self._unchanged_restored(emitted), self._aliasing.mark_results)
        emitted.record_failure()
        return emitted.go

    def _test_apart(self, test: Callable[[], Any]) -> Outcome | None:
        """The loop's test as a function of its state, unless it does more than give an answer."""
        leaves, is_pure = self._leaves(), False

        def run(inputs: list[Any]) -> Any:
            nonlocal is_pure
            self._install(inputs, self._aliasing.mark_inputs)
            before = self._snapshot.changes()
            answer = test()
            after = self._snapshot.changes()
            is_pure = before.keys() == after.keys() and all(now.is_same(before[key]) for key, now in after.items())
            return answer

        given, types = [leaf.given for leaf in leaves], [leaf.type for leaf in leaves if leaf.type]
        try:
            with self._memory.tracing():
                outcome = capture(self._backend, self._snapshot, run, types, lambda _: (True, True))
        except StagingError:
            if state.irreversible:
                raise
            return None  # At the end of an iteration, more of the state may be plain.
        finally:
            for leaf, value in zip(leaves, given, strict=True):
                leaf.given = value
        return outcome if is_pure and not (outcome.can_fail or outcome.error or outcome.has_effects) else None

    def state(self) -> Iterator[tuple[str, ArrayType]]:
        """What the emitted loop carries, for a report."""
        for carry in (*self._slots.values(), *self._arrays.values()):
            labelled = zip(carry.tree.labelled(carry.label), carry.leaves, strict=True)
            yield from ((label, leaf.type) for (label, _), leaf in labelled if leaf.type)
        values = [(slot.label(), slot.holder.get(slot.key)) for slot in self._results]
        for holder, collector in self._lists.items():
            values += [(f"{spell(holder.route)}[...]", item) for item in (*collector.prepended, *collector.appended)]
        for name, value in values:
            for label, leaf in Tree(value).labelled(name):
                if self._backend.is_traced(leaf):
                    yield label, self._backend.type_of(leaf)

    def _unchanged_restored(self, emitted: Emitted) -> list[Any]:
        """A number that was carried in case it changed, and did not, stays as Python had it."""
        pairs = zip(self._leaves(), emitted.carried, strict=True)
        return [leaf.first if self._is_as_it_was(leaf) else value for leaf, value in pairs]

    def _is_as_it_was(self, leaf: Leaf) -> bool:
        if not leaf.is_known or leaf.last is not leaf.given:
            return False
        # A mutable array may have been changed in place. That has reached `first` unless the loop was given a copy.
        is_copy = is_numpy(leaf.first) or leaf.type != self._backend.type_of(leaf.first)
        return self._backend.immutable_arrays or not is_copy

    def _final_results(self, left: list[Any], made: Heap, successors: dict[int, Any]) -> list[Any]:
        """The variables that every iteration sets afresh, as the last one left them."""
        for array, _ in made.arrays:
            if id(array) in successors:
                result = successors[id(array)]
                of: ArrayType = self._backend.type_of(result)
                inherit(self._backend, result, of, [array])
                if of.shape:
                    aliases.set_origins(result, aliases.origins(array))
        made.replace(successors)
        values = []
        for slot, value in zip(self._results, left, strict=True):
            before, value = slot.holder.get(slot.key), replaced(value, successors)
            if self._schedule.go is not True and before is not UNBOUND:
                value = (
                    before
                    if value is UNBOUND
                    else select(self._backend, self._schedule.go, value, before, slot.label())
                )
            values.append(value)
        return values

    def _refuse_lost_updates(self) -> None:
        """``x += 1`` changes a NumPy array in place, and only rebinds the array that stands for it in the graph."""
        for carry in self._arrays.values() if self._backend.immutable_arrays else ():
            (leaf,) = carry.leaves
            if is_numpy(leaf.first) and leaf.last is leaf.given:
                is_rebound = any(other.tree.value is leaf.first for other in self._slots.values())
                if not is_rebound or array_writes.count_holders(leaf.first) > 1:
                    raise refusal(
                        f"This loop changes the NumPy array `{carry.label}` in place, through one of its several names",
                        "Write `x[...] += v` in place of `x += v`.",
                    )

    def _refuse_written(self, stacked: list[Any]) -> None:
        """In NumPy the list would hold the array itself, and see the later writes."""
        for carried in self._leaves():
            if id(carried.given) in self._outcome.overwritten:
                possible = aliases.origins(carried.given) | aliases.origins(carried.last)
                arrays = [leaf for leaf in stacked if aliases.has_axes(leaf)]
                if any(aliases.overlap(aliases.origins(array), possible) for array in arrays):
                    raise refusal("This loop appends an array that it also writes into", "Append a copy of it.")

    def _extend_lists(self, added: list[list[list[Tree]]], columns: dict[int, Any]) -> None:
        backend, length = self._backend, self._schedule.length or 0
        for (holder, collector), (front, back) in zip(self._lists.items(), added, strict=True):
            stays_stacked = id(collector) in state.only_stacked
            for trees, at_front in (front, True), (back, False):
                if stays_stacked and len(trees) == 1 and id(trees[0].value) in columns:
                    column = columns[id(trees[0].value)]
                    items = [StackedRows(backend, backend.apply("flip", column, 0) if at_front else column)]
                else:
                    own = {id(leaf): columns[id(leaf)] for t in trees for leaf in t.leaves() if id(leaf) in columns}
                    items = appended_lists.rows_of(backend, trees, own, length)[:: -1 if at_front else 1]
                position = 0 if at_front else len(holder.owner)
                holder.owner[position:position] = items


_WHOLE_ARRAY = object()
_FIXED_SIZE = "A loop that may stop early cannot fill a list: write into an array of the largest size."


def _has_mutable_part(tree: Tree) -> bool:
    if tree.node is None:
        return is_numpy(tree.value)
    return merged_containers.is_mutable(tree.value) or any(map(_has_mutable_part, tree.children))
