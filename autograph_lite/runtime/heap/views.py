"""NumPy's rule for which results share their elements with an argument. Whatever is not a view is a copy."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap import layouts
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import View

Function = Callable[..., Any]
Rearrange = Callable[[Any], Any]

# The functions and methods whose NumPy namesakes return views.
_VIEWS = frozenset(
    """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit
    matrix_transpose moveaxis permute_dims ravel reshape rollaxis rot90 split squeeze swapaxes transpose unstack vsplit
    """.split()
)
# Those that return the argument, or a view of all of it, unless they change its dtype.
_SAME_DTYPE = frozenset("asanyarray asarray block_until_ready convert_to_tensor view".split())
_SAME_DTYPE_METHODS = ("conj", "conjugate")  # Unlike the functions of these names.
# Those that return an argument itself where a framework does.
_AS_THEY_ARE = frozenset("broadcast_arrays diff matrix_power trim_zeros".split())


def is_basic(part: Any) -> bool:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return True
    return not isinstance(part, (list, tuple, bool)) and not aliases.has_axes(part)


def item_of(backend: Backend, array: Any, index: Any) -> Any:
    """``array[index]``"""
    item = backend.get_item(array, index)
    if not all(is_basic(part) for part in (index if isinstance(index, tuple) else (index,))):
        return distinct(item, [array])
    mark_item(backend, item, array, index)
    return item


def mark_item(backend: Backend, item: Any, array: Any, index: Any) -> None:
    if backend.is_immutable(array) and aliases.has_axes(item):
        view = View(
            array,
            lambda base: backend.get_item(base, index),
            lambda base, contents: backend.set_item(base, index, contents),
            layouts.extent_of(index),
            lambda base: base[layouts.concrete_index(index)],
            not any(map(tracer_backend, index if isinstance(index, tuple) else (index,))),
        )
        aliases.set_view(item, view)


def rearranged(backend: Backend, array: Any, take: Rearrange, in_numpy: Rearrange | None = None) -> Any:
    """``take(array)``, which has some of the array's elements in another arrangement, or is a list of such.

    `in_numpy` does the same to a NumPy array, if `take` cannot.
    """
    result, in_numpy = take(array), in_numpy or take
    if isinstance(result, (list, tuple)):
        for position, part in enumerate(result):
            _mark(backend, part, array, *(functools.partial(_part, each, position) for each in (take, in_numpy)))
    else:
        _mark(backend, result, array, take, in_numpy)
    return result


def of_numpy(backend: Backend, array: Any, take: Rearrange) -> Any:
    """``take(array)`` for a NumPy array. If that is a view and either gets traced contents, the other must too."""
    result = take(array)
    if aliases.is_numpy(result) and result is not array and sys.modules["numpy"].may_share_memory(result, array):
        _mark(backend, result, array, take, take)
    return result


def _part(take: Rearrange, position: int, base: Any) -> Any:
    return take(base)[position]


def _mark(backend: Backend, view: Any, array: Any, take: Rearrange, in_numpy: Rearrange) -> None:
    def put(base: Any, contents: Any) -> Any:
        # The same arrangement of the elements' positions says where each new element goes.
        flat, shape = backend.apply("reshape", base, (-1,)), backend.apply("shape", base)
        positions = take(backend.apply("reshape", backend.apply("arange", backend.length(flat)), shape))
        return backend.apply("reshape", backend.set_item(flat, positions, contents), shape)

    if backend.is_immutable(array) and aliases.has_axes(view):
        aliases.set_view(view, View(array, take, put, None, in_numpy))


def unwritten(before: Any, result: Any, after: Any) -> Any:
    """The result of a call, with what a variable that is also an earlier operand held before the call and after."""
    if before is not after and array_backend(before) and aliases.has_origins(before) and array_backend(after):
        if aliases.origins(before) == aliases.origins(after):
            raise refusal(
                "This call writes into an array that is also an earlier operand of the same expression",
                "Make the call in a statement of its own.",
            )
    return result


def with_numpy_aliasing(function: Any, name: str, receiver: object) -> Any:
    """A stand-in for a function of a framework whose arrays are immutable, or for such an array's bound method.

    Anything else is returned as it is.
    """
    if not name or name[0] == "_" or name in _AS_THEY_ARE:
        return function
    if backend := array_backend(receiver):
        if not backend.immutable_arrays:
            return function
        if name in _SAME_DTYPE or name in _SAME_DTYPE_METHODS:
            return _aliasing(function, [receiver])
        return _viewing_method(backend, receiver, name) if name in _VIEWS else _copying(function, [receiver])
    if receiver is not None or type(function) is type:
        return function
    try:  # Not `getattr`, which may run the user's code.
        module = (type if issubclass(type(function), type) else object).__getattribute__(function, "__module__")
    except AttributeError:
        return function
    package = module.partition(".")[0] if type(module) is str else ""
    for backend in active_backends():
        if backend.framework == package and backend.immutable_arrays:
            if name == "einsum":
                return _einsum(function)
            if name == "diag":
                return _diag(function)
            if name in _SAME_DTYPE:
                return _aliasing(function, [])
            if name in ("real", "imag"):
                return _taking_component(function, name)
            if "tree" in str(module):  # A function over trees hands on the leaves that it is given.
                return function
            if name in _VIEWS:
                return _viewing(function, name)
            return _copying(function, [], in_lists=name in getattr(sys.modules.get("numpy"), "__dict__", ()))
    return function


def _copying(function: Function, receivers: list[object], in_lists: bool = False) -> Function:
    """With nothing to compute, a framework may return the argument itself where NumPy makes a new array."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        sources = [*receivers, *arguments, *keywords.values()]
        if keywords.get("copy") is False:
            return _as_alias(result, sources)
        for source in arguments[:1]:
            if type(source) is list or type(source) is tuple:
                sources += source[:1]
        if in_lists and (type(result) is list or type(result) is tuple):
            return type(result)(distinct(part, sources) for part in result)
        for source in sources:
            if source is result:
                # A function over functions hands on what they return.
                return result if arguments and callable(arguments[0]) else distinct(result, sources)
        return result

    return call


