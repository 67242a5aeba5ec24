"""The one place that relies on how JAX records a trace: a tracer knows its equation, which can still be changed."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from jax.interpreters import partial_eval

_visited: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def new_ancestors(value: Any) -> Iterator[Any]:
    """The equations of an open trace that `value` is computed by, except those that an earlier call gave.

    Their `primitive` and `params` may be assigned.
    """
    pending = [value]
    while pending:
        tracer = pending.pop()
        equation = tracer.parent if isinstance(tracer, partial_eval.DynamicJaxprTracer) else None
        if equation is not None and id(equation) not in _visited:
            _visited[id(equation)] = equation
            pending += equation.in_tracers
            yield equation


def operands(equation: Any) -> list[Any]:
    """The variables and literals that such an equation reads."""
    return [tracer.val for tracer in equation.in_tracers]


def residual_equations(equation: Any) -> Iterator[Any]:
    """For an equation on tangents, the equations of the primal trace that compute its other operands."""
    for tracer in equation.in_tracers:
        value = tracer.get_const()
        if isinstance(value, partial_eval.DynamicJaxprTracer) and value.parent is not None:
            yield value.parent
