"""The stand-in for a list, a deque or a tuple of a traced length."""

from __future__ import annotations

import collections
import copy
import functools
import operator
from collections.abc import Callable
from types import MethodDescriptorType
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.containers import buffers, ordering, stored_items
from autograph_lite.runtime.containers.buffers import Buffer
from autograph_lite.runtime.containers.growing import Buffered, Items, for_each
from autograph_lite.runtime.containers.layouts import is_plain
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.operators import capacities, integers
from autograph_lite.runtime.operators.arithmetic import as_integer, binary
from autograph_lite.runtime.operators.branches import all_of, if_exp, if_stmt, not_, python_bool, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.loops.iterables import range_
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import dtypes, facts
from autograph_lite.runtime.values.forms import Array, Form, Record, Unset
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.trees import Tree

deque = collections.deque
_CONVERSIONS = ("array", "asarray", "as_tensor", "tensor")
_JOINS = ("cat", "concat", "concatenate", "stack", "vstack")


class Sequence(Buffered):
    """A tuple. Its subclasses add the changes."""

    staged_kind: type = tuple
    staged_is_mutable = False
    maxlen: int | None = None

    def __init__(self, contents: Buffer, maxlen: int | None = None) -> None:
        self.staged_backend, self.contents = contents.backend, contents
        if maxlen is not None:
            self.maxlen = maxlen

    def _like(self, contents: Buffer) -> Any:
        if contents.layout.has_mutable_items():
            merged_containers.note_copied()
        return type(self)(contents, self.maxlen)

    def staged_node(self) -> Node:
        kind, maxlen = type(self), self.maxlen
        return Node([self.contents], (kind, maxlen), lambda parts: kind(parts[0], maxlen), [""])

    def staged_parts(self, other: Tree) -> list[Tree]:
        items = copy.copy(other)  # A merge gives one result for the same values, and the buffer is not the list.
        items.value = items.contents = list(other.value)
        return [items]

    def staged_family(self) -> Any:
        return self.staged_kind, self.maxlen

    def staged_shown(self) -> Shown:
        kind, limit = self.staged_kind, (self.maxlen,) * (self.maxlen is not None)
        return Shown(lambda items: kind(items, *limit), (self.contents,))

    def _plain(self, length: int) -> Any:
        contents, backend = self.contents, self.staged_backend
        if length and isinstance(contents.layout.item, Array) and is_plain(contents.layout.item):
            column = backend.get_item(contents.in_order()[0], slice(length))
            found = [contents.layout.unpack([row]) for row in backend.apply("unstack", column)]
        else:
            found = list(map(contents.get, range(length)))
        return self.staged_kind(found, *(self.maxlen,) * (self.maxlen is not None))

    def staged_iter(self) -> Items:
        return Items(self)

    def staged_unpacked(self, targets: tuple[Any, ...]) -> Any:
        length, count = self.staged_len(), len(targets) - (... in targets)
        self._fail_if(compare(length, "<", count), ValueError(f"not enough values to unpack (expected {count})"))
        if ... in targets:
            return self
        self._fail_if(compare(length, ">", count), ValueError(f"too many values to unpack (expected {count})"))
        return [self.contents.get(at, self._write_back(at)) for at in range(count)]

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if arguments and arguments[0] is self:
            if function is reversed:
                return Items(self, backwards=True)
            if type(function) is MethodDescriptorType and function.__objclass__ is self.staged_kind:
                return getattr(self, function.__name__)(*arguments[1:], **keywords)
            if function is copy.copy:
                return self._like(self.contents)
            if (array := self._as_array(function, arguments[1:], keywords)) is not None:
                return array
        return super().staged_call(function, arguments, keywords)

    def _as_array(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """What a framework's `array`, `stack`, `concatenate` or the like gives. Else None."""
        backend, name, item = self.staged_backend, getattr(function, "__name__", ""), self.contents.layout.item
        if name not in (*_CONVERSIONS, *_JOINS) or not isinstance(item, Array):
            return None
        if str(getattr(function, "__module__", "")).partition(".")[0] != backend.framework:
            return None
        rows, count, shape = backend.apply("copy", self.contents.in_order()[0]), self.staged_len(), item.type.shape
        if name in _CONVERSIONS:
            array = capacities.first_rows(backend, rows, count)
            if item.type.weak and item.type.kind == "float" and not backend.immutable_arrays:
                # The buffer is as wide as Python's floats, and the framework's default may not be.
                keywords = {**keywords, "dtype": function(0.0, *arguments, **keywords).dtype}
            return converted(function)(array, *arguments, **keywords) if arguments or keywords else array
        if (*arguments, *keywords.values()) not in ((), (0,)) or (name != "stack" and not shape):
            return None
        self._fail_if_empty(ValueError(f"need at least one array to {'stack' if name == 'stack' else 'concatenate'}"))
        if name != "stack" and (name != "vstack" or shape[1:]):
            rows, count = backend.apply("reshape", rows, (-1, *shape[1:])), binary(count, "*", shape[0])
        return capacities.first_rows(backend, rows, count)

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        if symbol == "*" and _is_count(count := right if left is self else left):
            repeated = self._repeated(count)
            if in_place and left is self and self.staged_is_mutable:
                self._store(repeated.contents)
                return self
            return repeated
        if symbol != "+" or not all(_kind_of(side) is self.staged_kind for side in (left, right)):
            if symbol == "+" and in_place and left is self and self.staged_is_mutable:
                return self._extended(right)
            return self.staged_split(lambda plain: binary(*(plain if s is self else s for s in (left, symbol, right))))
        if left is self:
            return (self if in_place and self.staged_is_mutable else self._like(self.contents))._extended(right)
        return of(self.staged_backend, left, self.staged_kind, self.maxlen)._extended(right)

    def _repeated(self, count: Any) -> Any:
        backend, contents = self.staged_backend, self.contents
        if contents.layout.has_mutable_items():
            merged_containers.note_stored_twice()
        if self.maxlen is not None:
            raise self.staged_refusal("has a maxlen, and is repeated")
        length = capacities.not_negative(binary(contents.length, "*", converted(max)(converted(int)(count), 0)))
        places = backend.apply("arange", capacities.room(backend, length, 1, self._what))
        return self._like(contents.taken(places % backend.apply("maximum", contents.length, 1), length))

    def _extended(self, source: object) -> Sequence:
        if isinstance(source, Sequence) and self.maxlen is None:
            if source.contents.layout.has_mutable_items():
                merged_containers.note_stored_twice()
            self._store(self.contents.followed_by(source.contents, self._what), rearranges=False)
        else:
            for_each(self._like(self.contents) if source is self else source, lambda item: self._add(item))
        return self

    def _add(self, item: object) -> None:
        contents, limit = self.contents, self.maxlen
        if limit is not None and capacities.span(contents.length).high >= limit:
            if not limit:
                return
            is_full = as_integer(compare(contents.length, "==", limit))
            grown = contents.grown(1, self._what, limit).turned(is_full)
            self._store(grown.put(grown.length - 1, item))
        else:
            self._store(contents.grown(1, self._what).put(contents.length, item), rearranges=False)
            stored_items.placed(item, self._write_back(contents.length))

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        if symbol == "in":
            return python_bool(self._find(left)[0]) if right is self else NotImplemented
        if symbol == "is":
            return NotImplemented
        if symbol not in ("==", "!="):
            if _kind_of(left) is _kind_of(right):
                return python_bool(_ordered(self.staged_backend, left, symbol, right))
            return self.staged_split(lambda plain: compare(*(plain if s is self else s for s in (left, symbol, right))))
        other = right if left is self else left
        if _kind_of(other) is None:
            return NotImplemented
        same = _kind_of(other) is self.staged_kind and self._equals(other)
        return python_bool(same) if symbol == "==" else not_(same)

    def _equals(self, other: Any) -> Any:
        def items_are_equal() -> Any:
            theirs = other if isinstance(other, Sequence) else of(self.staged_backend, other)
            return not_(_first_difference(self.contents, theirs.contents)[0])

        return all_of(compare(self.staged_len(), "==", converted(len)(other)), items_are_equal)

    def mapped(self, function: Callable[[Any], Any]) -> List:
        """A list of ``function(position)`` for each of its positions."""
        results: List = of(self.staged_backend, ())
        for_each(range_(self.staged_len()), lambda position: results.append(function(position)))
        return results

    def _matches(self, item: object) -> Any:
        if (matches := self.contents.equal_to(item)) is not None:
            return matches
        tests = self.mapped(lambda at: python_bool(truth(compare(item, "in", (self.contents.get(at),)))))
        return tests.contents.equal_to(True)

    def _find(self, item: object) -> tuple[Any, Any]:
        """Whether it holds the item, and the first position at which it does."""
        matches = None if isinstance(self.contents.layout.item, Unset) else self._matches(item)
        return (False, 0) if matches is None else ordering.first_true(self.staged_backend, matches)

    def _position(self, index: Any, error: Exception) -> Any:
        backend, length = self.staged_backend, self.staged_len()
        index = _integer(backend, index, self.staged_kind)
        known, least = facts.facts_of(index).span or dtypes.integer_limits(backend), capacities.span(length).low
        if not Interval(-least, least - 1).covers(known):
            outside = [index >= length] * (known.high >= 0) + [index < -length] * (known.low < 0)
            self._fail_if(outside[0] | outside[-1] if len(outside) > 1 else outside[0], error)
        if isinstance(self.contents.layout.item, Unset):
            raise error
        return (
            index
            if known.low >= 0
            else index + length
            if known.high < 0
            else backend.apply("where", index < 0, index + length, index)
        )

    def __getitem__(self, index: Any) -> Any:
        if (result := by_stand_in(operator.getitem, self, index)) is not NotImplemented:
            return result
        if type(index) is not slice:
            position = self._position(index, IndexError(f"{self.staged_kind.__name__} index out of range"))
            return self.contents.get(position, self._write_back(position))
        if self.staged_kind is deque:
            raise TypeError("sequence index must be integer, not 'slice'")
        backend = self.staged_backend
        start, step, length = capacities.slice_of(backend, index, self.staged_len())
        size = max(min(self.contents.layout.capacity, capacities.span(length).high), 1)
        return self._like(self.contents.taken(start + step * backend.apply("arange", size), length))

    def index(self, item: object, start: Any = None, stop: Any = None) -> Any:
        if start is not None:
            first = capacities.slice_of(self.staged_backend, slice(start, stop), self.staged_len())[0]
            return binary(Sequence(self.contents)[start:stop].index(item), "+", first)
        found, position = self._find(item)
        self._fail_if(not_(found), ValueError(f"the value is not in the {self.staged_kind.__name__}"))
        return position

    def count(self, item: object) -> Any:
        matches = None if isinstance(self.contents.layout.item, Unset) else self._matches(item)
        if matches is None:
            return 0
        backend = self.staged_backend
        total = backend.apply("sum", backend.apply("where", matches, 1, 0), 0)
        return capacities.as_size(backend, total, Interval(0, capacities.span(self.staged_len()).high))

    def sorted_contents(self, key: Any, reverse: object) -> Buffer:
        keys = self if key is None else self.mapped(lambda at: converted(key)(self.contents.get(at)))
        return sorted_by(self.contents, keys.contents, reverse)


class _Mutable(Sequence):
    staged_is_mutable = True

    def __setitem__(self, index: Any, item: object) -> None:
        if by_stand_in(operator.setitem, self, index, item) is not NotImplemented:
            return
        if type(index) is slice:
            head, tail = self._around(index)
            self._store(head._extended(item)._extended(tail).contents)
        else:
            position = self._position(index, IndexError(f"{self.staged_kind.__name__} assignment index out of range"))
            self._store(self.contents.put(position, item))

    def _around(self, index: slice) -> tuple[Sequence, Sequence]:
        """The items before a slice, and those after it."""
        start, step, length = capacities.slice_of(self.staged_backend, index, self.staged_len())
        if step != 1:
            raise self.staged_refusal("is changed through a slice that has a step")
        return self[:start], self[start + length :]

    def __delitem__(self, index: Any) -> None:
        if type(index) is slice:
            self[index] = ()
        elif by_stand_in(operator.delitem, self, index) is NotImplemented:
            self._pop(index)

    def _pop(self, index: Any) -> Any:
        name = self.staged_kind.__name__
        is_end = type(index) is int and index in (0, -1)
        position = self._position(index, IndexError(f"pop from empty {name}" if is_end else "pop index out of range"))
        contents = self.contents
        item = contents.get(position, merged_containers.is_removed)
        self._store(
            contents.without(position) if not is_end else contents.shrunk() if index else contents.turned(1).shrunk()
        )
        return item

    def append(self, item: object) -> None:
        self._add(item)

    def extend(self, source: object) -> None:
        self._extended(source)

    def insert(self, index: Any, item: object) -> None:
        if self.maxlen is not None:
            self._fail_if(
                compare(self.staged_len(), "==", self.maxlen), IndexError("deque already at its maximum size")
            )
        index = _integer(self.staged_backend, index, self.staged_kind)
        position = capacities.slice_of(self.staged_backend, slice(index, None), self.staged_len())[0]
        self._store(self.contents.inserted(position, item, self._what))

    def remove(self, item: object) -> None:
        self._store(self.contents.without(self.index(item)))

    def clear(self) -> None:
        self._store(self.contents.emptied())

    def copy(self) -> Any:
        return self._like(self.contents)

    def reverse(self) -> None:
        contents = self.contents
        self._store(contents.taken(contents.length - 1 - contents.positions(), contents.length))


class List(_Mutable):
    staged_kind = list

    def pop(self, index: Any = -1) -> Any:
        return self._pop(index)

    def sort(self, *, key: Any = None, reverse: object = False) -> None:
        self._store(self.sorted_contents(key, reverse))


class Deque(_Mutable):
    staged_kind = deque

    def pop(self) -> Any:
        return self._pop(-1)

    def popleft(self) -> Any:
        return self._pop(0)

    def appendleft(self, item: object) -> None:
        if self.maxlen != 0:
            self._store(self.contents.grown(1, self._what, self.maxlen).turned(-1).put(0, item))

    def extendleft(self, source: object) -> None:
        for_each(self.copy() if source is self else source, lambda item: self.appendleft(item))

    def rotate(self, steps: Any = 1) -> None:
        def turn() -> None:
            contents = self.contents
            self._store(contents.taken((contents.positions() - steps) % contents.length, contents.length))

        if_stmt(self.staged_len(), turn, None)


_CLASSES: dict[type, Any] = {tuple: Sequence, list: List, deque: Deque}


def _kind_of(value: object) -> type | None:
    return value.staged_type() if hasattr(type(value), "staged_type") else type(value)  # type: ignore[attr-defined]


def _first_difference(a: Buffer, b: Buffer) -> tuple[Any, Any]:
    """Whether they have unequal items at some position, and the first such."""
    if isinstance(a.layout.item, Unset) or isinstance(b.layout.item, Unset):
        return False, 0
    if (differences := a.differences(b)) is not None:
        return ordering.first_true(a.backend, differences)

    def differ(at: Any) -> Any:
        return python_bool(all_of(at < b.length, lambda: compare(a.get(at), "!=", b.get(at))))

    return Sequence(a).mapped(differ)._find(True)


def _ordered(backend: Backend, left: Any, symbol: str, right: Any) -> Any:
    """The first items that differ decide, and else the lengths do."""
    a, b = (side.contents if isinstance(side, Sequence) else Buffer.of(backend, list(side)) for side in (left, right))
    found, first = _first_difference(a, b)
    by_lengths = compare(a.length, symbol, b.length)
    return if_exp(found, lambda: truth(compare(a.get(first), symbol, b.get(first))), lambda: by_lengths)


def sorted_by(items: Buffer, keys: Buffer, reverse: object) -> Buffer:
    by = functools.partial(ordering.sorted_by, items, keys)
    result: Buffer = if_exp(reverse, lambda: by(True), lambda: by(False))
    return result


def _is_count(value: object) -> bool:
    backend = tracer_backend(value)
    return (of := backend.type_of(value)).kind in ("int", "bool") and not of.shape if backend else type(value) is int


def _integer(backend: Backend, index: Any, kind: type) -> Any:
    if not backend.is_traced(index):
        return operator.index(index)
    of = backend.type_of(index := integers.as_position(backend, index))
    if of.shape or of.kind not in ("int", "bool"):
        raise TypeError(f"{kind.__name__} indices must be integers or slices, not {dtypes.describe_type(of)}")
    if of.kind == "bool":
        return capacities.as_size(backend, backend.apply("where", index, 1, 0), Interval(0, 1))
    return index


def of(backend: Backend, items: Any, kind: type = list, maxlen: int | None = None) -> Any:
    return with_contents(Buffer.of(backend, list(items)), kind, maxlen)


def with_contents(contents: Buffer, kind: type, maxlen: int | None = None) -> Any:
    return _CLASSES[kind](contents, maxlen)


def stand_in_for(backend: Backend, container: Any, like: object) -> Sequence:
    contents = Buffer.of(backend, list(container), container)
    stand_in: Sequence = with_contents(contents, type(container), getattr(container, "maxlen", None))
    return stand_in


def join_sequences(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    """Two lists of different lengths. Ordinary tuples of different lengths are alternatives instead."""
    if not (isinstance(a, Record) and isinstance(b, Record)):
        return None
    values = a.example.value, b.example.value
    families = [
        (_kind_of(value), getattr(value, "maxlen", None)) if _kind_of(value) in _CLASSES else None for value in values
    ]
    if not families[0] or families[0] != families[1] or all(type(value) is tuple for value in values):
        return None
    first, second = (
        side.fields[0] if isinstance(side.example.value, Sequence) else buffers.form_of_list(backend, side, place.label)
        for side in (a, b)
    )
    contents = join(backend, first, second, place)
    assert isinstance(contents, Record) and families[0][0]
    return Record(Tree(with_contents(contents.example.value, families[0][0], families[0][1])), (contents,))
