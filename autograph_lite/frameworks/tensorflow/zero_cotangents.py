"""Gradients in which a zero stays zero, for the values that a path may not need.

    spread = tf.math.log(x)        # Its slope at zero is infinite.
    if x > 1:
        x = x * spread

Op by op, a tape never visits the `log` when the branch is not taken. An If hands it a zero gradient instead, and zero
times infinity is NaN. So such operations get a gradient function that drops this NaN. The graph itself is unchanged.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from autograph_lite.frameworks.tensorflow import private

# These have a slope that is not finite for some finite operands.
_SINGULAR = frozenset("Acos Acosh Asin Atan2 Atanh Div Exp Expm1 Log Log1p Pow RealDiv Reciprocal Rsqrt Sqrt".split())
# These have one only after an infinity or a NaN.
_REGULAR = frozenset("Abs Atan Cos Erf Mul Sigmoid Sin Softplus Square SquaredDifference Tanh".split())
_PRODUCTS = frozenset("BatchMatMulV2 BatchMatMulV3 Conv2D Einsum MatMul".split())
_TESTS_OF_FINITENESS = frozenset({"IsFinite", "IsInf", "IsNan"})

# Attributes of operations, and of graphs.
_IS_SUSPECT = "_autograph_lite_is_suspect"  # Whether it may give an infinity or a NaN. Set once it has been visited.
_IS_WATCHED = "_autograph_lite_is_watched"
_FIRST_CONVERTED = "_autograph_lite_first_converted"


@contextlib.contextmanager
def converted_code() -> Iterator[None]:
    """Note where the operations of the outermost converted function begin."""
    graph = private.default_graph()
    is_outermost = not hasattr(graph, _FIRST_CONVERTED)
    if is_outermost:
        setattr(graph, _FIRST_CONVERTED, graph.version + 1)
    try:
        yield
    finally:
        if is_outermost:
            delattr(graph, _FIRST_CONVERTED)


def watching(watch: Any, tensor: Any) -> None:
    """`GradientTape.watch`. The tape then knows the tensor even if it has not recorded the operation that made it."""
    for each in tf.nest.flatten(tensor, expand_composites=True):
        if isinstance(each, private.SymbolicTensor):
            setattr(each.op, _IS_WATCHED, True)
    watch(tensor)


def guard_ancestors(values: Any) -> None:
    """Guard the operations that these values are computed by."""
    _visit((value.op for value in tf.nest.flatten(values) if isinstance(value, private.SymbolicTensor)), False)


def guard_construct(op: Any, graphs: list[Any]) -> None:
    """Guard an If or a While: what it is given, and the operations of its arms or its body."""
    inner = [each for graph in graphs for each in graph.get_operations()]
    is_loop = len(graphs) == 1
    # A program that tests for a NaN expects some among its data. A loop may feed one back.
    tests = [*inner, op.inputs[0].op, *(each.op for each in op.inputs[0].op.inputs)]
    all_suspect = any(each.type in _TESTS_OF_FINITENESS for each in tests)
    all_suspect |= is_loop and any(map(_is_singular, inner))
    _visit([*(each.op for each in op.inputs), *inner], all_suspect)
    setattr(op, _IS_SUSPECT, any(getattr(each, _IS_SUSPECT) for each in (*inner, *(each.op for each in op.inputs))))


def _visit(ends: Iterable[Any], all_suspect: bool) -> None:
    externals = functools.cache(lambda graph: {inner.op: outer for outer, inner in getattr(graph, "captures", ())})

    def sources(op: Any) -> list[Any]:
        tensors = [externals(op.graph).get(op)] if op.type == "Placeholder" else op.inputs
        return [tensor.op for tensor in tensors if isinstance(tensor, private.SymbolicTensor)]

    pending: list[tuple[Any, list[Any] | None]] = [(op, None) for op in ends]
    while pending:
        op, known = pending.pop()
        if known is not None:
            is_suspect = all_suspect or _is_singular(op) or any(getattr(each, _IS_SUSPECT) for each in known)
            setattr(op, _IS_SUSPECT, is_suspect)
            if is_suspect and (op.type in _SINGULAR or op.type in _REGULAR or op.type in _PRODUCTS):
                _guard(op)
        elif not hasattr(op, _IS_SUSPECT):
            known = sources(op)
            pending += [(op, known), *((each, None) for each in known)]


def _is_singular(op: Any) -> bool:
    if op.type not in _SINGULAR or not op.outputs[0].dtype.is_floating:
        return False
    if op.type not in ("Div", "Pow", "RealDiv") or (constant := _constant(op.inputs[1])) is None:
        return True
    return bool(np.any((constant < 0) | (constant % 1 != 0) if op.type == "Pow" else constant == 0))


def _constant(tensor: Any) -> Any:
    return tf.get_static_value(tensor) if tensor.op.type in ("Cast", "Const") else None


def _guard(op: Any) -> None:
    if not op.outputs[0].dtype.is_floating or not private.has_default_gradient(op):
        return
    private.set_gradient(op, _gradient)
    # A tape keeps its own record. Only of converted code is it known that the tape has seen the operation itself.
    first = 0 if private.is_open(op.graph) else getattr(op.graph, _FIRST_CONVERTED, None)
    if first is not None and private.position_of(op) >= first and not hasattr(op, _IS_WATCHED):
        private.record_again(op, functools.partial(_gradient, op))


class _Broadcast:
    """An elementwise operation, as if its inputs had the shape of its result."""

    def __init__(self, op: Any, shape: Any) -> None:
        self._op, self.skip_input_indices = op, ()
        self.inputs = [
            each if _has_shape_of(each, op.outputs[0]) else tf.broadcast_to(each, shape) for each in op.inputs
        ]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)


def _has_shape_of(tensor: Any, other: Any) -> bool:
    return bool(tensor.shape.is_fully_defined() and tensor.shape == other.shape)


def _gradient(op: Any, given: Any) -> list[Any]:
    given, default = tf.convert_to_tensor(given), private.default_gradient(op)
    unused = tf.equal(given, tf.zeros([], given.dtype))
    if op.type in _PRODUCTS:
        return [_finite_where(tf.reduce_all(unused), each) for each in default(op, given)]
    if len(op.inputs) == 1:
        return [_finite_where(unused, default(op, given))]
    shape, results = tf.shape(given), []
    for operand, each in zip(op.inputs, default(_Broadcast(op, shape), given), strict=True):
        each = _finite_where(unused, each)
        if each is not None and not _has_shape_of(operand, op.outputs[0]):
            axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(operand), s1=shape)[0]
            each = tf.reshape(tf.reduce_sum(each, axes), tf.shape(operand))
        results.append(each)
    return results


def _finite_where(unused: Any, gradient: Any) -> Any:
    """Only a NaN is replaced: a second derivative needs the slope even where the gradient is zero."""
    if gradient is None:
        return None
    return tf.where(tf.logical_and(unused, tf.math.is_nan(gradient)), tf.zeros([], gradient.dtype), gradient)
