"""A sequence of a traced length, as a value: arrays of a fixed capacity, of which the first rows are in use."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.containers import columns, equality, stored_items
from autograph_lite.runtime.containers.layouts import Layout, Resolve, is_plain, unchanged
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import aliases, forms
from autograph_lite.runtime.values.facts import NO_FACTS
from autograph_lite.runtime.values.forms import UNUSED, Array, Computed, Constant, Form, Record, Unset
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.stand_ins import StandIn
from autograph_lite.runtime.values.trees import Tree, is_numeric


class Buffer(StandIn):
    """Immutable. Its methods take positions that are in range, and the user never sees it."""

    staged_description = "A container of a traced size"
    staged_sizes = (0, 1)

    def __init__(self, layout: Layout, length: Any, start: Any, arrays: Sequence[Any]) -> None:
        self.layout, self.backend, self.length, self.start = layout, layout.backend, length, start
        self.staged_backend = self.backend
        self.columns = tuple(arrays)
        self.objects = layout.constants()  # So that a walk of the heap finds them.

    @staticmethod
    def of(backend: Backend, items: Sequence[object], source: object = None) -> Buffer:
        """`source` is the container that the buffer replaces, if any."""
        distinct = {id(item): item for item in items}
        trees = {key: stored_items.storing(item, source) for key, item in distinct.items()}
        counts = collections.Counter(map(id, items))
        stored_items.note_shared(*(tree for key, tree in trees.items() if counts[key] > 1))
        layout = Layout(backend, Unset(), len(items)).holding(*map(forms.form_of, _representatives(trees)))
        made = columns.of_items(layout, [trees[id(item)] for item in items], unchanged)
        return Buffer(
            layout, len(items), 0, _sharing(made, [leaf for tree in trees.values() for leaf in tree.leaves()])
        )

    @staticmethod
    def of_rows(backend: Backend, array: Any, length: Any) -> Buffer:
        layout = Layout(backend, Array(backend.row_type(backend.type_of(array)), NO_FACTS), array.shape[0])
        return Buffer(layout, length, 0, [backend.cast(array, layout.column_types()[0])])

    # As a tree

    def staged_node(self) -> Node:
        layout = self.layout

        def rebuild(parts: list[Any]) -> Buffer:
            return Buffer(layout, parts[0], parts[1], parts[2:])

        labels = [" (length)", " (start)", *(f" (column {index})" for index in range(len(self.columns)))]
        return Node([self.length, self.start, *self.columns], (Buffer, layout), rebuild, labels)

    def staged_parts(self, other: Tree) -> list[Tree]:
        """`other` is a buffer with a narrower layout, or a list."""
        layout, parts = self.layout, other.children
        if type(other.value) is Buffer:
            head, sources = parts[:2], [part.contents for part in parts[2:]]

            def convert(resolve: Resolve) -> list[Any]:
                return columns.converted(
                    other.value.layout, layout, resolve(head[1].contents), [*map(resolve, sources)]
                )

        else:
            head, sources = [Tree(len(parts)), Tree(0)], list(other.leaves())
            convert = functools.partial(columns.of_items, layout, parts)
        convert = functools.lru_cache(1)(convert)
        made = [
            Computed(lambda resolve, at=at: convert(resolve)[at], Array(of, NO_FACTS), sources if of.shape[1:] else ())  # type: ignore[misc]
            for at, of in enumerate(layout.column_types())
        ]
        return [*head, *map(Tree, made)]

    def staged_family(self) -> Any:
        return Buffer

    def staged_spare_rows(self) -> list[tuple[Any, Any]]:
        has_room = not self.layout.is_ring and capacities.span(self.length).high < self.layout.capacity
        return [(column, self.length if has_room else None) for column in self.columns]

    def staged_shown(self) -> Shown:
        rebuild = stored_items.shown_item(self.layout)

        def make(length: Any, start: Any, arrays: Sequence[Any]) -> list[Any]:
            places = [(int(start) + at) % len(arrays[0]) if arrays else 0 for at in range(int(length))]
            return [rebuild([array[place] for array in arrays]) for place in places]

        return Shown(make, (self.length, self.start, self.columns))

    # Reading

    def _row_of(self, position: Any) -> Any:
        if type(self.start) is int and not self.start:
            return position
        return (self.start + position) % self.layout.capacity

    def get(self, position: Any, on_change: Callable[[Any], None] | None = None) -> Any:
        """`on_change` writes the item back, should the program change it."""
        place = self._row_of(position)
        rows = [columns.row(self.backend, column, place) for column in self.columns]
        copies: list[object] = []
        item = self.layout.unpack(rows, lambda copy, _: (copies.append(copy), copy)[1])  # type: ignore[func-returns-value]
        write_back: Any = on_change
        if on_change is not None and on_change is not merged_containers.is_removed:
            write_back = functools.partial(on_change, item)
        merged_containers.note_read(list(filter(merged_containers.is_mutable, copies)), write_back)
        if self.backend.immutable_arrays and (wide := [column for column in self.columns if column.shape[1:]]):
            possible = [origin for column in wide for origin in aliases.origins(column)]
            for leaf in filter(aliases.has_axes, filter(is_numeric, Tree(item).leaves())):
                aliases.set_origins(leaf, possible)
        return item

    def positions(self) -> Any:
        return self.backend.apply("arange", self.layout.capacity)

    def in_order(self) -> tuple[Any, ...]:
        """The columns, with the first item in the first row."""
        return self.taken(self.positions(), self.length).columns if self.layout.is_ring else self.columns

    def equal_to(self, value: object, field: int | None = None) -> Any:
        """For each row, whether it is in use and its item, or that one's `field`, is `value`.

        None if that cannot be told for all the rows at once.
        """
        form, backend, arrays = self.layout.item, self.backend, self.in_order()
        if field is not None and isinstance(form, Record):
            arrays = tuple(equality.columns_by_field(backend, form, arrays)[field])
            form = form.fields[field]
        if not (equality.is_comparable(form) and equality.can_compare(backend, value)):
            return None
        matches = equality.equal_rows(backend, form, arrays, Tree(value))
        in_use = self.positions() < (0 if matches is False else self.length)
        return in_use if type(matches) is bool else backend.apply("logical_and", in_use, matches)

    def differences(self, other: Buffer) -> Any:
        """For each position, whether both have an item there and the two differ. None unless they are plain."""
        ours, theirs, backend = self.layout.item, other.layout.item, self.backend
        if not (is_plain(ours) and is_plain(theirs) and self.columns and _nesting(ours) == _nesting(theirs)):
            return None
        places = backend.apply("arange", min(self.layout.capacity, other.layout.capacity))
        pairs = zip(self.taken(places, 0).columns, other.taken(places, 0).columns, strict=True)
        differ = functools.reduce(operator.or_, (backend.apply("not_equal", a, b) for a, b in pairs))
        return differ & (places < self.length) & (places < other.length)

    # Making another

    def _with(self, layout: Layout) -> Buffer:
        if layout is self.layout:
            return self
        made = columns.converted(self.layout, layout, self.start, list(self.columns))
        return Buffer(layout, self.length, self.start, _sharing(made, [c for c in self.columns if c.shape[1:]]))

    def fit_for(self, item: object) -> Buffer:
        """With a layout that covers `item`, which is about to be put there."""
        return self._with(self.layout.holding(Constant(stored_items.storing(item))))

    def put(self, position: Any, item: object, *, is_new: bool = True) -> Buffer:
        """An item that is not new is there already, or is about to be put in its final place."""
        tree = stored_items.storing(item) if is_new else Tree(item)
        new = self._with(self.layout.holding(Constant(tree)))
        place, pairs = new._row_of(position), zip(new.columns, new.layout.pack(tree), strict=True)
        made = [columns.with_row(self.backend, column, place, value) for column, value in pairs]
        shared = [*tree.leaves(), *(column for column in new.columns if column.shape[1:])]
        return Buffer(new.layout, self.length, self.start, _sharing(made, shared))

    def moved(self, source: Any, target: Any) -> Buffer:
        """With the item at `source` at `target` too."""
        backend, here, there = self.backend, self._row_of(source), self._row_of(target)
        made = [columns.with_row(backend, each, there, columns.row(backend, each, here)) for each in self.columns]
        return Buffer(self.layout, self.length, self.start, _sharing(made, [c for c in self.columns if c.shape[1:]]))

    def grown(self, count: Any, what: str, limit: int | None = None) -> Buffer:
        """With `count` more items at its end, which have yet to be put there. `what` names it, for messages."""
        length = binary(self.length, "+", count)
        length = length if limit is None else capacities.smaller(self.backend, length, limit)
        capacity = capacities.room(self.backend, length, self.layout.capacity, what)
        new = self if capacity == self.layout.capacity else self._with(self.layout.changed(capacity=capacity))
        return Buffer(new.layout, length, new.start, new.columns)

    def pushed_if(self, count: Any, item: object, what: str) -> Buffer:
        """With `item` at its end if `count` is one. It is written in any case, which needs no branch."""
        new = self.grown(1, what).put(self.length, item)
        return Buffer(new.layout, binary(self.length, "+", count), new.start, new.columns)

    def followed_by(self, other: Buffer, what: str) -> Buffer:
        if isinstance(other.layout.item, Unset):
            return self
        backend, new = self.backend, self._with(self.layout.holding(other.layout.item)).grown(other.length, what)
        places = new.positions()
        head = new.taken(places, new.length) if new.layout.is_ring else new
        tail = other._with(head.layout.changed(capacity=other.layout.capacity, is_ring=other.layout.is_ring))
        made = [
            backend.apply("where", backend.apply("reshape", places < self.length, (-1, *[1] * len(a.shape[1:]))), a, b)
            for a, b in zip(head.columns, tail.taken(places - self.length, 0).columns, strict=True)
        ]
        shared = [column for column in (*head.columns, *tail.columns) if column.shape[1:]]
        return Buffer(head.layout, new.length, 0, _sharing(made, shared))

    def shrunk(self, count: Any = 1) -> Buffer:
        length = capacities.not_negative(binary(self.length, "-", count))
        return Buffer(self.layout, length, self.start, self.columns)

    def turned(self, steps: Any) -> Buffer:
        """With its first item `steps` rows on, which is at least minus its capacity."""
        capacity = self.layout.capacity
        layout = self.layout if self.layout.is_ring else self.layout.changed(is_ring=True)
        return Buffer(layout, self.length, (self.start + steps + capacity) % capacity, self.columns)

    def taken(self, positions: Any, length: Any) -> Buffer:
        """The items at the first `length` of these positions."""
        made = [columns.rows(self.backend, column, self._row_of(positions)) for column in self.columns]
        layout = self.layout.changed(capacity=positions.shape[0], is_ring=False)
        return Buffer(layout, length, 0, _sharing(made, [column for column in self.columns if column.shape[1:]]))

    def without(self, position: Any) -> Buffer:
        positions = self.positions()
        return self.taken(
            self.backend.apply("where", positions < position, positions, positions + 1), self.length
        ).shrunk()

    def inserted(self, position: Any, item: object, what: str) -> Buffer:
        new = self.grown(1, what)
        positions = new.positions()
        return new.taken(self.backend.apply("where", positions > position, positions - 1, positions), new.length).put(
            position, item
        )

    def emptied(self) -> Buffer:
        return Buffer(self.layout, 0, self.start, self.columns)


def _sharing(made: list[Any], sources: Sequence[Any]) -> list[Any]:
    """Python's list would hold these arrays themselves, so a later write into one must not go unnoticed."""
    possible = [
        origin for each in sources if is_numeric(each) and aliases.has_axes(each) for origin in aliases.origins(each)
    ]
    for column in made if possible else ():
        if column.shape[1:]:
            aliases.set_origins(column, [*possible, *aliases.origins(column)])
    return made


