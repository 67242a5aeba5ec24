"""TensorFlow's types, and the weak ones that it lacks.

Op by op, a Python number takes the dtype of the tensor that it meets. Once a branch or a loop has made it a tensor, it
would not. So it becomes a `SymbolicNumber`, which is held in 64 bits and still does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Narrowing
from autograph_lite.frameworks.tensorflow import private

AttrValue = tf.compat.v1.AttrValue
UNKNOWN_RANK = (...,)
_RANKS = {"bool": 0, "int": 1, "float": 2, "complex": 3, "other": 4}
_EXACT = {"bool": tf.bool, "int": tf.int64, "float": tf.float64, "complex": tf.complex128}
_DEFAULT = {"bool": tf.bool, "int": tf.int32, "float": tf.float32, "complex": tf.complex128}
# The `extra` of a weak value that `tf.convert_to_tensor` would not narrow: one of NumPy's, or a large integer.
_KEEPS_DTYPE = "keeps its dtype"


class SymbolicNumber(private.SymbolicTensor):
    """Stands for a Python number or a NumPy value. As a tensor, it is what `tf.convert_to_tensor` would make of that.

    It is a subclass so that Python prefers its operators, which `arithmetic` defines, to those of a plain tensor.
    """

    exact: Any
    weak_type: ArrayType
    __tf_tensor__ = None  # Unlike a registered conversion, it would not be told which dtype an operation prefers.


def _to_tensor(number: SymbolicNumber, dtype: Any = None, name: str | None = None, as_ref: bool = False) -> Any:
    kind = number.weak_type.kind
    if dtype is not None and not _RANKS[kind] <= _RANKS[kind_of(dtype)] < _RANKS["other"]:
        raise TypeError(f"Cannot convert a traced Python {kind} to a tensor of dtype {dtype.name}")
    return as_dtype(number, number.dtype if dtype is None else dtype)


tf.register_tensor_conversion_function(SymbolicNumber, _to_tensor)


class _Contents:
    """The `extra` of a TensorArray or another handle: an example, which tells TensorFlow what is inside."""

    def __init__(self, example: Any) -> None:
        self.example = example

    def __eq__(self, other: object) -> bool:
        return type(other) is _Contents


@functools.cache
def kind_of(dtype: Any) -> str:
    tests = {"bool": dtype.is_bool, "int": dtype.is_integer, "float": dtype.is_floating, "complex": dtype.is_complex}
    return next((kind for kind, holds in tests.items() if holds), "other")


def shape_of(tensor: Any) -> tuple[Any, ...]:
    shape = tensor.shape if type(tensor.shape) is tf.TensorShape else tf.TensorShape(tensor.shape)
    return UNKNOWN_RANK if shape.rank is None else tuple(shape)


def tensor_shape(of: ArrayType) -> Any:
    return tf.TensorShape(None if of.shape == UNKNOWN_RANK else of.shape)


def type_of(value: Any) -> ArrayType:
    if type(value) is SymbolicNumber:
        return value.weak_type
    if type(value) is private.SymbolicTensor and (kind := kind_of(value.dtype)) != "other":  # By far the commonest.
        return ArrayType(kind, value.dtype, shape_of(value))
    if isinstance(value, np.ndarray | np.generic):
        dtype, weak = tf.as_dtype(value.dtype), not private.is_numpy_style_type_promotion()
        return ArrayType(kind_of(dtype), dtype, value.shape, weak, _KEEPS_DTYPE if weak else None)
    if isinstance(value, bool | int | float | complex):
        kind = next(base.__name__ for base in (bool, int, float, complex) if isinstance(value, base))
        is_large = kind == "int" and not -(1 << 31) <= int(np.int64(value)) < 1 << 31
        return ArrayType(kind, _EXACT[kind], (), True, _KEEPS_DTYPE if is_large else None)
    if isinstance(value, tf.TensorArray):
        return ArrayType("other", tf.variant, (), False, _Contents(value))
    dtype = tf.as_dtype(value.dtype)
    extra = _Contents(value) if dtype in (tf.variant, tf.resource) else None
    return ArrayType(kind_of(dtype), dtype, shape_of(value), False, extra)


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    shape = _common_shape(first.shape, second.shape)
    if first.kind == "other":
        return first._replace(shape=shape)
    # The higher kind wins, then a tensor over a NumPy value, and that over a Python number.
    low, high = sorted((first, second), key=_precedence)
    dtype = high.dtype
    if _precedence(low) == _precedence(high) and low.dtype != dtype:
        halves = {low.dtype, dtype} & {tf.bfloat16}  # NumPy knows no promotion for it.
        names = ["float32" if side.dtype in halves else side.dtype.name for side in (low, high)]
        dtype = tf.as_dtype(np.promote_types(*names))
    extra = _KEEPS_DTYPE if high.weak and high.kind != "bool" and high.extra == _KEEPS_DTYPE else None
    return ArrayType(kind_of(dtype), dtype, shape, high.weak, extra)


def _precedence(of: ArrayType) -> tuple[int, bool, bool]:
    return _RANKS[of.kind], not of.weak, of.weak and of.extra == _KEEPS_DTYPE


def _common_shape(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(first) != len(second) or UNKNOWN_RANK in (first, second):
        return UNKNOWN_RANK
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def same_shape(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    if UNKNOWN_RANK in (first, second):
        return True
    if len(first) != len(second):
        return False
    # A size may change from iteration to iteration, except under XLA.
    return not private.under_xla() or all(a == b or None in (a, b) for a, b in zip(first, second, strict=True))


def unwrapped(value: Any) -> Any:
    """The plain tensor that a graph holds for `value`."""
    if type(value) is SymbolicNumber:
        return value.exact
    if isinstance(value, tf.TensorArray):
        return value.flow
    if isinstance(value, bool | int | float | complex):
        return tf.constant(value, type_of(value).dtype)
    return tf.convert_to_tensor(value)


def wrapped(tensor: Any, of: ArrayType) -> Any:
    """The inverse of `unwrapped`, for a tensor of this type."""
    if type(of.extra) is _Contents and of.kind == "other":
        example = of.extra.example
        private.copy_handle_data(unwrapped(example), tensor)
        return private.build_ta_with_new_flow(example, tensor) if isinstance(example, tf.TensorArray) else tensor
    if not of.weak or not isinstance(tensor, private.SymbolicTensor):
        return tensor
    kind, keeps = kind_of(tensor.dtype), of.extra == _KEEPS_DTYPE and tensor.dtype != tf.bool
    is_seen = not (keeps or private.is_extending(private.default_graph()))  # By the user's code, as a tensor.
    number = private.same_output(SymbolicNumber, _cast(tensor, _DEFAULT[kind]) if is_seen else tensor)
    number.exact = tensor
    number.weak_type = ArrayType(kind, tensor.dtype, shape_of(tensor), True, _KEEPS_DTYPE if keeps else None)
    return number


def _cast(tensor: Any, dtype: Any) -> Any:
    if tensor.dtype == dtype:
        return tensor
    if type(tensor) is private.SymbolicTensor and kind_of(tensor.dtype) in ("bool", "int"):  # It has no gradient.
        return private.bare_op("Cast", [tensor], dtype, DstT=AttrValue(type=dtype.as_datatype_enum))
    return tf.cast(tensor, dtype)


def as_dtype(value: Any, dtype: Any) -> Any:
    """`value` as a plain tensor of this dtype."""
    if type(value) is SymbolicNumber and dtype.is_integer and not private.is_extending(private.default_graph()):
        if value.exact.dtype == tf.int64 and Narrowing.needs_check(value, dtype.min, dtype.max):
            narrow = tf.cast(value.exact, dtype)
            text = f"OverflowError: A Python integer has outgrown the {dtype.name} that TensorFlow takes it for."
            with tf.control_dependencies([tf.debugging.Assert(tf.cast(narrow, tf.int64) == value.exact, [text])]):
                return tf.identity(narrow)
    if type(value) is SymbolicNumber and value.dtype == dtype:
        return value.op.outputs[value.value_index]
    if isinstance(value, bool | int | float | complex | np.ndarray | np.generic):
        return tf.constant(np.asarray(value).astype(dtype.as_numpy_dtype))
    return _cast(unwrapped(value), dtype)


def negated(x: Any) -> Any:
    """Grappler turns the `LogicalNot` of ``a < b`` into ``a >= b``, which is wrong for a NaN."""
    return tf.raw_ops.Equal(x=x, y=False)


def cast(value: Any, to: ArrayType) -> Any:
    now = type_of(value)
    if now == to and isinstance(value, private.SymbolicTensor | tf.TensorArray):
        return value
    tensor = as_dtype(value, to.dtype)
    if not now.shape and to.shape and to.shape != UNKNOWN_RANK:
        tensor = tf.fill(_some_shape(to), tensor)
    if shape_of(tensor) != to.shape:
        tensor = tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=tensor_shape(to))  # It forgets the sizes.
    return wrapped(tensor, to)


def _some_shape(of: ArrayType) -> list[int]:
    """An axis of unknown size gets size one, which broadcasts to any."""
    return [] if of.shape == UNKNOWN_RANK else [1 if size is None else size for size in of.shape]


def filler(of: ArrayType) -> Any:
    if type(of.extra) is not _Contents:
        return cast(tf.zeros(_some_shape(of), of.dtype), of)
    if isinstance(example := of.extra.example, tf.TensorArray):
        return tf.TensorArray(example.dtype, 0, example.dynamic_size, element_shape=example.element_shape)
    return tf.raw_ops.FakeParam(dtype=of.dtype, shape=tensor_shape(of))


def operand_type(values: Sequence[Any], at_least: str = "bool") -> ArrayType:
    """The type in which an operation on these values is done."""
    types = [type_of(value)._replace(shape=()) for value in values]
    of = functools.reduce(promote, types, ArrayType(at_least, _EXACT[at_least], (), True))
    tensors = [each.dtype for each in types if not each.weak]
    if not (of.weak and tensors):
        return of
    # A float meets a tensor of integers, say.
    dtype = _DEFAULT[of.kind]
    if private.is_numpy_style_type_promotion():
        dtype = tf.experimental.numpy.result_type(*tensors, of.dtype.as_numpy_dtype().item())
    return ArrayType(of.kind, dtype)


def promoting(function: Callable[..., Any], at_least: str = "bool") -> Callable[..., Any]:
    """`function` of operands that are brought to one dtype first. The result is weak if they all are."""

    def call(*values: Any) -> Any:
        of = operand_type(values, at_least)
        return wrapped(function(*(as_dtype(value, of.dtype) for value in values)), of)

    return call


def is_a(value: Any, classes: Any) -> bool:
    """`isinstance` for any object. TensorFlow's abstract classes hash the class that they test."""
    return type(type(value)).__hash__ is not None and issubclass(type(value), classes)
