"""Failing on several devices. One that stopped alone would leave the others waiting for it in a collective."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import private

Axes = tuple[Any, ...]


def agreed(flag: Any, graphs: Iterable[core.Jaxpr]) -> Any:
    """Whether `flag` holds on all the devices that meet in the collectives of these graphs."""
    meeting = set().union(*map(_collective_axes, graphs))
    axes = tuple(axis for axis in differing_axes(jax.typeof(flag)) if axis in meeting)
    return lax.pmin(jnp.int32(flag), axes).astype(bool) if axes else flag


def differing_axes(of: Any) -> Axes:
    """The axes of the `shard_map`s around here along which a value of this type may differ."""
    manual = jax.sharding.get_abstract_mesh().manual_axes
    return tuple(axis for axis in manual if axis in of.manual_axis_type.varying or not private.types_say_what_varies())


def _collective_axes(jaxpr: core.Jaxpr) -> set[Any]:
    found: set[Any] = set()
    for equation in jaxpr.eqns if jaxpr.effects else ():
        if inner := list(core.jaxprs_in_params(equation.params)):
            found = found.union(*map(_collective_axes, inner))
        elif equation.primitive is not lax.axis_index_p and not equation.params.get("axis_index_groups"):
            found |= private.axis_names(equation.effects)
    return found


def fail_together(fail: Callable[..., None], code: Any, values: list[Any], count: int) -> None:
    """If `code` is nonzero on any of `count` devices, which all come here, call ``fail(code, *values)`` on each."""
    mesh = jax.sharding.get_abstract_mesh()
    mesh = jax.sharding.AbstractMesh((count,), ("devices",)) if mesh.empty else mesh
    axes = tuple(mesh.axis_names)

    def on_each(code: Any, *values: Any) -> None:
        # These collectives also put the failure after every earlier one, and before every later one.
        last = jnp.iinfo(jnp.int32).max
        device = lax.axis_index(axes)
        first = lax.pmin(jnp.where(code != 0, code, jnp.maximum(device, last)), axes)  # It must vary along each axis.
        is_chosen = device == lax.pmin(jnp.where(code == first, device, last), axes)
        own = (jnp.where(is_chosen, value, jnp.zeros_like(value)) for value in values)
        fail(first, *(lax.psum(each, axes).astype(each.dtype) for each in own))

    def everywhere() -> None:
        if not (rest := set(axes) - set(mesh.manual_axes)):
            return on_each(code, *values)
        whole = map(replicated, (code, *values))
        jax.shard_map(on_each, mesh=mesh, axis_names=rest, in_specs=jax.P(), out_specs=None, check_vma=False)(*whole)

    differing = differing_axes(jax.typeof(code := code.astype(jnp.int32)))
    lax.cond((lax.pmax(code, differing) if differing else code) != 0, everywhere, lambda: None)


def replicated(value: Any) -> Any:
    """`value`, with a type that does not split it over devices."""
    sharding = jax.typeof(value).sharding
    return jax.sharding.reshard(value, sharding.update(spec=jax.P())) if any(sharding.spec) else value


def with_parted_marked(jaxpr: core.Jaxpr, primitive: core.Primitive, has_types: bool, is_parted: bool = False) -> Any:
    """The body of a `shard_map`, in which each use of `primitive` is told whether only some devices may come to it."""

    def marked(param: Any, has_types: bool, is_parted: bool) -> Any:
        if type(param) is tuple:
            return tuple(marked(each, has_types, is_parted) for each in param)
        if isinstance(param, core.Jaxpr):
            return with_parted_marked(param, primitive, has_types, is_parted)
        is_closed = isinstance(param, core.ClosedJaxpr)
        return param.replace(jaxpr=marked(param.jaxpr, has_types, is_parted)) if is_closed else param

    def of_equation(equation: core.JaxprEqn) -> core.JaxprEqn:
        params = equation.params
        if equation.primitive is primitive:
            return equation.replace(params={**params, "is_parted": is_parted or params["is_parted"]})
        if not _uses(equation, primitive):
            return equation
        test = _test_of(equation)
        parts = is_parted or (test is not None and (not has_types or bool(test.manual_axis_type.varying)))
        typed = has_types and params.get("check_vma", True)
        return equation.replace(params={name: marked(param, typed, parts) for name, param in params.items()})

    if not any(_uses(equation, primitive) for equation in jaxpr.eqns):
        return jaxpr
    return jaxpr.replace(eqns=list(map(of_equation, jaxpr.eqns)))


def _uses(equation: core.JaxprEqn, primitive: core.Primitive) -> bool:
    inner = (each for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return bool(equation.effects) and (equation.primitive is primitive or any(_uses(e, primitive) for e in inner))


def _test_of(equation: core.JaxprEqn) -> Any:
    """The type of what steers a conditional or a loop. None for anything else."""
    if equation.primitive is lax.while_p:
        return equation.params["cond_jaxpr"].out_avals[0]
    return equation.invars[0].aval if equation.primitive is lax.cond_p else None
