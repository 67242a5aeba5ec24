"""Which variables can hold nothing but a builtin container or string."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.syntax.nodes import Node, walk

LITERALS = (
    *(gast.Constant, gast.JoinedStr, gast.List, gast.Tuple, gast.Set, gast.Dict),
    *(gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp),
)


def literal_variables(function: Node) -> set[str]:
    """The function's own variables to which only literals are assigned, here or in any scope inside."""
    targets: set[Node] = set()
    for node in scopes.own_nodes(scopes.body_of(function)):
        if type(node) in (gast.Assign, gast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                targets.update(_given_literals(target, node.value))
    names = {target.id for target in targets}
    for node in walk(function) if names else ():
        if isinstance(node, (gast.Global, gast.Nonlocal)):
            names.difference_update(node.names)
        elif node not in targets:
            names.difference_update(scopes.names_bound_by(node))  # Parameters too.
    return names


def _given_literals(target: Node, value: Node) -> list[Node]:
    if type(target) is gast.Tuple and type(value) is gast.Tuple:
        if any(type(part) is gast.Starred for part in (*target.elts, *value.elts)):
            return []
        return [name for pair in zip(target.elts, value.elts, strict=False) for name in _given_literals(*pair)]
    return [target] if type(target) is gast.Name and isinstance(value, LITERALS) else []
