"""The functions of `array-api-compat` that do what NumPy's do. The tests compare each with NumPy."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.torch import types

# NumPy's name, and after a colon that of the array API standard where it differs.
_NAMES = {
    "numpy": """
        absolute:abs add all amax:max amin:min angle any arange arccos:acos arccosh:acosh arcsin:asin arcsinh:asinh
        arctan2:atan2 arctan:atan arctanh:atanh argmax argmin argsort argwhere around:round asarray atleast_1d
        atleast_2d atleast_3d bitwise_and bitwise_or bitwise_xor broadcast_to ceil clip column_stack concatenate:concat
        conjugate:conj_physical copy:clone copysign cos cosh count_nonzero cross cumprod:cumulative_prod
        cumsum:cumulative_sum deg2rad degrees:rad2deg diagonal diff divide dot dsplit dstack empty empty_like equal exp
        exp2 expand_dims expm1 eye fabs:abs flip fliplr flipud float_power floor floor_divide fmax fmin fmod full
        full_like gcd greater greater_equal heaviside hsplit hstack hypot imag inner invert:bitwise_invert isclose
        isfinite isinf isnan isneginf isposinf kron lcm left_shift:bitwise_left_shift less less_equal linspace log
        log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor matmul matrix_transpose
        max maximum mean meshgrid min minimum moveaxis multiply nan_to_num nanmean nansum negative nextafter nonzero
        not_equal ones ones_like outer positive power:pow prod rad2deg radians:deg2rad ravel real reciprocal remainder
        repeat reshape right_shift:bitwise_right_shift rint:round roll rot90 round sign signbit sin sinc sinh sort sqrt
        square squeeze stack std subtract sum swapaxes take_along_axis tan tanh tensordot tile trace
        transpose:permute_dims tril triu trunc unstack var vdot vsplit vstack where zeros zeros_like
    """,
    "numpy.linalg": "cholesky cond det eigh eigvalsh inv matrix_power norm pinv qr slogdet solve svd",
    "numpy.fft": "fft fft2 fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2 rfftn",
}
_TABLE = {
    (module, each.partition(":")[0]): each.rpartition(":")[2]
    for module, names in _NAMES.items()
    for each in names.split()
}


def _with_tensors(value: Any) -> Any:
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_with_tensors, value))
    numpy = sys.modules["numpy"]
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        return types.cast(value, types.type_of(numpy.asarray(value)))
    return value


def counterpart(module: str, name: str) -> Any:
    if (module, name) not in _TABLE:
        return None
    try:
        namespace = importlib.import_module(module.replace("numpy", "array_api_compat.torch"))
    except ImportError:
        raise refusal("NumPy is given a traced tensor", "Install the package array-api-compat.") from None
    function = getattr(namespace, _TABLE[module, name])

    @functools.wraps(function, assigned=["__name__"], updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "ddof" in keywords:
            keywords["correction"] = keywords.pop("ddof")
        given = _with_tensors(arguments)
        tensors = [each for each in given if isinstance(each, torch.Tensor) and each.ndim]
        if places := {each.device for each in tensors} - {types.CPU}:  # NumPy's own arrays follow the others.
            given = [each.to(*places) if isinstance(each, torch.Tensor) else each for each in given]
        return function(*given, **{key: _with_tensors(value) for key, value in keywords.items()})

    return call
