"""Handing a traced body to the backend, with the state that the runtime itself needs around it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend, Extended, Graph
from autograph_lite.frameworks.target import End
from autograph_lite.runtime import context
from autograph_lite.runtime.context import Condition, Failure, conjunction, current_region
from autograph_lite.runtime.optimiser import policy
from autograph_lite.runtime.optimiser.vectoriser import CountedLoop, NotVectorised, Outcome, Vectorised
from autograph_lite.runtime.staging import checks, journal
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.merging import distinct
from autograph_lite.runtime.staging.ranges import COUNTER
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.facts import NO_FACTS, Facts, described, facts_of
from autograph_lite.runtime.values.forms import UNUSED, Array
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import ITERATIONS, Place
from autograph_lite.runtime.values.recipes import Axis
from autograph_lite.runtime.values.trees import Tree


class Schedule(NamedTuple):
    """When a loop's iterations are made, and what each is given."""

    go: Condition  # Whether to make the first iteration: True, or a traced boolean.
    length: int | None = None  # The most iterations that are made.
    first_index: int | None = None  # None if the iterations are not counted.
    sequences: tuple[Any, ...] = ()  # Arrays with one row for each iteration.
    # For a backend with a `while_loop`, a loop that has no `length` may have one of these. The body does not test it.
    test: Callable[[], Condition] | None = None  # The only thing that ends the loop. `go` is its value now.
    end: Any = None  # The traced index at which the loop ends. It is at most `first_index` unless `go` holds.
    can_unroll: bool = False  # Whether the planner would unroll it on request.
    widens: bool = False  # Whether a carry may become a stand-in, since neither peeling nor unrolling will do.
    most: int | None = None  # Where it has no `length`, a number of iterations that it is known not to pass.
    vectorize: bool = True
    # Set if `end` comes from the indices of outer loops alone. The index plus this is then the loop's own variable.
    origin: Any = None
    axis: Axis | None = None  # Set if Python could have made its iterations.

    @property
    def bound(self) -> int | None:
        return self.most if self.length is None else self.length

    def input_types(self, backend: Backend) -> list[ArrayType]:
        rows = [backend.row_type(backend.type_of(sequence)) for sequence in self.sequences]
        return rows if self.first_index is None else [backend.type_of(self.first_index), *rows]

    def index_and_rows(self, inputs: list[Any]) -> tuple[Any, list[Any]]:
        if self.first_index is None:
            return None, inputs
        span = Interval(self.first_index, COUNTER.high if self.bound is None else self.first_index + self.bound - 1)
        return described(
            inputs[0], Facts(frozenset([int]), span, is_static=self.can_unroll or bool(self.axis))
        ), inputs[1:]


class Carried(NamedTuple):
    """A number or an array of the loop's state."""

    form: Array
    first: Any  # UNUSED if it has no value before the first iteration.
    last: Any = UNUSED  # What the traced body leaves. UNUSED if that leaves it as it was.
    label: str = ""


class Emitted(NamedTuple):
    go: Condition
    carried: list[Any]  # The arrays of each, packed.
    kept: list[Any]
    stacked: list[Any]
    failure: Failure
    how: str = ""  # For a report.


