"""Attaching data to an array. A framework's tracers admit no attributes, and a wrapper would break library calls."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class SideTable(Generic[T]):
    """A weak dictionary by identity, since arrays compare element by element and cannot be hashed."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[T, weakref.ref[object]]] = {}

    def get(self, array: object) -> T | None:
        entry = self._entries.get(id(array))
        return entry[0] if entry else None

    def has_any(self, arrays: Iterable[object]) -> bool:
        return bool(self._entries) and not self._entries.keys().isdisjoint(map(id, arrays))

    def set(self, array: object, data: T) -> None:
        """Does nothing for an object that cannot be weakly referenced, such as a Python number."""
        key, entries = id(array), self._entries
        if type(array).__weakrefoffset__:
            entries[key] = data, weakref.ref(array, lambda _: entries.pop(key, None))