def _aliasing(function: Function, receivers: list[object]) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        result, sources = function(*arguments, **keywords), [*receivers, *arguments]
        return distinct(result, sources) if keywords.get("copy") is True else _as_alias(result, sources)

    return call


def _as_alias(result: Any, sources: list[Any]) -> Any:
    """NumPy would have returned the first of `sources`, if that has the result's type."""
    array: Any = sources[0] if sources else None
    if result is not array and (backend := array_backend(array)) and backend.is_array(result):
        if backend.is_immutable(array) and aliases.has_axes(array) and result.dtype == array.dtype:
            if backend.same_shape(backend.type_of(result).shape, backend.type_of(array).shape):
                of, copy = backend.type_of(result), functools.partial(backend.apply, "copy")
                view = View(array, lambda base: copy(backend.cast(base, of)), lambda _, contents: copy(contents))
                aliases.set_view(result, view)
    return result


def component(backend: Backend, array: Any, name: str, take: Rearrange) -> Any:
    """The `real` or the `imag` part of an array, which `take` gives."""
    part = take(array)
    if backend.type_of(array).kind != "complex":
        return _as_alias(part, [array]) if name == "real" else part

    def put(base: Any, contents: Any) -> Any:
        real, imaginary = (contents, base.imag) if name == "real" else (base.real, contents)
        return backend.cast(real + imaginary * 1j, backend.type_of(base))

    if backend.is_immutable(array) and aliases.has_axes(array) and hasattr(array, name):
        aliases.set_view(part, View(array, take, put))
    return part


def _taking_component(function: Function, name: str) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and (backend := array_backend(arguments[0])):
            return component(backend, arguments[0], name, function)
        return function(*arguments, **keywords)

    return call


def distinct(result: Any, sources: list[object]) -> Any:
    """`result`, or a copy if it is one of `sources`."""
    if any(result is source for source in sources) and aliases.has_axes(result):
        if (backend := array_backend(result)) and backend.is_immutable(result):
            return backend.apply("copy", result)
    return result


def _viewing(function: Function, name: str) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not (arguments and (backend := array_backend(arguments[0]))):
            return function(*arguments, **keywords)
        array, *rest = arguments
        if name.startswith("atleast") and rest:
            return [call(each) for each in arguments]

        def take(base: Any) -> Any:
            return function(base, *rest, **keywords)

        def in_numpy(base: Any) -> Any:
            # TensorFlow has other names for the same arguments.
            axes = {"axes" if key == "perm" else key: value for key, value in keywords.items() if key != "name"}
            return getattr(sys.modules["numpy"], name)(base, *rest, **axes)

        has_order = "order" in keywords or len(rest) > (name == "reshape")
        return _view(backend, array, name, take, in_numpy, keywords, has_order)

    return call


def _viewing_method(backend: Backend, array: Any, name: str) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        take = operator.methodcaller(name, *arguments, **keywords)
        has_order = "order" in keywords or (name == "ravel" and bool(arguments))
        return _view(backend, array, name, take, take, keywords, has_order)

    return call


def _view(
    backend: Backend,
    array: Any,
    name: str,
    take: Rearrange,
    in_numpy: Rearrange,
    keywords: dict[str, Any],
    has_order: bool,
) -> Any:
    if name in ("ravel", "reshape") and (keywords.get("copy") is True or layouts.is_copy(array, in_numpy, has_order)):
        return distinct(take(array), [array])
    return rearranged(backend, array, take, in_numpy)


def _einsum(function: Function) -> Function:
    """Of one operand, and with nothing to sum, it is a view."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and type(spec := arguments[0]) is str and (backend := array_backend(arguments[1])):
            inputs, arrow, output = spec.replace(" ", "").replace(".", "").partition("->")
            if set(inputs) == set(output) if arrow else len(set(inputs)) == len(inputs):
                in_numpy = functools.partial(sys.modules["numpy"].einsum, spec)
                return rearranged(backend, arguments[1], functools.partial(function, spec, **keywords), in_numpy)
        return _copying(function, [])(*arguments, **keywords)

    return call


def _diag(function: Function) -> Function:
    """The diagonal of a matrix is a view. A matrix that is built from a diagonal is not."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        if arguments and (backend := array_backend(arguments[0])) and len(backend.type_of(result).shape) == 1:
            return _viewing(function, "diag")(*arguments, **keywords)
        return result

    return call


def flatten(method: Function, array: object) -> Function:
    """A framework may have one method under both names, but in NumPy this one always copies and `ravel` need not."""
    return _copying(method, [array])
