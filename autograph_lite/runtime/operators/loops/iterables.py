"""What a `for` loop can run over without Python taking each step."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable
from types import CodeType, GeneratorType
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend, tracing, tracing_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Restart, keep_in_python, staged_region, state
from autograph_lite.runtime.heap import views
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.operators import capacities, integers, symbolic
from autograph_lite.runtime.operators.iterators import (
    PlainRows,
    Rows,
    Streamed,
    TracedIterator,
    TracedRange,
    range_item,
)
from autograph_lite.runtime.operators.special_methods import class_attribute, converted, is_builtin, special_method
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.traced_index import element
from autograph_lite.runtime.values import dtypes, facts, intervals, recipes
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.dtypes import describe_type
from autograph_lite.runtime.values.facts import Facts
from autograph_lite.runtime.values.progressions import progression_of
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import backend_within


def range_(*arguments: Any, **keywords: Any) -> Any:
    arguments = tuple(map(symbolic.traced, arguments))
    backend = backend_within(*(bound for bound in arguments if type(bound) is not int))
    if backend is None or keywords or len(arguments) > 3:
        return range(*arguments, **keywords)
    start, stop, step = ((0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1))[:3]
    start, stop, step = (_integer(backend, bound) for bound in (start, stop, step))
    checks.fail_if(backend, step == 0, ValueError("range() arg 3 must not be zero"))
    return TracedRange(backend, start, stop, step)


def count(*arguments: Any, **keywords: Any) -> Any:
    backend = backend_within(arguments, keywords)
    start, step = (*arguments, keywords.get("start", 0))[0], (*arguments[1:], keywords.get("step", 1))[0]
    if backend is None or any(backend.type_of(each).kind != "int" for each in (start, step)):
        return itertools.count(*arguments, **keywords)
    return TracedRange(backend, _integer(backend, start), None, _integer(backend, step), is_iterator=True)


def _integer(backend: Backend, value: Any) -> Any:
    if not backend.is_traced(value):
        return operator.index(value)
    of = backend.type_of(value := integers.as_position(backend, value))
    if of.kind not in ("int", "bool") or of.shape:
        raise TypeError(f"a traced {describe_type(of)} cannot be interpreted as an integer")
    integer = backend.cast(value, backend.type_of(0)._replace(extra=of.extra))
    return integer if integer is value else recipes.noted(facts.described(integer, facts.facts_of(value)), int, value)


def iterable(value: Any) -> Any:
    """What to iterate over in place of `value`."""
    kind = type(value)
    if kind is tuple or kind is list or kind is range or kind is str:
        return value
    if is_stand_in(value):
        return value.staged_iter()
    if kind is GeneratorType:
        return stepped(value)
    backend = array_backend(value)
    if backend is None:
        if is_numpy(value) and kind.__module__ == "numpy" and is_builtin(kind) and value.ndim and tracing():
            return PlainRows(value, range(len(value)))
        return _streamed(value) or _generated_by(value) or value
    if not (backend.is_immutable(value) or backend.is_traced(value)) or not backend.type_of(value).shape:
        return value
    is_variable = backend.immutable_arrays and not backend.is_immutable(value)
    return Rows(backend, backend.apply("copy", value) if is_variable else value)  # A variable is read once.


def _generated_by(value: object) -> Any:
    """The iterator of an object whose `__iter__` is a generator of the user's."""
    method = class_attribute(type(value), "__iter__") if state.activations else None
    if inspect.isgeneratorfunction(method) and (bound := special_method(value, "__iter__")):
        return stepped(bound())
    return None


def stepped(generator: Any) -> Any:
    """The iterator that a converted generator yields from under a trace, or else the generator."""
    if not (state.activations and _has_step(generator.gi_code)):
        return generator

    def is_old() -> bool:
        return bool((region := staged_region()) and region.is_old(generator))

    if inspect.getgeneratorstate(generator) == inspect.GEN_CREATED:
        if is_old():
            raise Restart(is_old, lambda closures: stepped(generator))
        state.is_priming = True
        next(generator)
    return generator.gi_yieldfrom if isinstance(generator.gi_yieldfrom, TracedIterator) else generator


