"""A record of large plain data, such as a list of dicts, that is read by builtins and not object by object.

A walk of the heap passes over a bulk in one step. A member that is about to change, or has changed, is *promoted*:
from then on every walk visits it like any other object.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate, chain, compress, count, islice, repeat
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import PLAIN_TYPES
from autograph_lite.runtime.heap import holders
from autograph_lite.runtime.heap.holders import Contents, Holder, Route, spell

LARGE = 64  # A container of this many items is recorded as a bulk.
PLAIN_IDS = frozenset(map(id, PLAIN_TYPES))
_CHUNK = 256


class _Flat(NamedTuple):
    """The contents of several objects, end to end."""

    sizes: list[int]
    keys: list[object]  # Empty for sequences.
    values: list[object]

    def is_same(self, other: _Flat) -> bool:
        return self.sizes == other.sizes and _identical(self.keys, other.keys) and _identical(self.values, other.values)


def _identical(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class Shape(NamedTuple):
    """How to read the objects of one type."""

    read: Callable[[list[Any]], _Flat]
    holder: Callable[[Any, Route], Holder] | None  # None if they are immutable.
    has_dict: bool = False


def _joined(parts: Iterable[Iterable[object]]) -> list[object]:
    joined: list[object] = []
    collections.deque(map(joined.extend, parts), 0)  # Twice as fast as `chain` on short lists.
    return joined


def _sequences(members: list[Any]) -> _Flat:
    return _Flat(list(map(len, members)), [], _joined(members))


def _mappings(members: list[Any], values: Callable[[Any], Iterable[object]] = dict.values) -> _Flat:
    return _Flat(list(map(len, members)), _joined(members), _joined(map(values, members)))


def _slots(slots: list[MemberDescriptorType], members: list[Any]) -> _Flat:
    names: list[object] = [slot.__name__ for slot in slots]
    try:
        rows: Iterable[Iterable[object]] = zip(*[list(map(slot.__get__, members)) for slot in slots], strict=True)
    except AttributeError:
        rows = [holders.Slots(member, "", slots).read().values for member in members]
    return _Flat([len(slots)] * len(members), names * len(members), _joined(rows))


TUPLES = Shape(_sequences, None)
INSTANCES = Shape(
    lambda members: _mappings(list(map(vars, members))),
    lambda member, route: holders.Attributes(vars(member), route, member),
    has_dict=True,
)
BUILTIN_SHAPES = {
    **dict.fromkeys(map(id, (tuple, frozenset)), TUPLES),
    **dict.fromkeys(map(id, (list, collections.deque)), Shape(_sequences, holders.Items)),
    **dict.fromkeys(map(id, (dict, collections.defaultdict, collections.Counter)), Shape(_mappings, holders.Entries)),
    id(collections.OrderedDict): Shape(
        functools.partial(_mappings, values=collections.OrderedDict.values), holders.Entries
    ),
    id(SimpleNamespace): INSTANCES,
}


def slotted_shape(slots: list[MemberDescriptorType]) -> Shape:
    return Shape(functools.partial(_slots, slots), lambda member, route: holders.Slots(member, route, slots))


def _all_types(values: Collection[object]) -> Collection[type]:
    try:
        kinds = set(map(type, values))
        return kinds if len(kinds - PLAIN_TYPES) < 2 else dict.fromkeys(map(type, values))  # The order is repeatable.
    except TypeError:  # A metaclass may make its classes unhashable.
        return list({id(type(value)): type(value) for value in values}.values())


def types_of(values: Collection[object]) -> list[type]:
    """The distinct types among `values`, in order, apart from those of numbers and strings."""
    return [kind for kind in _all_types(values) if id(kind) not in PLAIN_IDS]


def of_type(values: Collection[object], kind: type) -> Iterator[Any]:
    return compress(values, map(operator.is_, map(type, values), repeat(kind)))


class _Chunk:
    """Some members of one type, as they were when the bulk was made."""

    def __init__(self, shape: Shape, members: list[Any]) -> None:
        self.shape, self.members, self.flat = shape, members, shape.read(members)
        self.others: dict[int, object] = {}  # What its unpromoted members hold that is neither plain nor a member.

    @functools.cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(self.flat.sizes)]

    def part(self, position: int) -> _Flat:
        start, end = self._offsets[position : position + 2]
        return _Flat([end - start], self.flat.keys[start:end], self.flat.values[start:end])

    def has_changed(self, position: int) -> bool:
        return not self.shape.read([self.members[position]]).is_same(self.part(position))

    def holding(self, wanted: Collection[int]) -> Iterator[tuple[object, object]]:
        """Each member that held an object with one of these identities, with its key there."""
        keys = self.flat.keys
        for held in self.flat.values, keys:
            position = 0
            for at in compress(count(), map(wanted.__contains__, map(id, held))):
                while self._offsets[position + 1] <= at:
                    position += 1
                key = ... if held is keys else keys[at] if keys else at - self._offsets[position]
                yield self.members[position], key


class Promoted(NamedTuple):
    member: object
    holder: Callable[[Any, Route], Holder]
    recorded: Contents
    children: frozenset[int]  # The members that it held.


class Others(NamedTuple):
    """What the unpromoted members hold that is not plain data."""

    arrays: dict[int, object]  # Those of numbers, by identity.
    rest: list[object]  # Functions, sets and so on.


class Bulk:
    """The containers and plain instances that `root` reaches. Those that are not promoted are as recorded."""

    def __init__(self, root: Any, shape_of: Callable[[object], Shape | None]) -> None:
        self.root = root
        self.members: dict[int, object] = {}  # An instance is here under the identity of its `__dict__` too.
        self.promoted: dict[int, Promoted] = {}
        self.behaviour: dict[int, object] = {}  # The members' classes and default factories.
        self.size = 0
        self._others: Others | None = None
        self._routed: tuple[Others | None, list[tuple[Any, Route]]] = None, []
        self._has_instances = False
        self._chunks: list[_Chunk] = []
        self._steps: dict[int, tuple[object, object]] = {}
        level = {id(type(root)): [root]}
        while level:
            found: dict[int, list[Any]] = collections.defaultdict(list)
            for objects in level.values():
                shape = shape_of(objects[0])
                assert shape
                self._add(shape, objects, shape_of, found)
            level = found
        self._with_others = [chunk for chunk in self._chunks if chunk.others]

    def _add(
        self, shape: Shape, objects: list[Any], shape_of: Callable[[object], Shape | None], found: dict[int, list[Any]]
    ) -> None:
        kind, known = type(objects[0]), len(self.members)
        if kind is dict and self._has_instances:  # One may be the `__dict__` of an instance that is a member.
            objects = [each for each in objects if id(each) not in self.members]
        self.members.update(zip(map(id, objects), objects, strict=True))
        if (added := len(self.members) - known) < len(objects):
            objects = list(islice(reversed(self.members.values()), added))[::-1]
        self._has_instances |= shape.has_dict
        if shape.has_dict:
            self.members.update(zip(map(id, map(vars, objects)), objects, strict=True))
        if id(kind) not in BUILTIN_SHAPES:
            self.behaviour[id(kind)] = kind
        elif kind is collections.defaultdict:
            self.behaviour.update((id(each.default_factory), each.default_factory) for each in objects)
        for start in range(0, len(objects), _CHUNK):
            chunk = _Chunk(shape, objects[start : start + _CHUNK])
            self._chunks.append(chunk)
            self.size += len(chunk.flat.values)
            for held in chunk.flat.values, chunk.flat.keys:
                kinds = _all_types(held)
                for inner in (each for each in kinds if id(each) not in PLAIN_IDS):
                    children = held if len(kinds) == 1 else list(of_type(held, inner))
                    if shape_of(children[0]):
                        found[id(inner)] += children
                    else:
                        chunk.others.update(zip(map(id, children), children, strict=True))

    @functools.cached_property
    def _places(self) -> dict[int, tuple[_Chunk, int]]:
        places: dict[int, tuple[_Chunk, int]] = {}
        for chunk in self._chunks:
            places.update(zip(map(id, chunk.members), zip(repeat(chunk), range(_CHUNK)), strict=False))
        return places

    def _place(self, member: object) -> tuple[_Chunk, int]:
        return (self._chunks[0], 0) if member is self.root else self._places[id(member)]

    def others(self, is_array: Callable[[object], bool]) -> Others:
        if self._others is None:
            found = Others({}, [])
            for chunk in self._with_others:
                for key, value in chunk.others.items():
                    if is_array(value):
                        found.arrays[key] = value
                    else:
                        found.rest.append(value)
            self._others = found
        return self._others

    def has_changed(self, member: object) -> bool:
        chunk, position = self._place(member)
        return id(member) not in self.promoted and chunk.has_changed(position)

    def changed(self) -> list[object]:
        """The unpromoted members that differ from the record. This reads them all."""
        differing = [c for c in self._chunks if c.shape.holder and not c.shape.read(c.members).is_same(c.flat)]
        return [
            member
            for chunk in differing
            for position, member in enumerate(chunk.members)
            if id(member) not in self.promoted and chunk.has_changed(position)
        ]

    def is_resized(self) -> bool:
        return id(self.root) not in self.promoted and len(self.root) != self._chunks[0].flat.sizes[0]

    def promote(self, member: object) -> None:
        chunk, position = self._place(member)
        if id(member) in self.promoted or chunk.shape.holder is None:
            return
        _, keys, values = chunk.part(position)
        recorded = Contents(range(len(values)) if chunk.shape.holder is holders.Items else keys, values)
        children = frozenset(self.members.keys() & map(id, values))
        self.promoted[id(member)] = Promoted(member, chunk.shape.holder, recorded, children)
        if not chunk.others.keys().isdisjoint(map(id, (*keys, *values))):
            self._others = None
            kept = [chunk.part(at) for at, each in enumerate(chunk.members) if id(each) not in self.promoted]
            held = chain.from_iterable(chain(part.keys, part.values) for part in kept)
            chunk.others = {key: chunk.others[key] for key in map(id, held) if key in chunk.others}

    def promote_holders(self, wanted: Collection[int]) -> None:
        """Promote the members that hold an object with one of these identities, directly or in tuples."""
        is_member = not self.members.keys().isdisjoint(wanted)
        chunks = self._chunks if is_member else [c for c in self._with_others if not c.others.keys().isdisjoint(wanted)]
        parents = {id(member): member for chunk in chunks for member, _ in chunk.holding(wanted)}
        for member in parents.values():
            self.promote(member)
        if tuples := {key for key in parents if key not in self.promoted}:
            self.promote_holders(tuples)

    def is_outdated(self) -> bool:
        """Whether a member may no longer be reachable from the root, or a new record would make walks much shorter."""
        outside = len(self.promoted)
        for member, holder, _, children in self.promoted.values():
            values = holder(member, "").read().values
            if children and not children.issubset(map(id, values)):
                return True
            if len(values) >= LARGE:
                kinds = [kind for kind in types_of(values) if id(kind) in BUILTIN_SHAPES or id(kind) in self.behaviour]
                outside += sum(len(list(of_type(values, kind))) for kind in kinds) - len(children)
        return outside > LARGE + len(self.members) // 16

    def route(self, value: object, to_root: Route) -> Route:
        """The way to a member, or to what one holds. It is looked for only if it is needed."""
        return to_root if value is self.root else functools.partial(self._spell, value, to_root)

    def routed_arrays(self, others: Others, to_root: Route) -> list[tuple[Any, Route]]:
        """Each of the arrays with the way to it, from wherever the root was first reached."""
        if self._routed[0] is not others:
            self._routed = others, [(array, self.route(array, to_root)) for array in others.arrays.values()]
        return self._routed[1]

    def _spell(self, value: object, to_root: Route) -> str:
        steps: list[tuple[object, object]] = []
        while value is not self.root:
            if id(value) not in self._steps:  # The chunks are in order of depth, so the first is nearer the root.
                holding = (found for chunk in self._chunks for found in chunk.holding({id(value)}))
                self._steps[id(value)] = next(holding, (self.root, ...))
            steps.append(self._steps[id(value)])
            value = steps[-1][0]
        route = to_root
        for parent, key in reversed(steps):
            holder = self._place(parent)[0].shape.holder
            route = (holder(parent, route) if holder else route), key
        return spell(route)


def is_large(value: Any) -> bool:
    return id(type(value)) in BUILTIN_SHAPES and type(value) is not SimpleNamespace and len(value) >= LARGE
