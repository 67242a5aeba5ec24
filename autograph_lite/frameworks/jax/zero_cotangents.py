"""Reverse mode in which a zero cotangent stays zero, for the values that a path may not need.

    norm = sqrt(x)        # Its slope at zero is infinite.
    if norm > 1:
        x = x / norm

Op by op, JAX never transposes the `sqrt` when the branch is not taken. A `cond` hands it a cotangent of zero instead,
and zero times infinity is NaN. So `norm` goes through `maybe_unused`, an identity that compiles to nothing. When it is
differentiated, each product that its tangent was computed by becomes `guarded`: the same product, whose transpose
ignores a slope that is not finite where the cotangent is zero.
"""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.frameworks.jax import private
from autograph_lite.frameworks.jax.jaxprs import partial_jvp
from autograph_lite.frameworks.jax.pallas import Primitive
from autograph_lite.frameworks.jax.types import is_inexact

_ELEMENTWISE = frozenset({"mul", "div"})
# The primitives that scale a tangent. The other linear ones only move and add it.
_PRODUCTS = _ELEMENTWISE | {
    "conv_general_dilated",
    "custom_lin",
    "custom_linear_solve",
    "dot_general",
    "triangular_solve",
}
# The last step of the slopes that JAX's own rules compute.
_SLOPES = _ELEMENTWISE | {"add", "integer_pow", "neg", "pow", "rsqrt", "select_n", "sub"}
_CALLS = frozenset({"closed_call", "cond", "jit", "remat2", "scan", "shard_map"})


def maybe_unused(value: Any) -> Any:
    """`value`, marked as one that the result may not need on the path that is taken."""
    return MARK.bind(value) if isinstance(value, jax.core.Tracer) and is_inexact(value) else value


class _TangentMark(Primitive):
    def bind(self, tangent: Any, **params: bool) -> Any:
        # Not in the JVP rule: JAX traces each rule apart, and joins it to the other tangents by binding it again.
        for equation in private.new_ancestors(tangent):
            guard = _guard(equation.primitive, equation.params, private.operands(equation), bool(params))
            equation.primitive, equation.params = guard
            # A second reverse pass gives the slopes a zero cotangent too, and may not see them used across a `jit`.
            for slope in private.residual_equations(equation) if equation.primitive is _guarded else ():
                if slope.primitive.name in _SLOPES and is_inexact(slope.outvars[0].aval):
                    slope.primitive, slope.params = _as_guarded(slope.primitive, slope.params)
        return super().bind(tangent, **params)


def _define_mark(mark: core.Primitive) -> None:
    """Once it is batched it has a parameter, which says that each lane may take its own path."""
    mark.def_impl(lambda value, **_: value)
    mark.def_abstract_eval(lambda value, **_: value)
    ad.primitive_jvps[mark] = lambda x, dx, **params: (mark.bind(*x, **params), _tangent_mark.bind(*dx, **params))
    ad.primitive_transposes[mark] = lambda cotangent, value, **_: [cotangent]
    batching.primitive_batchers[mark] = lambda values, dims, **_: (mark.bind(*values, has_lanes=True), dims[0])
    mlir.register_lowering(mark, lambda context, value, **_: [value], cacheable=False)


MARK, _tangent_mark = Primitive("maybe_unused"), _TangentMark("maybe_unused_tangent")
_define_mark(MARK)
_define_mark(_tangent_mark)


# Guarding equations


@dataclasses.dataclass(frozen=True)  # JAX keeps weak references to a callable, which a tuple cannot have.
class _Product:
    primitive: core.Primitive
    params: tuple[tuple[str, Any], ...]
    has_lanes: bool = False

    def __call__(self, *operands: Any) -> list[Any]:
        results = self.primitive.bind(*operands, **dict(self.params))
        return list(results) if self.primitive.multiple_results else [results]

    def __repr__(self) -> str:
        return str(self.primitive.name)


