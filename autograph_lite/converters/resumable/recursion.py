"""The form of a function that the runtime asks for once it has found it to recurse on a traced value.

Each recursive call becomes a statement of its own, at which the step is suspended. Calling the function then only
binds its arguments, and gives the step.
"""

from __future__ import annotations

import itertools
import textwrap
from typing import Any

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.suspensions import Names
from autograph_lite.converters.declarations import hoist_declarations
from autograph_lite.converters.resumable.steps import Steps, step_function
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import CHILD_FIELDS, Node, called_name, mangled, place, split_header, walk

WHOLE_LOOPS = "<whole loops>"  # Among the names of the recursive calls, it asks that no step end at a loop's head.
# A comprehension, as its first value and what each term does to that.
_FOLDS = {
    "sum": ("0", "result = result + term"),
    "list": ("[]", "result = result + [term]"),
    "any": ("False", "if term:\n    result = True\n    break"),
    "all": ("True", "if not term:\n    result = False\n    break"),
    "max": ("None", "it = term\nif result is None or it > result:\n    result = it"),
    "min": ("None", "it = term\nif result is None or it < result:\n    result = it"),
}
_IN_ORDER = (
    gast.BinOp,
    gast.UnaryOp,
    gast.Call,
    gast.keyword,
    gast.Starred,
    gast.Tuple,
    gast.List,
    gast.Subscript,
    gast.Attribute,
    gast.Set,
)


