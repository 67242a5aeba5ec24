"""Staging a loop: trace its body until the form of the state that it carries has settled, then emit it."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from autograph_lite.conversion.frames import refusal, user_label
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.backend import ArrayType, Backend, require_loops
from autograph_lite.gc_pause import gc_paused
from autograph_lite.runtime.context import (
    Condition,
    Cure,
    Failure,
    LoopTrace,
    Retry,
    advising,
    cure_for,
    current_region,
    keep_in_python,
    restarting,
    state,
)
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.escapes import Exposed
from autograph_lite.runtime.heap.holders import Slot
from autograph_lite.runtime.heap.reachability import Heap, replaced
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import checks, journal, plain_state, ranges
from autograph_lite.runtime.staging.appended_lists import AppendedLists
from autograph_lite.runtime.staging.blocks import Block, changed_slots, trace_block
from autograph_lite.runtime.staging.carries import Leaf
from autograph_lite.runtime.staging.emit_loop import Carried, Emitted, Emitter, Schedule
from autograph_lite.runtime.staging.loop_aliases import ArrayAliases, ContainerAliases
from autograph_lite.runtime.staging.loop_state import LoopState
from autograph_lite.runtime.staging.loop_type_cache import LoopTypes
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.staging.merging import flag_or_none, is_promoted, select
from autograph_lite.runtime.staging.plain_state import PlainState
from autograph_lite.runtime.staging.resizing import resized
from autograph_lite.runtime.values import aliases, forms, knowledge
from autograph_lite.runtime.values.facts import are_static, python_types
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.gathering import Noted, all_refusals
from autograph_lite.runtime.values.mismatches import ITERATIONS
from autograph_lite.runtime.values.recipes import MOST_VALUES, is_plain
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import UNBOUND, Invalidated

_MOST_TRACES = 48  # Each may show one more state of a state machine.
_MOST_UNROLLED_NEST = 4096  # The most copies of a body that unrolling may make to spare a check.

# Makes one iteration, given its index and its rows, and says whether to make another.
Iteration = Callable[[Any, list[Any]], Condition]


def stage_loop(
    backend: Backend, iteration: Iteration, variables: Variables, schedule: Schedule, reads: object = None
) -> Condition:
    """Emit the loop, and leave its results in the program's state. Returns whether it wanted another iteration."""
    require_loops(backend)
    roots = [*variables.closures, reads]

    def stage() -> Condition:
        return _settle(_Loop(backend, iteration, variables, schedule, reads), variables, schedule)

    if schedule.axis and schedule.can_unroll:  # Its planner prefers Python to a stand-in.
        return merged_containers.attempting(stage)
    return restarting(lambda: merged_containers.attempting(stage), roots)


def _settle(loop: _Loop, variables: Variables, schedule: Schedule) -> Condition:
    for _ in range(_MOST_TRACES):
        with gc_paused(), journal.trial(variables.closures) as trial:
            is_settled = loop.trace()
            if is_settled or loop.can_leave_to_outer():
                go = loop.finish(is_settled)
                trial.keep(loop.state(), schedule.length, go is not True, loop.how)
                return go
    cause = "The types of this loop's state change on every iteration, or it keeps making new strings or functions"
    if labels := loop.unsettled():
        cause += ", in " + " and ".join(f"`{label}`" for label in labels)
    raise refusal(cause, "Give each value one dtype and shape, and a fixed set of alternatives.")


