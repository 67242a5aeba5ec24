"""Asking a value's type. A traced value that stands for a Python number is that kind of number."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import converted_frames, refusal
from autograph_lite.frameworks.active import symbolic_backend, tracer_backend
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.heap.layouts import is_boxed_number
from autograph_lite.runtime.operators.iterators import is_traced_range
from autograph_lite.runtime.values import aliases, facts, promotion
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins


def _one_answer(value: object, of_array: object, of_number: Callable[[type], Any]) -> Any:
    kinds = facts.python_types(value)
    if not kinds and staged_region() and facts.python_kind(value) is int:
        kinds = frozenset([int])  # Unconverted code has computed it from a loop's index, or the like.
    answers = {of_array if kind is object else of_number(kind) for kind in kinds}
    if len(answers) > 1:
        raise refusal("The type of this value differs between paths", "Give it one type, as with float().")
    return answers.pop() if answers else of_array


def _array_type(array: Any) -> type:
    if not state.numpy:
        return type(array)
    return (
        promotion.numpy().ndarray
        if aliases.has_axes(array) or is_boxed_number(array)
        else facts.python_kind(array) or promotion.dtype_of_array(array).type
    )


@takes_stand_ins
def isinstance_(*arguments: Any) -> Any:
    if len(arguments) == 2 and is_stand_in(arguments[1]):
        return arguments[1].staged_split(lambda kind: isinstance_(arguments[0], kind))
    if len(arguments) == 2 and is_stand_in(arguments[0]):
        if (kind := arguments[0].staged_type()) is None:
            return arguments[0].staged_split(lambda value: isinstance_(value, arguments[1]))
        return issubclass(kind, arguments[1])
    if arguments and is_traced_range(arguments[0]):
        arguments = (range(0), *arguments[1:])
    if len(arguments) == 2 and symbolic_backend(arguments[0]):
        return isinstance(0, arguments[1]) or isinstance(*arguments)
    if len(arguments) != 2 or not tracer_backend(arguments[0]):
        return isinstance(*arguments)
    of_array = issubclass(_array_type(arguments[0]), arguments[1]) if state.numpy else isinstance(*arguments)
    return _one_answer(arguments[0], of_array, lambda kind: issubclass(kind, arguments[1]))


@takes_stand_ins
def type_(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1 and is_stand_in(arguments[0]):
        return arguments[0].staged_type() or arguments[0].staged_split(type_)
    if len(arguments) == 1 and is_traced_range(arguments[0]):
        return range
    if len(arguments) == 1 and symbolic_backend(arguments[0]):
        return int
    if len(arguments) == 1 and tracer_backend(arguments[0]):
        return _one_answer(arguments[0], _array_type(arguments[0]), lambda kind: kind)
    if len(arguments) == 3 and isinstance(arguments[2], dict):  # A new class belongs to its caller's module.
        module = next(converted_frames(), sys._getframe(1)).f_globals.get("__name__")
        arguments = (*arguments[:2], {**arguments[2], "__module__": arguments[2].get("__module__", module)})
    return type(*arguments, **keywords)


def matched(take_apart: Callable[[Any], Any], subject: object) -> Any:
    """``take_apart(subject)``, which is a `match` with one pattern. It gives the parts, or None."""
    if is_stand_in(subject):
        return subject.staged_split(lambda value: matched(take_apart, value))
    return take_apart(subject)