def _has_step(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if type(each) is CodeType)
    return "generator" in code.co_names and any("suspend" in facts_about(each).names for each in inner)


def can_step(iterator: object) -> bool:
    """Whether a graph loop can take each part of it one item at a time."""
    plain = (part for part in parts_of(iterator) if not isinstance(part, (TracedIterator, *_WRAPPERS)))
    return all(describe(part, tracing_backend()) for part in plain)


def unpacking(value: object, targets: tuple[Any, ...]) -> Any:
    """What to unpack in place of `value`. Each of `targets` is None, `...` for a starred one, or a tuple like this."""
    if type(value) is GeneratorType and isinstance(stepped(value), TracedIterator):
        value = converted(list)(value)
    if is_stand_in(value):
        value = value.staged_unpacked(targets)
    source = iterable(value)
    if not any(type(target) is tuple for target in targets) or type(source) not in (tuple, list, Rows, PlainRows):
        return source
    parts = list(source)
    star = targets.index(...) if ... in targets else len(targets)
    for position, target in enumerate(targets):
        if type(target) is tuple and len(parts) >= len(targets) - (... in targets):
            index = position if position < star else position - len(targets)
            parts[index] = unpacking(parts[index], target)
    return parts


def unpacking_each(values: Any, targets: tuple[Any, ...]) -> Any:
    """The same for the items of a comprehension."""
    return map(functools.partial(unpacking, targets=targets), values) if tracing() else values


def _streamed(value: object) -> Streamed | None:
    if not is_builtin(type(value)):
        for backend in active_backends():
            if stream := backend.stream(value):
                return Streamed(backend, stream)
    return None


def iter_(*arguments: Any, **keywords: Any) -> Any:
    """A dataset's own iterator can be advanced by hand."""
    return (over_rows(iter) if arguments and (array_backend(arguments[0]) or is_stand_in(arguments[0])) else iter)(
        *arguments, **keywords
    )