class Emitter:
    """The body reads what is `carried`, and only sets what is `kept`. Each of `stacked` gives a stack."""

    def __init__(
        self,
        backend: Backend,
        block: Block,
        schedule: Schedule,
        go_type: ArrayType,
        carried: list[Carried],
        kept: list[Carried],
        stacked: list[Any],
    ) -> None:
        self._backend, self._block, self._schedule, self._go_type = backend, block, schedule, go_type
        self._carried, self._kept, self._stacked = carried, kept, stacked
        self._graphs: list[Graph] = []  # Those of the body and the test.
        self._failures = failures = list(map(Tree, checks.aligned(Failure(), block.failure)))
        place = Place("the failure", ITERATIONS, None)
        self._failure_form = join(backend, forms.form_of(failures[0]), forms.form_of(failures[1]), place)
        self._failure = [Carried(form, first) for _, form, (first, _) in forms.positions(self._failure_form, failures)]

    def emit(self, test: Block | None) -> Emitted:
        """`test` is the schedule's test, traced on its own, unless the body has had to make it."""
        backend, schedule = self._backend, self._schedule
        path = current_region(backend).path() if schedule.length is None else True  # Off it, the loop might never end.
        self._graphs = [each.graph for each in (self._block, test) if each]
        if path is not True and checks.may_have_failed(backend):
            path = backend.agreed(path, self._graphs)
        end = schedule.end if schedule.end is None or path is True else backend.apply("where", path, schedule.end, 0)
        if schedule.can_unroll and backend.target:
            if backend.target.prefers_unrolled(self._block.graph, bool(schedule.sequences)):
                raise context.Retry
        target = backend.target if schedule.axis else None
        if target and (reason := target.against_staging(self._block.graph, self._ends())):
            raise context.keep_in_python(reason)
        try:
            return self._at_once(end)
        except NotVectorised as refused:
            if target and (reason := target.against_order(self._block.graph)):
                raise context.keep_in_python(reason) from None
            return self._in_order(test, path, end)._replace(how=str(refused) and f"not vectorised, since {refused}")

    def _ends(self) -> list[End]:
        first = 1 + len(self._schedule.input_types(self._backend))
        inputs = itertools.accumulate((self._size([each]) for each in self._carried), initial=first)
        ends: list[tuple[Any, ...]] = [(each.last, at) for each, at in zip(self._carried, inputs, strict=False)]
        ends += [(each.last,) for each in self._kept] + [(value, None, True) for value in self._stacked]
        return [End(self._block.outputs[id(value)][0], *rest) for value, *rest in ends if self._block.is_inner(value)]

    def _size(self, group: list[Carried]) -> int:
        return sum(len(each.form.types(self._backend)) for each in group)

    def _pack(
        self, group: list[Carried], values: Iterable[Any], resolve: Callable[[Any], Any] = lambda v: v
    ) -> list[Any]:
        pairs = zip(group, values, strict=True)
        return [array for each, value in pairs for array in each.form.pack(self._backend, value, resolve)]

    def _firsts(self, group: list[Carried]) -> list[Any]:
        return self._pack(group, [each.first for each in group])

    def _packed_failure(self, failure: Failure) -> list[Any]:
        values = [each.values[0] for each in forms.positions(self._failure_form, [Tree(failure)])]
        return self._pack(self._failure, values)

    def _failure_in(self, arrays: list[Any]) -> Failure:
        remaining = iter(arrays)
        values = (each.form.unpack(remaining) for each in self._failure)
        failure: Failure = forms.assemble(self._failure_form, self._failures, values, lambda copy, _: copy)
        return failure

    def _iteration(self, run: Graph, alive: Condition, given: list[Any], state: list[Any]) -> tuple[Outcome, Failure]:
        """Replay the body. The outcome's state has what is carried, and then what is kept."""
        backend, block = self._backend, self._block
        results = run([backend.cast(alive, self._go_type), *given, *state])

        def resolve(value: object) -> Any:
            return block.resolve(value, results)

        remaining, after = iter(state), []
        for each in self._carried:
            before = list(itertools.islice(remaining, self._size([each])))
            after += before if each.last is UNUSED else each.form.pack(backend, each.last, resolve)
        after += self._pack(self._kept, [each.last for each in self._kept], resolve)
        failure = self._failures[1].rebuilt(map(resolve, self._failures[1].leaves()))
        return Outcome(resolve(block.value[0]), after, [], list(map(resolve, self._stacked))), failure

    def _at_once(self, end: Any) -> Emitted:
        backend, block, schedule, target = self._backend, self._block, self._schedule, self._backend.target
        first, length, origin = schedule.first_index, schedule.bound, schedule.origin
        if target is None or first is None:
            raise NotVectorised("")
        if not schedule.vectorize:
            raise NotVectorised("its options say so")
        if type(length) is not int or (schedule.length is None and (origin is None or end is None)):
            raise NotVectorised("its length is traced")
        if block.failure.errors or (block.failure.is_possible and context.state.cleanups):
            raise NotVectorised("a handler or a `finally` block would see the state at an exception")
        if not all(each.staged_is_array for each in context.state.stand_ins.values()):
            raise NotVectorised("the program has values whose kind or size is traced")
        size, includes = self._size(self._carried), None

        def index_of(number: Any) -> Any:
            return number - origin if backend.is_traced(origin) else number

        def step(enabled: Condition, number: Any, rows: list[Any], state: list[Any]) -> Outcome:
            run = functools.partial(target.speculate, block.graph, enabled)
            after, failure = self._iteration(run, enabled, [index_of(number), *rows], state[:size])
            return after._replace(failure=self._packed_failure(failure))

        def is_before_end(number: Any) -> Any:
            return (index_of(number) >= schedule.first_index) & (index_of(number) < end)

        if schedule.length is None:
            span = facts_of(origin).span if backend.is_traced(origin) else None
            first, length, includes = first + (span.low if span else 0), length - first, is_before_end
        if length < 2:
            raise NotVectorised("")
        groups = [*self._carried, *self._kept]
        start = Outcome(schedule.go, self._firsts(groups), self._firsts(self._failure), [])
        labels = [each.label for each in groups for _ in each.form.types(backend)]
        loop = CountedLoop(first, length, start, labels, schedule.sequences, step, block.value[0] is not True, includes)
        vectorised = Vectorised(backend, target, loop, target.summarise(block.graph))
        last = vectorised.emit()
        state = distinct(backend, last.state, start.state)
        how = "vectorised" if vectorised.lanes == length else f"vectorised, {vectorised.lanes} iterations at a time"
        return Emitted(last.go, state[:size], state[size:], last.stacked, self._failure_in(last.failure), how)

    def _in_order(self, test: Block | None, path: Condition, end: Any) -> Emitted:
        backend, block, schedule, go_type = self._backend, self._block, self._schedule, self._go_type
        apply, wants_more, can_fail, index = (
            backend.apply,
            block.value[0],
            block.failure.is_possible,
            schedule.first_index,
        )
        stops = (
            schedule.go is not True or wants_more is not True or schedule.length is None or bool(block.failure.errors)
        )
        go, path = (schedule.go, path) if end is None else (True, True)
        # Keeping the loop condition in the state doubles the time of a small loop under `vmap`. So that is done only if
        # the body needs the condition too, which would otherwise be computed twice.
        tests_state = end is not None or (test is not None and not block.uses_condition)
        carries_go = wants_more is not True or (stops and not tests_state)
        groups = [
            [Carried(Array(go_type, NO_FACTS), conjunction(backend, go, path))] if carries_go else [],
            [] if index is None else [Carried(Array(backend.type_of(index), NO_FACTS), index)],
            self._carried,
            self._kept,
            self._failure,
        ]
        sizes = list(map(self._size, groups))

        def split(arrays: list[Any]) -> list[list[Any]]:
            remaining = iter(arrays)
            return [list(itertools.islice(remaining, size)) for size in sizes] + [list(remaining)]

        def has_passed(code: Any) -> Condition:
            return backend.agreed(apply("equal", code, 0), self._graphs)

        def condition(state: list[Any]) -> Condition:
            assert test
            return test.resolve(test.value, test.graph(state))

        def tested(arrays: list[Any]) -> list[Any]:
            going, index, state, _, failure, *_ = split(arrays)
            holds = conjunction(backend, condition(state), path) if test else index[0] < end
            others = going or list(map(has_passed, failure[:1]))
            return [backend.cast(conjunction(backend, holds, *others), go_type)]

        def body(arrays: list[Any]) -> list[Any]:
            going, index, state, _, failure, rows = split(arrays)
            alive = True
            if block.uses_condition and (stops or can_fail):
                alive = tested(arrays)[0] if tests_state else going[0] if stops else apply("equal", failure[0], 0)
            after, now = self._iteration(block.graph, alive, [*index, *rows], state)
            more = condition(after.state[: len(state)]) if test and carries_go else after.go
            if can_fail:
                earliest = checks.earliest(backend, self._failure_in(failure), now)
                failure = self._packed_failure(earliest)
                more = conjunction(backend, more, has_passed(earliest.code)) if carries_go else more
            counters = self._pack(groups[0], [more] * carries_go) + self._pack(groups[1], [at + 1 for at in index])
            return [*counters, *after.state, *failure, *after.stacked]

        start = [array for group in groups for array in self._firsts(group)]
        if stops and journal.open_journals():
            if count := backend.checkpoint_count(list(map(backend.type_of, start)), schedule.length):
                journal.chose(f"a gradient keeps up to {count} checkpoints")
        iteration, sequences = Extended(body, block.graph), list(schedule.sequences)

        def emit() -> list[Any]:
            if tests_state:
                return backend.while_loop(Extended(tested, test.graph) if test else tested, iteration, start)
            unrolled = None if stops else self._unrolled(iteration, start)
            last, outputs = unrolled or backend.loop(iteration, start, sequences, schedule.length, stops=stops)
            return [*last, *outputs]

        results = backend.scalar_loop(emit) if context.state.stand_ins and not context.state.loops else emit()
        last, outputs = results[: len(start)], results[len(start) :]
        going, _, state, finals, failure, _ = split(distinct(backend, last, start))
        return Emitted(going[0] if going else not stops, state, finals, outputs, self._failure_in(failure))

    def _unrolled(self, body: Graph, start: list[Any]) -> tuple[list[Any], list[Any]] | None:
        target, length = self._backend.target, self._schedule.length
        if target is None or type(length) is not int:
            return None
        copies = policy.copies(target.device(), target.summarise(self._block.graph), length)
        return target.unrolled(body, start, list(self._schedule.sequences), length, copies) if copies > 1 else None
