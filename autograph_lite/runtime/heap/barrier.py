"""A write barrier, which spares each branch and each array write from reading large state again.

Converted code reports its stores, and the bulks promote those members. A call of unconverted code suspends the
barrier until the calling frame ends, and meanwhile a bulk is compared with its record at each use. A bulk is also
compared when the barrier is suspended and when the trace ends, so a change that was not reported is refused.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType

from autograph_lite.conversion.frames import converted_frames, refusal
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.bulk import Bulk, Shape
from autograph_lite.runtime.heap.holders import Route, spell

ANY_KEY = object()
_SMALLEST_GUARDED = 1000  # Values. A smaller bulk is compared at each use, which is quick.


class _Guard:
    """The barrier's knowledge of one bulk."""

    def __init__(self, bulk: Bulk, route: Route, can_be_on: bool) -> None:
        self.bulk, self.route, self.can_be_on = bulk, route, can_be_on
        self.is_on = False  # Whether the barrier has been on since the bulk was last compared.
        self.is_relied_on = False  # Whether a comparison has been skipped since then.


class _Barrier(threading.local):
    def __init__(self) -> None:
        self.clock = 0
        self.reset()

    def reset(self) -> None:
        self.guards: dict[int, _Guard] = {}  # By the identity of the root.
        self.stores: dict[tuple[int, object], int] = {}  # When each key of each object was last stored.
        self.suspended_at = 0
        self.callers: set[tuple[int, int]] = set()  # The frames that have called unconverted code, with their code.
        # A method is looked up before its arguments are evaluated, and the bound method lives until it returns.
        self.methods: weakref.WeakValueDictionary[int, BuiltinFunctionType] = weakref.WeakValueDictionary()
        self.error: StagingError | None = None


_barrier = _Barrier()


def now() -> int:
    """A time to give to `was_stored` and `was_suspended`."""
    return _barrier.clock


def was_stored(owner: object, key: object, since: int) -> bool:
    """Whether this thread's converted code has changed this key of an object that existed at that time."""
    return any(_barrier.stores.get((id(owner), each), 0) > since for each in (_hashable(key), ANY_KEY))


def was_suspended(since: int) -> bool:
    """Whether this thread may have run code that does not report its stores."""
    return _barrier.suspended_at > since or not state.contexts


def _hashable(key: object) -> object:
    return key if type(key) is str or type(key) is int else ANY_KEY


def storing(owner: object, key: object = ANY_KEY) -> None:
    """`owner` is about to change."""
    if not state.contexts:
        return
    if state.regions:
        _barrier.clock += 1
        _barrier.stores[id(owner), _hashable(key)] = _barrier.clock
    for guard in _barrier.guards.values():
        member = guard.bulk.members.get(id(owner))
        if member is not None and id(member) not in guard.bulk.promoted:
            if guard.is_relied_on and guard.bulk.has_changed(member):
                raise _unreported(guard, member)
            guard.bulk.promote(member)


def promote(owner: object) -> None:
    """Stop trusting the record of `owner`, which may have changed already."""
    for guard in _barrier.guards.values():
        if (member := guard.bulk.members.get(id(owner))) is not None:
            guard.bulk.promote(member)


def calling_method(method: BuiltinFunctionType) -> None:
    """A builtin method that may change its object is about to be called."""
    _barrier.methods[id(method)] = method
    storing(method.__self__)


def suspend() -> None:
    """The running frame is about to run code that does not report its stores."""
    if not state.contexts:
        return
    _barrier.clock += 1
    _barrier.suspended_at = _barrier.clock
    if frame := next(converted_frames(), None):
        _barrier.callers.add((id(frame), id(frame.f_code)))
    for guard in _barrier.guards.values():
        _turn_off(guard)


def _is_suspended() -> bool:
    if _barrier.callers:
        _barrier.callers &= {(id(frame), id(frame.f_code)) for frame in converted_frames()}
    return bool(_barrier.callers)


def _turn_off(guard: _Guard) -> None:
    if guard.is_relied_on and (changed := guard.bulk.changed()):
        raise _unreported(guard, changed[0])
    guard.is_on = guard.is_relied_on = False


def bulk_of(
    root: object, route: Route, shape_of: Callable[[object], Shape | None], may_be_bypassed: Callable[[], bool]
) -> Bulk:
    """An up-to-date record of a large container. If the barrier `may_be_bypassed`, it is compared at each use."""
    if not (state.contexts and tracing()):
        return Bulk(root, shape_of)
    if guard := _barrier.guards.get(id(root)):
        refresh(guard.bulk)
        if not guard.bulk.is_outdated():
            return guard.bulk
        _turn_off(guard)
    bulk = Bulk(root, shape_of)
    is_guarded = bulk.size >= _SMALLEST_GUARDED and not any(map(_fills_itself, bulk.behaviour.values()))
    guard = _barrier.guards[id(root)] = _Guard(bulk, route, is_guarded and not may_be_bypassed())
    for method in _barrier.methods.values():
        if (member := guard.bulk.members.get(id(method.__self__))) is not None:
            guard.bulk.promote(member)
    _turn_on(guard)
    return guard.bulk


def _fills_itself(kind: object) -> bool:
    """Whether this is a class with a cached property, so that reading an instance may change it."""
    bases = kind.__mro__ if isinstance(kind, type) else ()
    return any(issubclass(type(member), functools.cached_property) for base in bases for member in vars(base).values())


def _turn_on(guard: _Guard) -> None:
    guard.is_on = guard.can_be_on and not _is_suspended()


def refresh(bulk: Bulk) -> None:
    """See that every member that has changed is promoted."""
    guard = _barrier.guards.get(id(bulk.root))
    if guard and guard.bulk is bulk and guard.is_on:
        guard.is_relied_on = True
        if bulk.is_resized():  # Code of format 1 does not report `items += more`.
            bulk.promote(bulk.root)
        return
    for member in bulk.changed():
        bulk.promote(member)
    if guard and guard.bulk is bulk:
        _turn_on(guard)


def finish(has_failed: bool) -> None:
    """The outermost converted function is returning."""
    try:
        if not has_failed:
            if _barrier.error:  # A loop that fell back on unrolling may have swallowed it.
                raise _barrier.error
            for guard in _barrier.guards.values():
                _turn_off(guard)
    finally:
        _barrier.reset()


def _unreported(guard: _Guard, member: object) -> StagingError:
    _barrier.error = refusal(
        f"`{spell(guard.bulk.route(member, guard.route))}` has been changed during the trace by code that is not "
        "converted, such as a special method, a callback or another thread, and it is not known under which condition",
        "Make the change in converted code, or outside the traced function.",
    )
    return _barrier.error
