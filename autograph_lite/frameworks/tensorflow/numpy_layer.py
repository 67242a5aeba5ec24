"""The functions of `tf.experimental.numpy` that do what NumPy's do. The tests compare each with NumPy."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

_NAMES = frozenset(
    """
    absolute add all amax amin angle any append arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax
    argmin argsort around asarray atleast_1d atleast_2d atleast_3d average bitwise_and bitwise_or bitwise_xor
    broadcast_to cbrt ceil clip concatenate conjugate copy cos cosh count_nonzero cross cumprod cumsum deg2rad diag
    diagonal diff divide divmod dot dsplit dstack einsum empty empty_like equal exp exp2 expand_dims expm1 eye fabs
    flip fliplr flipud float_power floor floor_divide full full_like gcd greater greater_equal heaviside hsplit hstack
    hypot identity imag inner isclose isfinite isinf isnan isneginf isposinf kron lcm less less_equal linspace log
    log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor matmul max maximum mean
    meshgrid min minimum moveaxis multiply nanmean nanprod nansum negative nextafter nonzero not_equal ones ones_like
    outer pad polyval positive power prod ptp rad2deg ravel real reciprocal remainder repeat reshape roll rot90 round
    sign signbit sin sinc sinh sort split sqrt square squeeze stack std subtract sum swapaxes take take_along_axis tan
    tanh tensordot tile trace transpose tril triu var vdot vsplit vstack where zeros zeros_like
    """.split()
)


def counterpart(module: str, name: str) -> Any:
    return getattr(tf.experimental.numpy, name) if module == "numpy" and name in _NAMES else None
