"""Reaching the user's special methods and properties, which Python calls without a call in the source."""

from __future__ import annotations

from types import FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.frames import converted_frames
from autograph_lite.conversion.marks import IMMUTABLE_TYPE, runtime_of


def class_attribute(kind: type, name: str) -> Any:
    """What the class or a base defines under `name`, found without running any of the user's code."""
    for base in type.__dict__["__mro__"].__get__(kind):
        namespace = type.__dict__["__dict__"].__get__(base)
        if name in namespace:
            return namespace[name]
    return None


def is_builtin(kind: type) -> bool:
    return bool(type.__dict__["__flags__"].__get__(kind) & IMMUTABLE_TYPE)


def converted(function: Any) -> Any:
    """`function` as the running converted code would call it."""
    frame = next(converted_frames(), None)
    runtime: Any = frame and runtime_of(frame.f_code, frame.f_globals)
    return runtime.callee(function) if runtime else function


def special_method(value: Any, name: str) -> Any:
    """The converted, bound method `name`, if the user has written it. Otherwise Python's own dispatch will do."""
    if is_builtin(type(value)):
        return None
    function = class_attribute(type(value), name)
    if type(function) is not FunctionType or (new := converted(function)) is function:
        return None
    return MethodType(new, value)
