"""The uses of a list that one loop fills and that is then stacked. See the converter of this name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap import views
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging.appended_lists import AppendOnly, StackedRows
from autograph_lite.runtime.values.facts import described

_STACKERS = ("stack", "array", "asarray")
_DEEPEST = 4  # Of comprehensions in comprehensions, as the converter marks them.


def appended_to(items: object) -> Any:
    """The list, as the loop adds to it."""
    if type(items) is AppendOnly:
        items.stays_stacked = True
    return items


def item_for(items: object, item: Any) -> Any:
    """What a comprehension adds to its list in place of `item`, which may be an inner one's."""
    if type(appended_to(items)) is not AppendOnly or type(item) is not list:
        return item
    if len(item) != 1 or type(item[0]) is not StackedRows:
        return unstacked(item)
    items.depth = item[0].depth + 1  # type: ignore[attr-defined]
    return described(item[0].array, item[0].facts)


def unstacked(items: list[Any]) -> list[Any]:
    """The list, with each of its rows."""
    if type(items) is not list or not _block_in(items):
        return items
    return [row for item in items for row in (_views(item) if type(item) is StackedRows else [unstacked(item)])]


def _views(block: StackedRows) -> list[Any]:
    """Its rows. A write into one must reach the stack."""
    rows = block.rows()
    for position, row in enumerate(rows if len(block.array.shape) > 1 and not block.depth else ()):
        views.mark_item(block.backend, row, block.array, position)
    return rows


def counted(items: list[Any]) -> Any:
    """Something as long as the list."""
    if type(items) is not list:
        return items
    return range(sum(item.array.shape[0] if type(item) is StackedRows else 1 for item in items))


def _block_in(items: list[Any], depth: int = _DEEPEST) -> StackedRows | None:
    inner = (_block_in(item, depth - 1) for item in items if depth and type(item) is list)
    return next((item for item in items if type(item) is StackedRows), None) or next(filter(None, inner), None)


def _whole(backend: Backend, items: Any) -> Any:
    if type(items) is not list:
        return items
    parts = [
        item.array if type(item) is StackedRows else backend.apply("stack", [_whole(backend, item)]) for item in items
    ]
    return parts[0] if len(parts) == 1 else backend.apply("concatenate", parts)


def stacking(function: Any, backwards: bool = False) -> Callable[..., Any]:
    """A stand-in for `function`, whose first argument is the list."""

    def call(items: list[Any], /, *rest: Any, **keywords: Any) -> Any:
        block = _block_in(items) if type(items) is list else None
        name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
        is_stacker = block and name in _STACKERS and module.partition(".")[0] == block.backend.framework
        if not (block and (is_stacker or (not (rest or keywords) and _reduces(function, items)))):
            rows = unstacked(items)
            return converted(function)(rows[::-1] if backwards else rows, *rest, **keywords)
        apply, whole = block.backend.apply, _whole(block.backend, items)
        whole = apply("flip", whole, 0) if backwards else whole
        if name != "stack":
            return converted(function)(whole, *rest, **keywords)
        if set(keywords) - {"axis", "dim"} or len(rest) > 1:
            return function(apply("unstack", whole), *rest, **keywords)
        return apply("moveaxis", whole, 0, (*rest, *keywords.values(), 0)[0])

    return call


def _reduces(function: object, items: list[Any]) -> bool:
    """Whether this builtin gives the same for the stack. A Python integer in an array would not stay exact."""
    block = items[0]
    if (
        len(items) != 1
        or type(block) is not StackedRows
        or block.depth
        or block.facts.range
        or block.facts.broadcast_at
    ):
        return False
    of = block.backend.type_of(block.array)
    is_scalar = len(of.shape) == 1 and any(function is builtin for builtin in (all, any, max, min))
    return is_scalar or (function is sum and of.kind == "float")
