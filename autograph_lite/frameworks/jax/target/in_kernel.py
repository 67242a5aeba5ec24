"""The optimiser inside a Pallas kernel. It is emitted as it is written, since little else can be lowered there."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax.extend import core

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import jaxprs
from autograph_lite.frameworks.jax.target import JaxTarget
from autograph_lite.frameworks.jax.traces import Traced
from autograph_lite.frameworks.target import End, Summary

_TRACED_POSITIONS = ("dynamic_slice", "dynamic_update_slice", "gather", "scatter")


class KernelTarget(JaxTarget):
    def summarise(self, graph: Graph) -> Summary:
        return Summary(obstacle="a Pallas kernel around it")

    def against_staging(self, body: Graph, ends: Sequence[End]) -> str:
        return "it is in a Pallas kernel"

    def prefers_unrolled(self, body: Graph, has_rows: bool) -> bool:
        # Only a `Ref` can be indexed at a traced position, and an array cannot be a constant.
        assert isinstance(body, Traced)
        has_table = any(np.ndim(each) for each in body.closed.consts if not isinstance(each, jax.core.Tracer))
        return has_rows or has_table or jaxprs.has(body.closed, _indexes_array)


def _indexes_array(equation: core.JaxprEqn) -> bool:
    return bool(equation.primitive.name.startswith(_TRACED_POSITIONS))
