"""Converting the `forward` of a module, which PyTorch itself calls, between the module's hooks."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.nn.utils import parametrize

from autograph_lite.conversion.wrappers import rewrapped
from autograph_lite.frameworks.torch import private

Convert = Callable[[Any], Any]
_OURS = ("forward", "__reduce_ex__", "_replicate_for_data_parallel")


def _converted_forward(module: Any, convert: Convert) -> Any:
    """The module's `forward`, converted, or None if there is nothing to convert."""
    forward = module.forward
    function = forward.__func__ if type(forward) is MethodType else forward
    if type(function) is not FunctionType or (new := _converted(function, convert)) is function:
        return None
    return MethodType(new, forward.__self__) if type(forward) is MethodType else new


def _converted(function: Any, convert: Convert) -> Any:
    """Another library's decorator may stand around a `forward` that is to be converted."""
    new, inner = convert(function), getattr(function, "__wrapped__", None)
    if new is not function or type(inner) is not FunctionType or _converted(inner, convert) is inner:
        return new
    return rewrapped(function, functools.partial(_converted, convert=convert)) or function


@contextlib.contextmanager
def _with_converted_forwards(model: Any, convert: Convert) -> Iterator[None]:
    """All the modules inside count, since a container such as `Sequential` calls them from unconverted code."""
    with contextlib.ExitStack() as undo:
        for module in model.modules():
            attributes = vars(module)
            if (forward := _converted_forward(module, convert)) is not None:
                if "forward" in attributes:
                    undo.callback(attributes.__setitem__, "forward", attributes["forward"])
                else:
                    undo.callback(attributes.pop, "forward")
                attributes["forward"] = forward
        yield


def calling(model: Any, function: Any, convert: Convert) -> Any:
    """A stand-in for `function`, which is `model` or one of the methods that PyTorch gives it."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        with _with_converted_forwards(model, convert):
            return function(*arguments, **keywords)

    is_torchs = all(str(getattr(each.forward, "__module__", "")).startswith("torch.") for each in model.modules())
    vars(call)["runs_unconverted"] = is_torchs
    return call


def converted_copy(model: Any, convert: Convert, convert_callee: Convert) -> Any:
    """A module of the same class, with the very same parameters, buffers, submodules and hooks."""
    # A parametrized module forbids `copy.copy`.
    new = _same_state(model, ("_compiled_call_impl",)) if parametrize.is_parametrized(model) else copy.copy(model)
    forward = vars(model).get("forward") or MethodType(type(model).forward, model)
    if type(forward) is not MethodType or forward.__self__ is not model:
        new.forward = convert(forward)
    else:
        _Conversion(_original_forward(model, forward.__func__), convert, convert_callee).attach(new)
    return new


def _same_state(module: Any, without: tuple[str, ...]) -> Any:
    new = object.__new__(type(module))
    vars(new).update({name: value for name, value in vars(module).items() if name not in without})
    return new


def _original_forward(model: Any, forward: Any) -> Any:
    """`forward`, or what it was converted from if `model` is a converted copy itself."""
    earlier = getattr(getattr(vars(model).get("__reduce_ex__"), "__func__", None), "__self__", None)
    return earlier.original if type(earlier) is _Conversion and earlier.is_attached(model) else forward


class _Conversion:
    """The converted `forward` of one module, and of its copies. Pickles name this class, and `_new_module`.

    A method that is an instance's attribute stays bound to that instance, so each way of copying it must bind it anew.
    """

    def __init__(self, forward: Any, convert: Convert, convert_callee: Convert) -> None:
        is_torchs = str(forward.__module__).partition(".")[0] == "torch"
        self._forward = _converting_parts(forward, convert_callee) if is_torchs else convert(forward)
        self.original, self._converters = forward, (convert, convert_callee)

    def attach(self, module: Any) -> Any:
        methods: tuple[Any, ...] = self._forward, self._reduce, self._replicate
        vars(module).update({name: MethodType(method, module) for name, method in zip(_OURS, methods, strict=True)})
        return module

    def is_attached(self, module: Any) -> bool:
        return getattr(vars(module).get("forward"), "__func__", None) is self._forward

    def _detached(self, module: Any) -> Any:
        """A module with the same state, and none of our attributes."""
        return _same_state(module, _OURS if self.is_attached(module) else _OURS[1:])

    def _reduce(self, module: Any, protocol: int) -> Any:
        make, arguments, *rest = reduced = self._detached(module).__reduce_ex__(protocol)
        return (_new_module, (self, make, *arguments), *rest) if self.is_attached(module) else reduced

    def _replicate(self, module: Any) -> Any:
        replica = self._detached(module)._replicate_for_data_parallel()
        return self.attach(replica) if self.is_attached(module) else replica

    def __deepcopy__(self, memo: dict[int, Any]) -> _Conversion:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Conversion, (self.original, *self._converters)


def _new_module(conversion: _Conversion, make: Callable[..., Any], *arguments: Any) -> Any:
    return conversion.attach(make(*arguments))


def _converting_parts(forward: Any, convert: Convert) -> Any:
    @functools.wraps(forward)
    def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or private.current_tracer() is None:
            return forward(self, *arguments, **keywords)
        return calling(self, forward, convert)(self, *arguments, **keywords)

    return run
