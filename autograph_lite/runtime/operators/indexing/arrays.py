"""Indexing an array in NumPy's manner: with writes, views, traced masks, and windows with a traced start."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import array_writes, views
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.operators.branches import Thunk
from autograph_lite.runtime.operators.indexing import masks
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import View
from autograph_lite.runtime.values.trees import backend_within


class ArrayItems(Reachable):
    """Stands for an array, a framework's or NumPy's, in ``array[index]``."""

    def __init__(self, array: Any, widths: Sequence[Thunk | None] = ()) -> None:
        self.array, self._widths = array, widths
        state.readers.add(self)  # Evaluating the index, or the value, may write into the array.

    def _backend(self, *operands: Any) -> Backend | None:
        if backend := array_backend(self.array):
            return backend
        parts = [_bounds(part) for operand in operands for part in _parts(operand)]
        return backend_within(parts) or next((part.backend for part in parts if type(part) is masks.Masked), None)

    def __getitem__(self, index: Any) -> Any:
        backend, parts = self._backend(index), _parts(index)
        if backend is None:
            return self.array[index]
        if backend.dynamic_shapes:
            return views.item_of(backend, self.array, _checked(index))
        if (position := masks.find_mask(backend, parts)) is not None:
            return masks.read(backend, self.array, parts, position)
        if not _has_window(parts):
            return views.item_of(backend, self.array, _checked(index))
        take, put = self._window(backend, parts)
        window = take(self.array)
        if backend.immutable_arrays:
            aliases.set_view(window, View(self.array, take, put))
        return window

    def __setitem__(self, index: Any, value: Any) -> None:
        backend, parts = self._backend(index, value), _parts(index)
        if backend is None:
            self.array[index] = value
        elif backend.dynamic_shapes:
            array_writes.write(self.array, backend.set_item(self.array, _checked(index), value))
        elif (position := masks.find_mask(backend, parts)) is not None:
            array_writes.write(self.array, masks.written(backend, self.array, parts, position, value))
        elif _has_window(parts):
            array_writes.write(self.array, self._window(backend, parts)[1](self.array, value))
        else:
            array_writes.write(self.array, backend.set_item(self.array, _checked(index), value))

    def __delitem__(self, index: Any) -> None:
        del self.array[index]

    def _window(self, backend: Backend, parts: tuple[Any, ...]) -> tuple[Any, Any]:
        """How to read and to write an index that has traced slices."""
        shape = backend.type_of(self.array).shape
        used = sum(part is not None and part is not Ellipsis for part in parts)
        windows: dict[int, tuple[Any, int]] = {}
        rest, axis = [], 0
        for position, part in enumerate(parts):
            if _has_window((part,)):
                windows[axis] = self._start_and_width(backend, part, position, shape[axis])
                part = slice(None, None, part.step)
            rest.append(part)
            axis += len(shape) - used if part is Ellipsis else part is not None
        inner = _checked(tuple(rest))

        def take(array: Any) -> Any:
            return backend.get_item(backend.get_window(array, windows), inner)

        def put(array: Any, value: Any) -> Any:
            return backend.set_window(
                array, windows, backend.set_item(backend.get_window(array, windows), inner, value)
            )

        return take, put

    def _start_and_width(self, backend: Backend, part: slice, position: int, size: int) -> tuple[Any, int]:
        thunk = self._widths[position] if self._widths else None
        width = thunk() if thunk else None
        if width is None or tracer_backend(width) or tracer_backend(part.step) or (part.step or 1) < 0:
            raise refusal(
                "The size of this slice is traced, but a graph's shapes are fixed",
                "Write a window as x[i : i + k] with a plain k, or keep the whole axis and mask it with where().",
            )
        width = max(operator.index(width), 0)
        start = backend.apply("where", part.start < 0, part.start + size, part.start)
        # Python would cut such a window short, or leave it empty.
        sticks_out = (start < 0) | (start + width > size) | ((part.start < 0) & (part.stop >= 0))
        checks.fail_if(backend, sticks_out, IndexError(f"A window of {width} does not fit in an axis of {size}"))
        return start, min(width, size)


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _bounds(part: Any) -> Any:
    return (part.start, part.stop, part.step) if isinstance(part, slice) else part


def _has_window(parts: tuple[Any, ...]) -> bool:
    return any(isinstance(part, slice) and backend_within(_bounds(part)) for part in parts)


def _checked(index: Any) -> Any:
    for part in _parts(index):
        if (backend := tracer_backend(part)) and (of := backend.type_of(part)).kind == "bool" and not of.shape:
            raise refusal("An array is indexed by a traced boolean scalar", "Use int() of it, or an `if`.")
    return index
