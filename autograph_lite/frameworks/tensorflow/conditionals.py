"""An If operation."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.tensorflow import effects, private, zero_cotangents
from autograph_lite.frameworks.tensorflow.traces import graph_of
from autograph_lite.frameworks.tensorflow.types import negated, type_of, unwrapped, wrapped


def cond(predicate: Any, if_true: Graph, if_false: Graph) -> list[Any]:
    predicate, (arms, outputs, types) = unwrapped(predicate), extended(if_true, if_false)
    if not types and _emit_as_assert(predicate, arms[0].graph, arms[1].graph):
        return []
    for arm, results in zip(arms, outputs, strict=True):
        arm.close([], results or [predicate])  # A gradient tape cannot record an operation without outputs.
    results = private.emit_if(predicate, arms[0].graph, arms[1].graph)
    op, graphs = results[0].op.inputs[0].op, [arm.graph for arm in arms]
    effects.keep_order_if_any(op, graphs)
    if any(of.kind == "float" for of in types):
        zero_cotangents.guard_construct(op, graphs)
    return [wrapped(*pair) for pair in zip(results, types, strict=False)]


def extended(if_true: Graph, if_false: Graph) -> tuple[list[private.OpenGraph], list[list[Any]], list[ArrayType]]:
    """The graph of each arm, its results in there, and their types. It may be done again."""
    arms, outputs = [graph_of(arm, "branch") for arm in (if_true, if_false)], []
    for arm, function in zip(arms, (if_true, if_false), strict=True):
        with arm.extending():
            values = function([])
            outputs.append([arm.graph.capture(unwrapped(value)) for value in values])
    return arms, outputs, list(map(type_of, values))


def _emit_as_assert(predicate: Any, if_true: Any, if_false: Any) -> bool:
    """An `assert`, or an `if` that only raises, needs no branch if its message is fixed."""
    first, second = ([op for op in graph.get_operations() if op.type != "Const"] for graph in (if_true, if_false))
    if [op.type for op in first + second] != ["Assert"]:
        return False
    holds, *message = (first + second)[0].inputs
    if if_true.captures or if_false.captures or len(message) != 1 or tf.get_static_value(holds):
        return False
    effects.assert_(negated(predicate) if first else predicate, tf.get_static_value(message[0]))
    return True
