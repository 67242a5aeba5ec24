"""Each branch and loop body becomes a closure, handed to an operator that runs it or stages it.

    if x > 0:               def if_body():
        y = x * 2               nonlocal y
                                y = x * 2
                            ag__.if_stmt(x > 0, if_body, None)

The closures share the user's own variables, so the operators find them in the closures' cells.
"""

from __future__ import annotations

from typing import Any

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.helpers import Reads, helper_reads
from autograph_lite.analysis.liveness import Liveness
from autograph_lite.converters.declarations import declare_locals, hoist_declarations
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, blocks, called_name, clone, mangled, place, split_header

_LOOP_OPTIONS = {"maximum_iterations", "unroll", "vectorize"}
# Python 3.11 hashes code without its line, so its compiler slows down on many like closures of one name.
_CLOSURES_PER_NAME = 200


class ControlFlow(Rewriter):
    """Turn `if`, `while` and `for` into closures and operator calls."""

    name = "control_flow"
    statements_only = True

    def rewrite_function(self, function: Node) -> None:
        helpers = helper_reads(function)  # Before their own branches become closures.
        self.rewrite_body(function)
        header, body = split_header(hoist_declarations(function))
        suspends = scopes.suspends(body) or isinstance(function, gast.AsyncFunctionDef)
        closures = _Closures(self, function, suspends, helpers)
        body = closures.block(body)
        if closures.moved:
            header += declare_locals(function, closures.moved, body)
        if body and not suspends and not self.reads_frame:
            body = self.statements("with ag.scope:\n    body", body[0], body=body)
        function.body = header + body


