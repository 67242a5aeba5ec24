"""Tracing a graph again, with other equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs

Emit = Callable[[core.JaxprEqn, list[Any]], Sequence[Any]]
Rewrite = Callable[[core.ClosedJaxpr], core.ClosedJaxpr]
LOOPS = ("scan", "while")
_BODIES = {"cond": ["branches"], "scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"]}


def retraced(graph: core.ClosedJaxpr, emit: Emit) -> core.ClosedJaxpr:
    """It has the same inputs and results, and nothing that they do not need."""
    new = jax.make_jaxpr(lambda *inputs: jaxprs.interpret(graph, inputs, emit))(*graph.in_avals)
    return jaxprs.pruned(new, new.jaxpr.outvars)


def with_bodies(equation: core.JaxprEqn, rewrite: Rewrite) -> core.JaxprEqn:
    """A loop or a conditional whose graphs have been rewritten. Any other equation stays as it is."""
    params = dict(equation.params)
    for name in _BODIES.get(equation.primitive.name, ()):
        params[name] = tuple(map(rewrite, params[name])) if name == "branches" else rewrite(params[name])
    return equation.replace(params=params) if equation.primitive.name in _BODIES else equation


def has_loop(graph: core.ClosedJaxpr | core.Jaxpr) -> bool:
    return jaxprs.has(graph, lambda each: each.primitive.name in LOOPS)
