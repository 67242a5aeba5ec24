"""The integers of an iteration as sums of multiples of its counter and of integers from outside."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

from autograph_lite.frameworks.target import Bounds


class Affine(NamedTuple):
    constant: int
    terms: frozenset[tuple[core.Var, int]] = frozenset()  # Each variable with its factor, which is not zero.

    def factor_of(self, variable: core.Var) -> int:
        return dict(self.terms).get(variable, 0)

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        terms = dict(self.terms)
        for variable, each in other.terms:
            terms[variable] = terms.get(variable, 0) + factor * each
        return Affine(self.constant + factor * other.constant, frozenset(term for term in terms.items() if term[1]))

    def value(self, values: Mapping[core.Var, Any]) -> Any:
        total = self.constant
        for variable, factor in self.terms:
            term = values[variable] if type(values[variable]) is int else values[variable].astype(int)
            total = total + (term if factor == 1 else term * factor)
        return total


_ZERO = Affine(0)


class Integers:
    """What is known of the integers and flags of a jaxpr without calls. A scalar is a tuple of one item."""

    def __init__(self, graph: core.ClosedJaxpr, counter: Bounds, bounds_of: Callable[[Any], Bounds | None]) -> None:
        self._bounds = {graph.jaxpr.invars[0]: counter}
        for variable, value in zip(graph.jaxpr.constvars, graph.consts, strict=True):
            if _is_integer(variable) and not variable.aval.shape:
                self._bounds[variable] = bounds_of(value) or _limits(variable)
        self._known: dict[core.Var, tuple[Affine | None, ...]] = {
            variable: (Affine(0, frozenset([(variable, 1)])),) for variable in self._bounds
        }
        for equation in graph.eqns:
            result = equation.outvars[0] if len(equation.outvars) == 1 else None
            if result and (_is_integer(result) or result.aval.dtype == bool) and _is_short(result):
                if found := self._derived(equation):
                    self._known[result] = tuple(each if each and self._fits(each, result) else None for each in found)

    def items(self, atom: Any) -> tuple[Affine | None, ...]:
        if isinstance(atom, core.Var):
            return self._known.get(atom) or (None,) * (atom.aval.size if _is_short(atom) else 1)
        is_whole = _is_integer(atom) or atom.aval.dtype == bool
        return tuple(Affine(int(item)) if is_whole else None for item in np.ravel(atom.val))

    def bounds(self, sum_: Affine) -> Bounds:
        ends = [sorted(factor * end for end in self._bounds[variable]) for variable, factor in sum_.terms]
        return sum_.constant + sum(low for low, _ in ends), sum_.constant + sum(high for _, high in ends)

    def _fits(self, sum_: Affine, variable: core.Var) -> bool:
        """Whether it is sure not to have wrapped."""
        (low, high), (least, most) = self.bounds(sum_), _limits(variable)
        return least <= low and high <= most

    def _derived(self, equation: core.JaxprEqn) -> tuple[Affine | None, ...] | None:
        name, operands = equation.primitive.name, list(map(self.items, equation.invars))
        if name == "concatenate":
            return tuple(item for operand in operands for item in operand)
        if equation.outvars[0].aval.size != 1 or any(atom.aval.size != 1 for atom in equation.invars):
            return operands[-1] if name in ("copy", "convert_element_type", "only_if") else None
        return (self._scalar(name, *(operand[0] for operand in operands)),)

    def _scalar(self, name: str, *operands: Affine | None) -> Affine | None:
        if name in ("broadcast_in_dim", "convert_element_type", "copy", "only_if", "reshape", "squeeze"):
            return operands[-1]
        if name == "select_n":
            return operands[1 + chosen.constant] if (chosen := operands[0]) and not chosen.terms else None
        if name == "neg":
            return operands[0] and _ZERO.plus(operands[0], -1)
        a, b = operands if len(operands) == 2 else (None, None)
        if not (a and b):
            return None
        if name in ("add", "sub"):
            return a.plus(b, 1 if name == "add" else -1)
        if name == "mul" and not (a.terms and b.terms):
            return _ZERO.plus(a, b.constant) if a.terms else _ZERO.plus(b, a.constant)
        low, high = self.bounds(a.plus(b, -1))
        return Affine(int(high < 0)) if name == "lt" and (high < 0 or low >= 0) else None  # A negative index wraps.


def _is_integer(atom: Any) -> bool:
    return getattr(atom.aval.dtype, "kind", "") in ("i", "u")


def _is_short(atom: Any) -> bool:
    """Whether it could be the index of one element."""
    return bool(len(atom.aval.shape) <= 1 and atom.aval.size <= 32)


def _limits(atom: Any) -> Bounds:
    if atom.aval.dtype == bool:
        return 0, 1
    info = np.iinfo(atom.aval.dtype)
    return int(info.min), int(info.max)
