"""Definite assignment: which reads of a local variable may find it unbound."""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autograph_lite.analysis import scopes
from autograph_lite.syntax.nodes import COMPREHENSIONS, FUNCTIONS, LOOPS, TRIES, WITHS, Node, children, walk

_UNREACHABLE = -1  # Every bit is set: where control cannot come, everything is bound.


class Assignment:
    """A forward analysis of one function. Sets of variables are integers, one bit a name."""

    def __init__(self, function: Node, scope: scopes.Scope) -> None:
        self.doubtful: set[Node] = set()  # Names that are read, updated or deleted, and may be unbound.
        self.in_own_frame: set[Node] = set()  # Those of them that a comprehension reads as free variables.
        self.captured_early: set[str] = set()  # Variables that may be unbound when a closure over them is made.
        self._bits = {name: 1 << index for index, name in enumerate(scope.locals)}
        self._at_break = _UNREACHABLE
        self._deletes = True
        self._own_frames = 0
        self._never_sure = self._mask(_deleted_from_inside(function))
        body = scopes.body_of(function)
        self._deletes = bool(self._deleted(body))
        self._block(body, self._mask(scope.parameters))

    def _mask(self, names: Iterable[str]) -> int:
        return sum(self._bits.get(name, 0) for name in set(names))

    def _deleted(self, block: list[Node]) -> int:
        return self._mask(_deleted_names(scopes.own_nodes(block))) if self._deletes else 0

    def _block(self, block: list[Node], bound: int) -> int:
        for statement in block:
            bound = self._statement(statement, bound)
        return bound

    def _statement(self, node: Node, bound: int) -> int:
        if isinstance(node, gast.If):
            if_true, if_false = self._test(node.test, bound)
            return self._block(node.body, if_true) & self._block(node.orelse, if_false)
        if isinstance(node, LOOPS):
            return self._loop(node, bound)
        if isinstance(node, TRIES):
            return self._try(node, bound)
        if isinstance(node, gast.Match):
            return self._match(node, bound)
        if isinstance(node, WITHS):
            for item in node.items:
                bound = self._evaluate(item, bound)
            # The manager may suppress an exception from anywhere in the body.
            return self._block(node.body, bound) & bound & ~self._deleted(node.body)
        if isinstance(node, gast.Assert):
            if_true, if_false = self._test(node.test, bound)
            self._evaluate(node.msg, if_false)
            return if_true if __debug__ else bound
        if isinstance(node, gast.Break):
            self._at_break &= bound
        bound = self._evaluate(node, bound)
        return _UNREACHABLE if isinstance(node, (gast.Break, gast.Continue, gast.Return, gast.Raise)) else bound

    def _loop(self, node: Node, bound: int) -> int:
        deleted = self._deleted(node.body)
        if isinstance(node, gast.While):
            entry, exhausted = self._test(node.test, bound & ~deleted)
        else:
            exhausted = self._evaluate(node.iter, bound) & ~deleted
            entry = self._evaluate(node.target, exhausted)
        outer, self._at_break = self._at_break, _UNREACHABLE
        self._block(node.body, entry)
        at_break, self._at_break = self._at_break & ~deleted, outer
        return self._block(node.orelse, exhausted) & at_break

    def _try(self, node: Node, bound: int) -> int:
        interrupted = bound & ~self._deleted([node])
        after = self._block(node.orelse, self._block(node.body, bound))
        for handler in node.handlers:
            caught = self._mask([handler.name.id] if handler.name else [])
            after &= self._block(handler.body, self._evaluate(handler.type, interrupted) | caught) & ~caught
        if not node.finalbody:
            return after
        return self._block(node.finalbody, interrupted) | after & ~self._deleted(node.finalbody)

    def _match(self, node: Node, bound: int) -> int:
        bound, after = self._evaluate(node.subject, bound), _UNREACHABLE
        for case in node.cases:
            matched = bound | self._mask(scopes.bound_names([case.pattern]))
            after &= self._block(case.body, self._test(case.guard, matched)[0] if case.guard else matched)
            if isinstance(case.pattern, gast.MatchAs) and not case.pattern.pattern and not case.guard:
                return after
        return after & bound

    def _test(self, node: Node, bound: int) -> tuple[int, int]:
        """What is bound if the condition is true, and if it is false."""
        if isinstance(node, gast.Constant):
            return (bound, _UNREACHABLE) if node.value else (_UNREACHABLE, bound)
        if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
            if_true, if_false = self._test(node.operand, bound)
            return if_false, if_true
        if isinstance(node, gast.BoolOp):
            is_and, cut_short = isinstance(node.op, gast.And), _UNREACHABLE
            for operand in node.values:
                if_true, if_false = self._test(operand, bound)
                bound, cut_short = (if_true, cut_short & if_false) if is_and else (if_false, cut_short & if_true)
            return (bound, cut_short) if is_and else (cut_short, bound)
        bound = self._evaluate(node, bound)
        return bound, bound

    def _evaluate(self, node: Node | None, bound: int) -> int:
        """Follow an expression or a simple statement, in the order in which Python runs it."""
        if node is None:
            return bound
        if type(node) is gast.Name:
            bit = self._bits.get(node.id, 0)
            if isinstance(node.ctx, gast.Store):
                return bound | bit
            self._use(node, bound)
            return bound & ~bit if isinstance(node.ctx, gast.Del) else bound
        if isinstance(node, gast.BoolOp):
            if_true, if_false = self._test(node, bound)
            return if_true & if_false
        if isinstance(node, gast.IfExp):
            if_true, if_false = self._test(node.test, bound)
            return self._evaluate(node.body, if_true) & self._evaluate(node.orelse, if_false)
        if isinstance(node, COMPREHENSIONS):
            return self._comprehension(node, bound)
        if isinstance(node, gast.AugAssign) and type(node.target) is gast.Name:
            self._use(node.target, bound)
        for part in _in_running_order(node):
            bound = self._evaluate(part, bound)
        bound |= self._mask(scopes.names_bound_by(node))
        if isinstance(node, (*FUNCTIONS, gast.ClassDef, gast.TypeAlias)):
            self.captured_early |= {name for name in scopes.free_names(node) if self._bits.get(name, 0) & ~bound}
        return bound

    def _use(self, name: Node, bound: int) -> None:
        if self._bits.get(name.id, 0) & (~bound | self._never_sure):
            self.doubtful.add(name)
            if self._own_frames:
                self.in_own_frame.add(name)

    def _comprehension(self, node: Node, bound: int) -> int:
        bound = self._evaluate(node.generators[0].iter, bound)
        own = self._mask(scopes.comprehension_variables(node))
        inside = bound | own
        outer = self._own_frames, self._never_sure
        self._own_frames += isinstance(node, scopes.OWN_FRAMES)
        self._never_sure &= ~own
        for generator in node.generators:
            if generator is not node.generators[0]:
                inside = self._evaluate(generator.iter, inside)
            for condition in generator.ifs:
                inside = self._test(condition, inside)[0]
        for element in [node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt]:
            inside = self._evaluate(element, inside)
        self._own_frames, self._never_sure = outer
        return bound


