"""An array of the largest size, and for each traced axis the places that are in use. The others hold anything."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import distance
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import aliases, dtypes
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.stand_ins import StandIn

CLASS: list[Any] = []  # `arrays.SizedArray`, which has the operators.


class Source:
    """What a selection was made from. Two from equal sources select the same places."""

    def __init__(self, *parts: object) -> None:
        self._parts = parts

    def is_like(self, other: Source | None) -> bool:
        pairs = (
            zip(self._parts, other._parts, strict=False) if other and len(other._parts) == len(self._parts) else None
        )
        return pairs is not None and all(
            a is b or (type(a) is type(b) in (int, float, str) and a == b) or distance(a, b) == 0 for a, b in pairs
        )


class Selection(NamedTuple):
    """Either `mask`, or `count` places from `start` on."""

    mask: Any = None
    start: Any = 0
    count: Any = None
    source: Source | None = None

    @property
    def is_prefix(self) -> bool:
        return self.mask is None and type(self.start) is int and not self.start

    def is_like(self, other: Selection) -> bool:
        return all(a is b for a, b in zip(self[:3], other[:3], strict=True)) or bool(
            self.source and self.source.is_like(other.source)
        )

    def length(self, backend: Backend) -> Any:
        if self.mask is None:
            return self.count
        return capacities.as_size(backend, backend.apply("sum", self.mask), Interval(0, self.mask.shape[0]))

    def in_use(self, backend: Backend, size: int) -> Any:
        if self.mask is not None:
            return self.mask
        places = backend.apply("arange", size)
        return places < self.count if self.is_prefix else (places >= self.start) & (places < self.start + self.count)

    def places(self, backend: Backend, size: int) -> Any:
        """Where each item is. Past the last there is any place."""
        positions = backend.apply("arange", size)
        if self.mask is None:
            return backend.apply("minimum", positions + self.start, size - 1)
        ranks = backend.apply("where", self.mask, self.ranks(backend, size), size)  # A write past the end is dropped.
        return backend.set_item(backend.apply("zeros_like", positions), ranks, positions)

    def ranks(self, backend: Backend, size: int) -> Any:
        """Which item each place in use holds."""
        return (
            backend.apply("arange", size) - self.start if self.mask is None else backend.apply("cumsum", self.mask) - 1
        )


Axes = Mapping[int, Selection]


class Padded(StandIn):
    staged_description = "An array whose size is traced"
    staged_remedy = "Reduce it, or write it into an array of the largest size, as with `out[:len(x)] = x`."
    staged_is_array = True
    dtype: Any

    def __init__(self, backend: Backend, data: Any, axes: Axes) -> None:
        self.staged_backend, self.staged_data = backend, data
        self.staged_axes = dict(sorted(axes.items()))


def made(backend: Backend, data: Any, axes: Axes) -> Any:
    """An ordinary array, unless a size is traced."""
    traced = {}
    for axis, each in axes.items():
        if each.mask is None and not (backend.is_traced(each.start) or backend.is_traced(each.count)):
            data = backend.get_item(data, along(axis, slice(int(each.start), int(each.start) + int(each.count))))
        elif data.shape[axis]:
            traced[axis] = each
    return CLASS[0](backend, data, traced) if traced else data


def parts(backend: Backend, value: Any) -> tuple[Any, dict[int, Selection]]:
    if isinstance(value, Padded):
        return value.staged_data, dict(value.staged_axes)
    value = backend.apply("asarray", value) if isinstance(value, (list, tuple)) else value
    return dtypes.graph_constant(backend, value), {}


def rank_of(value: Any) -> int:
    return len(getattr(value.staged_data if isinstance(value, Padded) else value, "shape", ()))


def along(axis: int, part: object) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, part)


def lined_up(backend: Backend, vector: Any, axis: int, rank: int) -> Any:
    return backend.apply("reshape", vector, [-1 if at == axis else 1 for at in range(rank)]) if rank > 1 else vector


def in_use(backend: Backend, shape: Sequence[int], axes: Axes) -> Any:
    masks = [lined_up(backend, each.in_use(backend, shape[axis]), axis, len(shape)) for axis, each in axes.items()]
    return functools.reduce(functools.partial(backend.apply, "logical_and"), masks)


def filled(backend: Backend, data: Any, axes: Axes, value: object) -> Any:
    """With `value` in the padding, from which no gradient then comes."""
    if not axes:
        return data
    return backend.apply(
        "where", in_use(backend, data.shape, axes), data, backend.cast(value, backend.type_of(data)._replace(shape=()))
    )


def gated(backend: Backend, used: Any, data: Any, value: int) -> Any:
    """The same where the padding reaches no value that is in use, and could only spoil a gradient."""
    harmless = backend.cast(value, backend.type_of(data)._replace(shape=()))
    result = backend.target.gate(used, data, harmless) if backend.target else None
    return backend.apply("where", used, data, harmless) if result is None else result


def compacted(backend: Backend, data: Any, axes: dict[int, Selection], axis: int) -> Any:
    """The data with the items of this axis in its first places. `axes` is brought up to date."""
    if (each := axes.get(axis)) is None or each.is_prefix:
        return data
    axes[axis] = Selection(count=each.length(backend), source=each.source and Source(each.source))
    size = data.shape[axis]
    if each.mask is None:
        return backend.get_window(resized(backend, data, axis, 2 * size), {axis: (each.start, size)})
    return backend.get_item(data, along(axis, each.places(backend, size)))


def resized(backend: Backend, data: Any, axis: int, size: int) -> Any:
    if size <= data.shape[axis]:
        return data if size == data.shape[axis] else backend.get_item(data, along(axis, slice(size)))
    return backend.apply("pad", data, [(0, size - data.shape[axis] if at == axis else 0) for at in range(data.ndim)])


def aligned(
    backend: Backend, operands: Sequence[Any], labels: Sequence[Sequence[Hashable]], strict: Sequence[Hashable] = ()
) -> tuple[list[Any], dict[Hashable, Selection]]:
    """The data of the operands, such that axes of one label select the same places, and those selections.

    An axis of one item is broadcast, unless its label is `strict`.
    """
    datas, axes = map(list, zip(*(parts(backend, each) for each in operands), strict=True))
    found: dict[Hashable, Selection] = {}
    for label in dict.fromkeys(labels[at][axis] for at, each in enumerate(axes) for axis in each):
        members = [(at, axis) for at, own in enumerate(labels) for axis, each in enumerate(own) if each == label]
        traced = [(at, axis) for at, axis in members if axis in axes[at]]
        fixed = {datas[at].shape[axis] for at, axis in members if axis not in axes[at]} - (
            set() if label in strict else {1}
        )
        sizes, first = {datas[at].shape[axis] for at, axis in traced}, axes[traced[0][0]][traced[0][1]]
        if not fixed and len(sizes) == 1 and all(first.is_like(axes[at][axis]) for at, axis in traced):
            found[label] = first
            continue
        size, count = (min(fixed),) * 2 if fixed else (max(sizes), None)
        for at, axis in traced:
            data = resized(backend, compacted(backend, datas[at], axes[at], axis), axis, size or 1)
            own = axes[at][axis].count
            if label not in strict and capacities.span(own).has(1):
                data = backend.apply("where", own == 1, backend.get_item(data, along(axis, slice(1))), data)
            datas[at], count = resized(backend, data, axis, size), _common(backend, count, own, label in strict)
        if not fixed:
            found[label] = Selection(count=count)
    return datas, found


def _common(backend: Backend, first: Any, second: Any, is_strict: bool) -> Any:
    if first is None or first is second:
        return second
    differ, error = first != second, ValueError("operands could not be lined up, since their sizes differ")
    if is_strict or type(first) is int:
        checks.fail_if(backend, differ if is_strict else differ & (second != 1), error)
        return first
    checks.fail_if(backend, differ & (first != 1) & (second != 1), error)
    known = capacities.span(first).hull(capacities.span(second))
    return capacities.as_size(backend, backend.apply("where", first == 1, second, first), known)


def sharing(copy: Any, original: Any) -> Any:
    """In NumPy `copy` would be a view of `original`, so a write into either must not go unnoticed."""
    aliases.set_origins(copy, aliases.origins(original))
    return copy
