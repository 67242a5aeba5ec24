"""A backward pass in which a zero gradient stays zero, for the values that a path may not need.

    norm = torch.sqrt(x)        # Its slope at zero is infinite.
    if norm > 1:
        x = x / norm

Op by op, the backward pass never visits the `sqrt` when the branch is not taken. `torch.cond` hands it a gradient of
zero instead, and zero times infinity is NaN. An exported graph can hold no backward rule of ours. So where the slope
is not finite, the gradient goes around the operator and is multiplied twice by the largest float: zero stays zero, and
anything else becomes infinite, as it would have.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch

from autograph_lite.frameworks.torch import nodes, private
from autograph_lite.frameworks.torch.nodes import Node, aten
from autograph_lite.frameworks.torch.slopes import Call, has_singular_slope, is_of_floats, slopes_of

_COND, _WHILE = torch.ops.higher_order.cond, torch.ops.higher_order.while_loop
_TESTS_OF_FINITENESS = (aten.isfinite.default, aten.isinf.default, aten.isnan.default)
_Test = tuple[Node, bool]  # A flag, and its truth.


def guard(root: Any, graph: Any, outputs: list[Node]) -> dict[Node, Node]:
    """Guard a whole trace, whose subgraphs are modules of `root`. Returns the node that takes the place of each."""
    choices = [node for node in graph.nodes if node.target in (_COND, _WHILE) or node.meta.get(nodes.IS_CHOICE)]
    floats = list(filter(is_of_floats, outputs))
    rewriting = _Rewriting(root)
    # Any one of several results may be the only one that is differentiated.
    needed = rewriting.needed(graph, floats if len(floats) == 1 else [])
    rewriting.run(graph, _ancestors(graph, choices), needed, False)
    return rewriting.replaced


def _ancestors(graph: Any, ends: Iterable[Node]) -> set[Node]:
    writers: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        for operand in nodes.written(node):
            writers.setdefault(nodes.root_of(operand), []).append(node)
    found, pending = set(), list(ends)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [*node.all_input_nodes, *writers.get(node, ())]
    return found


class _Rewriting:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._needed: dict[tuple[Any, frozenset[Node]], set[Node]] = {}
        self.replaced: dict[Node, Node] = {}

    def _subgraphs(self, node: Node) -> list[Any]:
        """The modules of a conditional's arms, or of a loop's body."""
        parts = node.args[1:3] if node.target is _COND else node.args[1:2] if node.target is _WHILE else ()
        return [getattr(self._root, part.target) for part in parts]

    def needed(self, graph: Any, results: list[Node]) -> set[Node]:
        """The nodes that the gradient of these results passes through, whatever the path."""
        if (key := (graph, frozenset(results))) not in self._needed:
            self._needed[key] = found = set(results)
            replays = _Replays()
            for node in reversed(graph.nodes):
                if node in found and node.target is _COND:
                    arms = [self._needed_inside(node, arm.graph, found) for arm in self._subgraphs(node)]
                    inputs = [_placeholders(arm.graph) for arm in self._subgraphs(node)]
                    operands = zip(node.args[3], *inputs, strict=True)
                    found.update(operand for operand, a, b in operands if a in arms[0] and b in arms[1])
                elif node in found and node.meta.get(nodes.IS_LOOP_RESULT):
                    found.add(node.args[1])  # A loop that makes no iteration passes no gradient on.
                elif node in found and nodes.REPLAY in node.meta:
                    found.update(replays.needed_by(node))
                elif node in found and _passes_gradient(node):
                    found.update(node.all_input_nodes)
            found.update(replays.safe)
        return self._needed[key]

    def _needed_inside(self, node: Node, graph: Any, needed: set[Node]) -> set[Node]:
        results, inputs = graph.output_node().args[0], _placeholders(graph)
        positions = {user.args[1] for user in node.users if user.target is operator.getitem and user in needed}
        while True:
            found = self.needed(graph, [results[position] for position in positions])
            # Every iteration's value of a carry is needed only if each is computed from the one before.
            kept = {position for position in positions if node.target is _COND or inputs[position] in found}
            if kept == positions:
                return found
            positions = kept

    def run(self, graph: Any, candidates: set[Node], needed: set[Node], inputs_are_suspect: bool) -> bool:
        """Returns whether any value of the graph is suspect: it may be infinite or NaN."""
        everything = any(node.target in _TESTS_OF_FINITENESS for node in graph.nodes)  # The program expects such.
        suspect = set(graph.nodes) if everything else set(_placeholders(graph) if inputs_are_suspect else ())
        singular = set(filter(has_singular_slope, graph.nodes))
        for node in list(graph.nodes):
            is_suspect = node in singular or not suspect.isdisjoint(node.all_input_nodes)
            for module in self._subgraphs(node):
                inner = self._needed_inside(node, module.graph, needed)
                feeds_back = node.target is _WHILE and any(map(has_singular_slope, module.graph.nodes))
                is_suspect |= self.run(module.graph, set(module.graph.nodes), inner, is_suspect or feeds_back)
                module.recompile()
            if is_suspect:
                suspect.add(node)
                if node in candidates and node not in needed and nodes.may_have_gradient(node):
                    suspect.add(self._guard_node(graph, node, lambda x: node in singular or x in suspect))  # noqa: B023
        return bool(suspect)

    def _guard_node(self, graph: Any, node: Node, is_suspect: Callable[[Any], bool]) -> Node:
        users, result, end = list(node.users), node, node.next
        before, after = _caller(graph, node, node), _caller(graph, node, end)
        for position, slope in slopes_of(node, before, is_suspect):
            value, example = node.args[position], node.meta["val"]
            if (value.meta["val"].dtype, value.meta["val"].device) != (example.dtype, example.device):
                value = before(aten._to_copy.default, value, dtype=example.dtype, device=example.device)
            is_finite, constant = before(aten.isfinite.default, slope), before(aten.detach.default, value)
            node.update_arg(position, before(aten.where.self, is_finite, value, constant))
            # Zero, unless `value` is not finite. The result is not either then, and has this term's sign.
            term = after(aten.sub.Tensor, value, after(aten.nan_to_num.default, constant, 0.0, 0.0, 0.0))
            term = after(aten.where.self, after(aten.lt.Scalar, slope, 0), after(aten.neg.default, term), term)
            for _ in range(2):
                term = after(aten.mul.Tensor, term, torch.finfo(example.dtype).max)
            result = after(aten.where.self, is_finite, result, after(aten.add.Tensor, result, term))
        if result is not node:
            self.replaced[node] = result
            for user in users:
                user.replace_input_with(node, result)
        return result


def _placeholders(graph: Any) -> list[Node]:
    return [node for node in graph.nodes if node.op == "placeholder"]


class _Replays:
    """What a gradient needs of the selects and the vectorised loops of one graph."""

    def __init__(self) -> None:
        self.safe: set[Node] = set()  # Their own nodes that need no guard.
        # For each node, those that are needed if it is, or else are behind a gate that is shut.
        self._needs: dict[Node, set[Node]] = {}
        self._gates: dict[Node, set[_Test]] = {}  # What must hold for a gradient to get out of the replay from there.

    def needed_by(self, node: Node) -> set[Node]:
        """The older nodes that both arms of each select need."""
        token, pending = node.meta[nodes.REPLAY], [node]
        while pending:
            inner = [each for each in _sources(pending[-1]) if each.meta.get(nodes.REPLAY) is token]
            if waiting := [each for each in inner if each not in self._needs]:
                pending += waiting
            else:
                self._visit(pending.pop(), inner)
        own = {each for each in self._needs[node] if each.meta.get(nodes.REPLAY) is token}
        self.safe |= own
        return self._needs[node] - own

    def _visit(self, node: Node, inner: list[Node]) -> None:
        role, token, sources = node.meta.get(nodes.ROLE), node.meta[nodes.REPLAY], _sources(node)
        gates = [self._gates[each] if each in inner else set() for each in sources if nodes.may_have_gradient(each)]
        self._gates[node] = set.intersection(*gates) if gates else set()
        if role == "gate":
            self._gates[node] |= _tests(node.args[0], True)
        needs = [self._needs[each] if each in inner else {each} for each in sources]
        if role == "select":
            both = needs[0] & needs[1]
            for side, tests in enumerate(_tests(node.args[0], holds) for holds in (True, False)):
                own = (each for each in needs[side] if each.meta.get(nodes.REPLAY) is token)
                needs[side] = both.union(each for each in own if tests <= self._gates[each])
        self._needs[node] = {node}.union(*needs)


def _sources(node: Node) -> list[Node]:
    role = node.meta.get(nodes.ROLE)
    if role in ("gate", "select"):
        return list(node.args[1 : 2 if role == "gate" else 3])
    return list(node.all_input_nodes) if _passes_gradient(node) else []


def _tests(flag: Node, holds: bool) -> set[_Test]:
    """All that it takes for the flag to have this truth."""
    if flag.target in (aten.expand.default, aten.reshape.default):
        return _tests(flag.args[0], holds)
    if flag.target is aten.logical_not.default:
        return _tests(flag.args[0], not holds)
    if flag.target is aten.logical_and.default and holds:
        return _tests(flag.args[0], True) | _tests(flag.args[1], True)
    return {(flag, holds)}


def _passes_gradient(node: Node) -> bool:
    """Whether each operand of `node` gets a gradient that may not be zero."""
    if node.meta.get(nodes.IS_CHOICE):
        return False
    if private.schema_of(node) is None or not nodes.may_have_gradient(node):
        return node.target is operator.getitem
    name = node.target.overloadpacket.__name__
    is_empty = name == "slice" and node.args[2:4] == (0, 0)
    return not (is_empty or name in ("copy_", "where") or name.endswith(("_like", "_as")) or name.startswith("new_"))


def _caller(graph: Any, origin: Node, following: Node) -> Call:
    """A function that adds a node just before `following`."""

    def call(function: Any, *operands: Any, **keywords: Any) -> Node:
        with graph.inserting_before(following):
            node = graph.call_function(function, operands, keywords)
        with private.untraced(), torch.no_grad():
            node.meta["val"] = function(*torch.fx.node.map_arg(operands, lambda each: each.meta["val"]), **keywords)
        node.meta["nn_module_stack"] = origin.meta.get("nn_module_stack")
        return node

    return call
