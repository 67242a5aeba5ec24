"""``super()`` finds its arguments in its own frame, so it must be told them before it moves into a closure."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node

_MOVERS = (
    *(gast.If, gast.For, gast.While, gast.Match, gast.Assert),
    *(gast.BoolOp, gast.IfExp, gast.Compare, gast.comprehension),
)


class SuperCalls(Rewriter):
    """Give `super()` its arguments wherever it may move into a closure."""

    name = "super_calls"
    _movable: set[Node] | None = None  # The nodes of this function's own frame, if any of them may move.

    def rewrite_function(self, function: Node) -> None:
        outer, self._movable = self._movable, None
        self.rewrite_body(function)
        self._movable = outer

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        if getattr(node.func, "id", None) != "super" or node.args or node.keywords:
            return node
        function: Node = self.function
        positional = [*function.args.posonlyargs, *function.args.args]
        if self._movable is None:
            self._movable = _movable(function)
        if not (self.class_name and positional) or self.reads_frame or node not in self._movable:
            return node
        return self.expression("ag.super_of(super, lambda: __class__, lambda: first)", node, first=positional[0].id)


def _movable(function: Node) -> set[Node]:
    nodes = scopes.own_nodes(scopes.body_of(function))
    movable = set(nodes) if any(isinstance(node, _MOVERS) for node in nodes) else set()
    for node in nodes:
        if isinstance(node, scopes.OWN_FRAMES):
            movable -= set(scopes.own_nodes([node])).difference(scopes.own_nodes([node.generators[0].iter]))
    return movable
