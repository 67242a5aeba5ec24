"""``super()`` finds its arguments in its own frame, so it must be told them before it moves into a closure."""

from __future__ import annotations

import sys

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import COMPREHENSIONS, Node


class SuperCalls(Rewriter):
    """Give `super()` its arguments wherever it may move into a closure."""

    name = "super_calls"

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        if getattr(node.func, "id", None) != "super" or node.args or node.keywords:
            return node
        function: Node = self.function
        positional = [*function.args.posonlyargs, *function.args.args]
        if not (self.class_name and positional) or self.reads_frame or not self._may_move(node):
            return node
        return self.expression("ag.super_of(super, lambda: __class__, lambda: first)", node, first=positional[0].id)

    def _may_move(self, call: Node) -> bool:
        own_frames = (gast.GeneratorExp,) if sys.version_info >= (3, 12) else COMPREHENSIONS
        nodes = list(scopes.own_nodes(scopes.body_of(self.function)))
        for node in nodes:
            if isinstance(node, own_frames):
                outside = list(scopes.own_nodes([node.generators[0].iter]))
                if call not in outside and call in scopes.own_nodes([node]):
                    return False
        movers = (gast.If, gast.For, gast.While, gast.Match, gast.Assert, gast.BoolOp, gast.IfExp, gast.Compare)
        return any(isinstance(node, (*movers, gast.comprehension)) for node in nodes)
