"""Telling from reference counts that a walk has found every holder of some arrays, so that it can stop.

Only references that have been seen are counted. Any other, such as a framework's own, lets the walk go on.
"""

from __future__ import annotations

import collections
import inspect
import sys
from types import FrameType

from autograph_lite.conversion.frames import is_ours
from autograph_lite.runtime.heap import holders
from autograph_lite.runtime.heap.holders import Route
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.values import aliases

# Until 3.13, reading `f_locals` leaves a second reference in a dict. From 3.14, a variable may borrow its reference.
_IN_LOCALS_DICT = int(sys.version_info < (3, 13))
_IN_VARIABLE = int(sys.version_info < (3, 14))
_ONE_REFERENCE_EACH = (holders.Items, holders.Entries, holders.Slots, holders.Variable, holders.ClassAttributes)


class References:
    """The references to `arrays`, a dict by identity, apart from that dict's own. Make it just before the walk."""

    def __init__(self, arrays: dict[int, object], roots: list[tuple[object, Route]]) -> None:
        self._in_frame_cells: set[int] = set()
        known: collections.Counter[int] = collections.Counter()
        frames = {root for root, _ in roots if type(root) is FrameType}
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and is_ours(frame.f_globals):  # These hold the array only to write it.
            frames.add(frame)
            frame = frame.f_back
        for frame in frames:
            self._count_variables(frame, arrays, known)
        known.update([key for key in arrays if aliases.has_views(arrays[key])])
        probe = {0: object()}
        own = sys.getrefcount(probe[0])
        self._missing = {key: sys.getrefcount(arrays[key]) - own - known[key] for key in arrays}

    def _count_variables(self, frame: FrameType, arrays: dict[int, object], known: collections.Counter[int]) -> None:
        code = frame.f_code
        if code.co_flags & inspect.CO_OPTIMIZED:
            for name, key in [(name, id(value)) for name, value in frame.f_locals.items() if id(value) in arrays]:
                is_cell = name in code.co_cellvars or name in code.co_freevars
                known[key] += _IN_LOCALS_DICT + (0 if is_cell else _IN_VARIABLE)
                if is_cell:
                    self._in_frame_cells.add(key)

    def are_all_in(self, heap: Heap) -> bool:
        missing, in_cells = self._missing, set[int]()
        by_owner: dict[int, collections.Counter[int]] = collections.defaultdict(collections.Counter)
        for holder, (_, values) in heap.holders.items():
            if isinstance(holder, _ONE_REFERENCE_EACH) and (held := [key for key in map(id, values) if key in missing]):
                by_owner[id(holder.owner)] |= collections.Counter(held)  # Two holders may show one dict.
                in_cells.update(held if type(holder) is holders.Variable else ())
        found = sum(by_owner.values(), collections.Counter[int]())
        # One cell may show in several frames and in a closure.
        found.update(self._in_frame_cells - in_cells)
        found.update(key for items in heap.tuples for key in map(id, tuple.__iter__(items)) if key in missing)
        return all(found[key] == count for key, count in missing.items())
