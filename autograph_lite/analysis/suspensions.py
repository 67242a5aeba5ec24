"""Which variables a function still needs where it is suspended. It runs on a tree that still has its jumps."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

import gast

from autograph_lite.syntax.nodes import Node, walk

Names = frozenset[str]


class _Jumps(NamedTuple):
    breaks: Names = frozenset()
    continues: Names = frozenset()


def live_after(body: list[Node], points: Container[Node]) -> dict[Node, Names]:
    """For each of these statements, the variables that may be read later with the values that they have before it."""
    found: dict[Node, Names] = {}

    def block(nodes: list[Node], live: Names, jumps: _Jumps) -> Names:
        for node in reversed(nodes):
            live = statement(node, live, jumps)
        return live

    def statement(node: Node, live: Names, jumps: _Jumps) -> Names:
        if isinstance(node, (gast.Break, gast.Continue)):
            return jumps.breaks if isinstance(node, gast.Break) else jumps.continues
        if isinstance(node, gast.If):
            return _reads(node.test) | block(node.body, live, jumps) | block(node.orelse, live, jumps)
        if isinstance(node, gast.While):
            head = _reads(node.test) | block(node.orelse, live, jumps)
            head |= block(node.body, head, _Jumps(live, head))
            return head | block(node.body, head, _Jumps(live, head))
        if isinstance(node, (gast.Return, gast.Raise)):
            live = frozenset()
        elif isinstance(node, gast.Assign):
            targets = [part for target in node.targets for part in getattr(target, "elts", [target])]
            live -= {target.id for target in targets if isinstance(target, gast.Name)}
        elif hasattr(node, "body") or isinstance(node, gast.Match):
            live |= jumps.breaks | jumps.continues
        if node in points:
            found[node] = live
        return live | _reads(node)

    block(body, frozenset(), _Jumps())
    return found


def _reads(node: Node) -> Names:
    updated = {each.target for each in walk(node) if isinstance(each, gast.AugAssign)}
    names = (each for each in walk(node) if type(each) is gast.Name)
    return frozenset(each.id for each in names if each in updated or not isinstance(each.ctx, gast.Store))
