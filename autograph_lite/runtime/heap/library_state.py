"""A library's own state, as its description gives it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.libraries import Library, Role, Store, Undecided
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.heap.holders import Attributes, Contents, Holder, Route, Slot, changed_keys, spell
from autograph_lite.runtime.values.libraries import library_of
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import traced_leaves
from autograph_lite.runtime.values.unusable import UNBOUND

Described = list[tuple[Library, Any]]  # Objects of the libraries' classes.


class Stored(Holder):
    """One store of a library's object."""

    has_names = may_lack_keys = True

    def __init__(self, owner: Any, route: Route, store: Store) -> None:
        super().__init__(owner, route)
        self.store = store

    def read(self) -> Contents:
        entries = self.store.read()
        return Contents(list(entries), [v.alternatives if type(v) is Undecided else v for v in entries.values()])

    def get(self, key: Any) -> Any:
        if (value := super().get(key)) is UNBOUND:
            with contextlib.suppress(KeyError):
                return self.store.default(key)
        return value

    def put(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            self.store.delete(key)
        elif not is_stand_in(value) or self.store.role is Role.CACHE:
            self.store.put(key, value)
        elif self.store.role is Role.STATIC:
            self.store.put(key, Undecided(lambda: self._decided(key, value), value))
        else:
            raise refusal(f"The structure of `{self.label(key)}` depends on a traced value", self.store.remedy)

    def _decided(self, key: Any, alternatives: Any) -> Any:
        if is_stand_in(value := alternatives.staged_narrowed()):
            label = self.label(key)
            raise refusal(f"{label[:1].upper()}{label[1:]} depends on a traced value", self.store.remedy)
        return value

    def label(self, key: Any) -> str:
        return self.store.label(spell(self.route), key)


def is_cache(holder: Holder) -> bool:
    return type(holder) is Stored and holder.store.role is Role.CACHE


def undroppable(changed: Mapping[Holder, Contents]) -> StagingError | None:
    for holder, now in changed.items():
        if type(holder) is Stored and (cause := holder.store.objection(now.as_dict())):
            return advising(Cure.PEEL, refusal(cause, holder.store.remedy))
    return None


def note_static_changes(before: Mapping[Holder, Contents], after: Mapping[Holder, Contents]) -> None:
    for holder, now in after.items():
        if type(holder) is Attributes and (library := library_of(type(holder.instance))):
            for name in changed_keys(before[holder], now):
                if library.is_static(holder.instance, str(name)):
                    state.static_changes[id(holder.instance), name] = Slot(holder, name), user_location()


def refuse_traced_statics(is_visible: Callable[[object], bool]) -> None:
    """The library would copy the tracer into the caller's object, where it would outlive its trace."""
    for slot, location in state.static_changes.values():
        if traced_leaves(slot.holder.get(slot.key)) and is_visible(slot.holder.subject):
            cause = f"`{slot.label()}` depends on a traced value, but its library takes the attribute for a constant"
            raise refusal(
                cause, "Keep it in one of the library's variables, or set it again before returning.", location
            )


def move(described: Iterable[tuple[Library, Any]], source: Hashable, target: Hashable) -> None:
    for library, value in described:
        library.move(value, source, target)


@contextlib.contextmanager
def lent(described: Described, outer: Hashable, inner: Hashable) -> Iterator[None]:
    """Let the trace of a branch or an iteration change what the trace around it may."""
    move(described, outer, inner)
    try:
        yield
    finally:
        move(described, inner, outer)
