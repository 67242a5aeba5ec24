"""Reads and writes go to an array as it lies in memory, and not to a transposed copy.

A vectorised loop over columns transposes its array, reads and writes a block, and transposes it back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs
from autograph_lite.jitting.tuning.rewriting import LOOPS, has_loop, retraced, with_bodies

_CLAMPING = (lax.GatherScatterMode.CLIP, lax.GatherScatterMode.PROMISE_IN_BOUNDS)


class _View(NamedTuple):
    base: Any
    axes: tuple[int | None, ...]  # For each of its axes, that of the base. None for a new one, of one item.

    @property
    def order(self) -> list[int]:
        """All the axes of the base, with those that it has dropped at the end."""
        kept = [axis for axis in self.axes if axis is not None]
        return kept + [axis for axis in range(self.base.ndim) if axis not in kept]

    def on_base(self, values: Sequence[Any], default: Any) -> list[Any]:
        return [values[self.axes.index(axis)] if axis in self.axes else default for axis in range(self.base.ndim)]

    def laid_out(self, array: Any) -> Any:
        """An array with the axes of the view, given those of the base."""
        sizes = self.on_base(np.shape(array), 1)
        return lax.transpose(lax.reshape(array, [sizes[axis] for axis in self.order]), np.argsort(self.order).tolist())


def untransposed(graph: core.ClosedJaxpr) -> core.ClosedJaxpr:
    transposes = jaxprs.has(graph, lambda each: each.primitive.name == "transpose")
    return retraced(graph, _Layouts().emit) if transposes and has_loop(graph) else graph


class _Layouts:
    def __init__(self) -> None:
        self._views: dict[int, tuple[Any, _View]] = {}  # Holding the array keeps its id.

    def emit(self, equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        if equation.primitive.name in ("cond", *LOOPS):
            return jaxprs.bind(with_bodies(equation, lambda body: retraced(body, _Layouts().emit)), operands)
        result = self._rewritten(equation, operands)
        return jaxprs.bind(equation, operands) if result is None else [result]

    def _view(self, array: Any) -> _View:
        return self._views[id(array)][1] if id(array) in self._views else _View(array, (*range(np.ndim(array)),))

    def _array(self, view: _View) -> Any:
        shape = [1 if axis is None else view.base.shape[axis] for axis in view.axes]
        if view.axes == (*range(view.base.ndim),):
            return view.base
        array = lax.reshape(lax.transpose(view.base, view.order), shape)
        self._views[id(array)] = array, view
        return array

    def _rewritten(self, equation: core.JaxprEqn, operands: list[Any]) -> Any:
        name, params = equation.primitive.name, equation.params
        if name not in ("gather", "reshape", "scatter", "select_n", "transpose") or not np.ndim(operands[0]):
            return None
        view, shape = self._view(operands[0]), equation.outvars[0].aval.shape
        if name == "transpose":
            return self._array(view._replace(axes=tuple(view.axes[axis] for axis in params["permutation"])))
        if name == "reshape":
            long = [(size, axis) for size, axis in zip(np.shape(operands[0]), view.axes, strict=True) if size != 1]
            if params["dimensions"] is not None or [size for size, _ in long] != [size for size in shape if size != 1]:
                return None
            return self._array(view._replace(axes=tuple(None if size == 1 else long.pop(0)[1] for size in shape)))
        if name == "select_n":
            view = next((each for each in map(self._view, operands[1:]) if each.order != sorted(each.order)), view)
            if view.order == sorted(view.order):
                return None
            return self._array(view._replace(base=lax.select_n(*map(view.laid_out, operands))))
        return self._block(equation, operands, view)

    def _block(self, equation: core.JaxprEqn, operands: list[Any], view: _View) -> Any:
        """A gather or a scatter of one block with all its axes is a slice."""
        axes, index = equation.params["dimension_numbers"], operands[1]
        is_read = equation.primitive.name == "gather"
        block, indexed = (axes.offset_dims, axes.start_index_map) if is_read else (axes[0], axes[2])
        if np.ndim(index) != 1 or len(block) != len(view.axes) or equation.params["mode"] not in _CLAMPING:
            return None
        zero, places = lax.full((), 0, index.dtype), dict(zip(indexed, index, strict=True))
        starts = view.on_base([places.get(axis, zero) for axis in range(len(view.axes))], zero)
        if is_read:
            sizes = tuple(view.on_base(equation.params["slice_sizes"], 1))
            return self._array(view._replace(base=lax.dynamic_slice_p.bind(view.base, *starts, slice_sizes=sizes)))
        update = view.laid_out(operands[2])
        return self._array(view._replace(base=lax.dynamic_update_slice_p.bind(view.base, update, *starts)))
