"""Reading and writing items. TensorFlow's own slices and masks may be traced, so there are no windows here."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.functions import FUNCTIONS
from autograph_lite.frameworks.tensorflow.types import (
    UNKNOWN_RANK,
    SymbolicNumber,
    as_dtype,
    cast,
    shape_of,
    type_of,
    unwrapped,
    wrapped,
)


def length(array: Any) -> Any:
    shape = shape_of(array)
    if not shape:
        raise TypeError("Scalar tensor has no `len()`")
    if type(shape[0]) is int:
        return shape[0]
    if not _is_range_under_xla(array):
        return cast(tf.shape(array, tf.int64)[0], type_of(0))
    start, limit, step = array.op.inputs
    return cast(tf.maximum(-((start - limit) // step), 0), type_of(0))


def _is_range_under_xla(array: Any) -> bool:
    """XLA cannot make a `tf.range` whose size it does not know, but a loop over one needs only its arguments."""
    is_range = type(array) is private.SymbolicTensor and array.op.type == "Range" and array.dtype.is_integer
    return is_range and array.shape[0] is None and private.under_xla()


def get_item(array: Any, index: Any) -> Any:
    if isinstance(array, np.ndarray) or type(array) is SymbolicNumber:
        return wrapped(private.numpy_get_item(unwrapped(array), _plain(_with_arrays(index))), type_of(array))
    if isinstance(array, tf.Tensor | tf.Variable) and any(map(_is_list_of_numbers, _parts(index))):
        if not _is_read_as_tuple(array, index):
            return private.numpy_get_item(unwrapped(array), _plain(_with_arrays(index)))
        if not tf.executing_eagerly():
            raise refusal(
                "TensorFlow reads this list as one index for each axis, but NumPy as a list of rows",
                "Write x[i, j] for the first, and x[[i, j], ...] for the second.",
            )
    if tf.executing_eagerly():
        return array[index]
    if _is_integer(index) and _is_range_under_xla(array):
        start, _, step = array.op.inputs
        return start + as_dtype(FUNCTIONS["where"](index < 0, index + length(array), index), array.dtype) * step
    if isinstance(array, tf.Tensor) and any(map(_is_integer_array, _parts(index))):
        return private.numpy_get_item(array, _plain(index))  # Its own `[]` gathers only with NumPy behaviour on.
    return array[_plain(index)]


def get_window(array: Any, windows: dict[int, tuple[Any, int]]) -> Any:
    bounds = [windows.get(axis, (0, -1)) for axis in range(max(windows) + 1)]
    starts, widths = zip(*bounds, *[(0, -1)] * (len(shape_of(array)) - len(bounds)), strict=True)
    part = tf.slice(unwrapped(array), tf.stack([as_dtype(start, tf.int64) for start in starts]), np.int64(widths))
    part.set_shape([size if width < 0 else width for size, width in zip(shape_of(array), widths, strict=True)])
    return wrapped(part, type_of(array))


def _is_integer_array(part: Any) -> bool:
    return isinstance(part, tf.Tensor) and part.dtype.is_integer and bool(part.shape.rank)


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _is_list_of_numbers(part: Any) -> bool:
    def is_number(item: Any) -> bool:
        return (isinstance(item, int | np.generic) or tf.is_tensor(item)) and not type_of(item).shape

    return isinstance(part, list) and all(is_number(item) or _is_list_of_numbers(item) for item in part)


def _is_read_as_tuple(array: Any, index: Any) -> bool:
    """Whether TensorFlow has a meaning of its own for this list, as it has for ``matrix[[1, 0]]``."""
    if not isinstance(index, list) or not index or len(index) > (array.shape.rank or len(index)):
        return False
    if private.has_numpy_indexing():
        return any(isinstance(item, list) for item in index)
    return all(_is_integer(item) and type(item) is not bool for item in index)


def _with_arrays(index: Any) -> Any:
    def as_array(items: list[Any]) -> Any:
        leaves = tf.nest.flatten(items)
        if any(map(tf.is_tensor, leaves)):
            return unwrapped(FUNCTIONS["asarray"](items))
        return np.asarray(items, None if leaves else int)

    parts = tuple(as_array(part) if _is_list_of_numbers(part) else part for part in _parts(index))
    return parts if isinstance(index, tuple) else parts[0]


def _plain(index: Any) -> Any:
    """`index`, with each traced Python integer in the dtype of the tensors beside it."""
    parts = _parts(index)
    bounds = [b for part in parts for b in ((part.start, part.stop, part.step) if type(part) is slice else (part,))]
    if not any(type(bound) is SymbolicNumber for bound in bounds):
        return index
    dtypes = [bound.dtype for bound in bounds if type(bound) is private.SymbolicTensor and bound.dtype.is_integer]

    def plain(part: Any) -> Any:
        if type(part) is slice:
            return slice(plain(part.start), plain(part.stop), plain(part.step))
        if type(part) is not SymbolicNumber:
            return part
        return as_dtype(part, dtypes[0] if dtypes and part.dtype.is_integer else part.dtype)

    return tuple(map(plain, parts)) if isinstance(index, tuple) else plain(index)


def set_item(array: Any, index: Any, value: Any) -> Any:
    of, tensor = type_of(array), unwrapped(array)
    if isinstance(value, list | tuple) and of.kind != "other":
        value = FUNCTIONS["asarray"](value)
    value = as_dtype(value, of.dtype) if of.kind != "other" else tf.convert_to_tensor(value, of.dtype)
    parts = _parts(index)
    if parts and all(map(_is_integer, parts)) and of.shape != UNKNOWN_RANK:
        updated = _at_position(tensor, parts, value)
    elif _is_mask(index) and shape_of(index) == of.shape and value.shape.rank == 0:
        updated = tf.where(index, value, tensor)
    else:
        updated = _anywhere(tensor, _plain(_with_arrays(index)), value)
    updated.set_shape(tensor.shape)
    return wrapped(updated, of)


def _is_integer(part: Any) -> bool:
    of = type_of(part) if isinstance(part, int | np.integer) or tf.is_tensor(part) else None
    return of is not None and of.kind == "int" and not of.shape


def _is_mask(index: Any) -> bool:
    return bool(tf.is_tensor(index)) and type_of(index).kind == "bool"


def _at_position(tensor: Any, parts: tuple[Any, ...], value: Any) -> Any:
    shape, position = shape_of(tensor), []
    if len(parts) > len(shape):
        raise IndexError(f"too many indices: the tensor has {len(shape)} axes, but {len(parts)} were indexed")
    for axis, (part, size) in enumerate(zip(parts, shape, strict=False)):
        if size is not None and not tf.is_tensor(part):
            position.append(range(size)[part])
        else:
            size, part = tf.shape(tensor)[axis] if size is None else size, as_dtype(part, tf.int32)
            position.append(tf.where(tf.less(part, 0), tf.add(part, size), part))
    rest = shape[len(parts) :]
    if None in rest or shape_of(value) != rest:
        value = _broadcast(value, tf.shape(tensor)[len(parts) :], len(rest))
    return tf.tensor_scatter_nd_update(tensor, [position], tf.expand_dims(value, 0))


def _anywhere(tensor: Any, index: Any, value: Any) -> Any:
    """The same index into the elements' positions says where each new element goes."""
    shape = tf.shape(tensor)
    positions = private.numpy_get_item(tf.reshape(tf.range(tf.size(tensor)), shape), index)
    value = _broadcast(value, tf.shape(positions), positions.shape.rank)
    flat = tf.tensor_scatter_nd_update(
        tf.reshape(tensor, [-1]), tf.reshape(positions, [-1, 1]), tf.reshape(value, [-1])
    )
    return tf.reshape(flat, shape)


def _broadcast(value: Any, shape: Any, rank: int | None) -> Any:
    if rank is not None and (value.shape.rank or 0) > rank:  # NumPy drops leading axes of size one.
        value = tf.squeeze(value, list(range(value.shape.rank - rank)))
    return tf.broadcast_to(value, shape)
