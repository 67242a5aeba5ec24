"""`pow` with a modulus, and the methods of Python's numbers, on traced values. No step of theirs can overflow."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.library.numbers import as_number, traced_form
from autograph_lite.runtime.operators.arithmetic import binary, unary
from autograph_lite.runtime.operators.integers import fits
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.emit_loop import Schedule
from autograph_lite.runtime.staging.loop import stage_loop
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.values import dtypes
from autograph_lite.runtime.values.facts import facts_of
from autograph_lite.runtime.values.intervals import Interval

FORMS: dict[Any, Callable[..., Any]] = {}
_WIDEST = Interval(-(1 << 63), (1 << 63) - 1)


def _span(backend: Backend, integer: object) -> Interval:
    return (facts_of(integer).range or _WIDEST).clipped(dtypes.integer_limits(backend)).clipped(_WIDEST)


def _bits(backend: Backend, integer: object) -> int:
    """The most that its absolute value can have."""
    span = _span(backend, integer)
    return max(span.high.bit_length(), span.low.bit_length(), 1)


def _arrays(backend: Backend, *integers: object) -> list[Any]:
    """The integers as arrays of one type. They have no ranges, so a loop that carries them is traced once."""
    like = next(filter(backend.is_traced, integers))
    of = backend.type_of(0)._replace(weak=False, extra=backend.type_of(like).extra)
    zero = backend.cast(like, of) * 0
    return [zero + (backend.cast(each, of) if backend.is_traced(each) else each) for each in integers]


def _repeated(backend: Backend, count: int, step: Callable[..., tuple[Any, ...]], *values: Any) -> tuple[Any, ...]:
    def iteration(*_: object) -> bool:
        nonlocal values
        values = step(*values)
        return True

    variables = Variables((iteration,), None, ("values",), ("values",), ())
    stage_loop(backend, iteration, variables, Schedule(True, count, vectorize=False))
    return values


def _product(backend: Backend, a: Any, b: Any, modulus: Any, bits: int) -> Any:
    """``a * b % modulus``, where both are below a modulus of at most so many `bits`."""
    if fits(backend, ((1 << bits) - 1) ** 2) and 2 * bits < 64:
        return a * b % modulus

    def step(total: Any, term: Any, rest: Any) -> tuple[Any, ...]:
        return (total - (modulus - term * (rest % 2))) % modulus, (term - (modulus - term)) % modulus, rest // 2

    return _repeated(backend, bits, step, a * 0, a, b)[0]


def _inverse(backend: Backend, value: Any, modulus: Any, bits: int) -> tuple[Any, Any]:
    """The greatest common divisor, and the inverse of `value` if that is 1. This is Euclid's extended algorithm."""

    def step(a: Any, b: Any, s: Any, t: Any) -> tuple[Any, ...]:
        quotient = a // backend.apply("where", b == 0, 1, b)
        pairs = zip((a, b, s, t), (b, a - quotient * b, t, s - quotient * t), strict=True)
        return tuple(backend.apply("where", b == 0, old, new) for old, new in pairs)

    steps = math.ceil(1.45 * bits) + 1  # Fibonacci numbers need the most.
    divisor, _, inverse, _ = _repeated(backend, steps, step, modulus, value, value * 0, value * 0 + 1)
    return divisor, inverse % modulus


@traced_form(pow, FORMS)
def _pow(backend: Backend, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return binary(base, "**", exp)
    kinds = (backend.type_of(each).kind for each in (base, exp, mod) if not isinstance(each, int))
    if any(kind not in ("bool", "int") for kind in kinds):
        raise TypeError("pow() 3rd argument not allowed unless all arguments are integers")
    base, exp, mod = (as_number(backend, each, int) for each in (base, exp, mod))
    for each in exp, mod:
        if not (backend.is_traced(each) or fits(backend, each)):
            raise dtypes.too_large(backend, "an operand", each)
    if _span(backend, mod).has(0):
        checks.fail_if(backend, mod == 0, ValueError("pow() 3rd argument cannot be 0"))
    size, bits = abs(mod) if type(mod) is int else unary("abs", mod), _bits(backend, mod)
    like = next(filter(backend.is_traced, (base, exp, mod)))
    if type(base) is int and not fits(backend, base):
        base = binary(base, "%", size)
    _, square, power, modulus = _arrays(backend, like, base, exp, size)
    modulus = backend.apply("maximum", modulus, 1)  # A graph runs on after a check has failed.
    square = square % modulus
    if _span(backend, exp).low < 0:
        divisor, inverse = _inverse(backend, square, modulus, bits)
        error = ValueError("base is not invertible for the given modulus")
        checks.fail_if(backend, backend.apply("logical_and", power < 0, divisor != 1), error)
        square = backend.apply("where", power < 0, inverse, square)

    def step(result: Any, square: Any, rest: Any) -> tuple[Any, ...]:
        is_odd = rest % 2
        factor = backend.apply("where", is_odd == 1, square, 1)
        products = (_product(backend, a, b, modulus, bits) for a, b in ((result, factor), (square, square)))
        return *products, backend.apply("where", rest < 0, rest // 2 + is_odd, rest // 2)

    result = _repeated(backend, _bits(backend, exp), step, (modulus * 0 + 1) % modulus, square, power)[0]
    return binary(as_number(backend, result, int, Interval(0, _span(backend, size).high)), "%", mod)


def _over_bits(backend: Backend, value: object, counts: Callable[[Any], Any]) -> Any:
    """The sum of `counts` over `value` and its repeated halves. They are kept negative, where the range is larger."""
    if backend.type_of(value).kind not in ("bool", "int"):
        raise TypeError("a method of 'int' objects doesn't apply to a 'float' object")
    value = as_number(backend, value, int)
    bits, (whole,) = _bits(backend, value), _arrays(backend, value)

    def step(total: Any, rest: Any) -> tuple[Any, ...]:
        return total + counts(rest), (rest + 1) // 2

    total, _ = _repeated(backend, bits, step, whole * 0, backend.apply("where", whole > 0, -whole, whole))
    return as_number(backend, total, int, Interval(0, bits))


@traced_form(int.bit_length, FORMS)
def _bit_length(backend: Backend, value: object) -> Any:
    return _over_bits(backend, value, lambda rest: -backend.apply("maximum", rest, -1))


@traced_form(int.bit_count, FORMS)
def _bit_count(backend: Backend, value: object) -> Any:
    return _over_bits(backend, value, lambda rest: rest % 2)


@traced_form(float.is_integer, FORMS)
def _is_integer(backend: Backend, value: object) -> Any:
    value = as_number(backend, value, float)
    return as_number(backend, value - backend.apply("floor", value) == 0, bool)
