"""The user's functions that converted code hands to a framework's transformation, as in ``jax.grad(loss)``."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.marks import is_exempt, runtime_of
from autograph_lite.frameworks.backend import Backend
from autograph_lite.frameworks.pruning import Pruning
from autograph_lite.runtime.context import Region, current_region, entered, staged_region, state
from autograph_lite.runtime.operators.special_methods import class_attribute
from autograph_lite.runtime.values.trees import mapped

_HANDED = "_autograph_lite_handed"


class _Handed:
    """Keeps a converted function alive with its original. Frameworks cache their work by the function's identity."""

    def __init__(self, function: Any = None) -> None:
        self.function = function

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Handed, ()


def handing_over(backend: Backend, transformation: Any, convert: Callable[[Any], Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        def prepared(value: object) -> Any:
            function = _converted(value, convert)
            if isinstance(backend, Pruning) and _is_converted_lambda(function):
                function = backend.keeping_effects(function, mapped)
            return _on_this_path(backend, function)

        # The framework's own call their first argument. Others, and later arguments, may take a model as data.
        if arguments and transformation.__module__.partition(".")[0] == backend.framework:
            arguments = (_bound_call(arguments[0], convert), *arguments[1:])
        return transformation(*map(prepared, arguments), **{key: prepared(value) for key, value in keywords.items()})

    return call


def _is_converted_lambda(value: object) -> bool:
    is_lambda = type(value) is FunctionType and value.__name__ == "<lambda>"
    return is_lambda and runtime_of(value.__code__, value.__globals__) is not None  # type: ignore[attr-defined]


def _bound_call(value: object, convert: Callable[[Any], Any]) -> Any:
    """A callable object of the user's, as its bound method."""
    call = class_attribute(type(value), "__call__")
    return value if is_exempt(value) or convert(call) is call else MethodType(call, value)


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is FunctionType:
        return _stable(value, convert(value))
    if kind is MethodType:
        return MethodType(_converted(value.__func__, convert), value.__self__)
    if kind is functools.partial:
        new = _converted(value.func, convert)
        return value if new is value.func else functools.partial(new, *value.args, **value.keywords)
    if kind in (list, tuple) and value and all(type(item) is FunctionType for item in value):
        return kind(_converted(item, convert) for item in value)  # The branches of a `switch`.
    return value


def _stable(original: FunctionType, new: FunctionType) -> FunctionType:
    if new is original:
        return new
    kept = getattr(vars(original).get(_HANDED), "function", None)
    parts = ("__code__", "__globals__", "__defaults__", "__kwdefaults__")
    if kept and all(getattr(kept, part) is getattr(new, part) for part in parts):
        if list(map(id, kept.__closure__ or ())) == list(map(id, new.__closure__ or ())):
            return kept  # type: ignore[no-any-return]
    vars(new).update({key: value for key, value in vars(original).items() if key != _HANDED})
    vars(original)[_HANDED] = _Handed(new)
    return new


def _on_this_path(backend: Backend, function: Any) -> Any:
    """In a staged branch or after a check, the function's own checks and loops must know the path that leads to it."""
    if type(function) not in (FunctionType, MethodType, functools.partial):
        return function
    if not (staged_region() or (state.has_waiting_check and current_region(backend).path() is not True)):
        return function
    parent = current_region(backend)

    @functools.wraps(function)
    def on_path(*arguments: Any, **keywords: Any) -> Any:
        if parent not in state.regions or backend.current_trace() == parent.trace:
            return function(*arguments, **keywords)
        with entered(Region(backend, parent, True, True, is_root=True)):
            return function(*arguments, **keywords)

    return on_path
