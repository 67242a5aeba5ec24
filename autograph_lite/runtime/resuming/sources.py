"""What a suspended `for` runs over. It is a value and an index, so that a graph can carry it like any variable."""

from __future__ import annotations

import inspect
from types import GeneratorType
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import array_backend, tracing_backend
from autograph_lite.runtime.context import staged_region
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import all_of
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.iterators import TracedIterator, is_traced_range, range_item
from autograph_lite.runtime.operators.loops.cursors import cursor_over
from autograph_lite.runtime.operators.loops.iterables import stepped
from autograph_lite.runtime.operators.special_methods import converted, is_builtin
from autograph_lite.runtime.resuming.generators import Generator
from autograph_lite.runtime.resuming.nested import Nested
from autograph_lite.runtime.values.aliases import has_axes, is_numpy
from autograph_lite.runtime.values.stand_ins import is_stand_in


class _Range(NamedTuple):
    start: Any
    stop: Any
    step: Any


class _Enumerated(NamedTuple):
    source: Any
    start: Any


class _Zipped(NamedTuple):
    sources: tuple[Any, ...]


def indexed(source: Any, is_call: bool = False) -> Any:
    if is_call and (nested := _as_record(source)) is not source:
        return nested
    if is_stand_in(source) and source.staged_cases():
        return source.staged_split(indexed)
    if type(source) is range or is_traced_range(source):
        return _Range(source.start, source.stop, source.step)
    kind = source.staged_type() if is_stand_in(source) else type(source)
    is_array = has_axes(source) and (array_backend(source) or (is_numpy(source) and is_builtin(type(source))))
    return source if is_array or kind is list or kind is tuple or kind is str else cursor_over(source)


def _as_record(source: Any) -> Any:
    if type(source) is not GeneratorType or inspect.getgeneratorstate(source) != inspect.GEN_CREATED:
        return source
    if (region := staged_region()) and region.is_old(source):
        return source
    return Nested.of(source, found) if type(found := stepped(source)) is Generator else source


def indexed_call(function: Any, are_calls: tuple[bool, ...], *arguments: Any) -> Any:
    """``indexed(function(*arguments))``"""
    if function is enumerate and len(arguments) in (1, 2):
        return _Enumerated(indexed(arguments[0], are_calls[0]), (*arguments, 0)[1])
    if function is zip and arguments:
        return _Zipped(tuple(map(indexed, arguments, are_calls)))
    return indexed(converted(function)(*arguments))


def has_item(source: Any, index: Any) -> Any:
    if is_stand_in(source) and source.staged_type() is None:
        return source.staged_split(lambda each: has_item(each, index))
    if type(source) is _Range:
        start, stop, step = source
        ahead = binary(stop, "-", start) - index * step
        return (
            (ahead > 0 if step > 0 else ahead < 0) if type(step) is int else ((ahead > 0) == (step > 0)) & (ahead != 0)
        )
    if type(source) is _Enumerated:
        return has_item(source.source, index)
    if type(source) is _Zipped:
        return all_of(True, *(lambda each=each: has_item(each, index) for each in source.sources))
    if isinstance(source, (Nested, TracedIterator)):
        return source.advance()
    return compare(index, "<", converted(len)(source))


def item_at(source: Any, index: Any) -> Any:
    if is_stand_in(source) and source.staged_type() is None:
        return source.staged_split(lambda each: item_at(each, index))
    if type(source) is _Range:
        return range_item(tracing_backend(), *source, index)
    if type(source) is _Enumerated:
        return binary(index, "+", source.start), item_at(source.source, index)
    if type(source) is _Zipped:
        return tuple(item_at(each, index) for each in source.sources)
    if type(source) is Nested:
        return source.ahead
    return source.item() if isinstance(source, TracedIterator) else items(source)[index]