def over_rows(builtin: Callable[..., Any], count: int | None = 1) -> Callable[..., Any]:
    """A stand-in for a builtin that iterates over its first `count` arguments."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        return builtin(*map(iterable, arguments[:count]), *arguments[count or len(arguments) :], **keywords)

    return call


def reversed_(*arguments: Any, **keywords: Any) -> Any:
    rows: Any = iterable(arguments[0]) if len(arguments) == 1 else None
    if type(rows) is Rows and rows is not arguments[0]:
        return Rows(rows.backend, rows.array, backwards=True)
    if type(rows) is PlainRows and rows is not arguments[0]:
        return PlainRows(rows.source, rows.positions[::-1])
    return reversed(*arguments, **keywords)


class Sequence(NamedTuple):
    """The items that an iterator has left, as a function of their position."""

    length: Any  # An int, a traced integer, or None if there is no end.
    # The item at a position. The second argument maps each of `readers` to its row, where the loop has fetched it.
    item: Callable[[Any, dict[Rows, Any]], Any]
    readers: tuple[Rows | PlainRows | TracedIterator, ...] = ()
    backend: Backend | None = None  # Set if it is over traced values.
    origin: Any = (
        None  # For a range whose bounds come from the indices of outer loops: its start if its step is 1, else 0.
    )
    plain_length: recipes.Recipe | None = None  # Its length, if Python could have found that.


_RANGE_ITERATOR = type(iter(range(0)))
_BACKWARDS: tuple[type, ...] = (reversed, type(reversed([])))
_INDEXING: tuple[type, ...] = (type(iter([])), type(iter(())), *_BACKWARDS)
_WRAPPERS = (enumerate, zip)
SHORT = 16  # A loop of up to this many iterations is unrolled.
SHORT_NEST = 64  # Unless, with the unrolled loops around it, that makes more copies than this.
MOST_UNROLLED = 1024  # A loop that cannot be a graph loop is unrolled up to here.


def may_be_traced(iterator: object) -> bool:
    """Whether the iterator reads a traced value. This is quick where it does not."""
    if type(iterator) is Rows:
        return iterator.backend.is_traced(iterator.array) or iterator.backend.tracing()
    if type(iterator) is enumerate or type(iterator) is zip:
        is_stepped = any(
            isinstance(part, TracedIterator) and not isinstance(part, Streamed) for part in parts_of(iterator)
        )
        return any(map(may_be_traced, iterator.__reduce__()[1])) and (not is_stepped or can_step(iterator))
    if issubclass(type(iterator), TracedIterator):
        return type(length := iterator.remaining()) is not int or length > SHORT  # type: ignore[attr-defined]
    return type(iterator) is TracedRange and iterator.stop is not None


def parts_of(iterator: object) -> list[Any]:
    """The iterator, and those that it draws from."""
    inner = iterator.__reduce__()[1] if type(iterator) is enumerate or type(iterator) is zip else ()
    return [iterator, *(part for each in inner if type(each) is not int for part in parts_of(each))]


def describe(iterator: Any, backend: Backend) -> Sequence | None:
    """What is left of the iterator, without advancing it. None if only Python can run it."""
    kind = type(iterator)
    if kind is Rows:
        return _rows(iterator)
    if issubclass(kind, TracedIterator):
        return _of_known_length(iterator)
    if kind is TracedRange:
        return _traced_range(iterator)
    if kind is _RANGE_ITERATOR:
        _, (span,), taken = iterator.__reduce__()
        span = span[taken:]
        return (
            None if _is_too_wide(span, backend) else _arithmetic(backend, span.start, span.stop, span.step, len(span))
        )
    if kind is itertools.count:
        start, _, step = repr(iterator)[len("count(") : -1].partition(", ")  # Its only public record of them.
        is_whole = all(text.lstrip("-").isdigit() for text in (start, step or "1"))
        return _arithmetic(backend, int(start), None, int(step or 1), None) if is_whole else None
    if kind in _WRAPPERS:
        return _combined(iterator, backend)
    if kind in _INDEXING or kind.__name__ == "iterator":
        _, (source,), *position = iterator.__reduce__()
        if position and (is_numpy(source) or type(source) in (list, tuple)):
            iterator = PlainRows(source, range(len(source))[position[0] :: -1 if kind in _BACKWARDS else 1])
    return _numbers(iterator, backend) if type(iterator) is PlainRows else None


def _of_known_length(iterator: TracedIterator) -> Sequence | None:
    def item(index: object, _: object) -> Any:
        if iterator.is_resized():
            raise refusal("This loop changes the size of the container that it runs over", "Loop over a copy.")
        return iterator.at(index)

    length = iterator.remaining()
    return Sequence(length, item, (iterator,), iterator.backend) if type(length) is int and length > SHORT else None


def most_items(iterator: object) -> int | None:
    """A number of items that the iterator is known not to pass, if that is small enough to prove anything."""
    bounds: list[int | None] = []
    for part in parts_of(iterator):
        if issubclass(type(part), TracedIterator):
            bounds.append(
                None if part.remaining() is None or part.is_resized() else capacities.proved(part.remaining())
            )
        elif type(part) is TracedRange:
            bounds.append(None if part.most() is None else capacities.proved(part.most()))
        elif type(part) is Rows:
            bounds.append(capacities.proved(part.length))
    return min((bound for bound in bounds if bound is not None), default=None)


def has_traced_length(source: object) -> bool:
    def is_traced(part: Any) -> bool:
        if issubclass(type(part), TracedIterator):
            return type(part.remaining()) is not int
        return (type(part) is TracedRange and part.stop is not None) or (
            type(part) is Rows and type(part.length) is not int
        )

    return any(map(is_traced, parts_of(source))) and (type(source) not in _WRAPPERS or may_be_traced(source))


def in_any_order(source: object) -> Any:
    return source.staged_unordered() if is_stand_in(source) else source


def _is_too_wide(span: range, backend: Backend) -> bool:
    """Whether the graph's integers cannot hold the items, or the distance between two."""
    return not dtypes.integer_limits(backend).has(abs(span.start) + abs(span.stop))


def _arithmetic(backend: Backend, start: object, stop: object, step: object, length: object) -> Sequence:
    def item(index: object, _: object) -> Any:
        return range_item(backend, start, stop, step, index)

    return Sequence(length, item)


def _count(*bounds: int) -> int:
    return len(range(*bounds))


