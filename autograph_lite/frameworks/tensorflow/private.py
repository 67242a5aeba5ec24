"""All that this backend takes from TensorFlow's private modules.

`tf.cond` and `tf.while_loop` trace a function and close its graph in one step. The runtime must see both arms, or a
whole iteration, before it knows their results, so the graphs are opened, closed and joined here.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.autograph.impl import api as _autograph
from tensorflow.python.eager.record import could_possibly_record, record_operation_backprop_only
from tensorflow.python.framework import auto_control_deps_utils
from tensorflow.python.framework import ops as _ops
from tensorflow.python.framework.auto_control_deps import (
    AutomaticControlDependencies,
    op_is_stateful,
    register_acd_resource_resolver,
)
from tensorflow.python.framework.ops import SymbolicTensor, is_numpy_style_type_promotion
from tensorflow.python.ops.cond_v2 import _build_cond, get_func_graphs
from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext
from tensorflow.python.ops.control_flow_util_v2 import unique_fn_name
from tensorflow.python.ops.control_flow_v2_func_graphs import (
    CondBranchFuncGraph,
    WhileBodyFuncGraph,
    WhileCondFuncGraph,
)
from tensorflow.python.ops.gradients_util import POSSIBLE_GRADIENT_TYPES_FIRST_ORDER, PossibleTapeGradientTypes
from tensorflow.python.ops.handle_data_util import copy_handle_data
from tensorflow.python.ops.numpy_ops.np_array_ops import _getitem as numpy_get_item
from tensorflow.python.ops.parallel_for.control_flow_ops import _pfor_impl
from tensorflow.python.ops.parallel_for.pfor import wrap as stacked
from tensorflow.python.ops.resource_variable_ops import _UnreadVariable as AssignedVariable
from tensorflow.python.ops.tensor_array_ops import build_ta_with_new_flow
from tensorflow.python.ops.while_v2 import _build_while_op

_new_tensor = _ops.pywrap_tf_session.PyTensor.__new__
_is_artifact = _autograph.is_autograph_artifact
_update_input = tf.Operation._update_input
run_after = tf.Operation._add_control_inputs
mark_as_converted = _autograph.autograph_artifact
if not {"loop_var", "loop_fn_outputs"} <= {*_pfor_impl.__code__.co_varnames, *_pfor_impl.__code__.co_cellvars}:
    raise ImportError("the variables of `_pfor_impl` have changed")

__all__ = [
    "AssignedVariable",
    "SymbolicTensor",
    "build_ta_with_new_flow",
    "copy_handle_data",
    "is_numpy_style_type_promotion",
    "numpy_get_item",
    "op_is_stateful",
    "register_acd_resource_resolver",
    "stacked",
]

default_graph = tf.compat.v1.get_default_graph
_GRAPH_CLASSES = {"branch": CondBranchFuncGraph, "body": WhileBodyFuncGraph, "test": WhileCondFuncGraph}
_OURS, _EXTENDING = "_autograph_lite_open", "_autograph_lite_extending"
_PARALLEL_ITERATIONS = 10  # The default of `tf.while_loop`.


def under_xla() -> bool:
    return bool(GraphOrParentsInXlaContext(default_graph()))


def has_numpy_indexing() -> bool:
    """Whether NumPy behaviour has been enabled, which replaces the indexing of all tensors."""
    return bool(_ops._numpy_style_slicing)


def same_output(kind: type, tensor: Any) -> Any:
    """A new object of a subclass of `SymbolicTensor`, which graphs and gradient tapes take for `tensor`."""
    return _new_tensor(kind, tensor.op, tensor.value_index, tensor.dtype, tensor._id)


def bare_op(kind: str, inputs: list[Any], dtype: Any, /, **attributes: Any) -> Any:
    """The one output of a new operation, which no gradient tape sees. It takes a third of the usual time to make."""
    return default_graph()._create_op_internal(kind, inputs, [dtype], attrs=attributes).outputs[0]


def copy_of(op: Any, attributes: list[tuple[str, Any]], *inputs: Any) -> Any:
    """The one output of an operation like `op`, of other inputs. A gradient tape sees it."""
    result = bare_op(op.type, list(inputs), op.outputs[0].dtype, **op.node_def.attr)
    if could_possibly_record():
        flat = tuple(part for pair in attributes for part in pair)
        tf.__internal__.record_gradient(op.type, list(result.op.inputs), flat, [result])
    return result


def identity(tensor: Any) -> Any:
    return bare_op("Identity", [tensor], tensor.dtype)


def rewire(copy: Any, source: Any) -> None:
    _update_input(copy.op, 0, source)


def position_of(op: Any) -> int:
    """The `version` of its graph just after `op` was added."""
    return int(op._id) - 1


def default_gradient(op: Any) -> Any:
    return _ops.gradient_registry.lookup(op.type)


def has_default_gradient(op: Any) -> bool:
    return _ops.get_gradient_function(op) is default_gradient(op)


def has_own_gradient(op: Any) -> bool:
    """Whether `tf.custom_gradient` or the like has named one for it."""
    return "_gradient_op_type" in op.node_def.attr


def arms_of(conditional: Any) -> list[Any]:
    return list(get_func_graphs(conditional))


def set_gradient(op: Any, function: Callable[..., Any]) -> None:
    """For differentiating the graph, as happens to a branch, a loop's body or a whole `tf.function`."""
    op._gradient_function = function


def is_taped() -> bool:
    return bool(could_possibly_record())


