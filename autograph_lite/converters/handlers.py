"""The user's handlers must not hide a refusal, and must not miss an exception that a graph turns into a check."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, clone

_PURE = (gast.Name, gast.Attribute, gast.Tuple, gast.Constant)
_PASS_REFUSALS_ON = """
try:
    body
except ag.refusals():
    raise
"""
_WATCHED_TRY = """
try:
    catching = ag.catching(lambda: (types,))
    body
finally:
    catching = None
"""


class Handlers(Rewriter):
    """Keep `except` and `with` from swallowing a refusal, and show the runtime what they would catch."""

    name = "handlers"
    statements_only = True

    def visit_Try(self, node: Node) -> Node:
        self.descend_a_level(node)
        catching = [handler for handler in node.handlers if not _only_cleans_up(handler)]
        if not catching:
            return node
        types = [clone(handler.type) if handler.type else templates.constant(None, node) for handler in catching]
        if self.can_restructure and all(isinstance(part, _PURE) for part in scopes.own_nodes(types)):
            marker = self.context.reused("catching", self.level)
            node.body = self.statements(_WATCHED_TRY, node, catching=marker, types=types, body=node.body)
        return pass_refusals_on(self, node)

    visit_TryStar = visit_Try

    def visit_With(self, node: Node) -> Node:
        self.descend_a_level(node)
        return watch_with(self, node) if self.can_restructure else node


def watch_with(rewriter: Rewriter, node: Node) -> Node:
    """Raise a refusal again after a `with` whose manager has suppressed it."""
    marker = rewriter.context.reused("catching", rewriter.level)
    for item in node.items:
        manager = item.context_expr
        item.context_expr = rewriter.operator("entering", manager, templates.name(marker, manager), manager)
    # Managers, since a `try` would change the line at which the frame reports an exception.
    outer, inner = rewriter.statements("with ag.suppressing() as marker, marker: pass", node, marker=marker)[0].items
    node.items = [outer, *node.items, inner]
    return node


def pass_refusals_on(rewriter: Rewriter, node: Node) -> Node:
    """Make the handlers of a `try` step aside for a refusal."""
    if isinstance(node, gast.Try):
        node.handlers[:0] = rewriter.statements(_PASS_REFUSALS_ON, node.handlers[0], body=[])[0].handlers
    else:  # `except*` does not mix with `except`, and would wrap the refusal in a group.
        first = node.handlers[0]
        first.type = rewriter.operator("unless_refusal", first, first.type)
    return node


def _only_cleans_up(handler: Node) -> bool:
    """Whether the handler always raises the same exception again."""
    *before, last = handler.body
    simple = all(isinstance(statement, (gast.Assign, gast.Expr)) for statement in before)
    return simple and isinstance(last, gast.Raise) and last.exc is None
