"""Compiling a nest of scalar loops as one kernel on the CPU, which would otherwise dispatch each operation alone.

XLA does that by itself only for a very short body. It marks such a loop as a call with an attribute, and so can we.
A version of XLA that does not know the attribute ignores it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.frameworks.jax import predication, private
from autograph_lite.frameworks.jax.pallas import Primitive

_CONTROL = frozenset({"cond", "jit", "scan", "while"})


def as_one_kernel(emit: Callable[[], list[Any]]) -> list[Any]:
    if jax.device_count() > 1 or private.is_in_kernel():
        return emit()
    traced = jax.make_jaxpr(emit)()
    if traced.effects or _depth(traced.jaxpr) < 2 or not _is_scalar_work(traced.jaxpr):
        return list(jax.core.eval_jaxpr(traced.jaxpr, traced.consts))
    return marked(traced)


def marked(traced: core.ClosedJaxpr) -> list[Any]:
    """Emit a graph that has no inputs as one kernel."""

    def call(*operands: Any) -> tuple[list[Any], list[Any]]:
        # XLA aborts the process if it optimises away all uses of an operand, so one element of each is a result too.
        corners = [jax.lax.slice(each, (0,) * each.ndim, (1,) * each.ndim) for each in operands if each.size]
        return jax.core.eval_jaxpr(traced.jaxpr, operands), corners

    # It also aborts if it finds two operands to be one, or one to be a constant.
    results, corners = jax.jit(call)(*jax.lax.optimization_barrier(list(traced.consts)))
    return list(_kernel.bind(*results, *corners))[: len(results)]


def _depth(jaxpr: core.Jaxpr) -> int:
    """How deep its loops nest. XLA copes with a single one."""
    depths = (
        (each.primitive.name in ("scan", "while")) + max(map(_depth, core.jaxprs_in_params(each.params)), default=0)
        for each in jaxpr.eqns
    )
    return max(depths, default=0)


def _is_scalar_work(jaxpr: core.Jaxpr) -> bool:
    """Such a kernel cannot hold a sort or a library call, and would not spread a large operation over the cores."""
    for equation in jaxpr.eqns:
        if equation.primitive.name in _CONTROL:
            if not all(map(_is_scalar_work, core.jaxprs_in_params(equation.params))):
                return False
        elif not predication.is_scalar_work(equation):
            return False
    return True


def _marked(*results: Any) -> list[Any]:
    return [set_xla_metadata(results[0], xla_cpu_small_call="true", inlineable="false"), *results[1:]]


# An identity on the results of the call. A transformation changes what the call does, so it takes the mark off.
_kernel = Primitive("one_kernel")
_kernel.multiple_results = True
_kernel.def_impl(lambda *results: results)
_kernel.def_abstract_eval(lambda *results: results)
ad.primitive_jvps[_kernel] = lambda primals, tangents: (list(primals), list(tangents))
batching.primitive_batchers[_kernel] = lambda results, dims: (results, dims)
mlir.register_lowering(_kernel, lambda context, *results: results, cacheable=False)
mlir.register_lowering(_kernel, mlir.lower_fun(_marked), platform="cpu", cacheable=False)
