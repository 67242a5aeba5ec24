"""The operators that force a traced value, or that mean something else for a traced `bool` than for Python's."""

from __future__ import annotations

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node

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
_ARITHMETIC = (gast.Add, gast.Sub, gast.Mult)
_BITWISE = (gast.BitAnd, gast.BitOr, gast.BitXor)


class Operators(Rewriter):
    """Route comparisons, `in` and arithmetic on truth values through the runtime."""

    name = "operators"

    def visit_Compare(self, node: Node) -> Node:
        self.descend(node)
        if len(node.ops) > 1:
            return node  # A chain is lazy, so it is left to the pass that defers operands.
        symbol, left, right = SYMBOLS[type(node.ops[0])], node.left, node.comparators[0]
        constants = [side.value for side in (left, right) if isinstance(side, gast.Constant)]
        if symbol in ("is", "is not") and not any(isinstance(value, bool) for value in constants):
            return node
        if symbol not in ("in", "not in") and any(isinstance(value, (str, type(None))) for value in constants):
            return node
        return self.operator("compare", node, left, templates.constant(symbol, node), right)

    def visit_BinOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, _ARITHMETIC) and _may_be_bool(node.left) and _may_be_bool(node.right):
            node.left, node.right = (self.operator("number", side, side) for side in (node.left, node.right))
        return node

    def visit_UnaryOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, (gast.USub, gast.Invert)) and _may_be_bool(node.operand):
            node.operand = self.operator("number", node.operand, node.operand)
        return node

    def visit_AugAssign(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, _ARITHMETIC) and _may_be_bool(node.value):
            node.value = self.operator("number", node.value, node.value)
        return node


def _may_be_bool(node: Node) -> bool:
    if isinstance(node, gast.Constant):
        return isinstance(node.value, bool)
    if isinstance(node, gast.BinOp):
        return isinstance(node.op, _BITWISE)
    if isinstance(node, gast.UnaryOp):
        return isinstance(node.op, gast.Not)
    return not isinstance(node, (gast.List, gast.Tuple, gast.JoinedStr, gast.ListComp))
