"""A call of a framework's own function, which knows nothing of the facts of its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import note_effect, state
from autograph_lite.runtime.operators.arithmetic import elementwise
from autograph_lite.runtime.operators.branches import Thunk, if_exp, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.sized import making
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.handlers import is_caught
from autograph_lite.runtime.values import aliases, dtypes, intervals, mismatches, progressions, recipes
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.intervals import Interval

# The functions and methods whose result depends on how many elements an array has, unless they are all zero.
COUNTING = frozenset("count_nonzero cumprod cumsum dot len norm prod size sum vdot".split())
_COPY_IN_NUMPY = ("conj", "conj_physical", "positive")  # PyTorch gives back a real tensor itself.
_KEEP_ZERO = frozenset(
    "abs absolute array asarray astype cast clone copy negative relu sign sin sqrt square tan tanh".split()
)


def refuse_counting(name: str, value: object) -> None:
    facts = facts_of(value)
    if facts.broadcast_at and not facts.is_zero:
        raise mismatches.structure_change(
            f"{name}() is taken of a value that {facts.broadcast_at} leaves a scalar on one path and an array "
            "on another",
            "Give it one shape there, as with the framework's full_like().",
        )


def framework_call(backend: Backend, function: Callable[..., Any], name: str, receiver: object) -> Callable[..., Any]:
    """A stand-in for a function of the framework, or for a method of one of its objects."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        arrays = [value for value in (receiver, *arguments, *keywords.values()) if backend.is_traced(value)]
        doubtful = [facts for facts in map(facts_of, arrays) if facts.broadcast_at or facts.mask_at]
        if doubtful:
            _refuse_doubtful(name, arrays)
        if name in making.NAMES and not backend.dynamic_shapes:
            given = (receiver, *arguments) if backend.is_array(receiver) else arguments
            if (sized_result := making.made_by(backend, name, function, given, keywords)) is not NotImplemented:
                return sized_result
        if len(arrays) == 1 and (error := backend.error_if_empty(name)) and is_caught(backend, error):
            if not keywords and len(arguments) == (arrays[0] is not receiver):
                return _reduced_unless_empty(backend, lambda: function(*arguments), name, arrays[0], error)
        if "print" in name or "callback" in name:
            note_effect()
        result = function(*_frozen(backend, arguments), **_frozen(backend, keywords))
        if state.axes and recipes.recipe_of(result):  # As `asarray` does, it has given back a plain value as an array.
            result = backend.apply("copy", result)
        if name in ("arange", "range") and backend.is_array(result) and backend.is_immutable(result):
            if {*map(type, arguments)} == {int} and len(arguments) <= 3 and not keywords:
                progressions.note(result, range(*arguments))
        if name in _COPY_IN_NUMPY and not backend.immutable_arrays and arrays and result is arrays[0]:
            return described(backend.get_item(result, ...), Facts(aliased_by=name))
        if facts_of(receiver).is_numpy and backend.is_traced(result) and aliases.has_axes(result):
            return result if result is receiver else described(result, Facts(is_numpy=True))
        if arrays and (bounds := _bounds(backend, name, arrays[0], arguments, result)):
            return described(result, facts_of(result)._replace(bounds=bounds))
        if not (doubtful and backend.is_traced(result) and aliases.has_axes(result)):
            return result
        if any(result is array for array in arrays):
            return result
        facts = elementwise(result, arrays, name in _KEEP_ZERO and facts_of(arrays[0]).is_zero)
        keeps_mask = name in ("array", "asarray", "clone", "copy") and len(arguments) + len(keywords) <= 1
        return described(result, facts if keeps_mask else facts._replace(mask_at=None))

    return call


def _reduced_unless_empty(backend: Backend, reduce: Thunk, name: str, array: Any, error: Exception) -> Any:
    """The graph runs on after an exception that a handler takes, so it must not reach the reduction."""
    is_empty = truth(compare(backend.length(backend.apply("reshape", array, (-1,))), "==", 0))
    checks.fail_if(backend, is_empty, error)
    of = backend.type_of(0)._replace(weak=False) if name.startswith("arg") else backend.type_of(array)
    return if_exp(is_empty, lambda: backend.filler(of._replace(shape=())), reduce)


def _bounds(backend: Backend, name: str, array: object, arguments: tuple[Any, ...], result: object) -> Interval | None:
    """What the functions that make an index are sure to give, so that using it needs no check."""
    if name not in ("argmax", "argmin", "clip", "clamp") or not backend.is_traced(result) or result is array:
        return None
    if name.startswith("arg"):
        shape = backend.type_of(array).shape
        return Interval(0, math.prod(shape) - 1) if all(type(size) is int for size in shape) else None
    are_integers = backend.type_of(result).kind == "int" and [*map(type, arguments[-2:])] == [int, int]
    return intervals.spanning(arguments[-2:]) if are_integers else None


def _refuse_doubtful(name: str, arrays: list[Any]) -> None:
    if name in COUNTING:
        refuse_counting(name, arrays[0])
    if name in ("invert", "bitwise_not") and (location := facts_of(arrays[0]).mask_at):
        raise refusal(f"{name}() is taken of what {location} leaves booleans on one path only", "Give it one dtype.")


def _frozen(backend: Backend, value: Any, depth: int = 3) -> Any:
    """`value` with its NumPy arrays as they are now. A container that holds none stays the object that it is."""
    kind = type(value)
    if not depth or not (kind is tuple or kind is list or kind is dict):
        return dtypes.frozen(backend, value)
    parts = list(value.values() if kind is dict else value)
    new = [_frozen(backend, part, depth - 1) for part in parts]
    if all(a is b for a, b in zip(parts, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if kind is dict else kind(new)
