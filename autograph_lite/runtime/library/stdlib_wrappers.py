"""The user's functions that the standard library calls on their behalf, converted while a framework traces."""

from __future__ import annotations

import contextlib
from types import FunctionType
from typing import Any

from autograph_lite.runtime.operators.special_methods import converted

_MANAGER_FACTORY = contextlib.contextmanager(lambda: iter(())).__code__


def around_users_function(function: object) -> Any:
    """A stand-in for a `contextmanager`, or for a dataclass that has a ``__post_init__``. Otherwise None."""
    if type(function) is FunctionType and function.__code__ is _MANAGER_FACTORY:
        return contextlib.contextmanager(converted(vars(function)["__wrapped__"]))
    if type(function) is type and {"__dataclass_fields__", "__post_init__"} <= set(dir(function)):
        cls: Any = function
        if cls.__dictoffset__ and cls.__new__ is object.__new__:
            return lambda *arguments, **keywords: _dataclass_instance(cls, arguments, keywords)
    return None


def _dataclass_instance(cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    instance = object.__new__(cls)

    # The generated `__init__` has no source, but it finds this on the instance first.
    def post_init(*values: Any) -> Any:
        del vars(instance)["__post_init__"]
        return converted(instance.__post_init__)(*values)

    vars(instance)["__post_init__"] = post_init
    cls.__init__(instance, *arguments, **keywords)
    vars(instance).pop("__post_init__", None)
    return instance
