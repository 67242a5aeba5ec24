"""Keeping Python's integers exact in a graph whose own have a width: by their ranges, or else by a check."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend, Narrowing
from autograph_lite.runtime.context import Condition, note_range_check, request_unrolling, state
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.checks import Case
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values import dtypes, intervals
from autograph_lite.runtime.values.facts import NO_FACTS, Facts, Offsets, described, facts_of, shifted_offsets
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.intervals import Interval


def fits(backend: Backend, value: int) -> bool:
    return dtypes.integer_limits(backend).has(value)


def own(backend: Backend, value: object, operands: Sequence[Any], facts: Facts) -> Any:
    """`value` with these facts, as an object of its own, so that no operand gets them too."""
    if not backend.is_traced(value):
        return value
    return described(backend.apply("copy", value) if any(value is each for each in operands) else value, facts)


def offsets_of(a: Facts, symbol: str, b: Facts) -> Offsets:
    """A sum is a loop's carried integer plus something, if a term is."""
    assert a.range and b.range
    if symbol not in ("+", "-"):
        return {}
    if state.loops:
        state.loops[-1].additions += 1
    if symbol == "+" and b.offsets and not a.offsets:
        return shifted_offsets(b.offsets, a.range)
    return shifted_offsets(a.offsets, b.range if symbol == "+" else intervals.negative(b.range))


def overflow(backend: Backend) -> OverflowError:
    name = dtypes.dtype_name(backend.type_of(0))
    return OverflowError(f"A Python integer has outgrown the graph's {name}. Use a float, or wider integers.")


class Overflows:
    """The checks of one expression's integers. A mask such as ``& 0xFFFF`` makes them needless, so they wait."""

    def __init__(self) -> None:
        self._found: list[tuple[Backend, Callable[[], Condition], bool]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, backend: Backend, has_wrapped: Callable[[], Condition], is_static: bool) -> None:
        self._found.append((backend, has_wrapped, is_static))

    def extend(self, other: Overflows) -> None:
        self._found += other._found

    def check(self) -> None:
        found, self._found = self._found, []
        if found:
            backend = found[0][0]
            note_range_check(any(is_static for _, _, is_static in found))
            conditions = (has_wrapped() for _, has_wrapped, _ in found)
            either = functools.reduce(functools.partial(backend.apply, "logical_or"), conditions)
            checks.guard(backend, [(either, overflow(backend), False)])


def as_float(backend: Backend, number: Any) -> Any:
    if not backend.is_traced(number):
        return float(number)
    return backend.cast(number, backend.type_of(0.0)._replace(extra=backend.type_of(number).extra))


def exactly(
    backend: Backend,
    function: Callable[..., Any],
    estimate: Callable[..., Any] | None,
    operands: list[Any],
    facts: Facts,
    symbol: str = "",
    overflows: Overflows | None = None,
) -> Any:
    """``function(*operands)``, whose true value is in ``facts.range``. `estimate` computes the same from floats."""
    assert facts.range
    for value in operands:
        if not backend.is_traced(value) and not fits(backend, int(value)):
            request_unrolling()
            raise dtypes.too_large(backend, "an operand", value)
    operands = safe = [value if backend.is_traced(value) or type(value) is bool else int(value) for value in operands]
    if cases := _domain_errors(backend, symbol, operands[-1]):
        note_range_check(False)
        checks.guard(backend, cases)
        # PyTorch and TensorFlow raise an error of their own for a zero divisor, even on a path that is not taken.
        safe = [operands[0], backend.apply("where", cases[0][0], 1, operands[1])]
    value = function(*safe)
    limits = dtypes.exact_integers(backend.type_of(value))
    if estimate and not limits.covers(facts.range):

        def has_wrapped() -> Condition:
            # A result that has wrapped is off by a multiple of the whole width, far more than a float's rounding.
            error = estimate(*(as_float(backend, each) for each in safe)) - as_float(backend, value)
            return abs(error) > float(limits.high)

        waiting = Overflows() if overflows is None else overflows
        waiting.add(backend, has_wrapped, facts.is_static)
        if overflows is None:
            waiting.check()
    return own(backend, value, operands, facts._replace(range=facts.range.clipped(limits)))


