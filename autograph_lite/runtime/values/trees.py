"""Values as trees: containers that a graph can carry piece by piece, over arrays, numbers and static objects."""

from __future__ import annotations

import collections
import copy
import enum
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Any

from autograph_lite.frameworks.active import (
    PLAIN_TYPES,
    active_backends,
    array_backend,
    symbolic_backend,
    tracer_backend,
)
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.context import mixed_frameworks, state
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.libraries import library_of
from autograph_lite.runtime.values.spec_nodes import SpecKey, spec_node
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.type_specs import TypeSpec, attributes_of, spec_class_for
from autograph_lite.runtime.values.unusable import UNBOUND

_NUMBERS = (bool, int, float, complex)
_DEEPEST = 64
_NONE: Mapping[int, Any] = MappingProxyType({})


class Tree:
    """A value, taken apart as it is now. A leaf has no `node`."""

    __slots__ = ("_coerced", "children", "contents", "node", "value")

    def __init__(self, value: Any, successors: Mapping[int, Any] = _NONE, ancestors: tuple[int, ...] = ()) -> None:
        """`successors` has the contents of each array that has been written, by its identity."""
        if is_stand_in(value):
            value = value.staged_narrowed()
        self.value, self.contents = value, successors.get(id(value), value)
        self._coerced: dict[Tree, list[Tree] | None] | None = None
        self.node = None if id(value) in ancestors or len(ancestors) > _DEEPEST else take_apart(value)
        parts = self.node.children if self.node else ()
        self.children = [Tree(part, successors, (*ancestors, id(value))) for part in parts]

    def leaves(self) -> Iterator[Any]:
        if self.node is None:
            yield self.value
        for child in self.children:
            yield from child.leaves()

    def labelled(self, label: str) -> Iterator[tuple[str, Any]]:
        """The leaves, each with the way to it from a value that is called `label`."""
        if self.node is None:
            yield label, self.value
        for index, child in enumerate(self.children):
            yield from child.labelled(label + self.label(index))

    def rebuilt(self, leaves: Iterator[Any]) -> Any:
        """A value of this structure with other leaves. A part whose leaves are all the same is kept."""
        if self.node is None:
            return next(leaves)
        parts = [child.rebuilt(leaves) for child in self.children]
        unchanged = all(part is child.value for part, child in zip(parts, self.children, strict=True))
        return self.value if unchanged else self.node.rebuild(parts)

    def order_of(self, other: Tree) -> Sequence[int] | None:
        """Where `other` has each of this tree's children, or None if the two differ at the top."""
        if self.node is None or other.node is None or not is_equal(self.node.key, other.node.key):
            return None
        if self.node.labels == other.node.labels or not (self.node.labels and other.node.labels):
            return range(len(self.children))
        return list(map(other.node.labels.index, self.node.labels))

    def aligned(self, other: Tree) -> list[Tree] | None:
        """The children of `other` in that order."""
        if (order := self.order_of(other)) is not None:
            return [other.children[index] for index in order]
        if not is_stand_in(self.value):
            return None
        # Kept, since a merge knows the parts by their identity.
        coerced = other._coerced = other._coerced or {}
        if self not in coerced:
            coerced[self] = self.value.staged_parts(other)
        return coerced[self]

    @property
    def spec(self) -> TypeSpec | None:
        return self.node.key.spec if self.node and type(self.node.key) is SpecKey else None

    def label(self, index: int) -> str:
        if self.spec is not None:
            held = (
                f".{name}" for name, part in attributes_of(self.value).items() if part is self.children[index].value
            )
            return next(held, f"<component {index}>")
        return self.node.labels[index] if self.node and self.node.labels else f"[{index}]"


def take_apart(value: Any) -> Node | None:
    kind = type(value)
    if kind is tuple or kind is list:
        return Node(list(value), (kind, len(value)), kind)
    if is_stand_in(value):
        return value.staged_node()
    if (type(kind) is type and kind in PLAIN_TYPES) or is_numeric(value):
        return None
    if spec := spec_class_for(kind):
        return spec_node(spec, value)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return Node(list(value), kind, lambda parts: tuple.__new__(kind, parts), [f".{name}" for name in kind._fields])
    if kind in (dict, collections.OrderedDict, collections.defaultdict, collections.Counter):
        return _dict_node(value)
    if kind is collections.deque:
        return Node(list(value), (kind, len(value), value.maxlen), lambda parts: kind(parts, value.maxlen))
    if (library := library_of(kind)) and library.is_opaque(value):
        return None
    for backend in active_backends():
        if node := backend.take_apart(value):
            return node
    if kind is SimpleNamespace or hasattr(kind, "__dataclass_fields__") or any(kind is k for k in state.record_types):
        return _exception_node(value) if issubclass(kind, BaseException) else _record_node(value)
    return None