def record_again(op: Any, backward: Callable[..., Any]) -> None:
    """Replace the record of `op` on the open tape. Of several tapes, some might not have recorded it."""
    inputs, outputs = list(op.inputs), list(op.outputs)
    if PossibleTapeGradientTypes(outputs) == PossibleTapeGradientTypes(inputs) == POSSIBLE_GRADIENT_TYPES_FIRST_ORDER:
        record_operation_backprop_only(op.type, outputs, inputs, backward)


def hide_from_autograph(is_converted: Callable[[Any], bool]) -> None:
    """AutoGraph knows converted functions only by an attribute, which a nested or an emitted one does not have."""
    _autograph.is_autograph_artifact = lambda entity: _is_artifact(entity) or is_converted(entity)


class Place(NamedTuple):
    """Where operations are being added."""

    graph: Any
    context: Any  # The branch or the loop of TensorFlow 1, which has no graph of its own.
    maps: int  # How many calls of `tf.vectorized_map` are tracing their function into this graph.

    @classmethod
    def current(cls) -> Place:
        graph = default_graph()
        return cls(graph, graph._get_control_flow_context(), mapped_graphs().count(graph))

    def holds(self, op: Any) -> bool:
        return op._control_flow_context is self.context

    def is_pruned(self) -> bool:
        """Whether an operation runs only if a result depends on it."""
        return not tf.executing_eagerly() and bool(self.maps or not self.graph._add_control_dependencies)


def mapped_graphs() -> list[Any]:
    """The graph of each `tf.vectorized_map` that is tracing its function. Only the call stack shows it."""
    graphs, code = [], _pfor_impl.__code__
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code is code and "loop_fn_outputs" not in frame.f_locals:
            graphs.append(frame.f_locals["loop_var"].graph)
        frame = frame.f_back
    return graphs


class Watching(tf.Graph._ControlDependenciesController):
    """A block that reports each operation that is made in it, except those that initialise a variable."""

    def __init__(self, on_operation: Callable[[Any], None]) -> None:
        super().__init__(default_graph(), [])
        self.add_op = on_operation


def functions_of(op: Any) -> list[Any]:
    """The graphs that `op` may run."""
    names = [each.name for value in op.node_def.attr.values() for each in (value.func, *value.list.func) if each.name]
    return [graph for name in names if (graph := getattr(op.graph._get_function(name), "graph", None))]


class OpenGraph:
    """The graph of a branch, or of a loop's body or test. It takes operations until it is closed."""

    def __init__(self, role: str) -> None:
        self.graph = _GRAPH_CLASSES[role](unique_fn_name("", role), collections=default_graph()._collections)
        setattr(self.graph, _OURS, True)
        self._ordering = AutomaticControlDependencies()
        with self.graph.as_default():
            self._ordering.__enter__()

    def extending(self) -> Any:
        """A context in which the runtime adds its own operations, after the user's code has run."""
        setattr(self.graph, _EXTENDING, True)
        return self.graph.as_default()

    def close(self, inputs: list[Any], outputs: list[Any]) -> None:
        graph = self.graph
        with graph.as_default():
            graph.structured_outputs = list(map(identity, outputs))
            self._ordering._returned_tensors.update(graph.structured_outputs)
            self._ordering.__exit__(None, None, None)
        graph.inputs = [*inputs, *graph.internal_captures, *_flat(graph.deferred_internal_captures)]
        graph.outputs.extend(graph.structured_outputs)
        graph.variables = graph._watched_variables
        graph.control_outputs.extend(self._ordering.ops_which_must_run)
        graph.collective_manager_ids_used = self._ordering.collective_manager_ids_used


def is_open(graph: Any) -> bool:
    """Whether this is the graph of an `OpenGraph`."""
    return hasattr(graph, _OURS)


def function_graphs() -> list[Any]:
    """The current graph, and those around it up to that of the function whose branch or loop it is."""
    graphs = [default_graph()]
    while getattr(graphs[-1], "is_control_flow_graph", False):
        graphs.append(graphs[-1].outer_graph)
    return graphs


def is_extending(graph: Any) -> bool:
    return hasattr(graph, _EXTENDING)


def _flat(values: Any) -> list[Any]:
    return list(tf.nest.flatten(values, expand_composites=True))


def _captured(graph: Any) -> list[Any]:
    return [*graph.external_captures, *_flat([capture() for capture in graph.deferred_external_captures])]


def emit_if(predicate: Any, if_true: Any, if_false: Any) -> list[Any]:
    """The If operation of two closed graphs."""
    return list(_build_cond(predicate, if_true, if_false, _captured(if_true), _captured(if_false), False, name="if"))


def emit_while(test: Any, body: Any, state: list[Any]) -> list[Any]:
    """The While operation of two closed graphs. `body` has captured whatever `test` has."""
    captured = _captured(body)
    body.outputs.extend(body.inputs[len(state) :])
    with test.as_default():
        captures = list(map(test.capture, captured))
    test.inputs = test.inputs[: len(state)] + captures
    shapes = [placeholder.shape for placeholder in body.inputs]
    with tf.control_dependencies(list(body.function_captures.control)):
        results = _build_while_op([*state, *captured], test, body, shapes, _PARALLEL_ITERATIONS, "while", len(shapes))
    return list(results[: len(state)])


def takes_resource(operation: Any) -> bool:
    return any(tensor.dtype == tf.resource for tensor in operation.inputs)


def writes_variable(operation: Any) -> bool:
    return takes_resource(operation) and bool(auto_control_deps_utils.get_read_write_resource_inputs(operation)[1])
