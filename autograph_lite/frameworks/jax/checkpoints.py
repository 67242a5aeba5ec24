"""How much a loop's reverse pass keeps, and where it puts its checkpoints.

The iterations are reversed in blocks, the last first. A block is run once more to fill a tape, which is then read
backwards. The state at its start is recomputed from the nearest of a stack of checkpoints, which are placed by
Griewank's binomial rule: with `s` of them, C(s + r, s) blocks are reversed and none is recomputed more than `r` times.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

# For each: the bytes that it may take, and the fewest and the most entries that it has whatever their size.
# The buffers are cleared whenever the loop starts, so larger ones would slow a short loop down.
_CHECKPOINTS = 16 << 20, 12, 64
_TAPE = 2 << 20, 4, 128
_SHORT = 32  # A bound up to this is one block.
_MOST_ITERATIONS = 2**31 - 1  # That the table is made for. More are reversed correctly, with more recomputation.
_SYMBOLIC_SIZE = 128  # A guess, under `jax.export`.


def checkpoint_count(state_bytes: int, length: int | None = None) -> int:
    """The most copies of its state that a loop's reverse pass keeps. `length` is its bound, if it has one."""
    count = _fitting(state_bytes, *_CHECKPOINTS)
    return count if length is None else min(count, _root(length))


def tape_length(entry_bytes: int, length: int | None) -> int:
    """The iterations in a block."""
    count = _fitting(entry_bytes, *_TAPE)
    return count if length is None else max(1, min(count, length, max(_SHORT, _root(length))))


def size_of(shape: Iterable[Any]) -> int:
    return math.prod(size if isinstance(size, int) else _SYMBOLIC_SIZE for size in shape)


def bytes_of(types: Iterable[Any]) -> int:
    return sum(size_of(each.shape) * each.dtype.itemsize for each in types)


def spacing(checkpoints: int, most_blocks: int | None) -> Callable[[Any, Any], Any]:
    """How many blocks on the next checkpoint goes, given the blocks that are left and the checkpoints that are free.

    Both count from the latest checkpoint, and include it. With no other free the answer is the last block, for which
    the stack has one place more.
    """
    columns = 1
    while math.comb(checkpoints + columns - 1, checkpoints) < (most_blocks or _MOST_ITERATIONS):
        columns += 1
    # Two columns of zeros stand for r = -2 and r = -1.
    reach = np.zeros((checkpoints + 1, columns + 2), np.int32)
    for free, repeats in np.ndindex(checkpoints + 1, columns):
        reach[free, repeats + 2] = min(math.comb(free + repeats, free), _MOST_ITERATIONS)

    def distance(blocks: Any, free: Any) -> Any:
        table = jnp.asarray(reach)
        column = jnp.minimum(jnp.sum(table[free] < blocks), columns + 1)
        best = jnp.maximum(table[free, column - 2], blocks - table[free - 1, column])
        return jnp.clip(best, 1, blocks - 1)

    return distance


def _fitting(entry_bytes: int, budget: int, fewest: int, most: int) -> int:
    return min(max(budget // max(entry_bytes, 1), fewest), most)


def _root(length: int) -> int:
    return math.isqrt(max(length, 1) - 1) + 1
