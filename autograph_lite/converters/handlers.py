"""The user's handlers must not hide a refusal, and must not miss an exception that a graph turns into a check."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.attempts import caught_types
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, called_name, walk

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
cleanup = ag.cleanup(lambda: [reads], prints)
with cleanup:
    body
"""


class Handlers(Rewriter):
    """Keep `except` and `with` from swallowing a refusal, and show the runtime what they would catch."""

    name = "handlers"
    statements_only = True

    def visit_Try(self, node: Node) -> list[Node]:
        self.descend_a_level(node)
        if self._is_attempt(node.body[0]):
            pass_refusals_on(self, node)
        elif catching := [handler for handler in node.handlers if not _only_cleans_up(handler)]:
            if self.can_restructure:
                marker, types = self.context.reused("catching", self.level), list(map(caught_types, catching))
                node.body = self.statements(_WATCHED_TRY, node, catching=marker, types=types, body=node.body)
            else:
                node.body = self.statements(_WATCHED_IN_FRAME, node, body=node.body)
            pass_refusals_on(self, node)
        return [*self._watch_finally(node), node]

    def _is_attempt(self, node: Node) -> bool:
        return isinstance(node, gast.With) and self.operator_name(node.items[0].context_expr) == "attempt"

    def _watch_finally(self, node: Node) -> list[Node]:
        """Let a `finally` block run before a check fails or a handler runs. Returns what goes before the `try`."""
        parts = scopes.own_nodes(node.finalbody)
        calls = any(isinstance(part, gast.Call) and not self.operator_name(part) for part in parts)
        if not (parts and self.can_restructure) or scopes.suspends([node]):
            return []
        names = {part.id for part in parts if isinstance(part, gast.Name) and isinstance(part.ctx, gast.Load)}
        reads = [templates.name(name, node) for name in sorted(names - {self.context.runtime_name})]
        cleanup, anchor = self.context.reused("cleanup", self.level), node.finalbody[0]
        shared = {"cleanup": cleanup, "prints": templates.constant(calls, node)}
        start = self.statements(_CLEANUP, node, reads=reads, body=[], **shared)[0]
        node.finalbody = self.statements(_CLEANUP, anchor, reads=[], body=node.finalbody, **shared)[1:]
        return [start]

    visit_TryStar = visit_Try

    def _variables(self, block: list[Node], anchor: Node) -> Node:
        """A lambda that is never called. Through its cells the runtime reaches the variables of this block."""
        names = {node.id for root in block for node in walk(root) if type(node) is gast.Name} | scopes.bound_names(
            block
        )
        parts = [templates.name(name, anchor) for name in sorted(names - {self.context.runtime_name})]
        return self.expression("lambda: (parts,)", anchor, parts=parts)

    def visit_With(self, node: Node) -> Node:
        for call in (item.context_expr for item in node.items):
            if self.operator_name(call) in ("attempt", "suppression"):
                call.args[-1] = self._variables([*node.items[1:], *node.body], node)
        self.descend_a_level(node)
        return watch_with(self, node) if self.can_restructure and not self._is_attempt(node) else node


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
    """Whether the handler always raises the same exception again, and leaves no trace once a graph has failed."""
    *before, last = handler.body
    simple = all(isinstance(statement, (gast.Assign, gast.Expr)) for statement in before)
    prints = any(called_name(node) == "print" for node in scopes.own_nodes(before))
    return simple and not prints and isinstance(last, gast.Raise) and last.exc is None
