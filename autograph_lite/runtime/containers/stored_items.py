"""A buffer holds the contents of a mutable item, where Python's container would hold the item itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.containers.layouts import Layout
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.staging import records, resizing
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.forms import UNUSED, Array, Constant, Form, Record
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, mapped


def _mutable_parts(tree: Tree) -> Iterator[object]:
    if tree.node and merged_containers.is_mutable(tree.value):
        yield tree.value
    for child in tree.children:
        yield from _mutable_parts(child)


def has_mutable_parts(item: object) -> bool:
    return any(True for _ in _mutable_parts(Tree(item)))


def storing(item: object, source: object = None) -> Tree:
    """The item, taken apart. It is watched from now on. `source` is the list that the buffer replaces, if any."""
    tree = Tree(item)
    if tree.node is None and type(item) in (bool, int, float):
        return tree
    outermost = next((region for region in state.regions if not region.is_root), None)
    # A set is held by identity, so those that all the iterations of a loop make would be one.
    if outermost and (made := [each for each in tree.leaves() if type(each) is set and not outermost.is_old(each)]):
        for each in {id(each): each for each in made}.values():
            resizing.widen(outermost.backend, each)
        tree = Tree(item := mapped(item, resizing.is_replaced, resizing.current))
    while outermost and records.adopt([tree], outermost.is_old):
        tree = Tree(item)
    for part in _mutable_parts(tree):
        merged_containers.note_stored(part, source)
    return tree


def placed(item: object, write_back: Callable[[Any], None]) -> None:
    """`item` has just been stored, and this is how a change to it reaches the buffer."""
    if parts := list(_mutable_parts(Tree(item))):
        merged_containers.note_placed(parts, functools.partial(write_back, item))


def note_shared(*items: Tree) -> None:
    if any(True for tree in items for _ in _mutable_parts(tree)):
        merged_containers.note_stored_twice()


def shown_item(layout: Layout) -> Callable[[Sequence[Any]], Any]:
    """How to make an item from concrete rows, when the graph runs."""

    def maker(form: Form) -> Callable[[Iterator[Any]], Any]:
        if isinstance(form, Array):
            return lambda rows: _number(form, rows)
        if not isinstance(form, Record):
            value = form.tree.value if isinstance(form, Constant) else UNUSED
            return lambda rows: value
        example, fields = form.example, list(map(maker, form.fields))
        if is_stand_in(example.value) and example.value.staged_type() is not None:
            raise refusal("A container of a traced size that holds another is formatted", "Format the inner ones.")
        assert example.node
        rebuild = example.node.rebuild
        return lambda rows: rebuild([field(rows) for field in fields])

    make = maker(layout.item)
    return lambda rows: make(iter(rows))


def _number(form: forms.Array, rows: Iterator[Any]) -> Any:
    value = next(rows)
    if form.integer:
        is_integer, integer = next(rows), next(rows)
        value = integer if is_integer else value
    return value.item() if form.facts.python_types else value
