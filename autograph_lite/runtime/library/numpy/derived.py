"""Functions in terms of the others, for a framework that has no counterpart of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values.promotion import numpy


def call(name: str, *arguments: Any, **keywords: Any) -> Any:
    return converted(getattr(numpy(), name))(*arguments, **keywords)


def _append(array: Any, values: Any, axis: int | None = None) -> Any:
    parts = [call("ravel", each) if axis is None else each for each in (array, values)]
    return call("concatenate", parts, axis or 0)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = (call("multiply", each, 1.0) for each in (a, b))
    allowed = call("add", atol, call("multiply", rtol, call("absolute", b)))
    is_near = call("less_equal", call("absolute", call("subtract", a, b)), allowed)
    return call("logical_or", call("logical_and", is_near, call("isfinite", b)), call("equal", a, b))


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    return call("sqrt", call("sum", call("square", call("absolute", x)), axis=axis, keepdims=keepdims))


FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "allclose"): lambda *arguments, **keywords: call("all", _isclose(*arguments, **keywords)),
    ("numpy", "append"): _append,
    ("numpy", "isclose"): _isclose,
    ("numpy", "ravel"): lambda array: call("reshape", array, (-1,)),
    ("numpy.linalg", "norm"): _norm,
}
