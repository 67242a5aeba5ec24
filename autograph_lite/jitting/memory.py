"""Getting arrays into a graph and out of it with as few copies as the CPU allows."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

_ALIGNMENT = 64  # XLA reads an array in place only if it starts at a multiple of this.
LARGE = 1 << 15  # The bytes from which a copy costs more than avoiding it.
_MOST_KEPT = 1 << 29
_spare: collections.deque[Any] = collections.deque(maxlen=1)  # Fresh memory takes far longer to fill than this does.


def call_in_place(graph: Callable[..., Any], inputs: Sequence[Any], positions: Sequence[int]) -> Any:
    """Run a graph on inputs of which those at these positions are where XLA can read them without a copy of its own."""
    inputs = list(inputs)
    moved = [at for at in positions if not inputs[at].flags.c_contiguous or inputs[at].ctypes.data % _ALIGNMENT]
    room = _room(sum(inputs[at].nbytes + _ALIGNMENT for at in moved))
    address, offset = room.ctypes.data, 0
    for at in moved:
        array, offset = inputs[at], offset + -(address + offset) % _ALIGNMENT
        inputs[at] = np.ndarray(array.shape, array.dtype, room, offset)
        np.copyto(inputs[at], array)
        offset += array.nbytes
    outputs = jax.block_until_ready(graph(*inputs))
    if room.nbytes <= _MOST_KEPT:
        _spare.append(room)
    return outputs


def _room(size: int) -> Any:
    with contextlib.suppress(IndexError):  # Another thread may be using it.
        if (room := _spare.pop()).nbytes >= size:
            return room
    return np.empty(size, np.uint8)


class _Lent:
    """Keeps a result's memory alive. Nothing else reads it, so the caller may write into it."""

    def __init__(self, view: Any) -> None:
        self._view, described = view, view.__array_interface__
        self.__array_interface__ = {**described, "data": (described["data"][0], False)}


def writeable(output: Any) -> Any:
    """A NumPy array for one result of a graph. XLA gives each its own memory."""
    view = np.asarray(output)
    return np.asarray(_Lent(view)) if view.nbytes >= LARGE else view.copy()
