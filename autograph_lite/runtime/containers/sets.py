"""The stand-in for a set whose members depend on traced values."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.containers import mappings
from autograph_lite.runtime.containers.buffers import Buffer, form_of_list
from autograph_lite.runtime.containers.growing import Buffered, Items, for_each
from autograph_lite.runtime.heap import hooks
from autograph_lite.runtime.operators.branches import all_of, if_stmt, not_, python_bool
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.loops.iterables import in_any_order
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.forms import Constant, Form, Record
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.trees import Tree

_METHODS = {"|": "update", "&": "intersection_update", "-": "difference_update", "^": "symmetric_difference_update"}


class Set(Buffered):
    staged_kind = set
    # Whether its buffer has Python's order, as it does while members have only been removed from an ordinary set.
    is_ordered: Any = False

    def __init__(self, contents: Buffer) -> None:
        self.staged_backend, self.contents = contents.backend, contents

    def staged_node(self) -> Node:
        return Node([self.contents], Set, lambda parts: Set(parts[0]), [""])

    def staged_parts(self, other: Tree) -> list[Tree]:
        return [Tree(list(other.value))]

    def staged_family(self) -> Any:
        return Set

    def staged_takes_over(self, original: Any) -> None:
        self.is_ordered = True

    def _forget_order(self) -> None:
        if self.is_ordered is not False:
            hooks.before_store(self, "is_ordered")
            self.is_ordered = False

    def staged_iter(self) -> Any:
        return Items(self) if self.is_ordered is True else self.pop()

    def pop(self) -> Any:
        raise refusal(
            "A set of traced members is iterated over or popped, but Python's order follows from their hashes and "
            "its history",
            "Iterate over sorted() of it, or keep the members as the keys of a dict.",
        )

    def staged_unordered(self) -> Items:
        return Items(self)

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.copy() if function is copy.copy and arguments[0] is self else NotImplemented

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        if symbol not in _METHODS or not all(type(side) in (set, frozenset, Set) for side in (left, right)):
            return NotImplemented
        result = left if in_place and left is self else of(self.staged_backend, left)
        getattr(result, _METHODS[symbol])(right)
        return result

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        if symbol == "in":
            return python_bool(self._keyed(left, lambda each: self._find(each)[0])) if right is self else NotImplemented
        if symbol == "is":
            return NotImplemented
        if not all(type(side) in (set, frozenset, Set) for side in (left, right)):
            return symbol == "!=" if symbol in ("==", "!=") and (left is None or right is None) else NotImplemented
        if symbol == "!=":
            return not_(compare(left, "==", right))
        part, whole = (right, left) if symbol.startswith(">") else (left, right)
        sizes = compare(converted(len)(left), symbol, converted(len)(right))
        return python_bool(all_of(sizes, lambda: not_(of(self.staged_backend, part).difference(whole))))

    def _keyed(self, member: object, use: Callable[[Any], Any]) -> Any:
        return mappings.keyed(self.staged_backend, member, use)

    def _find(self, member: object) -> tuple[Any, Any]:
        return mappings.find_key(self.contents, member)

    def add(self, member: object) -> None:
        self._forget_order()
        self._keyed(member, lambda each: self._store(mappings.with_entry(self, *self._find(each), each)[0]))

    def discard(self, member: object) -> None:
        def take_out(each: object) -> None:
            found, position = self._find(each)
            if_stmt(found, lambda: self._store(self.contents.without(position)), None)

        self._keyed(member, take_out)

    def remove(self, member: object) -> None:
        self._fail_if(compare(member, "not in", self), KeyError(member))
        self.discard(member)

    def clear(self) -> None:
        self._store(self.contents.emptied())

    def copy(self) -> Set:
        return Set(self.contents)

    def _each(self, sources: tuple[object, ...], use: Callable[[Any], object]) -> None:
        for source in sources:
            for_each(in_any_order(self.copy() if source is self else source), use)

    def update(self, *sources: object) -> None:
        self._each(sources, lambda member: self.add(member))

    def difference_update(self, *sources: object) -> None:
        self._forget_order()  # Python may rebuild its table.
        self._each(sources, lambda member: self.discard(member))

    def intersection_update(self, *sources: object) -> None:
        for source in sources:
            self.difference_update(self.difference(source))

    def symmetric_difference_update(self, source: object) -> None:
        others = of(self.staged_backend, source).difference(self)
        self.difference_update(source)
        self.update(others)

    def _after(self, method: str, sources: tuple[object, ...]) -> Set:
        result = self.copy()
        getattr(result, method)(*sources)
        return result

    def union(self, *sources: object) -> Set:
        return self._after("update", sources)

    def difference(self, *sources: object) -> Set:
        return self._after("difference_update", sources)

    def intersection(self, *sources: object) -> Set:
        return self._after("intersection_update", sources)

    def symmetric_difference(self, source: object) -> Set:
        return self._after("symmetric_difference_update", (source,))

    def issubset(self, source: object) -> Any:
        return not_(self.difference(source))

    def issuperset(self, source: object) -> Any:
        return of(self.staged_backend, source).issubset(self)

    def isdisjoint(self, source: object) -> Any:
        return not_(self.intersection(source))


def of(backend: Backend, source: object) -> Set:
    if type(source) is Set:
        return source.copy()
    if type(source) in (set, frozenset):
        return stand_in_for(backend, source, None)
    made = Set(Buffer.of(backend, []))
    made.update(source)
    return made


def stand_in_for(backend: Backend, members: Any, like: object) -> Set:
    return Set(Buffer.of(backend, list(members)))


def join_sets(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    """A set of traced members and an ordinary one, which only a variable that is rebound can give."""
    for ours, other in (a, b), (b, a):
        if isinstance(ours, Record) and type(ours.example.value) is Set and isinstance(other, Constant):
            if type(other.tree.value) is set:
                listed = forms.opened(backend, Constant(Tree(list(other.tree.value))), place.label)
                assert isinstance(listed, Record)
                contents = join(backend, ours.fields[0], form_of_list(backend, listed, place.label), place)
                return Record(ours.example, (contents,))
    return None
