"""A call of `locals()` bars the staging of what comes before it. What comes after moves into a function of its own."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.assignment import Assignment
from autograph_lite.converters.declarations import hoist_declarations
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import DEFINITIONS, Node, margin, place, walk


class FrameReaders(Rewriter):
    """Move what follows the last call of `locals()` into a function that can be staged."""

    name = "frame_readers"
    statements_only = True

    def rewrite_function(self, function: Node) -> None:
        if self.reads_frame and isinstance(function, DEFINITIONS) and not scopes.suspends(function.body):
            self._split(function)
        super().rewrite_function(function)

    def _split(self, function: Node) -> None:
        readers = [at for at, statement in enumerate(function.body) if scopes.frame_reads([statement])]
        head, tail = function.body[: readers[-1] + 1], function.body[readers[-1] + 1 :]
        if not tail or not all(map(_is_locals, scopes.frame_reads(head))) or "super" in _names(tail):
            return
        scope = scopes.Scope(function)
        own = scopes.bound_names(head) | set(scope.parameters)
        shared = scopes.bound_names(tail) & (own | scope.nonlocals)
        is_annotated = any(type(node) is gast.AnnAssign and _names([node.target]) & shared for node in _nodes(tail))
        if is_annotated or (scopes.bound_names(tail) - shared - scope.globals) & _names(head):
            return
        if _names([*Assignment(function, scope).doubtful.intersection(_nodes(tail))]) & own:
            return  # As a free variable it would raise NameError, where Python raises UnboundLocalError.
        hoist_declarations(function)
        name, anchor = self.context.fresh("rest"), margin(tail[0])
        tail = [statement for statement in tail if statement in function.body]
        declared = [(gast.Nonlocal, shared - scope.globals), (gast.Global, scope.globals)]
        body = [*(place(kind(sorted(names)), anchor) for kind, names in declared if names), *tail]
        rest = self.statements("def name():\n    body\nreturn name()", anchor, name=name, body=body) if tail else []
        function.body[len(function.body) - len(tail) :] = rest


def _is_locals(node: Node) -> bool:
    """`eval` and `exec` may leave a function that reads the variables later."""
    return getattr(getattr(node, "func", None), "id", None) in ("locals", "vars")


def _nodes(statements: list[Node]) -> list[Node]:
    return [node for statement in statements for node in walk(statement)]


def _names(statements: list[Node]) -> set[str]:
    return {node.id for node in _nodes(statements) if type(node) is gast.Name}
