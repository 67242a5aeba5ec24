"""The runtime's own iterators, which a graph loop can take over."""

from __future__ import annotations

from typing import Any, NoReturn

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend, Stream
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import views
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import facts


def _unknown_length() -> Exception:
    return refusal(
        "The number of items here is traced, so they cannot be listed",
        "Use a `for` statement, or a generator inside sum(), any() or all().",
    )


class Rows(Reachable):
    """An iterator over an array's first axis. As in NumPy, it sees the writes that are made while it runs."""

    def __init__(self, backend: Backend, array: Any, backwards: bool = False) -> None:
        self.backend, self.array, self.backwards = backend, array, backwards
        self.length = backend.length(array)
        self.taken = 0
        state.readers.add(self)

    def position(self, index: Any) -> Any:
        return self.length - 1 - index if self.backwards else index

    def __iter__(self) -> Rows:
        return self

    def __next__(self) -> Any:
        if tracer_backend(self.length):
            raise _unknown_length()
        if self.taken >= self.length:
            raise StopIteration
        self.taken += 1
        return views.item_of(self.backend, self.array, self.position(self.taken - 1))


class PlainRows(Reachable):
    """An iterator over a NumPy array or a list. A staged write puts a traced array in the former's place, here too."""

    def __init__(self, source: Any, positions: range) -> None:
        self.source, self.positions = source, positions
        state.readers.add(self)

    def at(self, position: Any, backend: Backend | None = None) -> Any:
        backend = backend or array_backend(self.source)
        return views.item_of(backend, self.source, position) if backend else self.source[position]

    def __iter__(self) -> PlainRows:
        return self

    def __next__(self) -> Any:
        if not self.positions:
            raise StopIteration
        position, self.positions = self.positions[0], self.positions[1:]
        return self.at(position)


class TracedRange(Reachable):
    """A `range` with a traced bound, or an iterator over one, which only a graph loop can advance.

    With no `stop` it is an `itertools.count`, which Python can advance too.
    """

    def __init__(self, backend: Backend, start: Any, stop: Any, step: Any, *, is_iterator: bool = False) -> None:
        self.backend, self.start, self.stop, self.step, self.is_iterator = backend, start, stop, step, is_iterator

    def length(self) -> Any:
        """The number of items, or something negative if there are none. None if there is no end."""
        if self.stop is None:
            return None
        if type(self.step) is int and self.step == 1:
            return self.stop if type(self.start) is int and self.start == 0 else self.stop - self.start
        return -((self.start - self.stop) // self.step)

    def __iter__(self) -> TracedRange:
        if self.is_iterator:
            return self
        return TracedRange(self.backend, self.start, self.stop, self.step, is_iterator=True)

    def __next__(self) -> Any:
        if self.stop is not None:
            raise _unknown_length()
        item, self.start = self.start, self.start + self.step
        return item

    def __reversed__(self) -> TracedRange:
        backwards: TracedRange = self[::-1]
        return iter(backwards)

    def __getitem__(self, index: Any) -> Any:
        length = self.length()
        if type(index) is not slice:
            checks.fail_if(self.backend, (index < -length) | (index >= length), IndexError("range index out of range"))
            position = self.backend.apply("where", index < 0, index + length, index)
            return facts.as_python(self.start + position * self.step, int)
        if index.start is not None or index.stop is not None or type(index.step) is not int or index.step != -1:
            self._refuse()
        return TracedRange(self.backend, self.start + (length - 1) * self.step, self.start - self.step, -self.step)

    def _refuse(self, *_: Any) -> NoReturn:
        raise refusal("A range with a traced bound is compared, sliced or handed to a library", "Use its bounds.")

    __bool__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


def is_traced_range(value: Any) -> bool:
    return type(value) is TracedRange and not value.is_iterator


class Streamed(Reachable):
    """An iterator over a framework's dataset. Only a graph loop can find its end."""

    def __init__(self, backend: Backend, stream: Stream) -> None:
        self.backend, self._stream, self._ahead = backend, stream, stream.nothing

    def advance(self) -> Any:
        """Draw an item, and say whether there was one."""
        exists, self._ahead = self._stream.advance(self._ahead)
        return exists

    def item(self) -> Any:
        return self._stream.unpack(self._ahead)

    def __iter__(self) -> Streamed:
        return self

    def __next__(self) -> Any:
        raise _unknown_length()
