"""Indexing a Python container by a traced value."""

from __future__ import annotations

import functools
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators.arithmetic import number
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.logic import truth
from autograph_lite.runtime.staging import checks, mismatches, provenance
from autograph_lite.runtime.staging.merging import inherit, select
from autograph_lite.runtime.staging.regions import state
from autograph_lite.runtime.staging.trees import backend_within, is_numeric

_LONGEST = 4096  # Each element costs the graph an operation, unless all are plain numbers.


class ContainerItems:
    """Stands for a list, tuple, range, string or dict in ``container[index]``."""

    __slots__ = ("_container",)

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, index: Any) -> Any:
        container = self._container
        if not (backend := _tracing(index)):
            return container[index]
        if isinstance(container, dict):
            return look_up(backend, container, index)
        return _element(backend, list(container), _position(backend, container, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        container = self._container
        if not (backend := _tracing(index)) or not isinstance(container, (list, dict)):
            _note_change(container)
            container[index] = value
            return
        if isinstance(container, dict):
            matches = _matches(container, index)
            _check_found(backend, matches, KeyError("a graph cannot add a traced key to a dict"))
        else:
            position = _position(backend, container, index)
            matches = {key: position == key for key in range(_limited(len(container)))}
        updates = {key: select(backend, hit, value, container[key], "the item") for key, hit in matches.items()}
        for key, new in updates.items():
            container[key] = new

    def __delitem__(self, index: Any) -> None:
        if _tracing(index):
            raise refusal("An item is deleted at a traced position", "Keep an array of flags that marks it as gone.")
        _note_change(self._container)
        del self._container[index]


def _note_change(container: Any) -> None:
    if state.regions:
        state.blame[id(container)] = user_location()


def _tracing(index: Any) -> Backend | None:
    if type(index) is int or type(index) is str:
        return None
    if type(index) is slice:
        if backend_within(index.start, index.stop, index.step):
            raise refusal("A Python sequence is sliced at a traced position", "Make it an array first.")
        return None
    return backend_within(index) if type(index) is tuple else tracer_backend(index)


def _limited(size: int) -> int:
    if size > _LONGEST:
        raise refusal(f"A container of more than {_LONGEST} items is indexed by a traced value", "Make it an array.")
    return size


def _position(backend: Backend, container: Any, index: Any) -> Any:
    name, size = type(container).__name__, len(container)
    of = backend.type_of(index) if backend.is_traced(index) else None
    if of is None or of.shape or of.kind not in ("int", "bool"):
        raise TypeError(
            f"{name} indices must be integers or slices, not {mismatches.describe_type(of) if of else 'tuple'}"
        )
    if not size:
        raise IndexError(f"{name} index out of range")
    if of.kind == "bool":
        index = backend.apply("where", index, 1, 0)
    checks.fail_if(backend, (index < -size) | (index >= size), IndexError(f"{name} index out of range"))
    return backend.apply("where", index < 0, index + size, index)


def _element(backend: Backend, items: list[Any], position: Any) -> Any:
    """The item at a position that is in range. Items of one structure are indexed part by part."""
    first = items[0]
    if all(item is first for item in items):
        return first
    if all(map(is_numeric, items)):
        return _number(backend, items, position)
    if type(first) is tuple and all(type(item) is tuple and len(item) == len(first) for item in items):
        return tuple(_element(backend, list(column), position) for column in zip(*items, strict=True))
    _limited(len(items))
    value = items[-1]
    for key in reversed(range(len(items) - 1)):
        value = select(backend, position == key, items[key], value, "the item at a traced index")
    return value


def _number(backend: Backend, items: list[Any], position: Any) -> Any:
    kinds = {type(item): item for item in items}
    is_plain = kinds.keys() <= {bool, int, float}
    samples = list(kinds.values()) if is_plain else items[: _limited(len(items))]
    types = [mismatches.type_of(backend, item, "an item") for item in samples]
    when = ("at one index", "at another")
    of = functools.reduce(lambda a, b: mismatches.common_type(backend, a, b, "the item", when), types)
    table = (
        backend.apply("asarray", items)
        if is_plain
        else backend.apply("stack", [mismatches.cast(backend, i, of) for i in items])
    )
    value = backend.get_item(table, position)
    value = backend.cast(value, of._replace(extra=backend.type_of(value).extra))
    inherit(backend, value, of, samples)
    if of.shape:
        arrays = [item for item in items if provenance.has_axes(item)]
        provenance.set_origins(value, frozenset().union(*map(provenance.origins, arrays)))
    return value


def _matches(table: dict[Any, Any], key: Any) -> dict[Any, Any]:
    _limited(len(table))
    hits = {known: truth(compare(number(key), "in", (known,))) for known in table}
    return {known: hit for known, hit in hits.items() if hit is not False}


def _check_found(backend: Backend, matches: dict[Any, Any], error: Exception) -> None:
    found = functools.reduce(lambda a, b: backend.apply("logical_or", a, b), matches.values(), False)
    checks.fail_if(backend, backend.apply("logical_not", found) if matches else True, error)


def look_up(backend: Backend, table: dict[Any, Any], key: Any, *default: Any) -> Any:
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
