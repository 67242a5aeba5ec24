"""Arithmetic, in which a traced number acts as the Python number that it stands for and keeps its facts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import request_unrolling
from autograph_lite.runtime.heap import hooks, views
from autograph_lite.runtime.operators import integers
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.handlers import refuse_if_caught
from autograph_lite.runtime.values import aliases, dtypes, intervals
from autograph_lite.runtime.values.facts import NO_FACTS, Facts, described, facts_of, python_kind
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.trees import is_numeric

Binary = Callable[[Any, Any], Any]


class Operation(NamedTuple):
    name: str  # As in `operator`, and in the special method.
    range_of: intervals.Rule | None = None  # For the operations that give an integer from integers.
    estimate: Binary | None = None  # For those that may overflow: the result as a float, from floats.

    @property
    def function(self) -> Binary:
        function: Binary = getattr(operator, f"__{self.name}__")
        return _or_backends(function, _SHIFTS[self.name]) if self.name in _SHIFTS else function


_SHIFTS = {"lshift": "left_shift", "rshift": "right_shift"}


def _or_backends(shift: Binary, name: str) -> Binary:
    """TensorFlow's tensors have no shifts, and a Python integer becomes one once a tensor is added to it."""

    def function(left: Any, right: Any) -> Any:
        backend = tracer_backend(left) or tracer_backend(right)
        if backend and is_numeric(left) and is_numeric(right):
            if not any(hasattr(side, "__lshift__") for side in (left, right) if backend.is_traced(side)):
                return backend.apply(name, left, right)
        return shift(left, right)

    return function


OPERATIONS = {
    "+": Operation("add", intervals.add, operator.add),
    "-": Operation("sub", intervals.subtract, operator.sub),
    "*": Operation("mul", intervals.multiply, operator.mul),
    "/": Operation("truediv"),
    "//": Operation("floordiv", intervals.floor_divide, operator.truediv),
    "%": Operation("mod", intervals.remainder),
    "**": Operation("pow", intervals.power, operator.pow),
    "<<": Operation("lshift", intervals.shift_left, lambda a, b: a * 2.0**b),
    ">>": Operation("rshift", intervals.shift_right),
    "&": Operation("and", intervals.bitwise_and),
    "|": Operation("or", intervals.bitwise),
    "^": Operation("xor", intervals.bitwise),
    "@": Operation("matmul"),
}
_FUNCTIONS = {symbol: operation.function for symbol, operation in OPERATIONS.items()}
IN_PLACE = {symbol: getattr(operator, f"__i{operation.name}__") for symbol, operation in OPERATIONS.items()}
IN_PLACE |= {symbol: _or_backends(IN_PLACE[symbol], _SHIFTS[OPERATIONS[symbol].name]) for symbol in ("<<", ">>")}
UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "abs": abs}
_BITWISE = ("&", "|", "^")
_NUMBERS = (bool, int, float, complex)  # Each can hold the ones before it.


def binary(left: Any, symbol: str, right: Any, *, in_place: bool = False, is_negated: bool = False) -> Any:
    """``left <symbol> right``. `is_negated` says that the source has a minus before `right`."""
    function = (IN_PLACE if in_place else _FUNCTIONS)[symbol]
    backend = tracer_backend(left) or tracer_backend(right)
    if backend is None or not (is_numeric(left) and is_numeric(right)):
        hooks.before_operator(left, right, in_place=in_place)
        return function(left, right)
    a, b = facts_of(left), facts_of(right)
    if a is NO_FACTS and b is NO_FACTS and symbol not in ("/", "//", "%", "**"):
        return function(left, right)
    if integer_part(left):
        return integers.split(backend, left, lambda each: binary(each, symbol, right))
    if integer_part(right):
        return integers.split(
            backend, right, lambda each: binary(left, symbol, each, in_place=in_place and not a.python_types)
        )
    if (python_kind(left) or a.range) and (python_kind(right) or b.range):
        return _of_numbers(backend, left, symbol, right, is_negated)
    if a.mask_at and b.mask_at and symbol in ("+", "-"):
        raise _was_mask(a)
    if bool in a.python_types | b.python_types and symbol not in _BITWISE:
        with_array = not (a.python_types and b.python_types)
        if not (with_array and symbol in ("+", "*") and _is_bool(backend, left) and _is_bool(backend, right)):
            left, right = as_integer(left), as_integer(right)
    value = function(dtypes.graph_constant(backend, left), dtypes.graph_constant(backend, right))
    if value is left or value is right or not backend.is_traced(value):
        return value if in_place else views.distinct(value, [left, right])
    if a.python_types and b.python_types:  # Each is a Python number on some paths only.
        return described(value, Facts(_result_types(a.python_types, symbol, b.python_types)))
    keeps_zero = {"*": a.is_zero or b.is_zero, "/": a.is_zero, "**": a.is_zero and type(right) is int and right > 0}
    derived = elementwise(value, [left, right], keeps_zero.get(symbol, a.is_zero and b.is_zero))
    if symbol in ("%", "&") and type(right) is int and right > 0 and backend.type_of(value).kind == "int":
        derived = derived._replace(bounds=Interval(0, right - (symbol == "%")))
    return described(value, derived if symbol in _BITWISE else derived._replace(mask_at=None))


