"""The operators that force a traced value, or that mean something else for a traced number than for Python's."""

from __future__ import annotations

import gast

from autograph_lite.converters.held_operands import guard_held_operands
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
_GROWING = (gast.Mult, gast.LShift, gast.Pow)
_BITWISE = (gast.BitAnd, gast.BitOr, gast.BitXor)


class Operators(Rewriter):
    """Route comparisons, `in` and some arithmetic through the runtime."""

    name = "operators"

    def visit_Compare(self, node: Node) -> Node:
        self.descend(node)
        if len(node.ops) > 1:
            return node  # A chain is lazy, so it is left to the pass that defers operands.
        symbol, left, right = SYMBOLS[type(node.ops[0])], node.left, node.comparators[0]
        constants = [side.value for side in (left, right) if isinstance(side, gast.Constant)]
        if symbol in ("is", "is not") and constants and not any(isinstance(value, bool) for value in constants):
            return node
        if symbol not in ("in", "not in") and any(isinstance(value, (str, type(None))) for value in constants):
            return node
        return self.operator("compare", node, left, templates.constant(symbol, node), right)

    def _operands(self, node: Node) -> Node:
        self.descend(node)
        guard_held_operands(self, node)
        return node

    visit_Call = visit_List = visit_Tuple = _operands

    def visit_BinOp(self, node: Node) -> Node:
        self._operands(node)
        if isinstance(node.op, gast.Pow) and _may_be_int(node.left) and not _is_literal(node.right):
            negated = isinstance(node.right, gast.UnaryOp) and isinstance(node.right.op, gast.USub)
            return self.operator("power", node, node.left, node.right, *[templates.constant(True, node)] * negated)
        if isinstance(node.op, gast.LShift) and not _is_literal(node.right):
            return self.operator("growing", node, node)
        if isinstance(node.op, _ARITHMETIC) and _may_be_bool(node.left) and _may_be_bool(node.right):
            node.left, node.right = (self.operator("number", side, side) for side in (node.left, node.right))
        return node

    def visit_UnaryOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, (gast.USub, gast.Invert)) and _may_be_bool(node.operand):
            node.operand = self.operator("number", node.operand, node.operand)
        elif isinstance(node.op, gast.UAdd) and not _is_literal(node):
            return self.operator("positive", node, node.operand)
        return node

    def visit_Assign(self, node: Node) -> Node:
        value, name = node.value, getattr(node.targets[0], "id", None)
        factors = [value.left, value.right] if isinstance(getattr(value, "op", None), gast.Mult) else []
        grows = name and name in [getattr(factor, "id", None) for factor in factors] and all(map(_may_be_int, factors))
        self.descend(node)
        if grows:
            node.value = self.operator("growing", value, node.value)
        return node

    def visit_AugAssign(self, node: Node) -> Node:
        grows = isinstance(node.op, _GROWING) and isinstance(node.target, gast.Name) and _may_be_int(node.value)
        self.descend(node)
        if isinstance(node.op, _ARITHMETIC) and _may_be_bool(node.value):
            node.value = self.operator("number", node.value, node.value)
        return [node, *self.statements("ag.growing(name)", node, name=node.target.id)] if grows else node


def _is_literal(node: Node) -> bool:
    return isinstance(getattr(node, "operand", node), gast.Constant)


def _may_be_int(node: Node) -> bool:
    if isinstance(node, gast.BinOp):
        return not isinstance(node.op, gast.Div) and _may_be_int(node.left) and _may_be_int(node.right)
    return not isinstance(node, gast.Constant) or isinstance(node.value, int)


def _may_be_bool(node: Node) -> bool:
    if isinstance(node, gast.Constant):
        return isinstance(node.value, bool)
    if isinstance(node, gast.BinOp):
        return isinstance(node.op, _BITWISE)
    if isinstance(node, gast.UnaryOp):
        return isinstance(node.op, gast.Not)
    return not isinstance(node, (gast.List, gast.Tuple, gast.JoinedStr, gast.ListComp))
