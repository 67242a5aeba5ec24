"""The stand-ins for a dict, a `Counter`, a `defaultdict` or an `OrderedDict` whose keys depend on traced values."""

from __future__ import annotations

import collections
import copy
import itertools
import operator
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.containers import equality, ordering, sequences, stored_items
from autograph_lite.runtime.containers.buffers import Buffer, form_of_list
from autograph_lite.runtime.containers.growing import Buffered, Growing, Items, for_each
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import hooks, merged_containers
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import as_integer, binary
from autograph_lite.runtime.operators.branches import all_of, if_exp, if_stmt, not_, python_bool
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.loops.iterables import iterable, range_, unpacking
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values.forms import Constant, Form, Record, Unset
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.stand_ins import StandIn, is_stand_in, narrowed
from autograph_lite.runtime.values.trees import Tree, backend_within, is_numeric
from autograph_lite.runtime.values.unusable import UNBOUND

KINDS = (dict, collections.Counter, collections.defaultdict, collections.OrderedDict)
_MOST_OPTIONAL = 4
_NO_DEFAULT: Any = object()
_OF_COUNTS: dict[str, Callable[[Any, Any], Any]] = {
    "+": lambda a, b: binary(a, "+", b),
    "-": lambda a, b: binary(a, "-", b),
    "|": lambda a, b: converted(max)(a, b),
    "&": lambda a, b: converted(min)(a, b),
}


