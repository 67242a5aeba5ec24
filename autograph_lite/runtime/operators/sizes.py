"""An array's sizes, of which some may be known only when the graph runs. Each acts as Python's integer."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.active import PLAIN_TYPES, active_backends, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.staging.ranges import COUNTER
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.trees import traced_leaves

ATTRIBUTES = ("shape", "ndim", "size")
SIZES = Interval(0, COUNTER.high)


def attribute(backend: Backend, array: object, name: str) -> Any:
    return as_integers(backend, backend.size_attribute(array, name))


def as_integers(backend: Backend, found: Any) -> Any:
    """`found`, whose traced sizes are now known to be Python's integers."""
    if backend.dynamic_shapes:
        for size in traced_leaves(found):
            if backend.declared_size(size) is None:
                facts.as_int(size, SIZES)
    return found


def declared_size(size: object) -> Any:
    """What ``size is None`` tests, where the source shows that `size` comes from a shape."""
    backend = tracer_backend(size)
    return backend.declared_size(size) if backend else size


def comparable(left: Any, symbol: str, right: Any) -> tuple[Any, Any]:
    """The operands of a comparison, with a shape as a tuple if a size on either side is traced."""
    if symbol not in ("==", "!=", "in", "not in") or left is None:
        return left, right
    shapes = _sizes(left), _sizes(right)
    if shapes[0] is None and shapes[1] is None:
        return left, right
    if "in" in symbol:
        return left, right if shapes[1] is None else shapes[1]
    others = [side for side, sizes in zip((left, right), shapes, strict=True) if sizes is None]
    if any(type(side) not in (tuple, list) for side in others):
        return left, right
    a, b = (tuple(side) if sizes is None else sizes for side, sizes in zip((left, right), shapes, strict=True))
    asks_what_is_known = any(size is None for size in a + b)
    return (a, b) if any(map(tracer_backend, a + b)) and not asks_what_is_known else (left, right)


def spelled_out(value: Any) -> Any:
    """A framework's shape as a tuple, if a size in it is traced. Anything else as it is."""
    found = _sizes(value)
    return found if found and any(map(tracer_backend, found)) else value


def _sizes(value: object) -> tuple[Any, ...] | None:
    if type(type(value)) is type and type(value) in PLAIN_TYPES:
        return None
    return next((sizes for backend in active_backends() if (sizes := backend.sizes(value)) is not None), None)
