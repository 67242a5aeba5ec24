"""Indexing by a traced mask, a slice of a traced size or an array of a traced size, and indexing such an array."""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import capacities, integers
from autograph_lite.runtime.operators.indexing.arrays import ArrayItems, axes_of
from autograph_lite.runtime.operators.indexing.masks import comparison_of
from autograph_lite.runtime.sized import padded
from autograph_lite.runtime.sized.padded import Padded, Selection, Source, along
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import promotion
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.side_table import SideTable

_WHOLE = slice(None)
_last_narrowed: SideTable[tuple[object, weakref.ref[Any], weakref.ref[Any]]] = SideTable()


class _Plan(NamedTuple):
    """``data[parts]`` holds the result, with these axes traced."""

    parts: tuple[Any, ...]
    axes: dict[int, Selection]
    is_copy: bool  # Whether NumPy would give a copy.
    gathered: dict[int, Any]  # For each axis of that whose places are taken in another order: those places.
    merged: tuple[int, int] | None  # The first of some axes of that which a mask makes one, and their number.
    backwards: dict[int, Any]  # For those of them that only run backwards: the first place.
    dropping: tuple[Any, ...] | None  # For arrays of a traced size: the index with its padding out of range.
    dropped_axes: tuple[int, ...] = ()  # Those whose padding that index leaves out.


def _is_mask(part: Any) -> bool:
    return padded.rank_of(part) > 0 and "bool" in str(part.dtype)


def _is_advanced(part: object) -> bool:
    return part is not None and type(part) is not slice


