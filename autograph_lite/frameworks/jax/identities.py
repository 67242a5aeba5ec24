"""Primitives that compile to nothing, and only steer a transformation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.frameworks.jax import jaxprs, private
from autograph_lite.frameworks.jax.pallas import Primitive
from autograph_lite.frameworks.jax.types import is_inexact

_INDICES = {"dynamic_slice": slice(1, None), "dynamic_update_slice": slice(2, None), "gather": slice(1, 2)}
# They pass a zero cotangent on as zero, and `checkify` has no quarrel with them.
_MOVES = frozenset(
    """
    broadcast_in_dim computed_by_now concatenate convert_element_type copy eq ge gt is_finite le loop_results lt
    maybe_unused ne neg only_if reshape rev select_n slice split squeeze stop_gradient transpose
    """.split()
)

# `only_if(taken, x)` is `x`, but for `checkify` and in a derivative a harmless constant where its arm is not taken.
# The shape of `taken` is the start of that of `x`.


def only_if(taken: Any, value: Any, harmless: int) -> Any:
    return ONLY_IF.bind(taken, value, harmless=harmless)


def checked_operands(equation: core.JaxprEqn) -> list[tuple[int, int]]:
    """Those at which `checkify` may object or a slope may not be finite, each with a harmless value."""
    name, positions = equation.primitive.name, range(len(equation.invars))
    if name in _INDICES or name.startswith("scatter"):
        indices = [(at, 0) for at in positions[_INDICES.get(name, slice(1, 2))]]
        return indices + [(2, 0)] * name.startswith("scatter")
    if name in _MOVES:
        return []
    is_division = name == "div" and not is_inexact(equation.outvars[0].aval)
    return [(at, 1) for at in positions if is_division or is_inexact(equation.invars[at].aval)]


def _only_if_checked(taken: Any, value: Any, *, harmless: int) -> Any:
    mask = lax.broadcast_in_dim(taken, jnp.shape(value), range(jnp.ndim(taken)))
    return jnp.where(mask, value, harmless)


def _only_if_jvp(primals: Sequence[Any], tangents: Sequence[Any], *, harmless: int) -> Any:
    return _only_if_checked(*primals, harmless=harmless), _only_if_checked(primals[0], tangents[1], harmless=0)


def _only_if_batch(operands: Sequence[Any], dims: Sequence[Any], *, harmless: int) -> Any:
    (taken, value), (of_taken, of_value) = operands, dims
    if of_value is None:  # What the lanes share is really used if any of them uses it.
        return only_if(jnp.any(taken, of_taken), value, harmless), None
    taken = lax.broadcast(taken, (value.shape[of_value],)) if of_taken is None else jnp.moveaxis(taken, of_taken, 0)
    value = jnp.moveaxis(value, of_value, 0)
    if of_taken is not None and is_inexact(value):
        # It may have no derivative itself, and yet be the slope of a shared value, which is summed over all lanes.
        value = padding_gate(lax.broadcast_in_dim(taken, value.shape, range(taken.ndim)), value, harmless)
    return only_if(taken, value, harmless), 0


ONLY_IF = Primitive("only_if")
ONLY_IF.def_impl(lambda taken, value, **_: value)
ONLY_IF.def_abstract_eval(lambda taken, value, **_: value)
ad.primitive_jvps[ONLY_IF] = _only_if_jvp
ad.primitive_transposes[ONLY_IF] = lambda cotangent, taken, value, **_: [None, cotangent]
batching.primitive_batchers[ONLY_IF] = _only_if_batch
mlir.register_lowering(ONLY_IF, lambda context, taken, value, **_: [value], cacheable=False)
private.under_checkify(ONLY_IF, _only_if_checked)


def _padding_gate(used: Any, value: Any, harmless: Any) -> Any:
    return jnp.where(used, value, harmless)


padding_gate = jax.jit(_padding_gate)  # A select that `autograph_lite.jit` knows by its name, and leaves out.


# A call that `checkify` does not look into. Its results have no derivative.


def unchecked(emit: Callable[[], list[Any]]) -> list[Any]:
    traced = jax.make_jaxpr(emit)()
    operands = [lax.stop_gradient(each) if is_inexact(each) else each for each in traced.consts]
    return _call_unchecked(lambda *values: jax.core.eval_jaxpr(traced.jaxpr, values), operands)


def _call_unchecked(function: Callable[..., Any], operands: Sequence[Any]) -> list[Any]:
    return list(_unchecked.bind(*operands, graph=jax.make_jaxpr(function)(*operands)))


def _run_unchecked(*operands: Any, graph: core.ClosedJaxpr) -> list[Any]:
    return jaxprs.run(graph, operands)


def _unchecked_batch(operands: Sequence[Any], dims: Sequence[Any], *, graph: core.ClosedJaxpr) -> Any:
    results = _call_unchecked(jax.vmap(core.jaxpr_as_fun(graph), tuple(dims)), operands)
    return results, [0] * len(results)


_unchecked = Primitive("unchecked")
_unchecked.multiple_results = True
_unchecked.def_impl(_run_unchecked)
_unchecked.def_abstract_eval(lambda *operands, graph: graph.out_avals)
batching.primitive_batchers[_unchecked] = _unchecked_batch
mlir.register_lowering(_unchecked, mlir.lower_fun(_run_unchecked))
