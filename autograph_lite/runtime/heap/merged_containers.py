"""A container that differs between paths is rebuilt, so it is a copy where Python would have an alias.

After ``best = a if c else b``, `best` is a new list. That shows if `best` or `a` is changed while the other can
still be reached, or if the two are compared with `is`. Where the graph can tell which one `best` is, the change is
repeated in the other, and otherwise it is refused. An item of a buffer is such a copy too.
"""

from __future__ import annotations

import collections
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import Location
from autograph_lite.runtime.context import Region, state
from autograph_lite.runtime.heap import identities
from autograph_lite.runtime.heap.identities import Identity
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import Origin
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.libraries import library_of
from autograph_lite.runtime.values.mismatches import BRANCHES, ITERATIONS, Place
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, take_apart
from autograph_lite.runtime.values.type_specs import attributes_of, spec_class_for

_STORED = object()  # The origin of all that a buffer holds.
_times = itertools.count(1)
MIRROR: list[Callable[[Any, list[object], Any, Any, str], None]] = []  # `staging/mirroring.py` puts its function here.


class _Tracked:
    """A rebuilt container, or one that a rebuilt container stands for."""

    def __init__(self, container: object, origins: frozenset[Origin], place: Place | None) -> None:
        self.container, self.origins = container, origins
        self.place = place  # Where it was rebuilt.
        self.is_held = False  # Whether it counts as reachable although no frame holds it.
        self.contents = contents_of(container)
        self.identity: Identity = None if place else identities.new()
        # For a part of what was read from a buffer: that item, and how a change reaches the buffer.
        self.item, self.write_back = object(), cast("Callable[[], None] | None", None)
        self.source: int | None = None
        self.before_loops: dict[object, frozenset[Origin]] = {}  # Its origins before each loop that has stored it.
        self.is_passed_on = False
        self.time = 0  # When it was first stored in a buffer, or read from one.

    def has_changed(self) -> bool:
        now = contents_of(self.container)
        return len(now) != len(self.contents) or not all(map(operator.is_, now, self.contents))


def is_mutable(container: object) -> bool:
    frozen = getattr(getattr(type(container), "__dataclass_params__", None), "frozen", False)
    if is_stand_in(container):
        return container.staged_is_mutable
    if frozen or isinstance(container, tuple):
        return False
    if isinstance(container, (list, dict)):  # Most are, and need no search of the libraries.
        return True
    return not ((library := library_of(type(container))) and library.is_immutable(container))


def contents_of(container: Any) -> list[object]:
    if not is_mutable(container):
        return []
    if spec_class_for(type(container)):  # Its static part counts too, and its components may come in new containers.
        return list(Tree(attributes_of(container)).leaves())
    if isinstance(container, (list, collections.deque, set)):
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


def link(copy: object, sources: Sequence[object], choice: object, place: Place, identity: Identity = None) -> None:
    """Note that `copy` stands for whichever of `sources` is at the position that `choice` picks."""
    if is_stand_in(copy) and not copy.staged_is_mutable:
        return
    note_decided(choice)
    sides = {side: origins(source) for side, source in enumerate(sources) if source is not UNUSED}
    if place.sides is ITERATIONS and 0 in sides and (before := state.merged[id(sources[0])].before_loops):
        # A carry's first value was not yet stored by an earlier trace of the body. Its place names the loop afterwards.
        loops = state.codes.setdefault(link, {})
        loop, _ = loops.setdefault(id(place), (state.regions and state.regions[-1].is_old, place))
        sides[0] = before.get(loop or None, sides[0])
    # What the other side has stored is dropped now, since many origins lose their choices.
    sides = {at: frozenset(o for o in each if dict(o[1]).get(choice, at) == at) or each for at, each in sides.items()}
    state.merged[id(copy)] = _Tracked(copy, aliases.either(sides, choice), place)
    state.merged[id(copy)].identity = identity


