"""Making containers from traced items, and the methods of ordinary ones that a traced argument makes grow."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.containers import mappings, sequences, sets, stored_items
from autograph_lite.runtime.containers.buffers import Buffer
from autograph_lite.runtime.containers.growing import for_each
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.heap import hooks, merged_containers
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.library.reductions import Terms, each_term, unordered
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.branches import if_stmt
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.loops import iterables, optional, stacked_lists
from autograph_lite.runtime.operators.loops.statements import for_stmt
from autograph_lite.runtime.operators.special_methods import converted, special_method
from autograph_lite.runtime.staging import resizing
from autograph_lite.runtime.staging.traced_index import element
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins
from autograph_lite.runtime.values.trees import Tree, staging_backend

_LONGEST_PLAIN = 64  # A longer list that is made from a buffer stays one.
_MOST_CHOSEN = 16


def _append(owner: object, item: object) -> None:
    converted(owner.append)(item)  # type: ignore[attr-defined]


def listed(source: Any) -> Any:
    """``list(source)``, where the number of items may be traced."""
    if isinstance(source, sequences.Sequence):
        return sequences.List(source._like(source.contents).contents)
    made: list[Any] = []
    if type(source) is Terms:
        each(
            source.source,
            lambda part: each_term(source.generate(part), lambda item: _append(made, item)),
            source.filters,
        )
        return made
    source = iterables.iterable(source)
    if not iterables.has_traced_length(source):
        return list(source)
    each_term(source, lambda item: _append(made, item))
    return made


def _sequence(kind: type) -> Callable[..., Any]:
    @takes_stand_ins
    def make(*arguments: Any, **keywords: Any) -> Any:
        if not arguments or (kind is tuple and type(arguments[0]) is tuple):
            return kind(*arguments, **keywords)
        made = listed(arguments[0])
        if type(made) is list:
            return kind(made, *arguments[1:], **keywords)
        limit = kind((), *arguments[1:], **keywords)
        if getattr(limit, "maxlen", None) is not None:
            return sequences.of(made.staged_backend, (), kind, limit.maxlen)._extended(made)
        return sequences.with_contents(made.contents, kind)

    return make


@takes_stand_ins
def _set(*arguments: Any) -> Any:
    members = symbolic.as_keys(listed(unordered(arguments[0]))) if len(arguments) == 1 else None
    if members is None or type(arguments[0]) in (set, frozenset, dict):
        return set(*arguments)
    backend = staging_backend(members)
    return sets.of(backend, members) if backend else set(members)


def _frozenset(*arguments: Any, **keywords: Any) -> Any:
    made: frozenset[Any] = frozenset(*arguments, **keywords)
    symbolic.refuse_as_keys(list(made))
    return made


def set_of(*members: object) -> Any:
    """A set's display."""
    return _set(list(members)) if tracing() else set(members)


def dict_of(*parts: object) -> Any:
    """A dict's display, from each key and its value in turn."""
    keys = symbolic.as_keys(list(parts[::2])) if tracing() else parts[::2]
    pairs = list(zip(keys, parts[1::2], strict=True))
    return _dict(pairs) if tracing() and staging_backend(keys) else dict(pairs)


@takes_stand_ins
def _dict(*arguments: Any, **keywords: Any) -> Any:
    source = arguments[0] if len(arguments) == 1 else {}
    made: Any
    if isinstance(source, mappings.Mapping):
        made = source.copy()
        made.staged_kind, made.default_factory = dict, None
    elif hasattr(source, "keys"):
        return dict(*arguments, **keywords)
    else:
        pairs = listed(source)
        keys = [pair[0] for pair in pairs if type(pair) in (tuple, list) and pair] if type(pairs) is list else pairs
        if not staging_backend(keys):
            symbolic.refuse_as_keys(keys)
            return dict(pairs, **keywords)
        made = {}

        def add(pair: object) -> None:
            key, value = iterables.unpacking(pair, (None, None))
            items(made)[key] = value

        for_each(pairs, add)
    converted(made.update)(**keywords)
    return made


@takes_stand_ins
def from_keys(keys: Any, value: object = None, /) -> Any:
    """`dict.fromkeys`"""
    made: dict[Any, Any] = {}
    if not staging_backend(keys := symbolic.as_keys(listed(keys))):
        return dict.fromkeys(keys, value)
    for_each(keys, lambda key: items(made).__setitem__(key, value))
    return made


