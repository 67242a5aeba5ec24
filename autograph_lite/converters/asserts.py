"""An `assert` is a branch that raises."""

from __future__ import annotations

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node


class Asserts(Rewriter):
    """Turn `assert` into an `if`, so that a traced condition stages a check."""

    name = "asserts"
    statements_only = True

    def visit_Assert(self, node: Node) -> list[Node]:
        # A real `assert` raises the real AssertionError, whatever that name is bound to.
        failure = self.statements("assert False", node)
        failure[0].msg = node.msg
        return self.statements("if __debug__ and not test:\n    failure", node, test=node.test, failure=failure)