class _Hoisting:
    """Takes the recursive calls out of expressions. One that it cannot take out stays, and is refused if it is made."""

    def __init__(self, rewriter: Rewriter, function: Node) -> None:
        self._rewriter, self._locals = rewriter, scopes.Scope(function).locals
        self.points: set[Node] = set()

    def _is_recursive(self, node: Node) -> bool:
        return called_name(node) in self._rewriter.context.recursive_calls

    def _has_call(self, node: Node) -> bool:
        return any(map(self._is_recursive, scopes.own_nodes([node])))

    def block(self, block: list[Node]) -> list[Node]:
        lowered: list[Node] = []
        for node in block:
            self._statement(node, lowered)
        return lowered

    def _statement(self, node: Node, out: list[Node]) -> None:
        value = getattr(node, "value", None)
        if not self._has_call(node):
            pass
        elif isinstance(node, (gast.If, gast.While, gast.For)):
            if isinstance(node, gast.If):
                node.test = self._value(node.test, out)
            elif isinstance(node, gast.For):
                node.iter = self._value(node.iter, out)
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        elif isinstance(node, gast.Return) and isinstance(value, gast.IfExp):
            arms = ([place(gast.Return(arm), arm)] for arm in (value.body, value.orelse))
            return self._statement(place(gast.If(value.test, *arms), value), out)
        elif isinstance(node, gast.Return) and self._is_recursive(value):
            self._operands(value, out)
            self.points.add(node)
        elif isinstance(node, gast.AugAssign) and getattr(node.target, "id", None) not in self._locals:
            if isinstance(node.target, gast.Name) or not self._has_call(node.target):
                return self._update(node, out)
        elif isinstance(node, (gast.Return, gast.Expr, gast.Assign, gast.AnnAssign, gast.AugAssign)) and value:
            node.value = self._value(value, out)
        out.append(node)

    def _update(self, node: Node, out: list[Node]) -> None:
        """Python reads the target before it makes the call, which may change it."""
        target = node.target
        if isinstance(target, gast.Subscript) and not isinstance(target.slice, (gast.Slice, gast.Tuple)):
            target.slice = self._held(target.slice, out)
        read = gast.parse(gast.unparse(target), mode="eval").body
        for part in gast.walk(read):
            place(part, target)
        old = self._held(read, out)
        node.target, node.value = self._store(old.id, node), self._value(node.value, out)
        out += [node, place(gast.Assign([target], old, None), node)]

    def _store(self, name: str, anchor: Node) -> Node:
        return place(gast.Name(name, gast.Store(), None, None), anchor)

    def _assign(self, name: str, value: Node) -> Node:
        return place(gast.Assign([self._store(name, value)], value, None), value)

    def _held(self, node: Node, out: list[Node]) -> Node:
        """`node`, evaluated now."""
        if isinstance(node, (gast.keyword, gast.Starred)):
            node.value = self._held(node.value, out)
        if isinstance(node, (gast.Constant, gast.keyword, gast.Starred)) or getattr(node, "id", None) in self._locals:
            return node
        name = self._temporary()
        out.append(self._assign(name, node))
        return templates.name(name, node)

    def _temporary(self) -> str:
        self._locals.add(name := self._rewriter.context.fresh("value"))
        return name

    def _value(self, node: Node, out: list[Node]) -> Node:
        """An expression for `node` without recursive calls, once the statements in `out` have run."""
        if not self._has_call(node):
            return node
        if isinstance(node, (gast.IfExp, gast.BoolOp)):
            name = self._temporary()
            out += self.block(self._lazy(node, name))
            return templates.name(name, node)
        if (loop := self._as_loop(node, name := self._temporary())) is not None:
            out += self.block(loop)
            return templates.name(name, node)
        if isinstance(node, _IN_ORDER) or (isinstance(node, gast.Compare) and len(node.ops) == 1):
            self._operands(node, out)
        if not self._is_recursive(node):
            return node
        out.append(self._assign(name, node))
        self.points.add(out[-1])
        return templates.name(name, node)

    def _lazy(self, node: Node, name: str) -> list[Node]:
        if isinstance(node, gast.IfExp):
            return [place(gast.If(node.test, [self._assign(name, node.body)], [self._assign(name, node.orelse)]), node)]
        template = "if name:\n    rest" if isinstance(node.op, gast.And) else "if not name:\n    rest"
        rest: list[Node] = []
        for operand in reversed(node.values):
            rest = [self._assign(name, operand), *(rest and templates.statements(template, node, name=name, rest=rest))]
        return rest

    def _as_loop(self, node: Node, name: str) -> list[Node] | None:
        is_fold = (
            called_name(node) in _FOLDS and type(node.func) is gast.Name and len(node.args) == 1 and not node.keywords
        )
        kind, terms = (node.func.id, node.args[0]) if is_fold else ("list", node)
        if not (type(terms) is gast.ListComp or (is_fold and type(terms) is gast.GeneratorExp)) or kind in self._locals:
            return None
        is_cut_short = kind in ("any", "all") and (len(terms.generators) > 1 or type(terms) is gast.ListComp)
        if is_cut_short or not self._rename_variables(terms):
            return None
        first, step = _FOLDS[kind]
        loop = f"while True:\n{textwrap.indent(step, '    ')}"  # A `break` parses only in a loop.
        body = templates.statements(loop, node, result=name, term=terms.elt, it=self._temporary())[0].body
        for clause in reversed(terms.generators):
            for test in reversed(clause.ifs):
                body = [place(gast.If(test, body, []), test)]
            body = [place(gast.For(clause.target, clause.iter, body, [], None), node)]
        ending = f"if result is None:\n    raise ValueError('{kind}() arg is an empty sequence')" * (first == "None")
        return [
            *templates.statements(f"result = {first}", node, result=name),
            *body,
            *templates.statements(ending, node, result=name),
        ]

    def _rename_variables(self, terms: Node) -> bool:
        """As those of a `for`, they would be the function's own. Returns whether it could be done."""
        variables = scopes.comprehension_variables(terms)
        outside = set(walk(terms.generators[0].iter))
        inside = [each for each in walk(terms) if each not in outside]
        if any(type(each) is gast.Lambda and variables & set(scopes.parameters(each)) for each in inside):
            return False
        names = {name: self._rewriter.context.fresh(name) for name in sorted(variables)}
        for each in inside:
            if type(each) is gast.Name:
                each.id = names.get(each.id, each.id)
        self._locals.update(names.values())
        return True

    def _operands(self, node: Node, out: list[Node]) -> None:
        """Take the calls out of its parts. Those before the last call keep their turn, apart from a function's name."""
        slots: list[tuple[Any, Any]] = []
        for field in CHILD_FIELDS[type(node)]:
            value = getattr(node, field)
            slots += [(value, at) for at in range(len(value))] if type(value) is list else [(vars(node), field)]
        slots = [(held, index) for held, index in slots if isinstance(held[index], gast.AST)]
        last = max((at for at, (held, index) in enumerate(slots) if self._has_call(held[index])), default=-1)
        for at, (held, index) in enumerate(slots[: last + 1]):
            held[index] = self._value(held[index], out)
            if at < last and index != "func":
                held[index] = self._held(held[index], out)


