"""``f(x)`` becomes ``ag__.callee(f)(x)``. The call stays in the user's frame, where `locals` and warnings need it."""

from __future__ import annotations

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node


class Calls(Rewriter):
    """Let the runtime choose what each call runs: a converted function, or a builtin's traced form."""

    name = "calls"

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        if not self.operator_name(node) and self.operator_name(node.func) != "stacking":
            node.func = self.operator("callee", node.func, node.func)
        return node
