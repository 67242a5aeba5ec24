"""The runtime's own iterators, which a graph loop can take over."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend, Stream
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import views
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.diagnosis import AlwaysFails
from autograph_lite.runtime.values import aliases, dtypes, facts, intervals, recipes
from autograph_lite.runtime.values.facts import Facts, facts_of
from autograph_lite.runtime.values.intervals import Interval

_INDEX_ROOM = 1 << 16


def _unknown_length() -> Exception:
    return refusal(
        "The number of items here is traced, so they cannot be unpacked or handed to code that is not converted",
        "Use a `for` statement, a comprehension or list().",
    )


def item_of(backend: Backend, array: object, index: object) -> Any:
    """``array[index]``, where `array` may be NumPy's."""
    known = facts_of(array)
    if not known.is_numpy:
        return views.item_of(backend, array, index)
    constant = dtypes.graph_constant(backend, array)
    item = views.item_of(backend, constant, index)
    if state.axes:
        note_recipe(item, constant, index)
    span = known.bounds or dtypes.numpy_range(array)
    if not aliases.has_axes(item):
        static = facts.are_static(*(index if isinstance(index, tuple) else (index,)))
        return facts.described(item, Facts(range=span, is_static=static))
    if view := aliases.view_of(item):
        aliases.set_view(item, view._replace(base=array))
    return item if item is array else facts.described(item, Facts(bounds=span, is_numpy=True))


def note_recipe(item: object, array: object, index: object) -> None:
    """`item` is ``array[index]``, which NumPy would have read if all of these are plain."""
    parts = index if isinstance(index, tuple) else (index,)
    groups = [(part.start, part.stop, part.step) if type(part) is slice else (part,) for part in parts]

    def read(array: Any, *numbers: Any) -> Any:
        given = iter(numbers)
        filled = ([each if each is None or each is ... else next(given) for each in group] for group in groups)
        return array[tuple(slice(*group) if len(group) > 1 else group[0] for group in filled)]

    recipes.noted(item, read, array, *(each for group in groups for each in group if not (each is None or each is ...)))


class Rows(Reachable):
    """An iterator over an array's first axis. As in NumPy, it sees the writes that are made while it runs."""

    def __init__(self, backend: Backend, array: Any, backwards: bool = False) -> None:
        self.backend, self.array, self.backwards = backend, array, backwards
        self.length = backend.length(array)
        self.taken = 0
        state.readers.add(self)

    def position(self, index: object) -> Any:
        return self.length - 1 - index if self.backwards else index

    def __iter__(self) -> Rows:
        return self

    def __next__(self) -> Any:
        if tracer_backend(self.length):
            raise _unknown_length()
        if self.taken >= self.length:
            raise StopIteration
        self.taken += 1
        read = item_of if recipes.recipe_of(self.array) else views.item_of
        return read(self.backend, self.array, self.position(self.taken - 1))


