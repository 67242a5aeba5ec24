"""A starred part that may have a traced size, as in ``[*path, node]``, ``first, *rest = items`` or ``zip(*rows)``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.containers import mappings, sequences, stored_items
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.library.containers import listed
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import not_
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.loops import iterables
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.forms import Record
from autograph_lite.runtime.values.stand_ins import is_stand_in, narrowed, takes_stand_ins

_SPREAD = "**"


def spread(source: Any) -> Any:
    """``[*source]``"""
    source = source if isinstance(source, sequences.Sequence) else iterables.iterable(source)
    return listed(source) if tracing() and (is_stand_in(source) or iterables.has_traced_length(source)) else [*source]


def gathering(source: Any, before: int, after: int) -> list[Any]:
    """The values of targets of which one is starred, with so many others `before` and `after` it."""
    message = f"not enough values to unpack (expected at least {before + after}"
    if not (tracing() and iterables.has_traced_length(source)):
        (*found,) = source
    else:
        found = listed(source)
    if is_stand_in(found):
        checks.fail_if(
            found.staged_backend, compare(found.staged_len(), "<", before + after), ValueError(f"{message})")
        )
    elif len(found) < before + after:
        raise ValueError(f"{message}, got {len(found)})")
    rest = found[before : -after or None]
    return [*(found[at] for at in range(before)), rest, *(found[at] for at in range(-after, 0))]


def transposing(function: Any) -> Callable[[Any], Any]:
    """What to call with `rows` in place of ``function(*rows)``, where the function is named `zip`."""

    def call(rows: Any) -> Any:
        source = iterables.iterable(rows)
        if function is zip and tracing() and iterables.has_traced_length(source):
            if is_stand_in(source := listed(source)):
                return iter(_columns(source))
        return converted(function)(*source)

    return call


def _columns(rows: Any) -> tuple[Any, ...]:
    form = rows.contents.layout.item
    error = ValueError("zip(*rows) has no rows, and a graph cannot then have no columns. Test for that first.")
    checks.fail_past_limit(rows.staged_backend, not_(rows), error)
    if not (isinstance(form, Record) and isinstance(form.example.value, (tuple, list))):
        raise rows.staged_refusal("is transposed, and its items are not tuples or lists of one length")
    if any(map(stored_items.has_mutable_parts, rows.contents.get(0))):
        merged_containers.note_stored_twice()

    def column(field: int) -> Any:
        return converted(tuple)(rows.mapped(lambda at: rows.contents.get(at)[field]))

    return tuple(map(column, range(len(form.fields))))


def spread_entries(source: Any) -> Any:
    """``{**source}``"""
    if not is_stand_in(source := narrowed(source)):
        return {**source}
    return converted(dict)(source) if isinstance(source, mappings.Mapping) else source.staged_split(spread_entries)


def spreading(function: Any, source: Any) -> Any:
    """What to call in ``function(..., **spread_keywords(source))``."""
    if type(source) is not mappings.Named:
        return function
    state.codes[spreading, id(source)] = source

    @takes_stand_ins
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _SPREAD not in keywords:
            return converted(function)(*arguments, **keywords)
        pairs, at = list(keywords.items()), list(keywords).index(_SPREAD)
        before, after = dict(pairs[:at]), dict(pairs[at + 1 :])
        return source.with_each_set_of_keys(
            lambda entries: converted(function)(*arguments, **before, **entries, **after)
        )

    return call


def spread_keywords(source: Any) -> Any:
    """A dict that has some keys on some paths only goes whole to what `spreading` has put in the callee's place."""
    is_awaited = type(source) is mappings.Named and state.codes.pop((spreading, id(source)), None) is source
    return {_SPREAD: source} if is_awaited else source


def display(name: str, first: Any, *rest: Any) -> Any:
    """A list, a tuple or a dict from its parts, each of which is a list or a dict that nothing else holds."""
    for part in rest:
        if is_stand_in(first) or is_stand_in(part):
            first = binary(first, "|" if name == "dict" else "+", part)
        else:
            symbolic.refuse_coinciding(first, part)
            (first.update if name == "dict" else first.extend)(part)
    if name != "tuple":
        return first
    return converted(tuple)(first) if is_stand_in(first) else tuple(first)
