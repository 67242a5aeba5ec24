"""Handing a traced iteration to the backend, with the state that the runtime itself needs around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend, Extended
from autograph_lite.runtime.context import conjunction, current_region
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.blocks import Outcome
from autograph_lite.runtime.staging.carries import Leaf
from autograph_lite.runtime.values import facts, mismatches
from autograph_lite.runtime.values.unusable import UNBOUND


class Schedule(NamedTuple):
    """When a loop's iterations are made, and what each is given."""

    go: Any  # Whether to make the first iteration: True, or a traced boolean.
    length: int | None = None  # The most iterations that are made.
    first_index: int | None = None  # None if the iterations are not counted.
    sequences: tuple[Any, ...] = ()  # Arrays with one row for each iteration.
    # For a backend with a `while_loop`, a loop that has no `length` may have one of these. The body does not test it.
    test: Callable[[], Any] | None = None  # The only thing that ends the loop. `go` is its answer now.
    end: Any = None  # The traced index at which the loop ends. It is at most `first_index` unless `go` holds.

    def input_types(self, backend: Backend) -> list[ArrayType]:
        rows = [backend.row_type(backend.type_of(sequence)) for sequence in self.sequences]
        return rows if self.first_index is None else [backend.type_of(self.first_index), *rows]

    def index_and_rows(self, inputs: list[Any]) -> tuple[Any, list[Any]]:
        return (None, inputs) if self.first_index is None else (facts.as_python(inputs[0], int), inputs[1:])


class Emitted(NamedTuple):
    go: Any
    carried: list[Any]
    kept: list[Any]
    stacked: list[Any]
    record_failure: Callable[[], None]


def emit_loop(
    backend: Backend,
    outcome: Outcome,
    schedule: Schedule,
    go_type: ArrayType,
    leaves: list[Leaf],
    kept: list[Any],
    stacked: list[Any],
    test: Outcome | None,
) -> Emitted:
    """Emit the loop. Of the iteration's values, the last of each of `kept` comes out, and all of each of `stacked`.

    `test` is the schedule's test, traced on its own, unless the iteration has had to make it.
    """
    region, apply, wants_more = current_region(backend), backend.apply, outcome.value[0]
    stops = schedule.go is not True or wants_more is not True or schedule.length is None
    can_fail, go, end = outcome.can_fail, schedule.go, schedule.end
    path = region.path() if schedule.length is None else True  # Off its path, the loop might never end.
    if end is not None:
        go, end, path = True, end if path is True else apply("where", path, end, 0), True
    # A carried answer is slow: under `vmap` it doubles the time of a small loop. But where the body needs
    # the answer too, it saves making the user's test twice.
    tests_state = end is not None or (test is not None and not outcome.uses_condition)
    carries_go = wants_more is not True or (stops and not tests_state)

    shown = [value for values in outcome.shown.values() for value in values]
    code_type = backend.promote(backend.type_of(0), backend.type_of(outcome.failure))
    # The state, in groups, each value with its type. UNBOUND has no value before the first iteration.
    groups: list[list[tuple[Any, Any]]] = [
        [(conjunction(backend, go, path), go_type)] if carries_go else [],
        [] if schedule.first_index is None else [(schedule.first_index, backend.type_of(schedule.first_index))],
        [(leaf.first if leaf.is_known else UNBOUND, leaf.type) for leaf in leaves],
        [(UNBOUND, backend.type_of(value)) for value in kept],
        [(0, code_type)] if can_fail else [],
        [(UNBOUND, backend.type_of(value)) for value in shown],
    ]
    first = list(itertools.chain(*groups))

    def split(values: list[Any]) -> list[list[Any]]:
        remaining = iter(values)
        return [[next(remaining) for _ in group] for group in groups] + [list(remaining)]

    def by_code(values: list[Any]) -> dict[int, list[Any]]:
        remaining = iter(values)
        return {code: [next(remaining) for _ in group] for code, group in outcome.shown.items()}

    def answer(carried: list[Any]) -> Any:
        assert test
        return test.resolve(test.value, test.graph(carried))

    def tested(values: list[Any]) -> list[Any]:
        going, index, carried, _, code, *_ = split(values)
        holds = conjunction(backend, answer(carried), path) if test else index[0] < end
        others = going or [apply("equal", each, 0) for each in code]
        return [backend.cast(conjunction(backend, holds, *others), go_type)]

    def body(values: list[Any]) -> list[Any]:
        going, index, carried, _, code, old_shown, rows = split(values)
        alive = True
        if outcome.uses_condition and (stops or can_fail):
            alive = tested(values)[0] if tests_state else going[0] if stops else apply("equal", code[0], 0)
        results = outcome.graph([backend.cast(alive, go_type), *index, *rows, *carried])

        def known(value: Any) -> Any:
            return outcome.resolve(value, results)

        moved = [old if leaf.last is UNBOUND else known(leaf.last) for leaf, old in zip(leaves, carried, strict=True)]
        more, failure = known(wants_more), []
        if test and carries_go:
            moved = [mismatches.cast(backend, value, of) for value, (_, of) in zip(moved, groups[2], strict=True)]
            more = answer(moved)
        if can_fail:
            now = known(outcome.failure), by_code(list(map(known, shown)))
            new_code, new_shown = checks.first_failure(backend, (code[0], by_code(old_shown)), now)
            failure = [new_code, *(value for key in outcome.shown for value in new_shown[key])]
            more = conjunction(backend, more, apply("equal", new_code, 0)) if carries_go else more
        state = [*[more] * len(groups[0]), *(position + 1 for position in index), *moved, *map(known, kept), *failure]
        return [mismatches.cast(backend, value, of) for value, (_, of) in zip(state, first, strict=True)] + list(
            map(known, stacked)
        )

    start = [backend.filler(of) if value is UNBOUND else mismatches.cast(backend, value, of) for value, of in first]
    iteration = Extended(body, outcome.graph)
    outputs: list[Any] = []
    if tests_state:
        last = backend.while_loop(Extended(tested, test.graph) if test else tested, iteration, start)
    else:
        last, outputs = backend.loop(iteration, start, list(schedule.sequences), schedule.length, stops=stops)
    taken = set(map(id, start))
    for position, value in enumerate(last):
        if id(value) in taken:  # A framework may hand back an object that is in use, or one object twice.
            last[position] = apply("copy", value)
        taken.add(id(value))
    going, _, carried, finals, code, final_shown, _ = split(last)
    return Emitted(
        going[0] if going else not stops,
        carried,
        finals,
        outputs,
        lambda: checks.record(region, code[0] if can_fail else 0, by_code(final_shown)),
    )
