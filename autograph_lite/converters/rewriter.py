"""The visitor under the built-in passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import gast
from gast import AST

from autograph_lite.analysis import scopes
from autograph_lite.converters.base import Context, Pass, PipelineContext
from autograph_lite.options import Variant
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import CHILD_FIELDS, DEFINITIONS, FUNCTIONS, Node, blocks

# Annotations are the user's data, and patterns admit no calls.
_UNTOUCHED = {"annotation", "pattern", "type_params"}
_LEAVES = frozenset({gast.Name, gast.Constant})
_SCOPES = frozenset({*FUNCTIONS, gast.ClassDef})


class Rewriter(Pass):
    """Calls ``visit_<Node>`` on the code of each function, and puts the result in the node's place.

    Code at the level of a module or a class is searched for functions and otherwise left alone.
    """

    statements_only: ClassVar[bool] = False  # Set by a pass that need not look inside expressions.
    _visitors: ClassVar[dict[type, Callable[..., Any]]]

    context: PipelineContext
    function: Node | None = None  # The function whose own code is being visited.
    class_name: str | None = None
    level = 0  # How many statements around this one were entered by `descend_a_level`.
    _depth = 0

    def __init_subclass__(cls) -> None:
        cls._visitors = {getattr(gast, name[6:]): getattr(cls, name) for name in dir(cls) if name.startswith("visit_")}

    def transform(self, tree: Node, context: Context) -> Node:
        assert isinstance(context, PipelineContext)
        self.context, self.class_name = context, context.class_name
        return self.visit(tree)

    def rewrite_function(self, function: Node) -> None:
        """Rewrite the body of `function` in place."""
        self.rewrite_body(function)

    def rewrite_body(self, node: Node) -> None:
        node.body = self.rewrite_block(node.body) if isinstance(node.body, list) else self.visit(node.body)

    def rewrite_block(self, nodes: list[Any]) -> list[Any]:
        rewritten: list[Any] = []
        for node in nodes:
            result = self.visit(node) if isinstance(node, AST) else node
            if type(result) is list:
                rewritten += result
            else:
                rewritten.append(result)
        return rewritten

    def visit(self, node: Node) -> Any:
        kind = type(node)
        if kind in _LEAVES:
            return node
        if kind in _SCOPES:
            return self._enter_class(node) if kind is gast.ClassDef else self._enter_function(node)
        if kind in self._visitors and self.function is not None:
            return self._visitors[kind](self, node)
        return self.descend(node)

    def descend(self, node: Node) -> Node:
        """Rewrite what is under `node`."""
        if self.statements_only and not isinstance(node, gast.Module):
            for block in blocks(node):
                block[:] = self.rewrite_block(block)
            return node
        for field in CHILD_FIELDS[type(node)]:
            value = getattr(node, field, None)
            if value is None or field in _UNTOUCHED:
                continue
            if type(value) is list:
                setattr(node, field, self.rewrite_block(value))
            elif isinstance(value, AST):
                setattr(node, field, self.visit(value))
        return node

    def descend_a_level(self, node: Node) -> None:
        self.level += 1
        self.descend(node)
        self.level -= 1

    def visit_TypeAlias(self, node: Node) -> Node:
        return node

    def _enter_function(self, node: Node) -> Node:
        if not self.statements_only:
            node.args.defaults = self.rewrite_block(node.args.defaults)
            node.args.kw_defaults = self.rewrite_block(node.args.kw_defaults)
        outer = self.function
        self._depth += 1
        if self._depth == 1 and self.context.variant is Variant.PLAIN and not self.wants_plain_function():
            self.function = None
            self.rewrite_body(node)
        else:
            self.function = node
            if node not in self.context.reads_frame:
                self.context.reads_frame[node] = scopes.reads_own_frame(node)
            self.rewrite_function(node)
        self.function = outer
        self._depth -= 1
        return node

    def _enter_class(self, node: Node) -> Node:
        outer = self.function, self.class_name
        self.function, self.class_name = None, node.name
        self.rewrite_body(node)
        self.function, self.class_name = outer
        return node

    def wants_plain_function(self) -> bool:
        """Whether to visit an outermost function that will have no staged body."""
        return False

    @property
    def reads_frame(self) -> bool:
        """Whether the function calls `locals` or the like, so that it can be given no new variable or closure."""
        return self.context.reads_frame[self.function]

    @property
    def can_restructure(self) -> bool:
        """Whether the function is a `def` that can be given new statements and variables."""
        return isinstance(self.function, DEFINITIONS) and not self.reads_frame

    def operator(self, name: str, anchor: Node, /, *arguments: Node, **keywords: Node) -> Node:
        """A call of the runtime's operator `name`."""
        return templates.method_call(self.context.runtime_name, name, anchor, *arguments, **keywords)

    def operator_name(self, node: Node) -> str | None:
        """The runtime's operator that `node` calls, if it is such a call."""
        owner = getattr(getattr(node, "func", None), "value", None)
        return node.func.attr if getattr(owner, "id", None) == self.context.runtime_name else None

    def statements(self, template: str, anchor: Node, /, **parts: Any) -> list[Node]:
        """Fill a template, in which `ag` is the runtime."""
        return templates.statements(template, anchor, ag=self.context.runtime_name, **parts)

    def expression(self, template: str, anchor: Node, /, **parts: Any) -> Node:
        return templates.expression(template, anchor, ag=self.context.runtime_name, **parts)