class _Closures:
    """The control flow of one function."""

    def __init__(self, rewriter: Rewriter, function: Node, suspends: bool, helpers: dict[str, Reads]) -> None:
        self.moved: set[str] = set()  # The local variables that closures assign.
        self._rewriter, self._context = rewriter, rewriter.context
        self._may_suspend = suspends
        self._scope = scopes.Scope(function)
        self._liveness = Liveness(function, self._context.jumps, self._context.runtime_name, helpers)
        self._in_closure = False
        self._bound: dict[Node, set[str]] = {}
        self._count = 0

    def block(self, block: list[Node]) -> list[Node]:
        return [lowered for statement in block for lowered in self._statement(statement)]

    def _statement(self, node: Node) -> list[Node]:
        if isinstance(node, gast.AnnAssign) and self._in_closure and isinstance(node.target, gast.Name):
            # A nonlocal may not be annotated, and a function never evaluates such an annotation.
            return [place(gast.Assign([node.target], node.value, None) if node.value else gast.Pass(), node)]
        if not isinstance(node, (gast.If, gast.While, gast.For)) or self._stays_native(node):
            return [self._native(node)]
        return self._if(node) if isinstance(node, gast.If) else self._loop(node)

    def _stays_native(self, node: Node) -> bool:
        if self._rewriter.reads_frame:
            return True
        if self._in_closure:
            return False
        if isinstance(node, gast.If):
            return isinstance(node.body[0], gast.Break) or self._suspends([*node.body, *node.orelse])
        return self._suspends([getattr(node, "test", None) or node.target, *node.body, *node.orelse])

    def _suspends(self, nodes: list[Node]) -> bool:
        return self._may_suspend and scopes.suspends(nodes)

    def _native(self, node: Node) -> Node:
        if isinstance(node, (gast.If, gast.While)):
            node.test = self._rewriter.operator("static", node.test, node.test)
        elif isinstance(node, gast.For):
            node.iter = self._rewriter.operator("iterable", node.iter, node.iter)
        for inner in blocks(node):
            inner[:] = self.block(inner)
        return node

    def _closure(self, root: str, body: list[Node], anchor: Node, parameter: str | None = None) -> Node:
        assigned = self._bound_names(body)
        outer, self._in_closure = self._in_closure, True
        body = self.block(body)
        self._in_closure = outer
        self.moved |= assigned & self._scope.locals
        for declare, names in (gast.Nonlocal, assigned - self._scope.globals), (gast.Global, self._scope.globals):
            if names:
                body.insert(0, place(declare(sorted(names)), anchor))
        template = "def name(parameter):\n    body" if parameter else "def name():\n    body"
        name = self._context.reused(root, self._count // _CLOSURES_PER_NAME)
        self._count += 1
        closure = templates.statements(template, anchor, name=name, parameter=parameter, body=body)[0]
        self._context.reads_frame[closure] = False
        return closure

    def _bound_names(self, nodes: list[Node]) -> set[str]:
        """Remembered for each node, since every `if` around it asks again."""
        for node in nodes:
            if node not in self._bound and isinstance(node, gast.If):
                self._bound[node] = self._bound_names([node.test, *node.body, *node.orelse])
            elif node not in self._bound:
                self._bound[node] = scopes.bound_names([node])
        return set().union(*map(self._bound.__getitem__, nodes))

    def _assigned(self, nodes: list[Node]) -> list[str]:
        """The function's own variables among those that `nodes` assign. Any other outlives the call."""
        return sorted(self._bound_names(nodes) & self._scope.locals)

    def _spelled(self, names: list[str]) -> tuple[str, ...]:
        return tuple(mangled(name, self._rewriter.class_name) for name in names)

    def _call(self, operator: str, anchor: Node, *arguments: Node, **keywords: Node) -> list[Node]:
        return [place(gast.Expr(self._rewriter.operator(operator, anchor, *arguments, **keywords)), anchor)]

    def _if(self, node: Node) -> list[Node]:
        after_body, after_else = self._liveness.after_arms[node]
        if node in self._context.jumps.guards:
            return self._branch(node.test.operand, [], node.body, (after_else, after_body), node)
        return self._branch(node.test, node.body, node.orelse, (after_body, after_else), node)

    def _branch(self, test: Node, body: list[Node], orelse: list[Node], live: tuple[int, int], at: Node) -> list[Node]:
        assigned = self._assigned(body + orelse)
        needed = [set(self._liveness.needed(assigned, after)) for after in live]
        dead = tuple(self._spelled([name for name in assigned if name not in kept]) for kept in needed)
        roots = ("if_body", "else_body")
        arms = [arm and self._closure(root, arm, at) for root, arm in zip(roots, (body, orelse), strict=True)]
        names = [templates.name(arm.name, at) if arm else templates.constant(None, at) for arm in arms]
        keywords = {"dead": templates.constant(dead, at)} if any(dead) else {}
        return [*filter(None, arms), *self._call("if_stmt", at, test, *names, **keywords)]

    def _loop(self, node: Node) -> list[Node]:
        needs = self._liveness.around_loop[node]
        keywords, body = {}, node.body
        stop = body[-1].test if isinstance(body[-1], gast.If) and isinstance(body[-1].body[0], gast.Break) else None
        if stop:
            keywords["stop"], body = templates.thunk(stop), body[:-1]
        assigned = self._assigned([getattr(node, "test", None) or node.target, *body])
        carried = self._liveness.needed(assigned, needs.on_entry)
        results = self._liveness.needed(assigned, needs.afterwards)
        if stop and node.orelse and stop.id not in results:
            results.append(stop.id)
        scratch = sorted(set(assigned).difference(carried, results))
        written = sorted(scopes.indexed_names(body).difference(assigned))
        roles = {"carried": carried, "results": results, "scratch": scratch, "written": written}
        if isinstance(node, gast.For):
            roles["appended"] = sorted(set(filter(None, map(_appended_name, body))).difference(assigned))
        for role, names in roles.items():
            if names:
                keywords[role] = templates.constant(self._spelled(names), node)
        if options := self._options(body):
            keywords["options"] = options
        if isinstance(node, gast.While):
            test = self._rewriter.statements("return ag.truth(test)", node, test=node.test)
            closures = [self._closure("loop_test", test, node), self._closure("loop_body", body, node)]
            operator, first, anchor = "while_stmt", templates.name(closures[0].name, node), node
        else:
            item = self._context.reused("item")
            body = templates.statements("target = item", node, target=node.target, item=item) + body
            closures = [self._closure("loop_body", body, node, item)]
            operator, first, anchor = "for_stmt", node.iter, node.iter
        lowered = closures + self._call(operator, anchor, first, templates.name(closures[-1].name, node), **keywords)
        if not (stop and node.orelse):
            return lowered + self.block(node.orelse)
        stopped = templates.name(stop.id, node)
        return lowered + self._branch(stopped, [], node.orelse, (needs.skipping_else, needs.after_else), node)

    def _options(self, body: list[Node]) -> Node | None:
        """What may be a call of `set_loop_options`, to be evaluated if the loop meets a traced value."""
        for statement in body:
            call = getattr(statement, "value", None)
            if isinstance(statement, gast.Assign) and isinstance(call, gast.Constant):
                continue  # A flag.
            keywords = call.keywords if isinstance(call, gast.Call) and not call.args else []
            if keywords and {keyword.arg for keyword in keywords} <= _LOOP_OPTIONS:
                call = clone(call)
                values = {keyword.arg: keyword.value for keyword in call.keywords}
                return templates.thunk(self._rewriter.operator("loop_options", call, call.func, **values))
            break
        return None


def _appended_name(statement: Node) -> str | None:
    """The list of ``ag__.appended_to(items).append(...)``. See `stacked_lists.py`."""
    call: Any = getattr(statement, "value", None)
    marker = getattr(call.func, "value", None) if isinstance(statement, gast.Expr) and called_name(call) else None
    return getattr(marker.args[0], "id", None) if marker and called_name(marker) == "appended_to" else None
