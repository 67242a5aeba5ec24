"""Text that shows traced values. Each value is a token in the string until the graph runs."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from types import MethodWrapperType
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.facts import python_types
from autograph_lite.runtime.values.stand_ins import StandIn, is_stand_in
from autograph_lite.runtime.values.trees import Tree, mapped, staging_backend

_TOKEN = re.compile(r"<traced value (\d+)>")
_numbers = itertools.count()


class Shown(NamedTuple):
    """A stand-in as an ordinary tree. Once `parts` are concrete, ``make(*parts)`` is the value that it stands for."""

    make: Callable[..., Any]
    parts: tuple[Any, ...]


def _without_stand_ins(value: object) -> Any:
    return mapped(value, is_stand_in, lambda each: _without_stand_ins(each.staged_shown()))


def _made(value: object) -> Any:
    return mapped(value, lambda each: type(each) is Shown, lambda each: each.make(*map(_made, each.parts)))


class Deferred(str):
    """Stands for a value with traced parts. However it is formatted, the result is a token."""

    _tree: Tree

    def __new__(cls, value: object) -> Deferred:
        tree = Tree(_without_stand_ins(value) if state.stand_ins else value)
        self = super().__new__(cls, _token(tree, _Format(str, "")))
        self._tree = tree
        return self

    def __repr__(self) -> str:
        return _Tokens(_token(self._tree, _Format(repr, "")))

    def __str__(self) -> str:
        return _Tokens(super().__str__())

    def __format__(self, spec: str) -> str:
        return _token(self._tree, _Format(format, spec))

    def __rmod__(self, template: str) -> str:
        return _token(self._tree, _Format(operator.mod, template))


class _Format(NamedTuple):
    function: Callable[..., str]
    spec: str

    def render(self, value: object) -> str:
        if self.function is operator.mod:
            return self.spec % value
        return format(value, self.spec) if self.function is format else self.function(value)

    def placeholder(self) -> str:
        return re.sub(r"%[^%a-zA-Z]*[a-zA-Z]", "<traced>", self.spec) if self.function is operator.mod else "<traced>"


def _token(tree: Tree, how: _Format) -> str:
    number = next(_numbers)
    state.deferred[number] = tree, how
    return f"<traced value {number}>"


class Text(StandIn):
    """A string that shows traced values. It can be joined with others, printed, logged and raised."""

    staged_description = "A string that shows a traced value has no digits until the graph runs, and it"
    staged_remedy = "Print, log or raise it, or return the value and format it outside."

    def __init__(self, backend: Backend, pieces: tuple[str | _Format, ...], values: Sequence[object]) -> None:
        self.staged_backend, self._pieces, self._values = backend, pieces, tuple(values)

    def staged_node(self) -> Node:
        backend, pieces = self.staged_backend, self._pieces
        return Node(list(self._values), (Text, pieces), lambda values: Text(backend, pieces, values))

    def staged_family(self) -> Any:
        return Text, self._pieces

    def staged_type(self) -> type:
        return str

    def staged_truth(self) -> Any:
        return any(type(piece) is str and piece for piece in self._pieces) or super().staged_truth()

    def staged_shown(self) -> Shown:
        pieces = self._pieces

        def make(*values: object) -> str:
            remaining = iter(values)
            return "".join(piece if isinstance(piece, str) else piece.render(next(remaining)) for piece in pieces)

        return Shown(make, self._values)

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if isinstance(getattr(function, "__self__", None), BaseException) and type(function) is MethodWrapperType:
            return function(*arguments, **keywords)  # As in `super().__init__(message)`, which only stores it.
        is_join = type(getattr(function, "__self__", None)) is str and function.__name__ == "join"
        if is_join and len(arguments) == 1 and type(arguments[0]) in (list, tuple):
            if all(type(part) in (str, Text) for part in arguments[0]):
                return formatted(function(map(tokens, arguments[0])))
        return NotImplemented

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        is_joined = symbol == "+" and {type(left), type(right)} <= {str, Text}
        return formatted(tokens(left) + tokens(right)) if is_joined else NotImplemented

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        is_with_none = symbol in ("==", "!=") and (left is None or right is None)
        return symbol == "!=" if is_with_none else NotImplemented

    def matches(self, keys: Iterable[object]) -> dict[str, Any] | None:
        """Whether it equals each of the keys that it can, if it shows one integer, as ``f"expert_{i}"`` does."""
        backend, (value, *others) = self.staged_backend, self._values
        (how,) = [piece for piece in self._pieces if not isinstance(piece, str)][:1]
        if (
            others
            or not backend.is_traced(value)
            or backend.type_of(value).kind != "int"
            or backend.type_of(value).shape
        ):
            return None
        if how.function is not format and how.function is not operator.mod and not python_types(value):
            return None  # It is shown as `tensor(3)`.
        strings, show = [key for key in keys if type(key) is str], self.staged_shown().make
        numbers = {(key, int(digits)) for key in strings for digits in re.findall(r"(?=(-?\d{1,9}))", key)}
        return {key: backend.apply("equal", value, n) for key, n in sorted(numbers) if show(n) == key} or None

    def __radd__(self, left: object) -> Any:
        return self.staged_binary(left, "+", self, False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(name)
        raise self.staged_refusal(f"is asked for {name}()")


def tokens(text: Any) -> str:
    """A string in which each traced value is a token."""
    if type(text) is not Text:
        return str.__str__(str(shown(text)))
    values = iter(text._values)
    return "".join(piece if isinstance(piece, str) else _token(Tree(next(values)), piece) for piece in text._pieces)


def formatted(text: Any) -> Any:
    """The string that the program gets in place of one that may have tokens."""
    if not state.deferred or type(text) not in (str, _Tokens) or len(parts := _TOKEN.split(text)) == 1:
        return text
    found = [state.deferred[int(number)] for number in parts[1::2]]
    parts[1::2] = [how for _, how in found]
    values = [_copied(tree) for tree, _ in found]
    backend = staging_backend(values)
    assert backend
    return Text(backend, tuple(parts), values)


def _copied(tree: Tree) -> Any:
    return tree.node.rebuild(list(map(_copied, tree.children))) if tree.node else tree.value


def shown(value: object) -> Any:
    """A value that is about to be formatted."""
    if type(value) is Text:
        return _Tokens(tokens(value))
    return Deferred(value) if type(value) is not str and tracing() and staging_backend(value) else value


class _Tokens(str):
    """Padding it would count the characters of its tokens."""

    def __format__(self, spec: str) -> str:
        return format(Deferred(formatted(str(self))), spec) if spec else str(self)

    def __rmod__(self, template: str) -> str:
        return template % Deferred(formatted(str(self)))


class Message:
    """A string with tokens, as a function of the traced `values` in it."""

    def __init__(self, text: str) -> None:
        self.values: list[Any] = []
        self._parts: list[Any] = []
        for index, part in enumerate(_TOKEN.split(text)):
            if index % 2 and int(part) in state.deferred:
                self._add(*state.deferred[int(part)])
            else:
                self._parts.append("<traced>" if index % 2 else part)

    def _add(self, tree: Tree, how: _Format) -> None:
        start = len(self.values)
        traced = [leaf for leaf in tree.leaves() if tracer_backend(leaf)]
        self.values += traced
        # The graph keeps this message, so it must not keep the traced values.
        are_numbers = [bool(facts.python_types(leaf)) for leaf in traced]
        skeleton = Tree(tree.rebuilt(_HOLE if tracer_backend(leaf) else leaf for leaf in tree.leaves()))

        def show(values: Sequence[Any]) -> str:
            known = (v.item() if number else v for v, number in zip(values[start:], are_numbers, strict=False))
            value = skeleton.rebuilt(next(known) if leaf is _HOLE else leaf for leaf in skeleton.leaves())
            return how.render(_made(value))

        self._parts.append((show, how.placeholder()))

    def renderer(self) -> Callable[[Sequence[Any] | None], str]:
        parts = self._parts

        def render(values: Sequence[Any] | None) -> str:
            return "".join(p if isinstance(p, str) else p[1] if values is None else p[0](values) for p in parts)

        return render


_HOLE = object()
