"""A closure cannot jump for its caller, so `break`, `continue` and `return` become flags.

    for x in xs:                break_ = False
        with lock:              for x in xs:
            if x < 0:               with lock:
                break                   if x < 0:
        total += x                          break_ = True
                                    if not break_:
                                        total += x
                                    if break_:
                                        break

The only jumps left are that last `break` of a loop, and a `return` that ends the function.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import gast

from autograph_lite.analysis.liveness import BREAK, CONTINUE, RETURN
from autograph_lite.analysis.scopes import own_statements
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.naming import RUNTIME_ROOT
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import LOOPS, TRIES, WITHS, Node, blocks, called_name, margin, place, split_header

_KINDS = {gast.Break: BREAK, gast.Continue: CONTINUE, gast.Return: RETURN}
# How often the code after an `if` that jumps may move into its other arm. That gives the graph one conditional
# where a guard gives two, but it nests, and Python limits nesting.
_DEEPEST_MOVE = 6
_MOST_IN_A_ROW = 12  # Of the guards of one block.

_JUMP_FROM_FINALLY = """
overridden = False
try:
    attempt
except:
    if not overridden:
        raise
"""


class _Loop(NamedTuple):
    stop: str | None  # Set when the loop must end.
    skip: str | None  # Set when the rest of the iteration must be skipped.


class Jumps(Rewriter):
    """Turn `break`, `continue` and `return` into flags, and guard the code after them."""

    name = "jumps"
    statements_only = True

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        if self.can_restructure:
            _Lowering(self, function)


class _Lowering:
    """The jumps of one function."""

    def __init__(self, rewriter: Rewriter, function: Node) -> None:
        self._write, self._fresh = rewriter.statements, rewriter.context.fresh
        self._reused, self._table = rewriter.context.reused, rewriter.context.jumps
        self._escaping: dict[Node, frozenset[str]] = {}
        self._loops: list[_Loop] = []
        self._tested: set[str | None] = set()
        self._return_flag_sites: list[Node] = []
        self._returned = self._result = None
        self._result_is_read = False
        header, body = split_header(function.body)
        if _returns_conditionally(body):
            self._returned = self._flag(self._reused("returned"))
            # An async generator may not return a value, not even None.
            if not isinstance(function, gast.AsyncFunctionDef) or _returns_a_value(body):
                self._result = self._reused("return_value")
            if not _always_leaves(body):
                body += self._write("return", body[-1])
        body = self._block(body, 0)
        if self._returned in self._tested:
            header += self._write("flag = False", function, flag=self._returned)
        else:
            self._drop_return_flag()
        if self._result_is_read:
            header += self._write("result = None", function, result=self._result)
        ending = self._write("return result", body[-1], result=self._result) if self._result else []
        function.body = header + body + ending

    def _drop_return_flag(self) -> None:
        """Nothing follows any return, so the flag need not be set."""
        for block in self._return_flag_sites:
            for index, statement in reversed(list(enumerate(block))):
                target = statement.targets[0] if isinstance(statement, gast.Assign) else None
                if self._result and index and getattr(target, "id", None) == self._returned:
                    del block[index]
                    self._table.jumps[block[index - 1]] = RETURN

    def _flag(self, flag: str) -> str:
        self._table.flags.add(flag)
        return flag

    def _set(self, flags: list[str], value: bool, anchor: Node) -> list[Node]:
        return [statement for flag in flags for statement in self._write(f"flag = {value}", anchor, flag=flag)]

    def _flags_of(self, kinds: frozenset[str]) -> list[str]:
        """The flags that these jumps set from here."""
        flags: list[str | None] = []
        if RETURN in kinds:
            flags = [self._returned, *(flag for loop in self._loops for flag in loop)]
        elif kinds:
            flags = [*self._loops[-1]] if BREAK in kinds else [self._loops[-1].skip]
        return list(dict.fromkeys(filter(None, flags)))

    def _skip_flag(self) -> str | None:
        flag = self._loops[-1].skip if self._loops else self._returned
        self._tested.add(flag)
        return flag

    def _escapes(self, block: list[Node]) -> frozenset[str]:
        """The kinds of jump that leave this block, which must not have been lowered yet."""
        kinds: frozenset[str] = frozenset()
        for node in block:
            if node not in self._escaping:
                inner = [self._escapes(part) for part in blocks(node)]
                if isinstance(node, LOOPS):
                    inner[0] &= {RETURN}
                own = {_KINDS[type(node)]} if type(node) in _KINDS else set()
                self._escaping[node] = frozenset(own - (set() if self._returned else {RETURN})).union(*inner)
            kinds |= self._escaping[node]
        return kinds

    def _guard(self, body: list[Node], kinds: frozenset[str], anchor: Node) -> Node:
        guard = self._write("if not flag:\n    pass", anchor, flag=self._skip_flag())[0]
        guard.body = body
        self._table.guards[guard] = kinds
        return guard

    def _block(self, block: list[Node], moves: int) -> list[Node]:
        lowered: list[Node] = []
        guards: list[Node] = []
        current, pending = lowered, frozenset[str]()
        for index, node in enumerate(block):
            kinds, last = self._escapes([node]), index + 1 == len(block)
            moved = False
            if isinstance(node, gast.If) and kinds and not last and moves < _DEEPEST_MOVE:
                for jumping, other in (node.body, node.orelse), (node.orelse, node.body):
                    if not moved and _always_leaves(jumping) and not _always_leaves(other):
                        other += block[index + 1 :]
                        moved = True
            current += self._statement(node, moves + moved)
            if isinstance(node, gast.Return):
                self._return_flag_sites.append(current)
            if moved or last:
                break
            if kinds:
                current, pending = [], pending | kinds
                guards.append(self._guard(current, pending, block[index + 1]))
        lowered += guards if len(guards) <= _MOST_IN_A_ROW else self._as_tree(guards)
        return lowered

    def _as_tree(self, guards: list[Node]) -> list[Node]:
        """XLA is slow to compile a long row of guards, since each reads the last flag twice.

        So the first guard of each half takes in the rest of it. It clears the flag, which is then a constant there.
        """
        halves = [half for half in (guards[: len(guards) // 2], guards[len(guards) // 2 :]) if half]
        for first, *rest in halves:
            first.body[:0] = self._write("flag = False", margin(first), flag=self._skip_flag())
            first.body += self._as_tree(rest)
        return [half[0] for half in halves]

    def _statement(self, node: Node, moves: int) -> list[Node]:
        if type(node) in _KINDS:
            return self._jump(node)
        if isinstance(node, LOOPS):
            return self._loop(node, moves)
        if isinstance(node, TRIES):
            return self._try(node, moves)
        if isinstance(node, WITHS):
            return self._with(node, moves)
        if isinstance(node, gast.If):
            node.body, node.orelse = self._block(node.body, moves), self._block(node.orelse, moves)
        return [node]

    def _jump(self, node: Node) -> list[Node]:
        kinds = self._escapes([node])
        if not kinds:
            return [node]
        lowered = []
        if RETURN in kinds and self._result:
            value = node.value or templates.constant(None, node)
            lowered = self._write("result = value", node, result=self._result, value=value)
        lowered += self._set(self._flags_of(kinds), True, node)
        self._table.jumps[lowered[-1]] = _KINDS[type(node)]
        return lowered

    def _loop(self, node: Node, moves: int) -> list[Node]:
        kinds = self._escapes(node.body)
        own_stop = [self._flag(self._reused("break_", len(self._loops)))] if BREAK in kinds else []
        own_skip = [self._flag(self._reused("continue_", len(self._loops)))] if CONTINUE in kinds else []
        stop = own_stop[0] if own_stop else self._returned if RETURN in kinds else None
        self._loops.append(_Loop(stop, own_skip[0] if own_skip else stop))
        node.body = self._block(node.body, moves)
        node.body[:0] = self._set(own_skip, False, node)
        self._loops.pop()
        if stop:
            self._tested.add(stop)
            node.body += self._write("if stop:\n    break", node, stop=stop)
        node.orelse = self._block(node.orelse, moves)
        return [*self._set(own_stop, False, node), node]

    def _cancelled(self, body: list[Node], anchor: Node) -> list[Node]:
        """Clear the flags of a jump that a cleanup inside `body` cut short by raising."""
        kinds = self._escapes(body)
        if not _cleans_up(body):
            return []
        flags = self._flags_of(kinds)
        self._tested.update(flags)
        return self._set(flags, False, anchor)

    def _with(self, node: Node, moves: int) -> list[Node]:
        if len(node.items) > 1 and self._escapes(node.body):
            node.items, node.body = node.items[:1], [place(type(node)(node.items[1:], node.body, None), node)]
        cancel = [] if _is_attempt(node) else self._cancelled(node.body, node)
        node.body = self._block(node.body, moves)
        if cancel:
            attempt = self._write("try:\n    pass\nexcept:\n    cancel\n    raise", node, cancel=cancel)
            attempt[0].body, node.body = node.body, attempt
        return [node]

    def _try(self, node: Node, moves: int) -> list[Node]:
        from_body, from_finally = self._escapes(node.body), self._escapes(node.finalbody)
        pending = self._flags_of(self._escapes([node]))
        may_lose_result = self._result and RETURN in self._escapes(node.finalbody) and _cleans_up(node.finalbody)
        cancels = [self._cancelled(node.body, handler) for handler in node.handlers]
        for handler, cancel in zip(node.handlers, cancels, strict=True):
            handler.body = self._block(handler.body, moves)
            handler.body[:0] = cancel
        node.body, node.orelse = self._block(node.body, moves), self._block(node.orelse, moves)
        if from_body and node.orelse:
            node.orelse = [self._guard(node.orelse, from_body, node.orelse[0])]
        node.finalbody = self._block(node.finalbody, moves)
        if may_lose_result:
            self._keep_result(node.finalbody)
        return self._overriding(node, pending) if from_finally else [node]

    def _keep_result(self, block: list[Node]) -> None:
        """A `return` in this `finally` block may be cancelled, and must then leave the pending result as it was."""
        parts: dict[str, Any] = {"result": self._result, "saved": self._fresh("pending_value"), "flag": self._returned}
        self._result_is_read = True
        block[:0] = self._write("saved = result", block[0], **parts)
        block += self._write("if not flag:\n    result = saved", margin(block[0]), **parts)

    def _overriding(self, node: Node, flags: list[str]) -> list[Node]:
        """A jump from a `finally` block replaces the pending jump or exception. If it is not taken, they go on."""
        anchor, overridden = margin(node.finalbody[0]), self._flag(self._fresh("overridden"))
        self._tested.update(flags)
        save, restore = [], []
        for flag in flags:
            parts: dict[str, Any] = {"flag": flag, "saved": self._flag(self._fresh("pending"))}
            save += self._write("saved = flag\nflag = False", anchor, **parts)
            restore += self._write("flag = saved", anchor, **parts)
        node.finalbody[:0] = save
        node.finalbody += self._write(
            "overridden = jumped\nif not overridden:\n    restore",
            anchor,
            overridden=overridden,
            jumped=self._skip_flag(),
            restore=restore,
        )
        return self._write(_JUMP_FROM_FINALLY, node, overridden=overridden, attempt=[node])


def _cleans_up(block: list[Node]) -> bool:
    """Whether a jump from this block may run a cleanup on its way."""
    managed = (node for node in own_statements(block) if not _is_attempt(node))
    return any(isinstance(node, WITHS) or getattr(node, "finalbody", None) for node in managed)


def _is_attempt(node: Node) -> bool:
    """Whether this is the `with` that the pass `attempts` has put around the body of a `try`."""
    return isinstance(node, gast.With) and _operator(node.items[0]) == "attempt"


def _operator(item: Node) -> str | None:
    owner = getattr(getattr(getattr(item.context_expr, "func", None), "value", None), "id", "")
    return called_name(item.context_expr) if RUNTIME_ROOT in owner else None


def _may_absorb(node: Node) -> bool:
    """Whether this is a `with` after which the function goes on, on the paths where its body has raised."""
    return isinstance(node, gast.With) and any(_operator(item) in ("attempt", "suppression") for item in node.items)


def _returns_conditionally(block: list[Node]) -> bool:
    for node in block:
        # A `finally` block may write into an array that is being returned, so that must be in a variable.
        if isinstance(node, (gast.If, *LOOPS)) or getattr(node, "finalbody", None) or _may_absorb(node):
            if any(isinstance(inner, gast.Return) for inner in own_statements([node])):
                return True
        elif any(map(_returns_conditionally, blocks(node))):
            return True
    return False


def _returns_a_value(block: list[Node]) -> bool:
    return any(isinstance(node, gast.Return) and node.value for node in own_statements(block))


def _always_leaves(block: list[Node]) -> bool:
    if not block:
        return False
    last = block[-1]
    if isinstance(last, gast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    if isinstance(last, gast.Try) and _is_attempt(last.body[0]):
        return _always_leaves(last.body[0].body + _own_else(last)) and all(
            _always_leaves(each.body) for each in last.handlers
        )
    if isinstance(last, gast.While) and isinstance(last.test, gast.Constant) and last.test.value:
        return not _breaks(last.body)
    return isinstance(last, (*_KINDS, gast.Raise))


def _own_else(attempt: Node) -> list[Node]:
    """The user's `else` block, which comes after the branches that stand for the handlers."""
    block: list[Node] = attempt.orelse
    for _ in attempt.handlers:
        block = block[0].orelse
    return block[1:]


def _breaks(block: list[Node]) -> bool:
    inner = (part for node in block for part in (blocks(node)[1:] if isinstance(node, LOOPS) else blocks(node)))
    return any(isinstance(node, gast.Break) for node in block) or any(map(_breaks, inner))
