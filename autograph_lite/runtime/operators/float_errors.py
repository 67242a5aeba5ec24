"""The exceptions that ``numpy.errstate(...="raise")`` asks for."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.promotion import numpy

_DIVIDE = ("divide", "floor_divide", "power", "reciprocal", "remainder")  # They have a pole at zero.
_NEVER_OVERFLOW = ("arctanh", "log", "log10", "log1p", "log2")


def check(backend: Backend, ufunc: str, operands: Sequence[Any], result: Any) -> None:
    """The graph sets no flags, so they are read off the values. An underflow leaves no such trace."""
    asked = [kind for kind, action in numpy().geterr().items() if action == "raise" and kind != "under"]
    if not (asked and backend.is_traced(result)) or ufunc == "matmul":
        return
    apply = backend.apply

    def in_any(test: Any) -> Any:
        return functools.reduce(functools.partial(apply, "logical_or"), map(test, operands))

    def fail(kind: str, text: str, happens: Any) -> None:
        if kind in asked:
            checks.fail_if(backend, apply("any", happens), FloatingPointError(f"{text} encountered in {ufunc}"))

    if backend.type_of(result).kind not in ("float", "complex"):
        if ufunc in ("floor_divide", "remainder"):
            fail("divide", "divide by zero", apply("equal", operands[1], 0))
        return
    is_new = apply("isinf", result) & ~in_any(functools.partial(apply, "isinf"))
    is_pole = in_any(lambda each: apply("equal", each, 0)) if ufunc in _DIVIDE else ufunc in _NEVER_OVERFLOW
    fail("divide", "divide by zero", apply("logical_and", is_new, is_pole))
    fail("over", "overflow", apply("logical_and", is_new, apply("logical_not", is_pole)))
    fail("invalid", "invalid value", apply("isnan", result) & ~in_any(functools.partial(apply, "isnan")))