class Mapping(Growing):
    """A dict's methods. A subclass says how an entry is found, and what it calls that place."""

    def __init__(self, backend: Backend, kind: type, default_factory: Any) -> None:
        self.staged_backend, self.staged_kind, self.default_factory = backend, kind, default_factory

    def _find(self, key: object) -> tuple[Any, Any]:
        """Whether it has the key, and the place of its entry."""
        raise NotImplementedError

    def _value(self, place: Any) -> Any:
        raise NotImplementedError

    def _put(self, key: object, value: object) -> None:
        raise NotImplementedError

    def _delete(self, place: Any) -> None:
        raise NotImplementedError

    def _entries(self, part: Callable[[Any], Any] | None = None, backwards: bool = False) -> Any:
        """An iterator over `part` of each pair."""
        raise NotImplementedError

    def copy(self) -> Mapping:
        raise NotImplementedError

    def _keyed(self, key: object, use: Callable[[Any], Any]) -> Any:
        result = by_stand_in(lambda _, each: self._keyed(each, use), self, key)
        return use(key) if result is NotImplemented else result

    def _made(self, pairs: Any) -> Any:
        if self.staged_kind is collections.defaultdict:
            return collections.defaultdict(self.default_factory, pairs)
        return self.staged_kind(dict(pairs))

    def staged_iter(self) -> Any:
        return self._entries(operator.itemgetter(0))

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        if symbol == "in" and right is self:
            return python_bool(self._keyed(left, lambda key: self._find(key)[0]))
        if symbol not in ("==", "!="):
            return NotImplemented
        other = right if left is self else left
        if not isinstance(other, (dict, Mapping)):
            return symbol == "!=" if other is None or type(other) is str else NotImplemented
        same = self._equals(other)
        return python_bool(same) if symbol == "==" else not_(same)

    def _equals(self, other: Any) -> Any:
        kinds = {self.staged_kind, _kind_of(other)}
        if kinds == {collections.OrderedDict}:
            return compare(converted(list)(self.items()), "==", converted(list)(other.items()))

        def holds(a: Any, b: Any) -> Any:
            result = True

            def has(key: object, value: object) -> Any:
                is_there = kinds == {collections.Counter} or compare(key, "in", b)
                return all_of(is_there, lambda: compare(items(b)[key], "==", value))

            def take(pair: tuple[Any, Any]) -> None:
                nonlocal result
                result = python_bool(all_of(result, lambda: has(*pair)))

            for_each(_pairs(a), take)
            return result

        if kinds == {collections.Counter}:  # A count of zero is as good as none.
            return all_of(holds(self, other), lambda: holds(other, self))
        return all_of(compare(self.staged_len(), "==", converted(len)(other)), lambda: holds(other, self))

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        if not all(type(side) in KINDS or isinstance(side, Mapping) for side in (left, right)):
            return NotImplemented
        if _kind_of(left) is _kind_of(right) is collections.Counter and symbol in _OF_COUNTS:
            result = self._combined(left, _OF_COUNTS[symbol], right)
            if not (in_place and left is self):
                return result
            self.clear()
            self.update(result)
            return self
        if symbol != "|" or _kind_of(left) is collections.Counter or _kind_of(right) not in (dict, _kind_of(left)):
            return NotImplemented
        if not isinstance(left, Mapping):
            left = (_named if type(right) is Named else _table)(self.staged_backend, left)
        elif not in_place:
            left = left.copy()
        left.update(right)
        return left

    def staged_unary(self, symbol: str) -> Any:
        if self.staged_kind is not collections.Counter or symbol not in ("+", "-"):
            return super().staged_unary(symbol)
        return self._combined(collections.Counter(), _OF_COUNTS[symbol], self)

    def _combined(self, left: Any, combine: Callable[[Any, Any], Any], right: Any) -> Mapping:
        """Two counters as one, which keeps the positive counts."""
        result = Table(Buffer.of(self.staged_backend, []), collections.Counter, None)

        def add(key: object) -> None:
            count = combine(items(left)[key], items(right)[key])
            if_stmt(compare(count, ">", 0), lambda: result.__setitem__(key, count), None)

        for side in left, right:
            for_each(side, add)
        return result

    def elements(self) -> Any:
        found = sequences.of(self.staged_backend, ())
        for_each(self.items(), lambda pair: for_each(range_(pair[1]), lambda _: found.append(pair[0])))
        return Items(found)

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if len(arguments) == 1 and arguments[0] is self and function in (copy.copy, reversed):
            return self.copy() if function is copy.copy else self._entries(operator.itemgetter(0), backwards=True)
        return NotImplemented

    def __getitem__(self, key: object) -> Any:
        def look_up(key: object) -> Any:
            if self.staged_kind is collections.Counter:
                return self.get(key, 0)
            if self.default_factory is not None:
                if_stmt(self._find(key)[0], None, lambda: self._put(key, converted(self.default_factory)()))
                return self._value(self._find(key)[1])
            found, place = self._find(key)
            self._fail_if(not_(found), KeyError(key))
            return self._value(place)

        return self._keyed(key, look_up)

    def __setitem__(self, key: object, value: object) -> None:
        self._keyed(key, lambda key: self._put(key, value))

    def __delitem__(self, key: object) -> None:
        self.pop(key, *[0] * (self.staged_kind is collections.Counter))

    def get(self, key: object, default: object = None) -> Any:
        def look_up(key: object) -> Any:
            found, place = self._find(key)
            return if_exp(found, lambda: self._value(place), lambda: default)

        return self._keyed(key, look_up)

    def setdefault(self, key: object, default: object = None) -> Any:
        def look_up(key: object) -> Any:
            if_stmt(self._find(key)[0], None, lambda: self._put(key, default))
            return self._value(self._find(key)[1])

        return self._keyed(key, look_up)

    def pop(self, key: object, default: object = _NO_DEFAULT) -> Any:
        def remove(key: object) -> Any:
            found, place = self._find(key)

            def taken() -> Any:
                value = self._value(place)
                self._delete(place)
                return value

            if default is not _NO_DEFAULT:
                return if_exp(found, taken, lambda: default)
            self._fail_if(not_(found), KeyError(key))
            return taken()

        return self._keyed(key, remove)

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        self._fail_if_empty(KeyError("popitem(): dictionary is empty"))
        key = converted(list)(self)[-1 if last else 0]
        return key, self.pop(key)

    def move_to_end(self, key: object, last: bool = True) -> None:
        if not last:
            raise self.staged_refusal("has a key moved to its front")
        self[key] = self.pop(key)

    def update(self, source: object = (), /, **named: object) -> None:
        if self.staged_kind is collections.Counter:
            self._count(source, named, "+")
            return
        for pairs in (source if (found := _pairs(source)) is None else found, named.items()):
            for_each(pairs, lambda pair: self.__setitem__(*unpacking(pair, (None, None))))

    def subtract(self, source: object = (), /, **named: object) -> None:
        self._count(source, named, "-")

    def _count(self, source: object, named: dict[str, object], symbol: str) -> None:
        def add(key: object, count: object = 1) -> None:
            self[key] = binary(self.get(key, 0), symbol, count)

        pairs = _pairs(source)
        for_each(source if pairs is None else pairs, lambda each: add(each) if pairs is None else add(*each))
        for key, count in named.items():
            add(key, count)

    def total(self) -> Any:
        return converted(sum)(self.values())

    def most_common(self, count: Any = None) -> Any:
        ranked = converted(sorted)(self.items(), key=operator.itemgetter(1), reverse=True)
        return ranked if count is None else items(ranked)[: converted(max)(count, 0)]

    def keys(self) -> _View:
        return _View(self, operator.itemgetter(0))

    def values(self) -> _View:
        return _View(self, operator.itemgetter(1))

    def items(self) -> _View:
        return _View(self, None)