def _traced_range(span: TracedRange) -> Sequence:
    sequence = _arithmetic(span.backend, span.start, span.stop, span.step, span.length())._replace(backend=span.backend)
    sequence = sequence._replace(
        plain_length=recipes.derived(_count, span.start, span.stop, span.step) if span.stop is not None else None
    )
    if span.most() is None or not facts.are_static(span.start, span.stop):
        return sequence
    return sequence._replace(origin=span.start if type(span.step) is int and span.step == 1 else 0)


def _rows(reader: Rows) -> Sequence:
    skipped = reader.taken

    def item(index: Any, fetched: dict[Rows, Any]) -> Any:
        position = reader.position(index + skipped if skipped else index)
        if (steps := progression_of(reader.array)) and reader.backend.is_traced(position):
            return facts.described(_step(reader.backend, reader.array, steps, position), Facts(bounds=_span(steps)))
        if reader not in fetched:
            return views.item_of(reader.backend, reader.array, position)
        views.mark_item(reader.backend, fetched[reader], reader.array, position)
        return fetched[reader]

    return Sequence(reader.length - skipped, item, (reader,), reader.backend)


def _step(backend: Backend, array: Any, steps: range, position: Any) -> Any:
    """``array[position]``, where the array holds these integers."""
    return backend.cast(position * steps.step + steps.start, backend.row_type(backend.type_of(array)))


def _span(steps: range) -> intervals.Interval:
    return intervals.spanning((steps[0], steps[-1]))


def _numbers(reader: PlainRows, backend: Backend) -> Sequence | None:
    """A NumPy array, or a list of numbers of one type, can be part of the graph."""
    source, positions, size = reader.source, reader.positions, 0
    if type(source) in (list, tuple):
        size = len(source)
        kinds = {type(source[position]) for position in positions}
        if len(kinds) != 1 or not kinds <= {bool, int, float}:
            return None
    elif is_numpy(source) and source.dtype.kind not in "biufc":
        return None

    def item(index: object, _: object) -> Any:
        """It is read afresh, since the loop may write into the items that it has yet to reach."""
        if type(source) is list and len(reader.source) != size:
            raise refusal("This loop changes the size of the list that it runs over", "Loop over a copy.")
        if type(index) is int:
            return reader.at(positions[index])
        if type(source) in (list, tuple):
            return element(backend, [reader.source[position] for position in positions], index)
        position = range_item(backend, positions.start, positions.stop, positions.step, index)
        if (steps := progression_of(reader.source)) and not _is_too_wide(steps, backend):
            known = Facts(range=dtypes.numpy_range(reader.source), is_static=facts.are_static(position))
            number = facts.described(_step(backend, reader.source, steps, position), known)
            return recipes.noted(number, reader.source.copy().__getitem__, position)
        return reader.at(position, backend)

    return Sequence(len(positions), item, (reader,))


def _combined(iterator: Any, backend: Backend) -> Sequence | None:
    _, inner, *strict = iterator.__reduce__()
    if type(iterator) is enumerate:
        found = [_arithmetic(backend, inner[1], None, 1, None), describe(inner[0], backend)]
    elif len(set(map(id, inner))) == len(inner):
        found = [describe(each, backend) for each in inner]
    else:
        return None
    parts = list(filter(None, found))
    if any(part.plain_length and part.plain_length.is_known() for part in parts):
        raise keep_in_python("its index bounds a `zip` or an `enumerate`")
    lengths = [part.length for part in parts if part.length is not None]
    traced = [length for length in lengths if type(length) is not int]
    if not parts or len(parts) < len(found) or (strict and (traced or len(set(lengths)) > 1)):
        return None
    length = min((length for length in lengths if type(length) is int), default=None)
    for other in traced:
        length = other if length is None else tracer_backend(other).apply("minimum", length, other)  # type: ignore[union-attr]
    readers = tuple(reader for part in parts for reader in part.readers)
    owner = next((part.backend for part in parts if part.backend), None)
    return Sequence(length, lambda index, fetched: tuple(part.item(index, fetched) for part in parts), readers, owner)


def traced_backend(iterator: object) -> Backend | None:
    kinds = (Rows, TracedRange, TracedIterator)
    return next((part.backend for part in parts_of(iterator) if issubclass(type(part), kinds)), None)
