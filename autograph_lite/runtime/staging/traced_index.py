"""Choosing one of some Python values by a traced position."""

from __future__ import annotations

import functools
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.staging.merging import inherit, select
from autograph_lite.runtime.values import aliases, mismatches
from autograph_lite.runtime.values.trees import is_numeric

_LONGEST = 4096  # Each element costs the graph an operation, unless all are plain numbers.


def limited(size: int) -> int:
    if size > _LONGEST:
        raise refusal(f"A container of more than {_LONGEST} items is indexed by a traced value", "Make it an array.")
    return size


def element(backend: Backend, items: list[Any], position: Any) -> Any:
    """The item at a position that is in range. Items of one structure are indexed part by part."""
    first = items[0]
    if all(item is first for item in items):
        return first
    if all(map(is_numeric, items)):
        return _number(backend, items, position)
    if type(first) is tuple and all(type(item) is tuple and len(item) == len(first) for item in items):
        return tuple(element(backend, list(column), position) for column in zip(*items, strict=True))
    limited(len(items))
    value = items[-1]
    for key in reversed(range(len(items) - 1)):
        value = select(backend, position == key, items[key], value, "the item at a traced index")
    return value


def _number(backend: Backend, items: list[Any], position: Any) -> Any:
    kinds = {type(item): item for item in items}
    is_plain = kinds.keys() <= {bool, int, float}
    samples = list(kinds.values()) if is_plain else items[: limited(len(items))]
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
        arrays = [item for item in items if aliases.has_axes(item)]
        aliases.set_origins(value, frozenset().union(*map(aliases.origins, arrays)))
    return value
