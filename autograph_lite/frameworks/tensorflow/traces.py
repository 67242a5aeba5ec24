"""A traced branch or iteration. It is never replayed: its own graph is finished, and becomes the If's or the While's.

So a custom gradient, a variable or a device in it is just as if `tf.cond` or `tf.while_loop` had traced it.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Extended, Graph
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import AttrValue, shape_of, tensor_shape, unwrapped, wrapped


def placeholder(of: ArrayType) -> Any:
    dtype, shape = AttrValue(type=of.dtype.as_datatype_enum), AttrValue(shape=tensor_shape(of).as_proto())
    return private.bare_op("Placeholder", [], of.dtype, dtype=dtype, shape=shape)


class Trace:
    def __init__(self, function: Graph, inputs: list[ArrayType]) -> None:
        self.open = private.OpenGraph("body" if inputs else "branch")
        with self.open.graph.as_default():
            # The loop's real inputs exist only once it is emitted. These stubs are then rewired to them.
            self.stubs = list(map(placeholder, inputs))
            self.inputs = list(map(private.identity, self.stubs))
            self.outputs = function([wrapped(*pair) for pair in zip(self.inputs, inputs, strict=True)])

    def __call__(self, inputs: list[Any]) -> list[Any]:
        assert private.default_graph() is self.open.graph
        for identity, value in zip(self.inputs, inputs, strict=True):
            private.rewire(identity, self.open.graph.capture(unwrapped(value)))
        return self.outputs

    def has(self, value: Any) -> bool:
        """Whether `value` was made in here."""
        tensor = value.flow if isinstance(value, tf.TensorArray) else value
        return isinstance(tensor, private.SymbolicTensor) and tensor.graph is self.open.graph

    def has_effects(self) -> bool:
        return any(op.op_def.is_stateful and op.type != "ReadVariableOp" for op in self.open.graph.get_operations())


def placeholders(function: Graph | None, types: list[ArrayType]) -> list[Any]:
    """The inputs of the graph in which `function` runs. Those that its trace began with are used again."""
    trace = _trace_in(function)
    spare = trace.stubs if trace else []

    def take(of: ArrayType) -> Any:
        fitting = (i for i, stub in enumerate(spare) if stub.dtype == of.dtype and shape_of(stub) == of.shape)
        position = None if of.kind == "other" else next(fitting, None)  # A handle remembers what it holds.
        return placeholder(of) if position is None else spare.pop(position)

    return list(map(take, types))


def _trace_in(function: Graph | None) -> Trace | None:
    return function.inner if isinstance(function, Extended) and isinstance(function.inner, Trace) else None


def graph_of(function: Graph | None, role: str) -> private.OpenGraph:
    """The graph in which to run `function`."""
    trace = _trace_in(function)
    return trace.open if trace else private.OpenGraph(role)
