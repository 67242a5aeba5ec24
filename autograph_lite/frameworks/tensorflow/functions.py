"""NumPy's functions, as far as the runtime needs them. They work whether or not NumPy behaviour is enabled."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import (
    as_dtype,
    cast,
    negated,
    promoting,
    type_of,
    unwrapped,
    wrapped,
)

_numpy = tf.experimental.numpy


def _python_bool(tensor: Any) -> Any:
    return wrapped(tensor, type_of(True)) if tensor.dtype == tf.bool and tensor.shape.rank == 0 else tensor


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: _python_bool(function(*(as_dtype(value, tf.bool) for value in values)))


def _rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, *rest: wrapped(function(unwrapped(array), *rest), type_of(array))


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, axis=None: promoting(lambda array: function(array, axis), "int")(array)


def _copy(value: Any) -> Any:
    copy = _rearranging(tf.identity)(value)
    return _python_bool(copy) if type(copy) is private.SymbolicTensor else copy


def _where(condition: Any, a: Any, b: Any) -> Any:
    test = as_dtype(condition, tf.bool)

    def choose(a: Any, b: Any) -> Any:
        may_differ = not (a.shape.is_fully_defined() or b.shape.is_fully_defined() or private.under_xla())
        if test.shape.rank == 0 and may_differ:  # `tf.where` would broadcast the two.
            return tf.cond(test, lambda: a, lambda: b)
        return tf.where(test, a, b)

    return promoting(choose)(a, b)


def _stack(items: list[Any]) -> Any:
    return promoting(lambda *rows: tf.stack(rows))(*items)


def _as_array(items: Any) -> Any:
    if any(map(tf.is_tensor, tf.nest.flatten(items))):
        return _stack([_as_array(item) if isinstance(item, list | tuple) else item for item in items])
    array = np.asarray(items)
    return cast(array, type_of(array)._replace(weak=True))


def _concatenate(parts: list[Any]) -> Any:
    return promoting(lambda *parts: tf.concat(parts, 0))(*parts)


def _gcd(a: Any, b: Any) -> Any:
    def step(a: Any, b: Any) -> Any:
        done = tf.equal(b, 0)
        return tf.where(done, a, b), tf.math.floormod(tf.where(done, b, a), tf.where(done, tf.ones_like(b), b))

    return tf.while_loop(lambda a, b: tf.reduce_any(tf.not_equal(b, 0)), step, (tf.abs(a), tf.abs(b)))[0]


def _lcm(a: Any, b: Any) -> Any:
    return tf.abs(a // tf.maximum(_gcd(a, b), 1) * b)


def _is_negative(x: Any) -> Any:
    return (x < 0) | (1 / x < 0)  # The second finds minus zero.


def _trunc(x: Any) -> Any:
    return tf.where(x < 0, tf.math.ceil(x), tf.floor(x))


def _gamma(x: Any) -> Any:
    size = tf.exp(tf.math.lgamma(x))
    return tf.where((x < 0) & tf.equal(tf.floor(x) % 2, 1), -size, size)


def _frexp(value: Any) -> Any:
    x = unwrapped(value)
    is_ordinary = tf.math.is_finite(x) & tf.not_equal(x, 0)
    size = tf.where(is_ordinary, tf.abs(x), 0.5)
    two = tf.constant(2, x.dtype)
    power = tf.floor(tf.math.log(size) / math.log(2))  # It may be off by one either way.
    scaled = size / two**power
    power = tf.stop_gradient(power + tf.cast(scaled >= 1, x.dtype) + tf.cast(scaled >= 2, x.dtype))
    return wrapped(x / two ** (power - 1) / 2, type_of(value)), cast(power, type_of(0))


_OF_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(tf.math, name) for name in "cos cosh erf erfc exp expm1 floor ceil lgamma log log1p".split()},
    **{name: getattr(tf.math, name) for name in "nextafter sin sinh sqrt tan tanh".split()},
    **{f"arc{name}": getattr(tf.math, f"a{name}") for name in "cos cosh sin sinh tan tan2 tanh".split()},
    "cbrt": lambda x: tf.sign(x) * tf.abs(x) ** (1 / 3),
    "copysign": lambda x, sign: tf.where(_is_negative(sign), -tf.abs(x), tf.abs(x)),
    "degrees": lambda x: x * (180 / math.pi),
    "exp2": lambda x: 2.0**x,
    "fmod": lambda x, y: tf.sign(x) * (tf.abs(x) % tf.abs(y)),
    "gamma": _gamma,
    "hypot": lambda x, y: tf.sqrt(x * x + y * y),
    "isfinite": tf.math.is_finite,
    "isinf": tf.math.is_inf,
    "isnan": tf.math.is_nan,
    "ldexp": lambda x, power: x * 2.0**power,
    "log10": lambda x: tf.math.log(x) / math.log(10),
    "log2": lambda x: tf.math.log(x) / math.log(2),
    "power": tf.pow,
    "radians": lambda x: x * (math.pi / 180),
    "trunc": _trunc,
}
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": tf.abs,
    "add": tf.add,
    "argmax": tf.argmax,
    "argmin": tf.argmin,
    "gcd": _gcd,
    **{name: getattr(tf, name) for name in ("greater", "greater_equal", "less", "less_equal")},
    "lcm": _lcm,
    "left_shift": tf.bitwise.left_shift,
    "maximum": tf.maximum,
    "minimum": tf.minimum,
    "multiply": tf.multiply,
    "right_shift": tf.bitwise.right_shift,
    "round": tf.round,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: promoting(function, "float") for name, function in _OF_FLOATS.items()},
    **{name: promoting(function, "int") for name, function in _OF_NUMBERS.items()},
    **{name: _reduction(getattr(tf, f"reduce_{name}")) for name in ("max", "min", "prod", "sum")},
    "all": lambda array, axis=None: _logical(lambda flags: tf.reduce_all(flags, axis))(array),
    "any": lambda array, axis=None: _logical(lambda flags: tf.reduce_any(flags, axis))(array),
    "arange": promoting(tf.range, "int"),
    "argsort": lambda array: tf.argsort(unwrapped(array), stable=True),
    "asarray": _as_array,
    "concatenate": _concatenate,
    "copy": _copy,
    "equal": promoting(tf.equal),
    "flip": _rearranging(lambda array, axis: tf.reverse(array, [axis])),
    "frexp": _frexp,
    "logical_and": _logical(tf.logical_and),
    "logical_not": _logical(negated),
    "logical_or": _logical(tf.logical_or),
    "moveaxis": _rearranging(_numpy.moveaxis),
    "not_equal": promoting(tf.not_equal),
    "ones_like": _rearranging(tf.ones_like),
    "reshape": _rearranging(tf.reshape),
    "shape": tf.shape,
    "stack": _stack,
    "unstack": lambda array: [wrapped(row, type_of(array)) for row in tf.unstack(unwrapped(array))],
    "where": _where,
}
