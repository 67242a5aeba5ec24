"""An If operation, or for a cheap part of a condition the logical operations that one would write by hand."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.tensorflow import effects, private, zero_cotangents
from autograph_lite.frameworks.tensorflow.traces import graph_of
from autograph_lite.frameworks.tensorflow.types import type_of, unwrapped, wrapped

# Operations on scalars that cannot fail, whatever they are given.
_HARMLESS = frozenset(
    """
    Abs AddV2 Cast Equal Greater GreaterEqual Identity IsFinite IsInf IsNan Less LessEqual LogicalAnd LogicalNot
    LogicalOr Maximum Minimum Mul Neg NotEqual RealDiv SelectV2 Sqrt Square Sub
    """.split()
)
_MOST_OPERATIONS = 32


def cond(predicate: Any, if_true: Graph, if_false: Graph, in_test: bool) -> list[Any]:
    predicate = unwrapped(predicate)
    arms, outputs = [graph_of(arm, "branch") for arm in (if_true, if_false)], []
    for arm, function in zip(arms, (if_true, if_false), strict=True):
        with arm.extending():
            values = function([])
            outputs.append([arm.graph.capture(unwrapped(value)) for value in values])
    types = list(map(type_of, values))
    if not types and _emit_as_assert(predicate, arms[0].graph, arms[1].graph):
        return []
    # A float result could carry a NaN gradient out of the arm that is not taken.
    if in_test and all(of.kind == "bool" for of in types) and all(_is_cheap(arm.graph) for arm in arms):
        pairs = zip(*(_inlined(arm.graph, results) for arm, results in zip(arms, outputs, strict=True)), strict=True)
        results = [_choice(predicate, a, b) for a, b in pairs]
    else:
        for arm, results in zip(arms, outputs, strict=True):
            arm.close([], results or [predicate])  # A gradient tape cannot record an operation without outputs.
        results = private.emit_if(predicate, arms[0].graph, arms[1].graph)
        op, graphs = results[0].op.inputs[0].op, [arm.graph for arm in arms]
        effects.keep_order_if_any(op, graphs)
        if any(of.kind == "float" for of in types):
            zero_cotangents.guard_construct(op, graphs)
    return [wrapped(*pair) for pair in zip(results, types, strict=False)]


def _emit_as_assert(predicate: Any, if_true: Any, if_false: Any) -> bool:
    """An `assert`, or an `if` that only raises, needs no branch if its message is fixed."""
    first, second = ([op for op in graph.get_operations() if op.type != "Const"] for graph in (if_true, if_false))
    if [op.type for op in first + second] != ["Assert"]:
        return False
    holds, *message = (first + second)[0].inputs
    if if_true.captures or if_false.captures or len(message) != 1 or tf.get_static_value(holds):
        return False
    effects.assert_(tf.logical_not(predicate) if first else predicate, tf.get_static_value(message[0]))
    return True


def _is_cheap(graph: Any) -> bool:
    captures = {internal.op for internal in graph.internal_captures}
    operations = [op for op in graph.get_operations() if op not in captures]
    return len(operations) <= _MOST_OPERATIONS and all(map(_is_harmless, operations))


def _is_harmless(op: Any) -> bool:
    if op.type == "StridedSlice":  # A fixed position in a fixed shape has been checked while tracing.
        is_safe = op.inputs[0].shape.is_fully_defined() and all(bound.op.type == "Const" for bound in op.inputs[1:])
    else:
        is_safe = op.type in _HARMLESS
    return bool(op.type == "Const" or (is_safe and op.outputs[0].shape.rank == 0))


def _inlined(graph: Any, results: list[Any]) -> list[Any]:
    """`results`, computed in the graph outside."""
    copies = {internal.op: external for external, internal in graph.captures}

    def copy(tensor: Any) -> Any:
        op = tensor.op
        if op not in copies:
            inputs, attributes = [tf.convert_to_tensor(copy(each)) for each in op.inputs], dict(op.node_def.attr)
            copies[op] = private.bare_op(op.type, inputs, tensor.dtype, **attributes)
        return copies[op]

    return [bool(tf.get_static_value(result)) if result.op.type == "Const" else copy(result) for result in results]


def _choice(predicate: Any, a: Any, b: Any) -> Any:
    if b is False:
        return tf.logical_and(predicate, a)
    return tf.logical_or(predicate, b) if a is True else tf.where(predicate, a, b)
