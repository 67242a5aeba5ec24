"""A container that differs between paths is rebuilt, so it is a copy where Python would have an alias.

After ``best = a if c else b``, `best` is a new list. That shows if `best` or `a` is changed while the other can
still be reached, or if the two are compared with `is`. Both are refused.
"""

from __future__ import annotations

import collections
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import Origin
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, take_apart
from autograph_lite.runtime.values.type_specs import attributes_of, spec_class_for


class _Tracked:
    """A rebuilt container, or one that a rebuilt container stands for."""

    def __init__(self, container: object, origins: frozenset[Origin], place: Place | None) -> None:
        self.container, self.origins = container, origins
        self.place = place  # Where it was rebuilt.
        self.is_held = False  # Whether it counts as reachable although no frame holds it.
        self.contents = _contents(container)

    def has_changed(self) -> bool:
        now = _contents(self.container)
        return len(now) != len(self.contents) or not all(map(operator.is_, now, self.contents))


def is_mutable(container: object) -> bool:
    frozen = getattr(getattr(type(container), "__dataclass_params__", None), "frozen", False)
    return container.staged_is_mutable if is_stand_in(container) else not (frozen or isinstance(container, tuple))


def _contents(container: Any) -> list[object]:
    if not is_mutable(container):
        return []
    if spec_class_for(type(container)):  # Its static part counts too, and its components may come in new containers.
        return list(Tree(attributes_of(container)).leaves())
    if isinstance(container, (list, collections.deque)):
        return list(container)
    entries = container if isinstance(container, dict) else getattr(container, "__dict__", None)
    if entries:
        return [*entries, *entries.values()]
    node = take_apart(container)
    return node.children if node else []


def origins(container: object) -> frozenset[Origin]:
    """The containers that this one may be. It is watched from now on."""
    if id(container) not in state.merged:
        state.merged[id(container)] = _Tracked(container, frozenset([(object(), frozenset())]), None)
    tracked: _Tracked = state.merged[id(container)]
    return tracked.origins


def link(copy: object, sources: Iterable[object], choice: object, place: Place) -> None:
    """Note that `copy` stands for whichever of `sources` is at the position that `choice` picks."""
    if is_stand_in(copy) and not copy.staged_is_mutable:
        return
    sides = {side: origins(source) for side, source in enumerate(sources) if source is not UNUSED}
    state.merged[id(copy)] = _Tracked(copy, aliases.either(sides, choice), place)


def hold(container: object, choice: object, side: int) -> Callable[[], object]:
    """Count `container` as reachable where `choice` picks `side`. Returns the function that ends that."""
    tracked = _Tracked(object(), frozenset(aliases.chosen(origins(container), choice, side)), None)
    tracked.is_held = True
    state.merged[id(tracked.container)] = tracked
    return lambda: state.merged.pop(id(tracked.container), None)


def transfer(container: object, stand_in: object) -> None:
    if tracked := state.merged.pop(id(container), None):
        tracked.container, tracked.contents = stand_in, _contents(stand_in)
        state.merged[id(stand_in)] = tracked


def note_stored(container: object) -> None:
    pass


def note_stored_twice() -> None:
    pass


def note_read(copy: object, write_back: object) -> None:
    pass


def older_identities(is_old: Callable[[object], bool]) -> set[object]:
    return {identity for each in state.merged.values() if is_old(each.container) for identity, _ in each.origins}


def is_copy(container: object) -> bool:
    return id(container) in state.merged and state.merged[id(container)].place is not None


def refuse_identity_test(first: object, second: object) -> None:
    a, b = state.merged.get(id(first)), state.merged.get(id(second))
    if a and b and a is not b and aliases.overlap(a.origins, b.origins):
        raise refusal(
            "These two may or may not be the same object, depending on a traced value",
            "Compare their values, or keep the index of the one that was chosen.",
        )


def refuse_search(item: object, members: Iterable[object]) -> None:
    """`item` is looked for among `members`. An object without `__eq__` is found by its identity."""
    if id(item) in state.merged and type(item).__eq__ is object.__eq__:
        for member in members:
            refuse_identity_test(item, member)


def accept() -> None:
    """Take the containers as they are now: it was the runtime that changed them."""
    for key, tracked in list(state.merged.items()):
        if tracked.is_held or sys.getrefcount(tracked.container) > 2:
            tracked.contents = _contents(tracked.container)
        else:  # Only this table holds it, so an unrolled loop does not slow down as it goes.
            del state.merged[key]


def verify(*suspects: object) -> None:
    """Refuse a change to one of `suspects`, or else to any container, that a reachable alias has missed."""
    everything: dict[int, _Tracked] = state.merged
    watched = filter(None, map(everything.get, map(id, suspects))) if suspects else everything.values()
    for changed in [tracked for tracked in watched if tracked.has_changed()]:
        changed.contents = _contents(changed.container)
        others = [t for t in everything.values() if t is not changed and aliases.overlap(t.origins, changed.origins)]
        reachable = live_heap().seen if others else {}
        if other := next((t for t in others if t.is_held or id(t.container) in reachable), None):
            place = changed.place or other.place
            assert place
            raise refusal(
                f"Depending on a traced value, `{place.label}` may be a {type(changed.container).__name__} that "
                "another name also holds, and one of the two is changed afterwards",
                "Make the change on the path that chooses it, or copy it there. If an index chooses it, use an array.",
                place.location,
            )
