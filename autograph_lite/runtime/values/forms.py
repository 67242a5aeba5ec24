"""The description of a staged value: which parts a graph holds, and what is known about the rest.

A form is immutable. Whatever makes one value out of several, be it a branch, a loop, a traced index or a pending
exception, joins their forms, packs each value into the arrays of the joined form, and unpacks the arrays that the
graph gives back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.values import aliases, attachments, dtypes
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.side_table import SideTable
from autograph_lite.runtime.values.trees import Tree, is_numeric

UNUSED: Any = object()  # Stands for a value on a path that never reads it.
Path = tuple[int, ...]


class Unset(NamedTuple):
    """No value at all. Joined with another form, it gives that one."""


class Constant(NamedTuple):
    """This very value, whatever it is. The graph holds none of it."""

    tree: Tree


class Array(NamedTuple):
    """A number or an array that the graph computes."""

    type: ArrayType
    facts: Facts
    # Set if on some paths it is an integer that its type would round or wrap. That travels beside it, with a flag.
    integer: Array | None = None
    attachment: attachments.Attachment | None = None

    def types(self, backend: Backend) -> list[ArrayType]:
        """Those of the arrays that the graph holds for it."""
        return [self.type, dtypes.flag_type(backend, self.type), self.integer.type] if self.integer else [self.type]

    def pack(self, backend: Backend, value: object, resolve: Callable[[Any], Any] = lambda value: value) -> list[Any]:
        """The arrays for any value that this form covers. `resolve` finds those that were traced in an inner graph."""
        if value is UNUSED:
            return list(map(backend.filler, self.types(backend)))
        if type(value) is Computed:
            return self.pack(backend, value.make(resolve))
        parts = [value]
        if self.integer:
            is_integer = dtypes.type_of(backend, value, "it").kind == "int"
            is_integer &= self.type.kind == "float" or facts_of(value).is_python
            parts += integer_part(value) or ((True, value) if is_integer else (False, 0))
        return [dtypes.cast(backend, resolve(part), of) for part, of in zip(parts, self.types(backend), strict=True)]

    def unpack(self, arrays: Iterator[Any]) -> Any:
        """The value of the next of `arrays`, which must be objects of their own."""
        value = described(next(arrays), self.facts)
        if self.integer:
            _integer_parts.set(value, IntegerPart(next(arrays), self.integer.unpack(arrays)))
        if self.attachment:
            self.attachment.library.attach(value, self.attachment.value)
        return value


class Record(NamedTuple):
    """A container with the structure of `example`, which is rebuilt from its fields."""

    example: Tree
    fields: tuple[Form, ...]


Form = Unset | Constant | Array | Record


class Computed:
    """A leaf that is made only when it is packed. `make` is given the `resolve` of the graph where its parts exist."""

    def __init__(self, make: Callable[[Callable[[Any], Any]], Any], form: Array, sources: Sequence[Any] = ()) -> None:
        """In Python it would share its elements with `sources`."""
        self.make, self.form, self.shape = make, form, form.type.shape
        described(self, form.facts)
        aliases.set_origins(self, [each for a in sources if aliases.has_axes(a) for each in aliases.origins(a)])


class IntegerPart(NamedTuple):
    is_integer: Any
    value: Any


_integer_parts: SideTable[IntegerPart] = SideTable()
integer_part = _integer_parts.get


def form_of(tree: Tree) -> Form:
    return Unset() if tree.value is UNUSED else Constant(tree)


def array_form(backend: Backend, value: object, label: str) -> Array:
    if type(value) is Computed:
        return value.form
    part, of = integer_part(value), dtypes.type_of(backend, value, label)
    integer = part and array_form(backend, part.value, label)
    return Array(of, facts_of(value), integer, attachments.of(value) if of.shape else None)


def opened(backend: Backend, form: Form, label: str) -> Form:
    """A constant container as a record of constants, and a constant number as an array. Any other form as it is."""
    if not isinstance(form, Constant):
        return form
    if form.tree.node:
        return Record(form.tree, tuple(map(form_of, form.tree.children)))
    contents = form.tree.contents
    return array_form(backend, contents, label) if is_numeric(contents) or type(contents) is Computed else form


def generalised(backend: Backend, form: Form, label: str) -> Form:
    """The form in which the graph holds every number."""
    form = opened(backend, form, label)
    if not isinstance(form, Record):
        return form
    fields = (generalised(backend, field, label + form.example.label(i)) for i, field in enumerate(form.fields))
    return Record(form.example, tuple(fields))


class Position(NamedTuple):
    """One array of a form, with what each of some values has there."""

    path: Path
    form: Array
    values: list[Any]


def positions(form: Form, sources: Sequence[Tree], path: Path = ()) -> Iterator[Position]:
    if isinstance(form, Array):
        yield Position(path, form, [source.contents for source in sources])
    elif isinstance(form, Record):
        for index, (field, parts) in enumerate(_fields(form, sources)):
            yield from positions(field, parts, (*path, index))


def labelled_types(form: Form, label: str) -> Iterator[tuple[str, ArrayType]]:
    if isinstance(form, Array):
        yield label, form.type
    elif isinstance(form, Record):
        for index, field in enumerate(form.fields):
            yield from labelled_types(field, label + form.example.label(index))


def assemble(form: Form, sources: Sequence[Tree], arrays: Iterator[Any], adopt: Callable[[Any, list[Any]], Any]) -> Any:
    """A value of this form, with the next of `arrays` at each position.

    `adopt` is given each rebuilt container and those that `sources` have in its place, and returns the one to use.
    """
    if isinstance(form, Record):
        assert form.example.node
        parts = [assemble(field, parts, arrays, adopt) for field, parts in _fields(form, sources)]
        return adopt(form.example.node.rebuild(parts), [source.value for source in sources])
    if isinstance(form, Constant):
        return form.tree.value
    return next(arrays) if isinstance(form, Array) else UNUSED


def parts_of(form: Record, source: Tree) -> list[Tree]:
    """What a value that `form` covers has in each field."""
    parts = None if source.value is UNUSED else form.example.aligned(source)
    return [source] * len(form.fields) if parts is None else parts


def _fields(form: Record, sources: Sequence[Tree]) -> Iterator[tuple[Form, list[Tree]]]:
    columns = [parts_of(form, source) for source in sources]
    return ((field, [column[index] for column in columns]) for index, field in enumerate(form.fields))