def _kind_of(table: object) -> type:
    return table.staged_kind if isinstance(table, Mapping) else type(table)


def _pairs(source: Any) -> Any:
    """An iterator over the items of `source`, if that is a mapping."""
    return iter(iterable(source.items())) if isinstance(source, (Mapping, dict)) else None


class _View(StandIn):
    staged_description = "A view of a dict whose size is traced"
    staged_remedy = "Iterate over it, or make a list of it."

    def __init__(self, owner: Mapping, part: Callable[[Any], Any] | None) -> None:
        self.staged_backend, self.owner, self.part = owner.staged_backend, owner, part

    def staged_len(self) -> Any:
        return self.owner.staged_len()

    def staged_shown(self) -> Shown:
        name = "items" if self.part is None else self.part(("keys", "values"))
        return Shown(operator.methodcaller(name), (self.owner,))

    def staged_iter(self) -> Any:
        return self.owner._entries(self.part)

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        return compare(left, "in", converted(list)(self)) if symbol == "in" and right is self else NotImplemented

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        if symbol not in ("|", "&", "-", "^") or (self.part and self.part((0, 1))):
            return NotImplemented
        return binary(converted(set)(left), symbol, converted(set)(right))

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.owner._entries(self.part, backwards=True) if function is reversed else NotImplemented


def keyed(backend: Backend, key: object, use: Callable[[Any], Any]) -> Any:
    """``use(key)``, for a key that a buffer can be searched for."""
    if is_key(backend, key):
        return use(key)
    if (result := by_stand_in(lambda _, each: keyed(backend, each, use), None, key)) is not NotImplemented:
        return result
    if not backend_within(key):
        hash(key)
    raise refusal(
        "A key that is looked for among traced ones is not made of numbers, constants, tuples and frozen dataclasses",
        "Use a tuple of its fields, or its position in a list.",
    )


def is_key(backend: Backend, key: object) -> bool:
    return equality.can_compare(backend, key) and not stored_items.has_mutable_parts(key)


def find_key(contents: Buffer, key: object, field: int | None = None) -> tuple[Any, Any]:
    """Whether an item, or that `field` of one, is the key, and its position."""
    if isinstance(contents.layout.item, Unset):
        return False, 0
    if (matches := contents.equal_to(key, field)) is None:
        raise refusal("Objects that are made under a traced condition are keys", "Use a tuple of their fields.")
    return ordering.first_true(contents.backend, matches)


def with_entry(owner: Buffered, found: Any, position: Any, entry: object) -> tuple[Buffer, Any]:
    """The contents with `entry` at the position that was found, or else at the end, and that position."""
    contents = owner.contents
    position = contents.length if found is False else contents.backend.apply("where", found, position, contents.length)
    return contents.grown(as_integer(not_(found)), owner._what).put(position, entry), position


class _FirstKeys:
    """Not a tuple, whose numbers a graph would carry."""

    def __init__(self, table: dict[Any, Any]) -> None:
        self.keys = tuple(table)


