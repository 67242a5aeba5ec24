"""A traced value has no digits yet, so putting it in a string is deferred or refused."""

from __future__ import annotations

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node, called_name


class Formatting(Rewriter):
    """Defer the formatting of traced values in `print`, `assert` and `raise`; refuse it elsewhere."""

    name = "formatting"
    _in_message = False

    def rewrite_function(self, function: Node) -> None:
        outer, self._in_message = self._in_message, False
        self.rewrite_body(function)
        self._in_message = outer

    def _message(self, node: Node) -> Node:
        outer, self._in_message = self._in_message, True
        self.descend(node)
        self._in_message = outer
        return node

    visit_Raise = visit_Assert = _message

    def _operand(self, node: Node) -> Node:
        if isinstance(node, (gast.Constant, gast.Starred)):
            return node
        return self.operator("shown" if self._in_message else "text", node, node)

    def visit_FormattedValue(self, node: Node) -> Node:
        self.descend(node)
        node.value = self._operand(node.value)
        return node

    def visit_BinOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, gast.Mod) and _is_text(node.left):
            node.right = self._operand(node.right)
        return node

    def visit_Call(self, node: Node) -> Node:
        name = called_name(node)
        if name == "print" and isinstance(node.func, gast.Name):
            return self._message(node)
        self.descend(node)
        if name == "format" and _is_text(getattr(node.func, "value", None)):
            node.args = [self._operand(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = self._operand(keyword.value) if keyword.arg else keyword.value
        elif name == "format_map" and _is_text(getattr(node.func, "value", None)) and not self._in_message:
            node.args = [self._operand(argument) for argument in node.args]
        elif self._in_message and name in ("str", "repr", "ascii", "format") and isinstance(node.func, gast.Name):
            node.args[:1] = map(self._operand, node.args[:1])
        return node


def _is_text(node: Node) -> bool:
    return isinstance(node, gast.JoinedStr) or (isinstance(node, gast.Constant) and isinstance(node.value, str))
