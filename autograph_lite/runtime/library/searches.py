"""Finding the position of a traced value in a Python sequence."""

from __future__ import annotations

import _bisect  # Not `bisect`, which may itself be a converted module that is loading this one.
import functools
import itertools
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracer_backend, tracing_backend
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import backend_of, not_, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.staging.traced_index import limited
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.trees import backend_within


def index_of(method: Any) -> Callable[..., Any]:
    """A stand-in for the `index` method of a list or a tuple."""
    items = method.__self__

    def index(*arguments: Any) -> Any:
        backend = backend_within(list(items), arguments) if len(arguments) == 1 else None
        if len(arguments) == 1 and symbolic.is_within((*items, *arguments)):
            backend = backend or tracing_backend()
        if backend is None:
            return method(*arguments)
        position: Any = -1
        for at in reversed(range(limited(len(items)))):
            hit = truth(compare(arguments[0], "in", (items[at],)))
            if hit is not False:
                position = at if hit is True else select(backend_of(hit), hit, at, position, "the position")
        checks.fail_if(backend, not_(position >= 0), ValueError(f"the value is not in the {type(items).__name__}"))
        return position

    return index


def count_of(method: Any) -> Callable[..., Any]:
    """The same for `count`, where a symbolic size may equal what it does not look like."""
    items = method.__self__

    def count(*arguments: Any) -> Any:
        if len(arguments) != 1 or not symbolic.is_within((*items, *arguments)):
            return method(*arguments)
        hits = (compare(arguments[0], "in", (item,)) for item in items)
        return functools.reduce(lambda total, hit: binary(total, "+", hit), hits, 0)

    return count


def _bisection(builtin: Callable[..., Any], is_before: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not can_count(arguments, keywords) or not (backend := tracer_backend(arguments[1])):
            return builtin(*arguments, **keywords)
        knots, value = arguments
        if not knots:
            return 0
        limited(len(knots))
        count = sum(backend.apply("where", is_before(knot, value), 1, 0) for knot in knots)
        return facts.as_int(count, Interval(0, len(knots)), value)

    return call


def can_count(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Whether a search is among plain numbers that are sorted. Only then does counting give what it would."""
    knots: Any = arguments[0] if len(arguments) == 2 and not keywords else None
    is_plain = type(knots) in (list, tuple) and {*map(type, knots)} <= {int, float}
    return is_plain and all(a <= b for a, b in itertools.pairwise(knots))


FORMS: dict[Any, Callable[..., Any]] = {
    _bisect.bisect_left: _bisection(_bisect.bisect_left, lambda knot, value: truth(value > knot)),
    _bisect.bisect_right: _bisection(_bisect.bisect_right, lambda knot, value: not_(value < knot)),
}