def _dict_subclass(kind: type) -> Callable[..., Any]:
    before = int(kind is collections.defaultdict)  # The arguments that come before the entries.

    @takes_stand_ins
    def make(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) != before + 1:
            return kind(*arguments, **keywords)
        if not is_stand_in(made := _dict(arguments[-1], **keywords)):
            return kind(*arguments[:before], made)
        vars(made).update(staged_kind=kind, default_factory=arguments[0] if before else None)
        return made

    return make


@takes_stand_ins
def _counter(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) != 1 or arguments[0] is None or isinstance(arguments[0], dict):
        return collections.Counter(*arguments, **keywords)
    source = arguments[0]
    source = source if is_stand_in(source) or tracer_backend(source) else symbolic.as_keys(listed(source))
    if not (backend := staging_backend(source)):
        return collections.Counter(source, **keywords)
    made = resizing.stand_in_for(backend, collections.Counter())
    made.update(source, **keywords)
    return made


def ordering_backend(values: Iterable[object]) -> Backend | None:
    """The backend of a traced value that a `__lt__` of the user's can reach from one of these."""
    ordered = [leaf for leaf in Tree(list(values)).leaves() if special_method(leaf, "__lt__")]
    return staging_backend([array for array, _ in Heap([(ordered, "")]).arrays]) if ordered else None


@takes_stand_ins
def sorted_(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) != 1 or not keywords.keys() <= {"key", "reverse"}:
        return sorted(*arguments, **keywords)
    source, key, reverse = arguments[0], keywords.get("key"), keywords.get("reverse", False)
    made: Any
    if (backend := tracer_backend(source)) and type(backend.length(source)) is int and len(source):
        made = sequences.List(Buffer.of_rows(backend, source, len(source)))
    else:
        made = listed(unordered(source) if key is None else source)
    if type(made) is list:
        keys = made if key is None else list(map(converted(key), made))
        if len(made) < 2:
            return made
        if not (backend := staging_backend(keys, reverse) or ordering_backend(keys)):
            return [made[at] for at in sorted(range(len(made)), key=keys.__getitem__, reverse=reverse)]
        if len(made) <= _MOST_CHOSEN and any(map(stored_items.has_mutable_parts, made)):
            # Each is chosen from the objects themselves, so that a change to it reaches the one that it is.
            ranks = sequences.sorted_by(Buffer.of(backend, range(len(made))), Buffer.of(backend, keys), reverse)
            return [element(backend, made, ranks.get(at)) for at in range(len(made))]
        contents = sequences.sorted_by(Buffer.of(backend, made), Buffer.of(backend, keys), reverse)
    else:
        contents = made.sorted_contents(key, reverse)
    result = sequences.List(contents)
    return result.staged_result() if type(contents.length) is int and contents.length <= _LONGEST_PLAIN else result


FORMS: dict[Any, Callable[..., Any]] = {
    **{kind: _sequence(kind) for kind in (list, tuple, collections.deque)},
    set: _set,
    frozenset: _frozenset,
    dict: _dict,
    **{kind: _dict_subclass(kind) for kind in (collections.OrderedDict, collections.defaultdict)},
    collections.Counter: _counter,
    sorted: sorted_,
}

# The methods of ordinary containers that a traced first argument makes a stand-in's.
_SEARCHING: dict[type, str] = {
    list: "count insert pop remove",
    collections.deque: "count index insert remove rotate",
    dict: "move_to_end pop setdefault",
    set: "add discard remove",
}
_TAKING_ITEMS = frozenset(
    """
    difference difference_update extend extendleft intersection intersection_update isdisjoint issubset issuperset
    subtract symmetric_difference symmetric_difference_update union update
    """.split()
)
_READING = frozenset(
    "count difference index intersection isdisjoint issubset issuperset symmetric_difference union".split()
)