class Table(Mapping, Buffered):
    """Any of its keys may be traced. Finding one reads them all."""

    def __init__(
        self, contents: Buffer, kind: type, default_factory: Any, first_keys: _FirstKeys | None = None
    ) -> None:
        """`first_keys` has the keys of the ordinary dict that it has replaced, for as long as none is removed."""
        super().__init__(contents.backend, kind, default_factory)
        self.contents, self._first_keys = contents, first_keys

    def staged_node(self) -> Node:
        kind, factory = self.staged_kind, self.default_factory
        return Node([self.contents], (Table, kind, factory), lambda parts: Table(parts[0], kind, factory), [""])

    def staged_parts(self, other: Tree) -> list[Tree]:
        return [Tree(list(zip(other.value, (child.value for child in other.children), strict=True)))]

    def staged_family(self) -> Any:
        return Table, self.staged_kind, id(self.default_factory)

    def staged_shown(self) -> Shown:
        return Shown(Mapping(self.staged_backend, self.staged_kind, self.default_factory)._made, (self.contents,))

    def staged_result(self) -> Any:
        """A table that was full from the start is an ordinary dict again, unless a check finds that it has grown."""
        if type(self._first_keys) is not _FirstKeys or not (keys := self._first_keys.keys):
            raise self.staged_refusal("leaves converted code")
        error = KeyError("a traced key was added to a dict that goes on to code that is not converted")
        checks.fail_past_limit(self.staged_backend, compare(self.staged_len(), "!=", len(keys)), error)
        return self._made((key, self._value(position)) for position, key in enumerate(keys))

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        result = Mapping.staged_call(self, function, arguments, keywords)
        if result is NotImplemented and type(self._first_keys) is _FirstKeys and self._first_keys.keys:
            return self._with_plain_arguments(function, arguments, keywords)
        return result

    def _with_each_length(self, use: Callable[[Any], Any]) -> Any:
        return use(self.staged_result())

    def _find(self, key: object) -> tuple[Any, Any]:
        return find_key(self.contents, key, 0)

    def _keyed(self, key: object, use: Callable[[Any], Any]) -> Any:
        return keyed(self.staged_backend, key, use)

    def _value(self, place: Any) -> Any:
        return self.contents.get(place, self._write_back(place))[1]

    def _put(self, key: object, value: object) -> None:
        contents, position = with_entry(self, *self._find(key), (key, value))
        self._store(contents)
        stored_items.placed((key, value), self._write_back(position))

    def _delete(self, place: Any) -> None:
        self._first_keys = None
        self._store(self.contents.without(place))

    def _entries(self, part: Callable[[Any], Any] | None = None, backwards: bool = False) -> Any:
        return Items(self, backwards=backwards, part=part)

    def clear(self) -> None:
        self._first_keys = None
        self._store(self.contents.emptied())

    def copy(self) -> Table:
        if self.contents.layout.has_mutable_items():
            merged_containers.note_copied()
        return Table(self.contents, self.staged_kind, self.default_factory, self._first_keys)