def hold(container: object, choice: object, side: int) -> Callable[[], object]:
    """Count `container` as reachable where `choice` picks `side`. Returns the function that ends that."""
    tracked = _Tracked(object(), frozenset(aliases.chosen(origins(container), choice, side)), None)
    note_decided(choice)
    tracked.is_held, tracked.identity = True, None
    state.merged[id(tracked.container)] = tracked
    return lambda: state.merged.pop(id(tracked.container), None)


def transfer(container: object, stand_in: object) -> None:
    if tracked := state.merged.pop(id(container), None):
        tracked.container, tracked.contents = stand_in, contents_of(stand_in)
        state.merged[id(stand_in)] = tracked


def _path() -> frozenset[tuple[object, int]]:
    return frozenset(region.choice for region in state.regions if region.choice)


def _is_stored(tracked: _Tracked) -> bool:
    """Whether a buffer may hold it, on the path that is being traced."""
    if not state.stored:
        return False
    # A branch that was given up, and traced again, has stored nothing.
    path, decided = dict(_path()), _decided()
    marks = [each for each in tracked.origins if each[0] is _STORED]
    marks = [each for each in marks if all(choice in decided or choice in path for choice, _ in each[1])]
    return aliases.overlap(marks, [(_STORED, _path())])


def _decided() -> set[object]:
    choices: set[object] = state.codes.setdefault(_decided, set())
    return choices


def note_decided(choice: object) -> None:
    """Both sides of this choice have been traced to their end."""
    _decided().add(choice)


def note_stored(container: object, source: object) -> None:
    """A buffer now holds the contents of `container`. `source` is the list that the buffer replaces, if any."""
    origins(container)
    tracked = state.merged[id(container)]
    is_moved = tracked.write_back is is_removed or (source is not None and tracked.source == id(source))
    in_each_iteration = source is None and any(
        r.is_old(container) for r in state.regions if not (r.is_root or r.choice)
    )
    if in_each_iteration or (_is_stored(tracked) and not is_moved):
        note_stored_twice()
    state.stored.add("any")
    tracked.write_back, tracked.source, tracked.time = None, id(source), tracked.time or next(_times)
    for each in tracked, *_may_be(tracked):
        for region in state.regions:
            if not (region.is_root or region.choice):
                each.before_loops.setdefault(region.is_old, each.origins)
        each.origins |= {(_STORED, _path())}


def _may_be(tracked: _Tracked) -> list[_Tracked]:
    """The other containers that a choice may have made this one."""
    own = [origin for origin in tracked.origins if origin[0] is not _STORED]
    others = (each for each in state.merged.values() if each is not tracked and (each.place or tracked.place))
    return [each for each in others if aliases.overlap(each.origins, own)]


def note_placed(parts: Sequence[object], write_back: Callable[[], None]) -> None:
    """These are the mutable parts of an item that has just been stored."""
    item = object()
    for tracked in filter(None, map(state.merged.get, map(id, parts))):
        tracked.write_back, tracked.item = write_back, item


def attempting(stage: Callable[[], Any]) -> Any:
    """``stage()``. If that is given up, it has stored nothing."""
    flags, began = set(state.stored), next(_times)
    saved = {each: (each.origins, each.write_back, each.source, each.item) for each in state.merged.values()}
    try:
        return stage()
    except BaseException:
        state.stored.intersection_update(flags)
        for each in state.merged.values():
            if each in saved:
                each.origins, each.write_back, each.source, each.item = saved[each]
            elif type(each.identity) is int:
                each.origins = frozenset(origin for origin in each.origins if origin[0] is not _STORED)
                each.write_back = each.source = None
            each.time = each.time if each.time < began else 0
        raise


def note_stored_twice() -> None:
    """Two items of buffers may be one object."""
    if "changed" in state.stored:
        raise _changed_item()
    state.stored.add("twice")


def note_copied() -> None:
    """Two buffers may hold one object."""
    if "changed beside another" in state.stored:
        raise _changed_item()
    state.stored.add("copied")


def note_passed_on(item: object) -> None:
    """One pass over a buffer has read `item`, and is about to store it in a container that only that pass fills."""
    if (read := state.merged.get(id(item))) and read.write_back and read.identity is None:
        (note_stored_twice if read.is_passed_on else note_copied)()
        read.is_passed_on = True
        for tracked in state.merged.values():
            if tracked.item is read.item:
                tracked.write_back = is_removed


