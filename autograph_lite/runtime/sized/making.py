"""Calls with ordinary arguments whose results have a traced size."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.sized import padded
from autograph_lite.runtime.sized.functions import RULES, Function
from autograph_lite.runtime.sized.padded import Selection
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.facts import facts_of
from autograph_lite.runtime.values.intervals import Interval

_BY_CONTENTS = ("argwhere", "flatnonzero", "nonzero", "unique", "where")
_BY_SHAPE = ("empty", "full", "ones", "zeros")
NAMES = frozenset((*_BY_CONTENTS, *_BY_SHAPE, "arange", "delete", "eye", "identity", "linspace"))


def made_by(
    backend: Backend, name: str, function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """NotImplemented, unless the size is traced."""
    if not arguments:
        return NotImplemented
    first, *rest = arguments
    if name in _BY_CONTENTS:
        is_traced = not (rest or keywords) and backend.is_traced(first) and padded.rank_of(first) > 0
        return RULES[name](backend, name, function, first) if is_traced else NotImplemented
    if name == "delete":
        is_traced = bool(rest) and backend.is_traced(rest[0]) and keywords.keys() <= {"axis"}
        return RULES[name](backend, name, function, *arguments, **keywords) if is_traced else NotImplemented
    if name == "arange":
        is_traced = len(rest) <= 2 and bool(_are_traced_sizes(backend, arguments))
        return _arange(backend, function, arguments, keywords) if is_traced else NotImplemented
    if name == "linspace":
        is_traced = len(rest) == 2 and not keywords and _are_traced_sizes(backend, rest[1:])
        return (
            _linspace(backend, *arguments) if is_traced and not any(map(padded.rank_of, arguments)) else NotImplemented
        )
    shape = first if type(first) in (tuple, list) else (first,)
    if not _are_traced_sizes(backend, shape) or (name == "full" and any(map(padded.rank_of, rest[:1]))):
        return NotImplemented
    rooms = {axis: _room(backend, size, True) for axis, size in enumerate(shape) if backend.is_traced(size)}
    if name in _BY_SHAPE:
        data = function([rooms[at][0] if at in rooms else size for at, size in enumerate(shape)], *rest, **keywords)
        return padded.made(backend, data, {axis: selection for axis, (_, selection) in rooms.items()})
    if rest or keywords.keys() - {"dtype"}:
        return NotImplemented
    return padded.made(backend, function(rooms[0][0], **keywords), dict.fromkeys((0, 1), rooms[0][1]))


def _are_traced_sizes(backend: Backend, values: Any) -> bool:
    return any(map(backend.is_traced, values)) and all(backend.type_of(each).kind == "int" for each in values)


def positions(backend: Backend, count: Any) -> Any:
    """``arange(count)``"""
    if not backend.is_traced(count):
        return backend.apply("arange", count)
    size, selection = _room(backend, count, False)
    return padded.made(backend, backend.apply("arange", size), {0: selection})


def _arange(backend: Backend, function: Function, bounds: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if type(step) is not int or not step:
        return NotImplemented
    count = stop if len(bounds) == 1 else binary(stop, "-", start) if step > 0 else binary(start, "-", stop)
    if abs(step) > 1:
        count = binary(binary(count, "+", abs(step) - 1), "//", abs(step))
    size, selection = _room(backend, count, False)
    return padded.made(backend, function(size, **keywords) * step + start, {0: selection})


def _linspace(backend: Backend, start: Any, stop: Any, count: Any) -> Any:
    size, selection = _room(backend, count, True)
    share = backend.apply("arange", size) / backend.apply("maximum", count - 1, 1)
    return padded.made(backend, start * (1 - share) + stop * share, {0: selection})


def _room(backend: Backend, size: Any, must_be_natural: bool) -> tuple[int, Selection]:
    known = facts_of(size).span
    if must_be_natural and not (known and known.low >= 0):
        checks.fail_if(backend, size < 0, ValueError("negative dimensions are not allowed"))
    count = capacities.as_size(backend, backend.apply("maximum", size, 0), Interval(0, capacities.span(size).high))
    return capacities.room(backend, count, 1, "this array"), Selection(count=count, source=padded.Source(size))
