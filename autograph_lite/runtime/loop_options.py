"""Directions for one loop."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracer_backend


def set_loop_options(
    *, maximum_iterations: int | None = None, unroll: bool | None = None, vectorize: bool | None = None
) -> None:
    """As the first statement of a loop's body, say how to stage the loop. Does nothing on plain values.

    `maximum_iterations` bounds a traced loop; a loop that needs more iterations raises. `unroll` overrides the choice
    between unrolling and a graph loop. ``vectorize=False`` keeps independent iterations, and so a sum, in order,
    as ``unroll=False`` does unless `vectorize` is given too.
    """


class LoopOptions(NamedTuple):
    maximum_iterations: int | None = None
    unroll: bool | None = None
    vectorize: bool = True


def loop_options(
    function: Any, maximum_iterations: Any = None, unroll: Any = None, vectorize: Any = None
) -> LoopOptions:
    """The options that a loop's first statement gives, if `function` is indeed `set_loop_options`."""
    if function is not set_loop_options:
        return LoopOptions()
    if any(map(tracer_backend, (maximum_iterations, unroll, vectorize))):
        raise refusal("A loop's options are traced values", "Give plain ones: the graph's shape depends on them.")
    if maximum_iterations is not None and (not hasattr(maximum_iterations, "__index__") or maximum_iterations < 0):
        raise refusal(f"maximum_iterations is {maximum_iterations!r}", "Give an integer that is not negative.")
    bound = None if maximum_iterations is None else operator.index(maximum_iterations)
    is_vectorised = bool(unroll is None or unroll) if vectorize is None else bool(vectorize)
    return LoopOptions(bound, None if unroll is None else bool(unroll), is_vectorised)
