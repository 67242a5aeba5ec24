"""Items and attributes go through a stand-in for their owner, where the owner needs one.

``x[i] = v`` becomes ``ag__.items(x)[i] = v``. That keeps Python's order of evaluation in every kind of target.
"""

from __future__ import annotations

import gast

from autograph_lite.converters import windows
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, clone


class Access(Rewriter):
    """Route indexing, unpacking and properties through the runtime."""

    name = "access"

    def visit_Subscript(self, node: Node) -> Node:
        parts = node.slice.elts if isinstance(node.slice, gast.Tuple) else [node.slice]
        widths = [self._width(part) for part in parts]
        self.descend(node)
        keywords = {}
        if any(widths):
            thunks = [templates.thunk(width) if width else templates.constant(None, node) for width in widths]
            keywords["widths"] = self.expression("(thunks,)", node, thunks=thunks)
        node.value = self.operator("items", node.value, node.value, **keywords)
        return node

    def _width(self, part: Node) -> Node | None:
        bounded = isinstance(part, gast.Slice) and part.lower and part.upper and not self.reads_frame
        return windows.width(self._native(part.lower), self._native(part.upper)) if bounded else None

    def _native(self, node: Node) -> Node:
        return _NativeArithmetic(self).visit(clone(node))

    def visit_Attribute(self, node: Node) -> Node:
        self.descend(node)
        is_native = node.attr == "dtype" and not self.context.for_numpy
        if not is_native and getattr(node.value, "id", None) != self.context.runtime_name:
            node.value = self.operator("attributes", node.value, node.value)
        return node

    def visit_Call(self, node: Node) -> Node:
        # The call itself converts a method. Only the name tells `flatten`, a copy, from `ravel`, a view.
        # NumPy's methods are not those that a traced array has of its own.
        is_method = isinstance(node.func, gast.Attribute) and node.func.attr != "flatten" and not self.context.for_numpy
        if getattr(node.func, "id", None) == "zip" and [*map(type, node.args), *node.keywords] == [gast.Starred]:
            node.func, node.args = self.operator("transposing", node, node.func), [node.args[0].value]
            self.context.direct_calls.add(node)
        node.func = self.descend(node.func) if is_method else self.visit(node.func)
        node.args, node.keywords = self.rewrite_block(node.args), self.rewrite_block(node.keywords)
        return node

    def visit_AugAssign(self, node: Node) -> Node:
        self.descend(node)
        if not isinstance(node.target, gast.Name):
            node.target.value = self.operator("updating", node.target.value, node.target.value)
        return node

    def visit_Assign(self, node: Node) -> Node:
        self.descend(node)
        targets = _targets(node.targets[0]) if len(node.targets) == 1 else None
        if isinstance(targets, tuple) and (unpacks(node) or any(isinstance(target, tuple) for target in targets)):
            node.value = self.operator("unpacking", node.value, node.value, templates.constant(targets, node))
            if ... in targets:
                parts, at = node.targets[0].elts, targets.index(...)
                counts = (templates.constant(count, node) for count in (at, len(parts) - at - 1))
                parts[at], node.value = parts[at].value, self.operator("gathering", node.value, node.value, *counts)
        return node

    def visit_comprehension(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(targets := _targets(node.target), tuple) and not node.is_async:
            node.iter = self.operator("unpacking_each", node.iter, node.iter, templates.constant(targets, node.iter))
        return node

    def visit_Starred(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.ctx, gast.Load):
            node.value = self.operator("iterable", node.value, node.value)
        return node


class _NativeArithmetic(gast.NodeTransformer):
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        return node.args[0] if self._rewriter.operator_name(node) in ("operand", "result") else node


def _targets(target: Node) -> object:
    """The nesting of a target, as the runtime's `unpacking` takes it. Some frameworks' arrays cannot be iterated."""
    if isinstance(target, (gast.Tuple, gast.List)):
        return tuple(map(_targets, target.elts))
    return ... if isinstance(target, gast.Starred) else None


def unpacks(assignment: Node) -> bool:
    """Whether the statement iterates over a value that may be an array."""
    displays = (gast.Tuple, gast.List)
    target, *others = assignment.targets
    return isinstance(target, displays) and not others and not isinstance(assignment.value, displays)
