"""Noticing a write into a NumPy array's memory. A small array is copied, and a large one is made read-only."""

from __future__ import annotations

import operator
import sys
import zlib
from collections.abc import Iterable
from itertools import compress, count, repeat
from typing import Any

from autograph_lite.runtime.heap import untrackable
from autograph_lite.runtime.heap.bulk import of_type, types_of
from autograph_lite.runtime.heap.holders import Route
from autograph_lite.runtime.values.aliases import is_numpy, temporarily_read_only

_LARGEST_COPY = 1 << 22  # Bytes. A change to a larger array cannot be undone, so it is refused.


class Buffers:
    """The NumPy arrays of a snapshot."""

    def __init__(self) -> None:
        self.large: list[tuple[Any, Route]] = []
        self.was_frozen = False
        self._small: list[tuple[Any, Route]] = []
        self._views: list[Any] = []  # Each small array as an exact `ndarray`.
        self._copies: list[bytes] = []
        self._checksums: dict[int, int | None] = {}  # None for an array that has changed unchecked.
        self._frozen: list[Any] = []

    def add(self, arrays: list[tuple[Any, Route]]) -> None:
        ndarray: Any = getattr(sys.modules.get("numpy"), "ndarray", None)
        values = list(map(operator.itemgetter(0), arrays))
        for kind in types_of(values) if ndarray else ():
            if not issubclass(kind, ndarray) or untrackable.kind_of(next(of_type(values, kind))):
                continue
            # A data set may have thousands of arrays, so builtins make each pass over them.
            is_kind = list(map(operator.is_, map(type, values), repeat(kind)))
            pairs, views = list(compress(arrays, is_kind)), list(compress(values, is_kind))
            views = views if kind is ndarray else list(map(_plain, views))
            if max(map(operator.attrgetter("nbytes"), views)) > _LARGEST_COPY:
                self.large += [pair for pair in pairs if pair[0].nbytes > _LARGEST_COPY and pair[0].flags.writeable]
                pairs = [pair for pair in pairs if pair[0].nbytes <= _LARGEST_COPY]
                views = [_plain(array) for array, _ in pairs]
            self._small += pairs
            self._views += views
            self._copies += map(ndarray.tobytes, views)

    def checksum(self) -> None:
        """Start to watch the large arrays by reading them, which leaves them writeable."""
        self.thaw()
        for array, _ in self.large:
            if id(array) not in self._checksums:
                self._checksums[id(array)] = _checksum(array)

    def freeze(self) -> None:
        """Start to watch the large arrays by making them read-only, which takes no time."""
        if not all(_can_thaw(array) for array, _ in self.large):
            self.checksum()
            return
        arrays = [array for array, _ in self.large if id(array) not in self._checksums]
        # A view can be made writeable again only after its base.
        ordered = {id(each): each for each in (*(array.base for array in arrays), *arrays) if is_numpy(each)}
        self._frozen += [each for each in ordered.values() if each.flags.writeable and _can_thaw(each)]
        for array in self._frozen:
            array.flags.writeable, self.was_frozen = False, True
            temporarily_read_only.add(id(array))

    def thaw(self) -> None:
        self._checksums.update((id(array), None) for array in self._frozen if array.flags.writeable)
        for array in self._frozen:
            array.flags.writeable = True
        temporarily_read_only.difference_update(map(id, self._frozen))
        self._frozen = []

    def thaw_views(self, arrays: Iterable[Any]) -> None:
        """A view that was taken of a frozen array is read-only too. That of `broadcast_to` always is."""
        bases = {id(array.base if is_numpy(array.base) else array) for array, _ in self.large}
        for array in arrays:
            if is_numpy(array) and id(array.base) in bases and array.base.flags.writeable and all(array.strides):
                array.flags.writeable = True

    def changed_copies(self) -> list[tuple[Any, Route, bytes]]:
        """The small arrays that have changed, with their old contents. A read-only one changes only with its base."""
        if not self._views:
            return []
        differs = map(operator.ne, map(type(self._views[0]).tobytes, self._views), self._copies)
        changed = [(*self._small[at], self._copies[at]) for at in compress(count(), differs)]
        return [(array, route, then) for array, route, then in changed if array.flags.writeable]

    def changed_large(self) -> list[tuple[Any, Route]]:
        summed = [(array, route) for array, route in self.large if id(array) in self._checksums]
        return [(array, route) for array, route in summed if self._checksums[id(array)] != _checksum(array)]

    def accept(self, array: Any) -> None:
        """Take the present contents of a small array as the ones that it started with."""
        for position, (each, _) in enumerate(self._small):
            if each is array:
                self._copies[position] = self._views[position].tobytes()


def restore(array: Any, contents: bytes) -> None:
    _plain(array)[...] = sys.modules["numpy"].ndarray(array.shape, array.dtype, contents)


def _plain(array: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    return array if type(array) is ndarray else ndarray.view(array, ndarray)


def _checksum(array: Any) -> int:
    return zlib.crc32(_plain(array).ravel(order="K").view("uint8"))


def _can_thaw(array: Any) -> bool:
    """NumPy never gives the flag back to an array over memory that it does not know to be writeable."""
    try:
        if array.flags.writeable:
            array.flags.writeable = True
    except ValueError:
        return False
    return bool(array.flags.writeable)
