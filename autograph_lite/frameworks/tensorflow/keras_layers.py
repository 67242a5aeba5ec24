"""Keras, which calls a layer's `call` itself, and builds a layer the first time that it is called."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.tensorflow import private

Convert = Callable[[Any], Any]
# A loss that a branch adds must be noticed, and the user's layers must be found inside Keras's.
_WATCHED = frozenset({"_losses", "_layers"})


def is_layer(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("keras"), "Layer", ()))


def calling(layer: Any, function: Any, convert: Convert) -> Callable[..., Any]:
    """A stand-in for `function`, which is `layer` or a method that Keras gives it.

    All the layers inside count, since a container such as `Sequential` calls them from unconverted code.
    """

    def call(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.ExitStack() as undo:
            for part in private.layers_within(layer):
                method = type(part).call
                if "call" not in vars(part) and (new := convert(method)) is not method:
                    vars(part)["call"] = MethodType(new, part)
                    undo.callback(vars(part).pop, "call", None)
            return function(*arguments, **keywords)

    return call


def watched_attributes(value: Any) -> Callable[[str], bool] | None:
    if "keras" not in sys.modules or not (bases := tuple(filter(_is_keras_class, type(value).__mro__))):
        return None
    attributes = vars(value) if type(value).__dictoffset__ else {}
    if not attributes.get("built", True):
        # A layer is built once, on whichever path. So only the attributes that already hold numbers count as state.
        numbers = {name for name, part in attributes.items() if type(part) in (int, float) or tf.is_tensor(part)}
        return (numbers - _bookkeeping(bases)).__contains__
    if _is_keras_class(type(value)):
        return _WATCHED.__contains__
    return lambda name: name in _WATCHED or name not in _bookkeeping(bases)


def _is_keras_class(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] == "keras"


@functools.cache
def _bookkeeping(classes: tuple[type, ...]) -> frozenset[str]:
    """The private attributes that the methods of these classes name."""
    methods = [member for cls in classes for member in vars(cls).values() if type(member) is FunctionType]
    codes = [getattr(inspect.unwrap(method), "__code__", method.__code__) for method in methods]
    return frozenset({"built", *(name for code in codes for name in code.co_names if name.startswith("_"))})
