"""JAX behind the backend interface."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
from jax.extend import core, source_info_util

from autograph_lite.frameworks.backend import ArrayType, Backend, Check, Graph, Node
from autograph_lite.frameworks.jax import (
    callbacks,
    checkpoints,
    conditionals,
    devices,
    indexing,
    kernels,
    loops,
    models,
    numpy_layer,
    pallas,
    predication,
    private,
    refs,
    traces,
    types,
)
from autograph_lite.frameworks.jax.jaxprs import is_mutable, is_ref
from autograph_lite.frameworks.jax.libraries import LIBRARIES
from autograph_lite.frameworks.jax.target import JaxTarget
from autograph_lite.frameworks.jax.target.in_kernel import KernelTarget
from autograph_lite.frameworks.jax.zero_cotangents import maybe_unused
from autograph_lite.frameworks.libraries import keras

_TRANSFORMERS = ("jax", "equinox", "flax", "optax")
_TRANSFORMATIONS = frozenset(
    """
    associative_scan checkpoint checkify closure_convert cond custom_jvp custom_vjp eval_shape fori_loop fwd_and_bwd
    grad hessian jacfwd jacobian jacrev jit jvp linear_transpose linearize make_jaxpr map named_call pmap remat scan
    shard_map switch tree_map value_and_grad vectorize vjp vmap while_loop
    """.split()
)
_TRACING_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.InconclusiveDimensionOperation,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
_NEEDS_VALUE = re.compile(
    r"(.*unhashable type|Shapes must be 1D|.* for \*: '(list|tuple|str)'|can't multiply sequence).*Tracer"
)
# With these the runtime stands in for a choice between Python's own values, so some of the operands go unused.
_CHOICES = frozenset({"stack", "unstack", "where"})
# Flax refuses to change an object from outside the trace, with errors of several classes.
_OTHER_TRACE = re.compile(r"different trace level|Jax transforms and Flax models cannot be mixed")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erf": jax.scipy.special.erf,
    "erfc": jax.scipy.special.erfc,
    "gamma": jax.scipy.special.gamma,
    "lgamma": jax.scipy.special.gammaln,
}

_OF_SIZES = {"minimum": jax.core.min_dim, "maximum": jax.core.max_dim}
_SYMBOLIC_SIZE = type(*jax.export.symbolic_shape("size"))
_TARGET, _KERNEL_TARGET = JaxTarget(), KernelTarget()

# JAX then names the user's line as the source of an operation, and not the operator that ran it.
source_info_util.register_exclusion(str(Path(__file__).parents[2]) + os.sep)

with jax.core.eval_context():
    _NO_TRACE = core.find_top_trace(())


@functools.cache
def _method_names(kind: Any) -> dict[Any, str]:
    """A tracer's methods are closures that share one `__name__`, so each is looked up in its class."""
    members = [item for base in kind.__mro__ for item in vars(base).items()]
    return {member: name for name, member in members if isinstance(member, FunctionType)}


def _is_flaxs_trace_error(error: BaseException) -> bool:
    is_candidate = type(error) is ValueError or type(error).__module__ == "flax.errors"
    return is_candidate and isinstance(text := (*error.args, None)[0], str) and bool(_OTHER_TRACE.search(text))


