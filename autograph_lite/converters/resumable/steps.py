"""A body as a function of the point at which it is resumed. Until it has reached that point, it skips all else.

    while n:                    def step(at):
        yield n % 10                nonlocal n
        n //= 10                    while True if at is not None else n:
                                        if at is None:
                                            return ag__.suspend(machine, "1", n % 10)
                                        at = None
                                        n //= 10

The runtime always gives `at` a plain value, so none of these tests is staged.
"""

from __future__ import annotations

from collections.abc import Callable

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.suspensions import Names, live_after
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import FUNCTIONS, LOOPS, Node, blocks, called_name, margin, place

_INDEXED_LOOP = """
source = indexed
index = 0
while ag.has_item(source, index):
    target = ag.item_at(source, index)
    index += 1
    body
"""
_PAUSED_LOOP = """
while True:
    pass
    if not test:
        break
    body
"""
# From a point, its label and what is live after it: the statements that suspend there, and those that resume.
Halves = Callable[[Node, str, Names], tuple[list[Node], list[Node]]]


class Steps:
    def __init__(
        self, rewriter: Rewriter, body: list[Node], is_point: Callable[[Node], bool], *, pauses: bool = False
    ) -> None:
        """The points are simple statements, with nothing but `if`, `while` and `for` around them.

        With `pauses`, a loop around a point gets another at its head, a `pass`, so that a step makes one iteration.
        """
        self._rewriter, self._is_point = rewriter, is_point
        self.at = rewriter.context.fresh("at")
        self.body = self._without_for(body)
        loops = [node for node in scopes.own_statements(self.body) if pauses and self._can_pause(node)]
        self._heads = set(map(self._add_head, loops))
        points = (node for node in scopes.own_statements(self.body) if is_point(node) or node in self._heads)
        self._labels = {node: str(n) for n, node in enumerate(points, 1)}
        self.live = live_after(self.body, self._labels)

    def _can_pause(self, node: Node) -> bool:
        return type(node) is gast.While and not node.orelse and any(map(self._is_point, scopes.own_statements([node])))

    def _add_head(self, loop: Node) -> Node:
        (new,) = self._rewriter.statements(_PAUSED_LOOP, margin(loop), test=loop.test, body=loop.body)
        loop.test, loop.body = new.test, new.body
        return loop.body[0]

    def _without_for(self, block: list[Node]) -> list[Node]:
        """A `for` that is suspended keeps its place in variables."""
        lowered = []
        for node in block:
            if isinstance(node, (gast.If, gast.While, gast.For)):
                node.body, node.orelse = self._without_for(node.body), self._without_for(node.orelse)
            if isinstance(node, gast.For) and any(map(self._is_point, scopes.own_statements([node]))):
                names = {root: self._rewriter.context.fresh(root) for root in ("source", "index")}
                parts = {"indexed": self._indexed(node.iter), "target": node.target, "body": node.body}
                lowered += self._rewriter.statements(_INDEXED_LOOP, node, **names, **parts)
                lowered[-1].orelse = node.orelse
            else:
                lowered.append(node)
        return lowered

    def _indexed(self, source: Node) -> Node:
        is_wrapper = called_name(source) in ("enumerate", "zip") and not source.keywords
        if is_wrapper and not any(isinstance(part, gast.Starred) for part in source.args):
            are_calls = templates.constant(tuple(type(part) is gast.Call for part in source.args), source)
            return self._rewriter.operator("indexed_call", source, source.func, are_calls, *source.args)
        return self._rewriter.operator("indexed", source, source, templates.constant(type(source) is gast.Call, source))

    def _within(self, block: list[Node]) -> tuple[str, ...]:
        return tuple(self._labels[node] for node in scopes.own_statements(block) if node in self._labels)

    def _test(self, template: str, anchor: Node, block: list[Node], **parts: Node) -> Node:
        labels = templates.constant(self._within(block), anchor)
        return self._rewriter.expression(template, anchor, at=self.at, labels=labels, **parts)

    def lowered(self, block: list[Node], halves: Halves) -> list[Node]:
        last = max((index for index, node in enumerate(block) if self._within([node])), default=-1)
        lowered: list[Node] = []
        skipped: list[Node] | None = None  # The statements since the last that has a point.
        for index, node in enumerate(block[: last + 1]):
            anchor = margin(node)
            if not self._within([node]):
                if skipped is None:
                    lowered.append(place(gast.If(self._test("at is None", anchor, []), skipped := [], []), anchor))
                skipped.append(node)
                continue
            test, skipped = self._test("at is None or at in labels", anchor, [node]), None
            statements = self._statement(node, halves)
            lowered += statements if index == last else [place(gast.If(test, statements, []), anchor)]
        return lowered + block[last + 1 :]

    def _statement(self, node: Node, halves: Halves) -> list[Node]:
        if node in self._labels:
            suspend, resume = halves(node, self._labels[node], self.live[node])
            template = "if at is None:\n    suspend\nat = None\nresume"
            return self._rewriter.statements(template, margin(node), at=self.at, suspend=suspend, resume=resume)
        if (head := node.body[0]) in self._heads:

            def pause() -> list[Node]:
                return halves(head, self._labels[head], self.live[head])[0]

            body = _continuing_by(self.lowered(node.body, halves), pause) + pause()
            once = self._rewriter.context.fresh("once")  # It is still a loop, for the sake of `break`.
            return self._rewriter.statements("for once in (None,):\n    body", margin(node), once=once, body=body)
        node.test = self._test("test if at is None else at in labels", node.test, node.body, test=node.test)
        node.body, node.orelse = self.lowered(node.body, halves), self.lowered(node.orelse, halves)
        return [node]


def _continuing_by(block: list[Node], pause: Callable[[], list[Node]]) -> list[Node]:
    """The body of a loop, with these statements in place of each `continue`."""
    for node in block:
        for inner in [node.orelse] if isinstance(node, LOOPS) else [] if isinstance(node, FUNCTIONS) else blocks(node):
            inner[:] = _continuing_by(inner, pause)
    return [each for node in block for each in (pause() if type(node) is gast.Continue else [node])]


def can_hold(block: list[Node], is_point: Callable[[Node], bool]) -> set[Node]:
    """The points that have nothing but `if`, `while` and `for` around them."""
    found = {node for node in block if is_point(node)}
    for node in block:
        if isinstance(node, (gast.If, gast.While, gast.For)):
            found |= can_hold(node.body, is_point) | can_hold(node.orelse, is_point)
    return found


def step_function(
    rewriter: Rewriter, function: Node, parameters: list[str], kept: set[str], body: list[Node]
) -> list[Node]:
    """The `def` of the step, after the statements that make the `kept` variables those of `function`."""
    scope, anchor = scopes.Scope(function), margin(function.body[-1])
    for node in scopes.own_statements(body):  # A nonlocal may not be annotated.
        if isinstance(node, gast.AnnAssign) and getattr(node.target, "id", None) in kept:
            plain = gast.Assign([node.target], node.value, None) if node.value else gast.Pass()
            node.__class__, node.__dict__ = type(plain), vars(place(plain, node))
    declared = [(gast.Nonlocal, kept | scope.nonlocals), (gast.Global, scope.globals)]
    header = [place(kind(sorted(names)), anchor) for kind, names in declared if names]
    name = rewriter.context.fresh("step")
    step = templates.statements(f"def {name}({', '.join(parameters)}):\n    body", anchor, body=header + body)
    rewriter.context.borrowed[step[0]] = kept
    own = sorted(kept - set(scope.parameters))
    return [templates.statements("name: ...", anchor, name=each)[0] for each in own] + step
