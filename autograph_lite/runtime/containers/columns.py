"""Reading, writing and converting the arrays of a buffer. A position that is out of range gives any row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.containers.layouts import Layout, Resolve
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.forms import Unset
from autograph_lite.runtime.values.trees import Tree


def _clamped(backend: Backend, column: Any, position: Any) -> Any:
    """A graph runs on after a check has failed, and some frameworks would raise an error of their own."""
    last = column.shape[0] - 1
    if type(position) is int:
        return min(max(position, 0), last)
    return backend.apply("minimum", backend.apply("maximum", position, 0), last)


def row(backend: Backend, column: Any, position: Any) -> Any:
    if backend.dynamic_shapes or type(position) is int:
        return backend.get_item(column, _clamped(backend, column, position))
    return backend.apply("reshape", backend.get_window(column, {0: (position, 1)}), column.shape[1:])


def rows(backend: Backend, column: Any, positions: Any) -> Any:
    return backend.get_item(column, _clamped(backend, column, positions))


def with_row(backend: Backend, column: Any, position: Any, value: Any) -> Any:
    of = backend.type_of(column)
    value = backend.cast(value, backend.row_type(of))
    if not backend.immutable_arrays:  # This also tells the backend that the column may share `value`.
        is_here = backend.apply("equal", backend.apply("arange", of.shape[0]), position)
        return backend.apply("where", backend.apply("reshape", is_here, (-1, *[1] * len(of.shape[1:]))), value, column)
    if backend.dynamic_shapes:
        return backend.set_item(column, _clamped(backend, column, position), value)
    return backend.set_window(column, {0: (position, 1)}, backend.apply("reshape", value, (1, *of.shape[1:])))


def _padded(backend: Backend, column: Any, to: ArrayType) -> Any:
    size = column.shape[0]
    column = backend.cast(column, to._replace(shape=(size, *to.shape[1:])))
    if size == to.shape[0]:
        return column
    return backend.apply(
        "concatenate", [column, backend.filler(to._replace(shape=(to.shape[0] - size, *to.shape[1:])))]
    )


def of_items(layout: Layout, items: Sequence[Tree], resolve: Resolve) -> list[Any]:
    backend, stacks = layout.backend, []
    if not items:
        return list(map(backend.filler, layout.column_types()))
    for _, array, values in forms.positions(layout.item, items):
        if not array.integer and not array.type.shape and {*map(type, values)} <= {bool, int, float}:
            stacks.append(backend.apply("asarray", values))
            continue
        packed = {key: array.pack(backend, value, resolve) for key, value in {id(v): v for v in values}.items()}
        stacks += [
            backend.apply("stack", list(column)) for column in zip(*(packed[id(v)] for v in values), strict=True)
        ]
    return [_padded(backend, stack, of) for stack, of in zip(stacks, layout.column_types(), strict=True)]


def converted(old: Layout, new: Layout, start: Any, columns: list[Any]) -> list[Any]:
    """The columns for a layout that covers their own. A ring keeps its `start`."""
    backend = new.backend
    if isinstance(old.item, Unset):
        return list(map(backend.filler, new.column_types()))
    if not new.has_columns_of(old):
        columns = _row_by_row(old, new, columns)
    if old.is_ring and old.capacity != new.capacity:
        places = (start + (backend.apply("arange", new.capacity) - start) % new.capacity) % old.capacity
        columns = [rows(backend, column, places) for column in columns]
    return [_padded(backend, column, of) for column, of in zip(columns, new.column_types(), strict=True)]


def _row_by_row(old: Layout, new: Layout, columns: list[Any]) -> list[Any]:
    backend = new.backend

    def body(given: list[Any]) -> list[Any]:
        return [given[0], *new.pack(Tree(old.unpack(given[1:])))]

    return backend.loop(body, [backend.cast(0, backend.type_of(0))], columns, old.capacity, stops=False)[1]
