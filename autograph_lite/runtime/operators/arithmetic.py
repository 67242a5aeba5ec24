"""Arithmetic, in which a traced number acts as the Python number that it stands for and keeps its facts."""

from __future__ import annotations

import enum
import functools
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import request_unrolling, state
from autograph_lite.runtime.heap import hooks, views
from autograph_lite.runtime.operators import integers, symbolic, ufunc_errors
from autograph_lite.runtime.operators.integers import Overflows
from autograph_lite.runtime.operators.operations import BITWISE, FUNCTIONS, IN_PLACE, OPERATIONS, UNARY
from autograph_lite.runtime.operators.special_methods import converted, converted_operator, special_method
from autograph_lite.runtime.staging import checks, resizing, tables
from autograph_lite.runtime.staging.handlers import is_caught, refuse_if_caught
from autograph_lite.runtime.values import aliases, dtypes, intervals, mismatches, promotion
from autograph_lite.runtime.values.facts import NO_FACTS, PYTHON_NUMBERS, Facts, described, facts_of, python_kind
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.intervals import BOOLEANS, ZERO, Interval
from autograph_lite.runtime.values.side_table import SideTable
from autograph_lite.runtime.values.stand_ins import answer, is_stand_in
from autograph_lite.runtime.values.trees import is_numeric

_NUMBERS = (bool, int, float, complex)  # Each can hold the ones before it.
_DIVISIONS = ("/", "//", "%")
_SOMETIMES_BOOL = frozenset([bool, object])


_shifts: SideTable[tuple[object, int]] = SideTable()  # A traced integer, as another one plus a constant.


def distance(start: object, stop: object) -> int | None:
    """``stop - start``, if both are one traced integer plus constants."""
    (first, before), (second, after) = (_shifts.get(each) or (each, 0) for each in (start, stop))
    return after - before if first is second and tracer_backend(first) else None


def binary(
    left: object,
    symbol: str,
    right: object,
    *,
    in_place: bool = False,
    is_negated: bool = False,
    overflows: Overflows | None = None,
) -> Any:
    """``left <symbol> right``

    `is_negated` says that the source has a minus before `right`. `overflows` takes the check of the result's width,
    for a caller that may not need it.
    """
    stage = functools.partial(_binary, left, symbol, right, in_place, is_negated, overflows)
    is_whole = symbol != "/" and (symbol != "**" or (type(right) is int and right >= 0))
    result = tables.computed(FUNCTIONS[symbol], (left, right), stage, is_whole) if state.axes else stage()
    base, step = (right, left) if symbol == "+" and type(left) is int else (left, right)
    if type(step) is int and symbol in ("+", "-") and result is not base and (backend := tracer_backend(base)):
        if backend.immutable_arrays and not aliases.has_axes(base):
            origin, offset = _shifts.get(base) or (base, 0)
            _shifts.set(result, (origin, offset + (step if symbol == "+" else -step)))
    return result


def lists_as_arrays(left: Any, right: Any) -> list[Any]:
    """Beside one of NumPy's arrays, a list or a tuple is an array too."""
    for at, (sequence, other) in enumerate([(left, right), (right, left)] if state.numpy else ()):
        if type(sequence) in (list, tuple) and tracer_backend(other) and aliases.has_axes(other):
            array = converted(promotion.numpy().asarray)(sequence)
            return [other, array] if at else [array, other]
    return [left, right]


