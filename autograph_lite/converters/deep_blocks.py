"""Python allows 20 nested blocks in one function, and the other passes add some around each `try` and `with`.

Where that might be too many, the inner statements go under ``if True:``. It becomes a closure, which starts afresh.
"""

from __future__ import annotations

import sys

from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.options import Variant
from autograph_lite.syntax.limits import MAX_DEPTH
from autograph_lite.syntax.nodes import LOOPS, TRIES, WITHS, Node, blocks, place

_ROOM = 18  # Less the block around a staged body, and one that the compiler may add.
_BLOCKS_PER_MANAGER = 4
# Python 3.12 compiles longer chains of `elif` from text than from a tree. Only a staged body lays them out flat.
_MOST_LEVELS = 1000 if sys.version_info[:2] == (3, 12) else MAX_DEPTH


class DeepBlocks(Rewriter):
    """Move deeply nested `try`, `with` and loop blocks into closures."""

    name = "deep_blocks"
    statements_only = True

    def wants_plain_function(self) -> bool:
        return True

    def rewrite_function(self, function: Node) -> None:
        self.rewrite_body(function)
        todo = [(function.body, 0, 0)] if self.can_restructure else []
        for block, used, level in todo:
            if level > _MOST_LEVELS:
                self.context.variant = Variant.STAGED
            for index, node in enumerate(block):
                if isinstance(node, WITHS) and _cost(node) > _ROOM:
                    node.items, node.body = node.items[:1], [place(type(node)(node.items[1:], node.body, None), node)]
                depth = used + _cost(node)
                if depth > _ROOM:
                    block[index], depth = self.statements("if True:\n    node", node, node=[node])[0], _cost(node)
                    self.context.variant = Variant.STAGED  # A native body has no closures.
                todo += [(inner, depth, level + 1) for inner in blocks(node)]


def _cost(node: Node) -> int:
    """The most blocks that the statement can be, once it is converted."""
    if isinstance(node, WITHS):
        return _BLOCKS_PER_MANAGER * len(node.items)
    if isinstance(node, TRIES):
        return 2 * bool(node.handlers) + 3 * bool(node.finalbody)
    return int(isinstance(node, LOOPS))
