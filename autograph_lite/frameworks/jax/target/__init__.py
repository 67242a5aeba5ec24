"""JAX as the optimiser sees it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.jax import conditionals, dependence, identities, loops, private, types
from autograph_lite.frameworks.jax.target import speculation, summaries
from autograph_lite.frameworks.jax.target.iterations import JaxIteration
from autograph_lite.frameworks.jax.traces import Traced, trace
from autograph_lite.frameworks.jax.zero_cotangents import maybe_unused
from autograph_lite.frameworks.target import Bounds, Iteration, Start, Summary, Target


class JaxTarget(Target):
    def device(self) -> str:
        chosen = jax.config.jax_default_device
        return str(getattr(chosen, "platform", chosen) or jax.default_backend())

    def erasable(self) -> Callable[[], bool] | None:
        return private.watch_for_no_effects()

    def summarise(self, graph: Graph) -> Summary:
        return summaries.summary_of(graph.closed.jaxpr) if isinstance(graph, Traced) else Summary()

    def select(self, predicate: Any, if_true: Graph, if_false: Graph) -> list[Any] | None:
        if conditionals.is_device_test(predicate):
            return None
        return speculation.select(
            predicate, dependence.marked([trace(arm, []).closed for arm in (if_true, if_false)]), [], True
        )

    def speculate(self, graph: Graph, taken: Any, inputs: list[Any]) -> list[Any]:
        assert isinstance(graph, Traced)
        return speculation.speculate(graph.closed, inputs, taken)

    def iteration(
        self,
        function: Graph,
        inputs: list[ArrayType],
        counter: Bounds,
        bounds_of: Callable[[Any], Bounds | None],
        start: Start,
    ) -> Iteration | None:
        closed = trace(function, inputs).closed
        if any(each.primitive.name in ("jit", "cond") for each in closed.eqns):
            closed = trace(functools.partial(speculation.speculate, closed, taken=True), inputs).closed
        # A batch has no place in the type of a value that is split over devices.
        if any(any(of.extra) for of in (*inputs, *map(types.type_of, closed.consts))):
            return None
        return JaxIteration(closed, counter, bounds_of)

    def unchecked(self, emit: Callable[[], list[Any]]) -> list[Any]:
        return identities.unchecked(emit)

    def with_derivative_of(self, fast: Callable[..., Any], exact: Callable[..., Any], operands: list[Any]) -> Any:
        function = jax.custom_jvp(fast)
        function.defjvp(lambda primals, tangents: (function(*primals), jax.jvp(exact, primals, tangents)[1]))
        return function(*operands)

    def gate(self, used: Any, value: Any, harmless: Any) -> Any:
        return identities.padding_gate(used, maybe_unused(value), harmless)

    def dot(self, first: Any, second: Any) -> Any:
        return lax.dot(first, second, precision=lax.Precision.HIGHEST)

    def first_extreme(self, is_greatest: bool, stacks: list[Any]) -> list[Any] | None:
        if any(each.ndim != 1 or types.type_of(each).kind == "other" for each in stacks) or stacks[0].dtype == bool:
            return None
        count, dtype = len(stacks[0]), stacks[0].dtype
        ends = (-np.inf, np.inf) if types.is_inexact(stacks[0]) else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)

        def better(a: list[Any], b: list[Any]) -> list[Any]:
            wins = (a[1] > b[1] if is_greatest else a[1] < b[1]) | ((a[1] == b[1]) & (a[0] < b[0]))
            return [lax.select(wins, *pair) for pair in zip(a, b, strict=True)]

        columns = [lax.iota(np.int32, count), *stacks]
        start = [count, ends[not is_greatest], *[0] * len(stacks[1:])]
        starts = [np.array(value, each.dtype) for value, each in zip(start, columns, strict=True)]
        found = lax.reduce(columns, starts, better, [0])[1:]
        return [types.cast(row, types.row_type(types.type_of(each))) for row, each in zip(found, stacks, strict=True)]

    def unrolled(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int, factor: int
    ) -> tuple[list[Any], list[Any]] | None:
        return loops.scan(body, state, sequences, length, factor)
