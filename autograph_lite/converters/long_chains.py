"""Each `elif` would be a closure inside the last, and Python limits nesting. So long chains are laid out flat.

The conditions run first, half by half, and note which arm is taken. A binary search then runs that arm. Both are
trees, since XLA is slow to compile a long row of choices that each read the last one twice.
"""

from __future__ import annotations

import gast

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, margin, place

_LONGEST = 12
_MOST_NESTED = 4  # Of the conditions of a longer chain.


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
        return self._choose(arm, list(enumerate(chain)), undecided) + self._search(arm, bodies, 0, margin(node))

    def _choose(self, arm: str, links: list[tuple[int, Node]], undecided: int) -> list[Node]:
        """Set `arm` to the number of the first of these links whose condition holds."""
        if len(links) > _MOST_NESTED:
            half = len(links) // 2
            first, rest = (self._choose(arm, part, undecided) for part in (links[:half], links[half:]))
            anchor = margin(links[half][1])
            return first + self.statements(f"if arm == {undecided}:\n    rest", anchor, arm=arm, rest=rest)
        tests: list[Node] = []
        for index, link in reversed(links):
            choose = self.statements("arm = index", link, arm=arm, index=templates.constant(index, link))
            tests = [place(gast.If(link.test, choose, tests), link)]
        return self.statements(f"arm = {undecided}", margin(links[0][1]), arm=arm) + tests

    def _search(self, arm: str, bodies: list[list[Node]], first: int, anchor: Node) -> list[Node]:
        if len(bodies) == 1:
            return bodies[0]
        half = len(bodies) // 2
        test = self.expression("arm < middle", anchor, arm=arm, middle=templates.constant(first + half, anchor))
        below = self._search(arm, bodies[:half], first, anchor)
        return [place(gast.If(test, below, self._search(arm, bodies[half:], first + half, anchor)), anchor)]
