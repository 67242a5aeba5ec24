"""A small integer for each kind of value, so that a graph can say which kind a value is."""

from __future__ import annotations

from collections.abc import Hashable
from types import FunctionType
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values.forms import Array, Constant, Form, Record
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_equal


def code_of(backend: Backend, form: Form) -> int:
    """Two opened forms have one code if they have a join that is not a choice between the two."""
    if isinstance(form, Array):
        of = form.type
        return _code(("array", shape_family(backend, of.shape), of.kind == "other" and of.dtype))
    assert isinstance(form, (Record, Constant))
    tree = form.example if isinstance(form, Record) else form.tree
    if is_stand_in(tree.value):
        return _code(tree.value.staged_family())
    return _of_container(tree) if tree.node else constant_code(tree.value)


def shape_family(backend: Backend, shape: tuple[Any, ...]) -> Hashable:
    """Where a graph has no run-time sizes, arrays that differ in size are one padded array."""
    return tuple(size if type(size) is int else None for size in shape) if backend.dynamic_shapes else len(shape)


def constant_code(value: Any) -> int:
    kind = type(value)
    is_value = kind.__hash__ is not None and kind is not slice
    if is_value and type(kind.__eq__) is FunctionType:  # The user's own equality may compare arrays.
        return _by_equality(kind, value)
    try:
        return _code((kind, value) if is_value else id(value), value)
    except TypeError:  # It holds something that has no hash.
        return _code(id(value), value)


def _of_container(tree: Tree) -> int:
    kind = type(tree.value)
    assert tree.node
    if kind is list or kind.__name__ == "deque":
        return _code((kind, getattr(tree.value, "maxlen", None)))
    return _by_equality(kind, tree.node.key)


def _by_equality(kind: type, key: object) -> int:
    known: list[object] = state.codes.setdefault(("keys", kind), [])
    position = next((at for at, other in enumerate(known) if is_equal(other, key)), len(known))
    known += [key] * (position == len(known))
    return _code(("key", kind, position))


def _code(key: Any, value: object = None) -> int:
    """`value` is kept, so that its identity stays its own."""
    code: int = state.codes.setdefault(key, (len(state.codes), value))[0]
    return code
