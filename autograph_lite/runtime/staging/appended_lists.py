"""A list that a loop of known length only appends to is that loop's stacked output."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap.holders import Contents, Holder
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import Unusable


class Collector(Unusable, Reachable):
    """Takes the list's place while the loop is traced, so that anything but growing it is noticed."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The list `{name}` grows on each iteration of a graph loop, and the loop also uses it in another way",
            "Keep what the next iteration needs in a variable of its own, or unroll the loop with set_loop_options.",
        )
        self.appended: list[Any] = []
        self.prepended: list[Any] = []

    def append(self, item: Any) -> None:
        self.appended.append(item)

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Any) -> Collector:
        self.extend(items)
        return self

    def insert(self, index: int, item: Any) -> None:
        if type(index) is not int or index:
            self._refuse()
        self.prepended.append(item)


class StackedRows(Reachable):
    """One item of a list that stands for all the rows of `array`."""

    def __init__(self, backend: Backend, array: Any) -> None:
        self.backend, self.array = backend, array


def has_grown(holder: Holder, then: Contents, now: Contents) -> bool:
    """Whether the holder is a list that has gained items at one end, and is otherwise the same."""
    size = len(then.values)
    if type(holder.owner) is not list or len(now.values) <= size:
        return False
    ends = now.values[:size], now.values[len(now.values) - size :]
    return any(Contents(then.keys, kept).is_same(then) for kept in ends)


def rows_of(backend: Backend, trees: list[Tree], columns: dict[int, Any], length: int) -> list[Any]:
    """The items that the iterations added, in order. `columns` has the stack of each leaf that varies."""
    rows = {key: backend.apply("unstack", column) for key, column in columns.items()}
    return [
        tree.rebuilt(rows[id(leaf)][iteration] if id(leaf) in rows else leaf for leaf in tree.leaves())
        for iteration in range(length)
        for tree in trees
    ]
