"""What a traced function leaves, as the outputs of its graph and the way to make Python values of them again."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from autograph_lite.jitting import memory
from autograph_lite.jitting.arguments import Arguments, parts_of, set_parts
from autograph_lite.runtime.heap import layouts
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import forms
from autograph_lite.runtime.values.aliases import is_numpy, view_of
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
    def __init__(
        self,
        block: Block,
        snapshot: Snapshot,
        leaves: tuple[Any, ...],
        containers: list[Any],
        refusal: Callable[[str, str], Exception],
    ) -> None:
        """`leaves` and `containers` stand for those of the arguments, which come back as the caller's own."""
        self._block, self._is_old, self._results = block, snapshot.is_old, block.graph([])
        self.arrays: list[Any] = []
        self._refusal = refusal
        self._known: dict[int, tuple[Any, Make]] = {}
        for group, values in ("leaves", leaves), ("containers", containers):
            self._known |= {id(value): (value, _argument(group, at)) for at, value in enumerate(values)}
        for at, now in enumerate(map(block.current, leaves)):
            self._known[id(now)] = now, _argument("leaves", at)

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
        if (make := self._plan_view(value)) is not None:
            return make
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
            if any(isinstance(each, jax.core.Tracer) for each in _within(value)):
                cause = f"The result has a `{type(value).__name__}` that holds a traced value"
                raise self._refusal(cause, "Return arrays and numbers, in tuples, lists, dicts or objects.")
            return lambda run: value
        empty, fill = copy.copy(value), self.plan_each(attributes)
        set_parts(empty, dict.fromkeys(attributes))

        def rebuilt(run: Run) -> Any:
            set_parts(new := copy.copy(empty), fill(run))
            return new

        return rebuilt

    def _plan_view(self, value: Any) -> Make | None:
        """A view of an argument, or of an earlier result, is a view of that for the caller too."""
        takes: list[Callable[[Any], Any]] = []
        while (view := view_of(value)) and view.in_numpy and view.is_fixed:
            takes, value = [view.in_numpy, *takes], view.base
            if id(value) in self._known:
                base = self._known[id(value)][1]
                return lambda run: functools.reduce(lambda array, take: take(array), takes, base(run))
        return None

    def _move_out(self, stand_in: Any) -> None:
        """It computes what it shows, which it can do only with the arrays that the block has given."""
        heap = Heap([(stand_in, "")])
        latest = {id(array): self._block.current(array) for array, _ in heap.arrays}
        inner = ((key, each) for key, each in latest.items() if self._block.is_inner(each))
        heap.replace({key: described(self._block.resolve(each, self._results), facts_of(each)) for key, each in inner})

    def _plan_array(self, value: Any) -> Make:
        at, known = self.add(value), facts_of(value)
        if value.shape or layouts.is_boxed_number(value):
            return lambda run: memory.writeable(run.outputs[at])
        is_python, dtype = known.is_python, known.array_type.dtype if known.array_type else value.dtype

        def number(run: Run) -> Any:
            return np.asarray(run.outputs[at]).item() if is_python else np.asarray(run.outputs[at]).astype(dtype)[()]

        if part := forms.integer_part(value):
            flag, whole = map(self.add, part)
            return lambda run: int(run.outputs[whole]) if run.outputs[flag] else number(run)
        return number


def _within(value: Any) -> list[Any]:
    if type(value) is slice:
        return [value.start, value.stop, value.step]
    return [array for array, _ in Heap([(value, "")]).arrays]


def _argument(group: str, position: int) -> Make:
    return lambda run: getattr(run.arguments, group)[position]


def _cycle(run: Run) -> Any:
    raise RecursionError("A compiled function cannot give back an object that holds itself")
