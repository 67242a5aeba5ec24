"""Explaining why two forms have no join."""

from __future__ import annotations

import enum
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal, user_label, user_location
from autograph_lite.errors import Location, StagingError
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.runtime.context import Cure, advising
from autograph_lite.runtime.values.dtypes import describe_type
from autograph_lite.runtime.values.forms import Array, Constant, Form, Record
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_equal
from autograph_lite.runtime.values.unusable import UNBOUND

Sides = tuple[str, str]
BRANCHES: Sides = ("on one path", "on the other")
ITERATIONS: Sides = ("before an iteration of the loop", "after it")
INDICES: Sides = ("at one index", "at another")
ONE_SHAPE = "A graph has one shape for each value: pad to the larger one, and keep a mask or a length beside it."


class Place(NamedTuple):
    """What is being joined, in the user's terms."""

    label: str
    sides: Sides
    location: Location | None
    widens: bool = True  # Whether two ordinary values may be joined into a stand-in.

    @staticmethod
    def here(label: str, sides: Sides) -> Place:
        return Place(label, sides, user_location())

    def inside(self, container: Tree, index: int) -> Place:
        return self._replace(label=self.label + container.label(index))


def structure_change(cause: str, remedy: str, location: Location | None = None) -> StagingError:
    """The refusal of two values that differ in structure. In a loop, peeling an iteration may cure it."""
    return advising(Cure.PEEL, refusal(cause, remedy, location))


def _differing(first: str, second: str, place: Place, remedy: str) -> StagingError:
    second = "another one" if first == second else second
    cause = f"`{user_label(place.label)}` is {first} {place.sides[0]} and {second} {place.sides[1]}"
    return structure_change(cause, remedy, place.location)


def of_dtype(a: ArrayType, b: ArrayType, place: Place) -> StagingError:
    return _differing(describe_type(a), describe_type(b), place, "Give it one dtype.")


def of_shape(a: ArrayType, b: ArrayType, place: Place) -> StagingError:
    error = _differing(describe_type(a), describe_type(b), place, ONE_SHAPE)
    vars(error)["_resized"] = place.label
    return error


def resized_place(error: BaseException) -> str | None:
    """What has two shapes, if that is the error. Peeling seldom cures it a second time."""
    return vars(error).get("_resized")


def of_structure(a: Form, b: Form, place: Place) -> StagingError:
    return _differing(describe_form(a), describe_form(b), place, _remedy(_example(a), _example(b)))


def _example(form: Form) -> Tree:
    return form.example if isinstance(form, Record) else form.tree if isinstance(form, Constant) else Tree(0)


def _remedy(a: Tree, b: Tree) -> str:
    if a.value is UNBOUND or b.value is UNBOUND:
        return "Give it a value of the same type beforehand."
    if a.spec is not None and b.spec is not None and not is_equal(a.spec, b.spec):
        return "A graph cannot change the static part of a value: give it equal specs on every path."
    return "Give it the same structure on every path."


def describe_value(value: Any) -> str:
    if backend := array_backend(value):
        return describe_type(backend.type_of(value))
    return describe_form(Constant(Tree(value)))


def describe_form(form: Form) -> str:
    if isinstance(form, Array):
        return describe_type(form.type)
    tree = _example(form)
    value, name = tree.value, type(tree.value).__name__
    if is_stand_in(value):
        return repr(value)[1:-1]
    if value is None or value is UNBOUND or isinstance(value, str):
        return repr(value)
    if isinstance(value, enum.Enum):
        return f"{name}.{value.name}"
    if isinstance(value, (FunctionType, BuiltinFunctionType, MethodType, type)):
        return f"`{value.__name__}`"
    one = f"an {name}" if name.lower().startswith(tuple("aeio")) else f"a {name}"
    if tree.spec is not None:
        return f"{one} with {tree.spec!r}"
    if isinstance(value, dict):
        return f"{one} with the keys {list(value)}"
    return f"{one} of {len(tree.children)}" if isinstance(value, (tuple, list)) else one
