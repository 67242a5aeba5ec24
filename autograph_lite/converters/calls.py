"""``f(x)`` becomes ``ag__.callee(f)(x)``. The call stays in the user's frame, where `locals` and warnings need it."""

from __future__ import annotations

import copy

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node


class Calls(Rewriter):
    """Let the runtime choose what each call runs: a converted function, or a builtin's traced form."""

    name = "calls"

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        if isinstance(function, gast.Lambda) and self._depth == 1 and not (self.reads_frame or self.class_name):
            if not scopes.suspends([function.body]):
                function.body = self.operator("scoped", function, templates.thunk(function.body))

    def visit_Return(self, node: Node) -> Node:
        self.descend(node)
        if node.value and not isinstance(node.value, gast.Constant) and self.operator_name(node.value) != "truth":
            node.value = self.operator("returned", node.value, node.value)
        return node

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        if (
            not self.operator_name(node)
            and node not in self.context.direct_calls
            and self.operator_name(node.func) != "stacking"
        ):
            starred = [each for each in node.keywords if each.arg is None and type(each.value) is gast.Name]
            for keyword in starred[:1]:  # The dict may have a key on some paths only.
                node.func = self.operator("spreading", node.func, node.func, copy.copy(keyword.value))
                keyword.value = self.operator("spread_keywords", keyword.value, keyword.value)
            node.func = self.operator("callee", node.func, node.func)
        return node
