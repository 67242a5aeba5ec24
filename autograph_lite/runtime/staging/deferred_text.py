"""Text that shows traced values. Each value is a token in the string until the graph runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, mapped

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
        self = super().__new__(cls, _token(tree, str))
        self._tree = tree
        return self

    def __repr__(self) -> str:
        return _token(self._tree, repr)

    def __format__(self, spec: str) -> str:
        return _token(self._tree, lambda value: format(value, spec))

    def __rmod__(self, template: str) -> str:
        return _token(self._tree, lambda value: template % value, _without_values(template))


def _without_values(template: str) -> str:
    return re.sub(r"%[^%a-zA-Z]*[a-zA-Z]", "<traced>", template)


def _token(tree: Tree, render: Callable[[Any], str], placeholder: str = "<traced>") -> str:
    number = next(_numbers)
    state.deferred[number] = tree, render, placeholder
    return f"<traced value {number}>"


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

    def _add(self, tree: Tree, render: Callable[[Any], str], placeholder: str) -> None:
        start = len(self.values)
        traced = [leaf for leaf in tree.leaves() if tracer_backend(leaf)]
        self.values += traced
        # The graph keeps this message, so it must not keep the traced values.
        has_stand_ins = bool(state.stand_ins)
        are_numbers = [bool(facts.python_types(leaf)) for leaf in traced]
        skeleton = Tree(tree.rebuilt(_HOLE if tracer_backend(leaf) else leaf for leaf in tree.leaves()))

        def show(values: Sequence[Any]) -> str:
            known = (v.item() if number else v for v, number in zip(values[start:], are_numbers, strict=False))
            value = skeleton.rebuilt(next(known) if leaf is _HOLE else leaf for leaf in skeleton.leaves())
            return render(_made(value) if has_stand_ins else value)

        self._parts.append((show, placeholder))

    def renderer(self) -> Callable[[Sequence[Any] | None], str]:
        parts = self._parts

        def render(values: Sequence[Any] | None) -> str:
            return "".join(p if isinstance(p, str) else p[1] if values is None else p[0](values) for p in parts)

        return render


_HOLE = object()
