"""The operations that a replayed block is made of. A gradient tape sees them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.replay.rules import Shape
from autograph_lite.frameworks.tensorflow import zero_cotangents
from autograph_lite.frameworks.tensorflow.types import as_dtype, negated

ROLE = "_autograph_lite_role"  # "gate" or "guard", on a SelectV2.
_raw = tf.raw_ops
_OPERATIONS = {
    **{"logical_and": _raw.LogicalAnd, "logical_or": _raw.LogicalOr, "logical_not": negated},
    **{"add": _raw.AddV2, "equal": _raw.Equal, "maximum": _raw.Maximum, "minimum": _raw.Minimum},
}


def _sizes(shape: Sequence[int]) -> Any:
    return tf.constant(np.array(shape, np.int32))


def _select(role: str, condition: Any, a: Any, b: Any) -> Any:
    result = _raw.SelectV2(condition=condition, t=a, e=b)
    setattr(result.op, ROLE, role)
    return result


class TensorFlowArrays:
    flag = ArrayType("bool", tf.bool)
    index_dtypes: tuple[Any, ...] = (tf.int32, tf.int64)

    def outside(self, handle: Callable[[], Any]) -> Any:
        return handle()

    def constant(self, number: Any, of: ArrayType) -> Any:
        scalar = tf.constant(np.asarray(number, of.dtype.as_numpy_dtype))
        return _raw.Fill(dims=_sizes(of.shape), value=scalar) if of.shape else scalar

    def arange(self, count: int) -> Any:
        return tf.range(count, dtype=tf.int64)

    def cast(self, array: Any, to: ArrayType) -> Any:
        return as_dtype(array, to.dtype)

    def reshape(self, array: Any, shape: Shape) -> Any:
        return _raw.Reshape(tensor=array, shape=_sizes(shape))

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return array if tuple(array.shape) == shape else _raw.BroadcastTo(input=array, shape=_sizes(shape))

    def transpose(self, array: Any, order: Sequence[int]) -> Any:
        return _raw.Transpose(x=array, perm=_sizes(order))

    def slice(self, array: Any, axis: int, positions: range) -> Any:
        if positions == range(array.shape[axis]):
            return array
        whole, positions = (1 << axis) - 1, positions or range(0)
        begin, end, strides = (_sizes([1] * axis + [at]) for at in (positions.start, positions.stop, positions.step))
        open_end = whole | (positions.stop < 0) << axis
        return _raw.StridedSlice(
            input=array, begin=begin, end=end, strides=strides, begin_mask=whole, end_mask=open_end
        )

    def concatenate(self, parts: list[Any], axis: int) -> Any:
        return _raw.ConcatV2(values=parts, axis=axis)

    def matmul(self, a: Any, b: Any) -> Any:
        return _raw.MatMul(a=a, b=b) if a.shape.rank == b.shape.rank == 2 else _raw.BatchMatMulV2(x=a, y=b)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        result = _select("", condition, a, b)
        if result.dtype.is_floating:
            zero_cotangents.guard_construct(result.op, [])
        return result

    choose = where

    def apply(self, name: str, *operands: Any) -> Any:
        return _OPERATIONS[name](**dict(zip("xy", operands, strict=False)))

    def _positions(self, indices: list[Any]) -> Any:
        """There is always a leading axis. Without one, a scatter fails, and so does a gather's gradient."""
        indices = indices if any(index.shape.rank for index in indices) else [self.reshape(i, (1,)) for i in indices]
        shape = np.broadcast_shapes(*(tuple(index.shape) for index in indices))
        dtype = indices[0].dtype if len({index.dtype for index in indices}) == 1 else tf.int64
        return _raw.Pack(values=[self.broadcast(as_dtype(index, dtype), shape) for index in indices], axis=len(shape))

    def take(self, array: Any, indices: list[Any]) -> Any:
        if array.dtype.is_floating:  # The gradient of a gather is sparse. That of indexing is not.
            array = self.reshape(array, tuple(array.shape))
        if len(indices) == 1:
            return _raw.GatherV2(params=array, indices=indices[0], axis=0)
        rows = _raw.GatherNd(params=array, indices=self._positions(indices))
        return rows if any(index.shape.rank for index in indices) else self.reshape(rows, tuple(rows.shape[1:]))

    def put(self, array: Any, indices: list[Any], value: Any) -> Any:
        positions = self._positions(indices)
        rows = self.broadcast(value, (*positions.shape[:-1], *array.shape[len(indices) :]))
        return _raw.TensorScatterUpdate(tensor=array, indices=positions, updates=rows)

    def gate(self, mask: Any, array: Any) -> Any:
        return _select("gate", mask, array, tf.stop_gradient(array))

    def guard(self, mask: Any, array: Any, harmless: Any) -> Any:
        return _select("guard", mask, array, harmless)
