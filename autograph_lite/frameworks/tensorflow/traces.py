"""A traced branch or trip. It is never replayed: its own graph is finished, and becomes the If's or the While's.

So a custom gradient, a variable or a device in it is just as if `tf.cond` or `tf.while_loop` had traced it.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Extended, Graph
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import tensor_shape, unwrapped, wrapped


def placeholder(of: ArrayType) -> Any:
    return tf.raw_ops.Placeholder(dtype=of.dtype, shape=tensor_shape(of))


class Trace:
    def __init__(self, function: Graph, inputs: list[ArrayType]) -> None:
        self.open = private.OpenGraph("body" if inputs else "branch")
        with self.open.graph.as_default():
            # What the inputs are made from is known only when the loop is emitted.
            self._inputs = [tf.identity(placeholder(of)) for of in inputs]
            self._outputs = function([wrapped(*pair) for pair in zip(self._inputs, inputs, strict=True)])

    def __call__(self, inputs: list[Any]) -> list[Any]:
        assert private.default_graph() is self.open.graph
        for identity, value in zip(self._inputs, inputs, strict=True):
            private.rewire(identity, self.open.graph.capture(unwrapped(value)))
        return self._outputs

    def has_effects(self) -> bool:
        return any(op.op_def.is_stateful and op.type != "ReadVariableOp" for op in self.open.graph.get_operations())


def graph_of(function: Graph, role: str) -> private.OpenGraph:
    """The graph in which to run `function`."""
    if isinstance(function, Extended) and isinstance(function.inner, Trace):
        return function.inner.open
    return private.OpenGraph(role)
