"""A list that a loop of known length only appends to is that loop's stacked output."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Cure, advising
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot, spell
from autograph_lite.runtime.heap.reachability import Reachable, live_heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.loop_aliases import ArrayAliases
from autograph_lite.runtime.values import aliases, mismatches
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.mismatches import ITERATIONS, Place
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import Unusable


class AppendOnly(Unusable, Reachable):
    """Takes the list's place while the loop is traced, so that anything but growing it is noticed."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The list `{name}` grows on each iteration of a graph loop, and the loop also uses it in another way",
            "Keep what the next iteration needs in a variable of its own, or unroll the loop with set_loop_options.",
        )
        self.appended: list[Any] = []
        self.prepended: list[Any] = []
        self.stays_stacked = False  # Whether all that the program does with the list afterwards is to stack it.
        self.depth = 0  # How many levels of lists each appended array stands for.

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise advising(Cure.WIDEN, refusal(*self._reason))

    def append(self, item: object) -> None:
        self.appended.append(item)

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> AppendOnly:
        self.extend(items)
        return self

    def insert(self, index: int, item: object) -> None:
        if type(index) is not int or index:
            self._refuse()
        self.prepended.append(item)


class StackedRows(Reachable):
    """One item of a list that stands for all the rows of `array`, each of which has `facts`."""

    def __init__(self, backend: Backend, array: Any, facts: Facts, depth: int = 0) -> None:
        self.backend, self.array, self.facts, self.depth = backend, array, facts, depth

    def rows(self) -> list[Any]:
        rows = self.backend.apply("unstack", self.array)
        if self.depth:
            return [StackedRows(self.backend, row, self.facts, self.depth - 1).rows() for row in rows]
        return [described(row, self.facts) for row in rows]


