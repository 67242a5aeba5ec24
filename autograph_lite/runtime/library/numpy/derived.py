"""Functions in terms of the others, for a framework that has no counterpart of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values.promotion import numpy


def _call(name: str, *arguments: Any, **keywords: Any) -> Any:
    return converted(getattr(numpy(), name))(*arguments, **keywords)


def _append(array: Any, values: Any, axis: int | None = None) -> Any:
    parts = [_call("ravel", each) if axis is None else each for each in (array, values)]
    return _call("concatenate", parts, axis or 0)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = (_call("multiply", each, 1.0) for each in (a, b))
    allowed = _call("add", atol, _call("multiply", rtol, _call("absolute", b)))
    is_near = _call("less_equal", _call("absolute", _call("subtract", a, b)), allowed)
    return _call("logical_or", _call("logical_and", is_near, _call("isfinite", b)), _call("equal", a, b))


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    return _call("sqrt", _call("sum", _call("square", _call("absolute", x)), axis=axis, keepdims=keepdims))


FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "allclose"): lambda *arguments, **keywords: _call("all", _isclose(*arguments, **keywords)),
    ("numpy", "append"): _append,
    ("numpy", "isclose"): _isclose,
    ("numpy", "ravel"): lambda array: _call("reshape", array, (-1,)),
    ("numpy.linalg", "norm"): _norm,
}
