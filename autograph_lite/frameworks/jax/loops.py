"""Loops in `lax`: a `scan` if all the iterations are made, and a `while_loop` if the loop can stop early."""

from __future__ import annotations

from typing import Any

import jax
from jax import lax

from autograph_lite.conversion.frames import user_location
from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import dependence, differentiable_loop, jaxprs, private, unrepeatable_loop
from autograph_lite.frameworks.jax.loop_graph import Loop
from autograph_lite.frameworks.jax.types import is_inexact
from autograph_lite.frameworks.jax.zero_cotangents import maybe_unused


def scan(
    body: Graph, state: list[Any], sequences: list[Any], length: int | None, unroll: int = 1
) -> tuple[list[Any], list[Any]]:
    def step(state: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(state + rows)
        return results[: len(state)], results[len(state) :]

    traced = jax.make_jaxpr(lambda state, rows: lax.scan(step, state, rows, length=length, unroll=unroll))(
        state, sequences
    )
    # Nothing may fail once it is emitted: the loop would then be unrolled as well, and have its effects twice.
    needs_all = all(dependence.needs_every_iteration(each) for each in traced.eqns if each.primitive is lax.scan_p)
    results = jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *state, *sequences)
    if not needs_all:
        results = list(map(maybe_unused, results))
    return results[: len(state)], results[len(state) :]


def unbounded(test: Graph, body: Graph, state: list[Any]) -> list[Any]:
    return _while_loop(test, body, state, None)


def bounded(body: Graph, state: list[Any], sequences: list[Any], length: int) -> list[Any]:
    def step(carry: list[Any]) -> list[Any]:
        index, *state = carry
        rows = [lax.dynamic_index_in_dim(s, index, keepdims=False, allow_negative_indices=False) for s in sequences]
        return [index + 1, *body(state + rows)]

    bound = length if isinstance(length, int) else None  # It may be symbolic, under `jax.export`.
    return _while_loop(lambda carry: [carry[1] & (carry[0] < length)], step, [0, *state], bound)[1:]


def _while_loop(test: Graph, body: Graph, state: list[Any], length: int | None) -> list[Any]:
    if not any(is_inexact(jax.typeof(value)) for value in state):
        return list(lax.while_loop(lambda state: test(state)[0], lambda state: body(state), state))
    # What the two close over is passed in, since a rule cannot differentiate a closure.
    traced_test, traced_body = (
        jax.make_jaxpr(lambda state, graph=graph: graph(state))(state) for graph in (test, body)
    )
    operands = [*traced_test.consts, *traced_body.consts, *state]
    test_jaxpr, body_jaxpr = traced_test.jaxpr, traced_body.jaxpr
    middle, first = len(traced_test.consts), len(operands) - len(state)
    loop = Loop(
        test=lambda *values: jax.core.eval_jaxpr(test_jaxpr, values[:middle], *values[first:])[0],
        body=lambda *values: jax.core.eval_jaxpr(body_jaxpr, values[middle:first], *values[first:]),
        types=tuple(map(jax.typeof, operands)),
        carried=tuple(range(first, len(operands))),
        length=length,
        axis_names=frozenset(private.axis_names([*test_jaxpr.effects, *body_jaxpr.effects])),
        location=user_location(),
    )
    is_repeatable = all(map(private.is_repeatable, [*test_jaxpr.effects, *jaxprs.silenced(body_jaxpr).effects]))
    results = (differentiable_loop if is_repeatable else unrepeatable_loop).run(loop, operands)
    return list(map(maybe_unused, results))  # It may make no iterations, and then needs none of what the body reads.
