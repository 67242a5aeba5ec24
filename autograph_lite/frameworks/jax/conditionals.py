"""`lax.cond`, or for a cheap part of a condition the `select` that one would write by hand."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.backend import Graph

# Primitives that cannot fail or run long, whatever they are given.
_HARMLESS = frozenset(
    """
    abs add and convert_element_type dynamic_slice eq ge gt integer_pow is_finite le lt max min mul ne neg not or
    pvary select_n slice sqrt squeeze sub xor
    """.split()
)
_MOST_EQUATIONS = 24


def cond(predicate: Any, if_true: Graph, if_false: Graph, in_test: bool) -> list[Any]:
    if in_test:
        arms = [jax.make_jaxpr(lambda arm=arm: arm([]))() for arm in (if_true, if_false)]
        # A float result could carry a NaN gradient out of the arm that is not taken.
        if all(_is_cheap(arm.jaxpr) and all(kind.dtype == bool for kind in arm.out_avals) for arm in arms):
            results = [jax.core.eval_jaxpr(arm.jaxpr, arm.consts) for arm in arms]
            return [jnp.where(predicate, a, b) for a, b in zip(*results, strict=True)]
    return list(lax.cond(predicate, lambda: if_true([]), lambda: if_false([])))


def _is_cheap(jaxpr: core.Jaxpr) -> bool:
    if len(jaxpr.eqns) > _MOST_EQUATIONS or jaxpr.effects:
        return False
    return all(
        _is_cheap(equation.params["jaxpr"].jaxpr)
        if equation.primitive.name == "jit"
        else equation.primitive.name in _HARMLESS and all(result.aval.size == 1 for result in equation.outvars)
        for equation in jaxpr.eqns
    )
