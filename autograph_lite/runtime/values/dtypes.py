"""The types of values in a graph, and which integers each holds exactly."""

from __future__ import annotations

import enum
import functools
import re
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.context import mixed_frameworks, request_unrolling, state
from autograph_lite.runtime.values.aliases import is_numpy, temporarily_read_only
from autograph_lite.runtime.values.intervals import BOOLEANS, UNLIMITED, Interval

_MANTISSA_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53, "complex64": 24, "complex128": 53}


def dtype_name(of: ArrayType) -> str:
    return str(getattr(of.dtype, "name", of.dtype)).rpartition(".")[2]


def describe_type(of: ArrayType) -> str:
    return f"{dtype_name(of)}[{', '.join(map(str, of.shape))}]"


def may_be_one_element(of: ArrayType) -> bool:
    return all(size is None or size is ... or size == 1 for size in of.shape)


def exact_integers(of: ArrayType) -> Interval:
    """The integers that this type holds without wrapping or rounding. A dtype that names no width has no limit."""
    return BOOLEANS if of.kind == "bool" else _exact_integers(dtype_name(of))


@functools.cache
def _exact_integers(name: str) -> Interval:
    if bits := _MANTISSA_BITS.get(name):
        return Interval(-(1 << bits), 1 << bits)
    if match := re.fullmatch(r"(u?)int(\d+)", name):
        size = 1 << int(match[2])
        return Interval(0, size - 1) if match[1] else Interval(-size // 2, size // 2 - 1)
    return UNLIMITED


def integer_limits(backend: Backend) -> Interval:
    """The Python integers that a graph of this backend can hold."""
    return exact_integers(backend.type_of(0))


def flag_type(backend: Backend, like: ArrayType) -> ArrayType:
    """The type of a boolean that is placed, as on a device, like a scalar of this type."""
    flag = backend.type_of(True)
    return backend.promote(flag, like._replace(kind=flag.kind, dtype=flag.dtype, weak=flag.weak))


def type_of(backend: Backend, value: object, label: str) -> ArrayType:
    owner = array_backend(value)
    if owner and owner is not backend:
        raise mixed_frameworks(backend, owner)
    try:
        return backend.type_of(_without_name(value))
    except OverflowError:
        raise too_large(backend, label, value) from None


def too_large(backend: Backend, label: str, value: object) -> Exception:
    if isinstance(value, int) and value.bit_length() > 256:  # Python may refuse to print it.
        value = f"an integer of {value.bit_length()} bits"
    cause = f"`{label}` must become part of the graph, but {value} is too large for {backend.name}'s integers"
    return refusal(cause, "Use a float, or a dtype that is wide enough.")


def cast(backend: Backend, value: object, to: ArrayType) -> Any:
    return backend.cast(graph_constant(backend, _without_name(value)), to)


def _without_name(value: Any) -> Any:
    """A graph holds a member of an integer enum as its value."""
    return int(value) if issubclass(type(value), enum.Enum) else value


def numpy_range(value: Any) -> Interval | None:
    """The least and the greatest element of a NumPy value of 64-bit integers, which a graph may narrow."""
    is_wide = type(value).__module__ == "numpy" and hasattr(value, "size") and value.dtype.name in ("int64", "uint64")
    return Interval(int(value.min()), int(value.max())) if is_wide and value.size else None


def graph_constant(backend: Backend, value: object) -> Any:
    """What to hand to the backend in place of `value`, if that is NumPy's and the graph is to read it."""
    if span := numpy_range(value):
        if not exact_integers(type_of(backend, value, "a NumPy integer")).covers(span):
            request_unrolling()
            raise too_large(backend, "a NumPy integer", max(span, key=abs))
    return frozen(backend, value)


def frozen(backend: Backend, value: Any) -> Any:
    """A NumPy array as it is now. JAX keeps only a reference, so a later write would change what the graph read."""
    if not (is_numpy(value) and backend.immutable_arrays and type(value).__module__ == "numpy"):
        return value
    is_constant = value.flags.owndata and not value.flags.writeable and id(value) not in temporarily_read_only
    if value.dtype.hasobject or is_constant:
        return value
    # One copy serves while the array stays as it is, so that the graph holds one constant.
    copy = state.frozen_arrays.get(id(value))
    if copy is None or (copy.shape, copy.dtype) != (value.shape, value.dtype) or copy.tobytes() != value.tobytes():
        copy = value.copy()
        if state.depth:
            state.frozen_arrays[id(value)] = copy
    return copy
