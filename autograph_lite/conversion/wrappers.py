"""Looking inside what holds a function, such as a property, a partial or a decorator's wrapper, and rebuilding it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.marks import original_code


def map_functions(holder: Any, change: Callable[[Any], Any]) -> Any:
    """`holder` with `change` applied to the functions in it, or None if it is not one of Python's holders."""
    kind: Any = type(holder)
    if issubclass(kind, property):
        for attribute, replace in (("fget", "getter"), ("fset", "setter"), ("fdel", "deleter")):
            if (old := getattr(holder, attribute)) is not None and (new := change(old)) is not old:
                holder = getattr(holder, replace)(new)
        return holder
    if issubclass(kind, MethodType | staticmethod | classmethod):
        if (new := change(holder.__func__)) is holder.__func__:
            return holder
        return MethodType(new, holder.__self__) if kind is MethodType else kind(new)
    if not issubclass(kind, functools.partial | functools.partialmethod | functools.cached_property):
        return None
    # A class is converted in place, which the maker of a partial has not asked for.
    if isinstance(holder.func, type) or (new := change(holder.func)) is holder.func:
        return holder
    if issubclass(kind, functools.partial):
        rebuilt = kind(new, *holder.args, **holder.keywords)
        vars(rebuilt).update(vars(holder))
    else:
        rebuilt = copy.copy(holder)
        rebuilt.func = new
    return rebuilt


def rewrapped(wrapper: FunctionType, change: Callable[[Any], Any]) -> FunctionType | None:
    """A copy of a decorator's wrapper, around the changed function. None if its closure does not hold that."""
    wrapped, cells = vars(wrapper)["__wrapped__"], wrapper.__closure__ or ()
    if not any(_holds(cell, wrapped) for cell in cells):
        return None
    inner = CellType(change(wrapped))
    return copy_function(wrapper, tuple(inner if _holds(cell, wrapped) else cell for cell in cells))


def unconverted(function: FunctionType) -> FunctionType:
    """A function like the one that `function` was converted from."""
    code = original_code(function.__code__)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return copy_function(function, tuple(cells.get(name, CellType()) for name in code.co_freevars), code)


def functions_in(entity: Any) -> Iterator[FunctionType]:
    """`entity` if it is a function, or else the functions that it holds."""
    if isinstance(entity, FunctionType):
        yield entity
        return
    held: list[Any] = []

    def collect(function: Any) -> Any:
        held.append(function)
        return function

    map_functions(entity, collect)
    for function in held:
        yield from functions_in(function)


def innermost(function: Any) -> Any:
    """The function under all the wrappers that ``functools.wraps`` made."""
    seen = set()
    while isinstance(function, FunctionType) and "__wrapped__" in vars(function) and function not in seen:
        seen.add(function)
        function = vars(function)["__wrapped__"]
    return function


def _holds(cell: CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # It is empty.
        return False


def copy_function(function: FunctionType, cells: Any, code: CodeType | None = None) -> FunctionType:
    new = FunctionType(code or function.__code__, function.__globals__, None, function.__defaults__, cells)
    new.__kwdefaults__ = function.__kwdefaults__
    return with_metadata(new, function)


def with_metadata(new: FunctionType, old: FunctionType) -> FunctionType:
    for attribute in functools.WRAPPER_ASSIGNMENTS:
        setattr(new, attribute, getattr(old, attribute))
    new.__dict__ = old.__dict__  # Shared, because a body may reach its attributes through the original.
    return new
