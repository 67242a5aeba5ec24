"""A `while_loop` that has a reverse-mode gradient.

The loop stays JAX's own, behind a `stop_gradient`, so its effects happen once and every transformation knows it. Its
results then go through `loop_results`, an identity that also takes the loop's operands and compiles to nothing.
Differentiated, that computes the results afresh, so the first loop is dead code unless it has effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad, batching, mlir, partial_eval

from autograph_lite.frameworks.jax import loop_derivative
from autograph_lite.frameworks.jax.lanes import Lanes, narrowed
from autograph_lite.frameworks.jax.loop_graph import Loop, first_count
from autograph_lite.frameworks.jax.pallas import Primitive
from autograph_lite.frameworks.jax.types import is_inexact


def run(loop: Loop, operands: Sequence[Any]) -> list[Any]:
    """The last state. Running an iteration again must give the same result."""
    return _with_derivative(loop, operands, loop.run(list(map(_constant, operands)), loop.body))


def _constant(value: Any) -> Any:
    return lax.stop_gradient(value) if isinstance(value, jax.core.Tracer) and is_inexact(value) else value


def _with_derivative(loop: Loop, operands: Sequence[Any], results: list[Any]) -> list[Any]:
    return list(_results.bind(*operands, *results, loop=loop, lanes=Lanes.none(len(operands) + len(results))))


def _identity(*values: Any, loop: Loop, lanes: Lanes) -> Sequence[Any]:
    return values[len(loop.types) :]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, loop: Loop, lanes: Lanes) -> Any:
    size = len(loop.types)
    operands, inputs, outputs = primals[:size], lanes.batched[:size], lanes.batched[size:]
    nonzero = {position: each for position, each in enumerate(tangents[:size]) if type(each) is not ad.Zero}
    perturbed = loop.perturbed(nonzero)
    moving = [position for position in loop.carried if position in perturbed]
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in primals[size:]]
    if not moving:
        return primals[size:], zeros

    def counted(*operands: Any) -> list[Any]:
        counting, given = loop.counting(perturbed), [*operands, first_count()]
        return _with_derivative(counting, given, counting.run(list(map(_constant, given)), counting.step))

    *last, count = lanes.of(inputs).map(counted, operands)
    # Where the lanes leave at different times JAX batches the whole state.
    apart = tuple(map(all, zip(*outputs, strict=True)))
    count = _varying_as_test(loop, narrowed(count, apart))
    found = loop_derivative.forward(loop, lanes.of([apart, *inputs]), [count, *operands], nonzero, moving)
    slopes, again = dict(zip(moving, found, strict=False)), found[len(moving) :]
    return (
        [_either.bind(narrowed(a, each), narrowed(b, each)) for a, b, each in zip(last, again, outputs, strict=True)],
        [
            narrowed(slopes[at], each) if at in slopes else zero
            for at, each, zero in zip(loop.carried, outputs, zeros, strict=True)
        ],
    )


def _varying_as_test(loop: Loop, count: Any) -> Any:
    """Inside `shard_map`, JAX does not see that a count depends on when each device leaves the loop."""
    if not any(each.manual_axis_type.varying for each in loop.types):
        return count
    devices = jax.make_jaxpr(loop.test)(*loop.types).out_avals[0].manual_axis_type.varying
    return lax.pcast(count, tuple(sorted(devices)), to="varying") if devices else count


def _batch(vmap: Any, values: Sequence[Any], dims: Sequence[int | None], *, loop: Loop, lanes: Lanes) -> Any:
    if vmap.name in loop.axis_names or any(dim is not None for dim in dims):
        lanes, values = lanes.under(vmap, values, dims)
    results = _results.bind(*values, loop=loop, lanes=lanes)
    return results, [None if dim is None else 0 for dim in dims[len(loop.types) :]]


_results = Primitive("loop_results")
_results.multiple_results = True
_results.def_impl(_identity)
_results.def_abstract_eval(_identity)
ad.primitive_jvps[_results] = _jvp
batching.fancy_primitive_batchers[_results] = _batch
mlir.register_lowering(_results, lambda context, *values, **params: _identity(*values, **params), cacheable=False)


# `either(a, b)` of two equal values. `b` comes from the loop that computes the tangents, so forward mode takes it and
# runs one loop. Reverse mode must have the value before it has any tangent, so it takes `a`.


def _either_batch(values: Sequence[Any], dims: Sequence[int | None]) -> Any:
    (a, b), (a_dim, b_dim) = values, dims
    if b_dim is None or not b.shape[b_dim]:
        return a, a_dim
    b = lax.index_in_dim(b, 0, b_dim, keepdims=False) if a_dim is None else jnp.moveaxis(b, b_dim, a_dim)
    return _either.bind(a, b), a_dim


def _either_under_checkpoint(policy: Any, unknown: Sequence[bool], present: Sequence[bool], equation: Any) -> Any:
    a = equation.invars[0]
    first = equation.replace(invars=[a, a])
    return None if unknown[0] else first, first, unknown[:1], [True], [] if present[0] else [a]


_either = Primitive("either")
_either.def_impl(lambda a, b: a)
_either.def_abstract_eval(lambda a, b: a)
ad.primitive_jvps[_either] = lambda primals, tangents: (primals[0], tangents[0])
batching.primitive_batchers[_either] = _either_batch
partial_eval.custom_partial_eval_rules[_either] = lambda trace, a, b: a
partial_eval.partial_eval_jaxpr_custom_rules[_either] = _either_under_checkpoint
mlir.register_lowering(_either, lambda context, a, b: [b], cacheable=False)