class _Loop:
    def __init__(
        self, backend: Backend, iteration: Iteration, variables: Variables, schedule: Schedule, reads: object
    ) -> None:
        self._backend, self._iteration, self._schedule = backend, iteration, schedule
        self._snapshot = snapshot = Snapshot([*variables.closures, reads])
        self._stop = snapshot.variable(variables.stop or "")
        carried = [slot for slot in snapshot.variables_named(variables.carried) if slot != self._stop]
        self._results = [slot for slot in snapshot.variables_named(variables.results) if slot not in carried]
        self._unread = {slot.holder for slot in (*snapshot.variables_named(variables.scratch), self._stop) if slot}
        self._unread -= {slot.holder for slot in self._results}
        self._array_aliases = ArrayAliases([array for array, _ in snapshot.arrays])
        self._lists = AppendedLists(backend, snapshot, self._array_aliases)
        if (
            schedule.length is not None
            and schedule.go is True
            and not (variables.stop or schedule.widens or state.scopes)
        ):
            self._lists.expect(snapshot.variables_named(variables.appended))
        self._go_type = backend.type_of(schedule.go)
        self._container_aliases = ContainerAliases(snapshot.is_old)
        self._cache = LoopTypes.here()
        self._block, self._trace = Block(), LoopTrace(schedule.bound, schedule.can_unroll, True)
        self._test: Block | None = None
        self._given_to_test: dict[Leaf, Any] = {}
        self._guesses_ranges = True
        self._plain = schedule.axis and PlainState(backend, schedule.axis)
        self.how = ""  # It was emitted, for a report.
        written = snapshot.variables_named(variables.written)
        self._carried = LoopState(backend, snapshot, carried, written, self._cache, schedule.widens)

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        state.loops.append(self._trace)
        axes, state.axes = state.axes, [*state.axes, *filter(None, [self._schedule.axis])]
        try:
            with self._cache.tracing():
                yield
        except Exception as error:
            if self._lists and cure_for(error) is Cure.UNROLL:  # A list may be used in more ways than by appending.
                advising(Cure.WIDEN, error)
            raise
        finally:
            state.loops.pop()
            state.axes = axes

    def trace(self) -> bool:
        """Trace one iteration. Returns whether the state has settled, so that this need not be done again."""
        schedule, self._test, self._carried.retyped = self._schedule, None, []
        types = [self._go_type, *schedule.input_types(self._backend)]
        guesses_ranges = self._guesses_ranges and bool(self._carried.ranges())
        self._trace = LoopTrace(schedule.bound, schedule.can_unroll, guesses_ranges)
        with self._tracing():
            self._block = block = trace_block(
                self._backend,
                self._snapshot,
                lambda inputs: self._run(inputs[1 : len(types)], inputs[len(types) :]),
                types + self._carried.types(),
                lambda inputs: (inputs[0], True),
                self._unread,
                implies_path=schedule.length is None,
            )
        if self._plain and (block.error is not None or block.value[0] is not True or block.failure.errors):
            raise keep_in_python("it may end early")
        if block.error is not None and block.leaves_state:
            block.value = False, []
        elif block.error is not None:
            if schedule.go is True and schedule.length is not None:
                raise block.error
            block.value, block.changes, block.written = (False, []), {}, {}
            for leaf in self._carried.leaves():
                leaf.last = UNUSED
            return not self._trace.is_draft
        with all_refusals() as noted:
            changed = [self._discover(noted), self._carried.join(block, self._trace.counts_bools, noted)]
        changed.append(self._join_go(block.value[0], block.failure.code))
        new_aliases = self._container_aliases.learn(self._containers())
        if self._plain:
            self._refuse_doubts()
        if any(changed) or self._trace.is_draft or new_aliases:
            if self._plain:
                self._plain.forget()
            return False
        has_new_alias = self._array_aliases.learn(self._carried.leaves())
        if has_new_alias and block.overwritten:
            return False
        if schedule.test and not self._cache.body_makes_test:
            self._test = self._test_alone(schedule.test)
            if self._test is None and self._trace.has_range_check and self._revise_ranges():
                return False  # With narrower ranges, the test may need no check.
            self._cache.body_makes_test = self._test is None
            if self._test is None or self._join_go(self._test.value):
                return False
        if has_new_alias and self._trace.tests_identity:
            return False
        return not self._revise_ranges() and (not self._plain or self._plain.settle()) and self._accept_range_checks()

    def _refuse_doubts(self) -> None:
        """Python would know which array is which, and would leave NumPy's to NumPy."""
        block, leaves = self._block, self._carried.leaves()
        plain_state.refuse_numpy_work([*(leaf.last for leaf in leaves), *(new for _, new in block.written.values())])
        if any(type(each) is Invalidated for each in block.successors.values()):
            raise keep_in_python("it writes into an array that has other names in some iterations")
        if any(is_promoted(self._backend, end, leaf.form.type) for leaf in leaves for end in (leaf.first, leaf.last)):
            raise advising(Cure.PEEL, Retry())  # The graph would give each iteration the wider type.

    def _revise_ranges(self) -> bool:
        return ranges.revise(self._carried.ranges(), self._trace)

    def _accept_range_checks(self) -> bool:
        """With the ranges settled, unroll if that makes a check needless. False if an inner loop may now do so."""
        trace = self._trace
        if trace.waits_for_room and not any(loop.guesses_ranges for loop in state.loops):
            self._guesses_ranges = False
            return False
        if not trace.has_static_check:
            return True
        if trace.guesses_ranges:
            self._guesses_ranges = False
            return False
        copies = state.unrolled * math.prod(loop.length or 1 for loop in (*state.loops, trace))
        most = MOST_VALUES if self._plain else _MOST_UNROLLED_NEST
        if trace.can_unroll and copies <= most and not any(loop.guesses_ranges for loop in state.loops):
            raise Retry
        return True

    def can_leave_to_outer(self) -> bool:
        """Whether a type has changed that the loop around this one carries too, so that both must be traced again.

        Were each level of a nest to settle before the next one heard of it, the work would be quadratic in the depth.
        """
        inputs = state.loops[-1].inputs if state.loops else {}
        is_outers = any(id(leaf.first) in inputs for leaf in self._carried.retyped)
        return is_outers and not self._lists and not self._cache.has_been_draft

    def _run(self, inputs: list[Any], carried: list[Any]) -> Any:
        self._trace.inputs = {id(array): array for array in carried}
        choice = object()
        with self._lists.watched(self._block, choice) as added:
            placeholders = self._carried.placeholders(carried, self._schedule.can_unroll)
            self._carried.install(placeholders, self._array_aliases.mark_inputs, choice)
            if self._stop:
                self._stop.holder.put(None, False)
            index, rows = self._schedule.index_and_rows(inputs)
            if self._plain:
                self._plain.describe(index, self._carried.leaves())
            go = self._iteration(index, rows)
            if self._schedule.test and self._cache.body_makes_test:
                go = self._schedule.test()
        return go, added

    def _containers(self) -> Iterator[tuple[Hashable, object]]:
        """Those that the last iteration has left for later ones to reach."""
        for slot, carry in self._carried.slots.items():
            yield from (((slot, path), container) for path, container in carry.containers(carry.last))
        yield from enumerate(self._lists.containers(self._block))

    def _makes_all_iterations(self) -> bool:
        goes_on = self._block.value[0] is True and not self._block.failure.errors
        return self._schedule.length is not None and self._schedule.go is True and goes_on

    def _discover(self, noted: Noted) -> bool:
        """Start to carry whatever else the iteration has changed. Returns whether a list has turned out to grow."""
        snapshot, schedule, grown = self._snapshot, self._schedule, False
        has_fixed_length = self._makes_all_iterations()
        for holder, now in self._block.changes.items():
            then = snapshot.holders[holder]
            if holder.has_names or now.keys == then.keys:
                for slot in changed_slots(holder, then, now):
                    if slot not in self._results:
                        self._carried.carry(slot)
            elif has_fixed_length and not schedule.widens and self._lists.adopt(holder, then, now):
                grown = True
            else:
                # If even the first iteration is made on some paths only, peeling it would not help.
                is_traced = schedule.go is not True and not (schedule.can_unroll and are_static(schedule.go))
                with noted:
                    raise resized(self._backend, holder, then, now, ITERATIONS, schedule.widens or is_traced)
        if not has_fixed_length:
            self._lists.refuse_any()
        for position, (array, _) in enumerate(snapshot.arrays):
            if id(array) in self._block.written:
                self._carried.carry_array(position)
        return grown

    def _join_go(self, *deciding: Any) -> bool:
        before, backend = self._go_type, self._backend
        for value in deciding:
            as_flag = backend.type_of(value)._replace(kind="bool", dtype=before.dtype, weak=before.weak)
            self._go_type = backend.promote(self._go_type, as_flag)
        return self._go_type != before

    def _test_alone(self, test: Callable[[], Condition]) -> Block | None:
        """The loop's test as a function of its state, unless it does more than compute a condition."""
        leaves, is_pure = self._carried.leaves(), False

        def run(inputs: list[Any]) -> Condition:
            nonlocal is_pure
            self._carried.install(self._carried.placeholders(inputs, False), self._array_aliases.mark_inputs, object())
            self._given_to_test = {leaf: leaf.given for leaf in leaves}
            before = self._snapshot.changes()
            condition = test()
            after = self._snapshot.changes()
            is_pure = before.keys() == after.keys() and all(now.is_same(before[key]) for key, now in after.items())
            return condition

        given = [(carry, carry.given) for carry in self._carried.carries()] + [(leaf, leaf.given) for leaf in leaves]
        try:
            with self._tracing():
                block = trace_block(self._backend, self._snapshot, run, self._carried.types(), lambda _: (True, True))
        except StagingError as error:
            if cure_for(error) is Cure.NONE:
                raise
            return None  # At the end of an iteration, more of the state may be concrete.
        finally:
            for part, value in given:
                part.given = value
        return block if is_pure and not (block.failure.is_possible or block.error or block.has_effects) else None

    def finish(self, is_settled: bool) -> Condition:
        """Emit the loop, or in a draft only values of the right types, and put the results in the program's state."""
        self._carried.remember()
        backend, block, schedule, carried_ranges = self._backend, self._block, self._schedule, self._carried.ranges()
        left = [tree.value for tree in block.trees_at(self._snapshot, self._results)]
        made = Heap([(left, "")], self._snapshot.seen)
        inner = [array for array, _ in made.arrays if block.is_inner(array)]
        kept = [Carried(forms.array_form(backend, array, "it"), UNUSED, array) for array in inner]
        carried = [
            Carried(leaf.form, leaf.first, leaf.last, carry.place.label)
            for carry in self._carried.carries()
            for leaf in carry.leaves()
        ]
        added = self._lists.added(block)
        stacked = [leaf for tree in added for leaf in tree.leaves()]
        plain = self._plain_results(left, inner, stacked) if self._plain and is_settled else {}
        if is_settled:
            self._carried.refuse_lost_updates()
            self._lists.refuse_fresh_objects(block)
            self._carried.refuse_written(block, stacked)
            stacked = list({id(leaf): leaf for leaf in stacked if block.is_inner(leaf)}.values())
            emitted = Emitter(backend, block, schedule, self._go_type, carried, kept, stacked).emit(self._test)
            self.how = emitted.how if block.error is None else f"its body always raises {type(block.error).__name__}"
        else:
            emitted = self._draft(carried, kept)
        self._report_to_outer()

        arrays, successors = iter(emitted.kept), {}
        for form, _, array, _ in kept:
            successors[id(array)] = form._replace(facts=ranges.outside(form.facts, carried_ranges)).unpack(arrays)
            if form.type.shape:
                carried_too = self._array_aliases.of_item(array, 0, object())
                aliases.set_origins(successors[id(array)], aliases.origins(array) | carried_too)
            successors[id(array)] = plain_state.in_place_of(successors[id(array)], plain.get(id(array)))
        made.replace(successors)
        befores, left = [slot.holder.get(slot.key) for slot in self._results], [replaced(v, successors) for v in left]
        try:
            with all_refusals() as noted:
                results = noted.map(self._result, self._results, befores, left)
        except Exception as error:
            if block.has_effects and is_settled:  # The loop is in the graph already, and would run twice.
                advising(Cure.NONE, error)
            raise
        for slot, value in zip(self._results, results, strict=True):
            slot.holder.put(slot.key, value)
        columns = dict(zip(map(id, stacked), emitted.stacked, strict=True))
        columns |= {key: rows for key in columns if (rows := plain.get((key, "rows")))}
        pairs = zip(self._finals(emitted), self._carried.leaves(), strict=True)
        finals = [
            final if final is leaf.first else plain_state.in_place_of(final, plain.get(leaf)) for final, leaf in pairs
        ]
        ends = self._share_results(finals, successors) if plain and schedule.go is True else {}
        self._lists.extend(block, columns, schedule.length or 0, lambda f: ranges.outside(f, carried_ranges), ends)
        if state.stand_ins and is_settled:
            self._relate(finals, [(array, successors[id(array)]) for array in inner])
        iterations = schedule.length if self._makes_all_iterations() else None
        self._carried.install(finals, functools.partial(self._array_aliases.mark_results, iterations), object())
        for slot, before, value in zip(self._results, befores, left, strict=True):
            if schedule.go is not True and before is not UNBOUND and self._holds_changed(Tree(value)):
                slot.holder.put(slot.key, self._result(slot, before, value))  # Only now does it have its last contents.
        checks.record(current_region(backend), emitted.failure)
        return emitted.go

    def _share_results(self, finals: list[Any], kept: dict[int, Any]) -> dict[int, Any]:
        """An array that the last iteration leaves in several places gives one result. Returns them by identity."""
        ends = dict(kept)
        for at, leaf in enumerate(leaf for carry in self._carried.slots.values() for leaf in carry.leaves()):
            if aliases.has_axes(leaf.last) and finals[at] is not leaf.first:
                finals[at] = ends.setdefault(id(leaf.last), finals[at])
        return ends

    def _plain_results(self, left: list[Any], kept: list[Any], stacked: list[Any]) -> dict[Hashable, Any]:
        """For each carry, kept value and list item: what Python would have made of it, or None if it is traced."""
        plain, block, leaves = self._plain, self._block, self._carried.leaves()
        assert plain
        changing = [leaf for leaf in leaves if not self._carried.is_unchanged(leaf)]
        inner = list(filter(block.is_inner, stacked))
        traced = [value for value in (*(leaf.last for leaf in changing), *kept, *inner) if not plain.has(value)]
        if reason := self._against_graph(traced, left, kept):
            raise keep_in_python(reason)
        return {
            **{leaf: plain.after(leaf.last, leaf) for leaf in changing},
            **{id(value): plain.after(value) for value in kept},
            **{(id(value), "rows"): plain.each(value) for value in inner},
        }

    def _against_graph(self, traced: list[Any], left: list[Any], kept: list[Any]) -> str:
        """Why Python should make these iterations after all, or nothing. `traced` are its traced results."""
        block, schedule = self._block, self._schedule
        listed = list(filter(block.is_inner, self._lists.unstacked(block)))
        if schedule.axis and schedule.axis.raises:
            return "it raises an exception in some iteration"
        if schedule.can_unroll and not (traced or block.has_effects or block.failure.is_possible):
            return "it touches no traced value"
        if any(are_static(value) and not is_plain(value) for value in traced):
            return "it leaves a plain value that only its own iterations can give"
        if not all(block.is_inner(aliases.root_of(value)) for value in (*kept, *listed)):
            return "it leaves a view of an older array"
        carried = {id(each) for _, each in self._containers() if not self._snapshot.is_old(each)}
        if any(id(value) in carried and merged_containers.is_mutable(value) for value in left):
            return "it leaves one container under two names"
        if any(object in python_types(value) for value in listed):
            return "it lists a plain value in some iterations only"
        if state.stand_ins and not all(map(self._snapshot.is_old, Exposed([left, block.value]).stand_ins)):
            return "it leaves a value whose kind or size would be traced"
        return ""

    def _relate(self, finals: list[Any], kept: list[tuple[Any, Any]]) -> None:
        """The results are those of the last iteration, or if there was none, the first values."""
        schedule, block, leaves = self._schedule, self._block, self._carried.leaves()
        new = [(leaf, final) for leaf, final in zip(leaves, finals, strict=True) if final is not leaf.first]
        results = [*(final for _, final in new), *(result for _, result in kept)]
        lasts = [*(leaf.last for leaf, _ in new), *(last for last, _ in kept)]
        ended, unused = block.known, [UNUSED] * len(kept)
        if block.failure.errors:
            lasts = [object()] * len(lasts)
        elif self._test:
            ended = knowledge.assumed(state.known, self._test.value, [False])
            lasts = [*(self._given_to_test[leaf] for leaf, _ in new), *[object()] * len(kept)]
        elif schedule.length is None and schedule.end is None:
            ended = knowledge.assumed(ended, block.value[0], [False])
        sides = [(ended, lasts)]
        if schedule.go is not True:
            sides += [
                (knowledge.assumed(state.known, schedule.go, [False]), [*(leaf.first for leaf, _ in new), *unused])
            ]
        knowledge.relate(results, [(known, list(map(flag_or_none, values))) for known, values in sides])

    def _finals(self, emitted: Emitted) -> list[Any]:
        arrays, finals, schedule = iter(emitted.carried), [], self._schedule
        is_static = schedule.can_unroll and self._trace.has_static_check
        for leaf in self._carried.leaves():
            form = leaf.form_after(self._backend, self._carried.ranges(), schedule.go is True, is_static)
            value = form.unpack(arrays)
            count = leaf.count_after(schedule.length) if schedule.widens and self._makes_all_iterations() else None
            finals.append(leaf.first if self._carried.is_unchanged(leaf) else value if count is None else count)
        return finals

    def _draft(self, carried: list[Carried], kept: list[Carried]) -> Emitted:
        """Traced values of the right types, for a trace that will never be emitted."""
        backend, outer = self._backend, state.loops[-1]
        outer.is_draft = self._cache.has_been_draft = True
        anchor = next(leaf.first for leaf in self._carried.retyped if id(leaf.first) in outer.inputs)
        unknown = backend.apply("any", backend.apply("equal", anchor, anchor))

        def placeholder(of: ArrayType) -> Any:
            return backend.cast(backend.apply("where", unknown, backend.filler(of), backend.filler(of)), of)

        arrays = [[placeholder(of) for each in group for of in each.form.types(backend)] for group in (carried, kept)]
        return Emitted(placeholder(self._go_type), arrays[0], arrays[1], [], Failure())

    def _report_to_outer(self) -> None:
        if state.loops:
            outer, trace = state.loops[-1], self._trace
            outer.has_range_check |= trace.has_range_check
            outer.has_static_check |= trace.has_static_check
            outer.waits_for_room |= trace.waits_for_room
            outer.additions += trace.additions * (trace.length or 1)

    def _result(self, slot: Slot, before: object, value: object) -> Any:
        """A variable that every iteration sets afresh. It keeps its old value if there are none."""
        go = self._schedule.go
        if go is True or before is UNBOUND:
            return value
        return before if value is UNBOUND else select(self._backend, go, value, before, slot.label())

    def _holds_changed(self, tree: Tree) -> bool:
        """Whether it holds a container from before the loop, whose items the loop may have changed."""
        is_old = tree.node and self._snapshot.is_old(tree.value) and merged_containers.is_mutable(tree.value)
        return bool(is_old) or any(map(self._holds_changed, tree.children))

    def unsettled(self) -> list[str]:
        return list(dict.fromkeys(user_label(carry.place.label) for carry in self._carried.widened))

    def state(self) -> Iterator[tuple[str, ArrayType]]:
        """What the emitted loop carries, for a report."""
        values = [(slot.label(), slot.holder.get(slot.key)) for slot in self._results]
        for carry in self._carried.carries():
            yield from forms.labelled_types(carry.form, carry.place.label)
        for name, value in (*values, *self._lists.labelled_items(self._block)):
            for label, leaf in Tree(value).labelled(name):
                if self._backend.is_traced(leaf):
                    yield label, self._backend.type_of(leaf)