def note_changed_in(owner: object) -> None:
    """An item of `owner`, or one that has left its buffer, is changed. No copy of that buffer may be left."""
    others = (each for each in live_heap().seen.values() if is_stand_in(each) and each is not owner)
    if any(hasattr(type(each), "has_mutable_items") and each.has_mutable_items for each in others):  # type: ignore[attr-defined]
        if "copied" in state.stored:
            raise _changed_item()
        state.stored.add("changed beside another")


def note_rearranged(owner: object) -> None:
    """The items that were read from this container may no longer be where they were."""
    state.codes.setdefault(arrangement, {})[id(owner)] = object()


def arrangement(owner: object) -> object:
    """The same for as long as no line that is traced moves or replaces an item of this container."""
    return state.codes.get(arrangement, {}).get(id(owner))


def is_removed(*item: object) -> None:
    """In place of writing an item back, where it has left its buffer."""


def note_read(copies: Sequence[object], write_back: Callable[[], None] | None) -> None:
    """These are the mutable parts of an item that has been read from a buffer."""
    item = object()
    for copy in copies:
        tracked = state.merged[id(copy)] = _Tracked(
            copy, frozenset([(_STORED, frozenset()), (object(), frozenset())]), None
        )
        tracked.write_back, tracked.item, tracked.identity = write_back, item, None
        tracked.time = next(_times)
        state.stored.add("any")


def _changed_item() -> Exception:
    return refusal(
        "An item of a container whose size is traced is changed, and another name or position may hold the same object",
        "Store a new item in its place, or store a copy.",
    )


def _are_distinct(a: _Tracked, b: _Tracked) -> bool:
    """An object that is stored for the first time is none of those that were stored or read before it."""
    earlier, later = sorted((a, b), key=operator.attrgetter("time"))
    return bool(earlier.time) and type(later.identity) is int


def _write_back(changed: _Tracked, is_prompt: bool) -> None:
    others = [each for each in state.merged.values() if each.item is not changed.item and _is_stored(each)]
    others = [each for each in others if not each.write_back is changed.write_back is is_removed]
    others = [each for each in others if not _are_distinct(each, changed)]
    reachable = live_heap().seen if others else {}
    is_alone = "twice" not in state.stored and not any(id(each.container) in reachable for each in others)
    if not (changed.write_back and is_alone and (is_prompt or changed.write_back is is_removed)):
        raise _changed_item()
    state.stored.add("changed")
    if changed.write_back is is_removed:
        note_changed_in(None)
    changed.write_back()


def partners(is_seen: Callable[[object], bool]) -> list[object]:
    """What a change to one of the containers that `is_seen` would have to be repeated in."""
    seen = [each for each in state.merged.values() if is_seen(each.container) and is_mutable(each.container)]
    shared = {token for each in seen if each.identity is not None for token, _ in each.origins} - {_STORED}
    known = (each for each in state.merged.values() if shared and each.identity is not None)
    found = [each.container for each in known if any(token in shared for token, _ in each.origins)]
    return found + [each.write_back for each in seen if each.write_back]


def originals(copy: object) -> list[tuple[Any, object]] | None:
    """The containers that a copy may be, each with whether it is. None unless all are known, and nothing holds it."""
    tracked = state.merged.get(id(copy))
    if not (tracked and isinstance(tracked.identity, identities.Chosen) and identities.is_known(tracked.identity)):
        return None
    by_identity: dict[Any, object] = {
        each.identity: each.container for each in state.merged.values() if type(each.identity) is int
    }
    if (
        not all(type(side) is int and side in by_identity for side in tracked.identity.sides)
        or id(copy) in live_heap().seen
    ):
        return None
    return [
        (identities.are_same(tracked.identity, side), by_identity[side])
        for side in dict.fromkeys(tracked.identity.sides)
    ]


