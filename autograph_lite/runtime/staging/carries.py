"""The values that a graph loop hands from one iteration to the next."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.staging.blocks import Outcome
from autograph_lite.runtime.staging.merging import inherit, is_same_constant
from autograph_lite.runtime.values import aliases, mismatches
from autograph_lite.runtime.values.aliases import Origin
from autograph_lite.runtime.values.mismatches import ITERATIONS
from autograph_lite.runtime.values.trees import Tree, is_equal, is_numeric
from autograph_lite.runtime.values.unusable import UNBOUND, Invalidated


class Leaf:
    """One number, array or static object of a carried value."""

    def __init__(self, first: Any, is_known: bool) -> None:
        self.first = first  # Its value before the loop, or as static its value throughout.
        self.is_known = is_known  # False if it has no value before the first iteration.
        self.type: ArrayType | None = None  # None while it has not been seen to change.
        self.given: Any = first  # What the last trace received.
        self.last: Any = first  # What the last trace left.
        self.identity = object()
        self.older: frozenset[Origin] = frozenset()  # The arrays from outside the loop that it may be.
        self.shared: set[Origin] = set()  # One identity for each other leaf that may be the same array.

    def origins(self, loop: object, position: int) -> set[Origin]:
        # Two leaves may each be one older array on different iterations, and yet never be each other.
        return {(self.identity, frozenset()), *self.shared, *aliases.chosen(self.older, loop, position)}


class Carry:
    """One variable, attribute, item or written array."""

    def __init__(self, backend: Backend, label: str, first: Any) -> None:
        self._backend, self.label = backend, label
        self._adopt(Tree(first), is_known=True)
        self._last: Tree | None = None

    def _adopt(self, tree: Tree, is_known: bool) -> None:
        self.tree = tree
        self.leaves = [Leaf(value, is_known) for value in tree.leaves()]

    def moving(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.type]

    def expect_change(self, types: list[ArrayType | None] | None = None) -> None:
        """Carry the numbers from the start, which saves the trace that would find that they change."""
        if types is not None and len(types) != len(self.leaves):
            return
        for index, leaf in enumerate(self.leaves):
            expected = types[index] if types else None
            if types is None and leaf.first is True and leaf.is_known:
                continue  # Often the flag of a variable that stays bound. Carried, it would need a check.
            if is_numeric(leaf.first) and (types is None or expected):
                leaf.type = mismatches.type_of(self._backend, leaf.first, self.label)
                if expected and leaf.type.shape in ((), expected.shape):
                    leaf.type = mismatches.common_type(self._backend, leaf.type, expected, self.label, ITERATIONS)

    def value(self, moved: Iterator[Any]) -> Any:
        """The value, with the next of `moved` for each leaf that moves."""
        for leaf in self.leaves:
            leaf.given = next(moved) if leaf.type else leaf.first
            if leaf.type and leaf.given is not leaf.first:
                sources = [leaf.first] if leaf.is_known else []
                inherit(self._backend, leaf.given, leaf.type, sources + [leaf.last] * (leaf.last is not leaf.first))
        return self.tree.rebuilt(leaf.given for leaf in self.leaves)

    def copies(self, value: Any, on_first_iteration: bool) -> list[tuple[Any, Any, str]]:
        """The containers in `value`, each with the one that it stands for on the first iteration, or on a later one."""
        found = []
        source = self.tree if on_first_iteration else self._last
        pairs = [(Tree(value), source)] if source else []
        for new, old in pairs:
            if new.node and new.value is not old.value and (children := new.aligned(old)) is not None:
                pairs += zip(new.children, children, strict=True)
                if merged_containers.is_mutable(new.value):
                    found.append((new.value, old.value, self.label))
        return found

    def join(self, last: Tree, outcome: Outcome) -> bool:
        """Widen the types to hold what an iteration left. Returns whether they have changed."""
        if self.tree.value is UNBOUND and last.value is not UNBOUND:
            self._adopt(last, is_known=False)
            self.expect_change()
            return True
        if last.value is UNBOUND:  # Deleted. Its flag says so, and any value will do.
            for leaf in self.leaves:
                leaf.last = leaf.given
            return False
        self._last = last
        changes = self._join(self.tree, last, iter(self.leaves), self.label, outcome)
        return any(list(changes))

    def _join(self, first: Tree, last: Tree, leaves: Iterator[Leaf], label: str, outcome: Outcome) -> Iterator[bool]:
        if (children := first.aligned(last)) is not None:
            for index, pair in enumerate(zip(first.children, children, strict=True)):
                yield from self._join(*pair, leaves, label + first.label(index), outcome)
        elif first.node or last.node:
            raise mismatches.mismatch(self._backend, first, last, label, ITERATIONS)
        else:
            yield self._join_leaf(next(leaves), first, last, label, outcome)

    def _join_leaf(self, leaf: Leaf, first: Tree, last: Tree, label: str, outcome: Outcome) -> bool:
        value = last.value
        leaf.last = outcome.current(value)
        if type(leaf.first) is Invalidated or (
            not leaf.type and (value is leaf.first or is_same_constant(value, leaf.first))
        ):
            return False
        if type(leaf.last) is Invalidated:
            leaf.first, leaf.type = leaf.last, None
            return True
        if not (is_numeric(leaf.first) and is_numeric(value)):
            raise mismatches.mismatch(self._backend, first, last, label, ITERATIONS)
        before = leaf.type or mismatches.type_of(self._backend, leaf.first, label)
        after = mismatches.type_of(self._backend, leaf.last, label)
        previous, leaf.type = leaf.type, mismatches.common_type(self._backend, before, after, label, ITERATIONS)
        return not is_equal(previous, leaf.type)


class Aliasing:
    """Which carried arrays may be one another, or an array from outside. It matters only if one is written."""

    def __init__(self, older: list[Any]) -> None:
        self._older, self._loop = older, object()

    def mark_inputs(self, leaves: list[Leaf]) -> None:
        arrays = _arrays(leaves)
        self._widen(arrays, [_origins(leaf.first) if leaf.is_known else frozenset() for leaf in arrays])
        for position, leaf in enumerate(arrays):
            aliases.set_origins(leaf.given, leaf.origins(self._loop, position))

    def learn(self, leaves: list[Leaf]) -> bool:
        """Take in what an iteration left. Returns whether that is news."""
        arrays = _arrays(leaves)
        return self._widen(arrays, [_origins(leaf.last) for leaf in arrays])

    def mark_results(self, leaves: list[Leaf]) -> None:
        arrays = _arrays(leaves)
        own = {leaf.identity: {*leaf.origins(self._loop, at), *_origins(leaf.last)} for at, leaf in enumerate(arrays)}
        for leaf in arrays:
            # Over several iterations a value can pass from leaf to leaf.
            passed_through, possible = [leaf.identity], set()
            for identity in passed_through:
                possible |= own[identity]
                passed_through += {other for other, _ in own[identity] if other in own} - set(passed_through)
            aliases.set_origins(leaf.given, possible)

    def _widen(self, arrays: list[Leaf], possible: list[frozenset[Origin]]) -> bool:
        older = {identity for a in self._older if aliases.has_origins(a) for identity, _ in aliases.origins(a)}
        grew = False
        users: dict[object, list[int]] = {}
        for index, (leaf, origins) in enumerate(zip(arrays, possible, strict=True)):
            outside = aliases.unconditional(origin for origin in origins if origin[0] in older)
            grew |= not outside <= leaf.older
            leaf.older |= outside
            for identity in {identity for identity, _ in origins}:
                users.setdefault(identity, []).append(index)
        for a, b in {pair for indices in users.values() for pair in itertools.combinations(indices, 2)}:
            if not arrays[a].shared & arrays[b].shared and aliases.overlap(possible[a], possible[b]):
                both: Origin = (object(), frozenset())
                arrays[a].shared.add(both)
                arrays[b].shared.add(both)
                grew = True
        return grew


def _arrays(leaves: list[Leaf]) -> list[Leaf]:
    return [leaf for leaf in leaves if leaf.type and leaf.type.shape]


def _origins(value: Any) -> frozenset[Origin]:
    return aliases.origins(value) if aliases.has_axes(value) else frozenset()
