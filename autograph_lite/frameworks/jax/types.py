"""JAX's types: dtype, shape, weakness, and the mesh axes over which a value varies inside `shard_map`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from autograph_lite.frameworks.backend import ArrayType

_KINDS = {"bool": jnp.bool_, "int": jnp.integer, "float": jnp.floating, "complex": jnp.complexfloating}
_PYTHON_TYPES = {"int": int, "float": float, "complex": complex}


class _Placement(NamedTuple):
    varying: frozenset[str]
    sharding: Any  # None unless the type itself says how the value is split.


@functools.cache
def _kind(dtype: Any) -> str:
    return next((kind for kind, family in _KINDS.items() if jnp.issubdtype(dtype, family)), "other")


def is_inexact(value: Any) -> bool:
    """Whether an array, or an abstract value, can have a derivative. A `Ref` is no value."""
    is_float = hasattr(value, "dtype") and _kind(value.dtype) in ("float", "complex")
    return is_float and not isinstance(getattr(value, "aval", value), jax.ref.AbstractRef)


def type_of(value: Any) -> ArrayType:
    abstract = jax.typeof(value)
    sharding = abstract.sharding if any(abstract.sharding.spec) else None
    kind = _kind(abstract.dtype)
    placement = _Placement(abstract.manual_axis_type.varying, sharding)
    return ArrayType(kind, abstract.dtype, abstract.shape, abstract.weak_type and kind != "bool", placement)


def row_type(of: ArrayType) -> ArrayType:
    sharding = of.extra.sharding
    sharding = sharding and sharding.update(spec=jax.P(*sharding.spec[1:]))
    return of._replace(shape=of.shape[1:], extra=of.extra._replace(sharding=sharding))


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    placement = _Placement(first.extra.varying | second.extra.varying, first.extra.sharding or second.extra.sharding)
    if first.dtype == second.dtype:
        return first._replace(weak=first.weak and second.weak, extra=placement)
    operands = [_PYTHON_TYPES[side.kind]() if side.weak else side.dtype for side in (first, second)]
    dtype, weak = jax.dtypes.result_type(*operands, return_weak_type_flag=True)
    return ArrayType(_kind(dtype), dtype, first.shape, weak, placement)


def cast(value: Any, to: ArrayType) -> Any:
    if to.weak and type(value) in (bool, int, float):
        value = _PYTHON_TYPES[to.kind](value)
    now = type_of(value)
    if (now.dtype, now.weak) != (to.dtype, to.weak):
        value = lax.convert_element_type_p.bind(value, new_dtype=to.dtype, weak_type=to.weak, sharding=None)
    if now.shape != to.shape:
        value = lax.broadcast(value, to.shape)
    if missing := to.extra.varying - now.extra.varying:
        value = lax.pcast(value, tuple(sorted(missing)), to="varying")
    if to.extra.sharding != now.extra.sharding:
        value = jax.sharding.reshard(value, to.extra.sharding)
    return value if isinstance(value, jax.Array) else jnp.asarray(value)


def placeholder(of: ArrayType) -> Any:
    varying, sharding = of.extra
    manual = None
    if varying:
        manual = jax.sharding.ManualAxisType(varying=varying)
        sharding = sharding or jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P())
    return jax.ShapeDtypeStruct(of.shape, of.dtype, weak_type=of.weak, sharding=sharding, manual_axis_type=manual)
