"""Which variables are still needed at the end of each branch and around each loop.

This decides what a graph carries, never what Python assigns. It runs on a tree whose jumps have become flags.
Read literally, such a tree lets every path reach every later statement; the `JumpTable` says which cannot.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.helpers import Reads
from autograph_lite.syntax.nodes import COMPREHENSIONS, FUNCTIONS, LOOPS, TRIES, WITHS, Node, blocks, children

NEXT, BREAK, CONTINUE, RETURN = "next", "break", "continue", "return"
# Builtins that have finished with a generator expression by the time they return.
_CONSUMERS = {"all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple"}
_TAKE_VARIABLES = ("attempt", "cleanup", "suppression")  # They are given a lambda only for its cells.


class JumpTable:
    """What the flag assignments and the guards of a tree stand for."""

    def __init__(self) -> None:
        self.flags: set[str] = set()
        self.jumps: dict[Node, str] = {}  # The last statement of each lowered jump, and its kind.
        self.guards: dict[Node, frozenset[str]] = {}  # Each `if not flag`, and the jumps that skip it.


class LoopNeeds(NamedTuple):
    """Sets of variables, as bits."""

    on_entry: int  # Read by an iteration before it writes them.
    afterwards: int  # Read once the loop has ended, in any way.
    after_else: int
    skipping_else: int


class _Targets(NamedTuple):
    """What is live where each kind of jump lands, and where an exception does."""

    breaks: int = 0
    continues: int = 0
    returns: int = 0
    raises: int = 0

    def of(self, kinds: Iterable[str], following: int = 0) -> int:
        landing = {NEXT: following, BREAK: self.breaks, CONTINUE: self.continues, RETURN: self.returns}
        live = self.raises
        for kind in kinds:
            live |= landing[kind]
        return live


class Liveness:
    """A backward analysis of one function. Sets of variables are integers, one bit a name."""

    def __init__(
        self, function: Node, table: JumpTable, runtime_name: str, helpers: Mapping[str, Reads] | None = None
    ) -> None:
        """`helpers` are the nested defs that run only while they are being called by name."""
        self.after_arms: dict[Node, tuple[int, int]] = {}
        self.around_loop: dict[Node, LoopNeeds] = {}
        self._table, self._runtime_name = table, runtime_name
        self._bits: dict[str, int] = {}
        self._exits: dict[Node, frozenset[str]] = {}
        self._effects: dict[Node, tuple[int, int]] = {}
        self._captured, self._helpers = 0, helpers or {}
        self._recording = True
        self._flags = self._mask(table.flags)
        last = function.body[-1]
        returned = self._expression(last.value, 0) if isinstance(last, gast.Return) else 0
        self._block(function.body, 0, _Targets(returns=returned))

    def needed(self, names: Iterable[str], live: int) -> list[str]:
        """Those of `names` that are in the set `live`, or that a closure could read at any time."""
        live |= self._captured
        return [name for name in names if self._bits.get(name, 0) & live]

    def _mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            mask |= self._bits.setdefault(name, 1 << len(self._bits))
        return mask

    def _block(self, block: list[Node], live: int, targets: _Targets) -> int:
        for statement in reversed(block):
            if kind := self._table.jumps.get(statement):
                # The flags carry the jump, so they alone follow the literal flow.
                live = targets.of([kind]) | (live & self._flags)
            live = self._statement(statement, live, targets) | targets.raises
        return live

    def _statement(self, node: Node, live: int, targets: _Targets) -> int:
        if isinstance(node, gast.If):
            return self._if(node, live, targets)
        if isinstance(node, LOOPS):
            return self._loop(node, live, targets)
        if isinstance(node, TRIES):
            return self._try(node, live, targets)
        if isinstance(node, WITHS):
            # The manager may suppress an exception from anywhere in the body.
            live = self._block(node.body, live, targets._replace(raises=targets.raises | live))
            for item in reversed(node.items):
                live = self._expression(item.context_expr, self._expression(item.optional_vars, live))
            return live
        if isinstance(node, gast.Match):
            for case in node.cases:
                taken = self._expression(case.guard, self._block(case.body, live, targets))
                live |= self._expression(case.pattern, taken)
            return self._expression(node.subject, live)
        if isinstance(node, gast.Break):
            return live | (targets.breaks & self._flags)
        if isinstance(node, (gast.Return, gast.Raise)):
            live &= self._flags
        return self._expression(node, live)

    def _if(self, node: Node, live: int, targets: _Targets) -> int:
        flags = live & self._flags
        skipped_by = self._table.guards.get(node)
        if self._recording:
            other = self._block_exits(node.orelse) if skipped_by is None else skipped_by
            self.after_arms[node] = (
                targets.of(self._block_exits(node.body), live) | flags,
                targets.of(other, live) | flags,
            )
        if_false = self._block(node.orelse, live, targets) if skipped_by is None else flags
        return self._test(node.test, self._block(node.body, live, targets), if_false)

    def _loop(self, node: Node, live: int, targets: _Targets) -> int:
        exhausted = self._block(node.orelse, live, targets)

        def iteration(head: int) -> tuple[int, int]:
            entry = self._block(node.body, head, targets._replace(breaks=live, continues=head))
            if isinstance(node, gast.While):
                return entry, self._test(node.test, entry, exhausted)
            entry = self._expression(node.target, entry)
            return entry, entry | exhausted

        # What an iteration reads first does not depend on later ones, so one quiet pass finds the fixed point.
        recording, self._recording = self._recording, False
        entry, head = iteration(0)
        self._recording = recording
        if recording:
            entry, head = iteration(head)
            exits = self._block_exits(node.body)
            flags = live & self._flags
            jumped = targets._replace(breaks=live).of(exits & {BREAK, RETURN}) | flags
            endless = isinstance(node, gast.While) and _is_true(node.test)
            after_else = targets.of(self._block_exits(node.orelse), live) | flags
            self.around_loop[node] = LoopNeeds(entry, jumped | (0 if endless else exhausted), after_else, jumped)
        head |= live & self._flags
        return head if isinstance(node, gast.While) else self._expression(node.iter, head)

    def _try(self, node: Node, live: int, targets: _Targets) -> int:
        if node.finalbody:
            # Every way out runs the `finally` block and then goes on to its own target.
            recording, self._recording = self._recording, False
            reads = self._block(node.finalbody, 0, targets)
            self._recording = recording
            if recording:
                self._block(node.finalbody, targets.of((BREAK, CONTINUE, RETURN)) | live, targets)
            live |= reads
            targets = _Targets(*(target | reads for target in targets))
        caught = 0
        for handler in node.handlers:
            handled = self._expression(handler.name, self._block(handler.body, live, targets))
            caught |= self._expression(handler.type, handled)
        live = self._block(node.orelse, live, targets)
        return self._block(node.body, live, targets._replace(raises=targets.raises | caught))

    def _test(self, node: Node, if_true: int, if_false: int) -> int:
        """Follow a condition's short circuits, so that ``a and (b := f())`` binds `b` wherever it is true."""
        if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
            return self._test(node.operand, if_false, if_true)
        if isinstance(node, gast.BoolOp):
            for operand in reversed(node.values):
                before = self._test(operand, if_true, if_false)
                if_true, if_false = (before, if_false) if isinstance(node.op, gast.And) else (if_true, before)
            return before
        return if_true if _is_true(node) else self._expression(node, if_true | if_false)

    def _expression(self, node: Node | None, live: int) -> int:
        """What is live before an expression or a simple statement."""
        if node is None:
            return live
        if node not in self._effects:
            self._effects[node] = self._reads_and_writes(node)
        reads, writes = self._effects[node]
        return live & ~writes | reads

    def _reads_and_writes(self, node: Node) -> tuple[int, int]:
        """The variables that `node` may read, and those that it is sure to assign."""
        if type(node) is gast.Name:
            bit = self._mask([node.id, *(self._helpers[node.id].at_once if node.id in self._helpers else ())])
            return (0, bit) if isinstance(node.ctx, gast.Store) else (bit, 0)
        if isinstance(node, gast.AnnAssign) and node.value is None and isinstance(node.target, gast.Name):
            return 0, 0
        parts = children(node)
        reads, writes = 0, self._mask(scopes.names_bound_by(node))
        if isinstance(node, (*FUNCTIONS, gast.ClassDef)):
            helper = self._helpers.get(getattr(node, "name", ""))
            self._captured |= self._mask(helper.later if helper else scopes.free_names(node))
            parts = scopes.evaluated_outside(node)
        elif isinstance(node, COMPREHENSIONS):
            return self._comprehension(node, at_once=not isinstance(node, gast.GeneratorExp)), 0
        elif isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name):
            reads = self._mask([node.target.id])
        elif isinstance(node, gast.TypeAlias):
            self._captured |= self._mask(scopes.free_names(node))
            parts = [node.name]
        for index, part in enumerate(parts):
            if isinstance(part, gast.GeneratorExp) and getattr(getattr(node, "func", None), "id", None) in _CONSUMERS:
                reads |= self._comprehension(part, at_once=True)
            elif isinstance(part, gast.Lambda) and self._is_operator(node):
                if node.func.attr in _TAKE_VARIABLES and part is node.args[-1 if node.func.attr != "cleanup" else 0]:
                    continue
                reads |= self._reads_and_writes(part.body)[0]
            else:
                more_reads, more_writes = self._reads_and_writes(part)
                reads |= more_reads
                if not (index and isinstance(node, (gast.BoolOp, gast.IfExp, gast.Compare))):
                    writes |= more_writes
        return reads, writes

    def _comprehension(self, node: Node, at_once: bool) -> int:
        inside = 0
        for part in children(node):
            inside |= self._reads_and_writes(part)[0]
        inside &= ~self._mask(scopes.comprehension_variables(node))
        if not at_once:
            self._captured |= inside
        return inside | self._reads_and_writes(node.generators[0].iter)[0]

    def _is_operator(self, node: Node) -> bool:
        owner = getattr(getattr(node, "func", None), "value", None)
        return getattr(owner, "id", None) == self._runtime_name

    def _block_exits(self, block: list[Node]) -> frozenset[str]:
        """The ways in which control can leave a block, exceptions aside."""
        jumps: frozenset[str] = frozenset()
        for statement in block:
            if statement not in self._exits:
                self._exits[statement] = self._statement_exits(statement)
            jumps |= self._exits[statement] - {NEXT}
            if NEXT not in self._exits[statement]:
                return jumps
        return jumps | {NEXT}

    def _statement_exits(self, node: Node) -> frozenset[str]:
        if node in self._table.jumps:
            return frozenset([self._table.jumps[node]])
        if node in self._table.guards:
            return self._block_exits(node.body)
        if isinstance(node, gast.Raise):
            return frozenset()
        if isinstance(node, LOOPS):
            return self._block_exits(node.body) & {RETURN} | self._block_exits(node.orelse) | {NEXT}
        exits = frozenset().union(*map(self._block_exits, blocks(node)))
        return exits if isinstance(node, gast.If) else exits | {NEXT}


def _is_true(node: Node) -> bool:
    return isinstance(node, gast.Constant) and bool(node.value)
