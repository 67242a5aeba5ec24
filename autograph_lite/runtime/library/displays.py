"""A display with a starred part, as in ``[*path, node]`` or ``{**table, key: value}``, which may have a traced size."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.containers import mappings, sequences
from autograph_lite.runtime.library.containers import listed
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.loops import iterables
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values.stand_ins import is_stand_in, narrowed


def spread(source: Any) -> Any:
    """``[*source]``"""
    source = source if isinstance(source, sequences.Sequence) else iterables.iterable(source)
    return listed(source) if tracing() and (is_stand_in(source) or iterables.has_traced_length(source)) else [*source]


def spread_entries(source: Any) -> Any:
    """``{**source}``"""
    if not is_stand_in(source := narrowed(source)):
        return {**source}
    return converted(dict)(source) if isinstance(source, mappings.Mapping) else source.staged_split(spread_entries)


def display(name: str, first: Any, *rest: Any) -> Any:
    """A list, a tuple or a dict from its parts, each of which is a list or a dict that nothing else holds."""
    for part in rest:
        if is_stand_in(first) or is_stand_in(part):
            first = binary(first, "|" if name == "dict" else "+", part)
        else:
            (first.update if name == "dict" else first.extend)(part)
    if name != "tuple":
        return first
    return converted(tuple)(first) if is_stand_in(first) else tuple(first)