def _binary(
    left: object, symbol: str, right: object, in_place: bool, is_negated: bool, overflows: Overflows | None
) -> Any:
    function = (IN_PLACE if in_place else FUNCTIONS)[symbol]
    left, right = lists_as_arrays(left, right)
    left, right = symbolic.for_arithmetic(left, symbol, right)
    backend = tracer_backend(left) or tracer_backend(right)
    if backend is None or not (is_numeric(left) and is_numeric(right)):
        if is_stand_in(left) or is_stand_in(right):
            if in_place and is_stand_in(right) and right.staged_type() and type(left) in resizing.STAND_INS:
                if (left := resizing.widen(right.staged_backend, left)) is None:
                    raise right.staged_refusal("is added to a container that code which is not converted holds")
            result = answer(lambda each: each.staged_binary(left, symbol, right, in_place), left, right)
            if result is not NotImplemented:
                return result
        if symbol == "*" and backend and (type(left) in (list, tuple) or type(right) in (list, tuple)):
            if (repeated := resizing.repeated(backend, left, right, in_place)) is not NotImplemented:
                return repeated
        symbolic.refuse_coinciding(left, right)
        hooks.before_operator(left, right, in_place=in_place)
        return (converted_operator(left, OPERATIONS[symbol].name, symbol, right, in_place) or function)(left, right)
    if not state.numpy or integer_part(left) or integer_part(right) or (python_kind(left) and python_kind(right)):
        return _of_traced(backend, left, symbol, right, in_place, is_negated, overflows)
    operands = promotion.for_operator(backend, left, symbol, right)
    for number, other in (operands, operands[::-1]) if symbol != "/" else ():
        if python_kind(number) is int and hasattr(other, "dtype"):
            ufunc_errors.check_fits(backend, number, promotion.dtype_of_array(other))
    return ufunc_errors.computed(
        backend,
        promotion.UFUNCS[symbol],
        operands,
        lambda a, b: _of_traced(backend, a, symbol, b, in_place, is_negated, overflows),
    )


def _of_traced(
    backend: Backend,
    left: object,
    symbol: str,
    right: object,
    in_place: bool,
    is_negated: bool,
    overflows: Overflows | None,
) -> Any:
    function = (IN_PLACE if in_place else FUNCTIONS)[symbol]
    a, b = facts_of(left), facts_of(right)
    if a is NO_FACTS and b is NO_FACTS and symbol not in (*_DIVISIONS, "**"):
        return function(left, right)
    if integers.must_split(backend, left, right):
        return integers.split(backend, left, lambda each: binary(each, symbol, right))
    if integers.must_split(backend, right, left):
        in_place = in_place and not a.python_types
        return integers.split(backend, right, lambda each: binary(left, symbol, each, in_place=in_place))
    may_be_shared = in_place and object in a.python_types and not backend.immutable_arrays
    if _may_be_number(left, a) and _may_be_number(right, b) and not may_be_shared:
        return _of_numbers(backend, left, symbol, right, is_negated, overflows)
    if a.mask_at and b.mask_at and symbol in ("+", "-"):
        raise _was_mask(a)
    if bool in a.python_types | b.python_types and symbol not in BITWISE:
        if not (symbol in ("+", "*") and _is_bool(backend, left) and _is_bool(backend, right)):
            left, right = as_integer(left), as_integer(right)
    value = function(*_for_the_graph(backend, left, symbol, right))
    if value is left or value is right or not backend.is_traced(value):
        return value if in_place else views.distinct(value, [left, right])
    if symbol in ("%", "&") and type(right) is int and right > 0 and backend.type_of(value).kind == "int":
        return described(value, Facts(bounds=Interval(0, right - (symbol == "%"))))
    if not (a.broadcast_at or b.broadcast_at or a.mask_at or b.mask_at):
        return value
    keeps_zero = {"*": a.is_zero or b.is_zero, "/": a.is_zero, "**": a.is_zero and type(right) is int and right > 0}
    derived = elementwise(value, [left, right], keeps_zero.get(symbol, a.is_zero and b.is_zero))
    return described(value, derived if symbol in BITWISE else derived._replace(mask_at=None))


def _may_be_number(value: object, facts: Facts) -> bool:
    """Whether it is a Python number on some path, or one of NumPy's wide integers."""
    return bool(facts.python_types or facts.range or (not aliases.has_axes(value) and python_kind(value)))


def _for_the_graph(backend: Backend, left: Any, symbol: str, right: Any) -> list[Any]:
    """The operands. A constant that is too large for the graph's integers may still fit its floats."""
    operands = [left, right]
    for position, value in enumerate(operands):
        if not backend.is_traced(value):
            span = Interval(value, value) if type(value) is int else dtypes.numpy_range(value)
            if span and not dtypes.integer_limits(backend).covers(span):
                if symbol == "/" or backend.type_of(operands[1 - position]).kind == "float":
                    value = value * 1.0
            operands[position] = dtypes.graph_constant(backend, value)
    return operands


