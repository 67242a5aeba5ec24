"""Sizes that are known only when the graph runs.

TensorFlow shows each as None, which compares, counts and tests as no size does. Converted code gets the number that it
would get op by op. All other code, TensorFlow's and Keras's first of all, still gets the None that it expects.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.conversion.frames import is_converted, refusal
from autograph_lite.frameworks.backend import Node
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import SymbolicNumber, as_dtype, cast, is_a, type_of

# These state what is known of a shape while tracing, so they take None for the rest.
_DECLARATIONS = frozenset(
    """
    Input InputSpec KerasTensor RaggedTensorSpec SparseTensorSpec TensorShape TensorSpec assert_is_compatible_with build
    compute_output_shape ensure_shape is_compatible_with merge_with placeholder_with_default set_shape
    """.split()
)
_DECLARING_KEYWORDS = ("TensorArray", "while_loop_v2")  # These do so only in a keyword that has "shape" in its name.


def _as_size(tensor: Any) -> Any:
    return cast(tensor, type_of(0))


def _declared(value: Any) -> Any:
    if type(value) is tuple or type(value) is list:
        return type(value)(map(_declared, value))
    if is_a(value, _RunTimeShape):
        return tf.TensorShape(value)
    return None if type(value) is SymbolicNumber else value


class _RunTimeShape(tf.TensorShape):
    """An ordinary `TensorShape`, except to converted code."""

    def __init__(self, declared: Any) -> None:
        super().__init__(declared)
        self._graph = private.function_graphs()[-1]

    def is_in_scope(self) -> bool:
        """Whether its tensors can be used here. A shape may be kept for longer than its graph."""
        return private.function_graphs()[-1] is self._graph

    def __contains__(self, size: object) -> bool:
        return size in super().as_list()

    def _is_asked_by_converted_code(self) -> bool:
        caller = sys._getframe(2)
        is_runtime = str(caller.f_globals.get("__name__")).startswith("autograph_lite.runtime.")
        return (is_runtime or is_converted(caller)) and self.is_in_scope()


class _OfKnownRank(_RunTimeShape):
    def __init__(self, sizes: Any) -> None:
        self.sizes = tuple(sizes)
        super().__init__([None if tf.is_tensor(size) else size for size in self.sizes])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _OfKnownRank(self.sizes[key]) if self.is_in_scope() else super().__getitem__(key)
        return self.sizes[key] if self._is_asked_by_converted_code() else super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sizes if self._is_asked_by_converted_code() else super().as_list())

    def as_list(self) -> list[Any]:
        return list(self.sizes if self._is_asked_by_converted_code() else super().as_list())

    def num_elements(self) -> Any:
        return math.prod(self.sizes) if self._is_asked_by_converted_code() else super().num_elements()

    def concatenate(self, other: Any) -> Any:
        more = _sizes_or_items(other)
        return _OfKnownRank(self.sizes + more) if more and self.is_in_scope() else super().concatenate(other)

    def __radd__(self, other: Any) -> Any:
        more = _sizes_or_items(other)
        return _OfKnownRank(more + self.sizes) if more and self.is_in_scope() else super().__radd__(other)

    def __add__(self, other: Any) -> Any:
        return self if type(other) in (tuple, list) and not other else self.concatenate(other)

    def as_tensor(self, dtype: Any) -> Any:
        return tf.stack([as_dtype(size, dtype) for size in self.sizes]) if self.sizes else tf.constant([], dtype)


class _OfUnknownRank(_RunTimeShape):
    def __init__(self, vector: Any) -> None:
        super().__init__(None)
        self._vector = vector

    @property
    def rank(self) -> Any:
        return _as_size(tf.size(self._vector)) if self._is_asked_by_converted_code() else None

    ndims = rank

    def __getitem__(self, key: Any) -> Any:
        if not self._is_asked_by_converted_code():
            return super().__getitem__(key)
        return _OfUnknownRank(self._vector[key]) if isinstance(key, slice) else _as_size(self._vector[key])

    def num_elements(self) -> Any:
        return _as_size(tf.reduce_prod(self._vector)) if self._is_asked_by_converted_code() else None

    def __iter__(self) -> Any:
        if self._is_asked_by_converted_code():
            raise _unknown_rank()
        return super().__iter__()

    def __len__(self) -> Any:
        if self._is_asked_by_converted_code():
            raise _unknown_rank()
        return super().__len__()

    def as_tensor(self, dtype: Any) -> Any:
        return tf.cast(self._vector, dtype)


def _unknown_rank() -> Exception:
    return refusal(
        "This needs all the sizes of a tensor whose number of axes is known only when the graph runs",
        "State its rank with tf.ensure_shape, or use tf.rank and tf.shape.",
    )


def _to_tensor(shape: Any, dtype: Any = None, name: str | None = None, as_ref: bool = False) -> Any:
    if shape.is_fully_defined() or not shape.is_in_scope():
        return tf.convert_to_tensor(tf.TensorShape(shape), dtype)
    if dtype not in (None, tf.int32, tf.int64):
        raise TypeError(f"Cannot convert a TensorShape to dtype {dtype.name}")
    return shape.as_tensor(dtype or tf.int32)


tf.register_tensor_conversion_function(_RunTimeShape, _to_tensor, priority=0)  # Before that of any `TensorShape`.


def _completed(declared: Any, measure: Callable[[], Any]) -> Any:
    """The shape, with what it lacks taken from the vector that `measure` gives."""
    if declared.is_fully_defined():
        return declared
    vector = measure()
    if declared.rank is None:
        return _OfUnknownRank(vector)
    return _OfKnownRank(_as_size(vector[axis]) if size is None else size for axis, size in enumerate(declared))


def attribute(array: Any, name: str) -> Any:
    found = getattr(array, name)
    if name == "shape" and type(found) is tf.TensorShape:
        return _completed(found, lambda: tf.shape(array, tf.int64))
    if name == "ndim" and found in (None, -1):
        return _as_size(tf.rank(array))
    if name == "size" and found is None:
        return _as_size(tf.size(array, tf.int64))
    return found


def _ragged_shape(ragged: Any) -> Any:
    """A ragged axis is None op by op too."""
    found, part = ragged.shape, ragged
    if found.rank is None:
        return found
    measured = [ragged.nrows]
    while isinstance(part, tf.RaggedTensor):
        measured.append(lambda length=part.uniform_row_length: length)
        part = part.values
    measured += [lambda axis=axis: tf.shape(part)[axis] for axis in range(1, part.shape.rank)]
    sizes = [measure() if size is None else size for size, measure in zip(found, measured, strict=True)]
    if not any(map(tf.is_tensor, sizes)):
        return found
    return _OfKnownRank(_as_size(size) if tf.is_tensor(size) else size for size in sizes)


def _sparse_shape(sparse: Any) -> Any:
    return _completed(sparse.shape, lambda: sparse.dense_shape)


def sizes(value: Any) -> tuple[Any, ...] | None:
    if not is_a(value, tf.TensorShape):
        return None
    if is_a(value, _RunTimeShape) and value.is_in_scope():
        if type(value) is _OfUnknownRank:
            raise _unknown_rank()
        return tuple(value.sizes)
    return None if value.rank is None else tuple(value)


def _sizes_or_items(value: Any) -> tuple[Any, ...] | None:
    if type(value) is tuple or type(value) is list:
        return tuple(value)
    return None if type(value) is _OfUnknownRank else sizes(value)


def take_apart(value: Any) -> Node | None:
    if type(value) is not _OfKnownRank or value.is_fully_defined() or not value.is_in_scope():
        return None

    def rebuild(parts: list[Any]) -> Any:
        are_sizes = all(part is None or type(part) is int or tf.is_tensor(part) for part in parts)
        return _OfKnownRank(parts) if are_sizes else tuple(parts)  # A print puts its fields there.

    return Node(list(value.sizes), (tf.TensorShape, len(value.sizes)), rebuild)


def _rank(input: Any, name: str | None = None) -> Any:
    known = tf.TensorShape(input.shape).rank if tf.is_tensor(input) else None
    return tf.rank(input, name) if known is None else np.int32(known)


def _size(input: Any, *rest: Any, **keywords: Any) -> Any:
    size = tf.size(input, *rest, **keywords)
    known = input.shape.num_elements() if isinstance(input, tf.Tensor) else None
    return size if known is None else size.dtype.as_numpy_dtype(known)


def adapted(function: Any, name: str, owner: Any) -> Callable[..., Any] | None:
    """A stand-in for a function, class or method of TensorFlow's or Keras's, or None if it needs none."""

    def declaring(*arguments: Any, **keywords: Any) -> Any:
        kept = int(name in ("ensure_shape", "placeholder_with_default"))  # The tensor itself.
        stated = {key: _declared(value) if "shape" in key else value for key, value in keywords.items()}
        positional = arguments if name in _DECLARING_KEYWORDS else (*arguments[:kept], *_declared(arguments[kept:]))
        return function(*positional, **stated)

    if function is tf.rank or function is tf.size:  # The arm that one rules out may not even trace.
        return _rank if function is tf.rank else _size
    for kind, shape in (tf.RaggedTensor, _ragged_shape), (tf.SparseTensor, _sparse_shape):
        if function is kind.shape.fget:
            return shape
        if name == "get_shape" and is_a(owner, kind):
            return functools.partial(shape, owner)
    if name == "get_shape" and is_a(owner, tf.Tensor | tf.Variable):
        return functools.partial(attribute, owner, "shape")
    return declaring if name in _DECLARATIONS or name in _DECLARING_KEYWORDS else None
