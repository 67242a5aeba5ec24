"""A variable that may be unbound gets a flag, which a graph can carry where it could not carry the absence.

if x > 0:                 y_bound = False
    y = x                 if x > 0:
return y                      y = x
                              y_bound = True
                          return ag__.local(lambda: y, y_bound)
"""

from __future__ import annotations

from typing import Any

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.assignment import Assignment
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import DEFINITIONS, Node, place, split_header, walk

_BRANCHING = (gast.If, gast.For, gast.While, gast.Match)
_CONDITIONAL = (*_BRANCHING, gast.Assert, gast.BoolOp, gast.IfExp)


def _is_conditional(node: Node) -> bool:
    return type(node) in _CONDITIONAL or (type(node) is gast.Compare and len(node.ops) > 1)


def _read_unchecked(function: Node) -> set[str]:
    """The names that are read in those parts of nested definitions which no pass rewrites."""
    names: set[str] = set()
    for node in walk(function):
        if node is not function and isinstance(node, (*scopes.NAMED_SCOPES, gast.TypeAlias)):
            names |= scopes.read_lazily(node)
        if type(node) is gast.ClassDef:
            parts = scopes.own_nodes([*scopes.evaluated_outside(node), *node.body])
        elif node is not function and isinstance(node, DEFINITIONS):
            defaults = *node.args.defaults, *node.args.kw_defaults
            parts = scopes.own_nodes(part for part in scopes.evaluated_outside(node) if part not in defaults)
        else:
            continue
        names.update(part.id for part in parts if type(part) is gast.Name and isinstance(part.ctx, gast.Load))
    return names


