"""Handing a traced body to the backend, with the state that the runtime itself needs around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend, Extended
from autograph_lite.runtime import context
from autograph_lite.runtime.context import Condition, Failure, conjunction, current_region
from autograph_lite.runtime.staging import checks, journal
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.merging import distinct
from autograph_lite.runtime.staging.ranges import COUNTER
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.facts import NO_FACTS, Facts, described
from autograph_lite.runtime.values.forms import UNUSED, Array
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import ITERATIONS, Place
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
        return described(inputs[0], Facts(frozenset([int]), span, is_static=self.can_unroll)), inputs[1:]


class Carried(NamedTuple):
    """A number or an array of the loop's state."""

    form: Array
    first: Any  # UNUSED if it has no value before the first iteration.
    last: Any = UNUSED  # What the traced body leaves. UNUSED if that leaves it as it was.


class Emitted(NamedTuple):
    go: Condition
    carried: list[Any]  # The arrays of each, packed.
    kept: list[Any]
    stacked: list[Any]
    failure: Failure


def emit_loop(
    backend: Backend,
    block: Block,
    schedule: Schedule,
    go_type: ArrayType,
    carried: list[Carried],
    kept: list[Carried],
    stacked: list[Any],
    test: Block | None,
) -> Emitted:
    """Emit the loop. The body reads what is `carried`, and only sets what is `kept`. Each of `stacked` gives a stack.

    `test` is the schedule's test, traced on its own, unless the body has had to make it.
    """
    region, apply, wants_more = current_region(backend), backend.apply, block.value[0]
    stops = schedule.go is not True or wants_more is not True or schedule.length is None or bool(block.failure.errors)
    can_fail, go, end = block.failure.is_possible, schedule.go, schedule.end
    path = region.path() if schedule.length is None else True  # Off its path, the loop might never end.
    if end is not None:
        go, end, path = True, end if path is True else apply("where", path, end, 0), True
    # Keeping the loop condition in the state doubles the time of a small loop under `vmap`. So that is done only if
    # the body needs the condition too, which would otherwise be computed twice.
    tests_state = end is not None or (test is not None and not block.uses_condition)
    carries_go = wants_more is not True or (stops and not tests_state)

    failures = list(map(Tree, checks.aligned(Failure(), block.failure)))
    place = Place("the failure", ITERATIONS, None)
    failure_form = join(backend, forms.form_of(failures[0]), forms.form_of(failures[1]), place)
    index = schedule.first_index
    groups = [
        [Carried(Array(go_type, NO_FACTS), conjunction(backend, go, path))] if carries_go else [],
        [] if index is None else [Carried(Array(backend.type_of(index), NO_FACTS), index)],
        carried,
        kept,
        [Carried(form, first) for _, form, (first, _) in forms.positions(failure_form, failures)],
    ]
    sizes = [sum(len(each.form.types(backend)) for each in group) for group in groups]

    def split(arrays: list[Any]) -> list[list[Any]]:
        remaining = iter(arrays)
        return [list(itertools.islice(remaining, size)) for size in sizes] + [list(remaining)]

    def pack(group: list[Carried], values: Sequence[Any], resolve: Callable[[Any], Any] = lambda v: v) -> list[Any]:
        pairs = zip(group, values, strict=True)
        return [array for each, value in pairs for array in each.form.pack(backend, value, resolve)]

    def failure_in(arrays: list[Any]) -> Failure:
        remaining = iter(arrays)
        values = (each.form.unpack(remaining) for each in groups[4])
        failure: Failure = forms.assemble(failure_form, failures, values, lambda copy, _: copy)
        return failure

    def condition(state: list[Any]) -> Condition:
        assert test
        return test.resolve(test.value, test.graph(state))

    def tested(arrays: list[Any]) -> list[Any]:
        going, index, state, _, failure, *_ = split(arrays)
        holds = conjunction(backend, condition(state), path) if test else index[0] < end
        others = going or [apply("equal", code, 0) for code in failure[:1]]
        return [backend.cast(conjunction(backend, holds, *others), go_type)]

    def body(arrays: list[Any]) -> list[Any]:
        going, index, state, _, failure, rows = split(arrays)
        alive = True
        if block.uses_condition and (stops or can_fail):
            alive = tested(arrays)[0] if tests_state else going[0] if stops else apply("equal", failure[0], 0)
        results = block.graph([backend.cast(alive, go_type), *index, *rows, *state])

        def resolve(value: object) -> Any:
            return block.resolve(value, results)

        given = iter(state)
        olds = [list(itertools.islice(given, len(each.form.types(backend)))) for each in carried]
        news = [
            old if c.last is UNUSED else c.form.pack(backend, c.last, resolve)
            for c, old in zip(carried, olds, strict=True)
        ]
        state = list(itertools.chain(*news))
        more = condition(state) if test and carries_go else resolve(wants_more)
        if can_fail:
            now = failures[1].rebuilt(map(resolve, failures[1].leaves()))
            earliest = checks.earliest(backend, failure_in(failure), now)
            failure = pack(groups[4], [each.values[0] for each in forms.positions(failure_form, [Tree(earliest)])])
            more = conjunction(backend, more, apply("equal", earliest.code, 0)) if carries_go else more
        counters = pack(groups[0], [more] * carries_go) + pack(groups[1], [position + 1 for position in index])
        return [*counters, *state, *pack(kept, [each.last for each in kept], resolve), *failure, *map(resolve, stacked)]

    start = [array for group in groups for array in pack(group, [each.first for each in group])]
    if stops and journal.open_journals():
        if count := backend.checkpoint_count(list(map(backend.type_of, start)), schedule.length):
            journal.chose(f"a gradient keeps up to {count} checkpoints")
    iteration = Extended(body, block.graph)

    def emit() -> list[Any]:
        if tests_state:
            return backend.while_loop(Extended(tested, test.graph) if test else tested, iteration, start)
        last, outputs = backend.loop(iteration, start, list(schedule.sequences), schedule.length, stops=stops)
        return [*last, *outputs]

    results = backend.scalar_loop(emit) if context.state.stand_ins and not context.state.loops else emit()
    last, outputs = results[: len(start)], results[len(start) :]
    going, _, state, finals, failure, _ = split(distinct(backend, last, start))
    return Emitted(going[0] if going else not stops, state, finals, outputs, failure_in(failure))
