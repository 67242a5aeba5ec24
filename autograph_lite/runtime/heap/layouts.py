"""How NumPy would have laid an array out in memory, which decides whether `reshape` and `ravel` give views.

NumPy itself is asked, on a stand-in of one byte for each element that is never filled in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.values.aliases import Extent, is_numpy, view_of
from autograph_lite.runtime.values.side_table import SideTable

_stand_ins: SideTable[Any] = SideTable()  # For the roots that are not in the order of C, and for arrays of no axes.
_asked = [0]
# NumPy does not take these arguments, or a size is known only when the graph runs.
_UNKNOWN = (AttributeError, IndexError, KeyError, MemoryError, TypeError, ValueError)


def extent_of(index: object) -> Extent | None:
    """A range of one axis outside which `index` selects nothing, if it shows one."""
    for axis, part in enumerate(index if isinstance(index, tuple) else (index,)):
        if type(part) is int and part >= 0:
            return axis, part, part + 1
        if type(part) is not slice:
            break
        start, stop = 0 if part.start is None else part.start, part.stop
        if type(start) is int and type(stop) is int and start >= 0 and stop >= 0 and part.step is None:
            return axis, start, stop
    return None


def concrete_index(index: object) -> tuple[object, ...]:
    """An index that gives a view of the same layout as a basic one, which may have traced integers."""
    return tuple(0 if tracer_backend(part) else part for part in (index if isinstance(index, tuple) else (index,)))


def inherit(successor: object, array: object) -> None:
    """Keep the layout of `array` for a root that takes its place."""
    if is_numpy(array):
        copy_layout(successor, array)
    elif view_of(array) or _stand_ins.get(array) is not None:
        try:
            if not (stand_in := _stand_in(array)).flags.c_contiguous or not stand_in.ndim:
                _stand_ins.set(successor, stand_in)
        except _UNKNOWN:
            pass


def copy_layout(traced: object, array: Any) -> None:
    """Lay `traced` out as this NumPy array is."""
    if not array.flags.c_contiguous or not array.ndim:
        _stand_ins.set(traced, _like(array))


def _like(array: Any) -> Any:
    np, steps = sys.modules["numpy"], [stride // (array.itemsize or 1) for stride in array.strides]
    if array.flags.c_contiguous:
        return np.empty(array.shape, "int8")
    reaches = [step * (size - 1) for step, size in zip(steps, array.shape, strict=True)]
    room = np.empty(sum(map(abs, reaches)) + 1, "int8")
    return np.ndarray(array.shape, "int8", room, -sum(min(reach, 0) for reach in reaches), steps)


def is_boxed_number(value: Any) -> bool:
    """Whether it is known to be an array of no axes, which unlike NumPy's scalars can be changed in place."""
    stand_in = value if is_numpy(value) else _stand_ins.get(value)
    return stand_in is not None and not stand_in.ndim


def times_asked() -> int:
    """It grows whenever a layout may have decided between a view and a copy."""
    return _asked[0]


def is_contiguous(array: object) -> bool:
    _asked[0] += 1
    try:
        return bool(_stand_in(array).flags.c_contiguous)
    except _UNKNOWN:
        return not view_of(array)


def _stand_in(array: Any) -> Any:
    shape, view = tuple(array.shape), view_of(array)
    if not all(type(size) is int for size in shape):
        raise ValueError(shape)
    if is_numpy(array):
        return _like(array)
    if view is None:
        kept = _stand_ins.get(array)
        return sys.modules["numpy"].empty(shape, "int8") if kept is None else kept
    base = _stand_in(view.base)
    try:
        # A window at a traced position has no function of its own, and has the layout of one at the start.
        found = view.in_numpy(base) if view.in_numpy else base[tuple(map(slice, shape))]
        if found.shape == shape:
            return found
    except _UNKNOWN:
        pass
    return sys.modules["numpy"].empty(shape, "int8")


def is_copy(array: object, rearrange: Callable[[Any], Any], has_order: bool) -> bool:
    """Whether NumPy's `reshape` or `ravel`, which `rearrange` calls, would have to copy `array`."""
    _asked[0] += 1
    if not (has_order or view_of(array) or _stand_ins.get(array) is not None):
        return False
    try:
        stand_in = _stand_in(array)
        return not sys.modules["numpy"].may_share_memory(rearrange(stand_in), stand_in)
    except _UNKNOWN:
        return False
