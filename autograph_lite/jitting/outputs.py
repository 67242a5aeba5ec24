"""What a traced function leaves, as the outputs of its graph and the way to make Python values of them again."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from autograph_lite.jitting import memory
from autograph_lite.jitting.arguments import Arguments, parts_of, set_parts
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.facts import described, facts_of
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import take_apart
from autograph_lite.runtime.values.unusable import Unusable


class Run:
    """One call."""

    __slots__ = ("arguments", "made", "outputs")

    def __init__(self, arguments: Arguments, outputs: list[Any]) -> None:
        self.arguments, self.outputs, self.made = arguments, outputs, dict[int, Any]()


Make = Callable[[Run], Any]  # It holds no traced value.


class Outputs:
    def __init__(self, block: Block, snapshot: Snapshot, leaves: tuple[Any, ...], containers: list[Any]) -> None:
        """`leaves` and `containers` stand for those of the arguments, which come back as the caller's own."""
        self._block, self._is_old, self._results = block, snapshot.is_old, block.graph([])
        self.arrays: list[Any] = []
        self._known: dict[int, tuple[Any, Make]] = {}
        for group, values in ("leaves", leaves), ("containers", containers):
            self._known |= {id(value): (value, _argument(group, at)) for at, value in enumerate(values)}

    def add(self, array: Any) -> int:
        self.arrays.append(self._block.resolve(array, self._results))
        return len(self.arrays) - 1

    def plan(self, value: Any) -> Make:
        """How to make `value` anew for each call. An object that stands in two places is made once."""
        if (key := id(value)) not in self._known:
            self._known[key] = value, _cycle
            make = self._plan_new(value)
            self._known[key] = (
                value,
                lambda run: run.made[key] if key in run.made else run.made.setdefault(key, make(run)),
            )
        return self._known[key][1]

    def plan_each(self, parts: dict[Any, Any]) -> Callable[[Run], dict[Any, Any]]:
        makers = {key: self.plan(part) for key, part in parts.items()}
        return lambda run: {key: make(run) for key, make in makers.items()}

    def _plan_new(self, value: Any) -> Make:
        if is_stand_in(value):
            self._move_out(value)
        if is_stand_in(value) or type(value) is Shown:
            shown: Any = value.staged_shown() if is_stand_in(value) else value
            make, parts = shown.make, list(map(self.plan, shown.parts))
            return lambda run: make(*[part(run) for part in parts])
        value = self._block.current(value)
        if isinstance(value, Unusable):
            bool(value)  # It refuses, and says why.
        if isinstance(value, jax.Array):
            return self._plan_array(value)
        if self._is_old(value) and type(value) is not tuple:
            return lambda run: value
        if is_numpy(value) or type(value) is set:
            return lambda run: value.copy()
        if node := take_apart(value):
            rebuild, parts = node.rebuild, list(map(self.plan, node.children))
            return lambda run: rebuild([part(run) for part in parts])
        if (attributes := parts_of(value)) is None:
            return lambda run: value
        empty, fill = copy.copy(value), self.plan_each(attributes)
        set_parts(empty, dict.fromkeys(attributes))

        def rebuilt(run: Run) -> Any:
            set_parts(new := copy.copy(empty), fill(run))
            return new

        return rebuilt

    def _move_out(self, stand_in: Any) -> None:
        """It computes what it shows, which it can do only with the arrays that the block has given."""
        heap = Heap([(stand_in, "")])
        inner = (array for array, _ in heap.arrays if self._block.is_inner(array))
        heap.replace({id(each): described(self._block.resolve(each, self._results), facts_of(each)) for each in inner})

    def _plan_array(self, value: Any) -> Make:
        at, is_python = self.add(value), facts_of(value).is_python
        if part := forms.integer_part(value):
            flag, whole = map(self.add, part)
            return lambda run: int(run.outputs[whole]) if run.outputs[flag] else float(run.outputs[at])
        if value.shape:
            return lambda run: memory.writeable(run.outputs[at])
        return lambda run: np.asarray(run.outputs[at]).item() if is_python else np.asarray(run.outputs[at])[()]


def _argument(group: str, position: int) -> Make:
    return lambda run: getattr(run.arguments, group)[position]


def _cycle(run: Run) -> Any:
    raise RecursionError("A compiled function cannot give back an object that holds itself")