def _representatives(trees: dict[int, Tree]) -> list[Tree]:
    """The extremes of each type have the same join as all the numbers."""
    values = [tree.value for tree in trees.values()]
    groups = [[value for value in values if type(value) is kind] for kind in (bool, int, float)]
    others = [tree for tree in trees.values() if type(tree.value) not in (bool, int, float)]
    return others + [Tree(end(group)) for group in groups if group for end in (min, max)]


def _nesting(form: Form) -> object:
    return tuple(map(_nesting, form.fields)) if isinstance(form, Record) else None


def form_for(layout: Layout, length: Form, start: Form) -> Record:
    example = Buffer(layout, UNUSED, UNUSED, [UNUSED] * len(layout.row_types))
    return Record(Tree(example), (length, start, *(Array(of, NO_FACTS) for of in layout.column_types())))


def form_of_list(backend: Backend, items: Record, label: str) -> Record:
    counts = collections.Counter(id(child.value) for child in items.example.children)
    stored_items.note_shared(*(child for child in items.example.children if counts[id(child.value)] > 1))
    for child in items.example.children:
        stored_items.storing(child.value, items.example.value)
    layout = Layout(backend, Unset(), len(items.fields)).holding(*items.fields, label=f"{label}[...]")
    return form_for(layout, Constant(Tree(len(items.fields))), Constant(Tree(0)))


def join_buffers(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    if not (
        isinstance(a, Record) and isinstance(b, Record) and type(a.example.value) is type(b.example.value) is Buffer
    ):
        return None
    length, start = (join(backend, a.fields[index], b.fields[index], place) for index in (0, 1))
    return form_for(a.example.value.layout.covering(b.example.value.layout), length, start)