def elementwise(value: Any, operands: list[Any], is_zero: bool) -> Facts:
    """The facts of an array that was computed element by element."""
    if not any(facts_of(each).broadcast_at or facts_of(each).mask_at for each in operands):
        return NO_FACTS  # Comparing sizes may need their values.
    arrays = [facts_of(each) for each in operands if aliases.has_axes(each) and each.shape == value.shape]
    broadcast_at = arrays[0].broadcast_at if arrays and all(each.broadcast_at for each in arrays) else None
    mask_at = next((each.mask_at for each in arrays if each.mask_at), None)
    return Facts(broadcast_at=broadcast_at, is_zero=is_zero and bool(broadcast_at), mask_at=mask_at)


def _was_mask(facts: Facts) -> Exception:
    return refusal(
        f"This value is an array of booleans on one path from {facts.mask_at} and of numbers on another, and the two "
        "mean different things here",
        "Give it one dtype there.",
    )


def refuse_lost_mask(value: object) -> None:
    if (facts := facts_of(value)).mask_at:
        raise _was_mask(facts)


def _is_bool(backend: Backend, value: object) -> bool:
    return dtypes.type_of(backend, value, "an operand").kind == "bool"


def as_integer(value: object) -> Any:
    """A traced Python `bool` as an `int`. ``True + True`` is 2 in Python, but True for arrays."""
    facts, backend = facts_of(value), tracer_backend(value)
    if backend is None or bool not in facts.python_types or not _is_bool(backend, value):
        return value
    for loop in state.loops:
        loop.counts_bools = True
    types = frozenset([int]) | facts.python_types & {object}
    return described(backend.apply("where", value, 1, 0), facts._replace(python_types=types))


def _sometimes_bool() -> Exception:
    return mismatches.structure_change(
        "This value is Python's True or False on one path and an array's on another, and the two differ here",
        "Use `not`, `or` or int() in place of `~` or `+`.",
    )


def _result_types(first: frozenset[type], symbol: str, second: frozenset[type]) -> frozenset[type]:
    def of(a: type, b: type) -> type:
        if a is object or b is object:
            return object
        least = bool if symbol in BITWISE else float if symbol == "/" else int
        return max((kind if kind in _NUMBERS else int for kind in (a, b, least)), key=_NUMBERS.index)

    return frozenset(of(a, b) for a in first for b in second)


def _of_numbers(
    backend: Backend, left: object, symbol: str, right: Any, is_negated: bool, overflows: Overflows | None
) -> Any:
    a, b, operation = facts_of(left), facts_of(right), OPERATIONS[symbol]
    kinds = [_kind(backend, side) for side in (left, right)]
    types = _result_types(a.python_types, symbol, b.python_types) | (a.python_types | b.python_types) & {object}
    facts = Facts(types, is_static=a.is_static and b.is_static)
    if kinds == [bool, bool] and symbol == "+" and object in types:
        raise _sometimes_bool()
    if symbol not in BITWISE or kinds != [bool, bool]:
        left, right = (int(side) if type(side) is bool else as_integer(side) for side in (left, right))
    are_pythons = not any(each.range and not each.python_types for each in (a, b))
    if symbol in _DIVISIONS and are_pythons and _may_be_zero(backend, right):
        if is_caught(backend, by_zero := ZeroDivisionError("division by zero")):
            checks.fail_if(backend, right == 0, by_zero)
    is_integer = operation.range_of is not None and all(kind in (bool, int) for kind in kinds)
    if symbol == "**":
        if is_integer and (b.range.low < 0 and (b.range.high <= 0 or is_negated) if b.range else is_negated):
            is_integer, left = False, left * 1.0 if type(left) is int else integers.as_float(backend, left)
            facts = facts._replace(python_types=types & {object} | {float})
        elif is_integer and backend.is_traced(right) and not (b.range and b.range.low >= 0):
            request_unrolling()
            error = ValueError("An integer is raised to a traced power that is negative. Make the base a float.")
            checks.fail_past_limit(backend, right < 0, error)
        if not is_integer:
            _refuse_caught_power(backend, left, right)
    if is_integer and symbol in ("*", "<<", "**") and bool(a.range) != bool(b.range):
        # A weakly typed argument is the framework's own, but its product with an integer of the graph's is Python's.
        if backend.is_traced(left) and backend.is_traced(right) and object not in types:
            unknown = Facts(frozenset([int]), dtypes.integer_limits(backend))
            a, b = (each if each.range else unknown for each in (a, b))
            facts = facts._replace(python_types=frozenset([int]))
    if is_integer and a.range and b.range:
        assert operation.range_of
        is_bool = symbol in BITWISE and kinds == [bool, bool]
        span = operation.range_of(a.range, b.range).clipped(BOOLEANS if is_bool else intervals.UNLIMITED)
        facts = facts._replace(range=span, offsets=integers.offsets_of(a, symbol, b))
        return integers.exactly(backend, FUNCTIONS[symbol], operation.estimate, [left, right], facts, symbol, overflows)
    return integers.own(backend, FUNCTIONS[symbol](*_for_the_graph(backend, left, symbol, right)), [left, right], facts)


