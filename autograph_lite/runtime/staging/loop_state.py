"""All that one graph loop carries, and where in the program's state each carry belongs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.context import Restart, state
from autograph_lite.runtime.heap import array_writes, holders, layouts, merged_containers
from autograph_lite.runtime.heap.holders import Slot, spell
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging import records
from autograph_lite.runtime.staging.blocks import Block
from autograph_lite.runtime.staging.carries import Carry, Leaf
from autograph_lite.runtime.staging.loop_type_cache import LoopTypes
from autograph_lite.runtime.staging.ranges import CarriedRange
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.forms import UNUSED, Computed
from autograph_lite.runtime.values.gathering import Noted
from autograph_lite.runtime.values.mismatches import structure_change
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import UNBOUND

_WHOLE_ARRAY = object()


class LoopState:
    def __init__(
        self,
        backend: Backend,
        snapshot: Snapshot,
        carried: list[Slot],
        written: list[Slot],
        cache: LoopTypes,
        widens: bool,
    ) -> None:
        """The body may rebind what is `carried`, and write into what is `written`. Its trace finds the rest."""
        self._backend, self._snapshot, self._cache, self._widens = backend, snapshot, cache, widens
        self.slots: dict[Slot, Carry] = {}
        self._arrays: dict[int, Carry] = {}
        self.retyped: list[Leaf] = []  # Those whose type the last trace has changed.
        self.widened: list[Carry] = []  # Those whose form it has changed in any way.
        for slot in carried:
            # A container may only be changed in place, and then it must stay the object that it is.
            if not _has_mutable_part(Tree(slot.holder.get(slot.key))):
                self.carry(slot).expect_change()
        self._expect_writes([slot.holder.get(slot.key) for slot in written])
        self._recall()

    def carry(self, slot: Slot) -> Carry:
        if slot not in self.slots:
            is_variable = isinstance(slot.holder, holders.Variable)
            self.slots[slot] = Carry(self._backend, slot.label(), slot.holder.get(slot.key), is_variable, self._widens)
            if type(slot.holder) is holders.Globals and slot.holder.get(slot.key) is UNBOUND:
                raise structure_change(f"`{slot.label()}` is first set in this loop", "Give it a value beforehand.")
        return self.slots[slot]

    def carry_array(self, position: int) -> Carry:
        array, route = self._snapshot.arrays[position]
        return self._arrays.setdefault(id(array), Carry(self._backend, spell(route), array))

    def _expect_writes(self, values: list[Any]) -> None:
        """Carry these arrays from the start, which saves the trace that would find that they are written."""
        backend, arrays = self._backend, self._snapshot.arrays
        wanted = {id(value) for value in values if backend.is_traced(value) and backend.is_immutable(value)}
        for position, (array, _) in enumerate(arrays):
            # Carrying counts as a write, which would invalidate its aliases even if the body never writes.
            if id(array) in wanted and array_writes.is_alone(array, arrays):
                self.carry_array(position).expect_change()

    def _recall(self) -> None:
        if any(earlier.first.value is UNUSED and earlier.leaves() for _, _, earlier in self._cache.settled):
            return  # The flag that says whether it is bound would be traced, while it has no value yet.
        found, arrays = list(self._snapshot.holders), self._snapshot.arrays
        for position, key, earlier in self._cache.settled:
            if key is _WHOLE_ARRAY:
                if position < len(arrays) and spell(arrays[position][1]) == earlier.place.label:
                    self.carry_array(position).expect_change(earlier)
            elif position < len(found) and found[position].label(key) == earlier.place.label:
                if key in self._snapshot.holders[found[position]].keys:
                    self.carry(Slot(found[position], key)).expect_change(earlier)

    def remember(self) -> None:
        found = {holder: position for position, holder in enumerate(self._snapshot.holders)}
        arrays = {id(array): position for position, (array, _) in enumerate(self._snapshot.arrays)}
        self._cache.settled = [(found[slot.holder], slot.key, carry) for slot, carry in self.slots.items()]
        self._cache.settled += [(arrays[key], _WHOLE_ARRAY, carry) for key, carry in self._arrays.items()]

    def carries(self) -> list[Carry]:
        return [*self.slots.values(), *self._arrays.values()]

    def leaves(self) -> list[Leaf]:
        return [leaf for carry in self.carries() for leaf in carry.leaves()]

    def ranges(self) -> list[CarriedRange]:
        return [leaf.range for leaf in self.leaves() if leaf.range]

    def types(self) -> list[ArrayType]:
        return [of for leaf in self.leaves() for of in leaf.form.types(self._backend)]

    def placeholders(self, arrays: list[Any], can_unroll: bool) -> list[Any]:
        remaining = iter(arrays)
        own = {leaf: leaf.form_inside(can_unroll).unpack(remaining) for leaf in self.leaves()}
        leaders = self._leaders()
        return [own[leaders.get(leaf, leaf)] for leaf in own]

    def _leaders(self) -> dict[Leaf, Leaf]:
        """Arrays that start with one mask are taken to keep one, until an iteration shows otherwise."""
        firsts: dict[int, Leaf] = {}
        sharing = (leaf for leaf in self.leaves() if leaf.may_share and self._backend.is_traced(leaf.first))
        return {leaf: firsts.setdefault(id(leaf.first), leaf) for leaf in sharing}

    def install(self, leaves: list[Any], mark: Callable[[list[Leaf]], None], choice: object) -> None:
        """Put the carried values in the program's state."""
        remaining = iter(leaves)
        values = [carry.value([next(remaining) for _ in carry.leaves()], choice) for carry in self.carries()]
        mark(self.leaves())
        for slot, value in zip(self.slots, values, strict=False):
            slot.holder.put(slot.key, value)
        spared = set(map(id, leaves))
        for carry, value in zip(self._arrays.values(), values[len(self.slots) :], strict=True):
            array_writes.write(carry.first.value, value, spared=spared)
        merged_containers.accept()

    def join(self, block: Block, counts_bools: bool, noted: Noted) -> bool:
        """Widen the carries to cover what an iteration left. Returns whether the body must be traced again."""
        before = {leaf: leaf.form.type for leaf in self.leaves()}
        lasts = block.trees_at(self._snapshot, self.slots)
        if self._widens and records.adopt(lasts, self._snapshot.is_old):
            raise Restart(lambda: False, lambda closures: None)  # The first values must be taken apart too.
        lasts += [Tree(block.current(carry.first.value)) for carry in self._arrays.values()]
        self.widened = []
        for carry, last in zip(self.carries(), lasts, strict=True):
            with noted:
                if carry.join(last, counts_bools):
                    self.widened.append(carry)
        self.retyped = [leaf for leaf, of in before.items() if leaf.form.type != of]
        parted = [leaf for leaf, leader in self._leaders().items() if leaf.last is not leader.last]
        for leaf in parted:
            leaf.may_share = False
        return bool(self.widened or parted)

    def is_unchanged(self, leaf: Leaf) -> bool:
        """A number that was carried in case it changed, and did not, stays as Python had it."""
        if leaf.first is UNUSED or leaf.last is not leaf.given or type(leaf.first) is Computed:
            return False
        # A mutable array may have been changed in place. That has reached `first` unless the loop was given a copy.
        is_copy = is_numpy(leaf.first) or leaf.form.type != self._backend.type_of(leaf.first)
        return self._backend.immutable_arrays or not is_copy

    def refuse_lost_updates(self) -> None:
        """``x += 1`` changes a NumPy array in place, and only rebinds the array that stands for it in the graph."""
        for carry in self._arrays.values() if self._backend.immutable_arrays else ():
            for leaf in carry.leaves():
                if is_numpy(leaf.first) and leaf.last is leaf.given:
                    is_rebound = any(other.first.value is leaf.first for other in self.slots.values())
                    if not is_rebound or array_writes.count_holders(leaf.first) > 1:
                        raise refusal(
                            f"This loop changes the NumPy array `{carry.place.label}` in place, through one of its "
                            "several names",
                            "Write `x[...] += v` in place of `x += v`.",
                        )

    def refuse_written(self, block: Block, stacked: list[Any]) -> None:
        """In NumPy the list would hold the array itself, and see the later writes."""
        for carried in self.leaves():
            if id(carried.given) in block.overwritten:
                possible = aliases.origins(carried.given) | aliases.origins(carried.last)
                arrays = [leaf for leaf in stacked if aliases.has_axes(leaf)]
                if any(aliases.overlap(aliases.origins(array), possible) for array in arrays):
                    raise refusal("This loop appends an array that it also writes into", "Append a copy of it.")


def _has_other_names(value: Any) -> bool:
    """Then ``x += 1`` must not be taken for a new binding of `x`."""
    if not (array_backend(value) and (aliases.has_axes(value) or layouts.is_boxed_number(value))):
        return False
    return bool(aliases.view_of(value) or aliases.views_of(value)) or array_writes.count_holders(value) > 1


def _has_mutable_part(tree: Tree) -> bool:
    if tree.node is None:
        return is_numpy(tree.value) or (state.numpy and _has_other_names(tree.value))
    return merged_containers.is_mutable(tree.value) or any(map(_has_mutable_part, tree.children))