class PlainRows(Reachable):
    """An iterator over a NumPy array or a list. A staged write puts a traced array in the former's place, here too."""

    def __init__(self, source: Any, positions: range) -> None:
        self.source, self.positions = source, positions
        state.readers.add(self)

    def at(self, position: object, backend: Backend | None = None) -> Any:
        backend = backend or array_backend(self.source)
        return item_of(backend, self.source, position) if backend else self.source[position]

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

    def most(self) -> int | None:
        """A number of items that it is known not to pass."""
        first, last = facts_of(self.start).span, facts_of(self.stop).span
        if not (first and last and type(self.step) is int):
            return None
        return max(-((first.low - last.high if self.step > 0 else first.high - last.low) // self.step), 0)

    def item(self, position: object) -> Any:
        return range_item(self.backend, self.start, self.stop, self.step, position)

    def __iter__(self) -> TracedRange:
        if self.is_iterator:
            return self
        return TracedRange(self.backend, self.start, self.stop, self.step, is_iterator=True)

    def __next__(self) -> Any:
        if self.stop is not None:
            raise _unknown_length()
        item, self.start = self.start, self.item(1)
        return item

    def __reversed__(self) -> TracedRange:
        backwards: TracedRange = self[::-1]
        return iter(backwards)

    def __getitem__(self, index: Any) -> Any:
        length = self.length()
        if type(index) is not slice:
            checks.fail_if(self.backend, (index < -length) | (index >= length), IndexError("range index out of range"))
            position = self.backend.apply("where", index < 0, index + length, index)
            return self.item(position)
        if index.start is not None or index.stop is not None or type(index.step) is not int or index.step != -1:
            self._refuse()
        is_unit = type(self.step) is int and abs(self.step) == 1
        if is_unit and recipes.derived(range, self.start, self.stop):
            return TracedRange(self.backend, _less(self.stop, self.step), _less(self.start, self.step), -self.step)
        return TracedRange(self.backend, self.start + (length - 1) * self.step, self.start - self.step, -self.step)

    def _refuse(self, *_: Any) -> NoReturn:
        raise refusal("A range with a traced bound is compared, sliced or handed to a library", "Use its bounds.")

    __bool__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


def _less(bound: Any, step: int) -> Any:
    """``bound - step``, with what is known of a plain bound."""
    if not tracer_backend(bound):
        return bound - step
    span = facts_of(bound).span
    shifted = facts.as_int(bound - step, span and intervals.add(span, Interval(-step, -step)), bound)
    return recipes.noted(shifted, lambda value: value - step, bound)


def range_item(backend: Backend, start: Any, stop: object, step: Any, position: Any) -> Any:
    """``range(start, stop, step)[position]``, for a position that it has. So the item is between the bounds."""
    item = position if type(step) is int and step == 1 else position * step
    item = item if type(start) is int and start == 0 else item + start
    if not backend.is_traced(item):
        return item
    # A bound that is an array is taken for an index too, with room to add a small number.
    limits = dtypes.integer_limits(backend)
    limits = Interval(limits.low + _INDEX_ROOM, limits.high - _INDEX_ROOM)
    first, last, stride, steps = (facts_of(each).span or limits for each in (start, stop, step, position))
    span = intervals.add(first, intervals.multiply(steps, stride))
    if stop is not None:
        before = 1 if stride.high < 0 else -1 if stride.low > 0 else 0  # The stop itself is no item.
        ends = intervals.add(last, Interval(before, before))
        sides = {1: (ends.low, first.high), -1: (first.low, ends.high), 0: first.hull(last)}
        span = span.clipped(intervals.spanning(sides[before]))
    known = Facts(frozenset([int]), span.clipped(limits), is_static=facts.are_static(start, step, position))
    return recipes.noted(facts.described(item, known), lambda a, b, c: a + b * c, start, step, position)


def is_traced_range(value: object) -> bool:
    return type(value) is TracedRange and not value.is_iterator


def last_item(read: Callable[[], Any]) -> Any:
    """``read()``, of a variable that is unbound until there is an item. A path that asks before then is never taken."""
    try:
        return read()
    except NameError as error:
        raise AlwaysFails from error


class TracedIterator(Reachable):
    """An iterator whose end may be traced. Its state is in attributes and cells, which branches and loops merge."""

    backend: Backend

    def advance(self) -> Any:
        """Whether it has another item. Finding that out may change its state."""
        raise NotImplementedError

    def item(self) -> Any:
        """The item that `advance` has just found."""
        raise NotImplementedError

    def remaining(self) -> Any:
        """How many items it has left unless its source is resized. None if that is unknown, and it has no `at`."""
        return None

    def is_resized(self) -> bool:
        return False

    def at(self, index: Any) -> Any:
        """The item that is this far ahead."""
        raise NotImplementedError

    def __iter__(self) -> TracedIterator:
        return self

    def __next__(self) -> Any:
        return self.if_exists(self.advance())

    def if_exists(self, exists: object, result: object = None) -> Any:
        """The item, for Python's own protocol."""
        if exists is False:
            raise StopIteration() if result is None else StopIteration(result)
        if exists is not True:
            raise _unknown_length()
        return self.item()


class Streamed(TracedIterator):
    """An iterator over a framework's dataset."""

    def __init__(self, backend: Backend, stream: Stream) -> None:
        self.backend, self._stream, self._ahead = backend, stream, stream.nothing

    def advance(self) -> Any:
        exists, self._ahead = self._stream.advance(self._ahead)
        return exists

    def item(self) -> Any:
        return self._stream.unpack(self._ahead)
