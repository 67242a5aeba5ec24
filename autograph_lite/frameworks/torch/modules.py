"""Converting the `forward` of a module, which PyTorch itself calls, between the module's hooks."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

import torch

from autograph_lite.frameworks.torch import private

Convert = Callable[[Any], Any]


def _converted_forward(module: Any, convert: Convert) -> Any:
    """The module's `forward`, converted, or None if there is nothing to convert."""
    forward = module.forward
    function = forward.__func__ if type(forward) is MethodType else forward
    if type(function) is not FunctionType or (new := convert(function)) is function:
        return None
    return MethodType(new, forward.__self__) if type(forward) is MethodType else new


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

    return call


def converted_copy(model: Any, convert: Convert, convert_callee: Convert) -> Any:
    """A module of the same class, with the very same parameters, buffers, submodules and hooks."""
    new = copy.copy(model)
    forward = vars(model).get("forward") or MethodType(type(model).forward, model)
    if type(forward) is not MethodType or forward.__self__ is not model:
        new.forward = convert(forward)
    elif str(forward.__module__).partition(".")[0] != "torch":
        new.forward = MethodType(convert(forward.__func__), new)
    else:
        new.forward = MethodType(_converting_parts(forward.__func__, convert_callee), new)
    return new


def _converting_parts(forward: Any, convert: Convert) -> Any:
    @functools.wraps(forward)
    def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or private.current_tracer() is None:
            return forward(self, *arguments, **keywords)
        return calling(self, forward, convert)(self, *arguments, **keywords)

    return run
