"""The functions that take traced values, and what each gives. The manual's list is made from this."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    name: str
    gives: str  # "copy", "view", "number" for a Python number, or "nothing" if it changes its first argument.
    arrays: int  # How many of its first arguments are arrays. With -1 the first is a sequence of them.
    # What NumPy does to their dtypes first: "keep", "common", "float" for a common inexact one, "double" for one of at
    # least 64 bits, "wide" for integers of 64 bits, or "long" for one that holds those. A ufunc has its own rules.
    dtypes: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


_UFUNCS = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor cbrt ceil
    conjugate copysign cos cosh deg2rad degrees divide divmod equal exp exp2 expm1 fabs float_power floor floor_divide
    fmax fmin fmod gcd greater greater_equal heaviside hypot invert isfinite isinf isnan lcm left_shift less less_equal
    log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor matmul maximum minimum modf
    multiply negative nextafter not_equal positive power rad2deg radians reciprocal remainder right_shift rint sign
    signbit sin sinh spacing sqrt square subtract tan tanh trunc
"""
_SPECIAL = "beta betaln digamma entr erf erfc erfinv expit gamma gammaln i0 i1 log_ndtr logit ndtr ndtri xlog1py xlogy"
# The module, what they give, how many arrays they take, their dtypes, and their names.
_GROUPS = [
    ("numpy", "copy", 0, "keep", _UFUNCS),
    ("numpy", "view", 1, "keep", "array_split asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d"),
    ("numpy", "view", 1, "keep", "broadcast_to diag diagonal dsplit expand_dims flip fliplr flipud hsplit imag"),
    ("numpy", "view", 1, "keep", "matrix_transpose moveaxis ravel real reshape rot90 split squeeze swapaxes transpose"),
    ("numpy", "view", 1, "keep", "unstack vsplit"),
    ("numpy", "copy", 0, "keep", "arange empty eye full identity ones zeros"),
    ("numpy", "copy", 2, "float", "linspace"),
    ("numpy", "copy", 0, "common", "einsum meshgrid"),
    ("numpy", "copy", 1, "keep", "all amax amin any argmax argmin argsort argwhere around array copy count_nonzero"),
    ("numpy", "copy", 1, "keep", "delete diff ediff1d empty_like flatnonzero full_like isneginf isposinf max min"),
    ("numpy", "copy", 1, "keep", "nan_to_num nanargmax nanargmin nanmax nanmin nonzero ones_like pad ptp repeat roll"),
    ("numpy", "copy", 1, "keep", "round sort take tile tril triu unique zeros_like"),
    ("numpy", "copy", 1, "wide", "cumprod cumsum nancumprod nancumsum nanprod nansum prod sum trace"),
    ("numpy", "copy", 1, "float", "angle average gradient mean median nanmean nanmedian nanstd nanvar percentile"),
    ("numpy", "copy", 1, "float", "quantile sinc std trapezoid unwrap var"),
    ("numpy", "copy", 1, "double", "corrcoef cov"),
    ("numpy", "copy", 2, "keep", "digitize isin searchsorted take_along_axis"),
    (
        "numpy",
        "copy",
        2,
        "common",
        "append convolve correlate cross dot inner isclose kron outer polyval tensordot vdot",
    ),
    ("numpy", "copy", 3, "common", "clip"),
    ("numpy", "copy", 1, "keep", "argpartition bincount partition unravel_index"),
    ("numpy", "copy", 1, "long", "vander"),
    ("numpy", "copy", 0, "keep", "insert lexsort select"),
    ("numpy", "copy", 2, "double", "polyfit"),
    ("numpy", "view", 0, "keep", "ix_"),
    ("numpy.linalg", "copy", -1, "common", "multi_dot"),
    ("numpy", "copy", 3, "keep", "where"),
    ("numpy", "copy", 3, "double", "interp"),
    ("numpy", "copy", 1, "float", "histogram"),
    ("numpy", "copy", -1, "common", "column_stack concatenate dstack hstack stack vstack"),
    ("numpy", "number", 1, "keep", "isscalar iscomplexobj isrealobj ndim shape size"),
    ("numpy", "number", 2, "common", "allclose array_equal"),
    ("numpy", "nothing", 2, "keep", "copyto fill_diagonal"),
    ("numpy", "nothing", 3, "keep", "put put_along_axis putmask"),
    ("numpy.linalg", "copy", 1, "float", "cholesky cond det eigh eigvalsh inv matrix_rank norm pinv qr slogdet svd"),
    ("numpy.linalg", "copy", 1, "keep", "matrix_power"),
    ("numpy.linalg", "copy", 2, "float", "solve"),
    ("numpy.fft", "copy", 1, "float", "fft fft2 fftn ifft ifft2 ifftn irfft irfft2 irfftn rfft rfft2 rfftn"),
    ("numpy.fft", "copy", 1, "keep", "fftshift ifftshift"),
    ("scipy.special", "copy", 0, "keep", _SPECIAL),
    ("scipy.special", "copy", 1, "float", "log_softmax logsumexp softmax"),
    ("scipy.linalg", "copy", 1, "float", "cholesky expm inv"),
    ("scipy.linalg", "copy", 1, "double", "det"),
    ("scipy.linalg", "copy", 2, "float", "solve solve_triangular"),
]
_MODULES = tuple(dict.fromkeys(module for module, *_ in _GROUPS))
# The methods of an array that do what the function of that name does with it.
METHODS = frozenset(
    """
    all any argmax argmin argsort clip copy cumprod cumsum diagonal dot max mean min nonzero prod put ravel repeat round
    searchsorted squeeze std sum swapaxes take trace var
    """.split()
)


def entries() -> Iterator[Entry]:
    for module, gives, arrays, dtypes, names in _GROUPS:
        yield from (Entry(module, name, gives, arrays, dtypes) for name in names.split())


def entry_of(function: object) -> Entry | None:
    """A function is recognised by its identity, so it does not matter how it was imported."""
    return _by_identity(tuple(filter(sys.modules.__contains__, _MODULES))).get(id(function))


@functools.cache
def _by_identity(imported: tuple[str, ...]) -> dict[int, Entry]:
    known = (
        entry for entry in entries() if entry.module in imported and hasattr(sys.modules[entry.module], entry.name)
    )
    return {id(getattr(sys.modules[entry.module], entry.name)): entry for entry in known}
