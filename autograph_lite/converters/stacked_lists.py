"""A list that one loop fills and that is then stacked need never hold its rows one by one.

    outputs = []                       outputs = []
    for x in xs:                       for x in xs:
        outputs.append(f(x))               ag__.appended_to(outputs).append(f(x))
    return stack(outputs)              return ag__.stacking(stack)(outputs)

The loop may then leave one item in the list that stands for all its rows. That is safe only because this pass has
seen every use of the list. A list comprehension is such a loop too.
"""

from __future__ import annotations

import collections

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax.nodes import Node, blocks, called_name, children, walk

_STACKERS = {"stack", "array", "asarray", "concatenate", "concat", "cat", "vstack"} | {
    "sum",
    "min",
    "max",
    "any",
    "all",
}
_DEEPEST = 4


class StackedLists(Rewriter):
    """Mark the lists that a loop only appends to, and that are then stacked."""

    name = "collected_lists"  # Other passes may place themselves by this name.
    statements_only = True

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        statements = scopes.own_statements(function.body) if self.can_restructure else []
        calls = (
            [node for node in scopes.own_nodes(function.body) if called_name(node) in _STACKERS] if statements else []
        )
        for call in calls:
            self._mark_direct(call)
        if not calls or not any(map(_new_lists, statements)):
            return
        mentions, own = _mentions(function), scopes.Scope(function).locals
        for block in [function.body, *(inner for statement in statements for inner in blocks(statement))]:
            users = collections.defaultdict[str, list[Node]](list)  # The later statements that use each name.
            for statement in reversed(block):
                for name in own.intersection(_new_lists(statement)):
                    self._mark(name, _new_lists(statement)[name], users.pop(name, [])[::-1], mentions[name])
                for name in _mentions(statement):
                    users[name].append(statement)

    def _mark_direct(self, call: Node) -> None:
        if call.args and isinstance(call.args[0], gast.ListComp):
            self._mark_comprehension(call.args[0], _DEEPEST)
            call.func = self.operator("stacking", call, call.func)

    def _mark_comprehension(self, node: Node, depth: int) -> None:
        for _ in range(depth):
            if isinstance(node, gast.ListComp):
                self.context.stacked_comprehensions.add(node)
                node = node.elt

    def _mark(self, name: str, first: Node, users: list[Node], mentions: int) -> None:
        appends = []
        if isinstance(first, gast.List):
            if not users or not isinstance(loop := users.pop(0), gast.For):
                return
            appends = [node.func for node in scopes.own_nodes(loop.body) if _grows(node, name)]
        later = scopes.own_nodes(users)
        stacks = [node for node in later if called_name(node) in _STACKERS and _is_stacked(node, name)]
        inside_stacks = {node.args[0] for node in stacks}
        peeks = [node for node in later if _peeks(node, name) and node not in inside_stacks]
        if not stacks or mentions != 1 + len(appends) + len(stacks) + len(peeks):
            return
        self._mark_comprehension(first, 1 if peeks else _DEEPEST)  # An inner list that is looked at may be changed.
        for method in appends:
            method.value = self.operator("appended_to", method, method.value)
        for call in stacks:
            backwards = isinstance(call.args[0], gast.Subscript)
            call.args[0] = call.args[0].value if backwards else call.args[0]
            template = "ag.stacking(f, backwards=True)" if backwards else "ag.stacking(f)"
            call.func = self.expression(template, call, f=call.func)
        for node in peeks:
            if isinstance(node, gast.Subscript):
                node.value = self.operator("unstacked", node, node.value)
            else:
                node.args[0] = self.operator("counted", node, node.args[0])


def _new_lists(statement: Node) -> dict[str, Node]:
    if isinstance(statement, gast.AnnAssign):
        pairs = [(statement.target, statement.value)]
    elif isinstance(statement, gast.Assign) and len(statement.targets) == 1:
        pairs = [(statement.targets[0], statement.value)]
    else:
        return {}
    if all(isinstance(side, gast.Tuple) for side in pairs[0]):
        pairs = list(zip(*map(children, pairs[0]), strict=False))
    lists = (gast.List, gast.ListComp)
    return {target.id: value for target, value in pairs if isinstance(target, gast.Name) and isinstance(value, lists)}


def _is(node: Node, name: str) -> bool:
    return isinstance(node, gast.Name) and node.id == name


def _mentions(root: Node) -> collections.Counter[str]:
    return collections.Counter(node.id for node in walk(root) if type(node) is gast.Name)


def _grows(node: Node, name: str) -> bool:
    return called_name(node) in ("append", "insert") and _is(getattr(node.func, "value", None), name)


def _is_stacked(call: Node, name: str) -> bool:
    argument: Node = call.args[0] if call.args else None
    if isinstance(argument, gast.Subscript) and gast.unparse(argument.slice) == "::-1":
        argument = argument.value
    return _is(argument, name)


def _peeks(node: Node, name: str) -> bool:
    if isinstance(node, gast.Subscript):
        return _is(node.value, name) and isinstance(node.ctx, gast.Load)
    return called_name(node) == "len" and len(node.args) == 1 and _is(node.args[0], name)