class AppendedLists:
    """Those of one loop. What an iteration adds to them is the second part of its block's value."""

    def __init__(self, backend: Backend, snapshot: Snapshot, carried: ArrayAliases) -> None:
        self._backend, self._snapshot, self._carried = backend, snapshot, carried
        self._lists: dict[Holder, AppendOnly] = {}

    def __bool__(self) -> bool:
        return bool(self._lists)

    def expect(self, slots: list[Slot]) -> None:
        """Take in the lists of these variables from the start, which saves the trace that would find that they grow."""
        lists = {id(value) for slot in slots if type(value := slot.holder.get(slot.key)) is list}
        if lists:
            self._lists |= {holder: AppendOnly("") for holder in self._snapshot.holders if id(holder.owner) in lists}

    def adopt(self, holder: Holder, then: Contents, now: Contents) -> bool:
        """Take the holder in if it is a list that has gained items at one end, and is otherwise the same."""
        size = len(then.values)
        if type(holder.owner) is not list or len(now.values) <= size or holder in self._lists:
            return False
        ends = now.values[:size], now.values[len(now.values) - size :]
        if any(Contents(then.keys, kept).is_same(then) for kept in ends):
            self._lists[holder] = AppendOnly("")
        return holder in self._lists

    def refuse_any(self) -> None:
        for holder in self._lists:
            remedy = "A loop that may stop early cannot fill a list: write into an array of the largest size."
            raise mismatches.structure_change(f"`{spell(holder.route)}` grows", remedy)

    @contextlib.contextmanager
    def watched(self, previous: Block, choice: object) -> Iterator[list[tuple[list[Any], list[Any]]]]:
        """Around the trace of an iteration. In later ones, the lists hold the containers that `previous` added."""
        if not self._lists:
            yield []
            return
        with contextlib.ExitStack() as held:
            for container in self.containers(previous):
                held.callback(merged_containers.hold(container, choice, 1))
            self._lists = {holder: AppendOnly(spell(holder.route)) for holder in self._lists}
            self._snapshot.replace({id(holder.owner): stand_in for holder, stand_in in self._lists.items()})
            yield [(stand_in.prepended, stand_in.appended) for stand_in in self._lists.values()]
            merged_containers.verify()
        heap = live_heap(*self._snapshot.owners())
        heap.replace({id(stand_in): holder.owner for holder, stand_in in self._lists.items()})

    def added(self, block: Block) -> list[Tree]:
        return [Tree(item) for ends in (block.value[1] if block.value else ()) for end in ends for item in end]

    def unstacked(self, block: Block) -> list[Any]:
        """The leaves that are added to those lists of which the program may use the items."""
        pairs = zip(self._lists.values(), block.value[1], strict=False)
        return [leaf for stand_in, ends in pairs if not stand_in.stays_stacked for leaf in Tree(ends).leaves()]

    def containers(self, block: Block) -> list[object]:
        trees = self.added(block)
        for tree in trees:  # The list grows.
            trees += tree.children
        return [tree.value for tree in trees if tree.node]

    def refuse_fresh_objects(self, block: Block) -> None:
        """One trace makes one object, which cannot stand for those of all iterations unless it never changes."""
        for leaf in (leaf for tree in self.added(block) for leaf in tree.leaves()):
            kind: Any = type(leaf)
            is_value = leaf is None or (kind.__hash__ is not None and kind.__eq__ is not object.__eq__)
            is_shared = isinstance(leaf, (type, enum.Enum)) or self._snapshot.is_old(leaf)
            if not (is_value or is_shared or block.is_inner(leaf)):
                raise refusal(
                    f"Each iteration of this graph loop appends a new {type(leaf).__name__}, which a graph cannot hold",
                    "Append numbers, the framework's arrays, or tuples, dicts and dataclasses of these.",
                )

    def labelled_items(self, block: Block) -> Iterator[tuple[str, Any]]:
        for holder, (front, back) in zip(self._lists, block.value[1], strict=False):
            yield from ((f"{spell(holder.route)}[...]", item) for item in (*front, *back))

    def extend(
        self,
        block: Block,
        columns: dict[int, Any],
        length: int,
        outside: Callable[[Facts], Facts],
        ends: dict[int, Any],
    ) -> None:
        """Add the items of all iterations. `columns` has the stack of each leaf that varies, or its plain values.

        `ends` has the last row of those that the loop also leaves elsewhere.
        """
        rows: dict[int, list[Any]] = {}
        items: dict[tuple[int, int], Any] = {}  # An object that an iteration appends twice stays one object.
        for (holder, stand_in), (front, back) in zip(self._lists.items(), block.value[1], strict=False):
            for added, at_front in (front, True), (back, False):
                trees = list(map(Tree, added))
                leaves = {id(leaf): leaf for tree in trees for leaf in tree.leaves() if id(leaf) in columns}
                rows |= {key: columns[key] for key in leaves if type(columns[key]) is list}
                leaves = {key: leaf for key, leaf in leaves.items() if type(columns[key]) is not list}
                stacks = {
                    k: StackedRows(self._backend, columns[k], outside(facts_of(v)), stand_in.depth)
                    for k, v in leaves.items()
                }
                if stand_in.stays_stacked and len(added) == 1 and (stack := stacks.get(id(added[0]))):
                    stack.array = self._backend.apply("flip", stack.array, 0) if at_front else stack.array
                    new = [stack]
                else:
                    rows |= {key: self._rows(stack, leaves[key]) for key, stack in stacks.items() if key not in rows}
                    for key in stacks.keys() & ends.keys():
                        rows[key][-1] = ends[key]
                    place = Place.here(f"{spell(holder.route)}[...]", ITERATIONS)
                    new = [self._item(tree, rows, items, at, length, place) for at in range(length) for tree in trees]
                position = 0 if at_front else len(holder.owner)
                holder.owner[position:position] = new[:: -1 if at_front else 1]

    def _rows(self, stack: StackedRows, leaf: object) -> list[Any]:
        """The last row may still be in a variable, and any may be a carry, or an array from before the loop."""
        rows = stack.rows()
        if aliases.has_axes(leaf):
            possible, choice, ago = aliases.origins(leaf), object(), object()
            old = {identity for array, _ in self._snapshot.arrays for identity, _ in aliases.origins(array)}
            older = [origin for origin in possible if origin[0] in old]
            for index, row in enumerate(rows):
                own = aliases.chosen(possible if index == len(rows) - 1 else older, choice, index)
                own |= self._carried.of_item(leaf, len(rows) - 1 - index, ago)
                aliases.set_origins(row, own and {*own, (object(), frozenset())})
        return rows

    def _item(
        self,
        tree: Tree,
        rows: dict[int, list[Any]],
        items: dict[tuple[int, int], Any],
        index: int,
        length: int,
        place: Place,
    ) -> Any:
        if tree.node is None:
            return rows[id(tree.value)][index] if id(tree.value) in rows else tree.value
        if self._snapshot.is_old(tree.value):
            return tree.value
        if (id(tree.value), index) not in items:
            parts = [self._item(child, rows, items, index, length, place) for child in tree.children]
            item = items[id(tree.value), index] = tree.node.rebuild(parts)
            # The last may still be in a variable. One that was carried may be any earlier one, or from before the loop.
            if index == length - 1 or (merged_containers.is_copy(tree.value) and merged_containers.is_mutable(item)):
                merged_containers.link(item, [tree.value], object(), place)
        return items[id(tree.value), index]