def _kind(backend: Backend, number: object) -> type | None:
    return PYTHON_NUMBERS.get(backend.type_of(number).kind) if backend.is_traced(number) else python_kind(number) or int


def _may_be_zero(backend: Backend, number: object) -> bool:
    if not backend.is_traced(number):
        return not number
    span = facts_of(number).range
    return span is None or span.has(0)


def _refuse_caught_power(backend: Backend, base: Any, exponent: Any) -> None:
    """A float's power raises in Python if it divides by zero, or if it is larger than a graph's can be."""
    span = facts_of(exponent).range
    is_constant = type(exponent) in (int, float)
    is_natural = exponent >= 0 if is_constant else bool(span and span.low >= 0)
    if not is_natural and _may_be_zero(backend, base):
        refuse_if_caught(ZeroDivisionError())
    if not (is_natural and (exponent <= 8 if is_constant else type(base) is float and abs(base) <= 1)):
        refuse_if_caught(OverflowError())


def unary(symbol: str, value: Any) -> Any:
    """``-value``, ``+value``, ``~value`` or ``abs(value)``"""
    return tables.computed(UNARY[symbol], (value,), functools.partial(_unary, symbol, value), True)


def _unary(symbol: str, value: Any) -> Any:
    if sizes := symbolic.backend_of_sizes(value):
        if symbol == "abs":
            return sizes.apply("maximum", value, -value)
        return {"-": -value, "+": value, "~": -value - 1}[symbol]
    function, backend, facts = UNARY[symbol], array_backend(value), facts_of(value)
    if is_stand_in(value):
        return value.staged_unary(symbol)
    if backend is None:
        hooks.before_operator(value)
        method = special_method(value, f"__{function.__name__}__")
        return method() if method else function(value)
    if integer_part(value):
        return integers.split(backend, value, lambda each: unary(symbol, each))
    if symbol == "~":
        refuse_lost_mask(value)
        if any(issubclass(kind, enum.Flag) for kind in facts.python_types):
            raise refusal("`~` is taken of a traced flag, whose other members a graph does not know", "Use `^`.")
        if facts.python_types == _SOMETIMES_BOOL:
            if facts.range != ZERO:
                raise _sometimes_bool()
            return ~value  # Python's -1 is true, and has every bit set.
    value = as_integer(value)
    types = _result_types(facts.python_types, symbol, frozenset([int]))
    new = Facts(types - {complex}, is_static=facts.is_static, broadcast_at=facts.broadcast_at)
    if facts.range and backend.is_traced(value):
        flipped = intervals.negative(facts.range)
        spans = {"-": flipped, "+": facts.range, "~": intervals.add(flipped, Interval(-1, -1))}
        new = new._replace(range=spans.get(symbol) or intervals.absolute(facts.range))
        return integers.exactly(backend, function, function if symbol in ("-", "abs") else None, [value], new)
    result = function(value)
    if result is value:  # In NumPy even `+x` is a new array.
        result = backend.apply("copy", result) if backend.is_immutable(value) else result
    return result if result is value else described(result, new._replace(is_zero=facts.is_zero and symbol != "~"))
