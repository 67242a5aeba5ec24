"""`and`, `or`, `not`, conditional expressions and chained comparisons. An operand that may be skipped is a lambda."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.declarations import declare_locals
from autograph_lite.converters.operators import SYMBOLS
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import DEFINITIONS, Node, split_header

# The operators that want only the truth of their first argument.
_TESTS = {"if_stmt", "provided", "truth", "static"}


class Logic(Rewriter):
    """Turn the lazy operators into calls that run them or stage them."""

    name = "logic"
    _deferred = False  # Whether the code being visited is moving into a lambda.
    _assigned: frozenset[str] = frozenset()  # The targets of the walruses that have moved.

    def rewrite_function(self, function: Node) -> None:
        outer = self._deferred, self._assigned
        self._deferred, self._assigned = False, frozenset()
        self.rewrite_body(function)
        if self._assigned:
            scope = scopes.Scope(function)
            header, body = split_header(function.body)
            own = set(self._assigned) - scope.globals - scope.nonlocals
            function.body = header + declare_locals(function, own, body) + body
        self._deferred, self._assigned = outer

    def _can_defer(self, operands: list[Node]) -> bool:
        if self.reads_frame or scopes.suspends(operands):
            return False
        return isinstance(self.function, DEFINITIONS) or not scopes.bound_names(operands)

    def _defer(self, node: Node, as_test: bool = False) -> Node:
        outer, self._deferred = self._deferred, True
        node = self._test(node) if as_test else self.visit(node)
        self._deferred = outer
        return templates.thunk(node)

    def _test(self, node: Node) -> Node:
        """Rewrite an expression of which only the truth matters, so that its operands may differ in type."""
        if isinstance(node, gast.BoolOp):
            return self._bool_op(node, as_test=True)
        if isinstance(node, gast.Compare):
            return self._chain(node, "chain_holds")
        return self._if_exp(node, as_test=True) if isinstance(node, gast.IfExp) else self.visit(node)

    def visit_Call(self, node: Node) -> Node:
        if self.operator_name(node) not in _TESTS:
            return self.descend(node)
        node.args = [self._test(node.args[0]), *map(self.visit, node.args[1:])]
        return node

    def visit_UnaryOp(self, node: Node) -> Node:
        if not isinstance(node.op, gast.Not):
            return self.descend(node)
        return self.operator("not_", node, self._test(node.operand))

    def visit_BoolOp(self, node: Node) -> Node:
        return self._bool_op(node, as_test=False)

    def _bool_op(self, node: Node, as_test: bool) -> Node:
        first, *rest = node.values
        if not self._can_defer(rest):
            node.values = [self._test(value) if as_test else self.visit(value) for value in node.values]
            guard = "static" if as_test else "plain"
            node.values[:-1] = [self.operator(guard, value, value) for value in node.values[:-1]]
            return node
        names = ("all_of", "any_of") if as_test else ("and_", "or_")
        first = self._test(first) if as_test else self.visit(first)
        deferred = [self._defer(value, as_test) for value in rest]
        return self.operator(names[isinstance(node.op, gast.Or)], node, first, *deferred)

    def visit_IfExp(self, node: Node) -> Node:
        return self._if_exp(node, as_test=False)

    def _if_exp(self, node: Node, as_test: bool) -> Node:
        test, arms = self._test(node.test), [node.body, node.orelse]
        if not self._can_defer(arms):
            node.test = self.operator("static", test, test)
            node.body, node.orelse = map(self._test if as_test else self.visit, arms)
            return node
        if as_test:
            arms = [self.operator("truth", arm, arm) for arm in arms]
        return self.operator("if_exp", node, test, *map(self._defer, arms))

    def visit_Compare(self, node: Node) -> Node:
        return self._chain(node, "chain")

    def _chain(self, node: Node, operator: str) -> Node:
        second, *rest = node.comparators
        if not rest or not self._can_defer(rest):
            return self.descend(node)
        operands = [self.visit(node.left), self.visit(second), *map(self._defer, rest)]
        symbols = templates.constant(tuple(SYMBOLS[type(op)] for op in node.ops), node)
        return self.operator(operator, node, symbols, *operands)

    def visit_NamedExpr(self, node: Node) -> Node:
        self.descend(node)
        if not self._deferred:
            return node
        # Inside a lambda the walrus would bind the lambda's own variable.
        self._assigned |= {node.target.id}
        return self.operator("assign", node, templates.thunk(templates.name(node.target.id, node)), node.value)
