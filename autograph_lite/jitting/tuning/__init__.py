"""Rewrites of a graph that will only be run. They would spoil its derivatives, which `jit` takes of another trace."""

from __future__ import annotations

from jax.extend import core

from autograph_lite.jitting.tuning import hoisting, layouts, loop_kernels, simplifying


def tuned(graph: core.ClosedJaxpr, marks_kernels: bool) -> core.ClosedJaxpr:
    graph = layouts.untransposed(hoisting.hoisted(simplifying.simplified(graph)))
    return loop_kernels.with_fences(graph, marks_kernels)
