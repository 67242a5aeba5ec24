"""A mutable object that only one frame can reach goes on the stack as a value, and comes back as a new object.

Any other stays an item of a buffer, which may then be read but not changed.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Node
from autograph_lite.runtime.alternatives.one_of import OneOf
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.values.trees import Tree, is_equal, mapped


class Ownership:
    def __init__(self) -> None:
        self._depth = len(state.regions)  # The loop's region is the first branch or loop to be entered from here on.
        self._nodes: dict[type, Node] = {}  # For each class of the values, the structure that it stands for.

    def frozen(self, values: Sequence[object], others: object) -> list[Any]:
        """`values` with tuples in place of their mutable parts, unless `others` may lead to one of those."""
        trees = list(map(Tree, values))
        parts = [part for tree in trees for part in _mutable_parts(tree)]
        if not parts:
            return list(values)
        reached, loop = Heap([(others, "")]).seen, next(r for r in state.regions[self._depth :] if not r.is_root)

        def is_alone(part: object) -> bool:
            possible = [part, *_rivals(part)]
            is_shared = any(id(each) in reached or loop.is_old(each) for each in possible)
            return not (is_shared or _is_stored(part)) and sum(a is b for a in possible for b in parts) == 1

        return [
            self._frozen(tree) if all(map(is_alone, _mutable_parts(tree))) else value
            for tree, value in zip(trees, values, strict=True)
        ]

    def _frozen(self, tree: Tree) -> Any:
        if not (tree.node and any(True for _ in _mutable_parts(tree))):
            return tree.value
        if _has_alternatives(tree.value):
            return tree.value.staged_split(lambda each: self._frozen(Tree(each)))
        children = list(map(self._frozen, tree.children))
        return self._class_for(tree.node)(*children) if _is_mutable(tree) else tree.node.rebuild(children)

    def _class_for(self, node: Node) -> type:
        for kind, known in self._nodes.items():
            if is_equal(known.key, node.key) and known.labels == node.labels:
                return kind
        fields = ["_"] * len(node.children)
        self._nodes[made := collections.namedtuple("Owned", fields, rename=True)] = node
        return made

    def thawed(self, value: object) -> Any:
        def rebuilt(parts: Any) -> Any:
            if type(parts) in self._nodes:
                return self._nodes[type(parts)].rebuild(list(map(self.thawed, parts)))
            # They are joined anew, so that lists of several lengths become one of a traced length.
            return parts.staged_split(self.thawed) if self._has_frozen_part(Tree(parts)) else parts

        if not self._nodes:
            return value
        return mapped(value, lambda each: type(each) in self._nodes or _has_alternatives(each), rebuilt)

    def _has_frozen_part(self, tree: Tree) -> bool:
        return type(tree.value) in self._nodes or any(map(self._has_frozen_part, tree.children))


def _has_alternatives(value: object) -> bool:
    return type(value) is OneOf


def _is_mutable(tree: Tree) -> bool:
    return tree.node is not None and merged_containers.is_mutable(tree.value)


def _mutable_parts(tree: Tree) -> Iterator[object]:
    if _is_mutable(tree):
        yield tree.value
    for child in tree.children:
        yield from _mutable_parts(child)


def _is_stored(part: object) -> bool:
    return id(part) in state.merged and merged_containers._is_stored(state.merged[id(part)])


def _rivals(part: object) -> list[object]:
    """The other objects that it may be, on some path."""
    own = state.merged.get(id(part))
    return [each.container for each in merged_containers._may_be(own)] if own else []
