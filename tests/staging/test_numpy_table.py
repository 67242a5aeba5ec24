"""Each entry of the table of NumPy's functions, against NumPy itself: values, dtypes, and what is a view."""

import importlib
import re
from pathlib import Path

import jax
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
# How to call those that do not just take their arrays. `m` and `n` are matrices, and `v` and `w` their first rows.
CALLS = {
    "m, 3": "array_split hsplit split vsplit",
    "m[..., None], 1": "dsplit",
    "m, (2, 3, 3)": "broadcast_to",
    "m, 1": "delete expand_dims matrix_power pad roll",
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


def program(import_text, entry, body="return result"):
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


def inputs(dtype):
    return [(each * (1 if np.dtype(dtype).kind == "f" else 10)).astype(dtype) for each in FLOATS]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_an_entry_gives_what_numpy_gives(import_text, entry):
    original = program(import_text, entry)
    compiled, tried = ag.jit(original), 0
    for dtype in np.float64, np.int32, np.float32:
        ours, theirs = inputs(dtype), inputs(dtype)
        try:
            want = jax.tree.leaves(original(*theirs))
        except TypeError:  # NumPy has no such operation on this dtype.
            continue
        if entry.name in ONLY_FLOATS and dtype is np.int32:
            with pytest.raises(ag.StagingError, match="only for floats"):
                compiled(*ours)
            continue
        got, tried = jax.tree.leaves(compiled(*ours)), tried + 1
        assert len(got) == len(want)
        for a, b in zip([*got, *ours], [*want, *theirs]):
            assert (type(a), np.shape(a), np.result_type(a)) == (type(b), np.shape(b), np.result_type(b)), dtype
            if entry.name not in UNDEFINED:
                a, b = (abs(a), abs(b)) if entry.name in UP_TO_SIGNS else (a, b)
                tolerance = 1e-3 if dtype is np.float32 else 1e-7
                np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=str(dtype))
    assert tried


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry.gives == "view"], ids=str)
def test_a_view_sees_a_later_write(import_text, entry):
    original = program(import_text, entry, "m += 1; return result")
    got, want = (jax.tree.leaves(run(*inputs(float))) for run in (ag.jit(original), original))
    np.testing.assert_allclose(got, want)


def test_the_manual_lists_the_table():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)` \| ([\w, ]+) \|$", page, re.MULTILINE))
    modules = dict.fromkeys(entry.module for entry in table.entries())
    wanted = {m: ", ".join(sorted(entry.name for entry in table.entries() if entry.module == m)) for m in modules}
    assert listed == wanted, "\n".join(f"| `{module}` | {names} |" for module, names in wanted.items())
