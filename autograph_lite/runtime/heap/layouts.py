"""How NumPy would have laid an array out in memory, which decides whether `reshape` and `ravel` give views.

NumPy itself is asked, on a stand-in of one byte for each element that is never filled in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.values.aliases import Extent, view_of
from autograph_lite.runtime.values.side_table import SideTable

_stand_ins: SideTable[Any] = SideTable()  # For the roots that were once views.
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
    if view_of(array) or _stand_ins.get(array) is not None:
        try:
            if not (stand_in := _stand_in(array)).flags.c_contiguous:
                _stand_ins.set(successor, stand_in)
        except _UNKNOWN:
            pass


def _stand_in(array: Any) -> Any:
    shape, view = tuple(array.shape), view_of(array)
    if not all(type(size) is int for size in shape):
        raise ValueError(shape)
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
    if not (has_order or view_of(array) or _stand_ins.get(array) is not None):
        return False
    try:
        stand_in = _stand_in(array)
        return not sys.modules["numpy"].may_share_memory(rearrange(stand_in), stand_in)
    except _UNKNOWN:
        return False
