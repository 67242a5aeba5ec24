"""One compiled form of a function. It is traced as a block, so its failure and its writes come out as values."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core

from autograph_lite.errors import Location, StagingError, message
from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.frameworks.jax.target import JaxTarget
from autograph_lite.jitting import memory
from autograph_lite.jitting.arguments import Arguments, parts_of, rebuilt, set_parts
from autograph_lite.jitting.outputs import Make, Outputs, Run
from autograph_lite.jitting.tuning import tuned
from autograph_lite.options import Options
from autograph_lite.runtime.context import restarting, state
from autograph_lite.runtime.heap import layouts
from autograph_lite.runtime.heap.holders import changed_keys
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.operators.exceptions import Scope
from autograph_lite.runtime.staging.blocks import Block, trace_block
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.facts import Facts, described
from autograph_lite.runtime.values.stand_ins import Reachable
from autograph_lite.runtime.values.unusable import Unusable


class _Caller(Reachable):
    """Holds the arguments where a write can see them, even once the function has rebound their names."""

    def __init__(self, arguments: list[Any]) -> None:
        self.arguments = arguments


class Program:
    def __init__(self, call: Callable[..., Any], values: tuple[Any, ...], location: Location, options: Options) -> None:
        """``call(*values)``, for all values that have the same key as these."""
        self._location, self.options, self.has_effects = location, options, False
        self._result: Make = lambda run: None
        self._fail: Callable[[Run], None] | None = None
        self._written: list[tuple[int, int]] = []  # The positions of each changed array and of its new contents.
        self._changed: list[tuple[int, Make]] = []  # The position of each changed container, and its new parts.
        arguments = Arguments(values)
        self._constants: list[Any] = []  # The NumPy arrays that the function may read, and that are not traced.
        dtypes = [np.asarray(leaf).dtype for leaf in arguments.leaves]
        if any(each.char in "gG" and each.itemsize > (8 if each.kind == "f" else 16) for each in dtypes):
            raise self._refusal("An argument has more than 64 bits of precision", "Convert it to float64.")
        self._is_swapped = not all(each.isnative for each in dtypes)
        leaves, device = self._inputs(arguments), JaxTarget().device()
        asked = layouts.times_asked()
        traced = jax.make_jaxpr(lambda *inputs: self._trace(call, values, arguments, inputs))(*leaves)
        # Those that it holds for, if a layout had any say.
        self.strides = arguments.strides() if layouts.times_asked() > asked else None
        # The graph writes into JAX's copy of an argument, and reads the other large ones where they are.
        written = [position for position, _ in self._written]
        large = (at for at, leaf in enumerate(leaves) if is_numpy(leaf) and leaf.nbytes >= memory.LARGE)
        self._read_in_place = [at for at in large if at not in written and device == "cpu"]

        def compiled(marks_kernels: bool) -> Any:
            graph = jax.jit(core.jaxpr_as_fun(tuned(traced, marks_kernels)), donate_argnums=written)
            return graph.lower(*leaves).compile()

        try:
            self._graph = compiled(device == "cpu")
        except jax.errors.JaxRuntimeError:  # XLA has fused a loop's operations in a way that one kernel cannot hold.
            self._graph = compiled(False)

    def _inputs(self, arguments: Arguments) -> list[Any]:
        if not self._is_swapped:
            return arguments.leaves
        return [each.astype(each.dtype.newbyteorder("=")) if is_numpy(each) else each for each in arguments.leaves]

    def run(self, arguments: Arguments) -> Any:
        graph, leaves, large = self._graph, self._inputs(arguments), self._read_in_place
        run = Run(arguments, memory.call_in_place(graph, leaves, large) if large else graph(*leaves))
        if self.has_effects:
            jax.effects_barrier()
        if self._fail:
            self._fail(run)
        result = self._result(run)
        changes = [(arguments.containers[position], make(run)) for position, make in self._changed]
        if self._written:
            self._copy_back(run)
        for container, parts in changes:
            set_parts(container, parts)
        return result

    def _refusal(self, cause: str, remedy: str) -> StagingError:
        return StagingError(message(self._location, cause, remedy))

    def _copy_back(self, run: Run) -> None:
        leaves = run.arguments.leaves
        for (position, _), other in itertools.product(self._written, filter(is_numpy, leaves)):
            if other is not leaves[position] and np.shares_memory(other, leaves[position]):
                raise self._refusal("An argument is changed that shares its memory with another", "Pass a copy of one.")
        for (position, _), other in itertools.product(self._written, self._constants):
            if np.shares_memory(other, leaves[position]):
                cause = "An argument is changed that the function can also reach in another way, as through a global"
                raise self._refusal(cause, "Use the argument alone, or pass a copy.")
        writes = [(leaves[position], np.asarray(run.outputs[output])) for position, output in self._written]
        # The write may lie on a path that this call did not take.
        if not all(array.flags.writeable or np.array_equal(array, new, equal_nan=True) for array, new in writes):
            raise ValueError("assignment destination is read-only")
        for array, new in writes:
            if array.flags.writeable:
                np.copyto(array, new)

    def _trace(self, call: Any, values: tuple[Any, ...], arguments: Arguments, inputs: tuple[Any, ...]) -> list[Any]:
        backend, made = tracing_backend(), dict[int, Any]()
        for leaf, given in zip(arguments.leaves, inputs, strict=True):
            if type(leaf) in (float, complex):
                described(given, Facts(frozenset([type(leaf)])))
            elif is_numpy(leaf):
                layouts.copy_layout(given, leaf)
        held = list(rebuilt(values, iter(inputs), made))
        caller = _Caller(held)
        containers = [made[id(each)] for each in arguments.containers]

        def stage() -> tuple[Snapshot, Block]:
            snapshot = Snapshot([call, held])
            return snapshot, trace_block(backend, snapshot, lambda _: call(*held), [], lambda _: (True, True))

        with Scope():
            state.checks_are_on = self.options.checks
            state.readers.add(caller)
            snapshot, block = restarting(stage, [call, held])
            outputs, self.has_effects = Outputs(block, snapshot, inputs, containers, self._refusal), block.has_effects
            self._constants = [array for array, _ in snapshot.arrays if is_numpy(array)]
            self._plan_writes(block, outputs, inputs)
            self._plan_changes(snapshot, block, outputs, containers)
            self._plan_failure(block, outputs)
        return outputs.arrays

    def _plan_writes(self, block: Block, outputs: Outputs, inputs: tuple[Any, ...]) -> None:
        positions = {id(each): at for at, each in enumerate(inputs)}
        for key, (_, contents) in block.written.items():
            if key not in positions:
                raise self._refusal("This function writes into an array that is not an argument", "Pass it as one.")
            if isinstance(contents, Unusable):
                bool(contents)  # It refuses, and says why.
            self._written.append((positions[key], outputs.add(contents)))

    def _plan_changes(self, snapshot: Snapshot, block: Block, outputs: Outputs, containers: list[Any]) -> None:
        positions = {id(each): at for at, each in enumerate(containers)}
        for holder, now in block.changes.items():
            if id(holder.subject) not in positions:
                label = holder.label(next(iter(changed_keys(snapshot.holders[holder], now)), ...))
                remedy = "Return the new value, or keep it in an attribute or an item of an argument."
                raise self._refusal(f"This function changes `{label}`, which a compiled call cannot do again", remedy)
        with block.applied(snapshot):
            changed = (holder.subject for holder in block.changes)
            self._changed = [(positions[id(each)], outputs.plan_each(parts_of(each) or {})) for each in changed]
            self._result = outputs.plan(block.value)

    def _plan_failure(self, block: Block, outputs: Outputs) -> None:
        if not block.failure.is_possible:
            return
        makers: dict[int, Any] = {check.code: check.error for check in state.checks.values()}
        shown = {key: list(map(outputs.add, values)) for key, values in block.failure.shown.items()}
        code = outputs.add(block.failure.code)

        def fail(run: Run) -> None:
            if key := int(np.asarray(run.outputs[code])):
                raise makers[key].original([np.asarray(run.outputs[at])[()] for at in shown[key]])

        self._fail = fail
