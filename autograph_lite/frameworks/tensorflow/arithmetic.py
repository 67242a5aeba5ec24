"""The operators of a `SymbolicNumber`, which mean what they do for a Python number, and a tensor's `==`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.conversion.frames import is_converted, is_ours
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import SymbolicNumber, promoting, type_of

Binary = Callable[[Any, Any], Any]
# Not lists: `[0] * n` repeats one, where TensorFlow would multiply its items.
_OPERANDS = (int, float, complex, np.ndarray, np.generic, tf.__internal__.types.Tensor)


def _bitwise(of_bools: Binary, of_integers: Binary) -> Binary:
    return promoting(lambda a, b: of_bools(a, b) if a.dtype == tf.bool else of_integers(a, b))


def _power(base: Any, exponent: Any) -> Any:
    return promoting(tf.pow, "float" if type(exponent) is int and exponent < 0 else "int")(base, exponent)


_ARITHMETIC: dict[str, Binary] = {
    "add": promoting(tf.add, "int"),
    "sub": promoting(tf.subtract, "int"),
    "mul": promoting(tf.multiply, "int"),
    "truediv": promoting(tf.truediv, "int"),
    "floordiv": promoting(tf.math.floordiv, "int"),
    "mod": promoting(tf.math.floormod, "int"),
    "matmul": promoting(lambda a, b: tf.experimental.numpy.matmul(a, b), "int"),
    "pow": _power,
    "and": _bitwise(tf.logical_and, tf.bitwise.bitwise_and),
    "or": _bitwise(tf.logical_or, tf.bitwise.bitwise_or),
    "xor": _bitwise(tf.not_equal, tf.bitwise.bitwise_xor),
    "lshift": promoting(tf.bitwise.left_shift, "int"),
    "rshift": promoting(tf.bitwise.right_shift, "int"),
}
_COMPARISONS: dict[str, Binary] = {
    "eq": promoting(tf.equal),
    "ne": promoting(tf.not_equal),
    "lt": promoting(tf.less, "int"),
    "le": promoting(tf.less_equal, "int"),
    "gt": promoting(tf.greater, "int"),
    "ge": promoting(tf.greater_equal, "int"),
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "neg": promoting(tf.negative, "int"),
    "pos": promoting(tf.identity, "int"),
    "abs": promoting(tf.abs, "int"),
    "invert": promoting(lambda value: ~value),
}


def _method(function: Binary, reflected: bool = False) -> Binary:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _OPERANDS) or type_of(other).kind == "other":
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _by_value(original: Binary, operation: Callable[..., Any]) -> Binary:
    """In a Session's graph `==` compares identities. TensorFlow relies on that, so only our callers get the values'."""

    @functools.wraps(original)
    def method(self: Any, other: Any) -> Any:
        result = original(self, other)
        if type(result) is bool and isinstance(other, (*_OPERANDS, str, bytes, list, tuple)):
            caller = sys._getframe(1)
            if not tf.executing_eagerly() and (is_ours(caller.f_globals) or is_converted(caller)):
                return operation(x=self, y=other, incompatible_shape_error=False)
        return result

    return method


def define_operators() -> None:
    for kind in private.SymbolicTensor, tf.Variable:
        kind.__eq__ = _by_value(kind.__eq__, tf.raw_ops.Equal)
        kind.__ne__ = _by_value(kind.__ne__, tf.raw_ops.NotEqual)
    for name, function in _ARITHMETIC.items():
        setattr(SymbolicNumber, f"__r{name}__", _method(function, reflected=True))
    for name, function in (_ARITHMETIC | _COMPARISONS).items():
        setattr(SymbolicNumber, f"__{name}__", _method(function))
    for name, unary in _UNARY.items():
        setattr(SymbolicNumber, f"__{name}__", unary)