def _expanded(backend: Backend, index: object, rank: int) -> list[Any]:
    parts = [
        padded.parts(backend, part)[0] if isinstance(part, list) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    starts = axes_of(tuple(part.staged_data if isinstance(part, Padded) else part for part in parts), rank)
    for at, part in enumerate(parts):
        if part is Ellipsis:
            return [*parts[:at], *[_WHOLE] * ((*starts, rank)[at + 1] - starts[at]), *parts[at + 1 :]]
    return parts


def nonzero(backend: Backend, mask: Any) -> tuple[Any, ...]:
    data, axes = padded.parts(backend, mask)
    for axis in axes:
        data = padded.compacted(backend, data, axes, axis)
    flags = backend.apply("reshape", padded.filled(backend, data != 0, axes, False), (-1,))
    positions = backend.apply("unravel_index", backend.apply("arange", flags.shape[0]), data.shape)
    selection = Selection(mask=flags)
    return tuple(padded.made(backend, each, {0: selection}) for each in positions)


def _plan(backend: Backend, data: Any, own: dict[int, Selection], index: object) -> _Plan:
    parts = _expanded(backend, index, len(data.shape))
    advanced = [at for at, part in enumerate(parts) if _is_advanced(part)]
    arrays = [at for at in advanced if padded.rank_of(parts[at])]
    is_adjacent = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    if len(arrays) == 1 and is_adjacent and _can_select(parts, arrays[0], own):
        arrays = []
    elif any(_is_mask(parts[at]) for at in arrays):
        pieces = (nonzero(backend, part) if _is_advanced(part) and _is_mask(part) else (part,) for part in parts)
        return _plan(backend, data, own, tuple(part for piece in pieces for part in piece))
    rank = max((padded.rank_of(parts[at]) for at in arrays), default=0)
    labels = [range(rank - padded.rank_of(parts[at]), rank) for at in arrays]
    datas, selected = padded.aligned(backend, [parts[at] for at in arrays], labels) if arrays else ([], {})
    for at, each in zip(arrays, datas, strict=True):
        parts[at] = each
    shape = backend.apply("broadcast_shapes", *(each.shape for each in datas))
    used = padded.in_use(backend, shape, selected) if selected else True  # type: ignore[arg-type]

    plan = _Plan((), {}, bool(arrays), {}, None, {}, None)
    plain, dropping, axis, out = [], [], 0, 0 if is_adjacent else rank
    first_advanced = 0
    for at, part in enumerate(parts):
        width = 1
        if part is None:
            out, width = out + 1, 0
        elif type(part) is slice:
            part, out = _sliced(backend, part, data.shape[axis], own.get(axis), out, plan), out + 1
        elif _is_mask(part):
            width = padded.rank_of(part)
            plan.axes[out] = _masked(backend, part, data.shape[axis : axis + width], own.get(axis))
            plan = plan._replace(is_copy=True, merged=(out, width) if width > 1 else None)
            plain += [_WHOLE] * (width - 1)
            part, out = _WHOLE, out + 1
        else:
            part = integers.as_index(backend, part)
            if axis in own:
                part = _place(backend, part, own[axis], data.shape[axis], used)
            elif selected:
                part = _in_use_only(backend, part, used, axis, data)
            if is_adjacent and at == advanced[0]:
                first_advanced, out = out, out + rank
        plain.append(part)
        dropping.append(backend.apply("where", used, part, data.shape[axis]) if selected and at in arrays else part)
        axis += width
    plan.axes.update({out + each - axis: selection for each, selection in own.items() if each >= axis})
    by_index = {first_advanced + label: selection for label, selection in selected.items()}  # type: ignore[operator]
    plan.axes.update(by_index)
    return plan._replace(parts=tuple(plain), dropping=tuple(dropping) if selected else None, dropped_axes=(*by_index,))


def _in_use_only(backend: Backend, positions: Any, used: Any, axis: int, data: Any) -> Any:
    """Positions whose padding is harmless. Those in use must be in range, if the array is NumPy's."""
    if not (promotion.acts_as_numpy(data) and backend.is_traced(positions)):
        return backend.apply("where", used, positions, 0)
    size = data.shape[axis]
    outside = backend.apply("any", ((positions < -size) | (positions >= size)) & used)
    checks.guard(backend, [(outside, IndexError(f"index is out of bounds for axis {axis} with size {size}"), True)])
    return described(padded.gated(backend, used, positions, 0), Facts(bounds=Interval(-size, size - 1)))


def _can_select(parts: list[Any], at: int, own: dict[int, Selection]) -> bool:
    """Whether this part is a mask that can become the selection of its axes, with nothing moved."""
    mask, axis = parts[at], sum(part is not None for part in parts[:at])
    if not _is_mask(mask):
        return False
    if isinstance(mask, Padded):
        is_like = padded.rank_of(mask) == 1 and axis in own and own[axis].is_like(mask.staged_axes[0])
        return is_like
    return not any(axis <= each < axis + padded.rank_of(mask) for each in own)


def _masked(backend: Backend, mask: Any, shape: tuple[int, ...], own: Selection | None) -> Selection:
    data = padded.parts(backend, mask)[0]
    if tuple(data.shape) != tuple(shape):
        raise IndexError(f"boolean index of shape {tuple(data.shape)} did not match the array's {tuple(shape)}")
    if own:
        both = _narrowed(backend, own.in_use(backend, shape[0]), data)
        return Selection(mask=both, source=Source(data, own.mask, own.start, own.count))
    return Selection(mask=backend.apply("reshape", data, (-1,)), source=Source(*comparison_of(data)))


def _narrowed(backend: Backend, mask: Any, by: Any) -> Any:
    """Arrays that are filtered alike keep one mask, so that a branch or a loop can see that they still line up."""
    trace, earlier, result = _last_narrowed.get(by) or (None, None, None)
    if earlier and result and earlier() is mask and trace == backend.current_trace() and (both := result()) is not None:
        return both
    both = mask & by
    _last_narrowed.set(by, (backend.current_trace(), weakref.ref(mask), weakref.ref(both)))
    return both


def _sliced(backend: Backend, part: slice, size: int, own: Selection | None, out: int, plan: _Plan) -> slice:
    bounds = part.start, part.stop, part.step
    if own is None and not any(map(backend.is_traced, bounds)):
        return part
    if own and all(bound is None for bound in bounds):
        plan.axes[out] = own
        return part
    start, step, count = capacities.slice_of(backend, part, own.length(backend) if own else size)
    source: Source | None = Source(*bounds, *(own[:3] if own else (size,)))
    if part.start is None and part.stop is None and step == -1 and own and own.is_prefix:  # The same places are in use.
        count, source = own.count, own.source
    if step == 1 and (own is None or own.mask is None):
        start = start if own is None or own.is_prefix else own.start + start
        plan.axes[out] = Selection(start=start, count=count, source=source)
    else:
        positions = backend.apply("clip", start + step * backend.apply("arange", size), 0, size - 1)
        plan.gathered[out] = backend.get_item(own.places(backend, size), positions) if own else positions
        plan.axes[out] = Selection(count=count, source=source)
        if step == -1 and (own is None or own.mask is None):
            plan.backwards[out] = start if own is None else own.start + start
    return _WHOLE


def _place(backend: Backend, position: Any, own: Selection, size: int, used: Any) -> Any:
    """Where the item at this position is. It must exist, since the padding would be read otherwise."""
    count, known = own.length(backend), facts_of(position).span
    least = capacities.span(count).low
    if not (known and Interval(-least, least - 1).covers(known)):
        outside = backend.apply("any", ((position < -count) | (position >= count)) & used)
        checks.fail_if(backend, outside, IndexError("index is out of bounds for an axis of a traced size"))
    if not (known and known.low >= 0):
        position = backend.apply("where", position < 0, position + count, position)
    if own.mask is None:
        return position if own.is_prefix else position + own.start
    return backend.get_item(own.places(backend, size), position)


def _taken(backend: Backend, data: Any, plan: _Plan) -> Any:
    whole = ArrayItems(data)[plan.parts]
    if plan.merged:
        first, count = plan.merged
        shape = whole.shape
        whole = backend.apply(
            "reshape", whole, (*shape[:first], math.prod(shape[first : first + count]), *shape[first + count :])
        )
    return whole


def read(backend: Backend, array: Any, index: object) -> Any:
    data, own = (array.staged_data, array.staged_axes) if isinstance(array, Padded) else (array, {})
    plan = _plan(backend, data, own, index)
    whole = view = _taken(backend, data, plan)
    for axis, places in plan.gathered.items():
        if axis in plan.backwards:  # A window of the mirror image is far faster than a gather.
            whole, start = backend.apply("flip", whole, axis), len(places) - 1 - plan.backwards[axis]
            whole = padded.compacted(backend, whole, {axis: Selection(start=start, count=0)}, axis)
        else:
            whole = backend.get_item(whole, along(axis, places))
    if plan.is_copy:
        whole = backend.apply("copy", whole)
    elif plan.gathered:
        padded.sharing(whole, view)
    return padded.made(backend, whole, plan.axes)


def write(backend: Backend, array: Any, index: object, value: object) -> None:
    holder = ArrayItems(array.staged_data if isinstance(array, Padded) else array)
    plan = _plan(backend, holder.array, array.staged_axes if isinstance(array, Padded) else {}, index)
    old = _taken(backend, holder.array, plan)
    new = _spread(backend, value, old.shape, plan.axes)
    kept = {axis: each for axis, each in plan.axes.items() if axis not in plan.gathered}
    if len(plan.gathered) > 1:
        raise refusal("An array is written through two slices of a traced size that have steps", "Write one at a time.")
    for axis, places in plan.gathered.items():
        places = backend.apply("where", plan.axes[axis].in_use(backend, old.shape[axis]), places, old.shape[axis])
        new = backend.set_item(old, along(axis, places), backend.apply("broadcast_to", new, old.shape))
    if kept.keys() - plan.dropped_axes:  # A needless read of the old items would make XLA copy the array.
        new = backend.apply(
            "where",
            padded.in_use(backend, old.shape, kept),
            backend.apply("astype", backend.apply("asarray", new), old.dtype),
            old,
        )
    if plan.merged:
        new = backend.apply("reshape", new, backend.get_item(holder.array, plan.parts).shape)
    holder.drops = bool(plan.dropping)  # Reading the old items has checked the index.
    holder[plan.dropping or plan.parts] = new


def _spread(backend: Backend, value: object, shape: tuple[int, ...], axes: dict[int, Selection]) -> Any:
    """The data of `value`, with each item at the place that it is to be written to."""
    data, own = padded.parts(backend, value)
    offset = len(shape) - padded.rank_of(data)
    for axis in range(padded.rank_of(data)):
        target, size = axes.get(axis + offset), shape[axis + offset] if axis + offset >= 0 else 1
        if axis not in own and (target is None or data.shape[axis] == 1):
            continue
        if target and axis in own and target.is_like(own[axis]) and data.shape[axis] == size:
            continue
        data = padded.compacted(backend, data, own, axis)
        count, wanted = own[axis].count if axis in own else data.shape[axis], target.length(backend) if target else size
        error = ValueError("could not broadcast a value into a selection of another size")
        checks.fail_if(backend, (count != wanted) & (count != 1), error)
        ranks = target.ranks(backend, size) if target else backend.apply("arange", size)
        data = padded.resized(backend, data, axis, data.shape[axis] or 1)
        data = backend.get_item(
            data, along(axis, backend.apply("clip", ranks, 0, backend.apply("maximum", count - 1, 0)))
        )
    return data
