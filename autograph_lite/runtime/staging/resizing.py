"""A container whose size comes to depend on a traced value is replaced, in all its holders, by a stand-in."""

from __future__ import annotations

import collections
import copy
import functools
import gc
import sys
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import is_ours, refusal, user_location
from autograph_lite.errors import Location, StagingError
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Restart, staged_region, state
from autograph_lite.runtime.heap import escapes, merged_containers
from autograph_lite.runtime.heap.holders import Contents, Holder, cell_value, spell
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.staging.scopes import open_checkpoints
from autograph_lite.runtime.values.mismatches import Sides, structure_change
from autograph_lite.runtime.values.stand_ins import StandIn
from autograph_lite.runtime.values.unusable import Invalidated

# For each type of container: its stand-in, or None. The last argument has the keys that it is about to be given.
STAND_INS: dict[type, Callable[[Backend, Any, Any], StandIn | None]] = {}
_LIST_ITERATOR: type = type(iter([]))
_STALE = (
    "A container is used through a reference that was taken before its size became traced",
    "Change it in a statement of its own, and take views and iterators of it afterwards.",
)


class _Replaced(NamedTuple):
    original: Any
    size: int
    stand_in: StandIn
    location: Location | None


def current(container: object) -> Any:
    """The stand-in that has replaced `container`, or else `container`."""
    return state.widened[id(container)].stand_in if id(container) in state.widened else container


def is_replaced(container: object) -> bool:
    return id(container) in state.widened


def can_widen(container: object) -> bool:
    """Code that is not converted would go on to read the original."""
    return type(container) in STAND_INS and not escapes.is_visible_outside(container)


def stand_in_for(backend: Backend, container: object, like: object = None) -> Any:
    """A stand-in with the same contents, which replaces nothing. None if there can be none."""
    return STAND_INS[type(container)](backend, container, like) if type(container) in STAND_INS else None


def widen(backend: Backend, container: object, like: object = None) -> Any:
    """Replace `container`, and return its stand-in or None. The constructs that it is older than are traced again."""
    if not can_widen(container) or (stand_in := stand_in_for(backend, container, like)) is None:
        return None
    if _is_old(container):
        raise restart(backend, container, like)
    return _replace(container, stand_in, like)


def repeated(backend: Backend, left: Any, right: Any, in_place: bool) -> Any:
    """A list or a tuple times a traced value. NotImplemented unless that is one integer."""
    items, count = (right, left) if backend.is_traced(left) else (left, right)
    if (of := backend.type_of(count)).shape or of.kind != "int":
        return NotImplemented
    if in_place and items is left and type(items) is list:
        stand_in = widen(backend, items)
    else:
        stand_in, in_place = STAND_INS[list](backend, copy.copy(items), None), False
    return NotImplemented if stand_in is None else stand_in.staged_binary(stand_in, "*", count, in_place)


def _is_old(container: object) -> bool:
    return bool((region := staged_region()) and region.is_old(container))


def restart(backend: Backend, container: object, like: object) -> Restart:
    return Restart(functools.partial(_is_old, container), functools.partial(_prepare, backend, container, like))


def _prepare(backend: Backend, container: object, like: object, closures: Sequence[Any]) -> None:
    if (stand_in := stand_in_for(backend, container, like)) is None:
        raise refusal(f"A {type(container).__name__} is given traced keys beside others", "Make all keys numbers.")
    _replace(container, stand_in, like, closures)


def _replace(container: Any, stand_in: Any, like: Any, closures: Sequence[Any] = ()) -> Any:
    stand_in.staged_takes_over(container)
    heap, successors = live_heap(*closures, *_runtime_cells(container)), {id(container): stand_in}
    for value in heap.seen.values():
        if type(value) is BuiltinFunctionType and value.__self__ is container:
            successors[id(value)] = getattr(stand_in, value.__name__)
    for value, _, _ in heap.opaque:
        if value is not container and any(part is container for part in gc.get_referents(value)):
            if type(value) is _LIST_ITERATOR:
                successors[id(value)] = stand_in.staged_iter()
                successors[id(value)].taken = value.__reduce__()[2]
            elif not hasattr(value, "gi_frame"):
                raise refusal(*_STALE)
    keys = [*container, *(like or ())] if isinstance(container, dict) else None
    for checkpoint in open_checkpoints():
        if checkpoint.snapshot.is_old(container):
            checkpoint.snapshot.exchange(
                container, stand_in, lambda past: stand_in_for(stand_in.staged_backend, past, keys)
            )
    heap.replace(successors)
    merged_containers.transfer(container, stand_in)
    # Python's own stack may still hold it, and nothing can be put there.
    size, stale = len(container), Invalidated(*_STALE)
    container.clear()
    if isinstance(container, (list, collections.deque)):
        container.extend([stale] * (size + 1))
    state.widened[id(container)] = _Replaced(container, len(container), stand_in, user_location())
    return stand_in


def _runtime_cells(container: object) -> list[object]:
    """The variables of the runtime's own closures that hold it, as that of a comprehension holds its result."""
    found, frame = [], sys._getframe().f_back
    while frame is not None:
        if is_ours(frame.f_globals):
            found += [value for value in frame.f_locals.values() if type(value) is FunctionType]
        frame = frame.f_back
    return [
        cell
        for each in found
        if is_ours(each.__globals__)
        for cell in each.__closure__ or ()
        if cell_value(cell) is container
    ]


def refuse_stale(item: object) -> None:
    """`item` has come from an iterator, which may be one over a list that has been replaced."""
    if state.widened and any(type(part) is Invalidated for part in (item if type(item) is tuple else (item,))):
        raise refusal(*_STALE)


def refuse_stale_changes() -> None:
    for each in state.widened.values():
        if len(each.original) != each.size:
            raise refusal(*_STALE, each.location)


def resized(
    backend: Backend, holder: Holder, then: Contents, now: Contents, when: Sides, widens: bool
) -> BaseException:
    """What to raise for a container whose keys differ."""
    if widens and can_widen(holder.owner):
        return restart(backend, holder.owner, None if isinstance(now.keys, range) else [*then.keys, *now.keys])
    return _fixed_size(holder, then, now, when)


def _fixed_size(holder: Holder, then: Contents, now: Contents, when: Sides) -> StagingError:
    name, line = spell(holder.route), state.blame.get(id(holder.owner))
    if isinstance(then.keys, range):
        items = "item" if len(then.keys) == 1 else "items"
        cause = f"`{name}` has {len(then.keys)} {items} {when[0]} and {len(now.keys)} {when[1]}"
    else:
        cause = f"`{name}` has the keys {list(then.keys)} {when[0]} and {list(now.keys)} {when[1]}"
    if type(holder.owner) not in STAND_INS:
        return structure_change(cause, "Use a builtin container, and not a subclass.", line)
    return structure_change(f"{cause}, and code that is not converted holds it", "Work on a copy of it.", line)
