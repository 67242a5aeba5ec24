"""How to tell code that is already converted, and functions that must not be."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from autograph_lite.conversion import cache
from autograph_lite.naming import RUNTIME_ROOT as RUNTIME_ROOT

T = TypeVar("T")

PRIVATE_RUNTIME_ROOT = "_ag__"  # In a module, where `import *` must not pass it on.

GENERATED = "\0generated "  # Begins the constant in which a generated function keeps its own name.

IMMUTABLE_TYPE = 1 << 8  # The flag of a built-in or extension class.

# The attribute holds the marked object itself, so that a wrapper or a subclass does not inherit the mark.
_EXEMPT = "_autograph_lite_exempt"


class RuntimeBase:
    """The base of the object through which generated code reaches the runtime."""

    __slots__ = ()

    def named(self, name: str) -> Any:
        """In an emitted module, the decorator that gives ``tf__f`` back the name that others see."""

        def rename(function: FunctionType) -> FunctionType:
            function.__code__ = _renamed(function.__code__, function.__qualname__, name, self).replace(co_name=name)
            function.__name__ = function.__qualname__ = name
            return function

        return rename


def _renamed(code: CodeType, old: str, new: str, runtime: RuntimeBase) -> CodeType:
    qualname = code.co_qualname
    if qualname.partition(".")[0] == old:
        qualname = new + qualname.removeprefix(old)
    constants = [_renamed(c, old, new, runtime) if type(c) is CodeType else c for c in code.co_consts]
    # It no longer matches its source, so it is marked as converted even if it never names the runtime.
    return with_qualname(code, qualname, [*constants, runtime])


def with_qualname(code: CodeType, qualname: str, constants: list[Any], **changes: Any) -> CodeType:
    """`code` with these constants and this qualified name, which the body of a class also holds as a constant."""
    if "__qualname__" in code.co_names and not code.co_flags & 1:  # Not CO_OPTIMIZED, so not a function.
        constants = [qualname if type(c) is str and c == code.co_qualname else c for c in constants]
    return code.replace(co_qualname=qualname, co_consts=tuple(constants), **changes)


def runtime_of(code: CodeType, globals: Mapping[str, Any]) -> RuntimeBase | None:
    """The runtime that `code` calls, or None if it is not converted."""
    constants = code.co_consts
    if constants and isinstance(last := constants[-1], RuntimeBase):
        return last
    for name in code.co_names:  # Emitted source reaches it through a global.
        if RUNTIME_ROOT in name and isinstance(runtime := globals.get(name), RuntimeBase):
            return runtime
    for constant in constants:
        if type(constant) is CodeType and (runtime := runtime_of(constant, globals)) is not None:
            return runtime
    return None


def original_code(code: CodeType) -> CodeType:
    """The code that `code` was converted from, or else `code`."""
    # It comes just before the runtime, in a tuple so that tools do not take it for a nested function.
    match code.co_consts[-2:]:
        case ((CodeType() as original,), RuntimeBase()):
            return original
    return code


def generated_name(code: CodeType) -> str:
    """What the passes called this function of theirs, which has since taken the name of the user's. Otherwise ""."""
    match code.co_consts[-2:]:
        case (str(mark), RuntimeBase()) if mark.startswith(GENERATED):
            return mark.removeprefix(GENERATED)
    return ""


def marked_converted(stand_in: FunctionType) -> FunctionType:
    """Set the attribute without which TensorFlow's AutoGraph would convert the original source in its place."""
    code = original_code(stand_in.__code__)
    if not any(_mentions(code, name) for name in (code.co_name, stand_in.__name__)):
        # The original stays unmarked, unless the body may reach its attributes through it.
        stand_in.__dict__ = dict(vars(stand_in))
    vars(stand_in)["autograph_info__"] = None
    return stand_in


def _mentions(code: CodeType, name: str) -> bool:
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    return name in code.co_names or name in code.co_freevars or any(_mentions(part, name) for part in inner)


def do_not_convert(function: T) -> T:
    """Make converted code call `function` as it is. Returns `function`."""
    cache.clear_derived()  # Converted code may have called it already.
    target: Any = function
    if isinstance(target, staticmethod | classmethod | MethodType):
        do_not_convert(target.__func__)
    elif isinstance(target, property):
        for accessor in filter(None, (target.fget, target.fset, target.fdel)):
            do_not_convert(accessor)
    elif isinstance(target, functools.cached_property):
        do_not_convert(target.func)
    elif not callable(target):
        raise TypeError(f"do_not_convert takes a function, a class or a callable object, not {target!r}")
    elif isinstance(target, type):
        if target.__flags__ & IMMUTABLE_TYPE == 0:
            setattr(target, _EXEMPT, target)
    elif hasattr(target, "__dict__"):
        vars(target)[_EXEMPT] = target
    elif isinstance(type(target).__call__, FunctionType):
        raise TypeError(f"{target!r} has no __dict__ to hold the mark. Put do_not_convert on its __call__ method.")
    return function


def is_exempt(function: object) -> bool:
    """Whether `do_not_convert` marked `function`. Runs none of the user's code."""
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType:
        return getattr(function, _EXEMPT, None) is function
    lookup: Any = type.__getattribute__ if issubclass(type(function), type) else object.__getattribute__
    try:
        return lookup(function, _EXEMPT) is function
    except AttributeError:
        return False