class Named(Mapping):
    """Its keys are constants, each of which may be there on some paths only. Its values need have nothing in common.

    Each entry is an attribute, with the time at which it was added and its value, so a branch can set or delete it.
    """

    def __init__(self, backend: Backend, kind: type, default_factory: Any) -> None:
        super().__init__(backend, kind, default_factory)
        self.clock = 0

    def _keys(self) -> dict[str, Any]:
        return {name: key for key, name in _names().items() if name in vars(self)}

    def staged_node(self) -> Node:
        backend, kind, factory, names = self.staged_backend, self.staged_kind, self.default_factory, tuple(self._keys())

        def rebuild(parts: list[Any]) -> Named:
            new = Named(backend, kind, factory)
            vars(new).update(zip(("clock", *names), parts, strict=True))
            return new

        labels = ["", *(f"[{key!r}]" for key in self._keys().values())]
        return Node([self.clock, *map(vars(self).get, names)], (Named, kind, factory, names), rebuild, labels)

    def staged_parts(self, other: Tree) -> list[Tree]:
        if type(other.value) is Named:
            clock, *entries = other.children
            given = dict(zip(other.node.key[-1], entries, strict=True))  # type: ignore[union-attr]
        else:
            pairs = enumerate(zip(other.value, other.children, strict=True))
            clock, given = (
                Tree(len(other.children)),
                {_name_of(key): Tree((at, each.value)) for at, (key, each) in pairs},
            )
        return [clock, *(given.get(name) or Tree(UNBOUND) for name in self._keys())]

    def staged_family(self) -> Any:
        return Named, self.staged_kind, id(self.default_factory)

    def _entry(self, name: str) -> Any:
        return narrowed(vars(self).get(name, UNBOUND))

    def _has(self, name: str) -> Any:
        return compare(self._entry(name), "is not", UNBOUND)

    def _find(self, key: object) -> tuple[Any, Any]:
        if backend_within(key):
            raise self.staged_refusal("has keys or values of several kinds, and is given a traced key")
        name = _name_of(key)
        return self._has(name), name

    def _present(self, name: str) -> tuple[Any, Any]:
        entry = self._entry(name)
        pair: tuple[Any, Any] = entry.staged_present(None) if is_stand_in(entry) else entry
        return pair

    def _value(self, place: Any) -> Any:
        return self._present(place)[1]

    def _put(self, key: object, value: object) -> None:
        found, name = self._find(key)
        hooks.before_store(self, "clock")
        time = if_exp(found, lambda: self._present(name)[0], lambda: self.clock)
        self.clock = self.clock if found is True else self.clock + 1
        hooks.before_attribute_store(self, name)
        setattr(self, name, (time, value))

    def _delete(self, place: Any) -> None:
        hooks.before_attribute_store(self, place)
        delattr(self, place)

    def staged_len(self) -> Any:
        total = 0
        for name in self._keys():
            total = binary(total, "+", self._has(name))
        return total

    def _entries(self, part: Callable[[Any], Any] | None = None, backwards: bool = False) -> Any:
        found = sequences.of(self.staged_backend, ())
        for name, key in self._keys().items():
            if_stmt(self._has(name), lambda name=name, key=key: found.append((self._present(name)[0], key)), None)  # type: ignore[misc]
        found.sort(key=operator.itemgetter(0))
        if part and part((0, 1)) == 0:
            return Items(found, backwards=backwards, part=operator.itemgetter(1))
        return Items(found, backwards=backwards, part=lambda pair: (part or tuple)((pair[1], self[pair[1]])))

    def with_each_set_of_keys(self, use: Callable[[dict[Any, Any]], Any]) -> Any:
        """``use(entries)``, under a branch that has an arm for each set of keys that it may have."""
        keys = self._keys()
        if sum(is_stand_in(self._entry(name)) for name in keys) > _MOST_OPTIONAL:
            raise self.staged_refusal(f"has more than {_MOST_OPTIONAL} keys on some paths only, and is unpacked")

        def choose(left: list[str], present: list[str]) -> Any:
            if left:
                name, *rest = left
                return if_exp(self._has(name), lambda: choose(rest, [*present, name]), lambda: choose(rest, present))
            times = {name: self._present(name)[0] for name in present}
            present = sorted(present, key=lambda name: capacities.span(times[name]).high)  # A guess, then tested.
            for a, b in itertools.pairwise(present):
                error = RuntimeError("a dict that is unpacked has its keys in an order that differs between paths")
                checks.fail_past_limit(self.staged_backend, compare(times[a], ">", times[b]), error)
            return use({keys[name]: self._value(name) for name in present})

        return choose([name for name in vars(self) if name in keys], [])

    def staged_shown(self) -> Shown:
        made, keys = Mapping(self.staged_backend, self.staged_kind, self.default_factory)._made, self._keys()

        def make(entries: list[Any]) -> Any:
            present = [
                (int(e[0]), key, e[1]) for key, e in zip(keys.values(), entries, strict=True) if e is not UNBOUND
            ]
            return made(entry[1:] for entry in sorted(present, key=operator.itemgetter(0)))

        return Shown(make, (list(map(self._entry, keys)),))

    def staged_result(self) -> Any:
        entries = {key: self._entry(name) for name, key in self._keys().items()}
        entries = {key: entry for key, entry in entries.items() if entry is not UNBOUND}
        if any(map(is_stand_in, entries.values())):
            raise self.staged_refusal("leaves converted code")
        times = {key: capacities.span(entry[0]) for key, entry in entries.items()}
        keys = sorted(entries, key=times.__getitem__)
        if any(times[a].high >= times[b].low for a, b in itertools.pairwise(keys)):
            raise self.staged_refusal("leaves converted code, with its keys in an order that differs between paths")
        return self._made((key, entries[key][1]) for key in keys)

    def clear(self) -> None:
        for name in self._keys():
            self._delete(name)

    def copy(self) -> Named:
        new = Named(self.staged_backend, self.staged_kind, self.default_factory)
        vars(new).update(vars(self))
        return new


