"""What an array would have been in the Python program: a view, an alias of another array, or a Python number."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# An identity that an array may have, and the choices under which it has it: pairs of a merge and one of its arms.
Origin = tuple[object, frozenset[tuple[object, int]]]
_MOST_ORIGINS = 32


class View(NamedTuple):
    """How an array shares its elements with `base`."""

    base: Any
    take: Callable[[Any], Any]  # The view of a new base.
    put: Callable[[Any, Any], Any]  # The base, with new contents for the view.


class _Record:
    __slots__ = ("origins", "python_types", "reference", "view", "widened")

    def __init__(self, array: Any) -> None:
        key, records = id(array), _records
        self.reference = weakref.ref(array, lambda _: records.pop(key, None))
        self.view: View | None = None
        self.origins: frozenset[Origin] | None = None
        self.python_types: frozenset[type] = frozenset()
        self.widened: Any = None


_records: dict[int, _Record] = {}


def _record(array: Any) -> _Record:
    return _records.get(id(array)) or _records.setdefault(id(array), _Record(array))


def _can_record(array: Any) -> bool:
    return bool(type(array).__weakrefoffset__)


def has_axes(value: Any) -> bool:
    """Whether `value` is an array that is not a scalar. Some frameworks' empty shape is true."""
    return bool(getattr(value, "shape", ()) != ())


def view_of(array: Any) -> View | None:
    record = _records.get(id(array))
    return record.view if record else None


def set_view(array: Any, view: View | None) -> None:
    if _can_record(array) and (view is None or view.base is not array):
        _record(array).view = view


def root_of(array: Any) -> Any:
    while view := view_of(array):
        array = view.base
    return array


def origins(array: Any) -> frozenset[Origin]:
    """The identities that `array` may have. A view has those of its base."""
    root = root_of(array)
    if not _can_record(root):
        return frozenset()
    record = _record(root)
    if record.origins is None:
        record.origins = frozenset([(object(), frozenset())])
    return record.origins


def has_origins(array: Any) -> bool:
    """Whether `array` has ever been merged with another, or written."""
    record = _records.get(id(root_of(array)))
    return record is not None and record.origins is not None


def set_origins(array: Any, possible: Iterable[Origin]) -> None:
    possible = frozenset(possible)
    if len(possible) > _MOST_ORIGINS:
        possible = unconditional(possible)
    if possible and _can_record(array):
        _record(array).origins = possible


def unconditional(possible: Iterable[Origin]) -> frozenset[Origin]:
    return frozenset((identity, frozenset()) for identity, _ in possible)


def chosen(possible: Iterable[Origin], merge: object, arm: int) -> set[Origin]:
    """These origins, as they hold when `merge` takes `arm`."""
    return {(identity, choices | {(merge, arm)}) for identity, choices in possible}


def overlap(first: Iterable[Origin], second: Iterable[Origin]) -> bool:
    """Whether two arrays with these origins are one array on some path."""
    return any(
        identity is other and len(choices | others) == len(dict(choices | others))
        for identity, choices in first
        for other, others in second
    )


def python_types(value: Any) -> frozenset[type]:
    """The kinds of Python number that `value` is, or stands for on some path."""
    if type(value) in (bool, int, float, complex) or issubclass(type(value), (enum.IntEnum, enum.IntFlag)):
        return frozenset([type(value)])
    record = _records.get(id(value))
    return record.python_types if record else frozenset()


def as_python(value: Any, *kinds: type) -> Any:
    """Note that the traced `value` stands for a Python number, and return it. `object` stands for an array."""
    if kinds and _can_record(value):
        _record(value).python_types = frozenset(kinds)
    return value


def widened_at(value: Any) -> Any:
    """The place where `value` became an array although it is a scalar on some path."""
    record = _records.get(id(value))
    return record.widened if record else None


def set_widened(value: Any, location: Any) -> None:
    if _can_record(value):
        _record(value).widened = location