def _domain_errors(backend: Backend, symbol: str, right: Any) -> list[Case]:
    span = facts_of(right).range or dtypes.integer_limits(backend)
    if symbol in ("//", "%") and span.has(0):
        return [(right == 0, ZeroDivisionError("integer division or modulo by zero"), True)]
    if symbol in ("<<", ">>") and span.low < 0:
        return [(right < 0, ValueError("negative shift count"), True)]
    return []


def narrowed(backend: Backend, scalar: Any) -> Interval:
    """The range of ``int(scalar)``, with a check unless the graph's integers are sure to hold that."""
    of, limits = backend.type_of(scalar), dtypes.integer_limits(backend)
    if of.kind == "float":
        scalar = scalar if dtypes.exact_integers(of).high >= 1 << 24 else backend.cast(scalar, backend.type_of(0.0))
        if limits != intervals.UNLIMITED:
            cases: list[Case] = [
                (scalar != scalar, ValueError("cannot convert float NaN to integer"), True),
                (abs(scalar) >= float(limits.high + 1), overflow(backend), True),  # Python's own error, for infinity.
            ]
            checks.guard(backend, cases)
        return intervals.spanning((-limits.high, limits.high))
    span = facts_of(scalar).span or dtypes.exact_integers(of)
    if not limits.covers(span):
        checks.guard(backend, [(scalar > limits.high, overflow(backend), False)])
    return span.clipped(limits)


def _needs_check(number: object, low: int, high: int) -> bool:
    span = facts_of(number).range
    return bool(span and not Interval(low, high).covers(span)) and state.checks_are_on


Narrowing.needs_check = staticmethod(_needs_check)


def as_position(backend: Backend, value: Any) -> Any:
    """`value` as Python's containers and `range` take it. PyTorch gives any tensor of one integer an `__index__`."""
    if backend.is_traced(value) and not (backend.immutable_arrays or state.numpy):
        if (shape := backend.type_of(value).shape) and all(type(size) is int and size == 1 for size in shape):
            return backend.apply("reshape", value, ())
    return as_index(backend, value)


def as_index(backend: Backend, value: Any) -> Any:
    """`value` where only an integer will do. It may be Python's `int` on some paths and a float on others."""
    kinds = facts_of(value).python_types
    if state.numpy and backend.is_traced(value) and "uint" in str((of := backend.type_of(value)).dtype):
        signed = of._replace(dtype=backend.type_of(0).dtype, weak=False)  # It will be compared with negative numbers.
        return described(backend.cast(value, signed), facts_of(value))
    if not (backend.is_traced(value) and int in kinds and backend.type_of(value).kind == "float"):
        return value
    if part := integer_part(value):
        error = TypeError("'float' object cannot be interpreted as an integer")
        checks.fail_if(backend, backend.apply("logical_not", part.is_integer), error)
        return part.value
    cause = "This index is an `int` on some paths and a float on others, and the graph holds it as a float"
    raise refusal(cause, "Write int() around it, or keep the integers in a list of their own.")


def must_split(backend: Backend, value: object, other: object) -> bool:
    """Whether `value` has an integer beside it that would act differently on `other`."""
    if not integer_part(value):
        return False
    # Beside an array, a Python integer takes the array's dtype anyway.
    return facts_of(value).array_type != backend.type_of(value) or bool(facts_of(other).python_types)


def split(backend: Backend, value: object, use: Callable[[Any], Any]) -> Any:
    """``use(value)`` for a value that has an integer beside it, with each of the two in turn."""
    part, facts = integer_part(value), facts_of(value)
    assert part
    rest = backend.cast(value, facts.array_type) if facts.array_type else value
    rest = own(backend, rest, [value], NO_FACTS if facts.array_type else Facts(facts.python_types - {int, bool}))
    with checks.assuming(backend, part.is_integer):
        of_integer = use(part.value)
    with checks.assuming(backend, backend.apply("logical_not", part.is_integer)):
        of_rest = use(rest)
    return select(backend, part.is_integer, of_integer, of_rest, "the number")
