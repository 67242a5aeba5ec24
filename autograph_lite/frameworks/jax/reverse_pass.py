"""The reverse pass over a loop whose iterations have been counted. `checkpoints.py` has the plan."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad

from autograph_lite.frameworks.jax import accumulation, checkpoints, jaxprs
from autograph_lite.frameworks.jax.loop_graph import Loop, or_zeros
from autograph_lite.frameworks.jax.zero_cotangents import maybe_unused

Values = dict[int, Any]  # By the position of the loop's operand.


class Iterations(NamedTuple):
    """The lanes of a `vmap`, and the devices of a `shard_map`, go in step. Each idles beyond its own count.

    JAX would otherwise select among whole tapes in each iteration, and a collective would wait for ever.
    """

    own: Any  # None if all make the same number.
    most: Any
    lanes: int
    devices: frozenset[str]  # The mesh axes along which the number differs.

    def where_made(self, index: Any, made: Any, idle: Any) -> Any:
        if self.own is None:
            return made
        return jax.tree.map(functools.partial(jnp.where, index < self.own), made, idle)


class _Iteration:
    """One iteration, split into what runs forwards and what runs backwards."""

    def __init__(self, loop: Loop, operands: Sequence[Any], perturbed: tuple[int, ...]) -> None:
        self.operands = operands
        self.moving = [position for position in perturbed if position in loop.carried]
        self.fixed = [position for position in perturbed if position not in loop.carried]

        def step(values: Values, *operands: Any) -> tuple[Values, list[Any]]:
            state = dict(zip(loop.carried, loop.step(*jaxprs.replaced(operands, values)), strict=True))
            # A later iteration may overwrite this one's result, or not need it.
            return {position: maybe_unused(state[position]) for position in self.moving}, list(state.values())

        def linearized(*operands: Any) -> Any:
            chosen = {position: operands[position] for position in perturbed}
            _, pullback, state = jax.vjp(lambda values: step(values, *operands), chosen, has_aux=True)
            return state, pullback

        graph, (_, pullback) = jax.make_jaxpr(linearized, return_shape=True)(*loop.types)
        graph, size = jaxprs.silenced(graph), len(loop.carried)
        self._split_forwards(
            graph, dict(zip(loop.carried, graph.jaxpr.outvars, strict=False)), graph.jaxpr.outvars[size:]
        )
        cotangents = {position: loop.types[position].to_tangent_aval() for position in self.moving}
        self._split_backwards(jax.tree.structure(pullback), graph.out_avals[size:], cotangents)

    def _split_forwards(self, graph: core.ClosedJaxpr, results: Values, residuals: list[Any]) -> None:
        changing = jaxprs.computed_from(graph, results)
        varying = {
            index: atom for index, atom in enumerate(residuals) if isinstance(atom, core.Var) and atom in changing
        }
        steady = {index: atom for index, atom in enumerate(residuals) if index not in varying}
        self._steady = dict(
            zip(steady, jaxprs.run(jaxprs.pruned(graph, list(steady.values())), self.operands), strict=False)
        )
        self._varying, self._residuals = list(varying), jaxprs.pruned(graph, list(varying.values()))

        # State that no slope depends on, such as a buffer of outputs, is neither kept nor recomputed.
        self._read = sorted(jaxprs.inputs_read(self._residuals) & results.keys())
        self.needed = self._read
        while True:
            self._advance = jaxprs.pruned(graph, [results[position] for position in self.needed])
            needed = sorted({*self.needed, *jaxprs.inputs_read(self._advance) & results.keys()})
            if needed == self.needed:
                break
            self.needed = needed

        # The tape holds the residuals, or else the state to compute them from if that is much smaller.
        state = [graph.jaxpr.invars[position] for position in self._read]
        sizes = [checkpoints.bytes_of(atom.aval for atom in atoms) for atoms in (varying.values(), state)]
        self._tapes_residuals = sizes[0] <= 2 * sizes[1]
        entry = list(varying.values()) if self._tapes_residuals else state
        self.entry_types = [atom.aval for atom in entry]
        self._record = jaxprs.pruned(graph, [*self._advance.jaxpr.outvars, *entry])

    def _split_backwards(self, structure: Any, residuals: list[Any], cotangents: Values) -> None:
        graph = jax.make_jaxpr(lambda leaves, given: structure.unflatten(leaves)(given))(residuals, cotangents)
        results = dict(zip(sorted(self.moving + self.fixed), graph.jaxpr.outvars, strict=True))
        splitter = accumulation.Splitter(graph)
        self._terms = [(at, term) for at in self.fixed for term in splitter.terms(results[at])]
        atoms = [results[at] for at in self.moving] + [atom for _, term in self._terms for atom in term.atoms]
        self._pull = splitter.computing(atoms)

    def advance(self, state: Values) -> Values:
        return dict(zip(self.needed, jaxprs.run(self._advance, jaxprs.replaced(self.operands, state)), strict=True))

    def record(self, state: Values) -> tuple[Values, list[Any]]:
        """The next state, and this iteration's entry on the tape."""
        results = jaxprs.run(self._record, jaxprs.replaced(self.operands, state))
        return dict(zip(self.needed, results, strict=False)), results[len(self.needed) :]

    def pull(self, entry: list[Any], after: Values, totals: Values, index: Any, count: Iterations) -> Any:
        """From the state's cotangents after an iteration, those before it, and the other operands' new totals."""
        if not self._tapes_residuals:
            entry = jaxprs.run(
                self._residuals, jaxprs.replaced(self.operands, dict(zip(self._read, entry, strict=False)))
            )
        residuals = self._steady | dict(zip(self._varying, entry, strict=True))
        given = count.where_made(index, after, jax.tree.map(jnp.zeros_like, after)) if count.devices else after
        results = iter(jaxprs.run(self._pull, jax.tree.leaves((residuals, given))))
        before, totals = {position: next(results) for position in self.moving}, dict(totals)
        for position, term in self._terms:
            values, *indices = itertools.islice(results, len(term.atoms))
            # What the devices share has been summed over them, and those that idle have added zero.
            if count.devices <= jax.typeof(values).manual_axis_type.varying:
                values = count.where_made(index, values, jnp.zeros_like(values))
            totals[position] = term.add(totals[position], values, *indices)
        return count.where_made(index, before, after), totals


