"""The optimisation for plain values: native control flow, behind one test at the top of each function.

    def f(x):
        if ag__.tracing():
            ...  # closures and operators
        else:
            ...  # the user's statements

While no framework traces, no condition can be traced. What is left to convert is each call, since the callee may
start a trace or write into an array, and each write into an immutable array, with the views that must see it.
"""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.containers import LITERALS, literal_variables
from autograph_lite.analysis.helpers import direct_helpers
from autograph_lite.converters.access import unpacks
from autograph_lite.converters.base import Context, Pass, PipelineContext
from autograph_lite.converters.declarations import hoist_declarations
from autograph_lite.converters.handlers import pass_refusals_on, watch_with
from autograph_lite.converters.held_operands import guard_held_operands
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.options import Variant
from autograph_lite.syntax.nodes import Node, place, split_header

_VIEW_ATTRIBUTES = {"T", "mT", "flatten", "real", "imag"}


class PlainPath(Pass):
    """Give each function a native body too, for when nothing is being traced."""

    name = "plain_path"

    def transform(self, tree: Node, context: Context) -> Node:
        assert isinstance(context, PipelineContext)
        if context.variant is Variant.STAGED:
            return tree
        return _NativeBodies().transform(context.user_tree, context)


class _NativeBodies(Rewriter):
    """Rewrites the copy of the user's tree. Each function's ``origin`` has become its staged form."""

    _literals: frozenset[str] = frozenset()  # The variables that are sure to hold a builtin container.
    _helpers: frozenset[Node] = frozenset()  # The nested functions that only native bodies can call.
    _helper_names: frozenset[str] = frozenset()

    def wants_plain_function(self) -> bool:
        return True

    def rewrite_function(self, function: Node) -> None:
        outer = self._literals, self._helpers, self._helper_names
        if not self.reads_frame:
            helpers = direct_helpers(function)
            self._literals |= literal_variables(function)
            self._helpers = frozenset(helpers.values())
            self._helper_names = self._helper_names.union(helpers)
        self.rewrite_body(function)
        self._literals, self._helpers, self._helper_names = outer
        if function in self._helpers or (self._depth == 1 and self.context.variant is Variant.PLAIN):
            return
        staged = function.origin
        if isinstance(function, gast.Lambda):
            tracing = self.operator("tracing", function)
            function.body = place(gast.IfExp(tracing, staged.body, function.body), function)
            return
        header, staged_body = split_header(staged.body)
        native = split_header(hoist_declarations(function))[1]
        if not native:
            return
        first = native[0]  # On its line, the test is no step of its own for a debugger.
        # A nested function may be traced later, and then reads these.
        for flag in self.context.bound_flags.get(staged, ()):
            native[:0] = self.statements("flag = True", first, flag=flag)
        function.body = [*header, place(gast.If(self.operator("tracing", first), staged_body, native), first)]

    def _is_builtin(self, node: Node) -> bool:
        return isinstance(node, LITERALS) or (type(node) is gast.Name and node.id in self._literals)

    def _guarded(self, operator: str, owner: Node) -> Node:
        """``ag__.operator(owner)``, unless `owner` cannot be an array."""
        return owner if self._is_builtin(owner) else self.operator(operator, owner, owner)

    def _consumed(self, node: Node) -> Node:
        """Rewrite an operand that is used up at once, so that it does not matter whether it is a view."""
        if not (isinstance(node, gast.Subscript) and isinstance(node.ctx, gast.Load)):
            return self.visit(node)
        if any(isinstance(part, (gast.Call, gast.List, gast.ListComp)) for part in scopes.own_nodes([node.slice])):
            return self.visit(node)  # A call may write into the array, and JAX takes no list as an index.
        node.value, node.slice = self._consumed(node.value), self._consumed(node.slice)
        return node

    def visit_Tuple(self, node: Node) -> Node:
        guard_held_operands(self, node)
        return self.descend(node)

    visit_List = visit_Tuple

    def visit_BinOp(self, node: Node) -> Node:
        guard_held_operands(self, node)
        node.left, node.right = self._consumed(node.left), self._consumed(node.right)
        return node

    def visit_Compare(self, node: Node) -> Node:
        node.left, node.comparators = self._consumed(node.left), [self._consumed(part) for part in node.comparators]
        return node

    def visit_If(self, node: Node) -> Node:
        node.test = self._consumed(node.test)
        node.body, node.orelse = self.rewrite_block(node.body), self.rewrite_block(node.orelse)
        return node

    visit_While = visit_If

    def visit_AugAssign(self, node: Node) -> Node:
        node.target, node.value = self.visit(node.target), self._consumed(node.value)
        return node

    def visit_Subscript(self, node: Node) -> Node:
        node.value, node.slice = self._guarded("plain_items", self.visit(node.value)), self._consumed(node.slice)
        return node

    def visit_Attribute(self, node: Node) -> Node:
        self.descend(node)
        if node.attr in _VIEW_ATTRIBUTES and isinstance(node.ctx, gast.Load):
            node.value = self.operator("attributes", node.value, node.value)
        return node

    def visit_Call(self, node: Node) -> Node:
        if self.operator_name(node):
            return self.descend(node)
        guard_held_operands(self, node)
        self.descend(node)
        is_builtin_method = isinstance(node.func, gast.Attribute) and self._is_builtin(node.func.value)
        if not is_builtin_method and getattr(node.func, "id", None) not in self._helper_names:
            node.func = self.operator("plain_callee", node.func, node.func)
        return node

    def visit_For(self, node: Node) -> Node:
        # As in `for source, target in pairs: target[0] = ...`, a later item may hold the array that is written.
        unpacks_items = type(node) is gast.For and type(node.target) is not gast.Name
        writes_items = unpacks_items and scopes.indexed_names(node.body) & scopes.bound_names([node.target])
        self.descend(node)
        if not getattr(node, "is_async", False):
            node.iter = self._guarded("iterable", node.iter)
        if writes_items:
            node.iter = self.operator("watched", node.iter, node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Assign(self, node: Node) -> Node:
        self.descend(node)
        if unpacks(node):
            node.value = self._guarded("iterable", node.value)
        return node

    def visit_Try(self, node: Node) -> Node:
        self.descend(node)
        return pass_refusals_on(self, node) if node.handlers else node

    visit_TryStar = visit_Try

    def visit_With(self, node: Node) -> Node:
        self.descend_a_level(node)
        return watch_with(self, node) if self.can_restructure else node
