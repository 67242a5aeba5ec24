"""A program for each entry of the table of NumPy's functions, and its comparison with NumPy itself."""

import importlib

import numpy as np
import pytest
import scipy.linalg  # noqa: F401
import scipy.special  # noqa: F401

import autograph_lite as ag
from autograph_lite.runtime.library.numpy import table

ENTRIES = [entry for entry in table.entries() if hasattr(importlib.import_module(entry.module), entry.name)]
FLOATS = (
    np.array([[0.9, 0.2, 0.1], [0.2, 0.7, 0.3], [0.1, 0.3, 0.8]]),
    np.array([[0.5, 0.4, 0.3], [0.1, 0.9, 0.2], [0.6, 0.7, 0.8]]),
)
EDGES = {
    "f": ([[-2.5, 0, np.nan], [1.5, -0.5, np.inf], [7, -7, 1]], [[2, 0, 1], [np.nan, -3, np.inf], [-2, 0, 1]]),
    "i": ([[-7, 0, 5], [7, -7, 3], [2, 2, 0]], [[2, 0, 0], [3, 3, 1], [2, 5, 4]]),
}
# Besides the ufuncs, these are tried on those too.
ON_EDGES = """
    all amax amin any argmax argmin argsort around count_nonzero cumsum isclose max mean median min nan_to_num nanmax
    nanmean nanmin nansum prod ptp round sort sum unique
""".split()
# How to call those that do not just take their arrays. `m` and `n` are matrices, and `v` and `w` their first rows.
CALLS = {
    "m, 3": "array_split hsplit split vsplit",
    "m[..., None], 1": "dsplit",
    "m, (2, 3, 3)": "broadcast_to",
    "m, 1": "argpartition delete expand_dims matrix_power pad partition roll",
    "np.tril(m)": "eigh eigvalsh",
    "np.argsort(v) * 2, w": "bincount",
    "np.argmax(m), m.shape": "unravel_index",
    "v": "vander",
    "v, 1, w[0]": "insert",
    "(v, w)": "lexsort",
    "[m > n, m < n], [m, n]": "select",
    "v, w, 1": "polyfit",
    "np.argsort(v), np.argsort(w)": "ix_",
    "m, np.argsort(n, 1)[:, :1], v[0], 1": "put_along_axis",
    "m, m > n, w[:2]": "putmask",
    "m, 2": "repeat tile",
    "m, n, 1": "tensordot",
    "m, 0, 1": "moveaxis swapaxes",
    "m, (1, -1)": "reshape",
    "m, [2, 0]": "take",
    "m, np.argsort(n, 1), 1": "take_along_axis",
    "m, 30": "percentile",
    "m, 0.3": "quantile",
    "m, 7": "full_like",
    "(2, 2), v[0]": "full",
    "v[0], v[1], 4": "linspace",
    "'ij,jk', m, n": "einsum",
    "v, w": "convolve correlate meshgrid polyval",
    "np.sort(v), w": "searchsorted",
    "v, np.sort(w)": "digitize",
    "v, np.sort(w), w": "interp",
    "m > n, m, n": "where",
    "m, v[1], v[0]": "clip",
    "m, 4": "histogram",
    "m, v[0]": "fill_diagonal",
    "m, [0, 4], w[:2]": "put",
    "np.triu(m), n": "solve_triangular",
    "int(v[0]) + 2": "arange empty eye identity ones zeros",
}
CALL_OF = {name: call for call, names in CALLS.items() for name in names.split()}
UNDEFINED = ("empty", "empty_like")
ONLY_FLOATS = ("convolve", "correlate", "reciprocal")
UP_TO_SIGNS = ("eigh", "qr", "svd")


def program(import_text, entry, body):
    function = getattr(importlib.import_module(entry.module), entry.name)
    count = getattr(function, "nin", entry.arrays)
    call = CALL_OF.get(entry.name, "[m, n]" if count < 0 else ", ".join("mn"[:count]))
    source = f"""
        import numpy as np
        from {entry.module} import {entry.name} as function

        def program(m, n):
            v, w = m[0], n[0]
            result = function({call})
            {body}
    """
    return import_text(source).program


def inputs(dtype, has_edges=False):
    if has_edges:
        return [np.array(each, dtype) for each in EDGES[np.dtype(dtype).kind]]
    return [(each * (1 if np.dtype(dtype).kind == "f" else 10)).astype(dtype) for each in FLOATS]


def leaves(value):
    is_nested = isinstance(value, (list, tuple))
    return [leaf for part in value for leaf in leaves(part)] if is_nested else [] if value is None else [value]


def compare(import_text, entry, staged, dtypes=(np.float64, np.int32, np.float32), kind=np.result_type):
    """``staged(function)`` gives NumPy's values, shapes and dtypes. A later write shows which results are views."""
    original, tried = program(import_text, entry, "m += 1; n += 2; return result, m, n"), 0
    is_ufunc = entry.module == "numpy" and hasattr(getattr(np, entry.name), "nin")
    edges = [(np.float64, True), (np.int32, True)] if is_ufunc or entry.name in ON_EDGES else []
    for dtype, has_edges in [*((each, False) for each in dtypes), *edges]:
        try:
            want = leaves(original(*inputs(dtype, has_edges)))
        except TypeError:  # NumPy has no such operation on this dtype.
            continue
        if entry.name in ONLY_FLOATS and dtype is np.int32:
            with pytest.raises(ag.StagingError, match="only for floats"):
                staged(original)(*inputs(dtype, has_edges))
            continue
        got, tried = leaves(staged(original)(*inputs(dtype, has_edges))), tried + 1
        assert len(got) == len(want)
        for a, b in zip(got, want):
            assert (np.shape(a), np.result_type(a), kind(a)) == (np.shape(b), np.result_type(b), kind(b)), dtype
            if entry.name not in UNDEFINED:
                a, b = (abs(a), abs(b)) if entry.name in UP_TO_SIGNS else (a, b)
                tolerance = 1e-3 if dtype is np.float32 else 1e-7
                np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=str(dtype))
    assert tried