def _guard(
    primitive: core.Primitive, params: dict[str, Any], operands: Sequence[Any], has_lanes: bool
) -> tuple[Any, dict[str, Any]]:
    """The primitive and the parameters of an equation that computes the same, and keeps a zero cotangent zero."""
    if private.called_by(primitive).name in _CALLS:
        return primitive, {name: _guarded_param(param, has_lanes) for name, param in params.items()}
    if primitive.name not in _PRODUCTS or not any(is_inexact(operand.aval) for operand in operands):
        return primitive, params
    if primitive.name in _ELEMENTWISE and any(map(_is_harmless_factor, operands)):
        return primitive, params
    return _as_guarded(primitive, params, has_lanes)


def _as_guarded(
    primitive: core.Primitive, params: dict[str, Any], has_lanes: bool = False
) -> tuple[Any, dict[str, Any]]:
    hashable = tuple((name, tuple(param) if type(param) is list else param) for name, param in params.items())
    return _guarded, {"product": _Product(primitive, hashable, has_lanes)}


def _is_harmless_factor(operand: Any) -> bool:
    return isinstance(operand, core.Literal) and bool(np.all(np.isfinite(operand.val) & (operand.val != 0)))


_guarded_jaxprs = [weakref.WeakKeyDictionary[Any, Any]() for has_lanes in (False, True)]


def _guarded_param(param: Any, has_lanes: bool) -> Any:
    if type(param) is tuple:
        return tuple(_guarded_param(each, has_lanes) for each in param)
    if not isinstance(param, core.Jaxpr | core.ClosedJaxpr):
        return param
    if param not in (known := _guarded_jaxprs[has_lanes]):  # JAX caches its own work by a jaxpr's identity.
        is_closed = isinstance(param, core.ClosedJaxpr)
        guarded = _guarded_jaxpr(param.jaxpr if is_closed else param, has_lanes)
        known[param] = param.replace(jaxpr=guarded) if is_closed else guarded
    return known[param]


def _guarded_jaxpr(jaxpr: core.Jaxpr, has_lanes: bool = False) -> core.Jaxpr:
    def guarded(equation: core.JaxprEqn) -> core.JaxprEqn:
        primitive, params = _guard(equation.primitive, equation.params, equation.invars, has_lanes)
        return equation.replace(primitive=primitive, params=params)

    return jaxpr.replace(eqns=list(map(guarded, jaxpr.eqns)))


def _call_guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = jax.core.eval_jaxpr(_guarded_jaxpr(traced.jaxpr), traced.consts, *jax.tree.leaves(arguments))
    return jax.tree.structure(shapes).unflatten(results)


# The rules of a guarded product


def _run(*operands: Any, product: _Product) -> list[Any]:
    return product(*operands)


def _abstract_eval(*operands: Any, product: _Product) -> Any:
    results, effects = product.primitive.abstract_eval(*operands, **dict(product.params))
    return (results if product.primitive.multiple_results else [results]), effects


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, product: _Product) -> Any:
    nonzero = {index: tangent for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero}
    results, derivatives = _call_guarded(functools.partial(partial_jvp, product.__call__), list(primals), nonzero)
    return results, list(map(_tangent_mark.bind, derivatives))


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, product: _Product) -> Any:
    results = _call_guarded(jax.vmap(product, tuple(axes)), *operands)
    return results, [0] * len(results)


def _transpose(cotangents: Sequence[Any], *operands: Any, product: _Product) -> list[Any]:
    primitive, params = product.primitive, dict(product.params)
    given = [cotangent for cotangent in cotangents if type(cotangent) is not ad.Zero]
    if not given:
        return [None] * len(operands)

    def transposed(*operands: Any) -> list[Any]:
        rule = ad.get_primitive_transpose(primitive)
        return list(rule(cotangents if primitive.multiple_results else given[0], *operands, **params))

    if primitive.name == "dot_general":
        return _transpose_dot(transposed, given[0] == 0, list(operands), params["dimension_numbers"], product.has_lanes)
    if primitive.name in _ELEMENTWISE:
        unused, is_divisor = given[0] == 0, primitive.name == "div"
        return transposed(*(x if ad.is_undefined_primal(x) else _slope(x, unused, is_divisor) for x in operands))
    unused = functools.reduce(jnp.logical_and, (jnp.all(cotangent == 0) for cotangent in given))
    return [x if x is None or type(x) is ad.Zero else _finite_where(unused, x) for x in transposed(*operands)]


