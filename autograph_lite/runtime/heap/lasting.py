"""What a model holds from call to call in Python, and an exported graph would forget."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from types import FunctionType
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.errors import Location
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.heap.classification import package_of
from autograph_lite.runtime.heap.holders import Attributes, Contents, Holder, Route, changed_keys
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.values.unusable import UNBOUND


@dataclasses.dataclass
class _Use:
    is_reset: bool = False  # Whether every call sets it before it reads it.
    is_read: bool = False
    stored_at: Location | None = None
    is_chosen: bool = False  # Whether it is set under a traced condition.


class _Watched:
    """A model, or an object or a container inside one."""

    def __init__(self, holder: Holder, first: Contents, is_kept: bool) -> None:
        self.holder, self._first, self._is_kept = holder, first, is_kept
        self.uses: dict[Hashable, _Use] = {}
        self.is_read_whole = False
        frameworks = {backend.framework for backend in active_backends()}
        self.shows_reads = type(holder) is Attributes and package_of(type(holder.subject)) not in frameworks

    def use(self, key: Hashable) -> _Use:
        key = key + len(self._first.keys) if type(self._first.keys) is range and type(key) is int and key < 0 else key
        return self.uses.setdefault(key, _Use())

    def note_reset(self, key: Hashable) -> None:
        use = self.use(key)
        use.is_reset |= not (use.is_read or self.is_read_whole or staged_region())

    def refuse_forgotten(self) -> None:
        first, now = self._first.as_dict(), self.holder.read().as_dict()
        for key, use in self.uses.items():
            old, new = first.get(key, UNBOUND), now.get(key, UNBOUND)
            if use.is_reset or new is old or (self._is_kept and array_backend(old)):
                continue
            may_be_read = use.is_read or not self.shows_reads or callable(old)  # Calling a method reports no read.
            if (use.is_chosen and may_be_read) or (use.is_read and _is_traced_number(new)):
                raise refusal(
                    f"`{self.holder.label(key)}` is set under a traced condition or to a traced number, and the next "
                    "call would read it, but an exported program keeps only buffers",
                    "Make it a tensor with register_buffer(), or set it at the start of each call.",
                    use.stored_at,
                )


class _Data(Heap):
    def _function(self, function: FunctionType) -> None:
        pass

    def _search(self, start: object, route: Route, package: str) -> None:
        pass


def _is_traced_number(value: object) -> bool:
    return (backend := tracer_backend(value)) is not None and backend.type_of(value).weak


def _watch(model: object) -> None:
    """Converted code has yet to change anything that it takes from this model."""
    holders = _Data([(model, type(model).__name__)], state.lasting).holders
    targets = [backend.target for backend in active_backends() if backend.target]
    kept = {id(target.kept_state(holder.subject)) for holder in holders for target in targets}
    for holder, first in holders.items():
        state.lasting.setdefault(id(holder.owner), _Watched(holder, first, id(holder.owner) in kept))


def _attributes_of(owner: object) -> Any:
    if any(not each.immutable_arrays and each.holds_state(owner) for each in active_backends()):
        if id(vars(owner)) not in state.lasting:
            _watch(owner)
    elif not state.lasting:
        return None
    try:
        own = object.__getattribute__(owner, "__dict__")  # By these, since export may wrap a module.
    except (AttributeError, TypeError):
        own = owner
    return state.lasting.get(id(own)) or state.lasting.get(id(owner))


def note_entry(arguments: Iterable[object]) -> None:
    for argument in arguments:
        _attributes_of(argument)


def note_read(owner: object, name: str) -> None:
    if watched := _attributes_of(owner):
        watched.use(name).is_read = True


def note_store(owner: object, name: str) -> None:
    if watched := _attributes_of(owner):
        watched.note_reset(name)
        watched.use(name).stored_at = user_location()


def note_item_read(container: object, key: object = None) -> None:
    """With no plain key, any item may be read."""
    if watched := state.lasting.get(id(container)):
        if type(key) in (int, str):
            watched.use(key).is_read = True
        else:
            watched.is_read_whole = True


def note_item_store(container: object, key: object) -> None:
    if (watched := state.lasting.get(id(container))) and type(key) in (int, str):
        watched.note_reset(key)
        watched.use(key).stored_at = user_location()


def note_changes(before: Mapping[Holder, Contents], after: Mapping[Holder, Contents], *, is_arm: bool) -> None:
    """A branch or a loop's body has made these changes, perhaps in code that is not converted."""
    if not (is_arm or any(region.choice for region in state.regions) or len(state.loops) > len(state.axes)):
        return
    for holder, now in after.items():
        if watched := state.lasting.get(id(holder.owner)):
            for use in map(watched.use, changed_keys(before[holder], now)):
                use.is_chosen, use.stored_at = True, use.stored_at or user_location()


def note_set_by_both(before: Mapping[Holder, Contents], *arms: Mapping[Holder, Contents]) -> None:
    for holder in arms[0]:
        if (watched := state.lasting.get(id(holder.owner))) and watched.shows_reads:
            changed = [set(changed_keys(before[holder], arm.get(holder, before[holder]))) for arm in arms]
            for key in set.intersection(*changed):
                watched.note_reset(key)


def refuse_forgotten() -> None:
    """Called when the outermost converted function returns."""
    for watched in state.lasting.values():
        if watched.uses:
            watched.refuse_forgotten()
