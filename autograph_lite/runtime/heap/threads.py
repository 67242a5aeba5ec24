"""What the program's other threads can reach. A change to it during a region need not be the region's own."""

from __future__ import annotations

import functools
import sys
import threading
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType

from autograph_lite.conversion.policy import is_user_code, is_user_function
from autograph_lite.runtime.heap import holders
from autograph_lite.runtime.heap.holders import Holder
from autograph_lite.runtime.heap.reachability import Heap


def roots_of_others() -> list[object]:
    """The frames of the user's code that other threads are running, and the work that threads were started with.

    A library's own thread, such as a notebook's, has none.
    """
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    roots: list[object] = []
    for innermost in frames.values():
        frame: FrameType | None = innermost
        while frame is not None:
            if is_user_code(frame.f_globals.get("__name__"), frame.f_code.co_filename, ()):
                roots.append(frame)
            frame = frame.f_back
    for thread in threading.enumerate() if frames else ():
        if thread.ident in frames and any(map(_is_users_work, work := list(vars(thread).values()))):
            roots += work
    return roots


def _is_users_work(value: object) -> bool:
    if type(value) is MethodType or type(value) is functools.partial:
        return _is_users_work(value.__func__ if type(value) is MethodType else value.func)
    return type(value) is BuiltinFunctionType or (type(value) is FunctionType and is_user_function(value, ()))


class Shared:
    """What other threads can reach, from the roots that they had earlier and those that they have now."""

    def __init__(self, earlier: list[object]) -> None:
        self._heap = Heap((root, "") for root in (*earlier, *roots_of_others()))

    def has_object(self, value: object) -> bool:
        return id(value) in self._heap.seen

    def has_slot(self, holder: Holder, key: object) -> bool:
        if isinstance(holder, holders.Globals):
            return any(other.owner is holder.owner and key in now.keys for other, now in self._heap.holders.items())
        if isinstance(holder, holders.Variable):  # A running frame shows its variables' names, but not their cells.
            frames = [other.owner for other in self._heap.holders if isinstance(other, holders.Locals)]
            if any(holder.route in frame.f_code.co_freevars + frame.f_code.co_cellvars for frame in frames):
                return True
        return self.has_object(holder.subject)
