"""Which values a conditional or a loop needs on some paths, or in some iterations, only.

Those are marked with `maybe_unused`. The rest keep JAX's own derivative, with its speed and its NaNs.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core

from autograph_lite.frameworks.jax import private
from autograph_lite.frameworks.jax.types import is_inexact
from autograph_lite.frameworks.jax.zero_cotangents import MARK, maybe_unused

_WITHOUT_DERIVATIVE = frozenset({"ceil", "floor", "round", "sign", "stop_gradient"})


class _Reach(NamedTuple):
    """The sources that a value's cotangent reaches, as sets of bits."""

    sometimes: int = 0
    always: int = 0


def with_marked_operands(emit: Callable[[], list[Any]]) -> list[Any]:
    """Emit a conditional, and mark what it closes over and needs on some paths only."""
    traced = jax.make_jaxpr(emit)()
    uncertain = 0
    for result in _reaches(traced.jaxpr, traced.jaxpr.constvars):
        uncertain |= result.sometimes & ~result.always
    operands = [maybe_unused(value) if uncertain >> bit & 1 else value for bit, value in enumerate(traced.consts)]
    return list(jax.core.eval_jaxpr(traced.jaxpr, operands))


def marked(arms: Sequence[core.ClosedJaxpr]) -> list[core.ClosedJaxpr]:
    """The same for the two arms of a select, which take no inputs."""
    values = {id(value): value for arm in arms for value in arm.consts if is_inexact(value)}
    sources = {key: _Reach(1 << bit, 1 << bit) for bit, key in enumerate(values)}
    first, second = (
        _among(_reaches(arm.jaxpr, arm.jaxpr.constvars), [sources.get(id(value), _Reach()) for value in arm.consts])
        for arm in arms
    )
    uncertain = 0
    for a, b in zip(first, second, strict=True):
        uncertain |= (a.sometimes | b.sometimes) & ~(a.always & b.always)
    marks = {key: maybe_unused(value) for key, value in values.items() if sources[key].always & uncertain}
    return [arm.replace(consts=[marks.get(id(value), value) for value in arm.consts]) for arm in arms]


def needs_every_iteration(scan: core.JaxprEqn) -> bool:
    """Whether each value of the body that a gradient needs from one iteration is needed from all of them."""
    body, (first, carries) = scan.params["jaxpr"].jaxpr, private.scan_inputs(scan)
    old, new = body.invars[first:][:carries], body.outvars[:carries]
    results = _reaches(body, [*old, *new, *body.invars])
    if any(result.sometimes != result.always for result in results):
        return False
    for position, carry in enumerate(old):
        before, after = 1 << position, 1 << carries + position
        if is_inexact(carry.aval) and not results[position].always & before:
            return False  # It is overwritten, as by `last = f(x)`.
        if any(result.always & before and not result.always & after for result in results):
            return False  # `total += level; level = f(level)` does not need the last `level`.
    return True


def _reaches(jaxpr: core.Jaxpr, sources: Sequence[Any]) -> list[_Reach]:
    """For each result, which of these variables its cotangent reaches."""
    own: dict[Any, int] = {}
    for bit, variable in enumerate(sources):
        if isinstance(variable, core.Var) and is_inexact(variable.aval):
            own[variable] = own.get(variable, 0) | 1 << bit
    found = {variable: _Reach(bits, bits) for variable, bits in own.items()}

    def read(atom: Any) -> _Reach:
        return found.get(atom, _Reach()) if isinstance(atom, core.Var) else _Reach()

    for equation in jaxpr.eqns:
        results = _through(equation, list(map(read, equation.invars)))
        for variable, reach in zip(equation.outvars, results, strict=True):
            if is_inexact(variable.aval):
                found[variable] = _union([reach, read(variable)])
    return list(map(read, jaxpr.outvars))


def _through(equation: core.JaxprEqn, operands: list[_Reach]) -> list[_Reach]:
    name = equation.primitive.name
    if name == "computed_by_now":
        return operands
    if name == "jit":
        return _through_call(equation.params["jaxpr"].jaxpr, operands)
    if name == "cond":
        first, *others = (_through_call(arm.jaxpr, operands[1:]) for arm in equation.params["branches"])
        for other in others:
            first = [_Reach(a.sometimes | b.sometimes, a.always & b.always) for a, b in zip(first, other, strict=True)]
        return first
    reach = _Reach() if name in _WITHOUT_DERIVATIVE else _union(operands)
    if equation.primitive is MARK or len(equation.outvars) > 1:
        reach = _Reach(reach.sometimes)
    return [reach] * len(equation.outvars)


_summaries: weakref.WeakKeyDictionary[core.Jaxpr, list[_Reach]] = weakref.WeakKeyDictionary()


def _through_call(jaxpr: core.Jaxpr, operands: list[_Reach]) -> list[_Reach]:
    if jaxpr not in _summaries:
        _summaries[jaxpr] = _reaches(jaxpr, jaxpr.invars)
    return _among(_summaries[jaxpr], operands)


def _among(results: list[_Reach], operands: list[_Reach]) -> list[_Reach]:
    """Results whose bits stand for these operands, in terms of what the operands reach."""

    def among(bits: int) -> _Reach:
        chosen = []
        while bits:
            chosen.append(operands[bits.bit_length() - 1])
            bits ^= 1 << bits.bit_length() - 1
        return _union(chosen)

    return [_Reach(among(result.sometimes).sometimes, among(result.always).always) for result in results]


def _union(reaches: Iterable[_Reach]) -> _Reach:
    sometimes = always = 0
    for reach in reaches:
        sometimes, always = sometimes | reach.sometimes, always | reach.always
    return _Reach(sometimes, always)