class JaxBackend(Backend):
    name = "jax"
    framework = "jax"
    libraries = LIBRARIES

    @property
    def target(self) -> JaxTarget:  # type: ignore[override]
        return _KERNEL_TARGET if private.is_in_kernel() else _TARGET

    def is_array(self, value: Any) -> bool:
        kind = type(value)
        return not is_mutable(value) if issubclass(kind, jax.core.Tracer) else issubclass(kind, jax.Array)

    def is_traced(self, value: Any) -> bool:
        return issubclass(type(value), jax.core.Tracer) and not is_mutable(value)

    def is_reference(self, value: Any) -> bool:
        if issubclass(type(value), jax.core.Tracer):
            return is_ref(value)
        return type(value) is jax.Ref or private.is_transformed_ref(value)

    def reference_index_error(self) -> Exception | None:
        return None if private.is_in_kernel() else ValueError("Out of bound indexer")  # A kernel never runs op by op.

    def tracing(self) -> bool:
        return core.find_top_trace(()) is not _NO_TRACE

    def current_trace(self) -> Any:
        return core.get_opaque_trace_state()

    def staging(self) -> contextlib.AbstractContextManager[Any]:
        if private.is_in_kernel():
            pallas.register_lowerings()
        return callbacks.noting_prints()

    def is_tracing_error(self, error: BaseException) -> bool:
        if isinstance(error, jax.errors.UnexpectedTracerError) or _is_flaxs_trace_error(error):
            return True
        # A tracer in a set, as a size or as a count raises a bare TypeError.
        return isinstance(error, _TRACING_ERRORS) or (type(error) is TypeError and bool(_NEEDS_VALUE.match(str(error))))

    def runs_on(self, device: str, arrays: list[Any]) -> Any:
        if self.tracing():
            return conditionals.is_compiled_for(device)
        # An array that was never placed follows one that was.
        deciding = next((array for array in arrays if array.committed), arrays[0])
        return any(place.platform == device for place in deciding.devices())

    def type_of(self, value: Any) -> ArrayType:
        return types.type_of(value)

    def row_type(self, of: ArrayType) -> ArrayType:
        return types.row_type(of)

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        return types.promote(first, second)

    def cast(self, value: Any, to: ArrayType) -> Any:
        result = types.cast(jnp.asarray(value) if self.is_symbolic(value) else value, to)
        return pallas.computed(result) if private.is_in_kernel() else result

    def filler(self, of: ArrayType) -> Any:
        return self.cast(jnp.zeros(of.shape, of.dtype) if of.kind == "other" else False, of)

    def trace(self, function: Graph, inputs: list[ArrayType]) -> Graph:
        return traces.trace(function, inputs)

    def has_effects(self, graph: Graph) -> bool:
        return isinstance(graph, traces.Traced) and bool(graph.closed.effects)

    def changes_in_place(self, arrays: list[Any]) -> Any:
        return refs.writes_so_far()

    def cond(self, predicate: Any, if_true: Graph, if_false: Graph, *, in_test: bool) -> list[Any]:
        emit = functools.partial(conditionals.cond, predicate)
        outer = refs.Outer([if_true, if_false])
        return outer.cond(emit, if_true, if_false) if outer else emit(if_true, if_false)

    def predicated(
        self, predicate: Any, if_true: Graph, if_false: Graph, spare: Sequence[tuple[Any, Any]]
    ) -> list[Any] | None:
        return (
            None
            if conditionals.is_device_test(predicate)
            else predication.predicated(predicate, if_true, if_false, spare)
        )

    def loop(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int | None, *, stops: bool
    ) -> tuple[list[Any], list[Any]]:
        if not stops:
            return loops.scan(body, state, sequences, length)
        if length is None:
            return self.while_loop(lambda state: state[:1], body, state), []

        def emit(body: Graph, state: list[Any]) -> list[Any]:
            return loops.bounded(body, state, sequences, length)

        return outer.loop(emit, body, state) if (outer := refs.Outer([body])) else emit(body, state), []

    def while_loop(self, test: Graph, body: Graph, state: list[Any]) -> list[Any]:
        emit = functools.partial(loops.unbounded, lambda carried: test(carried[: len(state)]))
        return outer.loop(emit, body, state) if (outer := refs.Outer([body])) else emit(body, state)

    def scalar_loop(self, emit: Callable[[], list[Any]]) -> list[Any]:
        return kernels.as_one_kernel(emit)

    def checkpoint_count(self, state: list[ArrayType], length: int | None) -> int | None:
        has_gradient = any(of.kind in ("float", "complex") for of in state)
        bound = length if type(length) is int else None
        return checkpoints.checkpoint_count(checkpoints.bytes_of(state), bound) if has_gradient else None

    def check(self, code: Any, checks: list[Check]) -> Any:
        return callbacks.check(code, checks)

    def waiting_check(self, code: Any) -> Any:
        return callbacks.in_any_lane(code)

    def agreed(self, flag: Any, graphs: Sequence[Graph]) -> Any:
        return devices.agreed(flag, (graph.closed.jaxpr for graph in graphs if isinstance(graph, traces.Traced)))

    def may_have_effects(self, function: Any) -> bool:
        return self.is_transformation(function) or callbacks.calls_back(function)

    def print(self, enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
        callbacks.print_(enabled, values, show, file)

    def apply(self, name: str, *arguments: Any) -> Any:
        if name == "copy" and private.is_in_kernel():
            return pallas.copied(*arguments)
        if name in _OF_SIZES and {*map(type, arguments)} - {int} == {_SYMBOLIC_SIZE}:
            return _OF_SIZES[name](*arguments)
        if name in _CHOICES:
            arguments = jax.tree.map(maybe_unused, arguments)
        return (_FUNCTIONS.get(name) or getattr(jnp, name))(*arguments)

    def numpy_counterpart(self, module: str, name: str) -> Any:
        return numpy_layer.counterpart(module, name)

    def is_symbolic(self, value: Any) -> bool:
        return type(value) is _SYMBOLIC_SIZE

    def length(self, array: Any) -> Any:
        size = array.shape[0] if array.shape else len(array)
        return size if isinstance(size, int) else jnp.asarray(size)  # A symbolic size, under `jax.export`.

    def get_item(self, array: Any, index: Any) -> Any:
        if self.is_reference(array):
            return refs.usable(array)[index]
        return indexing.get_item(array if self.is_array(array) else jnp.asarray(array), index)

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        if self.is_reference(array):
            return refs.store(array, index, value)
        return indexing.set_item(array if self.is_array(array) else jnp.asarray(array), index, value)

    def get_window(self, array: Any, windows: dict[int, tuple[Any, int]]) -> Any:
        for axis, (start, width) in windows.items():
            array = jax.lax.dynamic_slice_in_dim(array, start, width, axis, allow_negative_indices=False)
        return array

    def set_window(self, array: Any, windows: dict[int, tuple[Any, int]], contents: Any) -> Any:
        starts = [jnp.int32(windows[axis][0] if axis in windows else 0) for axis in range(array.ndim)]
        return jax.lax.dynamic_update_slice(array, contents, starts, allow_negative_indices=False)

    def method_name(self, method: Any) -> str:
        return _method_names(method.__self__.__class__).get(method.__func__, "")

    def take_apart(self, value: Any) -> Node | None:
        if jax.tree_util.all_leaves([value]):
            return None
        found, structure = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda part: part is not value)
        labels = [jax.tree_util.keystr(path) for path, _ in found]
        return Node([child for _, child in found], structure, structure.unflatten, labels)

    def converted_copy(self, instance: Any, convert: Callable[[Any], Any], callee: Callable[[Any], Any]) -> Any:
        return keras.converted_copy(instance, callee) or models.converted_copy(instance, convert)

    def is_transformation(self, function: Any) -> bool:
        name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
        return str(name).removeprefix("filter_") in _TRANSFORMATIONS and module.partition(".")[0] in _TRANSFORMERS