def _passed_on(call: Node, parameters: list[str]) -> set[str]:
    """The parameters that the call seems to give themselves."""
    rest = parameters[isinstance(call.func, gast.Attribute) :]
    pairs = [*zip(rest, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    return {name for name, value in pairs if getattr(value, "id", None) == name}


def _helpers(body: list[Node]) -> list[Node]:
    """The leading `def`s that mean the same whenever they run. A resumed frame makes them anew, over its variables."""
    leading = itertools.takewhile(lambda node: isinstance(node, (gast.FunctionDef, gast.Assign)), body)
    return [
        node
        for node in leading
        if type(node) is gast.FunctionDef
        and not (node.decorator_list or node.args.defaults or any(node.args.kw_defaults))
        and node.name not in scopes.bound_names([other for other in body if other is not node])
    ]


def rewrite(rewriter: Rewriter, function: Node) -> None:
    header, body = split_header(hoist_declarations(function))
    hoisting, machine = _Hoisting(rewriter, function), rewriter.context.fresh("machine")
    helpers = _helpers(body)
    read_by_helpers = frozenset[str]().union(*map(scopes.free_names, helpers))
    hoisted = hoisting.block([node for node in body if node not in helpers])
    steps = Steps(
        rewriter, hoisted, hoisting.points.__contains__, pauses=WHOLE_LOOPS not in rewriter.context.recursive_calls
    )
    steps.live = {point: live | read_by_helpers for point, live in steps.live.items()}
    scope, assigned = scopes.Scope(function), scopes.bound_names(steps.body)
    own = (assigned | set(scope.parameters)) - scope.globals - scope.nonlocals - {each.name for each in helpers}
    passed_on = (
        set(scope.parameters).intersection(*(_passed_on(p.value, scope.parameters) for p in hoisting.points)) - assigned
    )

    def spelled(names: set[str] | Names, anchor: Node) -> Node:
        return templates.constant(tuple(mangled(name, rewriter.class_name) for name in sorted(names)), anchor)

    def halves(node: Node, label: str, live: Names) -> tuple[list[Node], list[Node]]:
        if type(node) is gast.Pass:
            template = f"return ag.pause(machine, '{label}', live)"
            return rewriter.statements(template, node, machine=machine, live=spelled(live & own, node)), []
        call, is_tail = node.value, isinstance(node, gast.Return)
        parts = {"machine": machine, "label": templates.constant(None if is_tail else label, node), "f": call.func}
        call.func = rewriter.expression(
            "ag.calling(machine, label, live, f)", call, live=spelled(live & own, node), **parts
        )
        rewriter.context.direct_calls.add(call)
        node.value = rewriter.expression("ag.result_of(machine)", call, machine=machine)
        return [place(gast.Return(call), call)], [] if is_tail else [node]

    kept = own & set(scope.parameters).union(*steps.live.values())
    definitions = step_function(
        rewriter, function, [machine, steps.at], kept, helpers + steps.lowered(steps.body, halves)
    )
    parts = {
        "step": definitions[-1].name,
        "names": spelled(set(scope.parameters), function),
        "same": spelled(passed_on, function),
    }
    function.body = header + definitions + rewriter.statements("return step, names, same", function, **parts)
