"""Functions that a graph can suspend and resume: generators, and those that recurse on a traced value."""

from __future__ import annotations

from autograph_lite.converters.resumable import generators, recursion
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node


class Resumables(Rewriter):
    """Give a generator a step function, so that a traced condition can decide whether it yields."""

    name = "resumables"
    statements_only = True

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        if self._depth == 1 and self.context.recursive_calls:
            recursion.rewrite(self, function)
        elif self.can_restructure and generators.can_step(function):
            generators.rewrite(self, function)
