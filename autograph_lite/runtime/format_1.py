"""The operators that only stored code of format 1 calls. Its arithmetic is native, so its numbers lose their facts."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.context import request_unrolling, state
from autograph_lite.runtime.operators import arithmetic
from autograph_lite.runtime.operators.loops import stacked_lists
from autograph_lite.runtime.staging.handlers import Catching, ExceptionTypes
from autograph_lite.runtime.values.facts import python_kind

# Concrete numbers raise these, and traced ones do not.
_CONCRETE_ONLY = (ZeroDivisionError, OverflowError, IndexError)

number = arithmetic.as_integer
collected, collecting = stacked_lists.unstacked, stacked_lists.appended_to


def positive(value: object) -> Any:
    return arithmetic.unary("+", value)


def power(base: object, exponent: object, negated: bool = False) -> Any:
    return arithmetic.binary(base, "**", growing(exponent), is_negated=negated)


def growing(value: object) -> Any:
    """A number that may grow by a factor on each iteration."""
    if state.loops and tracer_backend(value) and python_kind(value) is int:
        request_unrolling()
    return value


def catching(types: ExceptionTypes) -> Catching:
    if state.loops and any(issubclass(error, kind or ()) for kind in types() for error in _CONCRETE_ONLY):
        request_unrolling()
    return Catching(types)
