"""A graph with no calls, nothing that only steers a transformation, and nothing computed twice.

What is read after a write is taken from the write or from the older array. XLA would otherwise repeat the
write for that read, and copy the array to do so.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs
from autograph_lite.frameworks.jax.fences import COMPUTED_BY_NOW
from autograph_lite.frameworks.jax.identities import padding_gate
from autograph_lite.jitting.tuning.rewriting import retraced, with_bodies

# Their results are their last operands.
_IDENTITIES = frozenset(
    "computed_by_now copy loop_results maybe_unused one_kernel only_if optimization_barrier stop_gradient".split()
)
_MOST_WRITES_PASSED = 8
_LEAST_SHARE = 8  # How many times larger than a read its array must be.
_FEWEST_FENCED = 1 << 13  # The elements of a modulus that is worth keeping.
_FEWEST_SCALED = 1 << 16  # The elements of a matrix whose factor is worth moving to its product with a vector.


class _Write(NamedTuple):
    old: Any
    update: Any
    starts: Sequence[Any]


def simplified(graph: core.ClosedJaxpr) -> core.ClosedJaxpr:
    return retraced(graph, _Simplifier().emit)


def _key(value: Any) -> Hashable:
    if isinstance(value, jax.core.Tracer) or np.ndim(value):
        return id(value)
    return jax.typeof(value), np.asarray(value).tobytes()


def _are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return list(map(_key, first)) == list(map(_key, second))


class _Simplifier:
    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[list[Any], Sequence[Any]]] = {}  # Holding the operands keeps their ids.
        self._writes: dict[int, _Write] = {}
        self._products: dict[int, list[Any]] = {}  # For a large array times a number: the two.

    def emit(self, equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        if name in _IDENTITIES:
            return operands[len(operands) - len(equation.outvars) :]
        if name == "jit" and params["name"] == padding_gate.__name__:
            if jax.typeof(operands[1]) == equation.outvars[0].aval:
                return operands[1:2]
        if name == "jit":
            return jaxprs.interpret(params["jaxpr"], operands, self.emit)
        if equation.effects or any(core.jaxprs_in_params(params)):
            return jaxprs.bind(with_bodies(equation, simplified), operands)
        key = equation.primitive, *map(_key, operands), *params.items()
        if key not in self._known:
            self._known[key] = operands, self._new(equation, operands)
        return self._known[key][1]

    def _new(self, equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name == "dynamic_slice":
            return [self._read(operands[0], operands[1:], equation.params["slice_sizes"], _MOST_WRITES_PASSED)]
        if name == "dynamic_update_slice":
            return [self._write(operands[0], operands[1], operands[2:])]
        if name == "abs" and jnp.iscomplexobj(operands[0]) and operands[0].size >= _FEWEST_FENCED:
            return list(COMPUTED_BY_NOW.bind(lax.abs(operands[0])))  # XLA would compute it again for each use.
        if name == "dot_general":
            for at in 0, 1:
                if id(operands[at]) in self._products and np.ndim(operands[1 - at]) == 1:
                    factor, matrix = self._products[id(operands[at])]
                    if matrix.dtype == equation.outvars[0].aval.dtype:
                        return [factor * jaxprs.bind(equation, jaxprs.replaced(operands, {at: matrix}))[0]]
        results = jaxprs.bind(equation, operands)
        if name == "mul" and results[0].size >= _FEWEST_SCALED and min(map(np.ndim, operands)) == 0:
            self._products[id(results[0])] = sorted(operands, key=np.ndim)
        return results

    def _write(self, array: Any, update: Any, starts: list[Any]) -> Any:
        earlier = self._writes.get(id(array))
        if earlier and np.shape(earlier.update) == np.shape(update) and _are_same(earlier.starts, starts):
            array = earlier.old
        result = lax.dynamic_update_slice_p.bind(array, update, *starts)
        self._writes[id(result)] = _Write(array, update, starts)
        return result

    def _read(self, array: Any, starts: list[Any], sizes: tuple[int, ...], depth: int) -> Any:
        write = self._writes.get(id(array))
        if write and np.shape(write.update) == sizes and _are_same(write.starts, starts):
            return write.update
        is_small = math.prod(sizes) * _LEAST_SHARE <= array.size or math.prod(sizes) == 1
        if not (write and depth and is_small and (found := _overlap(write, array.shape, starts, sizes))):
            return lax.dynamic_slice_p.bind(array, *starts, slice_sizes=sizes)
        return lax.select_n(found[0], self._read(write.old, starts, sizes, depth - 1), found[1])


def _overlap(write: _Write, shape: Sequence[int], starts: list[Any], sizes: tuple[int, ...]) -> tuple[Any, Any] | None:
    """Which elements of a block the write has set, and to what. It must take one place on each axis, or all."""
    widths = np.shape(write.update)
    if not all(width in (1, whole) for width, whole in zip(widths, shape, strict=True)):
        return None
    is_set = lax.full(sizes, True)
    for axis, (place, start, size, whole) in enumerate(zip(write.starts, starts, sizes, shape, strict=True)):
        if widths[axis] < whole:
            places = lax.broadcasted_iota(jax.typeof(start).dtype, sizes, axis) + _clamped(start, whole - size)
            is_set &= places == _clamped(place, whole - 1)
    part = lax.dynamic_slice_p.bind(write.update, *starts, slice_sizes=tuple(map(min, widths, sizes)))
    return is_set, lax.broadcast_in_dim(part, sizes, range(len(sizes)))


def _clamped(start: Any, last: int) -> Any:
    return lax.clamp(lax.full_like(start, 0), start, lax.full_like(start, last))
