"""What a traced value would have been in the Python program, beyond its type.

Facts are immutable. They are attached when the runtime makes a value, and each operator derives its result's from
its operands'. A value without any is an ordinary array of the framework.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from autograph_lite.errors import Location
from autograph_lite.frameworks.active import symbolic_backend, tracer_backend
from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.runtime.values import intervals
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.dtypes import numpy_range
from autograph_lite.runtime.values.intervals import BOOLEANS, Interval
from autograph_lite.runtime.values.side_table import SideTable

T = TypeVar("T")
PYTHON_NUMBERS: dict[str, type] = {"bool": bool, "int": int, "float": float, "complex": complex}

# An integer as one of several sums. A key is a loop's carried integer at the start of the iteration, or None for zero.
Offsets = Mapping[object, Interval]


class Facts(NamedTuple):
    # The Python types that it has on some path. `object` stands for an array.
    python_types: frozenset[type] = frozenset()
    # Set for an integer that must keep its exact value: Python's own, or one of NumPy's 64 bits.
    # It says nothing of the paths on which the value is an array.
    range: Interval | None = None
    offsets: Offsets = MappingProxyType({})  # Empty unless it is a carried integer plus something.
    bounds: Interval | None = None  # What is known of an array's own integers, which may wrap as the framework's do.
    array_type: ArrayType | None = None  # Its type where it is an array, if that is narrower than Python's integers.
    is_static: bool = False  # Whether it would be concrete if the loops around it were unrolled.
    broadcast_at: Location | None = None  # Where it became an array, although it is a scalar on some path.
    is_zero: bool = False  # Whether it is zero on all the paths where it is a scalar.
    mask_at: Location | None = None  # Where it became numbers, although it is an array of booleans on some path.
    aliased_by: str = ""  # The function that made it an alias of its argument, although NumPy's makes a copy.
    is_numpy: bool = False  # Whether it is a NumPy array, and so refuses an index that is out of range.

    @property
    def is_python(self) -> bool:
        """Whether it is a Python number on every path."""
        return bool(self.python_types) and object not in self.python_types

    @property
    def span(self) -> Interval | None:
        """What holds of its value on every path."""
        return None if object in self.python_types else self.range or self.bounds

    @property
    def sums(self) -> Offsets:
        return self.offsets or ({None: self.range} if self.range else {})


NO_FACTS = Facts()
_facts: SideTable[Facts] = SideTable()
_OF_SIZE = Facts(frozenset([int]), Interval(-(1 << 29), 1 << 29))  # As wide as a loop's counter.
_OF_FLOATS = [Facts(frozenset([float]), is_static=True, is_zero=is_zero) for is_zero in (False, True)]


def facts_of(value: Any) -> Facts:
    kind = type(value)
    if kind is float:
        return _OF_FLOATS[not value]
    if facts := _facts.get(value):
        return facts
    if kind is complex:
        return Facts(frozenset([kind]), is_static=True, is_zero=not value)
    if kind is int or kind is bool or issubclass(kind, (enum.IntEnum, enum.IntFlag)):
        return Facts(frozenset([kind]), intervals.spanning([int(value)]), is_static=True, is_zero=not value)
    if is_numpy(value) and value.ndim:
        return Facts(is_numpy=True)
    if kind.__module__ == "numpy" and hasattr(value, "ndim"):
        return Facts(range=numpy_range(value), is_static=True, is_zero=not value)
    return _OF_SIZE if symbolic_backend(value) else NO_FACTS


def described(value: T, facts: Facts) -> T:
    """Attach `facts` to a value that the runtime has just made, and return it."""
    if facts != NO_FACTS or _facts.get(value):
        _facts.set(value, facts)
    return value


def python_types(value: object) -> frozenset[type]:
    return facts_of(value).python_types


def as_bool(value: T, *operands: object) -> T:
    """Note that `value` stands for the True or False that was computed from `operands`."""
    return described(value, Facts(frozenset([bool]), BOOLEANS, is_static=are_static(*operands)))


def as_int(value: T, span: Interval | None, *operands: object) -> T:
    """The same for an `int`, of which `span` is known."""
    return described(value, Facts(frozenset([int]), span, is_static=are_static(*operands)))


def are_static(*operands: object) -> bool:
    return bool(operands) and all(facts_of(operand).is_static for operand in operands)


def python_kind(value: object) -> type | None:
    """The type of Python number that `value` acts as, if it is one on every path.

    A weakly typed scalar counts, though it has no facts: an argument that was a Python number, or a result of code
    that is not converted.
    """
    types, backend = python_types(value), tracer_backend(value)
    if object in types:
        return None
    if backend is None:
        if symbolic_backend(value):
            return int
        return next((kind for kind in PYTHON_NUMBERS.values() if types and isinstance(value, kind)), None)
    of = backend.type_of(value)
    return PYTHON_NUMBERS.get(of.kind) if types or (of.weak and not of.shape) else None


def joined_offsets(first: Offsets, second: Offsets) -> Offsets:
    return {**first, **{key: span.hull(first.get(key, span)) for key, span in second.items()}}


def shifted_offsets(offsets: Offsets, by: Interval) -> Offsets:
    return {key: intervals.add(span, by) for key, span in offsets.items()}
