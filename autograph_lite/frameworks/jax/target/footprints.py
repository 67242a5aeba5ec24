"""The part of an array that an iteration touches, and the same part for many iterations as one slice."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax.target.affine import Affine, Integers
from autograph_lite.frameworks.target import Part

WRITES = frozenset("dynamic_update_slice scatter scatter-add scatter-max scatter-min scatter-mul scatter-sub".split())
_WHOLE_WRITES = {
    **dict.fromkeys(("dynamic_update_slice", "scatter"), lambda old, new: new),
    **{"scatter-add": lax.add, "scatter-sub": lax.sub},
}


class Extent(NamedTuple):
    """What an access covers of one axis. It has a `start` only if it is sure to lie inside the array."""

    start: Affine | None
    size: int


Window = tuple[Extent, ...]


def window_of(equation: core.JaxprEqn, integers: Integers) -> Window | None:
    """What a read or a write covers of its first operand, if that is one block."""
    name, (array, *rest) = equation.primitive.name, equation.invars
    shape = array.aval.shape
    if name == "dynamic_slice":
        starts, sizes = [integers.items(atom)[0] for atom in rest], equation.params["slice_sizes"]
    elif name == "dynamic_update_slice":
        starts, sizes = [integers.items(atom)[0] for atom in rest[1:]], rest[0].aval.shape
    elif name in WRITES and len(rest[0].aval.shape) == 1:
        dims, update = equation.params["dimension_numbers"], iter(rest[1].aval.shape)
        given = dict(zip(dims.scatter_dims_to_operand_dims, integers.items(rest[0]), strict=True))
        starts = [given.get(axis, Affine(0)) for axis in range(len(shape))]
        sizes = [1 if axis in dims.inserted_window_dims else next(update) for axis in range(len(shape))]
    else:
        return None

    def extent(start: Affine | None, size: int, whole: int) -> Extent:
        low, high = integers.bounds(start) if start else (-1, 0)
        return Extent(start if low >= 0 and high + size <= whole else None, size)

    return tuple(map(extent, starts, sizes, shape))


def never_sees(read: Window, write: Window, counter: core.Var) -> bool:
    """Whether the read finds nothing that this iteration or an earlier one has written."""
    for ours, theirs in zip(read, write, strict=True):
        if ours.start and theirs.start and ours.start.terms == theirs.start.terms:
            gap, step = ours.start.constant - theirs.start.constant, ours.start.factor_of(counter)
            if (gap >= theirs.size and step >= 0) or (-gap >= ours.size and step <= 0):
                return True
    return False


class Footprint(NamedTuple):
    """A block that moves along one axis from iteration to iteration, and never overlaps its earlier places."""

    axis: int
    step: int
    extents: Window  # One without a start is the whole axis.

    @staticmethod
    def around(windows: Sequence[Window], shape: Sequence[int], counter: core.Var) -> Footprint | None:
        moving, extents = None, []
        for axis, (first, *others) in enumerate(zip(*windows, strict=True)):
            start = first.start if all(other == first for other in others) else None
            step = start.factor_of(counter) if start else 0
            if step and moving is None and first.size in (1, step):
                moving = axis, step
            elif step:
                start = None
            extents.append(first if start else Extent(None, shape[axis]))
        return moving and Footprint(*moving, tuple(extents))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent.size for extent in self.extents)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def part(self, values: Mapping[core.Var, Any]) -> Part:
        """For one that does not move."""
        starts, sizes = self._block(values, 1)
        put = functools.partial(lax.dynamic_update_slice, start_indices=starts, allow_negative_indices=False)
        return Part(lambda array: _window(array, starts, sizes), put)

    def _block(self, values: Mapping[core.Var, Any], count: int) -> tuple[list[Any], list[int]]:
        """The starts and the sizes of the slice that holds `count` of them. `values` has the first one's counter."""
        starts = [extent.start.value(values) if extent.start else 0 for extent in self.extents]
        sizes = [extent.size for extent in self.extents]
        starts[self.axis] += min(self.step, 0) * (count - 1)
        sizes[self.axis] += abs(self.step) * (count - 1)
        return starts, sizes

    def _stride(self) -> tuple[slice, ...]:
        return (*[slice(None)] * self.axis, slice(None, None, self.step // self.extents[self.axis].size))

    def cut(self, array: Any, values: Mapping[core.Var, Any], count: int) -> Any:
        """The block of each iteration, stacked."""
        block, sizes = _window(array, *self._block(values, count)), self.shape
        block = block if self._stride()[-1].step == 1 else block[self._stride()]
        return jnp.moveaxis(lax.reshape(block, (*sizes[: self.axis], count, *sizes[self.axis :])), self.axis, 0)

    def paste(self, array: Any, stacked: Any, values: Mapping[core.Var, Any], count: int) -> Any:
        starts, sizes = self._block(values, count)
        joined = [extent.size * (count if axis == self.axis else 1) for axis, extent in enumerate(self.extents)]
        block = lax.reshape(jnp.moveaxis(stacked, 0, self.axis), joined)
        if self._stride()[-1].step == -1:
            block = lax.rev(block, [self.axis])
        elif self._stride()[-1].step != 1:
            block = _window(array, starts, sizes).at[self._stride()].set(block)
        return lax.dynamic_update_slice(array, block, starts, allow_negative_indices=False)

    def access(self, equation: core.JaxprEqn, operands: list[Any]) -> Any:
        """Emit a read or a write whose first operand is one block in place of the array."""
        name, (block, *rest) = equation.primitive.name, operands
        if name == "dynamic_slice" and equation.params["slice_sizes"] == block.shape:
            return block
        update = rest[name != "dynamic_update_slice"] if name in WRITES else None
        if name in _WHOLE_WRITES and jnp.size(update) == block.size and self.is_exact(equation):
            return _WHOLE_WRITES[name](block, lax.reshape(update, block.shape))
        if name.startswith("scatter"):
            axes = equation.params["dimension_numbers"].scatter_dims_to_operand_dims
            rest[0] = rest[0] * jnp.array([self.extents[axis].start is None for axis in axes], rest[0].dtype)
        else:
            first = len(rest) - block.ndim
            pairs = zip(rest[first:], self.extents, strict=True)
            rest[first:] = [lax.full_like(start, 0) if extent.start else start for start, extent in pairs]
        return equation.primitive.bind(block, *rest, **equation.params)

    def is_exact(self, equation: core.JaxprEqn) -> bool:
        """Whether no index of this write can be out of range, for which a scatter writes nothing."""
        dims = equation.params.get("dimension_numbers")
        return not dims or all(self.extents[axis].start for axis in dims.scatter_dims_to_operand_dims)


def _window(array: Any, starts: list[Any], sizes: list[int]) -> Any:
    if all(type(start) is int for start in starts):
        return lax.slice(array, starts, [start + size for start, size in zip(starts, sizes, strict=True)])
    return lax.dynamic_slice(array, starts, sizes, allow_negative_indices=False)
