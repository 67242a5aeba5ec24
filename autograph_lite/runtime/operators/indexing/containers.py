"""Indexing a Python container by a traced value."""

from __future__ import annotations

import collections
import functools
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.frameworks.active import tracer_backend, tracing_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import hooks, lasting, merged_containers
from autograph_lite.runtime.operators import integers, symbolic, updates
from autograph_lite.runtime.operators.arithmetic import as_integer
from autograph_lite.runtime.operators.branches import truth
from autograph_lite.runtime.operators.comparisons import compare, is_hashed_by_parts
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, resizing, tables
from autograph_lite.runtime.staging.deferred_text import Text
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.staging.traced_index import element, limited
from autograph_lite.runtime.values import dtypes, facts, recipes
from autograph_lite.runtime.values.aliases import has_axes
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, backend_within, is_numeric

_MOST_SELECTED = 64  # A longer list of numbers becomes a buffer when it is written at a traced position.
_NUMBERS = frozenset([bool, int, float])
_HELD = "in a container that code which is not converted holds"


class ContainerItems:
    """Stands for a list, tuple, range, string or dict in ``container[index]``."""

    __slots__ = ("_container",)

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, index: object) -> Any:
        index = as_key(self._container, index)
        lasting.note_item_read(self._container, index)
        container = resizing.current(self._container)
        if is_stand_in(container):
            return container[index]
        if type(index) is Text and type(container) is dict and (hits := index.matches(container)) is not None:
            return _first_hit(index.staged_backend, container, hits)
        if (result := by_stand_in(_get, container, index)) is not NotImplemented:
            return result
        if not (backend := _tracing(index) or searching_sizes(container, index)):
            _refuse_merged_key(container, index)
            if type(container) is collections.defaultdict and index not in container:
                hooks.before_store(container, index)
            return container[index]
        if state.axes and not (type(container) in (list, tuple, range) and set(map(type, container)) <= _NUMBERS):
            _needs_python(index)
        if type(index) is slice:
            _needs_python(index)
            return _sliced(backend, container, index)
        if type(container) is collections.Counter:
            return look_up(backend, container, index, 0)
        if isinstance(container, dict):
            if adds_key := hasattr(type(container), "__missing__"):
                symbolic.refuse_as_keys([index], container)
            if adds_key and (stand_in := resizing.widen(backend, container, [index])) is not None:
                return stand_in[index]
            state.found_key = container, index
            return look_up(backend, container, index)
        items = list(container)
        tables.require(items.__getitem__, index)
        return recipes.noted(element(backend, items, _position(backend, container, index)), items.__getitem__, index)

    def __setitem__(self, index: object, value: object) -> None:
        index = _as_changed(self._container, index)
        lasting.note_item_store(self._container, index)
        container = resizing.current(self._container)
        if not is_stand_in(container):
            _needs_python(index)
            if by_stand_in(_set, container, index, value) is not NotImplemented:
                return
            container = _for_storing(container, index, value)
        if is_stand_in(container):
            container[index] = value
            return
        hooks.before_store(container, index)
        if not (backend := _tracing(index)) or not isinstance(container, (list, dict)):
            _note_change(container)
            _refuse_merged_key(container, index)
            container[index] = value
            _note_changed(container)
            return
        if isinstance(container, dict):
            matches = _matches(container, index)
            _check_found(backend, matches, KeyError(f"a traced key is added {_HELD}, or whose keys are not numbers"))
        else:
            position = _position(backend, container, index)
            matches = {key: position == key for key in range(limited(len(container)))}
        updates = {key: select(backend, hit, value, container[key], "the item") for key, hit in matches.items()}
        for key, new in updates.items():
            container[key] = new
        _note_changed(container)

    def by_candidates(self, index: object) -> Any:
        return updates.by_candidates(self._container, index)

    def __delitem__(self, index: object) -> None:
        index = _as_changed(self._container, index)
        if by_stand_in(_delete, self._container, index) is not NotImplemented:
            return
        if backend := _tracing(index):
            if (stand_in := resizing.widen(backend, self._container, [index])) is None:
                raise refusal(f"An item is deleted at a traced position, {_HELD}", "Work on a copy of it.")
            del stand_in[index]
            return
        hooks.before_store(self._container, index)
        _note_change(self._container)
        del self._container[index]
        _note_changed(self._container)


def _first_hit(backend: Backend, table: dict[Any, Any], hits: dict[Any, Any]) -> Any:
    _check_found(backend, hits, KeyError("a key that shows a traced integer"))
    return element(backend, [table[key] for key in hits], sum(at * hit for at, hit in enumerate(hits.values())))


def _needs_python(index: object) -> None:
    for part in Tree((index.start, index.stop) if type(index) is slice else index).leaves() if state.axes else ():
        tables.needs_python(part, "its index goes into a Python container")


def _sliced(backend: Backend, container: Any, index: slice) -> Any:
    if type(container) not in (list, tuple):
        raise refusal(f"A {type(container).__name__} is sliced at a traced position", "Make it a list or an array.")
    if not container:
        return container[:]
    part = resizing.stand_in_for(backend, list(container))[index]
    return part if type(container) is list else converted(tuple)(part)


