"""The functions of `array-api-compat` that do what NumPy's do. The tests compare each with NumPy."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.torch import types

# NumPy's name, and after a colon that of the array API standard where it differs.
_NAMES = {
    "numpy": """
        absolute:abs add all amax:max amin:min angle any arccos:acos arccosh:acosh arcsin:asin arcsinh:asinh
        arctan2:atan2 arctan:atan arctanh:atanh argmax argmin argsort argwhere around:round asarray atleast_1d
        atleast_2d atleast_3d bitwise_and bitwise_or bitwise_xor broadcast_to ceil clip column_stack concatenate:concat
        copy:clone copysign cos cosh count_nonzero deg2rad degrees:rad2deg diagonal diff divide dsplit dstack
        empty_like equal exp exp2 expand_dims expm1 fabs:abs float_power floor floor_divide fmax fmin fmod full_like
        gcd greater greater_equal hsplit hstack hypot inner invert:bitwise_invert isclose isfinite isinf
        isnan isneginf isposinf kron lcm left_shift:bitwise_left_shift less less_equal log log10 log1p log2 logaddexp
        logaddexp2 logical_and logical_not logical_or logical_xor matmul matrix_transpose max maximum mean min minimum
        moveaxis multiply nan_to_num nanmean nansum negative nextafter nonzero not_equal ones_like power:pow prod
        rad2deg radians:deg2rad ravel real reciprocal remainder repeat reshape right_shift:bitwise_right_shift
        rint:round roll round sign signbit sin sinc sinh sort sqrt square stack std subtract sum swapaxes
        take_along_axis tan tanh tensordot trace tril triu trunc unstack var vsplit vstack where zeros_like
    """,
    "numpy.linalg": "cholesky cond det eigh eigvalsh inv norm pinv qr slogdet solve svd",
    "numpy.fft": "fft fft2 fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2 rfftn",
}
_TABLE = {
    (module, each.partition(":")[0]): each.rpartition(":")[2]
    for module, names in _NAMES.items()
    for each in names.split()
}


def _cumulative(name: str, x: Any, axis: int | None = None, **keywords: Any) -> Any:
    return getattr(torch, name)(x.reshape(-1) if axis is None else x, axis or 0, **keywords)


def _dot(a: Any, b: Any) -> Any:
    return torch.tensordot(a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


def _filled(number: int, shape: Any, dtype: Any = torch.float64) -> Any:
    return torch.full(shape if type(shape) in (list, tuple) else [shape], number, dtype=dtype)


# Where the standard has other defaults than NumPy, or no such function.
_MENDED: dict[str, Callable[..., Any]] = {
    "conjugate": lambda x: x.conj_physical().clone(),
    "cumprod": functools.partial(_cumulative, "cumprod"),
    "cumsum": functools.partial(_cumulative, "cumsum"),
    "dot": _dot,
    "imag": lambda x: x.imag if x.is_complex() else torch.zeros_like(x),
    "ones": functools.partial(_filled, 1),
    "outer": lambda a, b: torch.outer(a.reshape(-1), b.reshape(-1)),
    "squeeze": lambda x, axis=None: x.squeeze() if axis is None else x.squeeze(axis),
    "transpose": lambda x, axes=None: x.permute(tuple(axes or range(x.ndim)[::-1])),
    "zeros": functools.partial(_filled, 0),
}


def _with_tensors(value: Any) -> Any:
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_with_tensors, value))
    numpy = sys.modules["numpy"]
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        return types.cast(value, types.type_of(numpy.asarray(value)))
    return value


def _standard(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module.replace("numpy", "array_api_compat.torch")), name)
    except ImportError:
        raise refusal("NumPy is given a traced tensor", "Install the package array-api-compat.") from None


def counterpart(module: str, name: str) -> Any:
    if (module, name) not in _TABLE and not (module == "numpy" and name in _MENDED):
        return None

    def call(*arguments: Any, **keywords: Any) -> Any:
        function = _standard(module, _TABLE[module, name]) if (module, name) in _TABLE else _MENDED[name]
        if "ddof" in keywords:
            keywords["correction"] = keywords.pop("ddof")
        given = _with_tensors(arguments)
        if places := {each.device for each in given if isinstance(each, torch.Tensor)} - {types.CPU}:
            given = [each.to(*places) if isinstance(each, torch.Tensor) else each for each in given]
        result = function(*given, **{key: _with_tensors(value) for key, value in keywords.items()})
        return result.resolve_conj() if module == "numpy.fft" else result

    return call
