"""Keeping each variable in its own scope while the statements that declare it move."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, blocks, is_docstring, place


def hoist_declarations(function: Node) -> list[Node]:
    """Move every `global` and `nonlocal` to the top of the function, and return its body."""
    declared: dict[type, set[str]] = {gast.Global: set(), gast.Nonlocal: set()}
    todo = [function.body]
    for block in todo:
        for index, statement in enumerate(block):
            if type(statement) in declared:
                declared[type(statement)].update(statement.names)
                block[index] = None
            else:
                todo += blocks(statement)
        if None in block:
            filler = [] if block is function.body else [place(gast.Pass(), function)]
            block[:] = [statement for statement in block if statement] or filler
    start = int(bool(function.body) and is_docstring(function.body[0]))
    function.body[start:start] = [place(kind(sorted(names)), function) for kind, names in declared.items() if names]
    body: list[Node] = function.body
    return body


def declare_locals(function: Node, names: set[str], body: list[Node]) -> list[Node]:
    """Bare annotations that keep `names` local, for those that `body` no longer binds itself."""
    missing = names - scopes.bound_names(body) - set(scopes.parameters(function))
    return [templates.statements("name: ...", function, name=name)[0] for name in sorted(missing)]
