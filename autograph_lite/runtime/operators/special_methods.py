"""Reaching the user's special methods and properties, which Python calls without a call in the source."""

from __future__ import annotations

import collections
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.frames import converted_frames
from autograph_lite.conversion.marks import IMMUTABLE_TYPE, runtime_of
from autograph_lite.frameworks.active import array_backend, tracer_backend, tracing


def class_attribute(kind: type, name: str) -> Any:
    """What the class or a base defines under `name`, found without running any of the user's code."""
    for base in type.__dict__["__mro__"].__get__(kind):
        namespace = type.__dict__["__dict__"].__get__(base)
        if name in namespace:
            return namespace[name]
    return None


def is_builtin(kind: type) -> bool:
    return bool(type.__dict__["__flags__"].__get__(kind) & IMMUTABLE_TYPE)


def converted(function: object) -> Any:
    """`function` as the running converted code would call it."""
    frame = next(converted_frames(), None)
    runtime: Any = frame and runtime_of(frame.f_code, frame.f_globals)
    return runtime.callee(function) if runtime else function


def unguarded(function: Any) -> Any:
    """A callee without the runtime's wrappers, so that its identity shows whether it was converted."""
    return vars(function).get("unguarded", function) if type(function) is FunctionType else function


def special_method(value: object, name: str) -> Any:
    """The converted, bound method `name`, if the user has written it. Otherwise Python's own dispatch will do."""
    if is_builtin(type(value)):
        return None
    function = class_attribute(type(value), name)
    if type(function) is not FunctionType:
        return None
    new = unguarded(converted(function))
    return MethodType(new, value) if new is not function or runtime_of(new.__code__, new.__globals__) else None


def length_method(value: object) -> Callable[[], Any] | None:
    """Under a trace, the user's `__len__`, which may then give a traced integer."""
    if is_builtin(type(value)) or not tracing() or not (method := special_method(value, "__len__")):
        return None

    def length() -> Any:
        size = method()
        return size if tracer_backend(size) else len(_Sized(size))

    return length


class _Sized:
    """Has Python itself check a plain length."""

    def __init__(self, size: Any) -> None:
        self._size = size

    def __len__(self) -> Any:
        return self._size


def converted_operator(
    left: object, name: str, symbol: str, right: object, in_place: bool
) -> Callable[[Any, Any], Any] | None:
    """Python's protocol for a binary operator, if it would run a method of the user's. Those are then converted."""
    first, second = type(left), type(right)
    if is_builtin(first) and is_builtin(second):
        return None
    tries = [(left, f"__{name}__", right)] + [(right, f"__r{name}__", left)] * (first is not second)
    reflected = class_attribute(second, f"__r{name}__")
    if any(base is first for base in second.__mro__) and reflected is not class_attribute(first, f"__r{name}__"):
        tries.reverse()
    tries = [(left, f"__i{name}__", right)] * in_place + tries
    # A sequence's own `+` and `*` come last in Python's protocol, though they have these names.
    if issubclass(first, (list, tuple, str, bytes, bytearray, collections.deque)) and not special_method(
        left, f"__{name}__"
    ):
        return None
    if not any(_users_method(owner, method) for owner, method, _ in tries):
        return None

    def run(*_: object) -> Any:
        for owner, method, other in tries:
            if class_attribute(type(owner), method) is not None:
                bound = _users_method(owner, method) or class_attribute(type(owner), method).__get__(owner)
                if (result := bound(other)) is not NotImplemented:
                    return result
        spelled = "** or pow()" if symbol == "**" and not in_place else symbol + "=" * in_place
        raise TypeError(f"unsupported operand type(s) for {spelled}: '{first.__name__}' and '{second.__name__}'")

    return run


def _users_method(owner: object, name: str) -> Any:
    """A backend's arrays may be a class of the user's too."""
    return None if array_backend(owner) else special_method(owner, name)
