"""A loop that cannot be recomputed, since it uses a kernel's `Ref` or the result of an `io_callback`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.interpreters import ad, batching, mlir

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.jax import jaxprs, private
from autograph_lite.frameworks.jax.loop_graph import Loop
from autograph_lite.frameworks.jax.pallas import Primitive
from autograph_lite.frameworks.jax.types import is_inexact


def run(loop: Loop, operands: Sequence[Any]) -> list[Any]:
    """The last state. A gradient must keep every iteration's values, so there is one only if the loop has a bound."""
    if loop.length is None or private.is_in_kernel():  # Pallas's interpreter takes no `Ref` in a `custom_jvp`.
        results = loop.run(operands, loop.body)
        return [_forward_only.bind(value, loop=loop) if is_inexact(value) else value for value in results]

    def scanned(*operands: Any) -> list[Any]:
        def step(state: list[Any], _: None) -> tuple[list[Any], None]:
            now = jaxprs.replaced(operands, dict(zip(loop.carried, state, strict=True)))
            return lax.cond(loop.test(*now), lambda: loop.body(*now), lambda: state), None

        return list(lax.scan(step, [operands[position] for position in loop.carried], length=loop.length)[0])

    def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        zero = jax.custom_derivatives.SymbolicZero  # As an array, it would turn an infinite slope into NaN.
        return jaxprs.partial_jvp(scanned, primals, {at: t for at, t in enumerate(tangents) if type(t) is not zero})

    function = jax.custom_jvp(lambda *operands: loop.run(operands, loop.body))
    function.defjvp(jvp, symbolic_zeros=True)
    return list(function(*operands))


def _refuse_reverse(cotangent: Any, value: Any, *, loop: Loop) -> list[Any]:
    raise refusal(
        "This loop has no bound and uses a kernel's Ref or the result of an io_callback, so it cannot be recomputed "
        "for a reverse-mode gradient",
        "Use jax.jvp, or keep an ordinary array in place of the Ref. With an io_callback, start the body with "
        "autograph_lite.set_loop_options(maximum_iterations=n).",
        loop.location,
    )


# The identity. JAX transposes it just before the loop, so our error comes in place of JAX's own.
_forward_only = Primitive("forward_only")
_forward_only.def_impl(lambda value, *, loop: value)
_forward_only.def_abstract_eval(lambda value, *, loop: value)
ad.deflinear2(_forward_only, _refuse_reverse)
batching.defvectorized(_forward_only)
mlir.register_lowering(_forward_only, lambda context, value, *, loop: [value])
