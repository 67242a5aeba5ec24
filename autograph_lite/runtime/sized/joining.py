"""One form for arrays whose sizes differ."""

from __future__ import annotations

import functools
from typing import Any

from autograph_lite.errors import StagingError
from autograph_lite.frameworks.backend import ArrayType, Backend, Node
from autograph_lite.runtime.sized import padded
from autograph_lite.runtime.sized.padded import Padded, Selection
from autograph_lite.runtime.values import forms, mismatches
from autograph_lite.runtime.values.facts import NO_FACTS, Facts
from autograph_lite.runtime.values.forms import Array, Computed, Constant, Form, Record
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import ITERATIONS, Place
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree

_MOST_SHAPES = 4


class Shape:
    """Holds the place of the data in the example of a form."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape


def node_of(array: Padded) -> Node:
    backend, axes = array.staged_backend, array.staged_axes
    fields = {
        axis: ("mask",) if each.mask is not None else ("count",) if each.is_prefix else ("start", "count")
        for axis, each in axes.items()
    }

    def rebuild(parts: list[Any]) -> Any:
        if parts[0] is forms.UNUSED:
            return forms.UNUSED
        rest = iter(parts[1:])
        selections = {axis: Selection(**{name: next(rest) for name in names}) for axis, names in fields.items()}
        return padded.made(backend, parts[0], selections)

    children = [getattr(axes[axis], name) for axis, names in fields.items() for name in names]
    labels = ["", *(f" ({name} of axis {axis})" for axis, names in fields.items() for name in names)]
    return Node([array.staged_data, *children], (Padded, tuple(array.staged_data.shape), fields), rebuild, labels)


def parts_as(example: Padded, other: Tree) -> list[Tree]:
    """The data and the counts of `other`, with its items in the first places of the example's larger shape."""
    backend, shape = example.staged_backend, example.staged_data.shape
    data = other.children[0].contents if other.node else other.contents
    axes = other.value.staged_axes if other.node else {}

    def resolved(resolve: Any) -> dict[int, Selection]:
        return {axis: Selection(*map(resolve, each[:3])) for axis, each in axes.items()}

    def make(resolve: Any) -> Any:
        array, own = padded.parts(backend, resolve(data))[0], resolved(resolve)
        for axis, size in enumerate(shape):
            array = padded.resized(backend, padded.compacted(backend, array, own, axis), axis, size)
        return array

    def count(axis: int) -> Any:
        if axis not in axes or axes[axis].mask is None:
            return axes[axis].count if axis in axes else data.shape[axis]
        return Computed(lambda resolve: resolved(resolve)[axis].length(backend), _count_form(backend, data.shape[axis]))

    of = forms.array_form(backend, data, "it").type._replace(shape=shape)
    return [Tree(Computed(make, Array(of, NO_FACTS), [data])), *(Tree(count(axis)) for axis in example.staged_axes)]


def _count_form(backend: Backend, size: int) -> Array:
    return Array(backend.type_of(0), Facts(frozenset([int]), Interval(0, size)))


def _described(backend: Backend, form: Form) -> tuple[Array, dict[int, Form]] | None:
    """The form of its data, and that of each traced size."""
    if isinstance(form, Array):
        return form, {}
    if not (isinstance(form, Record) and isinstance(form.example.value, Padded)):
        return None
    data, counts, at = forms.opened(backend, form.fields[0], "it"), {}, 0
    if not isinstance(data, Array):
        return None
    for axis, each in form.example.value.staged_axes.items():
        at += 1 if each.mask is not None or each.is_prefix else 2
        counts[axis] = form.fields[at] if each.mask is None else _count_form(backend, data.type.shape[axis])
    return data, counts


def _of_any_size(backend: Backend, a: Array, b: Array, place: Place) -> Form | None:
    """Sizes that only the graph knows. Where it can have none, each shape is an alternative."""
    if a.type.shape == b.type.shape:
        return None
    try:
        shape = backend.promote(a.type, b.type).shape
    except StagingError:
        return None
    if all(type(size) is int for size in shape):
        return None
    first, second = (side._replace(type=side.type._replace(shape=shape)) for side in (a, b))
    return join(backend, first, second, place)


def _array_alternatives(backend: Backend, form: Form) -> list[ArrayType]:
    if not (isinstance(form, Record) and is_stand_in(value := form.example.value) and value.staged_type() is None):
        return []
    fields = (forms.opened(backend, field, "it") for field in form.fields)
    return [field.type for field in fields if isinstance(field, Array) and field.type.shape]


def _refuse_endless_shapes(backend: Backend, before: Form, after: Form, place: Place) -> None:
    """Where a loop's state has an alternative for each shape, one that grows would add another on every trace."""
    old, new = _array_alternatives(backend, before), _array_alternatives(backend, after)
    added = [of for of in new if of not in old]
    if added and sum(len(of.shape) == len(added[0].shape) for of in old) >= _MOST_SHAPES:
        raise mismatches.of_shape(old[-1], added[0], place)


def join_sized(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    if backend.dynamic_shapes and place.sides is ITERATIONS:
        _refuse_endless_shapes(backend, a, b, place)
    sides = [found for side in (a, b) if (found := _described(backend, side))]
    shapes = [data.type.shape for data, _ in sides]
    if len(sides) < 2 or len(shapes[0]) != len(shapes[1]):
        return None
    if backend.dynamic_shapes:
        return _of_any_size(backend, sides[0][0], sides[1][0], place)
    if not all(type(size) is int for shape in shapes for size in shape):
        return None
    shape = tuple(map(max, *shapes))
    traced = [
        axis for axis in range(len(shape)) if shapes[0][axis] != shapes[1][axis] or any(axis in own for _, own in sides)
    ]
    if not traced:
        return None
    combine = functools.partial(join, backend, place=place)
    data = combine(*(Array(data.type._replace(shape=shape), NO_FACTS) for data, _ in sides))
    counts = [
        combine(*(own.get(axis) or Constant(Tree(each.type.shape[axis])) for each, own in sides)) for axis in traced
    ]
    example = padded.CLASS[0](backend, Shape(shape), {axis: Selection(count=forms.UNUSED) for axis in traced})
    return Record(Tree(example), (data, *counts))
