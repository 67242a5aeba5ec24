"""State that a graph can never carry: sets, buffers, iterators, queues and random generators. It is only watched."""

from __future__ import annotations

import array
import contextvars
import gc
import io
import itertools
import sys
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable
from types import FrameType, GeneratorType
from typing import Any, NamedTuple

_LARGEST_COPY = 1 << 22  # Bytes.
_HASH_MODULES = ("_blake2", "_hashlib", "_md5", "_sha1", "_sha2", "_sha256", "_sha3", "_sha512")
_TUPLE_ITERATOR = type(iter(()))
_KEEP_THEIR_ITEMS = (
    itertools.combinations,
    itertools.combinations_with_replacement,
    itertools.pairwise,
    itertools.permutations,
    itertools.product,
    itertools.repeat,
)


class Kind(NamedTuple):
    what: str
    remedy: str
    read: Callable[[Any], object]
    restore: Callable[[Any, Any], object] | None = None
    parts: Callable[[Any], Iterable[object]] = lambda value: ()  # The objects that one holds.


def is_random_generator(value: object) -> bool:
    return _random_kind(type(value)) is not None


def global_generator(module: str) -> object | None:
    """The hidden generator of `random` or `numpy.random`, whose methods are the module's functions."""
    return getattr(getattr(sys.modules.get(module), "random", None), "__self__", None)


def is_global_generator(value: object) -> bool:
    return any(value is global_generator(module) for module in ("random", "numpy.random"))


def weak_target(value: Any) -> object | None:
    """What `value` refers to, if it is a live weak reference or proxy."""
    if issubclass(type(value), weakref.ref):
        return weakref.ref.__call__(value)
    if type(value) is weakref.ProxyType or type(value) is weakref.CallableProxyType:
        try:
            return getattr(value.__reduce_ex__, "__self__", None)  # A proxy hands on every attribute.
        except (AttributeError, ReferenceError):
            pass
    return None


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
    if issubclass(kind, (threading.Event, threading.Semaphore)):
        return _EVENT if issubclass(kind, threading.Event) else _SEMAPHORE
    if kind.__module__ in _HASH_MODULES and hasattr(kind, "digest"):
        return _HASH
    if kind is contextvars.ContextVar:
        return _CONTEXT_VARIABLE
    if issubclass(kind, getattr(sys.modules.get("_queue"), "SimpleQueue", ())):
        return _QUEUE
    if issubclass(kind, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        return _MASKED_ARRAY
    return _random_kind(kind) or (_ITERATOR if is_iterator(value) else None)


def _random_kind(kind: type) -> Kind | None:
    if (random := sys.modules.get("random")) and issubclass(kind, getattr(random, "Random", ())):
        return None if issubclass(kind, random.SystemRandom) else _RANDOM
    if random := sys.modules.get("numpy.random"):
        for name, found in _NUMPY_RANDOM_KINDS.items():
            if issubclass(kind, getattr(random, name, ())):
                return found
    return None


def buffer_kind(value: Any) -> Kind | None:
    """The kind of any other object that exports writeable memory, such as a `memoryview` or a `ctypes` value."""
    try:
        with memoryview(value) as view:
            return None if view.readonly else _MEMORY
    except (BufferError, TypeError, ValueError):
        return None


def _memory(value: Any) -> object:
    try:
        with memoryview(value) as view:
            return zlib.crc32(view) if view.nbytes > _LARGEST_COPY and view.c_contiguous else view.tobytes()
    except ValueError:  # It has been closed.
        return None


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


def fixed_items(iterator: Any) -> tuple[object, ...]:
    """What an iterator may yet give from a tuple or a field of its own, where nothing can be put in its place."""
    kind = type(iterator)
    if kind is _TUPLE_ITERATOR or kind is reversed:
        _, (source,), *position = iterator.__reduce__()
        if position and issubclass(type(source), tuple):
            items = tuple(tuple.__iter__(source))
            return items[: position[0] + 1] if kind is reversed else items[position[0] :]
    return tuple(inner_parts(iterator)) if any(kind is each for each in _KEEP_THEIR_ITEMS) else ()


class _Identical(list[object]):
    """Equal to another that holds the same objects."""

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(a is b for a, b in zip(self, other, strict=True))

    def __ne__(self, other: object) -> bool:
        return not self == other


def _queued(queue: Any) -> list[object]:
    parts = [part for part in gc.get_referents(queue) if part is not type(queue)]
    return list(parts[0]) if sys.version_info < (3, 13) else parts  # Until then, it keeps them in a list.


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return {key: _comparable(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _masked_state(array: Any) -> tuple[bytes, bytes]:
    return array.data.tobytes(), sys.modules["numpy.ma"].getmaskarray(array).tobytes()


def _restore_masked(array: Any, state: tuple[bytes, bytes]) -> None:
    numpy, mask = sys.modules["numpy"], sys.modules["numpy.ma"].getmaskarray(array)
    if not array.dtype.hasobject:
        array.data[...] = numpy.ndarray(array.shape, array.dtype, state[0])
    if mask.tobytes() != state[1]:
        mask[...] = numpy.ndarray(mask.shape, mask.dtype, state[1])


def _refill_set(target: set[Any], items: frozenset[Any]) -> None:
    set.clear(target)
    set.update(target, items)


def _refill_buffer(target: Any, items: Any) -> None:
    target[:] = items


_DRAW = "Draw the values before the construct, into an array, and index it"
_RANDOM_REMEDY = f"{_DRAW}; or use the framework's own random numbers."
_SET = Kind("set", "Keep an array of flags, one for each possible member.", frozenset, _refill_set, list)
_USE_AN_ARRAY = "Use one of the framework's arrays."
_BUFFER = Kind("buffer", _USE_AN_ARRAY, lambda buffer: buffer[:], _refill_buffer)
_STREAM = Kind("stream", "Use print, or read and write outside the construct.", lambda io: (io.tell(), io.getvalue()))
_ITERATOR = Kind("iterator", f"{_DRAW}.", _position, parts=inner_parts)
_MEMORY = Kind("buffer", _USE_AN_ARRAY, _memory)
_MASKED_ARRAY = Kind("masked array", "Keep the values and the mask in two arrays.", _masked_state, _restore_masked)
_USE_A_VARIABLE = "Keep the state in a variable, and act on it outside the traced function."
_HASH = Kind("hash", _USE_A_VARIABLE, lambda it: it.digest() if it.digest_size else it.digest(16))
_EVENT = Kind("event", _USE_A_VARIABLE, threading.Event.is_set, lambda it, was_set: it.set() if was_set else it.clear())
_SEMAPHORE = Kind("semaphore", _USE_A_VARIABLE, lambda semaphore: vars(semaphore)["_value"])
_QUEUE = Kind("queue", _USE_A_VARIABLE, lambda queue: (queue.qsize(), _Identical(_queued(queue))), parts=_queued)
_CONTEXT_VARIABLE = Kind("context variable", "Give it a value beforehand.", lambda it: _Identical([it.get(Kind)]))
# Any other object that is written in C, as far as the collector can tell what it holds.
NATIVE = Kind("object", _USE_A_VARIABLE, lambda value: _Identical(inner_parts(value)), parts=inner_parts)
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
_NUMPY_BIT_GENERATOR = Kind(
    "random generator", _RANDOM_REMEDY, lambda rng: _comparable(rng.state), lambda rng, old: setattr(rng, "state", old)
)
_NUMPY_RANDOM_KINDS = {
    "Generator": _NUMPY_GENERATOR,
    "RandomState": _NUMPY_RANDOM_STATE,
    "BitGenerator": _NUMPY_BIT_GENERATOR,
}