def cotangents(loop: Loop, operands: Sequence[Any], count: Iterations, wanted: Sequence[int], given: Values) -> Values:
    """The cotangents of the `wanted` operands, from those of the last state."""
    iteration = _Iteration(loop, operands, loop.perturbed(wanted))
    block = checkpoints.tape_length(count.lanes * checkpoints.bytes_of(iteration.entry_types), loop.length)
    start = {position: operands[position] for position in iteration.needed}
    tape = [lax.broadcast(ad.zeros_like_aval(each), (block,)) for each in iteration.entry_types]
    found = tuple(
        dict(zip(part, or_zeros(given, part, loop), strict=False)) for part in (iteration.moving, iteration.fixed)
    )

    def reverse_block(first: Any, state: Values, tape: list[Any], found: Any) -> tuple[list[Any], Any]:
        size = jnp.minimum(count.most - first, block)

        def record(offset: Any, carry: Any) -> Any:
            state, entry = iteration.record(carry[0])
            return count.where_made(first + offset, state, carry[0]), _stored(carry[1], offset, entry)

        def pull(done: Any, found: Any) -> Any:
            offset = size - 1 - done
            return iteration.pull(_loaded(tape, offset), found[0], found[1], first + offset, count)

        tape = lax.fori_loop(0, size, record, (state, tape))[1]
        return tape, lax.fori_loop(0, size, pull, found)

    if loop.length is not None and loop.length <= block:
        found = reverse_block(0, start, tape, found)[1]
        return {**found[0], **found[1]}

    state_bytes = count.lanes * checkpoints.bytes_of(loop.types[position] for position in start)
    depth = checkpoints.checkpoint_count(state_bytes, loop.length)
    distance = checkpoints.spacing(depth, None if loop.length is None else -(-loop.length // block))

    def advance(index: Any, state: Values) -> Any:
        return count.where_made(index, iteration.advance(state), state)

    def reverse_last_block(carry: Any) -> Any:
        last, top, stack, tape, found = carry

        def push(carry: Any) -> Any:
            top, stack, (here, state) = carry
            there = here + distance(last - here + 1, depth - top)
            checkpoint = there, lax.fori_loop(here * block, there * block, advance, state)
            return top + 1, _stored(stack, top + 1, checkpoint), checkpoint

        top, stack, (_, state) = lax.while_loop(lambda each: each[2][0] < last, push, (top, stack, _loaded(stack, top)))
        return last - 1, top - 1, stack, *reverse_block(last * block, state, tape, found)

    # A checkpoint is the number of a block and the state at its start. `top` is the latest, and `last` the block due.
    zero = jnp.zeros_like(count.most)
    stack = jax.tree.map(lambda value: lax.broadcast(value, (depth + 1,)), (zero, start))
    carry = (count.most - 1) // block, zero, stack, tape, found
    found = lax.while_loop(lambda carry: carry[0] >= 0, reverse_last_block, carry)[-1]
    return {**found[0], **found[1]}


def _stored(buffers: Any, index: Any, values: Any) -> Any:
    store = functools.partial(lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False)
    return jax.tree.map(store, buffers, values)


def _loaded(buffers: Any, index: Any) -> Any:
    load = functools.partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False)
    return jax.tree.map(load, buffers)
