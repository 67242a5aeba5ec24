"""Taking a part of an array, and noting that in NumPy it would share the array's elements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import View

# The functions and methods whose NumPy namesakes return views.
VIEWS = frozenset(
    """
    array_split atleast_1d atleast_2d atleast_3d diagonal expand_dims flip fliplr flipud hsplit matrix_transpose
    moveaxis permute_dims ravel reshape rollaxis rot90 split squeeze swapaxes transpose unstack vsplit
    """.split()
)
# Those whose namesakes return a new array, where a framework with nothing to do may return the argument itself.
COPIES = frozenset("astype concat concatenate flatten float32 float64 hstack int32 int64 stop_gradient vstack".split())


def _is_basic(part: Any) -> bool:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return True
    return not isinstance(part, (list, tuple, bool)) and not aliases.has_axes(part)


def item_of(backend: Backend, array: Any, index: Any) -> Any:
    """``array[index]``"""
    item = backend.get_item(array, index)
    if all(_is_basic(part) for part in (index if isinstance(index, tuple) else (index,))):
        mark_item(backend, item, array, index)
    return item


def mark_item(backend: Backend, item: Any, array: Any, index: Any) -> None:
    if backend.is_immutable(array) and aliases.has_axes(item):
        view = View(array, lambda base: backend.get_item(base, index), lambda base, v: backend.set_item(base, index, v))
        aliases.set_view(item, view)


def rearranged(backend: Backend, array: Any, take: Callable[[Any], Any]) -> Any:
    """``take(array)``, which has some of the array's elements in another arrangement, or is a list of such."""
    result = take(array)
    if isinstance(result, (list, tuple)):
        for position, part in enumerate(result):
            _mark(backend, part, array, functools.partial(_part, take, position))
    else:
        _mark(backend, result, array, take)
    return result


def _part(take: Callable[[Any], Any], position: int, base: Any) -> Any:
    return take(base)[position]


def _mark(backend: Backend, view: Any, array: Any, take: Callable[[Any], Any]) -> None:
    def put(base: Any, contents: Any) -> Any:
        # The same arrangement of the elements' positions says where each new element goes.
        flat, shape = backend.apply("reshape", base, (-1,)), backend.apply("shape", base)
        positions = take(backend.apply("reshape", backend.apply("arange", backend.length(flat)), shape))
        return backend.apply("reshape", backend.set_item(flat, positions, contents), shape)

    if backend.is_immutable(array) and aliases.has_axes(view):
        aliases.set_view(view, View(array, take, put))


def unwritten(before: Any, result: Any, after: Any) -> Any:
    """The result of a call, with what a variable that is also an earlier operand held before the call and after."""
    if before is not after and array_backend(before) and aliases.has_origins(before) and array_backend(after):
        if aliases.origins(before) == aliases.origins(after):
            raise refusal(
                "This call writes into an array that is also an earlier operand of the same expression",
                "Make the call in a statement of its own.",
            )
    return result


def tracked(function: Any, name: str) -> Any:
    """A stand-in for one of `VIEWS` or `COPIES`, as a function or as an array's bound method."""
    receiver = getattr(function, "__self__", None)
    is_method = array_backend(receiver) is not None

    def call(*arguments: Any, **keywords: Any) -> Any:
        array, *rest = (receiver, *arguments) if is_method else arguments or (None,)
        if name in COPIES:
            result = function(*arguments, **keywords)
            sources = array if isinstance(array, (list, tuple)) else [array]
            backend = array_backend(result)
            is_same = any(result is source for source in sources) and aliases.has_axes(result)
            return backend.apply("copy", result) if backend and backend.immutable_arrays and is_same else result
        if not (backend := array_backend(array)):
            return function(*arguments, **keywords)
        if is_method:
            return rearranged(backend, array, lambda base: getattr(base, name)(*rest, **keywords))
        return rearranged(backend, array, lambda base: function(base, *rest, **keywords))

    return call
