"""The functions of `tf.experimental.numpy` that do what NumPy's do. The tests compare each with NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_NAMES = frozenset(
    """
    absolute add all amax amin angle any append arccos arccosh arcsin arcsinh arctan arctan2 arctanh
    argsort around asarray atleast_1d atleast_2d atleast_3d average bitwise_and bitwise_or bitwise_xor broadcast_to
    cbrt clip concatenate conjugate copy cos cosh count_nonzero cross cumprod cumsum deg2rad diag diagonal diff divide
    divmod dot dstack einsum empty empty_like equal exp exp2 expand_dims expm1 fabs flip fliplr flipud float_power
    floor_divide full full_like gcd greater greater_equal hstack hypot imag inner isfinite isinf isnan
    isneginf isposinf kron lcm less less_equal linspace log log10 log1p log2 logaddexp logaddexp2 logical_and
    logical_not logical_or logical_xor matmul max maximum mean meshgrid min minimum moveaxis multiply nanmean nanprod
    nansum negative nextafter nonzero not_equal ones ones_like outer polyval positive power prod ptp rad2deg ravel real
    reciprocal remainder repeat reshape roll rot90 round sign signbit sin sinc sinh sort split sqrt square squeeze
    stack std subtract sum swapaxes take take_along_axis tan tanh tensordot tile trace transpose tril triu var vdot
    vstack where zeros zeros_like
    """.split()
)


def _rounded(function: Callable[[Any], Any], x: Any) -> Any:
    return function(x) if x.dtype.is_floating else tf.identity(x)


def _position(function: Callable[..., Any], x: Any, axis: int | None = None) -> Any:
    """That of the first NaN, if there is one."""
    if not x.dtype.is_floating:
        return function(x, axis)
    is_nan = tf.math.is_nan(x)
    first_nan = tf.experimental.numpy.argmax(tf.cast(is_nan, tf.int32), axis)
    return tf.where(tf.reduce_any(is_nan, axis), first_nan, function(x, axis))


_MENDED: dict[str, Callable[..., Any]] = {
    "argmax": functools.partial(_position, tf.experimental.numpy.argmax),
    "argmin": functools.partial(_position, tf.experimental.numpy.argmin),
    "ceil": lambda x: _rounded(tf.math.ceil, x),
    "floor": lambda x: _rounded(tf.math.floor, x),
}


def counterpart(module: str, name: str) -> Any:
    if module != "numpy":
        return None
    return getattr(tf.experimental.numpy, name) if name in _NAMES else _MENDED.get(name)
