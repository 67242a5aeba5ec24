"""Branches, and the operators that branch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import symbolic_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.iterators import TracedRange
from autograph_lite.runtime.operators.special_methods import class_attribute, length_method, special_method
from autograph_lite.runtime.staging import tables
from autograph_lite.runtime.staging.branch import Arm, stage_if
from autograph_lite.runtime.values import facts, knowledge, recipes
from autograph_lite.runtime.values.dtypes import describe_type, may_be_one_element
from autograph_lite.runtime.values.stand_ins import is_stand_in

Thunk = Callable[[], Any]
_NESTED_OPERANDS = 8  # Each operand of `and` is a conditional inside the last, so a long row is staged in groups.


def truth(value: object) -> Any:
    """``bool(value)``: True, False or a traced boolean scalar."""
    if value is True or value is False:
        return value
    backend = tracer_backend(value)
    if backend is None:
        if is_stand_in(value):
            return truth(value.staged_truth())
        if symbolic_backend(value):
            known = symbolic.compared(value, operator.ne, 0)
            return truth(symbolic.traced(value)) if known is None else known
        if method := special_method(value, "__bool__"):
            result = method()
            if type(result) is bool or tracer_backend(result):
                return truth(result)
            raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
        if type(value) is TracedRange:
            return value.is_iterator or truth(value.length() > 0)
        if (length := length_method(value)) and class_attribute(type(value), "__bool__") is None:
            return truth(length())
        return bool(value)
    if state.axes and (known := tables.constant_truth(value)) is not None:
        return known
    of, given = backend.type_of(value), value
    if not may_be_one_element(of):
        raise refusal(
            f"The condition is {describe_type(of)}, which has no one truth value",
            "Reduce it with any() or all(), or choose element by element with the framework's where().",
        )
    if of.shape:
        value = backend.apply("reshape", value, ())
    if of.kind != "bool":
        value = facts.described(backend.apply("not_equal", value, 0), facts.Facts(is_static=facts.are_static(value)))
    return recipes.noted(value, bool, given) if backend.is_traced(value) else bool(value)


def _decided(value: object) -> Any:
    """Its truth, which is plain if only constants decide it. A later iteration of a loop might change one in place."""
    test = truth(value)
    if type(test) is bool or state.loops or not (target := backend_of(test).target):
        return test
    known = target.constant_truth(test)
    return test if known is None else known


def backend_of(condition: object) -> Backend:
    """The backend of a value that is known to be traced."""
    backend = tracer_backend(condition)
    assert backend is not None
    return backend


def if_stmt(test: object, body: Arm, orelse: Arm, dead: Sequence[Sequence[str]] = ((), ())) -> None:
    """``if test: body() else: orelse()``. `dead` names the variables that nothing reads after each arm."""
    test = test if test is True or test is False else _decided(test)
    if test is True:
        if body:
            body()
    elif test is False:
        if orelse:
            orelse()
    else:
        stage_if(backend_of(test), test, body, orelse, dead=dead)


def if_exp(test: object, body: Thunk, orelse: Thunk) -> Any:
    """``body() if test else orelse()``"""
    test = test if test is True or test is False else _decided(test)
    if type(test) is bool:
        return body() if test else orelse()
    return stage_if(backend_of(test), test, body, orelse)


def not_(value: object) -> Any:
    value = truth(value)
    if type(value) is bool:
        return not value
    negation = facts.as_bool(backend_of(value).apply("logical_not", value), value)
    return knowledge.testing(recipes.noted(negation, operator.not_, value), value, [False])


def python_bool(condition: object) -> Any:
    """A condition as the True or False that Python would give."""
    if type(condition) is bool:
        return condition
    copy = facts.as_bool(backend_of(condition).apply("copy", condition), condition)
    return knowledge.testing(recipes.noted(copy, bool, condition), condition, [True])


def bool_(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) != 1 or keywords:
        return bool(*arguments, **keywords)
    return python_bool(truth(arguments[0]))


def _short_circuit(value: object, rest: Sequence[Thunk], stop_on: bool, in_test: bool) -> Any:
    index = 0
    while index < len(rest):
        test = value if value is True or value is False else _decided(value)
        if test is stop_on:
            return test if in_test else value
        if type(test) is bool:
            value, index = rest[index](), index + 1
        else:
            group, index = rest[index : index + _NESTED_OPERANDS], index + _NESTED_OPERANDS
            value = _stage_short_circuit(test, stop_on if in_test else value, group, stop_on, in_test)
    return truth(value) if in_test else value


def _stage_short_circuit(test: object, if_stopped: object, rest: Sequence[Thunk], stop_on: bool, in_test: bool) -> Any:
    def go_on() -> Any:
        return _short_circuit(rest[0](), rest[1:], stop_on, in_test)

    def stop() -> Any:
        return if_stopped

    return stage_if(backend_of(test), test, *((stop, go_on) if stop_on else (go_on, stop)), in_test=True)


def and_(first: object, *rest: Thunk) -> Any:
    return _short_circuit(first, rest, False, False)


def or_(first: object, *rest: Thunk) -> Any:
    return _short_circuit(first, rest, True, False)


def all_of(first: object, *rest: Thunk) -> Any:
    """The truth of ``first and rest[0]() and ...``"""
    return _short_circuit(first, rest, False, True)


def any_of(first: object, *rest: Thunk) -> Any:
    """The truth of ``first or rest[0]() or ...``"""
    return _short_circuit(first, rest, True, True)


def plain(value: object) -> Any:
    """`value`, where Python is about to take its truth and nothing can be staged."""
    if (tracer_backend(value) or is_stand_in(value) or symbolic_backend(value)) and type(truth(value)) is not bool:
        raise refusal(
            "This condition is traced, but it cannot be staged: it filters a comprehension, or guards a `yield` or "
            "an `await`, or is in a function that reads its own variables through locals() or eval()",
            "Move the branch into a function of its own, or compute both values and choose with `a if c else b`.",
        )
    return value


def static(value: object) -> Any:
    """The same for a condition, of which only the truth is used."""
    return value if type(value) is bool else plain(_decided(value))
