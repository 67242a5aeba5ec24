"""The functions of `itertools`, over items whose number is traced."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.runtime.library.reductions import is_bound
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import all_of, any_of, if_exp, if_stmt
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.iterators import TracedIterator
from autograph_lite.runtime.operators.loops import iterables
from autograph_lite.runtime.operators.loops.cursors import Generated, cursor_over
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.stand_ins import takes_stand_ins
from autograph_lite.runtime.values.trees import staging_backend

Emit = Callable[[Any], None]


class _Chain(TracedIterator):
    def __init__(self, first: object, second: object) -> None:
        self.backend, self._first, self._second = tracing_backend(), cursor_over(first), cursor_over(second)
        self._is_in_first: Any = True

    def advance(self) -> Any:
        self._is_in_first = all_of(self._is_in_first, self._first.advance)
        return any_of(self._is_in_first, self._second.advance)

    def item(self) -> Any:
        return if_exp(self._is_in_first, self._first.item, self._second.item)


class _Limited(TracedIterator):
    def __init__(self, source: object, count: Any) -> None:
        self.backend, self._source, self._left = tracing_backend(), cursor_over(source), count

    def advance(self) -> Any:
        return all_of(compare(self._left, ">", 0), self._source.advance)

    def item(self) -> Any:
        self._left = binary(self._left, "-", 1)
        return self._source.item()


@takes_stand_ins
def _chain(*given: object) -> Any:
    sources = list(map(iterables.iterable, given))
    if not any(map(iterables.has_traced_length, sources)):
        return itertools.chain(*sources)
    return functools.reduce(_Chain, sources)


@takes_stand_ins
def _islice(source: Any, *bounds: Any) -> Any:
    source = iterables.iterable(source)
    if not (iterables.has_traced_length(source) or staging_backend(bounds)) or not 1 <= len(bounds) <= 3:
        return itertools.islice(source, *bounds)
    span = slice(*bounds)
    start, step, position = 0 if span.start is None else span.start, 1 if span.step is None else span.step, 0
    for bound, least in (start, 0), (0 if span.stop is None else span.stop, 0), (step, 1):
        error = ValueError("the bounds of islice() must not be negative, and its step must be positive")
        checks.fail_if(tracing_backend(), compare(bound, "<", least), error)
    source = cursor_over(source) if span.stop is None else _Limited(source, converted(max)(start, span.stop))

    def produce(item: object, emit: Emit) -> None:
        nonlocal position
        offset, position = binary(position, "-", start), binary(position, "+", 1)
        if_stmt(all_of(compare(offset, ">=", 0), lambda: compare(offset % step, "==", 0)), lambda: emit(item), None)

    return source if span.start is span.step is None else Generated(source, produce)


@takes_stand_ins
def _pairwise(source: Any, /) -> Any:
    if not iterables.has_traced_length(source := iterables.iterable(source)):
        return itertools.pairwise(source)
    has_begun: Any = False
    last: Any  # Like a variable of the user's, it is unbound until there is one.

    def produce(item: object, emit: Emit) -> None:
        nonlocal has_begun, last
        if_stmt(is_bound(lambda: last) and has_begun, lambda: emit((last, item)), None)
        has_begun, last = True, item

    return Generated(source, produce)


@takes_stand_ins
def _accumulate(iterable: Any, func: Any = None, *, initial: object = None) -> Any:
    source, step = iterables.iterable(iterable), converted(func) if func else lambda a, b: binary(a, "+", b)
    if not iterables.has_traced_length(source):
        return itertools.accumulate(source, step, initial=initial)
    has_begun: Any = False
    total: Any

    def produce(item: object, emit: Emit) -> None:
        nonlocal has_begun, total
        goes_on = is_bound(lambda: total) and has_begun
        has_begun, total = True, if_exp(goes_on, lambda: step(total, item), lambda: item)
        emit(total)

    return Generated(source if initial is None else _Chain([initial], source), produce)


FORMS: dict[Any, Callable[..., Any]] = {
    itertools.accumulate: _accumulate,
    itertools.chain: _chain,
    itertools.islice: _islice,
    itertools.pairwise: _pairwise,
}
