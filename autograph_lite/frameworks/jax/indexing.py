"""Indexing. An index that is known to be in range needs no scatter, and nothing that wraps it."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_lite.frameworks.backend import InRange
from autograph_lite.frameworks.jax import types


def get_item(array: Any, index: Any) -> Any:
    if (block := _block(array, index)) is None or tuple(block[1]) == array.shape:  # `lax` might give back the array.
        return array[_with_arrays(index)]
    starts, sizes, shape = block
    if all(type(start) is int for start in starts):
        part = lax.slice(array, starts, [start + size for start, size in zip(starts, sizes, strict=True)])
    else:
        part = lax.dynamic_slice_p.bind(array, *_alike(starts), slice_sizes=tuple(sizes))
    return lax.reshape(part, shape)


def set_item(array: Any, index: Any, value: Any) -> Any:
    if types.type_of(array).kind != "other":
        value = jnp.asarray(value).astype(array.dtype)
    if (block := _block(array, index)) is None or value.ndim > len(block[2]):
        return array.at[_with_arrays(index)].set(value)
    starts, sizes, shape = block
    return lax.dynamic_update_slice_p.bind(array, lax.reshape(jnp.broadcast_to(value, shape), sizes), *_alike(starts))


def _block(array: Any, index: Any) -> tuple[list[Any], list[int], list[int]] | None:
    """The starts and the sizes of what it selects, and the shape that NumPy gives that. None unless it is one block."""
    if type(index) is not InRange or any(types.type_of(array).extra) or not all(type(n) is int for n in array.shape):
        return None
    starts, sizes, shape = [], [], []
    for part, size in zip((*index, *[slice(None)] * (array.ndim - len(index))), array.shape, strict=True):
        positions = range(size)[part] if type(part) is slice else None
        starts.append(part if positions is None else positions.start)
        sizes.append(1 if positions is None else len(positions))
        shape += [] if positions is None else sizes[-1:]
    return None if 0 in sizes else (starts, sizes, shape)


def _alike(starts: list[Any]) -> list[Any]:
    dtype = jax.dtypes.canonicalize_dtype(int)
    return [
        start if getattr(start, "dtype", None) == dtype else lax.convert_element_type(start, dtype) for start in starts
    ]


def _with_arrays(index: Any) -> Any:
    """`index` with an array in place of each list, which JAX refuses and NumPy reads as one."""
    if isinstance(index, tuple):
        return tuple(_with_arrays(part) if isinstance(part, list) else part for part in index)
    if not isinstance(index, list):
        return index
    leaves = jax.tree.leaves(index)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return jnp.asarray(index)
    return np.asarray(index, None if leaves else int)