class UnboundNames(Rewriter):
    """Check each read of a variable that may be unbound."""

    name = "unbound_names"

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._own: dict[str, str] = {}  # The flags of this function's variables.
        self._inherited: dict[str, str] = {}  # The flags of the variables of the functions around it.
        self._doubtful: dict[Node, str] = {}  # The names that need a check, and the operator that makes it.
        self._unchecked: set[str] = set()

    def rewrite_function(self, function: Node) -> None:
        outer = self._own, self._inherited, self._doubtful, self._unchecked
        scope = scopes.Scope(function)
        visible = {} if self.reads_frame else {**self._inherited, **self._own}
        hidden = scope.locals | scope.globals
        self._inherited = {name: flag for name, flag in visible.items() if name not in hidden}
        self._own, self._doubtful = {}, {}
        conditional = list(filter(_is_conditional, scopes.own_nodes(scopes.body_of(function))))
        if conditional and not self.reads_frame:
            self._choose_flags(function, scope, conditional)
        if self._own:
            self._unchecked = self._unchecked | _read_unchecked(function) & self._own.keys()
        if function in self.context.borrowed:
            self._treat_as_local(function, self.context.borrowed[function] & self._inherited.keys())
        self.rewrite_body(function)
        if self._own or self._inherited:
            self._declare_flags(function, scope)
        self._own, self._inherited, self._doubtful, self._unchecked = outer

    def _choose_flags(self, function: Node, scope: scopes.Scope, conditional: list[Node]) -> None:
        analysis = Assignment(function, scope)
        self._doubtful = {node: "free" if node in analysis.in_own_frame else "local" for node in analysis.doubtful}
        if not self.can_restructure:
            return  # A lambda binds a name only under a plain condition, so it needs no flags.
        names = {node.id for node in analysis.doubtful}
        if analysis.captured_early:
            names |= analysis.captured_early & scopes.bound_names(conditional)
        self._own = {name: self.context.fresh(f"{name.lstrip('_') or 'it'}_bound") for name in sorted(names)}
        self.context.bound_flags[function] = list(self._own.values())

    def _treat_as_local(self, step: Node, names: set[str]) -> None:
        """The program wrote these as local variables, and expects their `UnboundLocalError`."""
        scope = scopes.Scope(step)
        scope.locals = names
        analysis = Assignment(step, scope)
        self._doubtful |= dict.fromkeys(analysis.doubtful - analysis.in_own_frame, "local")

    def _declare_flags(self, function: Node, scope: scopes.Scope) -> None:
        if not isinstance(function, DEFINITIONS):
            return
        header, body = split_header(function.body)
        for name in sorted(scope.nonlocals & self._inherited.keys()):
            header += self.statements("nonlocal flag", function, flag=self._inherited[name])
        for name in self._own:
            header += self._set([name], name in scope.parameters, function)
        function.body = header + body

    def _flag(self, name: str) -> str | None:
        return self._own.get(name) or self._inherited.get(name)

    def _set(self, names: Any, value: bool, anchor: Node) -> list[Node]:
        flags = sorted(filter(None, map(self._flag, names)))
        template = f"flag = {value}"
        return [statement for flag in flags for statement in self.statements(template, anchor, flag=flag)]

    def _read(self, node: Node) -> Node:
        flag = self._flag(node.id)
        is_bound = templates.name(flag, node) if flag else templates.constant(True, node)
        read = templates.thunk(templates.name(node.id, node))
        return self.operator(self._doubtful.get(node, "free"), node, read, is_bound)

    def visit(self, node: Node) -> Any:
        if self.function is None or not (self._own or self._inherited or self._doubtful):
            return super().visit(node)
        if isinstance(node, gast.Name):
            doubtful = node in self._doubtful or node.id in self._inherited
            return self._read(node) if doubtful and isinstance(node.ctx, gast.Load) else node
        if self._unchecked and isinstance(node, _BRANCHING):
            names = sorted(filter(self._flag, self._unchecked & scopes.bound_names([node])))
            template = "ag.same_on_all_paths(flag, '{}')"
            checks = [self.statements(template.format(name), node, flag=self._flag(name))[0] for name in names]
            return [super().visit(node), *checks]
        if isinstance(node, gast.Delete) and (len(node.targets) > 1 or hasattr(node.targets[0], "elts")):
            # Each target is checked when its turn comes.
            parts = node.targets if len(node.targets) > 1 else node.targets[0].elts
            return self.rewrite_block([place(gast.Delete([part]), part) for part in parts]) or node
        targets = node.targets if isinstance(node, (gast.Assign, gast.Delete)) else [node]
        if isinstance(node, (gast.AnnAssign, gast.AugAssign)):
            targets = [node.target] if node.value else []
        elif not isinstance(node, (gast.Assign, gast.Delete, gast.Import, gast.ImportFrom, gast.TypeAlias)):
            names = scopes.names_bound_by(node) if isinstance(node, gast.stmt) else []
            return [super().visit(node), *self._set(names, True, node)] if names else super().visit(node)
        checks = [
            templates.statements("check", node, check=self._read(name))[0]
            for name in scopes.own_nodes(targets)
            if name in self._doubtful and not isinstance(name.ctx, gast.Load)
        ]
        flags = self._set(scopes.bound_names(targets), not isinstance(node, gast.Delete), node)
        return [*checks, super().visit(node), *flags]

    def visit_NamedExpr(self, node: Node) -> Node:
        self.descend(node)
        flag = self._flag(node.target.id)
        return self.expression("(binding, (flag := True))[0]", node, binding=node, flag=flag) if flag else node

    def _flag_in_body(self, node: Node, targets: list[Node]) -> Node:
        self.descend(node)
        node.body[:0] = self._set(scopes.bound_names(filter(None, targets)), True, node)
        return node

    def visit_For(self, node: Node) -> Node:
        return self._flag_in_body(node, [node.target])

    def visit_With(self, node: Node) -> Node:
        return self._flag_in_body(node, [item.optional_vars for item in node.items])

    visit_AsyncFor, visit_AsyncWith = visit_For, visit_With

    def visit_ExceptHandler(self, node: Node) -> Node:
        self._flag_in_body(node, [node.name])
        node.body += self._set([node.name.id] if node.name else [], False, node)
        return node

    def visit_match_case(self, node: Node) -> Node:
        self.descend(node)
        for flag in sorted(filter(None, map(self._flag, scopes.bound_names([node.pattern])))):
            template = "(flag := True) and guard" if node.guard else "(flag := True)"
            node.guard = self.expression(template, node.pattern, flag=flag, guard=node.guard)
        return node