def elementwise(value: Any, operands: list[Any], is_zero: bool) -> Facts:
    """The facts of an array that was computed element by element."""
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


def as_integer(value: Any) -> Any:
    """A traced Python `bool` as an `int`. ``True + True`` is 2 in Python, but True for arrays."""
    facts, backend = facts_of(value), tracer_backend(value)
    if backend is None or bool not in facts.python_types or not _is_bool(backend, value):
        return value
    return described(backend.apply("where", value, 1, 0), facts._replace(python_types=frozenset([int])))


def _result_types(first: frozenset[type], symbol: str, second: frozenset[type]) -> frozenset[type]:
    def of(a: type, b: type) -> type:
        if a is object or b is object:
            return object
        least = bool if symbol in _BITWISE else float if symbol == "/" else int
        return max((kind if kind in _NUMBERS else int for kind in (a, b, least)), key=_NUMBERS.index)

    return frozenset(of(a, b) for a in first for b in second)


def _of_numbers(backend: Backend, left: Any, symbol: str, right: Any, is_negated: bool) -> Any:
    """Both are Python's numbers, or NumPy's integers."""
    a, b, operation = facts_of(left), facts_of(right), OPERATIONS[symbol]
    kinds = [python_kind(side) or int for side in (left, right)]
    facts = Facts(_result_types(a.python_types, symbol, b.python_types), is_static=a.is_static and b.is_static)
    if symbol not in _BITWISE or kinds != [bool, bool]:
        left, right = (int(side) if type(side) is bool else as_integer(side) for side in (left, right))
    if symbol in ("/", "//", "%") and (not b.range or b.range.has(0)) and (backend.is_traced(right) or not right):
        if python_kind(left) and python_kind(right):
            refuse_if_caught(ZeroDivisionError())
    is_integer = operation.range_of is not None and all(kind in (bool, int) for kind in kinds)
    if symbol == "**":
        if is_integer and (b.range.low < 0 and (b.range.high <= 0 or is_negated) if b.range else is_negated):
            is_integer, left, facts = False, left * 1.0, facts._replace(python_types=frozenset([float]))
        elif is_integer and backend.is_traced(right) and not (b.range and b.range.low >= 0):
            request_unrolling()
            error = ValueError("An integer is raised to a traced power that is negative. Make the base a float.")
            checks.fail_past_limit(backend, right < 0, error)
        if not is_integer and not (type(right) in (int, float) and 0 <= right <= 8):
            refuse_if_caught(OverflowError())
    if is_integer and a.range and b.range:
        assert operation.range_of
        span = intervals.BOOLEANS if facts.python_types == {bool} else operation.range_of(a.range, b.range)
        facts = facts._replace(range=span, offsets=integers.offsets_of(a, symbol, b))
        return integers.exactly(backend, operation.function, operation.estimate, [left, right], facts, symbol)
    if not is_integer:  # A constant that is too large for the graph's integers may still fit its floats.
        left, right = (float(x) if type(x) is int and not integers.fits(backend, x) else x for x in (left, right))
    value = operation.function(dtypes.graph_constant(backend, left), dtypes.graph_constant(backend, right))
    return integers.own(backend, value, [left, right], facts)


def unary(symbol: str, value: Any) -> Any:
    """``-value``, ``+value``, ``~value`` or ``abs(value)``"""
    function, backend, facts = UNARY[symbol], array_backend(value), facts_of(value)
    if backend is None:
        hooks.before_operator(value)
        return function(value)
    if integer_part(value):
        return integers.split(backend, value, lambda each: unary(symbol, each))
    if symbol == "~":
        refuse_lost_mask(value)
    value = as_integer(value)
    types = _result_types(facts.python_types, symbol, frozenset([int]))
    new = Facts(
        types, is_static=facts.is_static, broadcast_at=facts.broadcast_at, is_zero=facts.is_zero and symbol != "~"
    )
    if facts.range and backend.is_traced(value):
        flipped = intervals.negative(facts.range)
        spans = {"-": flipped, "+": facts.range, "~": intervals.add(flipped, Interval(-1, -1))}
        new = new._replace(range=spans.get(symbol) or intervals.absolute(facts.range))
        return integers.exactly(backend, function, function if symbol in ("-", "abs") else None, [value], new, symbol)
    result = function(value)
    if result is value:  # In NumPy even `+x` is a new array.
        result = backend.apply("copy", result) if backend.is_immutable(value) else result
    return result if result is value else described(result, new._replace(python_types=types - {complex}))
