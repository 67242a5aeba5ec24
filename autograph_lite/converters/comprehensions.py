"""A comprehension has a fixed size, so a traced filter or range can be staged only where it is reduced to one value.

    sum(v for v in xs if v > 0)

becomes a call that hands the runtime the iterable, and the means to run the generator on any part of it:

    ag__.reduce(sum, lambda items: (ag__.when(keep, lambda: v) for v in items
                                    for keep in (ag__.truth(v > 0),) if keep is not False), xs)
"""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, place

_REDUCERS = {"sum", "any", "all", "min", "max", "next"}


class Comprehensions(Rewriter):
    """Stage the generators that `sum`, `any`, `all`, `min`, `max` and `next` reduce; guard the filters of the rest."""

    name = "comprehensions"

    def visit_comprehension(self, node: Node) -> Node:
        self.descend(node)
        node.ifs = [self.operator("static", test, test) for test in node.ifs]
        if not node.is_async:
            node.iter = self.operator("iterable", node.iter, node.iter)
        return node

    def visit_Call(self, node: Node) -> Node:
        terms: Node = node.args[0] if node.args else None
        if getattr(node.func, "id", None) not in _REDUCERS or not self._can_defer(terms):
            return self.descend(node)
        self.descend(node)
        first, last = terms.generators[0], terms.generators[-1]
        source, items = first.iter.args[0], self.context.reused("items")
        first.iter = templates.name(items, source)
        if last.ifs:
            tests, last.ifs = [static.args[0] for static in last.ifs], []
            test = place(gast.BoolOp(gast.And(), tests), tests[0]) if len(tests) > 1 else tests[0]
            template = "(ag.when(keep, lambda: term) for keep in (ag.truth(test),) if keep is not False)"
            filtered = self.expression(template, test, keep=self.context.reused("keep"), term=terms.elt, test=test)
            terms.elt, terms.generators = filtered.elt, terms.generators + filtered.generators
        generate = self.expression("lambda items: terms", terms, items=items, terms=terms)
        call = self.operator("reduce", node, node.func, generate, source, *node.args[1:])
        call.keywords = node.keywords
        return call

    def _can_defer(self, terms: Node) -> bool:
        if not isinstance(terms, gast.GeneratorExp) or self.reads_frame or scopes.suspends([terms]):
            return False
        return not scopes.bound_names([terms])
