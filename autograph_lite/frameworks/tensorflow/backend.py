"""TensorFlow behind the backend interface."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, FunctionType, MethodType
from typing import Any

import tensorflow as tf

from autograph_lite.conversion.entities import ConvertedCallable
from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.frameworks.backend import ArrayType, Backend, Check, Graph, Node, Stream
from autograph_lite.frameworks.libraries import keras
from autograph_lite.frameworks.pruning import Mapping, Pruning
from autograph_lite.frameworks.tensorflow import (
    arithmetic,
    conditionals,
    datasets,
    devices,
    effects,
    indexing,
    loops,
    number_arguments,
    numpy_layer,
    private,
    pruning,
    shapes,
    types,
    zero_cotangents,
)
from autograph_lite.frameworks.tensorflow.functions import FUNCTIONS
from autograph_lite.frameworks.tensorflow.target import TensorFlowTarget
from autograph_lite.frameworks.tensorflow.traces import Trace

_ARRAYS = (
    tf.__internal__.types.Tensor,
    tf.Variable,
    tf.TensorArray,
)  # The first is also the base of Keras's variables.
_COMPOSITES = (tf.RaggedTensor, tf.SparseTensor, tf.IndexedSlices, tf.experimental.ExtensionType)
_TRANSFORMATIONS = frozenset(
    """
    case_v2 cond_for_tf_v2 custom_gradient foldl_v2 foldr_v2 function map_fn_v2 map_structure recompute_grad scan_v2
    switch_case vectorized_map while_loop_v2
    """.split()
)


def _is_frameworks(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] in ("tensorflow", "keras")


def _is_converted(entity: Any) -> bool:
    function = entity.__func__ if type(entity) is MethodType else entity
    if issubclass(type(entity), ConvertedCallable):
        return True
    if type(function) is not FunctionType:
        function = inspect.getattr_static(type(function), "__call__", None)
    return type(function) is FunctionType and runtime_of(function.__code__, function.__globals__) is not None


arithmetic.define_operators()
private.hide_from_autograph(_is_converted)


class TensorFlowBackend(Backend, Pruning):
    name = "tensorflow"
    framework = "tensorflow"
    dynamic_shapes = True
    stops_at_checks = True
    target = TensorFlowTarget()
    libraries = (keras.Keras("tensorflow", tf.is_tensor, has_variables=True),)

    def is_array(self, value: Any) -> bool:
        return types.is_a(value, _ARRAYS)

    def is_traced(self, value: Any) -> bool:
        kind = type(value)
        if issubclass(kind, tf.Tensor):
            return issubclass(kind, private.SymbolicTensor)
        return types.is_a(value, _ARRAYS) and self.tracing()  # A variable is read when the graph runs.

    def is_immutable(self, array: Any) -> bool:
        return not hasattr(type(array), "assign")

    def tracing(self) -> bool:
        return not tf.executing_eagerly()

    def current_trace(self) -> Any:
        return private.default_graph()

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        with zero_cotangents.converted_code(), pruning.converted_code():
            yield

    def returning(self, frame: FrameType, value: Any, mapped: Mapping) -> Any:
        return pruning.returning(frame, value, mapped)

    def keeping_effects(self, function: Callable[..., Any], mapped: Mapping) -> Callable[..., Any]:
        return pruning.keeping_effects(function, mapped)

    def is_tracing_error(self, error: BaseException) -> bool:
        if isinstance(error, tf.errors.OperatorNotAllowedInGraphError):
            return True
        # These have no class of their own.
        if "unsupported operand" in str(error):
            return False
        needs_value = isinstance(error, TypeError | NotImplementedError | AttributeError)
        return (
            needs_value
            and any(
                sign in str(error)
                for sign in ("'SymbolicTensor'", "'SymbolicNumber'", "symbolic tf.Tensor", "symbolic Tensor")
            )
            and getattr(error, "name", "numpy") == "numpy"
        )

    def runs_on(self, device: str, arrays: list[Any]) -> Any:
        return devices.placement(arrays) == device

    def type_of(self, value: Any) -> ArrayType:
        return types.type_of(value)

    def row_type(self, of: ArrayType) -> ArrayType:
        return of if of.shape == types.UNKNOWN_RANK else super().row_type(of)

    def same_shape(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
        return types.same_shape(first, second)

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        if len(first.shape) == len(second.shape) and not types.same_shape(first.shape, second.shape):
            raise refusal("XLA needs one shape for each value", "Pad to the larger one.")
        return types.promote(first, second)

    def cast(self, value: Any, to: ArrayType) -> Any:
        return types.cast(value, to)

    def filler(self, of: ArrayType) -> Any:
        return types.filler(of)

    def trace(self, function: Graph, inputs: list[ArrayType]) -> Graph:
        return Trace(function, inputs)

    def has_effects(self, graph: Graph) -> bool:
        return isinstance(graph, Trace) and graph.has_effects()

    def changes_in_place(self, arrays: list[Any]) -> Any:
        return sum(map(private.writes_variable, private.default_graph().get_operations()))

    def cond(self, predicate: Any, if_true: Graph, if_false: Graph, *, in_test: bool) -> list[Any]:
        return conditionals.cond(predicate, if_true, if_false)

    def loop(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int | None, *, stops: bool
    ) -> tuple[list[Any], list[Any]]:
        return loops.loop(body, state, sequences, length, (lambda state: state[:1]) if stops else None)

    def while_loop(self, test: Graph, body: Graph, state: list[Any]) -> list[Any]:
        return loops.loop(body, state, [], None, test)[0]

    def check(self, code: Any, checks: list[Check]) -> None:
        effects.check(code, checks)

    def print(self, enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
        effects.print_(enabled, values, show, file)

    def apply(self, name: str, *arguments: Any) -> Any:
        if name in ("stack", "unstack", "where"):  # The runtime's choices among Python's values.
            zero_cotangents.guard_ancestors(arguments)
        return FUNCTIONS[name](*arguments)

    def numpy_counterpart(self, module: str, name: str) -> Any:
        return numpy_layer.counterpart(module, name)

    def length(self, array: Any) -> Any:
        return indexing.length(array)

    def size_attribute(self, array: Any, name: str) -> Any:
        return shapes.attribute(array, name)

    def declared_size(self, size: Any) -> Any:
        return None if type(size) is types.SymbolicNumber else size

    def sizes(self, value: Any) -> tuple[Any, ...] | None:
        return shapes.sizes(value)

    def get_item(self, array: Any, index: Any) -> Any:
        return indexing.get_item(array, index)

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        if not self.is_immutable(array):
            array[index] = value  # TensorFlow's own error.
        return indexing.set_item(array, index, value)

    def get_window(self, array: Any, windows: dict[int, tuple[Any, int]]) -> Any:
        return indexing.get_window(array, windows)

    def method_name(self, method: Any) -> str:
        return str(getattr(method, "__name__", ""))

    def stream(self, value: Any) -> Stream | None:
        return datasets.stream(value)

    def take_apart(self, value: Any) -> Node | None:
        if not types.is_a(value, _COMPOSITES):
            return shapes.take_apart(value)
        parts = tf.nest.flatten(value, expand_composites=True)
        # The parts' own types tell sizes and dtypes apart.
        key = type(value), len(parts), tf.type_spec_from_value(value) if isinstance(value, _COMPOSITES[-1]) else None
        return Node(parts, key, lambda new: tf.nest.pack_sequence_as(value, new, expand_composites=True))

    def holds_state(self, value: Any) -> bool:
        return types.is_a(value, (*_COMPOSITES, tf.experimental.RowPartition, tf.Module))

    def converted_call(self, function: Any, convert: Callable[[Any], Any]) -> Any:
        if not self.tracing():
            return None
        owner, definition = (function.__self__, function.__func__) if type(function) is MethodType else (None, function)
        if types.is_a(definition, FunctionType | type) and _is_frameworks(definition):
            if adapted := shapes.adapted(function, definition.__name__, owner):
                return adapted
            if type(function) is FunctionType:
                return number_arguments.adapted(function, function.__name__)
        if type(function) is MethodType and function.__func__ is tf.GradientTape.watch:
            return functools.partial(zero_cotangents.watching, function)
        return None

    def converted_copy(self, instance: Any, convert: Callable[[Any], Any], callee: Callable[[Any], Any]) -> Any:
        return keras.converted_copy(instance, callee)

    def is_transformation(self, function: Any) -> bool:
        module = getattr(function, "__module__", None) or ""
        return getattr(function, "__name__", "") in _TRANSFORMATIONS and module.partition(".")[0] == "tensorflow"
