"""A ufunc's call, with `out`, `where` and `dtype`, and its methods."""

from __future__ import annotations

import functools
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.library.numpy.operands import as_array, cast, counterpart, refuse_integers, store
from autograph_lite.runtime.library.numpy.table import Entry
from autograph_lite.runtime.operators import ufunc_errors
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized import functions
from autograph_lite.runtime.sized.padded import Padded
from autograph_lite.runtime.values import promotion
from autograph_lite.runtime.values.aliases import has_axes
from autograph_lite.runtime.values.promotion import numpy

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_REDUCTIONS |= {"logical_and": "all", "logical_or": "any"}
_ACCUMULATIONS = {"add": "cumsum", "multiply": "cumprod"}
_SCATTERS = {"add": "add", "subtract": "subtract", "multiply": "multiply", "maximum": "max", "minimum": "min"}
_UNCHECKED_IF_PADDED = ("arctanh", "divmod", "matmul", "modf")  # They fail at one, or are not elementwise.
METHODS = ("outer", "reduce", "accumulate", "at")


def call(backend: Backend, entry: Entry, ufunc: Any, *arguments: Any, **keywords: Any) -> Any:
    outs = keywords.pop("out", None) if len(arguments) == ufunc.nin else arguments[ufunc.nin :]
    outs = outs if type(outs) is tuple else (outs,) * ufunc.nout
    where, dtype = keywords.pop("where", True), keywords.pop("dtype", None)
    if keywords or (where is not True and any(out is None for out in outs)):
        what = f"`{next(iter(keywords))}`" if keywords else "`where` and no `out`"
        raise refusal(f"`{entry}` is given traced values, and {what}", "Leave that out, or use where().")
    operands = [as_array(backend, each) for each in arguments[: ufunc.nin]]
    examples = [numpy().zeros((), each.dtype) if isinstance(each, Padded) else each for each in operands]
    pairs = zip(operands, promotion.for_ufunc(backend, ufunc, examples, dtype), strict=True)
    operands = [cast(backend, each, like.dtype) if isinstance(each, Padded) else like for each, like in pairs]
    refuse_integers(entry.name, operands)
    compute = counterpart(backend, entry.module, entry.name)
    is_checked = state.numpy and where is True and entry.module == "numpy"
    checked = functools.partial(_checked, backend, entry.name, compute) if is_checked else compute
    if not any(isinstance(each, Padded) for each in operands):
        results = checked(*operands)
    elif is_checked and entry.name not in _UNCHECKED_IF_PADDED:
        may_fail = ufunc_errors.may_fail(entry.name, operands[-1])
        results = functions.elementwise(backend, checked, operands, {}, False, may_fail)
    else:
        results = compute(*operands)
    given = []
    for out, result in zip(outs, results if ufunc.nout > 1 else [results], strict=True):
        if out is not None:
            kept = result if where is True else converted(numpy().where)(where, result, out)
            result = store(backend, out, kept, ufunc.__name__)
        given.append(result)
    return tuple(given) if ufunc.nout > 1 else given[0]


def _checked(backend: Backend, name: str, compute: Any, *operands: Any) -> Any:
    return ufunc_errors.computed(backend, name, operands, compute)


def call_method(backend: Backend, ufunc: Any, method: str, first: Any, *rest: Any, **keywords: Any) -> Any:
    np, name, array = numpy(), ufunc.__name__, as_array(backend, first)
    if method == "outer":
        other = as_array(backend, rest[0])
        spread = items(array)[(..., *[None] * len(other.shape))] if has_axes(other) and has_axes(array) else array
        return converted(ufunc)(spread, other, **keywords)
    if len(rest) == 1 and method != "at":
        keywords["axis"], rest = rest[0], ()
    if method in ("reduce", "accumulate") and not rest:
        if known := (_REDUCTIONS if method == "reduce" else _ACCUMULATIONS).get(name):
            return converted(getattr(np, known))(array, **{"axis": 0, **keywords})
        if name in ("maximum", "minimum") and keywords.keys() <= {"axis"} and backend.is_traced(array):
            if accumulate := getattr(backend.numpy_counterpart("numpy", name), "accumulate", None):
                return accumulate(array, **keywords)
    if method == "at" and name in _SCATTERS and len(rest) == 2 and hasattr(whole := _traced(backend, array), "at"):
        index = tuple(_as_index(backend, part) for part in (rest[0] if type(rest[0]) is tuple else rest[:1]))
        items(whole)[index]  # An index out of range fails here, as a scatter would drop it.
        values = promotion.as_dtype(backend, as_array(backend, rest[1]), whole.dtype)
        store(backend, first, getattr(whole.at[index], _SCATTERS[name])(values), name)
        return None
    raise refusal(f"`numpy.{name}.{method}` has no counterpart in {backend.name}", "Write it as a loop.")


def _traced(backend: Backend, array: Any) -> Any:
    return array if backend.is_array(array) else counterpart(backend, "numpy", "array")(array)


def _as_index(backend: Backend, part: Any) -> Any:
    return as_array(backend, part) if type(part) is list else part
