"""A computation that runs in one form and is differentiated in another.

`jax.custom_jvp` is nearly this. But under `grad` of `vmap` it batches the derivative, and a conditional that is
differentiated and then batched has no transpose. So this primitive batches both forms, and differentiates last.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

Form = Callable[..., list[Any]]  # Of flat arguments. It closes over no traced value.


def call(running: Form, differentiable: Form, arguments: Sequence[Any]) -> list[Any]:
    traced = jax.make_jaxpr(running)(*arguments)
    if not traced.effects:
        return list(_two_forms.bind(*arguments, running=traced, differentiable=differentiable))
    # Each kind of effect has rules of its own, which only JAX's own primitives follow.
    function = jax.custom_jvp(functools.partial(_run, running=traced))
    function.defjvp(functools.partial(_jvp, differentiable=differentiable), symbolic_zeros=True)
    return list(function(*arguments))


def _run(*arguments: Any, running: core.ClosedJaxpr, **_: Any) -> list[Any]:
    return list(jax.core.eval_jaxpr(running.jaxpr, running.consts, *arguments))


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, differentiable: Form, **_: Any) -> Any:
    """Differentiate only by what has a tangent: a zero one would turn an infinite slope into NaN."""
    zeros = ad.Zero, jax.custom_derivatives.SymbolicZero
    nonzero = {index: tangent for index, tangent in enumerate(tangents) if not isinstance(tangent, zeros)}
    return partial_jvp(differentiable, primals, nonzero)


def partial_jvp(function: Form, primals: Sequence[Any], tangents: dict[int, Any]) -> Any:
    """`jax.jvp` with respect to the arguments at these positions only."""

    def of_perturbed(perturbed: dict[int, Any]) -> Any:
        return function(*(perturbed.get(index, value) for index, value in enumerate(primals)))

    return jax.jvp(of_perturbed, ({index: jnp.asarray(primals[index]) for index in tangents},), (tangents,))


def _primitive_jvp(primals: Sequence[Any], tangents: Sequence[Any], **forms: Any) -> Any:
    results, slopes = _jvp(primals, tangents, **forms)
    return results, [ad.Zero(jax.typeof(slope)) if slope.dtype == jax.dtypes.float0 else slope for slope in slopes]


def _batch(arguments: Sequence[Any], axes: Sequence[Any], *, running: core.ClosedJaxpr, differentiable: Form) -> Any:
    batched = functools.partial(jax.vmap, in_axes=tuple(axes))
    results = call(batched(functools.partial(_run, running=running)), batched(differentiable), arguments)
    return results, [0] * len(results)


_two_forms = core.Primitive("two_forms")
_two_forms.multiple_results = True
_two_forms.def_impl(_run)
_two_forms.def_abstract_eval(lambda *_, running, differentiable: running.out_avals)
ad.primitive_jvps[_two_forms] = _primitive_jvp
batching.primitive_batchers[_two_forms] = _batch
mlir.register_lowering(_two_forms, mlir.lower_fun(_run))
