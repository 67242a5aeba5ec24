"""A call's arguments, as the arrays that a graph takes and a key for all the rest."""

from __future__ import annotations

import array
import collections
import copy
import dataclasses
import enum
import functools
import hashlib
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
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

    def strides(self) -> tuple[Any, ...]:
        return tuple(getattr(leaf, "strides", ()) for leaf in self.leaves)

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
            return kind, value.shape, value.dtype
        if (parts := parts_of(value)) is None:
            return kind, _Constant(value), _contents(value, set())
        self._seen[id(value)] = len(self._seen)
        self.containers.append(value)
        return kind, (*parts, *map(type, parts)), tuple(map(self._key, parts.values()))


class _Constant:
    """Equal to another for the same object, or for an equal one that can be hashed."""

    def __init__(self, value: Any) -> None:
        self.value, self._is_hashed = value, type(value).__hash__ is not None

    def __hash__(self) -> int:
        return hash(self.value) if self._is_hashed else id(self.value)

    def __eq__(self, other: Any) -> bool:
        return bool(self.value is other.value or (self._is_hashed and self.value == other.value))


def _contents(value: Any, seen: set[int]) -> Any:
    """What an argument that is not traced holds now. The graph has that built in, so a change must compile again."""
    kind = type(value)
    if kind in _CONSTANTS or kind is float or kind is complex or isinstance(value, np.generic):
        return kind, repr(value)
    if kind is MethodType:
        return _contents(value.__self__, seen)
    if id(value) in seen or isinstance(value, _BY_IDENTITY):
        return None
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        plain = np.asarray(value)
        own = plain.shape, plain.dtype, hashlib.blake2b(plain.tobytes()).digest()
        parts = [*getattr(value, "__dict__", {}).values(), *(plain.flat if plain.dtype == object else ())]
        return own, *[_contents(part, seen) for part in parts]
    if isinstance(value, (bytearray, array.array)):
        return bytes(value)
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, (list, tuple, set, frozenset, collections.deque)):
        parts = list(value)
    elif kind is functools.partial:
        parts = [value.func, value.args, value.keywords]
    else:
        parts = [] if kind.__flags__ & IMMUTABLE_TYPE else [getattr(value, name, None) for name in _slots(kind)]
    if kind is SimpleNamespace or not kind.__flags__ & IMMUTABLE_TYPE:
        parts += getattr(value, "__dict__", {}).values()
    return tuple(_contents(part, seen) for part in parts)


def _slots(kind: type) -> Iterator[str]:
    for base in kind.__mro__:
        yield from (name for name, member in vars(base).items() if type(member) is MemberDescriptorType)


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
