"""State that a graph can never carry: sets, buffers, iterators and random generators. It can only be watched."""

from __future__ import annotations

import array
import gc
import io
import sys
from collections.abc import Callable
from types import FrameType, GeneratorType
from typing import Any, NamedTuple


class Kind(NamedTuple):
    what: str
    remedy: str
    read: Callable[[Any], Any]
    restore: Callable[[Any, Any], Any] | None = None


def is_random_generator(value: Any) -> bool:
    return kind_of(value) in _RANDOM_KINDS


def is_iterator(value: Any) -> bool:
    """Whether `value` is an iterator whose position no attribute shows."""
    return hasattr(type(value), "__next__") and not hasattr(type(value).__next__, "__code__")


def kind_of(value: Any) -> Kind | None:
    kind = type(value)
    if issubclass(kind, set):
        return _SET
    if issubclass(kind, (bytearray, array.array)):
        return _BUFFER
    if issubclass(kind, io.IOBase):
        return _STREAM if issubclass(kind, (io.StringIO, io.BytesIO)) and not value.closed else None
    if (random := sys.modules.get("random")) and issubclass(kind, random.Random):
        return None if issubclass(kind, random.SystemRandom) else _RANDOM
    if (random := sys.modules.get("numpy.random")) and issubclass(kind, (random.Generator, random.RandomState)):
        return _NUMPY_GENERATOR if issubclass(kind, random.Generator) else _NUMPY_RANDOM_STATE
    return _ITERATOR if is_iterator(value) else None


def _position(iterator: Any) -> Any:
    """Something that changes when the iterator advances, unless only an iterator inside it does."""
    if type(iterator) is GeneratorType:
        frame = iterator.gi_frame
        return frame and not iterator.gi_running and (frame.f_lasti, [id(part) for part in inner_parts(iterator)])
    import ctypes

    # Few iterators tell their position, but each keeps it in its own fields, after the object's header.
    return ctypes.string_at(id(iterator) + object.__basicsize__, type(iterator).__basicsize__ - object.__basicsize__)


def inner_parts(iterator: Any) -> list[Any]:
    """What an iterator refers to: its source, or a generator's variables."""
    if type(iterator) is GeneratorType and iterator.gi_running:
        return []
    return [part for part in gc.get_referents(iterator) if type(part) is not FrameType]


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _refill_set(target: set[Any], items: frozenset[Any]) -> None:
    set.clear(target)
    set.update(target, items)


def _refill_buffer(target: Any, items: Any) -> None:
    target[:] = items


_DRAW = "Draw the values before the construct, into an array, and index it"
_RANDOM_REMEDY = f"{_DRAW}; or use the framework's own random numbers."
_SET = Kind("set", "Keep an array of flags, one for each possible member.", frozenset, _refill_set)
_BUFFER = Kind("buffer", "Use one of the framework's arrays.", lambda buffer: buffer[:], _refill_buffer)
_STREAM = Kind("stream", "Use print, or read and write outside the construct.", lambda io: (io.tell(), io.getvalue()))
_ITERATOR = Kind("iterator", f"{_DRAW}.", _position)
_RANDOM = Kind("random generator", _RANDOM_REMEDY, lambda rng: rng.getstate(), lambda rng, old: rng.setstate(old))
_NUMPY_GENERATOR = Kind(
    "random generator",
    _RANDOM_REMEDY,
    lambda rng: _comparable(rng.bit_generator.state),
    lambda rng, old: setattr(rng.bit_generator, "state", old),
)
_NUMPY_RANDOM_STATE = Kind(
    "random generator",
    _RANDOM_REMEDY,
    lambda rng: _comparable(rng.get_state(legacy=False)),
    lambda rng, old: rng.set_state(old),
)
_RANDOM_KINDS = (_RANDOM, _NUMPY_GENERATOR, _NUMPY_RANDOM_STATE)
