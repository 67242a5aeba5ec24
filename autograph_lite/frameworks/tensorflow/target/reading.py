"""Recording the operations of a graph. One that is unknown matters only if it has an effect or its result is used."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.replay.recording import DEAR, Declined, Recording, Value
from autograph_lite.frameworks.tensorflow import effects, private, types
from autograph_lite.frameworks.tensorflow.target import arrays
from autograph_lite.frameworks.tensorflow.traces import Trace


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CALL = "_autograph_lite_call"  # On an operation that stands for a trace: that, its inputs and its results.
_STEPS = {
    **{"Add": "add", "AddV2": "add", "Sub": "subtract", "Mul": "multiply"},
    **{"Greater": "greater", "GreaterEqual": "greater_equal", "Less": "less", "LessEqual": "less_equal"},
    **{"LogicalAnd": "logical_and", "LogicalOr": "logical_or", "LogicalNot": "logical_not"},
}
_EXTREMES = {"Maximum": "maximum", "Minimum": "minimum"}
_LINEAR = _names("Add AddV2 Ceil Floor Maximum Minimum Neg Relu Relu6 Rint Round Sign StopGradient Sub")
_DIVISIONS = _names("Div FloorDiv FloorMod Mod RealDiv TruncateDiv TruncateMod")
_CHEAP = (
    _STEPS.keys()
    | _LINEAR
    | _DIVISIONS
    | _names(
        """
        Abs BitwiseAnd BitwiseOr BitwiseXor DivNoNan Equal Invert IsFinite IsInf IsNan LeakyRelu LeftShift NotEqual
        Reciprocal RightShift Square SquaredDifference
        """
    )
)
_DEAR = _names(
    """
    Acos Acosh Asin Asinh Atan Atan2 Atanh Cos Cosh Elu Erf Erfc Exp Expm1 Lgamma Log Log1p Pow Rsqrt Selu Sigmoid Sin
    Sinh Softplus Softsign Sqrt Tan Tanh
    """
)
_ALONG = _names("All Any ArgMax ArgMin Cumsum Max Mean Min Prod ReverseV2 Roll Sum")  # Their last input is the axes.
_LINEAR_ALONG = _names("Cumsum Mean ReverseV2 Roll Sum")
_RESHAPES = _names("EnsureShape ExpandDims Identity PlaceholderWithDefault Reshape Snapshot Squeeze")
_STATIC = _names("Const Range Rank Shape Size")


class _Variable(NamedTuple):
    handle: Any


Read = Value | _Variable | Declined


def type_of(tensor: Any) -> ArrayType:
    return ArrayType(types.kind_of(tensor.dtype), tensor.dtype, types.shape_of(tensor))


def _static(tensor: Any) -> Any:
    if (found := tf.get_static_value(tensor)) is None:
        raise Declined("a traced axis or size")
    return found


def _maker(op: Any) -> Any:
    """Makes an operation like this one of other inputs."""
    options = [(each.name, op.get_attr(each.name)) for each in op.op_def.attr]
    return functools.partial(private.copy_of, op, options), (op.type, repr(options))


class Reader:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._read: dict[Any, Read] = {}

    def bind(self, tensors: Iterable[Any], values: Iterable[Read]) -> None:
        self._read.update(zip(map(_key, tensors), values, strict=True))

    def _found(self, tensor: Any) -> Read:
        if (key := _key(tensor)) not in self._read:
            self._read[key] = _Variable(tensor) if tensor.dtype == tf.resource else _outside(tensor, lambda: tensor)
        return self._read[key]

    def value(self, tensor: Any) -> Value:
        found = self._found(tensor)
        if not isinstance(found, Value):
            raise found if isinstance(found, Declined) else Declined("a variable as a value")
        return found

    def graph(self, graph: Any, *, captures: bool = True) -> None:
        """Read all the operations whose results have not been bound."""
        for outer, inner in graph.captures if captures else ():
            self._read[_key(inner)] = self._found(outer)
        for op in graph.get_operations():
            if op.outputs and (op, 0) in self._read:
                continue
            try:
                results = self._results(op)
            except Declined as found:
                if op.op_def.is_stateful or hasattr(op, CALL):
                    raise
                results = [found] * len(op.outputs)
            self.bind(op.outputs, results)

    def trace(self, trace: Trace, inputs: Iterable[Read]) -> None:
        self.bind(trace.inputs, inputs)
        self.graph(trace.open.graph)

    def _results(self, op: Any) -> list[Read]:
        kind = op.type
        if call := getattr(op, CALL, None):
            trace, inputs, results = call
            self.trace(trace, map(self._found, inputs))
            return list(map(self._found, results))
        if (op.device and kind != "Const") or private.has_own_gradient(op):
            raise Declined("a device or a gradient of its own")
        if kind in ("If", "StatelessIf"):
            return self._conditional(op)
        if kind == "Assert" and effects.is_check(op) and (message := tf.get_static_value(op.inputs[1])) is not None:
            self._recording.check(self.value(op.inputs[0]), np.asarray(message).item())
            return []
        if kind == "ReadVariableOp" and isinstance(variable := self._found(op.inputs[0]), _Variable):
            read = functools.partial(tf.raw_ops.ReadVariableOp, resource=variable.handle, dtype=op.outputs[0].dtype)
            return [_outside(op.outputs[0], read)]
        if "While" in kind or op.op_def.is_stateful or not op.outputs:
            raise Declined("a loop" if "While" in kind else "an effect")
        of = Value(type_of(op.outputs[0])).type
        if kind == "Unpack":
            rows = [self._recording.constant(at, ArrayType("int", tf.int64)) for at in range(len(op.outputs))]
            array, axis = self.value(op.inputs[0]), op.get_attr("axis")
            return [self._recording.take_along(array, axis, row, from_end=False) for row in rows]
        return [self._computed(op, kind, of)]

    def _conditional(self, op: Any) -> list[Read]:
        recording, flag = self._recording, self.value(op.inputs[0])
        if flag.type != recording.arrays.flag:
            raise Declined("a condition that is no boolean")

        def arm(graph: Any) -> list[Read]:
            self.bind(graph.inputs, map(self._found, op.inputs[1:]))
            self.graph(graph, captures=False)
            return list(map(self._found, graph.outputs[: len(op.outputs)]))

        def chosen(a: Read, b: Read) -> Read:
            if isinstance(a, Value) and isinstance(b, Value) and a.shape == b.shape:
                return recording.where(flag, a, b)
            return next((each for each in (a, b) if isinstance(each, Declined)), Declined("a size that may differ"))

        arms: Any = [functools.partial(arm, graph) for graph in private.arms_of(op)]
        return [chosen(*pair) for pair in recording.either(flag, *arms)]

    def _computed(self, op: Any, kind: str, of: ArrayType) -> Value:
        recording, inputs = self._recording, list(op.inputs)
        if kind in _STATIC:
            return self._constant(op, of)
        if kind in ("OnesLike", "ZerosLike"):
            return recording.constant(int(kind == "OnesLike"), of)
        if kind == "Equal" and inputs[1].dtype == tf.bool and _is_false(inputs[1]):
            return recording.logical("logical_not", self.value(inputs[0]))
        if kind in _CHEAP or kind in _DEAR:
            return self._elementwise(op, list(map(self.value, inputs)), of)
        if kind in ("Fill", "BroadcastTo"):
            return recording.broadcast(self.value(inputs[kind == "Fill"]), of.shape)
        if kind == "Pack":
            return recording.stack(list(map(self.value, inputs)), op.get_attr("axis"))
        if kind == "ConcatV2":
            return recording.concatenate(list(map(self.value, inputs[:-1])), int(_static(inputs[-1])))
        if kind in ("Select", "SelectV2"):
            return self._where(op, of)
        if kind in ("AddN", "BiasAdd") and (kind == "AddN" or op.get_attr("data_format") == b"NHWC"):
            add = functools.partial(recording.arrays.apply, "add")
            return functools.reduce(lambda a, b: recording.elementwise("add", [a, b], of, add), map(self.value, inputs))
        if not inputs:
            raise Declined(f"`{kind}`")
        return self._of_array(op, kind, self.value(inputs[0]), inputs[1:], of)

    def _of_array(self, op: Any, kind: str, array: Value, rest: list[Any], of: ArrayType) -> Value:
        recording = self._recording
        if kind in _RESHAPES:
            return recording.reshape(array, of.shape)
        if kind == "Cast":
            return recording.cast(array, of)
        if kind == "Transpose":
            return recording.transpose(array, _static(rest[0]).tolist())
        if kind in _ALONG:
            (make, detail), fixed, axes = _maker(op), list(map(_static, rest[:-1])), np.asarray(_static(rest[-1]))

            def function(array: Any, own: list[int]) -> Any:
                pairs = zip((*fixed, own if axes.ndim else own[0]), rest, strict=True)
                return make(array, *(tf.constant(value, like.dtype) for value, like in pairs))

            is_linear = kind in _LINEAR_ALONG
            return recording.along(
                array, axes.ravel().tolist(), of, function, (detail, repr(fixed)), is_linear=is_linear
            )
        if kind in ("LogSoftmax", "Softmax"):
            make, detail = _maker(op)
            return recording.along(array, [-1], of, lambda array, _: make(array), detail, is_linear=False)
        if kind in ("BatchMatMulV2", "MatMul"):
            flips = map(op.get_attr, ("transpose_a", "transpose_b") if kind == "MatMul" else ("adj_x", "adj_y"))
            a, b = (
                recording.transpose(each, [*range(len(each.shape) - 2), -1, -2]) if flip else each
                for each, flip in zip((array, self.value(rest[0])), flips, strict=True)
            )
            return recording.matmul(a, b, of.shape)
        if kind == "StridedSlice":
            return recording.reshape(self._sliced(op, array), of.shape)
        if kind == "GatherV2" and not op.get_attr("batch_dims"):
            return recording.take_along(array, int(_static(rest[1])), self.value(rest[0]), from_end=False)
        if kind == "GatherNd":
            return recording.take(array, self._columns(rest[0]), from_end=False)
        if kind == "TensorScatterUpdate":
            return recording.put(array, self._columns(rest[0]), self.value(rest[1]), from_end=False)
        raise Declined(f"`{kind}`")

    def _constant(self, op: Any, of: ArrayType) -> Value:
        if op.type == "Range":
            ends = list(map(_static, op.inputs))
            return self._recording.plain(lambda: tf.range(*ends, dtype=of.dtype), of, repr(ends))
        if not of.shape:
            return self._recording.constant(_static(op.outputs[0]).item(), of)
        contents = _static(op.outputs[0])
        return self._recording.plain(lambda: tf.constant(contents, of.dtype), of, op)

    def _where(self, op: Any, of: ArrayType) -> Value:
        recording, role = self._recording, getattr(op, arrays.ROLE, "")
        flag, a, b = map(self.value, op.inputs)
        if op.type == "Select" and flag.shape not in ((), of.shape):
            raise Declined("`Select` of rows")
        return recording.gate(flag, a) if role == "gate" else (recording.guard if role else recording.where)(flag, a, b)

    def _elementwise(self, op: Any, operands: list[Value], of: ArrayType) -> Value:
        recording, kind, (make, detail) = self._recording, op.type, _maker(op)
        if of.kind == "int" and kind in _DIVISIONS:
            operands[1] = recording.divisor(operands[1])
        if of.kind == "int" and kind == "Pow" and (operands[1].constant or -1) < 0:
            raise Declined("a power of integers")
        # At a tie of floats the first operand has all the gradient, where the optimiser would give each a half.
        step = _STEPS.get(kind) or (_EXTREMES.get(kind) if of.kind == "int" else None) or f"tf.{kind}"
        factors = op.inputs[kind == "RealDiv" :] if kind in ("Mul", "RealDiv") else ()
        is_linear = kind in _LINEAR or any(map(_is_ordinary_number, factors))
        cost = DEAR if kind in _DEAR else 1
        return recording.elementwise(step, operands, of, make, detail, is_linear=is_linear, cost=cost)

    def _items(self, tensor: Any) -> list[Any]:
        """Of a vector, each as a number or a tensor."""
        if tensor.op.type == "Cast":
            return self._items(tensor.op.inputs[0])
        return list(tensor.op.inputs) if tensor.op.type == "Pack" else list(_static(tensor).tolist())

    def _sliced(self, op: Any, array: Value) -> Value:
        """Without its new axes."""
        recording, axis = self._recording, 0
        masks = {name: op.get_attr(f"{name}_mask") for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
        parts = list(zip(*map(self._items, op.inputs[1:]), strict=True))
        for at, (begin, end, stride) in enumerate(parts):
            has = {name for name, mask in masks.items() if mask >> at & 1}
            if "ellipsis" in has:
                axis = len(array.shape) - (len(parts) - at - 1 - (masks["new_axis"] >> at).bit_count())
            elif "new_axis" in has:
                continue
            elif "shrink_axis" in has:
                array = recording.take_along(array, axis, self._position(begin, array.shape[axis]), from_end=False)
            else:
                bounds = (None if "begin" in has else begin, None if "end" in has else end, stride)
                numbers = [int(_static(each)) if tf.is_tensor(each) else each for each in bounds]
                array, axis = recording.slice(array, axis, slice(*numbers)), axis + 1
        return array

    def _position(self, index: Any, size: int) -> Value:
        """An index that counts from the front."""
        recording = self._recording
        value = self.value(index) if tf.is_tensor(index) else recording.constant(index, ArrayType("int", tf.int64))
        zero, length = (recording.constant(number, value.type) for number in (0, size))
        is_negative = recording.elementwise("less", [value, zero], recording.arrays.flag, tf.less)
        wrapped = recording.elementwise(
            "add", [value, length], value.type, functools.partial(recording.arrays.apply, "add")
        )
        return recording.where(is_negative, wrapped, value)

    def _columns(self, positions: Any) -> list[Value]:
        """The index for each axis, from a tensor whose last axis has them all."""
        recording, op, value = self._recording, positions.op, self.value(positions)
        if op.type == "Pack" and op.get_attr("axis") in (-1, len(value.shape) - 1):
            return list(map(self.value, op.inputs))
        if op.type == "Pack" and len(op.inputs) == 1:
            columns = self._columns(op.inputs[0])
        else:
            columns = [recording.slice(value, -1, slice(at, at + 1)) for at in range(value.shape[-1])]
        return [recording.reshape(column, value.shape[:-1]) for column in columns]


def _is_false(flag: Any) -> bool:
    return flag.op.type == "Const" and not flag.shape.rank and not tf.get_static_value(flag)


def _is_ordinary_number(tensor: Any) -> bool:
    if tensor.op.type != "Const" or tensor.shape.rank:
        return False
    return bool(0 < abs(float(tf.get_static_value(tensor))) < np.inf)


def _key(tensor: Any) -> Any:
    return (tensor.op, tensor.value_index) if isinstance(tensor, private.SymbolicTensor) else tensor.ref()


def _outside(tensor: Any, get: Any) -> Read:
    try:
        return Value(type_of(tensor), handle=get)
    except Declined as found:
        return found
