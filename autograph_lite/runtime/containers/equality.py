"""Comparing a value with all the rows of a buffer at once, where `==` runs none of the user's code."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators.comparisons import compared_fields
from autograph_lite.runtime.values import dtypes, forms
from autograph_lite.runtime.values.forms import UNUSED, Array, Constant, Form, Record
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_numeric


def _are_alternatives(value: object) -> bool:
    return is_stand_in(value) and hasattr(value, "staged_alternatives")


def _fields(tree: Tree) -> tuple[type, list[int]] | None:
    """The class that an equal record has, and the parts that count. None unless it is compared part by part."""
    kind = type(tree.value)
    if issubclass(kind, tuple):
        return (tuple, list(range(len(tree.children)))) if kind.__eq__ is tuple.__eq__ else None
    if (names := compared_fields(kind, "==")) is None or not (tree.node and tree.node.labels):
        return None
    labels = list(tree.node.labels)
    return (kind, [labels.index(f".{name}") for name in names]) if all(f".{n}" in labels for n in names) else None


def is_comparable(form: Form) -> bool:
    if isinstance(form, Array):
        return not form.type.shape and form.type.kind in ("bool", "int", "float")
    if isinstance(form, Record):
        if _are_alternatives(form.example.value):
            return all(map(is_comparable, form.fields))
        return (found := _fields(form.example)) is not None and all(is_comparable(form.fields[at]) for at in found[1])
    if not isinstance(form, Constant):
        return True
    kind = type(form.tree.value)
    return kind.__hash__ is not None and not is_stand_in(form.tree.value) and not hasattr(kind.__eq__, "__code__")


def can_compare(backend: Backend, value: object) -> bool:
    return is_comparable(forms.generalised(backend, Constant(Tree(value)), "it"))


def _all(backend: Backend, tests: Iterable[Any]) -> Any:
    left = [test for test in tests if test is not True]
    if any(test is False for test in left):
        return False
    return functools.reduce(functools.partial(backend.apply, "logical_and"), left) if left else True


def _any(backend: Backend, tests: Iterable[Any]) -> Any:
    left = [test for test in tests if test is not False]
    if any(test is True for test in left):
        return True
    return functools.reduce(functools.partial(backend.apply, "logical_or"), left) if left else False


def columns_by_field(backend: Backend, form: Record, columns: Sequence[Any]) -> list[list[Any]]:
    remaining = iter(columns)
    return [
        [next(remaining) for each in forms.positions(field, [Tree(UNUSED)]) for _ in each.form.types(backend)]
        for field in form.fields
    ]


def equal_rows(backend: Backend, form: Form, columns: Sequence[Any], wanted: Tree) -> Any:
    """True, False, or booleans that broadcast to the rows. Both sides are comparable."""

    def one_of(tag: Any, tests: Iterable[tuple[int, Any]]) -> Any:
        possible = ((code, test) for code, test in tests if test is not False)
        return _any(backend, (_all(backend, [backend.apply("equal", tag, code), test]) for code, test in possible))

    if isinstance(form, Record) and _are_alternatives(form.example.value):
        (tag,), *parts = columns_by_field(backend, form, columns)
        cases = zip(form.example.value.staged_alternatives, form.fields[1:], parts, strict=True)
        return one_of(tag, ((code, equal_rows(backend, field, part, wanted)) for code, field, part in cases))
    if _are_alternatives(wanted.value):
        values = zip(wanted.value.staged_alternatives, wanted.children[1:], strict=True)
        return one_of(wanted.value.staged_tag, ((code, equal_rows(backend, form, columns, v)) for code, v in values))
    if isinstance(form, Array):
        return is_numeric(wanted.value) and _equal_numbers(backend, columns, wanted.value)
    if isinstance(form, Constant):
        ours = form.tree.value
        return not (wanted.node or is_numeric(wanted.value)) and (ours is wanted.value or ours == wanted.value)
    if not (isinstance(form, Record) and wanted.node):
        return False
    first, second = _fields(form.example), _fields(wanted)
    if not (first and second) or first[0] is not second[0] or len(first[1]) != len(second[1]):
        return False
    parts, pairs = columns_by_field(backend, form, columns), zip(first[1], second[1], strict=True)
    return _all(backend, (equal_rows(backend, form.fields[a], parts[a], wanted.children[b]) for a, b in pairs))


def _equal_numbers(backend: Backend, columns: Sequence[Any], value: Any) -> Any:
    """Either side may have an integer beside it, which its own type would round."""

    def equal(column: Any, number: object) -> Any:
        return backend.apply("equal", column, dtypes.graph_constant(backend, number))

    if part := forms.integer_part(value):
        as_integer = _equal_numbers(backend, columns, part.value)
        return backend.apply("where", part.is_integer, as_integer, equal(columns[0], value))
    if len(columns) == 1:
        return equal(columns[0], value)
    return backend.apply("where", columns[1], equal(columns[2], value), equal(columns[0], value))
