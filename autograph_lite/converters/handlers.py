"""The user's handlers must not hide a refusal, and must not miss an exception that a graph turns into a check."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, called_name, clone

_PASS_REFUSALS_ON = """
try:
    body
except ag.refusals():
    raise
"""
_WATCHED_TRY = """
try:
    catching = ag.handling(lambda: (types,))
    body
finally:
    catching = None
"""
_WATCHED_IN_FRAME = """
with ag.handling_in_frame():
    body
"""
_CLEANUP = """
cleanup = ag.cleanup(lambda: [reads])
with cleanup:
    body
"""


class Handlers(Rewriter):
    """Keep `except` and `with` from swallowing a refusal, and show the runtime what they would catch."""

    name = "handlers"
    statements_only = True

    def visit_Try(self, node: Node) -> list[Node]:
        self.descend_a_level(node)
        if catching := [handler for handler in node.handlers if not _only_cleans_up(handler)]:
            if self.can_restructure:
                marker, types = self.context.reused("catching", self.level), list(map(_types, catching))
                node.body = self.statements(_WATCHED_TRY, node, catching=marker, types=types, body=node.body)
            else:
                node.body = self.statements(_WATCHED_IN_FRAME, node, body=node.body)
            pass_refusals_on(self, node)
        return [*self._watch_finally(node), node]

    def _watch_finally(self, node: Node) -> list[Node]:
        """Let a `finally` block that may print run before a check fails. Returns what goes before the `try`."""
        parts = scopes.own_nodes(node.finalbody)
        calls = any(isinstance(part, gast.Call) and not self.operator_name(part) for part in parts)
        if not (calls and self.can_restructure) or scopes.suspends([node]):
            return []
        names = {part.id for part in parts if isinstance(part, gast.Name) and isinstance(part.ctx, gast.Load)}
        reads = [templates.name(name, node) for name in sorted(names - {self.context.runtime_name})]
        cleanup, anchor = self.context.reused("cleanup", self.level), node.finalbody[0]
        start = self.statements(_CLEANUP, node, cleanup=cleanup, reads=reads, body=[])[0]
        node.finalbody = self.statements(_CLEANUP, anchor, cleanup=cleanup, reads=[], body=node.finalbody)[1:]
        return [start]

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


def _types(handler: Node) -> Node:
    """What the handler names, to be evaluated when an exception is staged. If it cannot be, it catches everything."""
    is_movable = handler.type and not scopes.bound_names([handler.type]) and not scopes.suspends([handler.type])
    return clone(handler.type) if is_movable else templates.constant(None, handler)


def _only_cleans_up(handler: Node) -> bool:
    """Whether the handler always raises the same exception again, and leaves no trace once a graph has failed."""
    *before, last = handler.body
    simple = all(isinstance(statement, (gast.Assign, gast.Expr)) for statement in before)
    prints = any(called_name(node) == "print" for node in scopes.own_nodes(before))
    return simple and not prints and isinstance(last, gast.Raise) and last.exc is None
