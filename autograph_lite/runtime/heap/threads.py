"""What the program's other threads can reach. A change to it during a region need not be the region's own."""

from __future__ import annotations

import functools
import sys
import threading
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.policy import is_user_code, is_user_function
from autograph_lite.errors import StagingError
from autograph_lite.runtime.context import Cure, advising
from autograph_lite.runtime.heap import barrier, holders, untrackable
from autograph_lite.runtime.heap.code_facts import assigned_names
from autograph_lite.runtime.heap.holders import Contents, Holder, changed_keys
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.values.trees import traced_leaves


class OtherThreads:
    """Tells the changes to a snapshot's state that this thread has made from those that another may have."""

    def __init__(self, snapshot: Heap) -> None:
        self._recorded, self._codes, self._started = snapshot.holders, snapshot.codes, barrier.now()
        self._roots = _roots_of_others()
        self._changed_here: set[Holder] = set()
        self.are_running = bool(self._roots)

    def own_changes(self, changed: dict[Holder, Contents]) -> tuple[dict[Holder, Contents], StagingError | None]:
        """This thread's part of `changed`, and a refusal if that is in doubt.

        Another thread's writes become part of the recorded state, so that they are never undone.
        """
        shared, own, problem = None, {}, None
        for holder, now in changed.items():
            then, after = self._recorded[holder], now.as_dict()
            keys = changed_keys(then, now)
            doubtful = [key for key in keys if not self._is_own_write(holder, key, after.get(key))]
            shared = shared or (_Shared(self._roots) if doubtful else None)
            if foreign := [key for key in doubtful if shared and shared.has_slot(holder, key)]:
                self._recorded[holder] = holders.with_keys_of(then, now, foreign)
                if len(foreign) < len(keys) or holder in self._changed_here or barrier.was_suspended(self._started):
                    problem = raced(holder.label(foreign[0]))
            if not now.is_same(self._recorded[holder]):
                own[holder] = now
        self._changed_here.update(own)
        return own, problem

    def _is_own_write(self, holder: Holder, key: object, value: object) -> bool:
        if barrier.was_stored(holder.subject, key, self._started) or traced_leaves(value):
            return True
        name = holder.route if isinstance(holder, holders.Variable) else key
        is_variable = isinstance(holder, (holders.Variable, holders.Globals))
        return is_variable and any(name in assigned_names(code) for code in self._codes.values())

    def may_have_changed(self, value: object) -> bool:
        """Whether a change to this array or opaque object may be another thread's."""
        if not self.are_running or barrier.was_stored(value, None, self._started):
            return False
        return untrackable.is_global_generator(value) or _Shared(self._roots).has_object(value)


def raced(name: str) -> StagingError:
    cause = f"`{name}` changed while this branch or loop was traced, and another thread may have made the change"
    return advising(Cure.NONE, refusal(cause, "Copy what the branch or loop needs into a variable beforehand."))


def _roots_of_others() -> list[object]:
    """The frames of the user's code that other threads are running, and the work that threads were started with.

    A library's own thread, such as a notebook's, has none.
    """
    frames = sys._current_frames()
    frames.pop(threading.get_ident(), None)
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


class _Shared:
    """What other threads can reach, from the roots that they had earlier and those that they have now."""

    def __init__(self, earlier: list[object]) -> None:
        self._heap = Heap((root, "") for root in (*earlier, *_roots_of_others()))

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
