"""A call's arguments, as the arrays that a graph takes and a key for all the rest."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from autograph_lite.conversion.marks import IMMUTABLE_TYPE

_CONSTANTS = frozenset([int, bool, str, bytes, type(None)])
_BY_IDENTITY = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType, enum.Enum)


class Arguments:
    """`leaves` are traced. `containers` are rebuilt around them, so the originals never hold a traced value."""

    __slots__ = ("_seen", "containers", "key", "leaves")

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.leaves: list[Any] = []
        self.containers: list[Any] = []
        self._seen: dict[int, int] = {}
        self.key = tuple(map(self._key, values))

    def _key(self, value: Any) -> Any:
        kind = type(value)
        if kind in _CONSTANTS:
            return kind, value
        if kind is float or kind is complex or issubclass(kind, np.inexact):
            self.leaves.append(value)
            return kind
        if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return kind, tuple(map(self._key, value))
        if (earlier := self._seen.get(id(value))) is not None:
            return "again", earlier
        if kind is np.ndarray and value.dtype.kind in "biufc":
            self._seen[id(value)] = len(self._seen)
            self.leaves.append(value)
            return kind, value.shape, value.dtype, value.flags.writeable
        if (parts := parts_of(value)) is None:
            return kind, _Constant(value)
        self._seen[id(value)] = len(self._seen)
        self.containers.append(value)
        return kind, tuple(parts), tuple(map(self._key, parts.values()))


class _Constant:
    """Equal to another for the same object, or for an equal one that can be hashed."""

    def __init__(self, value: Any) -> None:
        self.value, self._is_hashed = value, type(value).__hash__ is not None

    def __hash__(self) -> int:
        return hash(self.value) if self._is_hashed else id(self.value)

    def __eq__(self, other: Any) -> bool:
        return bool(self.value is other.value or (self._is_hashed and self.value == other.value))


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The items or the attributes of a mutable container. None for anything else."""
    kind = type(value)
    if kind is list or kind is dict:
        return dict(enumerate(value)) if kind is list else value
    if isinstance(value, _BY_IDENTITY):
        return None
    if hasattr(value, "__dict__") and (kind.__name__ == "SimpleNamespace" or not kind.__flags__ & IMMUTABLE_TYPE):
        return None if isinstance(value, (list, dict, set, tuple, np.ndarray)) else vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def set_parts(container: Any, parts: dict[Any, Any]) -> None:
    if type(container) is list:
        container[:] = parts.values()
    elif type(container) is dict or hasattr(container, "__dict__"):
        own = container if type(container) is dict else vars(container)
        own.clear()
        own.update(parts)
    else:
        for name, part in parts.items():
            object.__setattr__(container, name, part)


def rebuilt(value: Any, leaves: Iterator[Any], made: dict[int, Any]) -> Any:
    """`value` with the next of `leaves` for each of its own. `made` gets what stands for each array and container."""
    kind = type(value)
    if kind is float or kind is complex or issubclass(kind, np.inexact):
        return next(leaves)
    if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return tuple.__new__(kind, [rebuilt(part, leaves, made) for part in value])
    if id(value) in made:
        return made[id(value)]
    if kind is np.ndarray and value.dtype.kind in "biufc":
        return made.setdefault(id(value), next(leaves))
    if kind in _CONSTANTS or (parts := parts_of(value)) is None:
        return value
    container = made[id(value)] = copy.copy(value)
    set_parts(container, {key: rebuilt(part, leaves, made) for key, part in parts.items()})
    return container