def method_form(owner: Any, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """What to call in place of `method`, which is one of a container that has a stand-in."""
    base = dict if isinstance(owner, dict) else type(owner)

    @takes_stand_ins
    def call(*arguments: Any, **keywords: Any) -> Any:
        if (current := resizing.current(owner)) is not owner:  # Evaluating the arguments has replaced it.
            return getattr(current, name)(*arguments, **keywords)
        if name == "sort" and not arguments:
            return _sort(owner, keywords)
        if name == "most_common" and staging_backend(list(owner.values()), arguments):
            return mappings.Mapping.most_common(owner, *arguments, **keywords)
        if name in _TAKING_ITEMS:
            arguments = tuple(each if _is_collection(each) else listed(each) for each in arguments)
        if base in (dict, set) and arguments:
            arguments = _with_sizes_as_keys(owner, base, name, arguments)
        backend, keys = _needs_stand_in(owner, base, name, arguments)
        if backend is None:
            return method(*arguments, **keywords)
        stand_in = (resizing.stand_in_for if name in _READING else resizing.widen)(backend, owner, keys)
        if stand_in is None:
            cause = f"{name}() would give this {type(owner).__name__} a traced size or traced keys"
            raise refusal(
                f"{cause}, but code that is not converted holds it, or its keys are not numbers", "Use a copy."
            )
        return getattr(stand_in, name)(*arguments, **keywords)

    return call


def _with_sizes_as_keys(owner: Any, base: type, name: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of a method that would find a symbolic size by its hash."""
    if name in _SEARCHING[base].split():
        return symbolic.as_changed_key(owner, arguments[0]), *arguments[1:]
    if name in _TAKING_ITEMS:
        keys: list[Any] = []
        for each in arguments:
            if type(each) in (list, tuple) and base is dict and type(owner) is not collections.Counter:
                keys += [pair[0] for pair in each if type(pair) in (tuple, list) and pair]
            elif issubclass(type(each), (list, tuple, set, frozenset, dict)):
                keys += each
        symbolic.refuse_as_keys(keys, owner)
    return arguments


def _is_collection(value: object) -> bool:
    return type(value) in (list, tuple, set, frozenset, str) or is_stand_in(value) or hasattr(value, "keys")


def _needs_stand_in(owner: Any, base: type, name: str, arguments: tuple[Any, ...]) -> tuple[Backend | None, Any]:
    """The backend, if the call needs a stand-in, and the keys that it may add."""
    first: Any = arguments[0] if arguments else None
    if base is set and name not in _READING and name != "copy" and (region := staged_region()) and region.is_old(owner):
        is_the_same = (name == "add" and not staging_backend(first) and first in owner) or not resizing.can_widen(owner)
        return None if is_the_same else region.backend, None
    if name in _TAKING_ITEMS:
        is_keyed = base is set or (base is dict and type(first) in (list, tuple))
        keys = (
            [pair[0] for pair in first]
            if is_keyed and base is dict and type(owner) is not collections.Counter
            else first
        )
        if isinstance(first, mappings.Named):
            return first.staged_backend, list(first._keys().values())
        return staging_backend(*arguments) if is_stand_in(first) else staging_backend(keys) if is_keyed else None, None
    if name in _SEARCHING[base].split():
        compares_items = name in ("count", "index", "remove") and base is not set
        return staging_backend(first, list(owner) if compares_items else None), [first]
    return None, None


def _sort(owner: list[Any], keywords: dict[str, Any]) -> None:
    result = sorted_(owner, **keywords)
    hooks.before_store(owner)
    owner[:] = result if type(result) is list else result.staged_result()
    if state.merged:
        merged_containers.verify(owner)


def collect(
    name: str, fill: Callable[[Any, Any], object], source: object, filters: bool = False, stacked: bool = False
) -> Any:
    """A comprehension. ``fill(add, items)`` runs it on some of the items of `source`.

    If it is `stacked`, it goes only where `stacked_lists.py` says.
    """
    made: Any = {"list": list, "set": set, "dict": dict}[name]()
    method = {"list": "append", "set": "add", "dict": "__setitem__"}[name]
    if not tracing():
        fill(getattr(made, method), iterables.iterable(source))
        return made

    def run(part: Any) -> None:
        def add(*given: object) -> None:
            if name == "dict":
                items(made)[given[0]] = given[1]
            elif name == "set":
                converted(made.add)(given[0])
            else:
                if isinstance(source, sequences.Sequence) and type(part) is tuple and given[0] is part[0]:
                    merged_containers.note_passed_on(given[0])
                hooks.before_store(made)
                made.append(stacked_lists.item_for(made, given[0]) if stacked else given[0])

        fill(add, part)

    each(iterables.in_any_order(source) if name == "set" else source, run, filters)
    return made


def each(source: object, run: Callable[[Any], object], filters: bool = False) -> None:
    """One `for` clause. A loop is staged where it must be, where it `filters` a traced array, or where it is long."""
    source = iterables.iterable(source)
    if tracing() and (iterables.has_traced_length(source) or (filters and iterables.may_be_traced(source))):
        for_stmt(source, lambda item: run((item,)))
    elif not (tracing() and optional.run_as_graph(source, lambda item: run((item,)))):
        run(source)


def provided(test: object, run: Callable[[], object]) -> None:
    """One `if` clause."""
    if_stmt(test, lambda: (run(), None)[1], None)
