"""What pays on which device. Costs are in the terms of a `Summary`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.target import Summary


class _Costs(NamedTuple):
    conditional: int  # The work that takes as long as a conditional does.
    between_tests: int  # The work between two tests of a loop that may stop early.
    copies: int  # Of a small body in one iteration of the emitted loop.


# An accelerator waits for the host at each test, and launches each iteration's kernels one by one.
_CPU, _ACCELERATOR = _Costs(1 << 12, 1 << 18, 1), _Costs(1 << 20, 1 << 24, 8)
_MOST_OPERATIONS = 48  # In both arms of a select, or in a body that is copied.
_MOST_COPIED = 16  # The elements of a written array that a select in a loop may copy.
_CHUNK_BYTES = 64 << 20  # A quarter of what a vectorised loop may take, since the estimate is rough.
_FEWEST_LANES = 8
_LARGE_BYTES = 256 << 10  # Of one iteration.
_WIDEST_FOLDED = 16  # The elements of a product, a minimum or a maximum that a CPU vectorises.


def _costs(device: str) -> _Costs:
    return _CPU if device == "cpu" else _ACCELERATOR


def _size(of: ArrayType) -> float:
    return math.prod(of.shape) if all(type(size) is int for size in of.shape) else math.inf


def against_select(
    device: str, arms: Summary, results: Sequence[ArrayType], written: Sequence[ArrayType], factor: int = 1
) -> str:
    """Why a branch should be a conditional, or nothing. `written` are the arrays that must be changed in place."""
    if arms.obstacle or arms.repeats:
        return f"an arm has {arms.obstacle or 'a loop'}"
    if any(_size(of) > _MOST_COPIED for of in written):
        return "an arm writes in place"
    work = arms.work + sum(map(_size, results))
    is_dear = arms.operations > _MOST_OPERATIONS or work > max(factor * _CPU.conditional, _costs(device).conditional)
    return "its arms are too much work to run both" if is_dear else ""


def against_lanes(device: str, body: Summary, makes_all: bool) -> str:
    """Why a loop's iterations should not run at once even if they are independent, or nothing."""
    if body.obstacle:
        return f"its body has {body.obstacle}"
    if body.repeats and not makes_all:
        return "its inner loop might not end in an iteration that Python would not make"
    return "its branches skip too much work" if body.skipped > _costs(device).conditional else ""


def is_worth_folding(device: str, operation: str, of: ArrayType) -> bool:
    """A CPU is busy enough with one wide row. Only a sum gains, and XLA would compute any other of constants slowly."""
    return device != "cpu" or operation == "add" or _size(of) <= _WIDEST_FOLDED


def lanes(device: str, body: Summary, length: int, peak_bytes: int, may_stop: bool) -> int:
    """How many iterations to run at once. Zero if too few can be."""
    most = _CHUNK_BYTES // max(peak_bytes, 1)
    if may_stop:  # What comes after the exit is wasted.
        most = min(most, _costs(device).between_tests // max(body.work, 1))
    if device == "cpu" and max(_LARGE_BYTES, body.work) <= peak_bytes:  # Several would only overflow the cache.
        return 0
    if body.repeats:  # All the lanes wait for the slowest.
        most = min(most, _costs(device).conditional // 4)
    if most >= length or most < _FEWEST_LANES:
        return length if most >= length else 0
    chunks = -(-length // most)
    # What is left over needs a second copy of the body.
    return next((length // count for count in range(chunks, min(2 * chunks, 4096)) if not length % count), most)


def copies(device: str, body: Summary, length: int) -> int:
    """How many iterations of a loop that cannot stop early should be one of the emitted loop."""
    costs = _costs(device)
    is_small = (
        not (body.obstacle or body.repeats) and body.operations <= _MOST_OPERATIONS and body.work <= costs.conditional
    )
    return costs.copies if is_small and length >= 4 * costs.copies else 1
