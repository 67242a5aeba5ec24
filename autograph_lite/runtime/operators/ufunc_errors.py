"""What NumPy does where an operation has no proper result, and what ``errstate(...="raise")`` asks for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.facts import facts_of
from autograph_lite.runtime.values.promotion import dtype_of_array, numpy

_OF_INTEGERS = ("divmod", "floor_divide", "fmod", "remainder")  # By zero, they give zero.
_DIVIDE = ("divide", "floor_divide", "power", "reciprocal", "remainder")  # They have a pole at zero.
_NEVER_OVERFLOW = ("arctanh", "log", "log10", "log1p", "log2")


def computed(backend: Backend, ufunc: str, operands: Sequence[Any], compute: Callable[..., Any]) -> Any:
    """``compute(*operands)``, which is this ufunc."""
    apply, last = backend.apply, operands[-1]
    is_whole = ufunc in (*_OF_INTEGERS, "power") and all(backend.type_of(each).kind == "int" for each in operands)
    span = facts_of(last).span
    if is_whole and ufunc == "power" and not (span and span.low >= 0):
        error = ValueError("Integers to negative integer powers are not allowed.")
        checks.fail_if(backend, apply("any", last < 0) if backend.is_traced(last) else numpy().any(last < 0), error)
    if is_whole and ufunc != "power" and not (span and not span.has(0)):
        is_zero = apply("equal", last, 0)
        results = compute(operands[0], _where(backend, is_zero, 1, last))
        parts = [_where(backend, is_zero, 0, each) for each in (results if ufunc == "divmod" else [results])]
        result = tuple(parts) if ufunc == "divmod" else parts[0]
    else:
        result = compute(*operands)
    _check(backend, ufunc, operands, result)
    return result


def check_fits(backend: Backend, value: Any, dtype: Any) -> None:
    """NumPy does not wrap a Python integer to make it one of a narrower dtype."""
    if dtype.kind not in "iu" or dtype == "int64":
        return
    if type(value) is int:
        numpy().asarray(value, dtype)
    elif backend.is_traced(value) and (known := facts_of(value)).is_python and (span := known.range):
        limits, error = numpy().iinfo(dtype), OverflowError(f"Python integer out of bounds for {dtype}")
        if span.low < limits.min and backend.type_of(value).kind == "int":
            checks.fail_if(backend, value < limits.min, error)
        if span.high > limits.max and backend.type_of(value).kind == "int":
            checks.fail_if(backend, value > limits.max, error)


def may_fail(ufunc: str, last_operand: Any) -> bool:
    """Whether `computed` looks at the elements."""
    is_whole_power = ufunc == "power" and hasattr(last_operand, "dtype") and dtype_of_array(last_operand).kind == "i"
    return is_whole_power or bool(_errors_that_raise())


def _errors_that_raise() -> list[str]:
    return [kind for kind, action in numpy().geterr().items() if action == "raise" and kind != "under"]


def _where(backend: Backend, condition: Any, number: int, value: Any) -> Any:
    return backend.apply("where", condition, backend.cast(number, backend.type_of(value)._replace(shape=())), value)


def _check(backend: Backend, ufunc: str, operands: Sequence[Any], result: Any) -> None:
    """The graph sets no flags, so they are read off the values. An underflow leaves no such trace."""
    asked = _errors_that_raise()
    if not (asked and backend.is_traced(result)) or ufunc == "matmul":
        return
    apply = backend.apply

    def in_any(test: Any) -> Any:
        return functools.reduce(functools.partial(apply, "logical_or"), map(test, operands))

    def fail(kind: str, text: str, happens: Any) -> None:
        if kind in asked:
            checks.fail_if(backend, apply("any", happens), FloatingPointError(f"{text} encountered in {ufunc}"))

    if backend.type_of(result).kind not in ("float", "complex"):
        if ufunc in _OF_INTEGERS:
            fail("divide", "divide by zero", apply("equal", operands[1], 0))
        return
    is_new = apply("isinf", result) & ~in_any(functools.partial(apply, "isinf"))
    is_pole = in_any(lambda each: apply("equal", each, 0)) if ufunc in _DIVIDE else ufunc in _NEVER_OVERFLOW
    fail("divide", "divide by zero", apply("logical_and", is_new, is_pole))
    fail("over", "overflow", apply("logical_and", is_new, apply("logical_not", is_pole)))
    fail("invalid", "invalid value", apply("isnan", result) & ~in_any(functools.partial(apply, "isnan")))
