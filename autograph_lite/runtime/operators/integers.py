"""Keeping Python's integers exact in a graph whose own have a width: by their ranges, or else by a check."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import note_range_check, request_unrolling, state
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.checks import Case
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values import dtypes, intervals
from autograph_lite.runtime.values.facts import Facts, Offsets, described, facts_of, shifted_offsets
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.intervals import Interval


def fits(backend: Backend, value: int) -> bool:
    return dtypes.integer_limits(backend).has(value)


def own(backend: Backend, value: Any, operands: Sequence[Any], facts: Facts) -> Any:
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


def exactly(
    backend: Backend,
    function: Callable[..., Any],
    estimate: Callable[..., Any] | None,
    operands: list[Any],
    facts: Facts,
    symbol: str = "",
) -> Any:
    """``function(*operands)``, whose true value is in ``facts.range``. `estimate` computes the same from floats."""
    assert facts.range
    limits = dtypes.integer_limits(backend)
    for value in operands:
        if not backend.is_traced(value) and not limits.has(int(value)):
            request_unrolling()
            raise dtypes.too_large(backend, "an operand", value)
    operands = [value if backend.is_traced(value) or type(value) is bool else int(value) for value in operands]
    cases = _domain_errors(symbol, operands[-1])
    if cases and not backend.is_traced(operands[-1]):
        raise cases[0][1]
    is_static = bool(cases) and facts_of(operands[-1]).is_static
    # PyTorch and TensorFlow raise an error of their own for a zero divisor, even on a path that is not taken.
    divides = cases and symbol in ("//", "%")
    safe = [operands[0], backend.apply("where", cases[0][0], 1, operands[1])] if divides else operands
    value = function(*safe)
    if estimate and not limits.covers(facts.range):
        # A result that has wrapped is off by a multiple of the whole width, far more than a float's rounding.
        error = abs(estimate(*(each * 1.0 for each in safe)) - value * 1.0)
        cases.append((error > float(limits.high), overflow(backend), False))
        is_static = facts.is_static
    if cases:
        note_range_check(is_static and not cases[-1][2])
        checks.guard(backend, cases)
    return own(backend, value, operands, facts._replace(range=facts.range.clipped(limits)))


def _domain_errors(symbol: str, right: Any) -> list[Case]:
    span = facts_of(right).range
    assert span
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


def split(backend: Backend, value: Any, use: Callable[[Any], Any]) -> Any:
    """``use(value)`` for a float that on some paths is an integer too large for it, with each in turn."""
    part, facts = integer_part(value), facts_of(value)
    assert part
    inexact = described(backend.apply("copy", value), Facts(facts.python_types - {int, bool}))
    with checks.assuming(backend, part.is_integer):
        of_integer = use(part.value)
    with checks.assuming(backend, backend.apply("logical_not", part.is_integer)):
        of_float = use(inexact)
    return select(backend, part.is_integer, of_integer, of_float, "the number")