def _deleted_names(nodes: Iterable[Node]) -> set[str]:
    names = set()
    for node in nodes:
        if type(node) is gast.Name and isinstance(node.ctx, gast.Del):
            names.add(node.id)
        elif type(node) is gast.ExceptHandler and node.name:
            names.add(node.name.id)
    return names


def _deleted_from_inside(function: Node) -> set[str]:
    """The variables that a nested scope may delete, at any time."""
    nested = [node for node in scopes.own_statements(scopes.body_of(function)) if type(node) in scopes.NAMED_SCOPES]
    nodes = [node for scope in nested for node in walk(scope)]
    return _deleted_names(nodes) & {name for node in nodes if type(node) is gast.Nonlocal for name in node.names}


def _in_running_order(node: Node) -> list[Node]:
    if isinstance(node, (*FUNCTIONS, gast.ClassDef)):
        return scopes.evaluated_outside(node)
    if isinstance(node, gast.Assign):
        return [node.value, *node.targets]
    if isinstance(node, gast.AnnAssign) and node.value is None:
        return children(node.target)
    if isinstance(node, (gast.AnnAssign, gast.AugAssign, gast.NamedExpr)):
        return [node.value, node.target]
    if isinstance(node, gast.Dict):
        return [part for pair in zip(node.keys, node.values, strict=True) for part in pair]
    return [node.name] if isinstance(node, gast.TypeAlias) else children(node)
