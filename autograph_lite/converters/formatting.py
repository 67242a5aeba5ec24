"""A traced value has no digits yet, so putting it in a string is deferred."""

from __future__ import annotations

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node, called_name


class Formatting(Rewriter):
    """Defer the formatting of traced values until the graph prints, logs or raises the string."""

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
        return self.operator("shown", node, node)

    def _whole(self, node: Node) -> Node:
        """The string may show traced values. A message takes it as it is."""
        return node if self._in_message else self.operator("formatted", node, node)

    def visit_JoinedStr(self, node: Node) -> Node:
        self.descend(node)
        return self._whole(node) if any(type(part) is gast.FormattedValue for part in node.values) else node

    def visit_FormattedValue(self, node: Node) -> Node:
        node.value = self._operand(self.visit(node.value))
        return self._with_plain_spec(node)

    def visit_Interpolation(self, node: Node) -> Node:
        """A template string holds its values as they are."""
        node.value = self.visit(node.value)
        return self._with_plain_spec(node)

    def _with_plain_spec(self, node: Node) -> Node:
        for part in getattr(node.format_spec, "values", ()):  # A spec must be known now.
            if type(part) is gast.FormattedValue:
                part.value = self.operator("text", part.value, self.visit(part.value))
        return node

    def visit_BinOp(self, node: Node) -> Node:
        is_formatting = isinstance(node.op, gast.Mod) and _is_text(node.left)
        self.descend(node)
        if is_formatting:
            node.right = self._operand(node.right)
        return self._whole(node) if is_formatting else node

    def visit_Call(self, node: Node) -> Node:
        name = called_name(node)
        if name == "print" and isinstance(node.func, gast.Name):
            return self._message(node)
        is_of_text = _is_text(getattr(node.func, "value", None))
        self.descend(node)
        if name == "format" and is_of_text:
            node.args = [self._operand(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = self._operand(keyword.value) if keyword.arg else keyword.value
            return self._whole(node)
        if name == "format_map" and is_of_text and not self._in_message:
            node.args = [
                each if type(each) is gast.Starred else self.operator("text", each, each) for each in node.args
            ]
        elif self._in_message and name in ("str", "repr", "ascii", "format") and isinstance(node.func, gast.Name):
            node.args[:1] = map(self._operand, node.args[:1])
        return node


def _is_text(node: Node) -> bool:
    return isinstance(node, gast.JoinedStr) or (isinstance(node, gast.Constant) and isinstance(node.value, str))