def _names() -> dict[Any, str]:
    names: dict[Any, str] = state.codes.setdefault((Named, "names"), {})
    return names


def _name_of(key: object) -> str:
    return _names().setdefault(key, f"entry_{len(_names())}")


def join_named(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    """Two dicts, of which one or both have keys on some paths only."""
    if not (
        isinstance(a, Record) and isinstance(b, Record) and Named in (type(a.example.value), type(b.example.value))
    ):
        return None
    sides = [a.example.value, b.example.value]
    kinds = {(getattr(side, "staged_kind", type(side)), id(getattr(side, "default_factory", None))) for side in sides}
    if len(kinds) > 1 or Table in map(type, sides):
        return None
    (first_clock, first), (second_clock, second) = map(_entry_forms, (a, b))
    example, absent = (
        Named(backend, kinds.pop()[0], getattr(sides[0], "default_factory", None)),
        Constant(Tree(UNBOUND)),
    )
    vars(example).update(dict.fromkeys({*first, *second}))
    entries = (join(backend, first.get(name, absent), second.get(name, absent), place) for name in example._keys())
    return Record(Tree(example), (join(backend, first_clock, second_clock, place), *entries))


def _entry_forms(form: Record) -> tuple[Form, dict[str, Form]]:
    """The form of a dict's clock, and that of each entry."""
    if type(form.example.value) is Named:
        return form.fields[0], dict(zip(form.example.node.key[-1], form.fields[1:], strict=True))  # type: ignore[union-attr]
    pairs = enumerate(zip(form.example.value, form.fields, strict=True))
    entries: dict[str, Form] = {
        _name_of(key): Record(Tree((at, None)), (Constant(Tree(at)), field)) for at, (key, field) in pairs
    }
    return Constant(Tree(len(entries))), entries


def stand_in_for(backend: Backend, table: dict[Any, Any], like: Any) -> Mapping | None:
    """`like` has the keys that it is about to be given."""
    keys = [*table, *(like or ())]
    if backend_within(list(like or ())) or not keys:
        return _table(backend, table, _FirstKeys(table)) if all(is_key(backend, key) for key in keys) else None
    are_numbers = all(is_key(backend, key) and all(map(is_numeric, Tree(key).leaves())) for key in keys)
    return (_table if are_numbers and not any(Tree(value).node for value in table.values()) else _named)(backend, table)


def join_tables(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    """A dict of traced keys and an ordinary one, as where a variable is given a new `{}` on one path."""
    for ours, other in (a, b), (b, a):
        if isinstance(ours, Record) and isinstance(other, Record) and type(table := ours.example.value) is Table:
            plain = other.example.value
            if (type(plain), getattr(plain, "default_factory", None)) != (table.staged_kind, table.default_factory):
                return None
            if not all(is_key(backend, key) for key in plain):
                return None
            (example,) = table.staged_parts(other.example)
            pairs = zip(example.children, other.fields, strict=True)
            listed = Record(example, tuple(Record(pair, (Constant(pair.children[0]), value)) for pair, value in pairs))
            contents = join(backend, ours.fields[0], form_of_list(backend, listed, place.label), place)
            assert isinstance(contents, Record)
            return Record(Tree(Table(contents.example.value, table.staged_kind, table.default_factory)), (contents,))
    return None


def _table(backend: Backend, table: dict[Any, Any], first_keys: _FirstKeys | None = None) -> Mapping:
    contents = Buffer.of(backend, list(table.items()), table)
    return Table(contents, type(table), getattr(table, "default_factory", None), first_keys)


def _named(backend: Backend, table: dict[Any, Any]) -> Mapping:
    named = Named(backend, type(table), getattr(table, "default_factory", None))
    for key, value in table.items():
        named[key] = value
    return named
