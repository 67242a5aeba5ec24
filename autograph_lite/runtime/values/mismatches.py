"""Finding the one type of a value that has two, and explaining why when there is none."""

from __future__ import annotations

import enum
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.errors import StagingError, message
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.context import mixed_frameworks
from autograph_lite.runtime.values.spec_nodes import spec_to_write
from autograph_lite.runtime.values.trees import Tree, is_equal, is_numeric
from autograph_lite.runtime.values.type_specs import attributes_of
from autograph_lite.runtime.values.unusable import UNBOUND

BRANCHES = ("on one path", "on the other")
ITERATIONS = ("before an iteration of the loop", "after it")


class StructureChange(StagingError):
    """Two values differ in structure. In a loop, running one iteration apart may cure it."""

    __module__ = "autograph_lite"
    __qualname__ = "StagingError"  # It is no part of the API, so a traceback shows it as its base.


StructureChange.__name__ = "StagingError"


def type_of(backend: Backend, value: Any, label: str) -> ArrayType:
    owner = array_backend(value)
    if owner and owner is not backend:
        raise mixed_frameworks(backend, owner)
    try:
        return backend.type_of(_without_name(value))
    except OverflowError:
        cause = f"`{label}` must become part of the graph, but {value} is too large for {backend.name}'s integers"
        raise refusal(cause, "Use a float, or a dtype that is wide enough.") from None


def cast(backend: Backend, value: Any, to: ArrayType) -> Any:
    return backend.cast(_without_name(value), to)


def _without_name(value: Any) -> Any:
    """A graph holds a member of an integer enum as its value."""
    return int(value) if issubclass(type(value), enum.Enum) else value


def common_type(backend: Backend, a: ArrayType, b: ArrayType, label: str, when: tuple[str, str]) -> ArrayType:
    """Promote as the eager program would: `0` to a float, and a scalar to a vector."""
    if a == b:
        return a
    shape = a.shape or b.shape
    problem = f"`{label}` is {describe_type(a)} {when[0]} and {describe_type(b)} {when[1]}"
    if "other" in (a.kind, b.kind) and a.dtype != b.dtype:
        raise structure_change(problem, "Give it one dtype.")
    if a.shape and b.shape and not backend.same_shape(a.shape, b.shape):
        remedy = "A graph has one shape for each value: pad to the larger one, and keep a mask or a length beside it."
        raise structure_change(problem, remedy)
    return backend.promote(a._replace(shape=shape), b._replace(shape=b.shape or shape))


def may_be_one_element(of: ArrayType) -> bool:
    return all(size is None or size is ... or size == 1 for size in of.shape)


def structure_change(cause: str, remedy: str, location: Any = None) -> StructureChange:
    return StructureChange(message(location or user_location(), cause, remedy))


def mismatch(backend: Backend, a: Tree, b: Tree, label: str, when: tuple[str, str]) -> StructureChange:
    first, second = describe(backend, a), describe(backend, b)
    cause = f"`{label}` is {first} {when[0]} and {'another one' if first == second else second} {when[1]}"
    values = (a.value, b.value)
    if any(value is UNBOUND for value in values):
        remedy = "Give it a value of the same type beforehand."
    elif any(value is None for value in values):
        remedy = "Use a value of the same type in place of None, and a separate flag that says whether it is set."
    elif any(isinstance(value, str) for value in values):
        remedy = "A graph holds only numbers: use an integer or an IntEnum."
    elif a.spec is not None and b.spec is not None and not is_equal(a.spec, b.spec):
        remedy = "A graph cannot change the static part of a value: give it equal specs on every path."
    elif a.node or b.node or type(a.value) is not type(b.value):
        remedy = "Give it the same structure on every path."
    elif callable(a.value) or not attributes_of(a.value) or hasattr(type(a.value), "__members__"):
        remedy = "A graph holds only numbers: use the object inside the branch, or keep an integer or an IntEnum."
    else:
        remedy = _how_to_carry(a.value)
    return structure_change(cause, remedy)


def _how_to_carry(value: Any) -> str:
    spec = spec_to_write(value, lambda part: not any(map(_may_hold_numbers, Tree(part).leaves())))
    return f"Change one {type(value).__name__} in place, make the class a dataclass, or register a spec:\n\n{spec}"


def _may_hold_numbers(value: Any) -> bool:
    return is_numeric(value) or (not callable(value) and any(map(is_numeric, attributes_of(value).values())))


def describe(backend: Backend, tree: Tree) -> str:
    value = tree.value
    if is_numeric(value):
        return describe_type(type_of(backend, value, "it"))
    if value is None or value is UNBOUND or isinstance(value, str):
        return repr(value)
    name = type(value).__name__
    if tree.spec is not None:
        return f"a {name} with {tree.spec!r}"
    if isinstance(value, dict):
        return f"a {name} with the keys {list(value)}"
    return f"a {name} of {len(tree.children)}" if isinstance(value, (tuple, list)) else f"a {name}"


def describe_type(of: ArrayType) -> str:
    dtype = str(getattr(of.dtype, "name", of.dtype)).rpartition(".")[2]
    return f"{dtype}[{', '.join(map(str, of.shape))}]"
