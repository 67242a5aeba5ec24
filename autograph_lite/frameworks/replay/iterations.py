"""A recorded iteration, of which many are emitted at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.frameworks.replay import rules
from autograph_lite.frameworks.replay.recording import Line, Operation, Recording, Value, broadcast_shape, nothing_fails
from autograph_lite.frameworks.replay.rules import Operand
from autograph_lite.frameworks.target import Iteration, Key, Part, Step, Target

_WIDEST_ELEMENT = 8  # In bytes.


class ReplayingTarget(Target):
    def unchecked(self, emit: Callable[[], list[Any]]) -> list[Any]:
        before = nothing_fails.set(True)
        try:
            return emit()
        finally:
            nothing_fails.reset(before)


class RecordedIteration(Iteration):
    has_gates = True

    def __init__(self, recording: Recording, inputs: list[Value], outputs: list[Value]) -> None:
        self._recording, self._counter = recording, inputs[0]
        self._shared: set[Value] = set()  # The versions of the arrays that all lanes write into.
        self._adopt(inputs, outputs)

    def _adopt(self, inputs: list[Value], outputs: list[Value]) -> None:
        recording = self._recording
        self._checks = [holds for holds, _ in recording.checks]
        self.inputs, self.outputs, self.checks = inputs, outputs, self._checks
        self._operations = recording.needed([*outputs, *self._checks])
        self.steps = [Step(each.name, each.operands, (value,), each.detail) for value, each in self._operations]

    def is_scalar(self, key: Any) -> bool:
        return not key.shape

    def _accesses(self, before: Value, after: Key) -> tuple[set[Value], list[tuple[Value, ...]]] | None:
        """The versions of an array and the indices of each read and write, if nothing else is done with it."""
        versions, places = {before}, []
        for value, operation in self._operations:
            if versions.isdisjoint(operation.operands):
                continue
            if operation.name not in ("take", "put") or not versions.isdisjoint(operation.operands[1:]):
                return None
            places.append(operation.operands[1 + (operation.name == "put") :])
            if operation.name == "put":
                versions.add(value)
        return (versions, places) if after in versions and after is not before else None

    def narrowed(self, carries: Sequence[tuple[Any, Key]]) -> tuple[Iteration, dict[int, Part]]:
        recording, parts, new = self._recording, {}, dict[Any, Any]()
        versions: set[Value] = set()
        for number, (before, after) in enumerate(carries):
            found = self._accesses(before, after)
            if found and sum(key in found[0] for key in self.outputs) == 1 and self._is_one_place(before, found[1]):
                indices = found[1][0]
                new[before] = Value(before.shaped(before.shape[len(indices) :]))
                parts[number], versions = self._part(indices), versions | found[0]
        for value, operation in self._operations if parts else ():
            operands = [new.get(each, each) for each in operation.operands]
            if versions.isdisjoint(operation.operands):
                new[value] = recording.again(value, operands)
            else:
                new[value] = recording.broadcast(operands[operation.name == "put"], operands[0].shape)
        if parts:
            recording.checks = [(new.get(holds, holds), message) for holds, message in recording.checks]
            self._adopt(*([new.get(key, key) for key in keys] for keys in (self.inputs, self.outputs)))
        return self, parts

    def _is_one_place(self, array: Value, places: list[tuple[Value, ...]]) -> bool:
        """Whether these indices are all the same, in every iteration."""
        first, *others = {tuple(map(_bare, indices, array.shape)) for indices in places}
        used = {each for _, operation in self._recording.needed(places[0]) for each in operation.operands}
        return not others and not broadcast_shape(first) and used.union(first).isdisjoint(self.inputs)

    def _part(self, indices: Sequence[Value]) -> Part:
        arrays = self._recording.arrays
        positions = functools.cache(lambda: self._recording.emit(indices, {}))
        return Part(
            lambda whole: arrays.take(whole, positions()), lambda whole, new: arrays.put(whole, positions(), new)
        )

    def partition(self, before: Any, after: Key) -> frozenset[Key] | None:
        """On some axis, each iteration must read and write at one index, which is its own."""
        found = self._accesses(before, after)
        if not found or not any(self._is_own([index.line for index in axis]) for axis in zip(*found[1], strict=False)):
            return None
        self._shared |= found[0]
        return frozenset(found[0])

    def _is_own(self, lines: Sequence[Line | None]) -> bool:
        if len(set(lines)) > 1 or not (lines[0] and lines[0].slope):
            return False
        low, high = self._recording.bounds(lines[0])
        return low >= 0 or high < 0

    def peak_bytes(self, varying: Sequence[Any]) -> int:
        """A framework that runs op by op may keep every value, as it does for a gradient."""
        own = {self._counter, *varying}
        for value, operation in self._operations:
            if value not in self._shared and not own.isdisjoint(operation.operands):
                own.add(value)
        return _WIDEST_ELEMENT * sum(math.prod(value.shape) for value in own) // 2

    def run(
        self, first: Any, count: int, shared: dict[Any, Any], rows: dict[Any, Any], wanted: Sequence[Any]
    ) -> list[Any]:
        recording, arrays, lanes = self._recording, self._recording.arrays, (count,)
        emitted = {key: Operand(array, key.shape, ()) for key, array in shared.items()}
        emitted |= {key: Operand(array, key.shape, lanes) for key, array in rows.items()}

        checks, windows = [] if nothing_fails.get() else self._checks, self._windows(first, count, set(rows))

        def operand(value: Value) -> Operand:
            if value is self._counter and value not in emitted:
                emitted[value] = Operand(self._numbers(first, count), (), lanes)
            elif value in windows and value not in emitted:
                array, positions = windows[value]
                emitted[value] = Operand(arrays.slice(operand(array).array, 0, positions), value.shape, lanes)
            return recording.operand(value, emitted)

        def stack(value: Value) -> Any:
            return operand(value).array if value in self._shared else rules.spread(arrays, operand(value), lanes)

        for value, operation in recording.needed([*wanted, *checks], windows):
            operands = list(map(operand, operation.operands))
            own = lanes if value not in self._shared and any(each.lanes for each in operands) else ()
            emitted[value] = Operand(operation.rule(arrays, own, *operands), value.shape, own)
        if checks:
            self.check(list(map(stack, checks)), [message for _, message in recording.checks])
        return list(map(stack, wanted))

    def _windows(self, first: Any, count: int, rows: set[Value]) -> dict[Value, tuple[Value, range]]:
        """The reads of an older array at the counter, which need no gather."""

        def window(operation: Operation) -> tuple[Value, range] | None:
            if operation.name != "take" or len(operation.operands) != 2 or type(first) is not int:
                return None
            array, index = operation.operands
            if array.operation or array in rows or index.shape or not index.line or index.line.slope <= 0:
                return None
            slope, offset = index.line
            positions = range(slope * first + offset, slope * (first + count - 1) + offset + 1, slope)
            return (array, positions) if positions.start >= 0 else None

        return {value: found for value, operation in self._operations if (found := window(operation))}

    def _numbers(self, first: Any, count: int) -> Any:
        arrays = self._recording.arrays
        if type(first) is not int:
            return arrays.apply("add", arrays.arange(count), first)
        return self._numbers(arrays.constant(first, self._counter.type), count) if first else arrays.arange(count)

    def check(self, flags: list[Any], messages: list[Any]) -> None:
        """Fail with the first message whose flag is false, in the first lane that has one."""
        raise NotImplementedError


def _bare(index: Value, size: int) -> Value:
    """The index as the program has it, before it was cast, checked or counted from the front."""
    if operands := index.made_by("may fail") or index.made_by("cast"):
        return _bare(operands[0], size) if operands[0].type.kind == "int" else index
    if operands := index.made_by("where"):
        test, wrapped, given = operands
        parts = [(pair[0], pair[1].constant) for pair in (test.made_by("less"), wrapped.made_by("add")) if pair]
        return _bare(given, size) if parts == [(given, 0), (given, size)] else index
    return index