def identity_of(container: object) -> Identity:
    origins(container)
    identity: Identity = state.merged[id(container)].identity
    return identity


def choosers_in(region: Region, is_seen: Callable[[object], bool]) -> list[Any]:
    """The values that say which container each copy is, of those that `region` has made and leaves behind."""
    copies = [each for each in state.merged.values() if is_seen(each.container) and is_mutable(each.container)]
    return [chooser for each in copies for chooser in identities.choosers_in(each.identity, region)]


def older_identities(is_old: Callable[[object], bool]) -> set[object]:
    return {identity for each in state.merged.values() if is_old(each.container) for identity, _ in each.origins}


def is_copy(container: object) -> bool:
    return id(container) in state.merged and state.merged[id(container)].place is not None


def are_same(first: object, second: object) -> Any:
    """``first is second``: True, False or a traced boolean."""
    a, b = state.merged.get(id(first)), state.merged.get(id(second))
    if not (a and b and a is not b and aliases.overlap(a.origins, b.origins)):
        return first is second
    if not (identities.is_known(a.identity) and identities.is_known(b.identity)):
        raise _unknown_identity()
    return identities.are_same(a.identity, b.identity)


def _unknown_identity() -> Exception:
    return refusal(
        "These two may or may not be the same object, depending on a traced value",
        "Compare their values, or keep the index of the one that was chosen.",
    )


def refuse_search(item: object, members: Iterable[object]) -> None:
    """`item` is looked for among `members`. An object without `__eq__` is found by its identity."""
    if id(item) in state.merged and type(item).__eq__ is object.__eq__:
        for member in members:
            if are_same(item, member) is not (item is member):
                raise _unknown_identity()


def accept() -> None:
    """Take the containers as they are now: it was the runtime that changed them."""
    for key, tracked in list(state.merged.items()):
        if tracked.is_held or sys.getrefcount(tracked.container) > 2:
            tracked.contents = contents_of(tracked.container)
        else:  # Only this table holds it, so an unrolled loop does not slow down as it goes.
            del state.merged[key]


def verify(*suspects: object) -> None:
    """Pass on a change that has just been made to one of `suspects`. With none, refuse any change that was missed."""
    everything: dict[int, _Tracked] = state.merged
    watched = filter(None, map(everything.get, map(id, suspects))) if suspects else everything.values()
    for changed in [tracked for tracked in watched if tracked.has_changed()]:
        before, changed.contents = changed.contents, contents_of(changed.container)
        if _is_stored(changed):
            _write_back(changed, bool(suspects))
            continue
        others = [t for t in everything.values() if t is not changed and aliases.overlap(t.origins, changed.origins)]
        reachable = live_heap().seen if others else {}
        others = [other for other in others if other.is_held or id(other.container) in reachable]
        can_mirror = suspects and not spec_class_for(type(changed.container))
        for other in others:
            place = changed.place or other.place or Place.here("it", BRANCHES)
            if not (can_mirror and identities.is_known(changed.identity) and identities.is_known(other.identity)):
                raise changed_alias(changed.container, place.label, place.location)
            if (same := identities.are_same(changed.identity, other.identity)) is not False:
                MIRROR[0](changed.container, before, other.container, same, place.label)
                other.contents = contents_of(other.container)


def verify_call(given: Sequence[object]) -> None:
    """Pass on what unconverted code has changed of the objects that it was given, unless two of them may be one."""
    tracked = list(filter(None, map(state.merged.get, map(id, given))))
    changed = [each for each in tracked if each.has_changed()]
    if changed and not any(a is not b and aliases.overlap(a.origins, b.origins) for a in changed for b in tracked):
        verify(*(each.container for each in changed))
    verify()


def changed_alias(container: object, label: str, location: Location | None = None) -> Exception:
    kind = (is_stand_in(container) and container.staged_type()) or type(container)
    return refusal(
        f"Depending on a traced value, `{label}` may be a {kind.__name__} that another name also holds, and one of "
        "the two is changed afterwards",
        "Make the change on the path that chooses it, or copy it there. If a loop chooses it, keep an index.",
        location,
    )
