"""Arrays of evenly spaced integers. A loop computes their items, which shows the optimiser that they differ."""

from __future__ import annotations

from typing import Any

from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.side_table import SideTable

_progressions: SideTable[range] = SideTable()
note = _progressions.set


def progression_of(array: Any) -> range | None:
    if not (is_numpy(array) and array.ndim == 1 and array.dtype.kind == "i" and len(array) > 1):
        return _progressions.get(array)
    first, step = int(array[0]), int(array[1]) - int(array[0])
    is_even = step and int(array[-1]) == first + step * (len(array) - 1) and (array[1:] - array[:-1] == step).all()
    return range(first, first + step * len(array), step) if is_even else None
