"""The `vmap`s that a primitive has been put under, kept as data so that its own rules can apply them last."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core


class Axis(NamedTuple):
    size: Any
    name: Any
    spmd_name: Any
    mesh_axis: Any


class Lanes(NamedTuple):
    """Some `vmap`s, the outermost first. An array has a leading axis for each that it is batched by, in that order."""

    axes: tuple[Axis, ...]
    batched: tuple[tuple[bool, ...], ...]  # For each array, by which of them.

    @staticmethod
    def none(arrays: int) -> Lanes:
        return Lanes((), ((),) * arrays)

    @property
    def by_all(self) -> tuple[bool, ...]:
        return (True,) * len(self.axes)

    def under(self, vmap: Any, arrays: Sequence[Any], dims: Sequence[int | None]) -> tuple[Lanes, list[Any]]:
        """For a batching rule: these lanes inside one more `vmap`, and the arrays with its axis in front."""
        axis = Axis(vmap.size, vmap.name, vmap.spmd_name, vmap.explicit_mesh_axis)
        batched = tuple((dim is not None, *inner) for dim, inner in zip(dims, self.batched, strict=True))
        moved = [jnp.moveaxis(array, dim, 0) if dim else array for array, dim in zip(arrays, dims, strict=True)]
        return Lanes((axis, *self.axes), batched), moved

    def of(self, batched: Sequence[tuple[bool, ...]]) -> Lanes:
        return self._replace(batched=tuple(batched))

    def map(self, function: Callable[..., list[Any]], arrays: Sequence[Any]) -> list[Any]:
        """Call `function` for each lane. Every result is batched by all the axes."""
        for level, axis in reversed(list(enumerate(self.axes))):
            dims = tuple(0 if each[level] else None for each in self.batched)
            function = jax.vmap(function, dims, axis_name=axis.name, axis_size=axis.size, spmd_axis_name=axis.spmd_name)
        return function(*arrays)

    def result_type(self, of_one_lane: Any) -> Any:
        return functools.reduce(
            lambda inner, axis: core.unmapped_aval(axis.size, 0, inner, axis.mesh_axis), self.axes[::-1], of_one_lane
        )


def narrowed(result: Any, batched: tuple[bool, ...]) -> Any:
    """A result of `Lanes.map` without the axes along which it is known to be the same."""
    return result if all(batched) else result[tuple(slice(None) if each else 0 for each in batched)]


def summed(cotangent: Any, batched: tuple[bool, ...]) -> Any:
    """The cotangent of an array that some lanes share, from each lane's own."""
    return cotangent if all(batched) else cotangent.sum([axis for axis, each in enumerate(batched) if not each])
