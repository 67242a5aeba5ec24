"""PyTorch behind the backend interface."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, MethodType
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.wrappers import rewrapped
from autograph_lite.frameworks.backend import ArrayType, Backend, Check, Graph, Node
from autograph_lite.frameworks.libraries import keras
from autograph_lite.frameworks.torch import (
    buffers,
    conditionals,
    effects,
    functions,
    indexing,
    loops,
    modules,
    nodes,
    numpy_layer,
    private,
    session,
    types,
)
from autograph_lite.frameworks.torch.awaiting import await_torch
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.numbers import Numbers
from autograph_lite.frameworks.torch.target import TorchTarget
from autograph_lite.frameworks.torch.varying_sizes import Padding

_RUN_A_MODULE = ("forward", "__call__", "_wrapped_call_impl", "module_call_wrapper")
_FOR_NO_ELEMENTS = {
    **dict.fromkeys(("amax", "amin", "max", "min"), RuntimeError),
    **dict.fromkeys(("argmax", "argmin"), IndexError),
}


def _on_sizes_or_else(exports: Any, ours: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Export's own `max` and `min` keep what is known about sizes."""
    are_sizes = len(arguments) == 2 and {*map(type, arguments)} in ({torch.SymInt}, {int, torch.SymInt})
    return (exports if are_sizes and not keywords else ours)(*arguments, **keywords)


class TorchBackend(Backend):
    name = "torch"
    framework = "torch"
    immutable_arrays = False
    dynamic_shapes = True
    target = TorchTarget()
    libraries = (keras.Keras("torch", torch.is_tensor, has_variables=True),)

    def is_array(self, value: Any) -> bool:
        return issubclass(type(value), (torch.Tensor, *nodes.SYMBOLS))

    def is_traced(self, value: Any) -> bool:
        # Even a tensor that has data: whatever is computed from it while tracing has none.
        if issubclass(type(value), torch.Tensor):
            return private.current_tracer() is not None
        return issubclass(type(value), nodes.SYMBOLS) and not private.is_constant(value) and self.tracing()

    def tracing(self) -> bool:
        return private.current_tracer() is not None

    def current_trace(self) -> Any:
        return id(private.current_tracer())

    def is_tracing_error(self, error: BaseException) -> bool:
        return self.tracing() and private.is_value_needed(error)

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        trace = session.current()
        if trace.is_inside:
            yield
            return
        trace.is_inside = True
        await_torch()
        try:
            with buffers.kept_between_calls(trace), Numbers(), private.without_guessing_sizes():
                yield
        finally:
            trace.is_inside = False

    def runs_on(self, device: str, arrays: list[Any]) -> Any:
        # A tensor without axes may stay on the CPU while the others are elsewhere.
        places = {array.device.type for array in arrays if isinstance(array, torch.Tensor)} - {"cpu"}
        return device in ({"tpu" if place == "xla" else "gpu" for place in places - {"meta"}} or {"cpu"})

    def type_of(self, value: Any) -> ArrayType:
        return types.type_of(value)

    def same_shape(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
        return types.same_shape(first, second)

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        return types.promote(first, second)

    def cast(self, value: Any, to: ArrayType) -> Any:
        return types.cast(value, to)

    def trace(self, function: Graph, inputs: list[ArrayType]) -> Graph:
        return Fragment(function, inputs)

    def has_effects(self, graph: Graph) -> bool:
        return isinstance(graph, Fragment) and (graph.has_effects or graph.is_random)

    def changes_in_place(self, arrays: list[Any]) -> Any:
        return tuple(private.version_of(array) for array in arrays if isinstance(array, torch.Tensor))

    def cond(self, predicate: Any, if_true: Graph, if_false: Graph, *, in_test: bool) -> list[Any]:
        return conditionals.cond(predicate, if_true, if_false)

    def loop(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int | None, *, stops: bool
    ) -> tuple[list[Any], list[Any]]:
        padding = Padding.of_state(state)
        last, stacked = loops.loop(padding.body(body), padding.padded(state), sequences, length, stops)
        return padding.trimmed(last), stacked

    def while_loop(self, test: Graph, body: Graph, state: list[Any]) -> list[Any]:
        padding = Padding.of_state(state)
        return padding.trimmed(loops.while_loop(padding.test(test), padding.body(body), padding.padded(state)))

    def check(self, code: Any, checks: list[Check]) -> None:
        effects.check(code, checks)

    def print(self, enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
        effects.print_(enabled, values, show, file)

    def apply(self, name: str, *arguments: Any) -> Any:
        if name == "where" and all(map(types.varying_axes, arguments[1:])):  # It would broadcast the two.
            if len({len(each.shape) for each in arguments[1:]}) > 1 or types.type_of(arguments[0]).shape:
                cause = "A list of traced length holds tensors whose sizes are known only when the graph runs"
                raise refusal(cause, "Append on every path, or join each to one tensor with torch.cat().")
            return conditionals.cond(arguments[0], lambda _: [arguments[1]], lambda _: [arguments[2]])[0]
        result = functions.apply(name, *arguments)
        if name in ("stack", "unstack", "where") and self.tracing():  # The runtime's choices among Python's values.
            session.current().note_choice(result)
        return result

    def numpy_counterpart(self, module: str, name: str) -> Any:
        return numpy_layer.counterpart(module, name)

    def length(self, array: Any) -> Any:
        size = array.shape[0] if array.shape else len(array)
        return size if self.is_traced(size) else int(size)

    def error_if_empty(self, name: str) -> Exception | None:
        kind = _FOR_NO_ELEMENTS.get(name)
        return kind and kind(f"{name}(): Expected reduction dim to be specified for input.numel() == 0.")

    def get_item(self, array: Any, index: Any) -> Any:
        return indexing.get_item(array, index)

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        return indexing.set_item(array, index, value)

    def take_apart(self, value: Any) -> Node | None:
        if type(value) is torch.Size:
            return Node(list(value), (tuple, len(value)), tuple)
        found = private.one_level(value)
        return found and Node(*found)

    def holds_state(self, value: Any) -> bool:
        return issubclass(type(value), (torch.nn.Module, torch.optim.Optimizer))

    def converted_call(self, function: Any, convert: Callable[[Any], Any]) -> Any:
        if (builtin := private.overridden_builtin(function)) is not None:
            return functools.partial(_on_sizes_or_else, function, convert(builtin))
        if type(function) is FunctionType and private.is_context_decorator(function) and self.tracing():
            return rewrapped(function, convert)
        is_forward = type(function) is MethodType and getattr(function, "__name__", "") in _RUN_A_MODULE
        model = function.__self__ if is_forward else function
        if issubclass(type(model), torch.nn.Module) and self.tracing():
            return modules.calling(model, function, convert)
        return None

    def converted_copy(self, instance: Any, convert: Callable[[Any], Any], callee: Callable[[Any], Any]) -> Any:
        return modules.converted_copy(instance, convert, callee) if isinstance(instance, torch.nn.Module) else None
