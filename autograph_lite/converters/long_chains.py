"""Each `elif` would be a closure inside the last, and Python limits nesting. So long chains are laid out flat.

The conditions run first, a few at a time, and note which arm is taken. A binary search then runs that arm.
"""

from __future__ import annotations

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, margin, place

_LONGEST = 12


class LongChains(Rewriter):
    """Flatten a long chain of `elif`s."""

    name = "long_chains"
    statements_only = True

    def visit_If(self, node: Node) -> Node:
        chain = [node]
        while len(chain[-1].orelse) == 1 and isinstance(chain[-1].orelse[0], gast.If):
            chain.append(chain[-1].orelse[0])
        if len(chain) <= _LONGEST or not self.can_restructure:
            return self.descend(node)
        arm, undecided = self.context.fresh("arm"), len(chain)
        bodies = [self.rewrite_block(body) for body in (*(link.body for link in chain), chain[-1].orelse)]
        flat = self.statements(f"arm = {undecided}", node, arm=arm)
        for start in range(0, len(chain), _LONGEST):
            tests: list[Node] = []
            for index, link in reversed(list(enumerate(chain[start : start + _LONGEST], start))):
                choose = self.statements("arm = index", link, arm=arm, index=templates.constant(index, link))
                tests = [place(gast.If(link.test, choose, tests), link)]
            flat += self.statements(f"if arm == {undecided}:\n    tests", margin(chain[start]), arm=arm, tests=tests)
        return flat + self._search(arm, bodies, 0, margin(node))

    def _search(self, arm: str, bodies: list[list[Node]], first: int, anchor: Node) -> list[Node]:
        if len(bodies) == 1:
            return bodies[0]
        half = len(bodies) // 2
        test = self.expression("arm < middle", anchor, arm=arm, middle=templates.constant(first + half, anchor))
        below = self._search(arm, bodies[:half], first, anchor)
        return [place(gast.If(test, below, self._search(arm, bodies[half:], first + half, anchor)), anchor)]
