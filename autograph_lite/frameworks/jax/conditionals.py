"""`lax.cond`, or for a cheap part of a condition the `select` that one would write by hand."""

from __future__ import annotations

import weakref
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import dependence

# Primitives that cannot fail or run long, whatever they are given.
_HARMLESS = frozenset(
    """
    abs add and convert_element_type dynamic_slice eq ge gt integer_pow is_finite le lt max min mul ne neg not or
    pvary select_n slice sqrt squeeze sub xor
    """.split()
)
_MOST_EQUATIONS = 24

_PLATFORMS = {"cpu": ("cpu",), "gpu": ("cuda", "rocm"), "tpu": ("tpu",)}
_device_tests: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()


def is_compiled_for(device: str) -> Any:
    """A predicate of which `cond` compiles only the arm that is taken. The other may not exist for the platform."""
    predicate = _by_platform(device, lambda: True, lambda: False)
    if isinstance(predicate, jax.core.Tracer):
        _device_tests[id(predicate), device] = predicate
    return predicate


def is_device_test(predicate: Any) -> bool:
    return any((id(predicate), device) in _device_tests for device in _PLATFORMS)


def _by_platform(device: str, there: Any, elsewhere: Any) -> Any:
    return lax.platform_dependent(default=elsewhere, **dict.fromkeys(_PLATFORMS[device], there))


def cond(predicate: Any, if_true: Graph, if_false: Graph, in_test: bool) -> list[Any]:
    for device in _PLATFORMS:
        if (id(predicate), device) in _device_tests:
            return list(_by_platform(device, lambda: if_true([]), lambda: if_false([])))
    if in_test:
        arms = [jax.make_jaxpr(lambda arm=arm: arm([]))() for arm in (if_true, if_false)]
        # A float result could carry a NaN gradient out of the arm that is not taken.
        if all(_is_cheap(arm.jaxpr) and all(kind.dtype == bool for kind in arm.out_avals) for arm in arms):
            results = [jax.core.eval_jaxpr(arm.jaxpr, arm.consts) for arm in arms]
            return [jnp.where(predicate, a, b) for a, b in zip(*results, strict=True)]
    return dependence.with_marked_operands(lambda: lax.cond(predicate, lambda: if_true([]), lambda: if_false([])))


def _is_cheap(jaxpr: core.Jaxpr) -> bool:
    if len(jaxpr.eqns) > _MOST_EQUATIONS or jaxpr.effects:
        return False
    return all(
        _is_cheap(equation.params["jaxpr"].jaxpr)
        if equation.primitive.name == "jit"
        else equation.primitive.name in _HARMLESS and all(result.aval.size == 1 for result in equation.outvars)
        for equation in jaxpr.eqns
    )
