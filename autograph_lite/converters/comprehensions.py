"""A comprehension has a fixed size, so a traced filter or range can be staged only where it is reduced to one value.

    sum(v for v in xs if v > 0)

becomes a call that hands the runtime the iterable, and the means to run the generator on any part of it:

    ag__.reduce(sum, lambda items: (ag__.when(keep, lambda: v) for v in items
                                    for keep in (ag__.truth(v > 0),) if keep is not False), xs)
"""

from __future__ import annotations

import itertools

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, called_name, place, walk

_REDUCERS = {"sum", "any", "all", "min", "max", "next", "list", "tuple", "set", "dict", "sorted", "Counter", "deque"}
_KINDS = {gast.ListComp: "list", gast.SetComp: "set", gast.DictComp: "dict"}
_MOST_CLAUSES = 8  # Each nests the next.


class Comprehensions(Rewriter):
    """Stage the generators that `sum`, `any`, `all`, `min`, `max` and `next` reduce; guard the filters of the rest."""

    name = "comprehensions"

    def visit_comprehension(self, node: Node) -> Node:
        self.descend(node)
        node.ifs = [self.operator("static", test, test) for test in node.ifs]
        if not node.is_async:
            node.iter = self.operator("iterable", node.iter, node.iter)
        return node

    def visit_ListComp(self, node: Node) -> Node:
        """Each clause becomes a call, whose last argument runs the clauses after it."""
        if not self._can_move(node):
            return self.descend(node)
        parts = [node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt]
        add, items = self.context.reused("add"), self.context.reused("items")
        rest = self.expression("add(parts)", parts[0], add=add, parts=list(map(self.visit, parts)))
        self.context.direct_calls.add(rest)
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                rest = self.operator("provided", test, self.visit(test), templates.thunk(rest))
            source = self.visit(clause.iter)
            keywords = {"filters": templates.constant(True, node)} if clause.ifs else {}
            loop = gast.comprehension(self.visit(clause.target), templates.name(items, source), [], 0)
            names = {"add": add, "items": items, "run": place(gast.ListComp(rest, [loop]), node)}
            if clause is node.generators[0]:
                if node in self.context.stacked_comprehensions:
                    keywords["stacked"] = templates.constant(True, node)
                kind, fill = templates.constant(_KINDS[type(node)], node), "lambda add, items: run"
                rest = self.operator("collect", node, kind, self.expression(fill, node, **names), source, **keywords)
            else:
                rest = self.operator(
                    "each", source, source, self.expression("lambda items: run", node, **names), **keywords
                )
        return rest

    visit_SetComp = visit_DictComp = visit_ListComp

    def visit_GeneratorExp(self, node: Node) -> Node:
        if len(node.generators) > 1 or not self._can_defer(node):
            return self.descend(node)
        return self.operator("generated", node, *self._deferred(self.descend(node)))

    def visit_Set(self, node: Node) -> Node:
        self.descend(node)
        return self.operator("set_of", node, *node.elts) if _may_be_traced(node.elts) else node

    def visit_List(self, node: Node) -> Node:
        self.descend(node)
        kinds = set(map(type, node.elts))
        if not isinstance(node.ctx, gast.Load) or gast.Starred not in kinds or gast.Slice in kinds:
            return node
        parts: list[Node] = []
        for is_starred, run in itertools.groupby(node.elts, lambda item: type(item) is gast.Starred):
            if is_starred:
                parts += [self.operator("spread", item, item.value) for item in run]
            else:
                parts.append(place(gast.List(list(run), gast.Load()), node))
        return self.operator("display", node, templates.constant(type(node).__name__.lower(), node), *parts)

    visit_Tuple = visit_List

    def visit_Dict(self, node: Node) -> Node:
        self.descend(node)
        if None not in node.keys:
            return self._entries(node)
        parts: list[Node] = []
        for is_starred, run in itertools.groupby(zip(node.keys, node.values, strict=True), lambda p: p[0] is None):
            keys, values = map(list, zip(*run, strict=True))
            if is_starred:
                parts += [self.operator("spread_entries", value, value) for value in values]
            else:
                parts.append(self._entries(place(gast.Dict(keys, values), node)))
        return self.operator("display", node, templates.constant("dict", node), *parts)

    def _entries(self, node: Node) -> Node:
        if not _may_be_traced(node.keys):
            return node
        return self.operator(
            "dict_of", node, *(part for pair in zip(node.keys, node.values, strict=True) for part in pair)
        )

    def _can_move(self, node: Node) -> bool:
        """The clauses get a scope each, so none may bind or read the variable of a later one."""
        clauses = node.generators
        if self.reads_frame or scopes.suspends([node]) or scopes.bound_names([node]) or len(clauses) > _MOST_CLAUSES:
            return False
        targets = [name for clause in clauses for name in scopes.bound_names([clause.target])]
        reads_later = any(_reads_later_variable(clauses[index:]) for index in range(len(clauses)))
        return len(targets) == len(set(targets)) and not reads_later

    def visit_Call(self, node: Node) -> Node:
        terms: Node = node.args[0] if node.args else None
        name = getattr(node.func, "id", None) or {"Counter": "Counter", "deque": "deque"}.get(called_name(node) or "")
        if name not in _REDUCERS or not self._can_defer(terms):
            return self.descend(node)
        node.args[0] = None
        self.descend(node)
        call = self.operator("reduce", node, node.func, *self._deferred(self.descend(terms)), *node.args[1:])
        call.keywords = node.keywords
        return call

    def _deferred(self, terms: Node) -> tuple[Node, Node]:
        """A function from some items to their terms, and the source of the items."""
        first = terms.generators[0]
        if len(terms.generators) > 1 and self._can_move(terms):
            generate, inner = self._deferred(place(gast.GeneratorExp(terms.elt, terms.generators[1:]), terms))
            names = {"term": self.context.reused("term"), "generate": generate, "inner": inner}
            template = "(term for term in ag.inner_terms(generate, lambda: inner))"
            if first.ifs:
                names |= {"keep": self.context.reused("keep"), "test": _taken_filters(first)}
                template = (
                    "(term for keep in (ag.truth(test),) if keep is not False"
                    " for term in ag.inner_terms(generate, lambda: inner, keep))"
                )
            flat = self.expression(template, terms, **names)
            terms.elt, terms.generators = flat.elt, [first, *flat.generators]
        last = terms.generators[-1]
        source, items = first.iter.args[0], self.context.reused("items")
        first.iter = templates.name(items, source)
        if last.ifs:
            test = _taken_filters(last)
            template = "(ag.when(keep, lambda: term) for keep in (ag.truth(test),) if keep is not False)"
            filtered = self.expression(template, test, keep=self.context.reused("keep"), term=terms.elt, test=test)
            terms.elt, terms.generators = filtered.elt, terms.generators + filtered.generators
        return self.expression("lambda items: terms", terms, items=items, terms=terms), source

    def _can_defer(self, terms: Node) -> bool:
        if not isinstance(terms, gast.GeneratorExp) or self.reads_frame or scopes.suspends([terms]):
            return False
        return not scopes.bound_names([terms])


def _taken_filters(clause: Node) -> Node:
    """The clause's filters as one test. It is left with none."""
    tests, clause.ifs = [static.args[0] for static in clause.ifs], []
    return place(gast.BoolOp(gast.And(), tests), tests[0]) if len(tests) > 1 else tests[0]


def _reads_later_variable(clauses: list[Node]) -> bool:
    later = scopes.bound_names(clause.target for clause in clauses[1:])
    read = [*clauses[0].ifs, *(clause.iter for clause in clauses[1:2])]
    return any(type(node) is gast.Name and node.id in later for part in read for node in walk(part))


def _may_be_traced(keys: list[Node]) -> bool:
    return any(type(node) in (gast.Name, gast.Call) for key in keys for node in walk(key))
