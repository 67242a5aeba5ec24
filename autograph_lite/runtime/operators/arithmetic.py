"""Arithmetic in which a traced number would not act as the Python number that it stands for."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.runtime.context import prefer_unrolling, state
from autograph_lite.runtime.operators.branches import backend_of
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import facts


def is_python_number(value: Any) -> bool:
    if kinds := facts.python_types(value):
        return object not in kinds
    backend = tracer_backend(value)
    return bool(backend and backend.type_of(value).weak and not backend.type_of(value).shape)


def is_traced_int(value: Any) -> bool:
    """Whether `value` is traced, and stands for a Python `int`."""
    backend = tracer_backend(value)
    return bool(backend and backend.type_of(value).kind == "int" and is_python_number(value))


def number(value: Any) -> Any:
    """An operand of arithmetic. ``True + True`` is 2 in Python, but True for arrays."""
    if type(value) is not bool and bool in facts.python_types(value):
        backend = backend_of(value)
        if backend.type_of(value).kind == "bool":
            return facts.as_python(backend.apply("where", value, 1, 0), int)
    return value


def positive(value: Any) -> Any:
    """``+value``, which in NumPy is a new array."""
    result = +number(value)
    backend = array_backend(value)
    return backend.apply("copy", result) if backend and result is value and backend.is_immutable(value) else result


def power(base: Any, exponent: Any, negated: bool = False) -> Any:
    """``base ** exponent``. A negative power of an integer is a float. `negated` says that the source has a minus."""
    if is_traced_int(exponent) and (type(base) is int or is_traced_int(base)):
        if negated:
            return (base * 1.0) ** exponent
        prefer_unrolling()
        error = ValueError("An integer is raised to a traced power that is negative. Make the base a float.")
        checks.fail_if(backend_of(exponent), exponent < 0, error)
    return base**exponent


def growing(value: Any) -> Any:
    """A number that may grow by a factor on each iteration of a loop. Python's integers do not overflow."""
    if state.optional_loops and is_traced_int(value):
        prefer_unrolling()
    return value
