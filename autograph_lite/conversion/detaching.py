"""Rewriting a function's gast tree so that it means the same outside the scopes where it was written."""

from __future__ import annotations

from types import CodeType

import gast

from autograph_lite.syntax.compiling import first_line, nested_code
from autograph_lite.syntax.nodes import FUNCTIONS, Node, children, clone, mangled

_IDENTIFIER_FIELDS = ("id", "attr", "name", "asname", "rest")


def mangle_private_names(node: Node, class_name: str) -> None:
    """Spell each ``__name`` as the compiler does inside the class."""
    for field in _IDENTIFIER_FIELDS:
        if isinstance(name := getattr(node, field, None), str):
            setattr(node, field, mangled(name, class_name))
    if isinstance(node, gast.Global | gast.Nonlocal):
        node.names = [mangled(name, class_name) for name in node.names]
    for child in children(node):
        if not _is_in_class_body(child, node):
            mangle_private_names(child, class_name)


def name_the_class(node: Node, owner: Node, receiver: str | None = None) -> None:
    """Replace ``__class__``, and what ``super()`` implies, by the expression `owner`."""
    if isinstance(node, FUNCTIONS):
        receiver = next((parameter.id for parameter in (*node.args.posonlyargs, *node.args.args)), None)
    is_super = isinstance(node, gast.Call) and isinstance(node.func, gast.Name) and node.func.id == "super"
    if is_super and receiver and not node.args:
        arguments = gast.Name("__class__", gast.Load(), None, None), gast.Name(receiver, gast.Load(), None, None)
        node.args = [gast.copy_location(argument, node) for argument in arguments]

    def replaced(child: Node) -> Node:
        if not isinstance(child, gast.AST) or _is_in_class_body(child, node):
            return child
        if isinstance(child, gast.Name) and child.id == "__class__" and isinstance(child.ctx, gast.Load):
            return clone(owner)
        name_the_class(child, owner, receiver)
        return child

    for field, value in gast.iter_fields(node):
        setattr(node, field, [replaced(item) for item in value] if isinstance(value, list) else replaced(value))


def make_free_variables_global(scope: Node, code: CodeType, free: frozenset[str]) -> None:
    """Turn ``nonlocal`` into ``global`` for the names in `free`, which the namespace of emitted source holds."""
    inner_code = {(inner.co_name, inner.co_firstlineno): inner for inner in nested_code(code)}
    pending = [scope]
    while pending:
        node = pending.pop()
        if node is not scope and isinstance(node, gast.FunctionDef | gast.AsyncFunctionDef | gast.ClassDef):
            line = first_line(node)
            inner = inner_code.get((node.name, line))
            if generic := inner_code.get((f"<generic parameters of {node.name}>", line)):
                inner = next(each for each in nested_code(generic) if each.co_name == node.name)
            if inner is not None:
                make_free_variables_global(node, inner, free.intersection(inner.co_freevars))
            continue
        for _, block in gast.iter_fields(node):
            if isinstance(block, list) and any(isinstance(item, gast.Nonlocal) for item in block):
                block[:] = [part for statement in block for part in _redeclared(statement, free)]
        pending += children(node)


def _redeclared(statement: Node, free: frozenset[str]) -> list[Node]:
    if not isinstance(statement, gast.Nonlocal):
        return [statement]
    parts = (
        gast.Global([name for name in statement.names if name in free]),
        gast.Nonlocal([name for name in statement.names if name not in free]),
    )
    return [gast.copy_location(part, statement) for part in parts if part.names]


def _is_in_class_body(child: Node, parent: Node) -> bool:
    return isinstance(parent, gast.ClassDef) and isinstance(child, gast.stmt)
