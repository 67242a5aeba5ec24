"""In ``x + fill(x)`` Python is holding `x` when `fill` writes into it, and no new array can be put in its place."""

from __future__ import annotations

import builtins

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node


def guard_held_operands(rewriter: Rewriter, node: Node) -> None:
    """Among the operands of `node`, watch each call that is passed a variable that an earlier operand has read."""
    is_binary = isinstance(node, gast.BinOp)
    operands = [node.left, node.right] if is_binary else node.args if isinstance(node, gast.Call) else node.elts
    held = set()
    for position, operand in enumerate(operands):
        if type(operand) is gast.Name:
            held.add(operand.id)
        elif held and type(operand) is gast.Call and _may_be_converted(operand.func):
            for name in sorted(held.intersection(getattr(argument, "id", "") for argument in operand.args)):
                before, after = templates.name(name, operand), templates.name(name, operand)
                operands[position] = rewriter.operator("unwritten", operand, before, operands[position], after)
    if is_binary:
        node.right = operands[1]


def _may_be_converted(function: Node) -> bool:
    if isinstance(function, gast.Attribute):
        return getattr(function.value, "id", None) == "self"
    return isinstance(function, gast.Name) and not hasattr(builtins, function.id)
