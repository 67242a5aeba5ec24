"""Stepping through an iterator whose end is traced, alone or inside `enumerate` and `zip`."""

from __future__ import annotations

import collections
import functools
import itertools
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import all_of
from autograph_lite.runtime.operators.iterators import Rows, TracedIterator
from autograph_lite.runtime.operators.loops.iterables import Sequence, describe, has_traced_length, parts_of


def advance(iterator: object, position: object, backend: Backend) -> Any:
    """Whether the iterator has an item at this position. Its parts are moved on, as Python would move them."""
    if isinstance(iterator, TracedIterator):
        return iterator.advance()
    if type(iterator) is enumerate:
        return advance(_reduced(iterator)[1][0], position, backend)
    if parts := _zipped(iterator):
        return all_of(True, *(functools.partial(advance, part, position, backend) for part in parts))
    length = _sequence(iterator, backend).length
    return length is None or position < length


def item(iterator: object, position: object, backend: Backend) -> Any:
    """The item that `advance` has just found."""
    if isinstance(iterator, TracedIterator):
        return iterator.item()
    if type(iterator) is enumerate:
        inner, start = _reduced(iterator)[1]
        return binary(position, "+", start) if start else position, item(inner, position, backend)
    if parts := _zipped(iterator):
        return tuple(item(part, position, backend) for part in parts)
    return _sequence(iterator, backend).item(position, {})


def _reduced(iterator: object) -> Any:
    """How `enumerate` or `zip` would be made again, which is its only public record of what it draws from."""
    return iterator.__reduce__()


def _zipped(iterator: object) -> tuple[Any, ...]:
    if type(iterator) is not zip:
        return ()
    _, parts, *strict = _reduced(iterator)
    if strict or len(set(map(id, parts))) < len(parts):
        raise refusal(
            "Items of a traced number are zipped strictly, or with their own iterator",
            "Zip them plainly, or use a dataset's own zip() or batch().",
        )
    return tuple(parts)


def _sequence(iterator: object, backend: Backend) -> Sequence:
    if sequence := describe(iterator, backend):
        return sequence
    raise refusal(
        "Items of a traced number are zipped with items that only Python can make", "Put them in an array beforehand."
    )


def catch_up(iterator: object, count: int) -> None:
    """Advance the plain iterators in it, which the program may go on to use."""
    for part in parts_of(iterator):
        if type(part) is Rows and not has_traced_length(part):
            part.taken += count
        elif not isinstance(part, (TracedIterator, enumerate, zip)) and not has_traced_length(part):
            collections.deque(itertools.islice(part, count), 0)