def _dict_node(value: dict[Any, Any]) -> Node:
    keys = list(value)

    def rebuild(parts: list[Any]) -> Any:
        new = copy.copy(value)
        new.clear()
        for key, part in zip(keys, parts, strict=True):
            new[key] = part
        return new

    # The order counts: iterating over the dict shows it.
    return Node(list(value.values()), (type(value), keys), rebuild, [f"[{key!r}]" for key in keys])


def _record_node(value: object) -> Node:
    members = [member for base in type(value).__mro__ if "__slots__" in vars(base) for member in vars(base).values()]
    slotted = [
        each.__name__ for each in members if type(each) is MemberDescriptorType and hasattr(value, each.__name__)
    ]
    held = [*slotted, *getattr(value, "__dict__", ())]
    fields = [name for name in getattr(type(value), "__dataclass_fields__", ()) if name in held]
    names = list(dict.fromkeys([*fields, *held]))

    def rebuild(parts: list[Any]) -> Any:
        # Not through `__init__`, which may check or change the values a second time.
        new = SimpleNamespace() if type(value) is SimpleNamespace else object.__new__(type(value))
        for name, part in zip(names, parts, strict=True):
            if part is not UNBOUND:
                object.__setattr__(new, name, part)
        return new

    labels = [f".{name}" for name in names]
    return Node([getattr(value, name) for name in names], (type(value), frozenset(names)), rebuild, labels)


def _exception_node(error: BaseException) -> Node:
    kind, names = type(error), list(vars(error))
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")

    def rebuild(parts: list[Any]) -> Any:
        new = builtin.__new__(kind, *parts[0])
        builtin.__init__(new, *parts[0])
        vars(new).update(zip(names, parts[1:], strict=True))
        return new

    labels = [f".{name}" for name in ("args", *names)]
    return Node([error.args, *vars(error).values()], (kind, len(error.args), frozenset(names)), rebuild, labels)


def is_numeric(value: Any) -> bool:
    """Whether `value` is a number or an array, which a graph can hold."""
    kind = type(value)
    if type(kind) is type and kind in _NUMBERS:
        return True
    if array_backend(value) or symbolic_backend(value) or issubclass(kind, (enum.IntEnum, enum.IntFlag)):
        return True
    is_numpys = is_numpy(value) or issubclass(kind, getattr(sys.modules.get("numpy"), "generic", ()))
    return is_numpys and value.dtype.kind in "biufc"


def is_equal(first: object, second: object) -> bool:
    """Whether two static values are interchangeable."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if type(first) is float:
        return repr(first) == repr(second)  # Tells the zeros apart, and finds NaN equal to itself.
    if array_backend(first) or is_numpy(first):
        return False
    try:
        return (first == second) is True
    except Exception:  # An object that compares arrays inside it.
        return False


def mapped(value: object, is_special: Callable[[Any], bool], replace: Callable[[Any], Any]) -> Any:
    """`value` with its special parts replaced. A container that holds none is kept."""
    if is_special(value):
        return replace(value)
    node = take_apart(value)
    parts = [mapped(part, is_special, replace) for part in node.children] if node else []
    return node.rebuild(parts) if node and any(a is not b for a, b in zip(parts, node.children, strict=True)) else value


def staging_backend(*values: object) -> Backend | None:
    """The backend of any traced value or stand-in within these."""
    todo = [Tree(values)]
    for tree in todo:  # The list grows.
        if backend := tree.value.staged_backend if is_stand_in(tree.value) else tracer_backend(tree.value):
            return backend
        todo += tree.children
    return None


def traced_leaves(value: object) -> list[Any]:
    return [leaf for leaf in Tree(value).leaves() if tracer_backend(leaf)]


def backend_within(*values: Any) -> Backend | None:
    """The backend that is tracing any part of these values."""
    found = None
    for leaf in traced_leaves(values):
        backend = tracer_backend(leaf)
        if found and backend and backend is not found:
            raise mixed_frameworks(found, backend)
        found = backend
    return found
