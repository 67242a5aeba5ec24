"""A traced branch or iteration, which is replayed wherever it is emitted."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.jax import fences, jaxprs, predication, types

_MOST_COPIED = 16  # The elements of an array that a conditional in a loop may copy.
ended: weakref.WeakSet[Any] = weakref.WeakSet()  # JAX's own traces of the blocks. It does not notice their use.


class Traced:
    def __init__(self, closed: core.ClosedJaxpr) -> None:
        self.closed = closed

    def __call__(self, inputs: list[Any]) -> list[Any]:
        # Only an iteration has inputs. Until now it might have been vectorised, which needs its conditionals whole.
        graph = self.closed
        if inputs and any(map(_passes_array_on, graph.eqns)):
            graph = jax.make_jaxpr(functools.partial(_in_place, graph))(inputs)
        return jaxprs.run(fences.fenced(graph) if inputs else graph, inputs)


def trace(function: Graph, inputs: list[ArrayType]) -> Traced:
    # JAX caches traces by the identity of the function, so each gets a function of its own.
    def run(values: list[Any]) -> list[Any]:
        results = function(values)
        ended.add(core.find_top_trace(()))
        return results

    # The runtime keeps the trace's values to recognise them later, which JAX would report as leaks.
    with jax.check_tracer_leaks(False):
        return Traced(jax.make_jaxpr(run)(list(map(types.placeholder, inputs))))


def _passes_array_on(equation: core.JaxprEqn) -> bool:
    """Whether it is a conditional that may write into a large array."""
    if equation.primitive.name != "cond" or len(equation.params["branches"]) != 2:
        return False
    given = {atom.aval for atom in equation.invars}
    large = (each.aval for each in equation.outvars if type(size := each.aval.size) is int and size > _MOST_COPIED)
    return not equation.params.get("branches_platforms") and not given.isdisjoint(large)


def _in_place(graph: core.ClosedJaxpr, inputs: Sequence[Any]) -> list[Any]:
    """XLA copies an array that a conditional writes, so each such conditional is predicated if it can be."""

    def emit(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        if _passes_array_on(equation):
            if_false, if_true = (functools.partial(_arm, arm, operands[1:]) for arm in equation.params["branches"])
            if (results := predication.predicated(operands[0] != 0, if_true, if_false, ())) is not None:
                return results
        return jaxprs.bind(equation, operands)

    return jaxprs.interpret(graph, inputs, emit)


def _arm(graph: core.ClosedJaxpr, operands: Sequence[Any], _: list[Any]) -> list[Any]:
    return _in_place(graph, operands)
