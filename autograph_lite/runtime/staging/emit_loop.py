"""Handing a traced trip to the backend, with the state that the runtime itself needs around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend, Extended
from autograph_lite.runtime.staging import checks, mismatches, provenance
from autograph_lite.runtime.staging.capture import Outcome
from autograph_lite.runtime.staging.carries import Leaf
from autograph_lite.runtime.staging.holders import UNBOUND
from autograph_lite.runtime.staging.regions import current_region


class Schedule(NamedTuple):
    """When a loop's trips are made, and what each is given."""

    go: Any  # Whether to make the first trip: True, or a traced boolean.
    length: int | None = None  # The most trips that are made.
    first_index: int | None = None  # None if the trips are not counted.
    sequences: tuple[Any, ...] = ()  # Arrays with one row for each trip.
    # If nothing else ends the loop: its test, given the index. `go` is its answer now, and each trip ends with it.
    test: Callable[[Any], Any] | None = None

    def input_types(self, backend: Backend) -> list[ArrayType]:
        rows = [backend.row_type(backend.type_of(sequence)) for sequence in self.sequences]
        return rows if self.first_index is None else [backend.type_of(self.first_index), *rows]

    def index_and_rows(self, inputs: list[Any]) -> tuple[Any, list[Any]]:
        return (None, inputs) if self.first_index is None else (provenance.as_python(inputs[0], int), inputs[1:])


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
    """Emit the loop. Of the trip's values, the last of each of `kept` comes out, and all of each of `stacked`.

    `test` is the schedule's test, traced on its own, where it need not be part of the trip.
    """
    region, apply, wants_more = current_region(backend), backend.apply, outcome.value[0]
    stops = schedule.go is not True or wants_more is not True or schedule.length is None
    can_fail = type(outcome.failure) is not int or bool(outcome.failure)
    path = region.path() if schedule.length is None else True  # Off its path, the loop might never end.

    def on_path(go: Any) -> Any:
        return go if path is True else path if go is True else apply("logical_and", go, path)

    shown = [value for values in outcome.shown.values() for value in values]
    code_type = backend.promote(backend.type_of(0), backend.type_of(outcome.failure))
    # The state, in groups, each value with its type. UNBOUND has no value before the first trip.
    groups: list[list[tuple[Any, Any]]] = [
        [(on_path(schedule.go), go_type)] if stops and not test else [],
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

    def tested(values: list[Any]) -> list[Any]:
        assert test
        _, index, carried, *_ = split(values)
        return [backend.cast(on_path(test.resolve(test.value, test.graph([*index, *carried]))), go_type)]

    def body(values: list[Any]) -> list[Any]:
        going, index, carried, _, code, old_shown, rows = split(values)
        going = [True] if backend.stops_at_checks else tested(values) if test else going
        alive = going[0] if stops else apply("equal", code[0], 0) if can_fail else True
        results = outcome.graph([backend.cast(alive, go_type), *index, *rows, *carried])

        def known(value: Any) -> Any:
            return outcome.resolve(value, results)

        more, failure = known(wants_more), []
        if can_fail:
            now = known(outcome.failure), by_code(list(map(known, shown)))
            new_code, new_shown = checks.first_failure(backend, (code[0], by_code(old_shown)), now)
            failure = [new_code, *(value for key in outcome.shown for value in new_shown[key])]
            more = apply("logical_and", more, apply("equal", new_code, 0)) if stops else more
        moved = [old if leaf.last is UNBOUND else known(leaf.last) for leaf, old in zip(leaves, carried, strict=True)]
        state = [*[more] * len(groups[0]), *(position + 1 for position in index), *moved, *map(known, kept), *failure]
        return [mismatches.cast(backend, value, of) for value, (_, of) in zip(state, first, strict=True)] + list(
            map(known, stacked)
        )

    start = [backend.filler(of) if value is UNBOUND else mismatches.cast(backend, value, of) for value, of in first]
    trip = Extended(body, outcome.graph)
    outputs: list[Any] = []
    if test:
        last = backend.while_loop(Extended(tested, test.graph), trip, start)
    else:
        last, outputs = backend.loop(trip, start, list(schedule.sequences), schedule.length, stops=stops)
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
