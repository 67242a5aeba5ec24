"""How each kind of operation is emitted when some operands have a leading axis, with a lane for each iteration."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from autograph_lite.frameworks.backend import ArrayType

Shape = tuple[int, ...]


class Arrays(Protocol):
    """The operations that the rules need of a framework. They mean what NumPy's do, and promote no dtype."""

    flag: ArrayType
    index_dtypes: tuple[Any, ...]  # The signed integers of 32 and 64 bits.

    def outside(self, handle: Any) -> Any:
        """The array for which a reader has given this handle."""

    def constant(self, number: Any, of: ArrayType) -> Any: ...
    def arange(self, count: int) -> Any: ...
    def cast(self, array: Any, to: ArrayType) -> Any: ...
    def reshape(self, array: Any, shape: Shape) -> Any: ...
    def broadcast(self, array: Any, shape: Shape) -> Any: ...
    def transpose(self, array: Any, order: Sequence[int]) -> Any: ...
    def slice(self, array: Any, axis: int, positions: range) -> Any: ...
    def concatenate(self, parts: list[Any], axis: int) -> Any: ...
    def matmul(self, a: Any, b: Any) -> Any: ...
    def where(self, condition: Any, a: Any, b: Any) -> Any: ...

    def choose(self, condition: Any, a: Any, b: Any) -> Any:
        """`where`, between the results of arms that have gates. A reader must know it again."""

    def apply(self, name: str, *operands: Any) -> Any:
        """logical_and, logical_or, logical_not, add, equal, minimum or maximum."""

    def take(self, array: Any, indices: list[Any]) -> Any:
        """``array[*indices]``"""

    def put(self, array: Any, indices: list[Any], value: Any) -> Any:
        """A copy of `array` after ``array[*indices] = value``."""

    def gate(self, mask: Any, array: Any) -> Any:
        """`array`, through which no gradient goes back where `mask` is false. A reader must know it again."""

    def guard(self, mask: Any, array: Any, harmless: Any) -> Any:
        """`where`, for an index or a divisor. A reader must know it again."""


class Operand(NamedTuple):
    array: Any
    shape: Shape  # In one iteration.
    lanes: Shape  # The size of its leading axis, or nothing if all iterations share it.


# Of the framework, the lanes of the result and the operands.
Rule = Callable[..., Any]


def reshaped(arrays: Arrays, array: Any, shape: Shape) -> Any:
    return array if tuple(array.shape) == shape else arrays.reshape(array, shape)


def aligned(arrays: Arrays, operand: Operand, rank: int) -> Any:
    """The operand, such that it broadcasts against others of this rank as it does in one iteration."""
    if not operand.lanes:
        return operand.array
    return reshaped(arrays, operand.array, (*operand.lanes, *[1] * (rank - len(operand.shape)), *operand.shape))


def spread(arrays: Arrays, operand: Operand, lanes: Shape) -> Any:
    return operand.array if operand.lanes == lanes else arrays.broadcast(operand.array, (*lanes, *operand.shape))


def elementwise(function: Callable[..., Any]) -> Rule:
    def rule(arrays: Arrays, lanes: Shape, *operands: Operand) -> Any:
        rank = max((len(each.shape) for each in operands), default=0)
        return function(*(aligned(arrays, each, rank) for each in operands))

    return rule


def along(function: Callable[[Any, list[int]], Any], axes: Sequence[int]) -> Rule:
    return lambda arrays, lanes, operand: function(operand.array, [axis + len(lanes) for axis in axes])


def reshape(shape: Shape) -> Rule:
    return lambda arrays, lanes, operand: arrays.reshape(operand.array, (*lanes, *shape))


def broadcast(shape: Shape) -> Rule:
    return lambda arrays, lanes, operand: arrays.broadcast(aligned(arrays, operand, len(shape)), (*lanes, *shape))


def transpose(order: Sequence[int]) -> Rule:
    def rule(arrays: Arrays, lanes: Shape, operand: Operand) -> Any:
        return arrays.transpose(operand.array, [*range(len(lanes)), *(axis + len(lanes) for axis in order)])

    return rule


def concatenate(axis: int) -> Rule:
    def rule(arrays: Arrays, lanes: Shape, *parts: Operand) -> Any:
        return arrays.concatenate([spread(arrays, part, lanes) for part in parts], axis + len(lanes))

    return rule


def matmul(arrays: Arrays, lanes: Shape, a: Operand, b: Operand) -> Any:
    """Where the lanes share one matrix, they make one large product, which is far faster than many small ones."""
    if a.lanes and not b.lanes and len(b.shape) == 2:
        rows = arrays.reshape(a.array, (math.prod((*lanes, *a.shape[:-1])), a.shape[-1]))
        return arrays.reshape(arrays.matmul(rows, b.array), (*lanes, *a.shape[:-1], b.shape[1]))
    if b.lanes and not a.lanes and len(a.shape) == 2 and b.shape[1:] == (1,):
        rows = arrays.reshape(b.array, (*lanes, b.shape[0]))
        return arrays.reshape(arrays.matmul(rows, arrays.transpose(a.array, [1, 0])), (*lanes, a.shape[0], 1))
    return elementwise(arrays.matmul)(arrays, lanes, a, b)


def _positions(arrays: Arrays, indices: Sequence[Operand], own_lanes: Shape) -> tuple[list[Any], int]:
    """The indices, after one for the array's own lanes if it has any. Also the rank that they make."""
    rank = max(len(index.shape) for index in indices)
    leading = [Operand(arrays.arange(count), (), own_lanes) for count in own_lanes]
    return [aligned(arrays, index, rank) for index in (*leading, *indices)], rank


def take(arrays: Arrays, lanes: Shape, array: Operand, *indices: Operand) -> Any:
    return arrays.take(array.array, _positions(arrays, indices, array.lanes)[0])


def put(arrays: Arrays, lanes: Shape, array: Operand, value: Operand, *indices: Operand) -> Any:
    """If the result has no lanes, all of them write into the one array."""
    positions, rank = _positions(arrays, indices, lanes)
    rows = aligned(arrays, value, rank + len(array.shape) - len(indices))
    return arrays.put(spread(arrays, array, lanes), positions, rows)
