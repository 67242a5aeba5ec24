"""The attributes and methods of a traced array that the program takes for NumPy's."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend
from autograph_lite.runtime.context import staged_region
from autograph_lite.runtime.heap.layouts import is_boxed_number
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.library import numbers
from autograph_lite.runtime.library.numpy import table
from autograph_lite.runtime.library.numpy.derived import call
from autograph_lite.runtime.operators import sizes
from autograph_lite.runtime.operators.indexing.dispatch import AS_NUMPY, items
from autograph_lite.runtime.sized.padded import Padded
from autograph_lite.runtime.values.aliases import root_of
from autograph_lite.runtime.values.promotion import dtype_of_array, numpy
from autograph_lite.runtime.values.stand_ins import Reachable, takes_stand_ins


def _shape(array: Any) -> tuple[Any, ...]:
    backend = array_backend(array)
    return tuple(sizes.attribute(backend, array, "shape") if backend else array.shape)


def _together(numbers: tuple[Any, ...]) -> Any:
    """``reshape(2, 3)`` is ``reshape((2, 3))``."""
    return numbers if len(numbers) > 1 or not numbers or type(numbers[0]) is int else numbers[0]


def _sort(array: Any, axis: int = -1, kind: object = None) -> None:
    items(array)[...] = call("sort", array, axis)


def _astype(array: Any, dtype: Any, copy: bool = True, **_: Any) -> Any:
    converted_array = call("array", array, dtype, copy=copy or None)
    return converted_array if array.ndim or is_boxed_number(array) else items(converted_array)[()]


def _flat(array: Any) -> Any:
    if array.ndim > 1 and root_of(array) is not array:
        raise refusal("`flat` is taken of a traced view", "Use ravel(), or index each axis.")
    return call("ravel", array)


def _item(array: Any, *index: Any) -> Any:
    return numbers.item(items(array if len(index) > 1 else call("ravel", array))[index or 0] if array.ndim else array)


_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "dtype": dtype_of_array,
    "flat": _flat,
    "itemsize": lambda array: dtype_of_array(array).itemsize,
    "mT": functools.partial(call, "matrix_transpose"),
    "nbytes": lambda array: math.prod(_shape(array)) * dtype_of_array(array).itemsize,
    "ndim": lambda array: len(_shape(array)),
    "shape": _shape,
    "size": lambda array: math.prod(_shape(array)),
    "T": functools.partial(call, "transpose"),
    **{name: functools.partial(call, name) for name in ("imag", "real")},
}
_METHODS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(call, name) for name in table.METHODS},
    "astype": _astype,
    "conj": lambda array: call("conjugate", array) if dtype_of_array(array).kind == "c" else array,
    "fill": lambda array, value: items(array).__setitem__(..., value),
    "flatten": lambda array, order="C": call("copy", call("ravel", array, order)),
    "item": _item,
    "reshape": lambda array, *shape, **keywords: call("reshape", array, _together(shape), **keywords),
    "sort": _sort,
    "tolist": numbers.listed,
    "transpose": lambda array, *axes: call("transpose", array, _together(axes) or None),
}
_METHODS["copy"] = lambda array, order="C": _astype(array, None)
_METHODS["conjugate"] = _METHODS["conj"]
_OWN_IF_PADDED = frozenset([*_PROPERTIES, "flatten", "item", "reshape", "tolist", "transpose"])


def _method(array: Any, name: str) -> Callable[..., Any]:
    held = items(array) if array_backend(array) else None  # Its arguments may write into the array.
    return takes_stand_ins(lambda *a, **k: _METHODS[name](held.array if held else array, *a, **k))


class Attributes(Reachable):
    def __init__(self, array: Any) -> None:
        object.__setattr__(self, "array", array)

    def __getattribute__(self, name: str) -> Any:
        array = object.__getattribute__(self, "array")
        if isinstance(array, Padded) and name in _OWN_IF_PADDED:
            return getattr(array, name)
        if name in _PROPERTIES:
            return _PROPERTIES[name](array)
        if name in _METHODS:
            return _method(array, name)
        if not name.startswith("_") and name != "device" and hasattr(numpy().ndarray, name):
            raise refusal(f"`ndarray.{name}` has no counterpart for a traced array", "The manual lists those that do.")
        return getattr(array, name)

    def __setattr__(self, name: str, value: Any) -> None:
        array = object.__getattribute__(self, "array")
        if name == "shape":
            _reshape_in_place(array, value)
        elif name in ("flat", "imag", "real"):
            items(_PROPERTIES[name](array))[...] = value
        else:
            raise refusal(f"A traced array's `{name}` is assigned", "Make a new array.")


def _reshape_in_place(array: Any, shape: Any) -> None:
    """Its holders get a view of that shape, and its other views stay as they are."""
    if isinstance(array, Padded) or ((region := staged_region()) and region.is_old(array)):
        raise refusal("An array's shape is assigned, and depends on a traced value", "Bind the result of reshape().")
    reshaped = call("reshape", array, shape)
    if root_of(reshaped) is not root_of(array):
        raise refusal("An array's shape is assigned, and that would need a copy", "Bind the result of reshape().")
    live_heap().replace({id(array): reshaped})


AS_NUMPY.append(Attributes)
