"""Running an arm where Python would not. Neither a gradient nor `checkify` may see what it computes there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs
from autograph_lite.frameworks.jax.identities import checked_operands, only_if


def select(predicate: Any, arms: Sequence[core.ClosedJaxpr], operands: Sequence[Any], taken: Any) -> list[Any]:
    """A conditional as a select. `taken` is True, or says whether Python would come to it at all."""
    sides = [predicate, lax.bitwise_not(predicate)]
    results = [
        speculate(arm, operands, side if taken is True else lax.bitwise_and(taken, side))
        for arm, side in zip(arms, sides, strict=True)
    ]
    pairs = zip(*results, strict=True)
    return [a if a is b else lax.select_n(predicate, b, a) for a, b in pairs]


def speculate(graph: core.ClosedJaxpr, inputs: Sequence[Any], taken: Any) -> list[Any]:
    """Emit a graph with its calls inlined, and each of its conditionals as a select."""
    flags: dict[Any, Any] = {}  # `lax.cond` makes an integer of its predicate.
    both: dict[Any, Any] = {}
    guarded: dict[tuple[Any, int], Any] = {}

    def emit(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        if name == "jit":
            return speculate(params["jaxpr"], operands, taken)
        if name == "cond":
            index = equation.invars[0]
            predicate = flags[index] if isinstance(index, core.Var) and index in flags else lax.ne(operands[0], 0)
            return select(predicate, params["branches"][::-1], operands[1:], taken)
        if name == "convert_element_type" and equation.invars[0].aval.dtype == bool:
            flags[equation.outvars[0]] = operands[0]
        if name == "only_if" and taken is not True:  # An inner select's guard serves this one too.
            inner = equation.invars[0] if isinstance(equation.invars[0], core.Var) else object()
            both[inner] = operands[0] = both[inner] if inner in both else lax.bitwise_and(taken, operands[0])
            guarded[equation.outvars[0], params["harmless"]] = jaxprs.bind(equation, operands)[0]
            return [guarded[equation.outvars[0], params["harmless"]]]
        for position, harmless in checked_operands(equation) if taken is not True else ():
            if isinstance(atom := equation.invars[position], core.Var):
                if (atom, harmless) not in guarded:
                    guarded[atom, harmless] = only_if(taken, operands[position], harmless)
                operands[position] = guarded[atom, harmless]
        return jaxprs.bind(equation, operands)

    return jaxprs.interpret(graph, inputs, emit)
