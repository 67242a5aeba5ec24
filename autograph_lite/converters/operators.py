"""The operators that force a traced value, or that mean something else for a traced number than for Python's."""

from __future__ import annotations

import gast

from autograph_lite.converters import declared_sizes
from autograph_lite.converters.held_operands import guard_held_operands
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, place

SYMBOLS = {
    gast.Eq: "==",
    gast.NotEq: "!=",
    gast.Lt: "<",
    gast.LtE: "<=",
    gast.Gt: ">",
    gast.GtE: ">=",
    gast.Is: "is",
    gast.IsNot: "is not",
    gast.In: "in",
    gast.NotIn: "not in",
}
_ARITHMETIC = {
    gast.Add: "+",
    gast.Sub: "-",
    gast.Mult: "*",
    gast.Div: "/",
    gast.FloorDiv: "//",
    gast.Mod: "%",
    gast.Pow: "**",
    gast.LShift: "<<",
    gast.RShift: ">>",
    gast.BitAnd: "&",
    gast.BitOr: "|",
    gast.BitXor: "^",
    gast.MatMult: "@",
}


class Operators(Rewriter):
    """Route comparisons, `in` and arithmetic through the runtime."""

    name = "operators"
    _thunk: Node | None = None  # The first argument of the operator that is being visited.

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        if isinstance(function, gast.Lambda) and self._depth > 1 and function is not self._thunk:
            function.body = self.operator("returned", function.body, function.body)

    def visit_Compare(self, node: Node) -> Node:
        asks_if_known = len(node.ops) == 1 and declared_sizes.asks_if_known(self.function, node)
        self.descend(node)
        if asks_if_known:
            node.left = self.operator("declared_size", node.left, node.left)
        if len(node.ops) > 1:
            return node  # A chain is lazy, so it is left to the pass that defers operands.
        symbol, left, right = SYMBOLS[type(node.ops[0])], node.left, node.comparators[0]
        return self.operator("compare", node, left, templates.constant(symbol, node), right)

    def _operands(self, node: Node) -> Node:
        if self.operator_name(node) and node.args:
            self._thunk = node.args[0]
        self.descend(node)
        guard_held_operands(self, node)
        return node

    visit_Call = visit_List = visit_Tuple = _operands

    def visit_BinOp(self, node: Node) -> Node:
        self._operands(node)
        is_text = isinstance(getattr(node.left, "value", None), (str, bytes))
        if is_text or isinstance(node.left, gast.JoinedStr) or (_is_literal(node.left) and _is_literal(node.right)):
            return node
        node.left = self._operand(node.left)
        node.right = node.right.args[0] if self.operator_name(node.right) == "result" else node.right
        return self.operator("result", node, node)

    def visit_UnaryOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, gast.Not) or _is_literal(node.operand):
            return node
        node.operand = self._operand(node.operand)
        return self.operator("result", node, node)

    def _operand(self, node: Node) -> Node:
        """One expression has one `result`, so a long sum nests no deeper than it did."""
        return node.args[0] if self.operator_name(node) == "result" else self.operator("operand", node, node)

    def visit_AugAssign(self, node: Node) -> Node:
        self.descend(node)
        if not isinstance(node.target, gast.Name):
            return node  # Its owner is evaluated once, so it is left to the pass that gives owners stand-ins.
        symbol = templates.constant(_ARITHMETIC[type(node.op)], node)
        value = self.operator("update", node, templates.name(node.target.id, node.target), symbol, node.value)
        return place(gast.Assign([node.target], value, None), node)


def _is_literal(node: Node) -> bool:
    """Whether it is a constant, or arithmetic that has been left for the compiler to fold."""
    while isinstance(node, (gast.BinOp, gast.UnaryOp)):
        node = node.left if isinstance(node, gast.BinOp) else node.operand
    return isinstance(node, gast.Constant)
