"""Choosing one of some Python values by a traced position."""

from __future__ import annotations

import functools
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.merging import Merge
from autograph_lite.runtime.values import facts, forms, recipes
from autograph_lite.runtime.values.join import join_arrays
from autograph_lite.runtime.values.mismatches import INDICES, Place
from autograph_lite.runtime.values.trees import Tree

_LONGEST = 4096  # Each element costs the graph an operation, unless all are concrete numbers.
_LABEL = "the item at a traced index"


def limited(size: int) -> int:
    if size > _LONGEST:
        raise refusal(f"A container of more than {_LONGEST} items is indexed by a traced value", "Make it an array.")
    return size


def element(backend: Backend, items: list[Any], position: object) -> Any:
    """The item at a position that is in range. Items of one structure are indexed part by part."""
    first, position = items[0], checks.harmless_index(backend, position)
    if all(item is first for item in items):
        return first
    if type(first) is tuple and all(type(item) is tuple and len(item) == len(first) for item in items):
        return tuple(element(backend, list(column), position) for column in zip(*items, strict=True))
    if {*map(type, items)} <= {bool, int, float} and not (form := _table_form(backend, items)).integer:
        value = backend.get_item(backend.apply("asarray", items), position)
        value = backend.cast(value, form.type._replace(extra=backend.type_of(value).extra))
        facts.described(value, form.facts._replace(is_static=facts.are_static(position)))
        return recipes.noted(value, items.__getitem__, position)
    merge = Merge(backend, position, INDICES)
    merged = merge.add(list(map(Tree, items[: limited(len(items))])), _LABEL)
    results = []
    for column in zip(*map(merge.operands, range(len(items))), strict=True):
        value = backend.get_item(backend.apply("stack", list(column)), position)
        results.append(backend.cast(value, backend.type_of(column[0])._replace(extra=backend.type_of(value).extra)))
    merge.finish(results, dict.fromkeys(range(len(items)), state.known))
    return merge.value(merged)


def _table_form(backend: Backend, numbers: list[Any]) -> forms.Array:
    """The extremes of each type have the same join as all the numbers."""
    by_type = [[number for number in numbers if type(number) is kind] for kind in (bool, int, float)]
    extremes = [forms.array_form(backend, end(group), _LABEL) for group in by_type if group for end in (min, max)]
    place = Place.here(_LABEL, INDICES)
    return functools.reduce(lambda a, b: join_arrays(backend, a, b, place), extremes)
