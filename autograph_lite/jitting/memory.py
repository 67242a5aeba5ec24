"""Getting arrays into a graph and out of it with as few copies as the CPU allows."""

from __future__ import annotations

from typing import Any

import numpy as np

_ALIGNMENT = 64  # XLA reads an array in place only if it starts at a multiple of this.
LARGE = 1 << 15  # The bytes from which a copy costs more than avoiding it.


def aligned(array: Any) -> Any:
    """The array, or a copy that XLA can read in place. XLA's own copy takes four times as long."""
    if array.flags.c_contiguous and not array.ctypes.data % _ALIGNMENT:
        return array
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _ALIGNMENT)
    np.copyto(copy, array)
    return copy


class _Lent:
    """Keeps a result's memory alive. Nothing else reads it, so the caller may write into it."""

    def __init__(self, view: Any) -> None:
        self._view, described = view, view.__array_interface__
        self.__array_interface__ = {**described, "data": (described["data"][0], False)}


def writeable(output: Any) -> Any:
    """A NumPy array for one result of a graph. XLA gives each its own memory."""
    view = np.asarray(output)
    return np.asarray(_Lent(view)) if view.nbytes >= LARGE else view.copy()
