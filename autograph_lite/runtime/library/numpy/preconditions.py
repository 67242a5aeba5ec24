"""The arguments for which NumPy raises, and a framework's counterpart would give some value."""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.library.numpy.derived import call
from autograph_lite.runtime.staging import checks


def check(backend: Backend, name: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
    if name in ("percentile", "quantile") and keywords.get("method") == "nearest":
        cause = f"The counterpart of `numpy.{name}` breaks the ties of the method 'nearest' in another way"
        raise refusal(cause, "Use the method 'lower' or 'higher'.")
    if not state.numpy:
        return
    if name in ("percentile", "quantile"):
        top = 100 if name == "percentile" else 1
        is_within = call("logical_and", call("greater_equal", arguments[1], 0), call("less_equal", arguments[1], top))
        _require(backend, is_within, ValueError(f"{name.title()}s must be in the range [0, {top}]"))
    elif name in ("nanargmax", "nanargmin"):
        has_number = call("any", call("logical_not", call("isnan", arguments[0])), axis=keywords.get("axis"))
        _require(backend, has_number, ValueError("All-NaN slice encountered"))
    elif name in ("take", "take_along_axis") and backend.dynamic_shapes and keywords.get("mode", "raise") == "raise":
        # Elsewhere they are indexing, which has this check.
        axis = keywords.get("axis", arguments[2] if len(arguments) > 2 else None if name == "take" else -1)
        size = call("size", arguments[0]) if axis is None else call("shape", arguments[0])[axis]
        is_within = call("logical_and", call("greater_equal", arguments[1], -size), call("less", arguments[1], size))
        _require(backend, is_within, IndexError("index is out of bounds"))
    elif name == "average" and (weights := keywords.get("weights")) is not None:
        is_whole = call("ndim", weights) == call("ndim", arguments[0])
        totals = call("sum", weights, axis=keywords.get("axis") if is_whole else None)
        _require(backend, call("not_equal", totals, 0), ZeroDivisionError("Weights sum to zero, can't be normalized"))


def check_finite(backend: Backend, arrays: list[Any]) -> None:
    for array in arrays if state.numpy else ():
        _require(backend, call("isfinite", array), ValueError("array must not contain infs or NaNs"))


def _require(backend: Backend, holds: Any, error: Exception) -> None:
    checks.fail_if(backend, call("logical_not", call("all", holds)), error)
