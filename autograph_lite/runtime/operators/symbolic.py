"""Symbolic sizes, as `jax.export` makes them. One stays symbolic while it can, since a shape needs that.

Where the framework cannot answer for it, it becomes a traced integer.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import symbolic_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.values.facts import described, facts_of
from autograph_lite.runtime.values.trees import is_numeric

_KEEP_SYMBOLIC = ("+", "-", "*", "//", "%")


def traced(value: Any) -> Any:
    """A symbolic size as a traced integer. The same in a tuple or a list. Anything else as it is."""
    if (type(value) is tuple or type(value) is list) and is_within(value):
        return type(value)(map(traced, value))
    backend = symbolic_backend(value)
    return described(backend.cast(value, backend.type_of(0)), facts_of(value)) if backend else value


def backend_of_sizes(*values: object) -> Backend | None:
    """The backend of these symbolic sizes, of which some may be plain integers. None if there is anything else."""
    backends = [symbolic_backend(value) for value in values if type(value) is not int]
    return backends[0] if backends and all(backends) else None


def is_within(value: object) -> bool:
    """Whether it is a symbolic size, or has one in its tuples and lists, as a shape does."""
    todo, seen = [value], set()
    for each in todo:  # The list grows.
        if type(each) is tuple or type(each) is list:
            todo += () if id(each) in seen else each
            seen.add(id(each))
        elif symbolic_backend(each):
            return True
    return False


def for_arithmetic(left: Any, symbol: str, right: Any) -> tuple[Any, Any]:
    if not (symbolic_backend(left) or symbolic_backend(right)):
        return left, right
    is_polynomial = symbol in _KEEP_SYMBOLIC or (symbol == "**" and type(right) is int and right >= 0)
    if (is_polynomial and backend_of_sizes(left, right)) or not (is_numeric(left) and is_numeric(right)):
        return left, right
    if is_polynomial and any(_is_numpy_integer(side) for side in (left, right)):
        return left, right
    return traced(left), traced(right)


def _is_numpy_integer(value: Any) -> bool:
    return type(value).__module__ == "numpy" and not value.shape and value.dtype.kind in "iu"


def compared(left: Any, function: Callable[[Any, Any], Any], right: Any) -> bool | None:
    """The result of a comparison of sizes, if it is the same whatever they turn out to be."""
    if not (backend := backend_of_sizes(left, right)):
        return None
    if function in (operator.eq, operator.ne):  # JAX takes sizes to differ unless it can show that they are equal.
        orders = [compared(left, each, right) for each in (operator.le, operator.ge)]
        is_equal = False if False in orders else None if None in orders else True
        return None if is_equal is None else is_equal == (function is operator.eq)
    try:
        return bool(function(left, right))
    except Exception as error:
        if not backend.is_tracing_error(error):
            raise
        return None