def _slope(value: Any, unused: Any, is_divisor: bool) -> Any:
    value = _finite_where(unused, value, meets_zero=True)
    return jnp.where(unused & (value == 0), 1, value) if is_divisor else value


def _transpose_dot(
    transposed: Callable[..., list[Any]], unused: Any, operands: list[Any], dimensions: Any, has_lanes: bool
) -> list[Any]:
    """Under `vmap`, either operand's free axes may be the lanes, and each lane takes its own path."""
    linear = int(ad.is_undefined_primal(operands[1]))
    known, (contracted, batch) = 1 - linear, dimensions
    shapes = [operand.aval.shape if side == linear else jnp.shape(operand) for side, operand in enumerate(operands)]
    free = [[a for a in range(len(shapes[side])) if a not in (*contracted[side], *batch[side])] for side in (0, 1)]

    def unused_in(side: int) -> Any:
        """For each element of this operand, whether all the results that it is part of are unused."""
        first = len(batch[0]) + (0 if side else len(free[0]))
        reduced = jnp.all(unused, tuple(range(first, first + len(free[1 - side]))))
        axes = [*batch[side], *free[side]]
        return jnp.expand_dims(jnp.transpose(reduced, np.argsort(axes)), contracted[side])

    if free[linear] or (free[known] and has_lanes):
        operands[known] = _finite_where(unused_in(known), operands[known])
    else:
        operands[known] = maybe_unused(operands[known])
    results = transposed(*operands)
    if free[known] or not free[linear]:
        results[linear] = _finite_where(unused_in(linear), results[linear])
    return results


_guarded = Primitive("guarded")
_guarded.multiple_results = True
_guarded.def_impl(_run)
_guarded.def_effectful_abstract_eval(_abstract_eval)
ad.primitive_jvps[_guarded] = _jvp
ad.primitive_transposes[_guarded] = _transpose
batching.primitive_batchers[_guarded] = _batch
mlir.register_lowering(_guarded, mlir.lower_fun(_run))


# `where(unused & ~isfinite(x), 0, x)`. It is a primitive so that the same holds for each higher derivative of `x`: a
# finite slope may have an infinite derivative, and a finite one is needed even where the cotangent is zero.


def _finite_where(unused: Any, value: Any, meets_zero: bool = False) -> Any:
    """`meets_zero` says that where it is `unused` the result only meets a zero, unless that is differentiated."""
    if not is_inexact(jax.typeof(value)):
        return value
    value = maybe_unused(value)
    if jnp.broadcast_shapes(jnp.shape(unused), jnp.shape(value)) != jnp.shape(value):
        value = jnp.where(unused, value, value)  # Unlike `broadcast_to`, this takes the sharding of `unused` too.
    return _finite.bind(unused, value, meets_zero=meets_zero)


def _run_finite(unused: Any, value: Any, meets_zero: bool = False) -> Any:
    # Each operation counts: XLA fuses a long unrolled chain into one kernel, and a large one takes exponential time.
    return jnp.where(unused if meets_zero else unused & ~jnp.isfinite(value), lax.full_like(value, 0), value)


def _finite_jvp(primals: Sequence[Any], tangents: Sequence[Any], **_: bool) -> Any:
    return _finite.bind(*primals), _finite.bind(primals[0], tangents[1])


def _finite_transpose(cotangent: Any, unused: Any, value: Any, **_: bool) -> list[Any]:
    return [None, None if type(cotangent) is ad.Zero else _finite.bind(unused, cotangent)]


def _finite_batch(operands: Sequence[Any], axes: Sequence[Any], **params: bool) -> Any:
    unused, value = jax.vmap(lambda a, b: (jnp.broadcast_to(a, b.shape), b), tuple(axes))(*operands)
    return _finite.bind(unused, value, **params), 0


_finite = Primitive("finite_where")
_finite.def_impl(_run_finite)
_finite.def_abstract_eval(lambda unused, value, **_: value)
ad.primitive_jvps[_finite] = _finite_jvp
ad.primitive_transposes[_finite] = _finite_transpose
batching.primitive_batchers[_finite] = _finite_batch
mlir.register_lowering(_finite, mlir.lower_fun(_run_finite, multiple_results=False))
