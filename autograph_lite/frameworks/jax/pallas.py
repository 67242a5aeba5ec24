"""Staging inside a Pallas kernel, whose compilers know only some of JAX's primitives and cannot call Python."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import batching, mlir

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.errors import Location
from autograph_lite.frameworks.jax import private


class Primitive(core.Primitive):
    """One of this package's. In a kernel it is lowered as what its `impl` traces to."""

    everyone: list[Primitive] = []  # noqa: RUF012

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.everyone.append(self)


@functools.cache
def register_lowerings() -> None:
    """Called from the first kernel, since Pallas's compilers are slow to import."""
    rules = {each: (each.impl, each.multiple_results) for each in Primitive.everyone}
    private.lower_in_kernels({**rules, _interpreted: (_left_out, True)})


def computed(value: Any) -> Any:
    """`value` as the result of an operation. Pallas's compilers give a literal the wrong type in many places."""
    is_constant = not isinstance(value, jax.core.Tracer) or private.is_literal(value)
    return copied(value) if is_constant and isinstance(value, bool | int | float | jax.Array) else value


def copied(value: Any) -> Any:
    """They have no `copy`, and fold these operations away."""
    of = jax.typeof(value)
    if of.dtype == bool:
        return lax.ne(lax.convert_element_type(value, np.int32), np.int32(0))
    return lax.mul(value, lax.full_like(value, 1, shape=())) if jnp.issubdtype(of.dtype, jnp.number) else value


def if_interpreted(emit: Callable[..., None], operands: list[Any], *, is_needed: bool) -> None:
    """``emit(*operands)``, which calls back. A compiled kernel is refused if that `is_needed`, or else omits it."""
    _interpreted.bind(*lax.stop_gradient(operands), emit=emit, is_needed=is_needed, location=user_location())


def _run(*operands: Any, emit: Callable[..., None], **_: Any) -> list[Any]:
    emit(*operands)
    return []


def _left_out(*operands: Any, emit: Callable[..., None], is_needed: bool, location: Location | None) -> list[Any]:
    if is_needed:
        raise refusal(
            "This kernel has a check on a traced value, and a kernel that is compiled for an accelerator cannot raise",
            "Convert it with checks=False, or use pallas.debug_check().",
            location,
        )
    warnings.warn(
        f"{location}: A kernel that is compiled for an accelerator cannot call Python, so this one will not print, or "
        "notice a Python integer that outgrows the graph's. Use pallas.debug_print() and checks=False to accept that.",
        stacklevel=1,
    )
    return []


def _batch(operands: Any, dims: Any, *, emit: Callable[..., None], **params: Any) -> Any:
    return _interpreted.bind(*operands, emit=jax.vmap(emit, tuple(dims)), **params), []


_interpreted = core.Primitive("if_interpreted")
_interpreted.multiple_results = True
_interpreted.def_impl(_run)
_interpreted.def_effectful_abstract_eval(lambda *operands, emit, **_: ([], jax.make_jaxpr(emit)(*operands).effects))
batching.primitive_batchers[_interpreted] = _batch
mlir.register_lowering(_interpreted, mlir.lower_fun(_run), cacheable=False)
