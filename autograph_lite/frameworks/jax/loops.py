"""Loops in `lax`. `scan` has a reverse gradient but cannot stop early, and `while_loop` is the other way round."""

from __future__ import annotations

from typing import Any

import jax
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.conversion.frames import user_location
from autograph_lite.errors import StagingError, message
from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import dependence, two_forms
from autograph_lite.frameworks.jax.types import is_inexact
from autograph_lite.frameworks.jax.zero_cotangents import maybe_unused


def scan(body: Graph, state: list[Any], sequences: list[Any], length: int | None) -> tuple[list[Any], list[Any]]:
    def step(state: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(state + rows)
        return results[: len(state)], results[len(state) :]

    traced = jax.make_jaxpr(lambda state, rows: lax.scan(step, state, rows, length=length))(state, sequences)
    results = jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *state, *sequences)
    if not all(dependence.needs_every_iteration(each) for each in traced.eqns if each.primitive is lax.scan_p):
        results = list(map(maybe_unused, results))
    return results[: len(state)], results[len(state) :]


def unbounded(test: Graph, body: Graph, state: list[Any]) -> list[Any]:
    location = user_location()
    results = lax.while_loop(lambda state: test(state)[0], lambda state: body(state), state)
    return [_forward_only.bind(value, loop=location) if is_inexact(value) else value for value in results]


def bounded(body: Graph, state: list[Any], sequences: list[Any], length: int) -> list[Any]:
    """A `while_loop` that stops at the exit. Differentiated, it is a `scan` that skips the body after the exit."""
    rows = [jax.eval_shape(lambda sequence: sequence[0], sequence) for sequence in sequences]
    traced = jax.make_jaxpr(lambda values: body(values))(state + rows)
    jaxpr = traced.jaxpr

    # What the body closes over is passed in, since a custom rule cannot differentiate a closure.
    def iteration(closed: list[Any], state: list[Any], rows: list[Any]) -> list[Any]:
        return list(jax.core.eval_jaxpr(jaxpr, closed, *state, *rows))

    def stopping(closed: list[Any], state: list[Any], sequences: list[Any]) -> list[Any]:
        def step(carry: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            index, state = carry
            rows = [lax.dynamic_index_in_dim(s, index, keepdims=False, allow_negative_indices=False) for s in sequences]
            return index + 1, iteration(closed, state, rows)

        return list(lax.while_loop(lambda carry: carry[1][0] & (carry[0] < length), step, (0, state))[1])

    def idling(closed: list[Any], state: list[Any], sequences: list[Any]) -> list[Any]:
        def step(state: list[Any], rows: list[Any]) -> tuple[list[Any], None]:
            return lax.cond(state[0], lambda: iteration(closed, state, rows), lambda: state), None

        return list(lax.scan(step, state, sequences, length=length)[0])

    if not any(map(is_inexact, state)):
        return stopping(list(traced.consts), state, sequences)
    arguments, structure = jax.tree.flatten((list(traced.consts), state, sequences))
    results = two_forms.call(
        lambda *flat: stopping(*structure.unflatten(flat)), lambda *flat: idling(*structure.unflatten(flat)), arguments
    )
    return list(map(maybe_unused, results))  # Nothing needs the iterations after the exit.


def _refuse_reverse(cotangent: Any, value: Any, *, loop: Any) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None]
    raise StagingError(
        message(
            loop,
            "This loop has no bound on its number of iterations, so it has no reverse-mode gradient",
            "Start its body with autograph_lite.set_loop_options(maximum_iterations=n), or use forward mode.",
        )
    )


# The identity. JAX transposes it just before the loop, so our error comes in place of JAX's own.
_forward_only = core.Primitive("forward_only")
_forward_only.def_impl(lambda value, *, loop: value)
_forward_only.def_abstract_eval(lambda value, *, loop: value)
ad.deflinear2(_forward_only, _refuse_reverse)
batching.defvectorized(_forward_only)
mlir.register_lowering(_forward_only, lambda context, value, *, loop: [value])
