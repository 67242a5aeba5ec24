"""A traced block as a run of operations that have no effect and no conditional. Each knows how to emit itself.

A framework's reader goes through the block's graph, and calls one method here for each operation that it knows.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.replay import rules
from autograph_lite.frameworks.replay.rules import Arrays, Operand, Rule, Shape
from autograph_lite.frameworks.target import Bounds, Summary

DEAR = 8  # The additions that take as long as a root or a logarithm.
_INT32 = 1 << 31
_ORDERINGS = {"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge}
# While it is set, a bad index or divisor gives any value in place of an error.
nothing_fails = contextvars.ContextVar("nothing_fails", default=False)


class Declined(Exception):
    """Names what the block has that cannot be replayed."""


class Line(NamedTuple):
    """Says that each element of an integer or a flag is ``slope * counter + offset``."""

    slope: int
    offset: int


class Value:
    def __init__(self, of: ArrayType, line: Line | None = None, handle: Any = None) -> None:
        if not all(type(size) is int for size in of.shape) or of.kind not in ("bool", "int", "float"):
            raise Declined("a value of an unknown size or an unusual type")
        self.type, self.line = of, line
        self.shape: Shape = of.shape
        self.handle = handle  # Set if it comes from outside.
        self.operation: Operation | None = None

    @property
    def constant(self) -> int | None:
        return self.line.offset if self.line and not self.line.slope else None

    def made_by(self, name: str) -> tuple[Value, ...]:
        """The operands of the operation that makes it, if that has this name."""
        return self.operation.operands if self.operation and self.operation.name == name else ()

    def shaped(self, shape: Iterable[int]) -> ArrayType:
        return self.type._replace(shape=tuple(shape))


class Operation(NamedTuple):
    name: str  # As for a `Step`.
    operands: tuple[Value, ...]
    rule: Rule
    detail: Hashable
    work: int
    is_skipped: bool  # Whether it was under a conditional.


class Recording:
    def __init__(self, arrays: Arrays, counter: Bounds = (0, 0)) -> None:
        self.arrays, self.counter = arrays, counter
        self.checks: list[tuple[Value, Any]] = []  # Each is a flag that must hold, and a message.
        self.mask: Value | None = None  # Whether Python would compute what is being read.
        self._values: dict[Hashable, Value] = {}
        self._gated: dict[tuple[Value | None, Value], Value] = {}
        self._depth = 0

    def _add(
        self, name: str, operands: Sequence[Value], of: ArrayType, rule: Rule, detail: Hashable = None, work: int = 0
    ) -> Value:
        """The same operation of the same operands gives the same value."""
        if (result := self._values.get(key := (name, *operands, detail, of))) is None:
            result = self._values[key] = Value(of)
            result.operation = Operation(name, tuple(operands), rule, (detail, of), work, self._depth > 0)
        if self.mask and all(self._gated.get((self.mask, a)) is a for a in operands if a.type.kind == "float"):
            self._gated[self.mask, result] = result
        return result

    def needed(self, results: Iterable[Value], given: Iterable[Value] = ()) -> list[tuple[Value, Operation]]:
        """What must be computed for these results, in order."""
        live, known, found = set(results), set(given), []
        for value in reversed(self._values.values()):
            if value in live and value not in known and value.operation:
                found.append((value, value.operation))
                live.update(value.operation.operands)
        return found[::-1]

    def summary(self, results: Iterable[Value]) -> Summary:
        operations = [each for _, each in self.needed([*results, *(holds for holds, _ in self.checks)]) if each.work]
        skipped = sum(each.work for each in operations if each.is_skipped)
        return Summary(len(operations), sum(each.work for each in operations), skipped)

    def operand(self, value: Value, emitted: dict[Value, Operand]) -> Operand:
        if value not in emitted:
            emitted[value] = Operand(self.arrays.outside(value.handle), value.shape, ())
        return emitted[value]

    def emit(self, results: Sequence[Value], given: dict[Value, Any]) -> list[Any]:
        emitted = {value: Operand(array, value.shape, ()) for value, array in given.items()}
        for value, operation in self.needed(results):
            operands = [self.operand(each, emitted) for each in operation.operands]
            emitted[value] = Operand(operation.rule(self.arrays, (), *operands), value.shape, ())
        return [self.operand(value, emitted).array for value in results]

    # What is known of integers

    def bounds(self, line: Line) -> Bounds:
        low, high = sorted(line.slope * end + line.offset for end in self.counter)
        return low, high

    def _line(self, name: str, lines: list[Line]) -> Line | None:
        a, b = lines[0], lines[-1]
        if name in ("add", "subtract"):
            sign = 1 if name == "add" else -1
            return Line(a.slope + sign * b.slope, a.offset + sign * b.offset)
        if name == "multiply" and not (a.slope and b.slope):
            return Line(a.slope * b.offset + b.slope * a.offset, a.offset * b.offset)
        if name in _ORDERINGS:
            gaps = self.bounds(Line(a.slope - b.slope, a.offset - b.offset))
            first, last = (_ORDERINGS[name](gap, 0) for gap in gaps)
            return Line(0, first) if first == last else None
        return a if name == "same" else None

    def _with_line(self, result: Value, name: str, operands: Sequence[Value]) -> Value:
        lines = [each.line for each in operands if each.line]
        if lines and len(lines) == len(operands) and (line := self._line(name, lines)):
            low, high = self.bounds(line)
            fits = result.type.dtype in self.arrays.index_dtypes and -_INT32 <= low <= high < _INT32
            is_same_flag = name == "same" and result.type.kind == operands[0].type.kind == "bool"
            result.line = line if fits or is_same_flag or name in _ORDERINGS else None
        return result

    # Masks

    @contextlib.contextmanager
    def only_where(self, flag: Value | None, *, skips: bool = False) -> Iterator[None]:
        """Read what Python computes only where `flag` holds. Elsewhere it must not fail, or spoil a gradient."""
        outer = self.mask
        self.mask = self.logical("logical_and", outer, flag) if outer and flag else flag or outer
        self._depth += skips
        try:
            yield
        finally:
            self.mask, self._depth = outer, self._depth - skips

    def gate(self, mask: Value, value: Value) -> Value:
        if (mask, value) not in self._gated:
            of = value.shaped(broadcast_shape([mask, value]))
            gated = self._add("copy", [mask, value], of, rules.elementwise(self.arrays.gate), work=_size(value))
            self._gated[mask, value] = self._gated[mask, gated] = gated
        return self._gated[mask, value]

    def _gates(self, operands: Sequence[Value]) -> list[Value]:
        """For an operation that may make a NaN of a zero gradient. A value with no operands has no gradient."""
        mask = self.mask
        return [self.gate(mask, each) if mask and self.has_gradient(each) else each for each in operands]

    def has_gradient(self, value: Value) -> bool:
        is_constant = value.operation and not any(each.type.kind == "float" for each in value.operation.operands)
        return value.type.kind == "float" and not is_constant

    def guard(self, mask: Value, value: Value, harmless: Value) -> Value:
        operands = [mask, value, harmless]
        of = value.shaped(broadcast_shape(operands))
        return self._add("guard", operands, of, rules.elementwise(self.arrays.guard), work=_size(value))

    def _harmless(self, value: Value, number: int, repair: Callable[[Any], Any], detail: Hashable) -> Value:
        if self.mask:
            value = self.guard(self.mask, value, self.constant(number, value.shaped(())))
        rule = rules.elementwise(lambda array: repair(array) if nothing_fails.get() else array)
        return self._add("may fail", [value], value.type, rule, detail)

    def _index(self, index: Value, size: int, lowest: int) -> Value:
        bare = index
        while parts := bare.made_by("guard") or bare.made_by("may fail"):
            bare = parts[len(parts) // 2]
        if bare.line and bare.shape == index.shape:
            low, high = self.bounds(bare.line)
            if lowest <= low and high < size:
                return bare
        if not size:
            raise Declined("an index into nothing")

        def clipped(array: Any) -> Any:
            ends = [self.arrays.constant(end, index.shaped(())) for end in (lowest, size - 1)]
            return self.arrays.apply("minimum", self.arrays.apply("maximum", array, ends[0]), ends[1])

        return self._harmless(index, 0, clipped, (lowest, size))

    def divisor(self, value: Value) -> Value:
        """For a division of integers."""

        def not_zero(array: Any) -> Any:
            zero, one = (self.arrays.constant(number, value.shaped(())) for number in (0, 1))
            return self.arrays.where(self.arrays.apply("equal", array, zero), one, array)

        return value if value.constant else self._harmless(value, 1, not_zero, "divisor")

    def check(self, holds: Value, message: Any) -> None:
        holds = self.logical("logical_or", self.logical("logical_not", self.mask), holds) if self.mask else holds
        self.checks.append((holds, message))

    # Operations

    def plain(self, make: Callable[[], Any], of: ArrayType, detail: Hashable, number: Any = None) -> Value:
        """A value that has no operands. If it is a `number`, each of its elements is that."""
        is_flag = of.kind == "bool" and number is not None
        result = self._add(str(bool(number)).lower() if is_flag else "constant", [], of, lambda *_: make(), detail)
        if is_flag or (of.kind == "int" and type(number) is int and abs(number) < _INT32):
            result.line = Line(0, bool(number) if is_flag else number)
        return result

    def constant(self, number: Any, of: ArrayType) -> Value:
        return self.plain(lambda: self.arrays.constant(number, of), of, repr(number), number)

    def elementwise(
        self,
        name: str,
        operands: Sequence[Value],
        of: ArrayType,
        function: Callable[..., Any],
        detail: Hashable = None,
        *,
        is_linear: bool = True,
        cost: int = 1,
    ) -> Value:
        """It `is_linear` if a zero gradient stays zero, whatever the operands are."""
        given = operands if is_linear or of.kind != "float" else self._gates(operands)
        result = self._add(name, given, of, rules.elementwise(function), detail, cost * math.prod(of.shape))
        return self._with_line(result, name, operands)

    def logical(self, name: str, *flags: Value) -> Value:
        of = self.arrays.flag._replace(shape=broadcast_shape(flags))
        return self.elementwise(name, flags, of, functools.partial(self.arrays.apply, name))

    def cast(self, value: Value, to: ArrayType) -> Value:
        if value.type.dtype == to.dtype:
            return value
        rule = rules.elementwise(lambda array: self.arrays.cast(array, to))
        return self._with_line(self._add("cast", [value], to._replace(shape=value.shape), rule), "same", [value])

    def where(self, flag: Value, a: Value, b: Value, *, of_arms: bool = False) -> Value:
        shape = broadcast_shape([flag, a, b])
        if a is b or flag.constant is not None:
            return self.broadcast(a if flag.constant else b, shape)
        if a.type.kind == "bool" and (a.constant, b.constant) != (None, None):
            fixed, other = (b, a) if a.constant is None else (a, b)
            flag = flag if (fixed is a) == fixed.constant else self.logical("logical_not", flag)
            return self.broadcast(self.logical("logical_or" if fixed.constant else "logical_and", flag, other), shape)
        if not flag.shape and (merged := self._either_writes(flag, a, b, of_arms)):
            return merged
        function = self.arrays.choose if of_arms else self.arrays.where
        return self.elementwise("where", [flag, a, b], a.shaped(shape), function, of_arms)

    def chosen(self, flag: Value, a: Value, b: Value) -> Value:
        """`where` for the results of two arms, which must not be broadcast."""
        if a.shape != b.shape:
            raise Declined("a size that differs between paths")
        return self.where(flag, a, b, of_arms=True)

    def _either_writes(self, flag: Value, a: Value, b: Value, of_arms: bool) -> Value | None:
        """Between two versions of one array, choose only the elements that either has written."""
        histories = _history(a), _history(b)
        result = next((version for version in histories[0] if version in histories[1]), None)
        if result is None:
            return None
        writes = [history[: history.index(result)][::-1] for history in histories]
        # Several indices may name one element, whose old value would then get its gradient several times.
        if any(math.prod(broadcast_shape(each.made_by("put")[2:])) > 1 for each in itertools.chain(*writes)):
            return None
        for side, versions in enumerate(writes):
            for version in versions:
                _, new, *indices = version.made_by("put")
                old = self._taken(result, indices)
                pair = (old, new) if side else (new, old)
                result = self._put(result, indices, self.where(flag, *pair, of_arms=of_arms))
        return result

    def along(
        self,
        value: Value,
        axes: Iterable[int],
        of: ArrayType,
        function: Callable[[Any, list[int]], Any],
        detail: Hashable,
        *,
        is_linear: bool = True,
    ) -> Value:
        """An operation that takes some axes, and treats the others alike. Given none, it takes one of size 1."""
        axes = [axis % len(value.shape) for axis in axes if value.shape]
        if not axes:
            column = self.reshape(value, (*value.shape, 1))
            return self.along(column, [-1], of, function, detail, is_linear=is_linear)

        def shaped(arrays: Arrays, lanes: Shape, operand: Operand) -> Any:
            return rules.reshaped(arrays, rules.along(function, axes)(arrays, lanes, operand), (*lanes, *of.shape))

        operands = [value] if is_linear or of.kind != "float" else self._gates([value])
        return self._add("along", operands, of, shaped, (detail, *axes), _size(value))

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        if source := value.made_by("reshape"):
            return self.reshape(source[0], shape)
        if (guarded := value.made_by("guard")) and not guarded[0].shape:
            return self.guard(guarded[0], self.reshape(guarded[1], shape), guarded[2])
        return self._with_line(
            self._add("reshape", [value], value.shaped(shape), rules.reshape(shape)), "same", [value]
        )

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        result = self._add(
            "expand" if value.shape else "broadcast", [value], value.shaped(shape), rules.broadcast(shape)
        )
        return self._with_line(result, "same", [value])

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        order = [axis % len(value.shape) for axis in order]
        if order == sorted(order):
            return value
        of = value.shaped(value.shape[axis] for axis in order)
        return self._add("transpose", [value], of, rules.transpose(order), tuple(order))

    def slice(self, value: Value, axis: int, part: slice) -> Value:
        axis %= len(value.shape)
        positions = range(value.shape[axis])[part]
        if positions == range(value.shape[axis]):
            return value
        of = value.shaped(len(positions) if at == axis else size for at, size in enumerate(value.shape))
        rule = rules.along(lambda array, axes: self.arrays.slice(array, axes[0], positions), [axis])
        return self._add("slice", [value], of, rule, (axis, positions), math.prod(of.shape))

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        axis, shape = axis % len(parts[0].shape), list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        if len(parts) == 1:
            return parts[0]
        return self._add("concatenate", parts, parts[0].shaped(shape), rules.concatenate(axis), axis, math.prod(shape))

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        shape = parts[0].shape
        axis %= len(shape) + 1
        return self.concatenate([self.reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts], axis)

    def matmul(self, a: Value, b: Value, shape: Shape) -> Value:
        a, b = self._gates([a, b])
        a = a if len(a.shape) > 1 else self.reshape(a, (1, *a.shape))
        b = b if len(b.shape) > 1 else self.reshape(b, (*b.shape, 1))
        of = a.shaped((*_broadcast([a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1]))
        return self.reshape(self._add("matmul", [a, b], of, rules.matmul, work=math.prod(shape) * a.shape[-1]), shape)

    def _indices(self, array: Value, indices: Sequence[Value], from_end: bool) -> list[Value]:
        if any(index.type.kind != "int" for index in indices):
            raise Declined("a mask as an index")
        return [self._index(index, size, -size * from_end) for index, size in zip(indices, array.shape, strict=False)]

    def take(self, array: Value, indices: Sequence[Value], *, from_end: bool) -> Value:
        """``array[*indices]``. A negative index counts `from_end`, or else is an error."""
        return self._taken(array, self._indices(array, indices, from_end))

    def take_along(self, array: Value, axis: int, index: Value, *, from_end: bool) -> Value:
        """NumPy's `take`."""
        axis, rank = axis % len(array.shape), len(index.shape)
        rest = (*array.shape[:axis], *array.shape[axis + 1 :])
        if not rank and (at := index.constant) is not None and -array.shape[axis] * from_end <= at < array.shape[axis]:
            return self.reshape(self.slice(array, axis, slice(at, at + 1 or None)), rest)
        leading = self.transpose(array, [axis, *range(axis), *range(axis + 1, len(array.shape))])
        rows = self.take(leading, [index], from_end=from_end)
        return self.transpose(rows, [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(rows.shape))])

    def _taken(self, array: Value, indices: Sequence[Value]) -> Value:
        if (earlier := array.made_by("take")) and not broadcast_shape(earlier[1:]):
            return self._taken(earlier[0], [*earlier[1:], *indices])
        of = array.shaped((*broadcast_shape(indices), *array.shape[len(indices) :]))
        return self._add("take", [array, *indices], of, rules.take, work=math.prod(of.shape))

    def put(self, array: Value, indices: Sequence[Value], value: Value, *, from_end: bool) -> Value:
        if broadcast_shape(indices) == (1,):  # The same write, in the form that a read has.
            indices = [self.reshape(index, ()) for index in indices]
        return self._put(array, self._indices(array, indices, from_end), value)

    def _put(self, array: Value, indices: Sequence[Value], value: Value) -> Value:
        shape = (*broadcast_shape(indices), *array.shape[len(indices) :])
        if (inner := value.made_by("put")) and inner[0].made_by("take") == (array, *indices) and value.shape == shape:
            if not broadcast_shape(indices):  # As in `table[i][j] = x`.
                return self._put(array, [*indices, *inner[2:]], inner[1])
        value = self.reshape(value, value.shape[max(len(value.shape) - len(shape), 0) :])
        return self._add("put", [array, value, *indices], array.type, rules.put, work=math.prod(shape))

    def again(self, value: Value, operands: Sequence[Value]) -> Value:
        """The operation that makes `value`, of other operands that stand for its own."""
        assert value.operation
        name, own, rule, detail, work, _ = value.operation
        return value if own == tuple(operands) else self._add(name, operands, value.type, rule, detail, work)

    def either(self, flag: Value, if_true: Callable[[], list[Any]], if_false: Callable[[], list[Any]]) -> list[Any]:
        """Read the arms of a conditional, and return the pairs of their results."""
        with self.only_where(flag, skips=True):
            first = if_true()
        with self.only_where(self.logical("logical_not", flag), skips=True):
            return list(zip(first, if_false(), strict=True))


def _history(array: Value) -> list[Value]:
    versions = [array]
    while operands := versions[-1].made_by("put"):
        versions.append(operands[0])
    return versions


def _size(value: Value) -> int:
    return math.prod(value.shape)


def _broadcast(shapes: Iterable[Shape]) -> Shape:
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(min(sizes) and max(sizes) for sizes in columns)[::-1]


def broadcast_shape(values: Iterable[Value]) -> Shape:
    return _broadcast(value.shape for value in values)
