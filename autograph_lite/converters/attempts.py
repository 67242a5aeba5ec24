"""A graph cannot jump to a handler, so each is written a second time, as a branch on what the body has raised.

    try:                        try:
        y = f(x)                    with ag__.attempt(lambda: (ValueError,), lambda: ()) as attempt:
    except ValueError:                  y = f(x)
        y = 0                   except ValueError:
                                    y = 0
                                else:
                                    if ag__.has_caught(attempt, 0):
                                        y = 0
                                    else:
                                        ag__.go_on(attempt)

Python's own handlers stay for the exceptions that depend on no traced value. The pass `handlers` fills the empty
lambda with the variables of the body, once the flags of jumps are among them.
"""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import TRIES, Node, blocks, called_name, clone, margin, place

_ATTEMPT = """
with ag.attempt(lambda: (types,), lambda: ()) as attempt:
    body
"""
_MOST_NESTED = 2  # A `try` in a handler doubles the code in it.


class Attempts(Rewriter):
    """Let a staged exception reach the handlers of a `try`, and `contextlib.suppress`."""

    name = "attempts"
    statements_only = True

    def visit_Try(self, node: Node) -> Node:
        is_reachable = node.handlers and self._can_stage(node) and _nesting(node) <= _MOST_NESTED
        self.descend_a_level(node)
        if not is_reachable:
            return node
        parts = {"attempt": self.context.reused("attempt", self.level)}
        types = list(map(caught_types, node.handlers))
        node.body = self.statements(_ATTEMPT, node, types=types, body=node.body, **parts)
        chain = self.statements("ag.go_on(attempt)", margin(node), **parts) + node.orelse
        for clause, handler in reversed(list(enumerate(node.handlers))):
            error = self.expression(f"ag.caught(attempt, {clause})", handler, **parts)
            body = list(map(clone, handler.body))
            _name_reraised(body, self.operator("raised", handler, error))
            if handler.name:
                body.insert(0, place(gast.Assign([clone(handler.name)], clone(error), None), handler))
            test = self.expression(f"ag.has_caught(attempt, {clause})", margin(handler), **parts)
            chain = [place(gast.If(test, body, chain), margin(handler))]
        node.orelse = chain
        return node

    def visit_With(self, node: Node) -> Node:
        self.descend(node)
        for item in node.items:
            if called_name(item.context_expr) == "suppress" and self._can_stage(node):
                variables = self.expression("lambda: ()", node)
                item.context_expr = self.operator("suppression", item.context_expr, item.context_expr, variables)
        return node

    def visit_Raise(self, node: Node) -> Node:
        if node.exc and not isinstance(node.exc, gast.Call):
            node.exc = self.operator("raised", node.exc, node.exc)
        return node

    def _can_stage(self, node: Node) -> bool:
        return self.can_restructure and not scopes.suspends([node])


def caught_types(handler: Node) -> Node:
    """What the handler names, to be evaluated when an exception is staged. If it cannot be, it catches everything."""
    return clone(handler.type) if handler.type and _is_movable(handler) else templates.constant(None, handler)


def _is_movable(handler: Node) -> bool:
    return not handler.type or not (scopes.bound_names([handler.type]) or scopes.suspends([handler.type]))


def _nesting(node: Node) -> int:
    """How deep there are handlers within its handlers."""
    if not all(map(_is_movable, node.handlers)):
        return _MOST_NESTED + 1
    inner = [
        each for handler in node.handlers for each in scopes.own_statements(handler.body) if type(each) is gast.Try
    ]
    return 1 + max(map(_nesting, inner), default=-1) if len(inner) < 16 else _MOST_NESTED + 1


def _name_reraised(block: list[Node], error: Node) -> None:
    """Give each bare `raise` its exception, since none is active in a branch."""
    for statement in block:
        if isinstance(statement, gast.Raise) and statement.exc is None:
            statement.exc = clone(error)
        handled = [handler.body for handler in statement.handlers] if isinstance(statement, TRIES) else []
        for inner in blocks(statement):
            if not any(inner is body for body in handled):
                _name_reraised(inner, error)
