"""How a buffer holds its items: one column for each array of the form that covers them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.values import dtypes, forms
from autograph_lite.runtime.values.codes import constant_code
from autograph_lite.runtime.values.facts import Facts
from autograph_lite.runtime.values.forms import UNUSED, Array, Constant, Form, Record, Unset
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import INDICES, Place
from autograph_lite.runtime.values.trees import Tree

Resolve = Callable[[Any], Any]
_HELD_BY_FLOATS = Interval(-(1 << 24), 1 << 24)


def unchanged(value: object) -> Any:
    return value


class Layout:
    """Immutable. In a ring the first item may be in any row, so that both ends grow and shrink in constant time."""

    def __init__(self, backend: Backend, item: Form, capacity: int, is_ring: bool = False) -> None:
        self.backend, self.item, self.capacity, self.is_ring = backend, item, max(capacity, 1), is_ring
        self.arrays = [position.form for position in forms.positions(item, [Tree(UNUSED)])]
        self.row_types = [of for array in self.arrays for of in array.types(backend)]

    def __eq__(self, other: Any) -> bool:
        if type(other) is not Layout or (self.capacity, self.is_ring) != (other.capacity, other.is_ring):
            return False
        return self.item is other.item or _are_alike(self.item, other.item, _essentials)

    def changed(self, *, capacity: int | None = None, is_ring: bool | None = None) -> Layout:
        return Layout(self.backend, self.item, capacity or self.capacity, self.is_ring if is_ring is None else is_ring)

    def holding(self, *items: Form, label: str = "an item") -> Layout:
        """A layout that covers these forms too."""
        place = Place.here(label, INDICES)
        item = functools.reduce(lambda a, b: join(self.backend, a, b, place), items, self.item)
        new = Layout(self.backend, _stored(forms.generalised(self.backend, item, label)), self.capacity, self.is_ring)
        return self if new == self else new

    def covering(self, other: Layout) -> Layout:
        wider = self.holding(other.item)
        return wider.changed(capacity=max(self.capacity, other.capacity), is_ring=self.is_ring or other.is_ring)

    def column_types(self) -> list[ArrayType]:
        return [of._replace(shape=(self.capacity, *of.shape), weak=False) for of in self.row_types]

    def has_columns_of(self, other: Layout) -> bool:
        """Whether each column of `other` becomes one of these by a change of dtype."""
        return _are_alike(self.item, other.item, lambda array: (array.type.shape, array.integer is None))

    def pack(self, item: Tree, resolve: Resolve = unchanged) -> list[Any]:
        found = forms.positions(self.item, [item])
        return [row for _, array, (value,) in found for row in array.pack(self.backend, value, resolve)]

    def unpack(self, rows: Sequence[Any], adopt: Callable[[Any, list[Any]], Any] = lambda copy, _: copy) -> Any:
        typed = iter([self.backend.cast(row, of) for row, of in zip(rows, self.row_types, strict=True)])
        return forms.assemble(self.item, [Tree(UNUSED)], (array.unpack(typed) for array in self.arrays), adopt)

    def constants(self) -> list[object]:
        """The objects that items hold by identity."""
        return [form.tree.value for form in _walk(self.item) if isinstance(form, Constant)]

    def has_mutable_items(self) -> bool:
        records = (form for form in _walk(self.item) if isinstance(form, Record))
        return any(merged_containers.is_mutable(form.example.value) for form in records)


def is_plain(form: Form) -> bool:
    """Whether it is a number, or a tuple of such. Whole columns of these can be compared at once."""
    if isinstance(form, Record):
        kind = type(form.example.value)
        return (
            issubclass(kind, tuple)
            and kind.__eq__ is tuple.__eq__
            and kind.__lt__ is tuple.__lt__
            and all(map(is_plain, form.fields))
        )
    return (
        isinstance(form, Array) and not (form.type.shape or form.integer) and form.type.kind in ("bool", "int", "float")
    )


def _walk(form: Form) -> Iterator[Form]:
    yield form
    for field in form.fields if isinstance(form, Record) else ():
        yield from _walk(field)


def _stored(form: Form) -> Form:
    """What stays true of an item however many are added. An integer's range has two steps, so that loops settle."""
    if isinstance(form, Record):
        return Record(form.example, tuple(map(_stored, form.fields)))
    return _stored_array(form) if isinstance(form, Array) else form


def _stored_array(form: Array) -> Array:
    facts, limits = form.facts, dtypes.exact_integers(form.type)
    span = facts.range and (_HELD_BY_FLOATS if _HELD_BY_FLOATS.covers(facts.range) else limits).clipped(limits)
    kept = Facts(facts.python_types, span, array_type=facts.array_type, mask_at=facts.mask_at, is_numpy=facts.is_numpy)
    if facts.broadcast_at:
        kept = kept._replace(broadcast_at=facts.broadcast_at, is_zero=facts.is_zero)
    return Array(form.type, kept, form.integer and _stored_array(form.integer))


def _essentials(array: Array) -> object:
    facts = array.facts._replace(broadcast_at=bool(array.facts.broadcast_at), mask_at=bool(array.facts.mask_at))  # type: ignore[arg-type]
    return array.type, facts, array.integer and _essentials(array.integer)


def _are_alike(a: Form, b: Form, aspect: Callable[[Array], object]) -> bool:
    if isinstance(a, Record) and isinstance(b, Record):
        if a.example is not b.example and list(a.example.order_of(b.example) or [-1]) != list(range(len(a.fields))):
            return not (a.fields or b.fields) and a.example.order_of(b.example) is not None
        return all(_are_alike(x, y, aspect) for x, y in zip(a.fields, b.fields, strict=True))
    if isinstance(a, Array) and isinstance(b, Array):
        return aspect(a) == aspect(b)
    if isinstance(a, Constant) and isinstance(b, Constant):
        return constant_code(a.tree.value) == constant_code(b.tree.value)
    return isinstance(a, Unset) and isinstance(b, Unset)
