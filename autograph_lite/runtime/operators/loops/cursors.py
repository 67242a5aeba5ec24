"""Iterators whose position a graph can carry, over those of Python that it cannot."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.runtime.context import Restart, staged_region, state
from autograph_lite.runtime.heap import escapes
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import all_of, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.iterators import TracedIterator, last_item
from autograph_lite.runtime.operators.loops import iterables, stepping
from autograph_lite.runtime.operators.loops.statements import while_stmt
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values.unusable import Invalidated

_END = object()


class _Cursor(TracedIterator):
    """It leaves `iterator` as it is, and counts."""

    def __init__(self, iterator: object) -> None:
        self.backend, self._iterator, self._position = tracing_backend(), iterator, 0

    def advance(self) -> Any:
        return truth(stepping.advance(self._iterator, self._position, self.backend))

    def item(self) -> Any:
        item = stepping.item(self._iterator, self._position, self.backend)
        self._position = binary(self._position, "+", 1)
        return item


class _Native(TracedIterator):
    """Only Python can advance it, so that is refused under a traced condition."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.backend, self._iterator, self._ahead = tracing_backend(), iterator, _END

    def advance(self) -> Any:
        self._ahead = next(self._iterator, _END)
        return self._ahead is not _END

    def item(self) -> Any:
        return self._ahead


class _Indexed(TracedIterator):
    """Over a list or a tuple of any values, which a traced position chooses among."""

    def __init__(self, source: Sequence[Any]) -> None:
        self.backend, self._source, self._position = tracing_backend(), source, 0

    def advance(self) -> Any:
        return truth(compare(self._position, "<", converted(len)(self._source)))

    def item(self) -> Any:
        item = items(self._source)[self._position]
        self._position = binary(self._position, "+", 1)
        return item


def cursor_over(source: Any) -> TracedIterator:
    iterator = iter(iterables.iterable(source))
    if type(source) in (list, tuple) and not iterables.can_step(iterator):
        return _Indexed(source)
    if isinstance(iterator, TracedIterator):
        return iterator
    is_ours = iterator is not source or any(isinstance(part, TracedIterator) for part in iterables.parts_of(iterator))
    return _Cursor(iterator) if is_ours and iterables.can_step(iterator) else _Native(iterator)


class Generated(TracedIterator):
    """The items that ``produce(item, emit)`` makes from those of `source`, which is at most one from each."""

    def __init__(
        self,
        source: object,
        produce: Callable[[Any, Callable[[Any], None]], object],
        wants_more: Callable[[], Any] = lambda: True,
    ) -> None:
        cursor, self.backend = cursor_over(source), tracing_backend()
        ahead: Any  # Like a variable of the user's, it is unbound until there is one.

        def advance() -> Any:
            found = False

            def emit(item: object) -> None:
                nonlocal ahead, found
                ahead, found = item, True

            while_stmt(
                lambda: all_of(wants_more(), cursor.advance),
                lambda: produce(cursor.item(), emit),
                stop=lambda: found,
                results=("found",),
            )
            return found

        self._advance = advance
        self._item: Callable[[], Any] = lambda: ahead

    def advance(self) -> Any:
        return self._advance()

    def item(self) -> Any:
        return last_item(self._item)


def restart_with_cursor(iterator: object) -> BaseException:
    """What to raise where an older iterator is advanced under a traced condition."""
    error = refusal(
        "An iterator from outside is advanced under a traced condition, and a graph cannot hold its position",
        "Put its items in an array beforehand, and index that.",
    )
    is_looped_over = any(
        part is iterator for each in state.readers for part in iterables.parts_of(getattr(each, "iterator", None))
    )
    if is_looped_over or not iterables.can_step(iterator) or escapes.is_visible_outside(iterator):
        return error

    def prepare(closures: Sequence[Any]) -> None:
        heap, own = live_heap(*closures), set(map(id, iterables.parts_of(iterator)))
        if any(
            id(part) in own for other, _, _ in heap.opaque if id(other) not in own for part in gc.get_referents(other)
        ):
            raise error
        used = Invalidated("This iterator has been advanced through another, under a traced condition", "Use that one.")
        heap.replace({**dict.fromkeys(own, used), id(iterator): _Cursor(iterator)})

    return Restart(lambda: bool((region := staged_region()) and region.is_old(iterator)), prepare)