def _for_storing(container: Any, index: Any, value: object) -> Any:
    """The container, or its stand-in if the store may change its size or would cost an operation for each item."""
    if type(index) is slice and (backend := _tracing(index) or (value.staged_backend if is_stand_in(value) else None)):
        if (stand_in := resizing.widen(backend, container)) is None:
            raise refusal(f"A slice of a traced size is assigned, {_HELD}", "Work on a copy of it.")
        return stand_in
    if not (backend := _tracing(index)):
        return container
    if isinstance(container, dict):
        needs_it = not _has_key(container, index)
    else:
        needs_it = len(container) > _MOST_SELECTED and all(
            is_numeric(each) and not has_axes(each) for each in container
        )
    stand_in = resizing.widen(backend, container, [index]) if needs_it else None
    return container if stand_in is None else stand_in


def _has_key(table: dict[Any, Any], key: object) -> bool:
    """Whether a traced key is sure to be there: it has just been looked up, or its range shows it."""
    if state.found_key and state.found_key[0] is table:
        if [*map(id, Tree(state.found_key[1]).leaves())] == [*map(id, Tree(key).leaves())]:
            return True
    span = facts.facts_of(key).span
    if span is None or span.high - span.low >= len(table):
        return False
    return all(each in table for each in range(span.low, span.high + 1))


def _get(container: object, index: object) -> Any:
    return ContainerItems(container)[index]


def _set(container: object, index: object, value: object) -> None:
    ContainerItems(container)[index] = value


def _delete(container: object, index: object) -> None:
    del ContainerItems(container)[index]


def _note_change(container: object) -> None:
    if state.regions:
        state.blame[id(container)] = user_location()


def _refuse_merged_key(container: object, key: object) -> None:
    if state.merged and isinstance(container, dict):
        merged_containers.refuse_search(key, container)


def _note_changed(container: object) -> None:
    if state.merged:
        merged_containers.verify(container)


def as_key(container: Any, index: object) -> Any:
    """A symbolic size is looked up by its value, unless a dict has it as a key."""
    if type(index) is slice:
        return slice(*symbolic.traced((index.start, index.stop, index.step)))
    is_held = symbolic.is_within(index) and isinstance(container, dict) and index in container
    return index if is_held else symbolic.traced(index)


def _as_changed(container: object, index: object) -> Any:
    return symbolic.as_changed_key(container, index) if isinstance(container, dict) else as_key(container, index)


def searching_sizes(container: object, key: object) -> Backend | None:
    """The backend that must look for a key which is not traced, since it may equal a symbolic size in another."""
    return tracing_backend() if isinstance(container, dict) and symbolic.may_coincide([key], container) else None


def _tracing(index: object) -> Backend | None:
    if type(index) is int or type(index) is str:
        return None
    if type(index) is slice:
        return backend_within(index.start, index.stop, index.step)
    return backend_within(index) if is_hashed_by_parts(index) else tracer_backend(index)


def _position(backend: Backend, container: Any, index: Any) -> Any:
    name, size, index = type(container).__name__, len(container), integers.as_position(backend, index)
    of = backend.type_of(index) if backend.is_traced(index) else None
    if of is None or of.shape or of.kind not in ("int", "bool"):
        raise TypeError(f"{name} indices must be integers or slices, not {dtypes.describe_type(of) if of else 'tuple'}")
    if not size:
        raise IndexError(f"{name} index out of range")
    known = facts.facts_of(index)
    if of.kind == "bool":
        index, span = backend.apply("where", index, 1, 0), Interval(0, 1)
    else:
        span = known.span or dtypes.exact_integers(of)
    if not Interval(-size, size - 1).covers(span):
        checks.fail_if(backend, (index < -size) | (index >= size), IndexError(f"{name} index out of range"))
    if span.low >= 0:
        return index
    return facts.described(
        backend.apply("where", index < 0, index + size, index), facts.Facts(is_static=known.is_static)
    )


def _matches(table: dict[Any, Any], key: object) -> dict[Any, Any]:
    limited(len(table))
    hits = {known: truth(compare(as_integer(key), "in", (known,))) for known in table}
    return {known: hit for known, hit in hits.items() if hit is not False}


def _check_found(backend: Backend, matches: dict[Any, Any], error: Exception) -> None:
    found = functools.reduce(lambda a, b: backend.apply("logical_or", a, b), matches.values(), False)
    checks.fail_if(backend, backend.apply("logical_not", found) if matches else True, error)


def look_up(backend: Backend, table: dict[Any, Any], key: object, *default: Any) -> Any:
    """``table[key]``, or ``table.get(key, default)``."""
    matches = _matches(table, key)
    if not default:
        if hasattr(type(table), "__missing__"):
            raise refusal(f"A {type(table).__name__} is indexed by a traced key", "Use an array, or dict.get().")
        _check_found(backend, matches, KeyError("a traced key"))
    value = default[0] if default else table[matches.popitem()[0]]
    for known, hit in matches.items():
        value = select(backend, hit, table[known], value, "the value for a traced key")
    return value
