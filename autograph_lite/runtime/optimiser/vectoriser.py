"""Running independent iterations at once, a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.frameworks.target import Bounds, Iteration, Key, Start, Summary, Target
from autograph_lite.runtime.optimiser import folding, policy
from autograph_lite.runtime.optimiser.folding import Lanes
from autograph_lite.runtime.optimiser.recurrences import Dependence, Recurrence, recurrences
from autograph_lite.runtime.values import dtypes
from autograph_lite.runtime.values.facts import facts_of


class Outcome(NamedTuple):
    """What one iteration leaves, or a whole loop."""

    go: Any  # Whether it wants another iteration. True, or traced.
    state: list[Any]
    failure: list[Any]  # Nothing, or a code and the values that go with it.
    stacked: list[Any]


class CountedLoop(NamedTuple):
    first: int
    length: int
    start: Outcome  # Before any iteration.
    labels: list[str]  # For each array of the state.
    sequences: Sequence[Any]
    # Emits one iteration by `Target.speculate`, given whether it is made, its number, its rows and the state.
    step: Callable[[Any, Any, list[Any], list[Any]], Outcome]
    may_stop: bool
    includes: Callable[[Any], Any] | None = None  # Whether an iteration of this number is made at all.


class NotVectorised(Exception):
    """Says why. Nothing has been emitted."""


def _bounds_of(value: object) -> Bounds | None:
    return facts_of(value).span


def _is_coarse(of: ArrayType) -> bool:
    return of.kind == "float" and dtypes.exact_integers(of).high < 1 << 16


def _also_carrying(loop: CountedLoop, arrays: Sequence[Any]) -> CountedLoop:
    labels = [*loop.labels, *["an array that it changes in place"] * len(arrays)]
    return loop._replace(start=loop.start._replace(state=[*loop.start.state, *arrays]), labels=labels)


class Vectorised:
    def __init__(self, backend: Backend, target: Target, loop: CountedLoop, body: Summary) -> None:
        self._backend, self._target, self._loop = backend, target, loop
        self._is_masked = loop.may_stop or loop.start.go is not True or bool(loop.includes)
        if reason := policy.against_lanes(target.device(), body, not (self._is_masked or loop.start.failure)):
            raise NotVectorised(reason)
        iteration = self._traced()
        self._loop = loop = _also_carrying(loop, iteration.written)
        # In `out[i] += x[k]` over `k`, the carry is in effect one element.
        iteration, self._parts = self._adopt(iteration).narrowed(self._carries())
        self._adopt(iteration)
        others = [self._keys.go, *self._keys.failure, *self._keys.stacked, *iteration.checks]
        try:
            self._recurrences = recurrences(iteration, self._carries(), others)
        except Dependence as found:
            raise NotVectorised(f"an iteration needs `{loop.labels[found.carry]}` from the one before") from None
        for at, (each, value, label) in enumerate(zip(self._recurrences, loop.start.state, loop.labels, strict=True)):
            of = backend.type_of(value)
            if each.kind in ("best", "maximum", "minimum") and of.kind in ("complex", "other"):
                raise NotVectorised(f"`{label}` is neither an integer nor a float")
            if each.kind in ("add", "multiply") and _is_coarse(of):
                raise NotVectorised(f"`{label}` has so few digits that the order would show")
            is_whole = each.kind in folding.REDUCTIONS and at not in self._parts
            if is_whole and not policy.is_worth_folding(target.device(), each.kind, of):
                raise NotVectorised(f"one iteration's work on `{label}` is enough already")
        peak = iteration.peak_bytes([*self._rows, *[self._enabled] * self._is_masked])
        self.lanes = policy.lanes(target.device(), body, loop.length, peak, loop.may_stop)
        if not self.lanes:
            raise NotVectorised("one iteration is enough work already")

    def _adopt(self, iteration: Iteration) -> Iteration:
        self._iteration, rows = iteration, len(self._loop.sequences)
        _, self._enabled, *inputs = iteration.inputs
        self._rows, self._befores = inputs[:rows], inputs[rows:]
        self._keys = self._split(list(iteration.outputs))
        return iteration

    def _carries(self) -> list[tuple[Key, Key]]:
        return list(zip(self._befores, self._keys.state, strict=True))

    def _traced(self) -> Iteration:
        backend, loop = self._backend, self._loop

        def one(inputs: list[Any]) -> list[Any]:
            number, enabled, *rest = inputs
            rows, state = rest[: len(loop.sequences)], rest[len(loop.sequences) :]
            after = loop.step(enabled if self._is_masked else True, number, rows, state)
            if self._is_masked:
                pairs = zip(after.state, state, strict=True)
                masked = [new if new is old else backend.apply("where", enabled, new, old) for new, old in pairs]
                codes = [backend.apply("where", enabled, code, 0) for code in after.failure[:1]]
                after = after._replace(state=masked, failure=codes + after.failure[1:])
            return [backend.cast(after.go, backend.type_of(enabled)), *after.state, *after.failure, *after.stacked]

        rows = [backend.row_type(backend.type_of(sequence)) for sequence in loop.sequences]
        types = [backend.type_of(0), backend.type_of(True), *rows, *map(backend.type_of, loop.start.state)]
        counter, start = (loop.first, loop.first + loop.length - 1), Start(loop.start.state, self._is_masked)
        iteration = self._target.iteration(one, types, counter, _bounds_of, start)
        if iteration is None:
            raise NotVectorised(f"{backend.name} cannot run its body as a batch")
        return iteration

    def _split(self, values: list[Any]) -> Outcome:
        middle = 1 + len(self._loop.start.state)
        end = middle + len(self._loop.start.failure)
        return Outcome(values[0], values[1:middle], values[middle:end], values[end:])

    def emit(self) -> Outcome:
        start = self._loop.start
        size = len(start.state) - len(self._iteration.written)

        def flat(written: list[Any]) -> list[Any]:
            last = self._whole(start._replace(state=[*start.state[:size], *written]))
            return [last.go, *last.state, *last.failure, *last.stacked]

        last = self._split(self._iteration.around(flat))
        return last._replace(state=last.state[:size])

    def _whole(self, start: Outcome) -> Outcome:
        parts = self._parts
        state = [parts[at].take(value) if at in parts else value for at, value in enumerate(start.state)]
        last = self._chunks(start._replace(state=state))
        pairs = enumerate(zip(start.state, last.state, strict=True))
        return last._replace(state=[parts[at].put(old, new) if at in parts else new for at, (old, new) in pairs])

    def _chunks(self, first: Outcome) -> Outcome:
        backend, loop, lanes = self._backend, self._loop, self.lanes
        chunks, left_over = divmod(loop.length, lanes)
        if chunks == 1:
            done = self._chunk(0, lanes, first)
        else:
            flag = backend.type_of(True)

            def body(values: list[Any]) -> list[Any]:
                before = self._split(values[:-1])
                after = self._chunk(values[-1], lanes, before if self._is_masked else before._replace(go=True))
                return [backend.cast(after.go, flag), *after.state, *after.failure, values[-1] + lanes, *after.stacked]

            start = [backend.cast(first.go, flag), *first.state, *first.failure]
            offset = backend.cast(0, backend.type_of(0))
            last, stacks = backend.loop(body, [*start, offset], [], chunks, stops=loop.may_stop)
            rows = [backend.apply("reshape", each, (chunks * lanes, *each.shape[2:])) for each in stacks]
            done = self._split(last[:-1])._replace(stacked=rows)
            done = done if loop.may_stop else done._replace(go=first.go)
        if not left_over:
            return done
        rest = self._chunk(chunks * lanes, left_over, done)
        pairs = zip(done.stacked, rest.stacked, strict=True)
        return rest._replace(stacked=[backend.apply("concatenate", list(pair)) for pair in pairs])

    def _chunk(self, offset: Any, count: int, before: Outcome) -> Outcome:
        backend, loop, keys, apply = self._backend, self._loop, self._keys, self._backend.apply
        lanes, first, go = Lanes(backend, self._target, count), loop.first + offset, before.go
        rows = {key: self._window(each, offset, count) for key, each in zip(self._rows, loop.sequences, strict=True)}
        shared = {key: self._given(at, before.state[at]) for at, key in enumerate(self._befores)}

        def run(enabled: Any, wanted: Sequence[Key]) -> list[Any]:
            own = {self._enabled: enabled} if self._is_masked else {}
            return self._iteration.run(first, count, shared, rows | own, wanted)

        enabled = None
        if self._is_masked:
            enabled = loop.includes(lanes.numbers() + first) if loop.includes else lanes.numbers() >= 0
            enabled = enabled if go is True else apply("logical_and", enabled, go)
        if loop.may_stop:
            (goes_on,) = self._target.unchecked(lambda: run(enabled, [keys.go]))
            stops = apply("logical_and", enabled, apply("logical_not", goes_on))
            enabled = apply("logical_and", enabled, lanes.numbers() <= lanes.first(stops))
            go = apply("logical_and", go, apply("logical_not", apply("any", stops)))
        pairs = zip(keys.state, self._recurrences, strict=True)
        changing = [key for after, each in pairs if each.kind != "invariant" for key in each.factors or [after]]
        tests = [key for each in self._recurrences for key in folding.predicates(each.sets)]
        wanted = list(dict.fromkeys([*changing, *tests, *keys.failure, *keys.stacked]))
        stacks = dict(zip(wanted, run(enabled, wanted), strict=True))
        state = self._folded(lanes, count, before.state, stacks)
        failure = self._earliest(lanes, before.failure, [stacks[key] for key in keys.failure])
        return Outcome(go, state, failure, [stacks[key] for key in keys.stacked])

    def _window(self, sequence: Any, offset: Any, count: int) -> Any:
        if count == self._loop.length:
            return sequence
        return self._backend.get_window(sequence, {0: (offset, count)})

    def _given(self, number: int, before: Any) -> Any:
        each = self._recurrences[number]
        backend, of = self._backend, self._backend.type_of(before)
        if each.order and each.leader == number:
            if each.order.takes_nan and of.kind == "float":  # Every candidate beats it, even an infinite one.
                return backend.cast(math.nan, of)
            each = Recurrence("maximum" if each.order.is_greater else "minimum")
        if each.kind in ("last", "best"):  # With the old value, a loop around this one would see a dependence.
            return backend.filler(of)
        return folding.neutral(backend, each.kind, of) if each.kind in folding.REDUCTIONS else before

    def _folded(self, lanes: Lanes, count: int, befores: list[Any], stacks: dict[Key, Any]) -> list[Any]:
        backend, afters = self._backend, [stacks.get(key) for key in self._keys.state]
        won: dict[int, Any] = {}
        for leader, each in enumerate(self._recurrences):
            if each.order and each.leader == leader:
                group = [leader, *(at for at, other in enumerate(self._recurrences) if other == each and at != leader)]
                sets = lanes.flags(each.sets, stacks)
                takes, rows = lanes.contest(each.order, befores[leader], sets, [afters[at] for at in group])
                won |= {
                    at: backend.apply("where", takes, row, befores[at]) for at, row in zip(group, rows, strict=True)
                }

        def folded(number: int, each: Recurrence, before: Any, stack: Any) -> Any:
            if each.kind in ("invariant", "writes"):
                return stack if each.kind == "writes" else before
            if each.factors:
                return lanes.dot(before, *(stacks[key] for key in each.factors))
            if each.kind in folding.REDUCTIONS:
                return lanes.reduced(each.kind, before, stack)
            if each.kind == "best":
                return won[number]
            if (sets := lanes.flags(each.sets, stacks)) is True:
                return lanes.taken(True, stack, count - 1, before)
            return lanes.taken(backend.apply("any", sets), stack, lanes.last(sets), before)

        parts = enumerate(zip(self._recurrences, befores, afters, strict=True))
        return [backend.cast(folded(number, *part), backend.type_of(part[1])) for number, part in parts]

    def _earliest(self, lanes: Lanes, before: list[Any], stacks: list[Any]) -> list[Any]:
        if not before:
            return []
        backend = self._backend
        lane, is_first = lanes.first(stacks[0] != 0), before[0] == 0
        pairs = zip(stacks, before, strict=True)
        return [backend.cast(lanes.taken(is_first, stack, lane, old), backend.type_of(old)) for stack, old in pairs]
