"""Generated code, written as the Python that it will be."""

from __future__ import annotations

import functools
from typing import Any

import gast

from autograph_lite.syntax.nodes import CHILD_FIELDS, Node, place
from autograph_lite.syntax.parsing import parse, to_gast

_LOAD = gast.Load()


def statements(template: str, anchor: Node, /, **parts: Any) -> list[Node]:
    """The statements of `template`, placed on the line of `anchor`.

    Each name in `parts` is replaced: by another name if its part is a string, by an expression if it is a node,
    and by several statements or elements if it is a list. Parts are not copied.
    """
    filled: list[Node] = _fill(_parse(template), anchor, parts)
    return filled


def expression(template: str, anchor: Node, /, **parts: Any) -> Node:
    """The same as `statements`, for a template that is one expression."""
    return _fill(_parse(template)[0].value, anchor, parts)


def name(identifier: str, anchor: Node) -> Node:
    return place(gast.Name(identifier, _LOAD, None, None), anchor)


def constant(value: Any, anchor: Node) -> Node:
    """A literal, or a tuple of literals."""
    if isinstance(value, tuple):
        return place(gast.Tuple([constant(item, anchor) for item in value], _LOAD), anchor)
    return place(gast.Constant(value, None), anchor)


def thunk(body: Node) -> Node:
    """``lambda: body``"""
    return place(gast.Lambda(gast.arguments([], [], None, [], [], None, []), body), body)


def method_call(owner: str, method: str, anchor: Node, /, *arguments: Node, **keywords: Node) -> Node:
    """``owner.method(*arguments, **keywords)``"""
    function = place(gast.Attribute(name(owner, anchor), method, _LOAD), anchor)
    named = [place(gast.keyword(key, value), anchor) for key, value in keywords.items()]
    return place(gast.Call(function, list(arguments), named), anchor)


@functools.lru_cache(maxsize=512)
def _parse(template: str) -> list[Node]:
    import textwrap

    body: list[Node] = to_gast(parse(textwrap.dedent(template), "<template>"), "<template>").body
    return body


def _fill(node: Any, anchor: Node, parts: dict[str, Any]) -> Any:
    if type(node) is list:
        filled = []
        for item in node:
            result = _fill(item, anchor, parts)
            filled += result if type(result) is list else [result]
        return filled
    if isinstance(node, str):
        return parts[node] if isinstance(parts.get(node), str) else node
    if not isinstance(node, gast.AST):
        return node
    if isinstance(node, gast.Expr) and type(block := parts.get(getattr(node.value, "id", ""))) is list:
        return block
    copy = type(node)()
    copy.__dict__.update(node.__dict__)
    if isinstance(node, gast.Name) and node.id in parts:
        if not isinstance(parts[node.id], str):
            return parts[node.id]
        copy.id = parts[node.id]
    for field in CHILD_FIELDS[type(node)]:
        setattr(copy, field, _fill(getattr(node, field, None), anchor, parts))
    return place(copy, anchor) if "lineno" in node._attributes else copy
