"""A derivative of a loop, of any order, as one primitive.

The k-th derivative of a loop `f` at `x` is a form that is linear in each of k + 1 slots, a cotangent `c` and k
tangents: ``c · Dᵏf(x)[t₁, …, tₖ]``. The primitive is given `x` and all the slots but one, and computes that one. So it
is forward mode if `c` is missing, and reverse mode if a tangent is. Transposing it changes which slot is missing, and
differentiating it adds a slot. Only `x` and the number of iterations are kept from the forward pass.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.jax import checkpoints, jaxprs, private, reverse_pass
from autograph_lite.frameworks.jax.lanes import Lanes, summed
from autograph_lite.frameworks.jax.loop_graph import Loop, or_zeros
from autograph_lite.frameworks.jax.pallas import Primitive
from autograph_lite.frameworks.jax.reverse_pass import Iterations, Values

_Slot = dict[int, tuple[Any, tuple[bool, ...]]]  # By the position of the loop's operand: an array, and its lanes.


@dataclasses.dataclass(frozen=True, repr=False)
class _Derivative:
    """The operands are the count, the loop's operands, and each slot that is given. The results are the missing slot.

    Forward mode passes through the last state anyway, so that follows.
    """

    loop: Loop
    lanes: Lanes
    slots: tuple[tuple[int, ...], ...]  # The positions where each is not zero. The cotangent is the first.
    missing: int

    def __repr__(self) -> str:
        return f"{'reverse' if self.missing else 'forward'}({self.loop}, order={len(self.slots) - 1})"

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[dict[int, Any]]]:
        """The count and the loop's operands, and the slots. The missing one is empty."""
        remaining = iter(operands)
        point = list(itertools.islice(remaining, 1 + len(self.loop.types)))
        return point, [
            {} if index == self.missing else {position: next(remaining) for position in slot}
            for index, slot in enumerate(self.slots)
        ]

    def with_lanes(self, operands: Sequence[Any]) -> tuple[list[Any], list[_Slot]]:
        return self.split(list(zip(operands, self.lanes.batched, strict=True)))


def forward(loop: Loop, lanes: Lanes, point: Sequence[Any], tangents: Values, results: Sequence[int]) -> list[Any]:
    """The tangents of the state at `results`, then the whole last state. `point` is the count and the operands."""
    slot = {position: (tangent, lanes.batched[1 + position]) for position, tangent in tangents.items()}
    return _bind(loop, lanes, list(zip(point, lanes.batched, strict=True)), [{}, slot], 0, results)


def _bind(
    loop: Loop, lanes: Lanes, point: list[Any], slots: list[_Slot], missing: int, wanted: Sequence[int]
) -> list[Any]:
    given = [each for index, slot in enumerate(slots) if index != missing for each in slot.values()]
    operands, batched = zip(*point, *given, strict=True)
    positions = tuple(tuple(wanted if index == missing else slot) for index, slot in enumerate(slots))
    return list(_derivative.bind(*operands, of=_Derivative(loop, lanes.of(batched), positions, missing)))


# Computing it


def _compute(*operands: Any, of: _Derivative) -> list[Any]:
    count, *others = operands
    if not of.missing:
        return of.lanes.map(functools.partial(_forward, of), operands)
    devices = jax.typeof(count).manual_axis_type.varying
    most = jnp.max(count, initial=0)
    if devices:
        most, count = lax.pmax(most, tuple(sorted(devices))), _shared.bind(count)
    differs, lanes = bool(devices or jnp.shape(count)), checkpoints.size_of(axis.size for axis in of.lanes.axes)

    def in_one_lane(count: Any, *others: Any) -> list[Any]:
        return _reverse(of, Iterations(count if differs else None, most, lanes, devices), count, *others)

    return of.lanes.map(in_one_lane, [count, *others])


def _forward(of: _Derivative, *given: Any) -> list[Any]:
    (_, *operands), slots = of.split(given)
    loop, operands, moved = _in_forward_mode(of.loop, operands, slots[1:])
    last = dict(zip(loop.carried, loop.run(operands, loop.step), strict=True))
    tangents = {position: last[at] for position, at in moved.items()}
    return or_zeros(tangents, of.slots[0], of.loop) + [last[position] for position in of.loop.carried]


def _reverse(of: _Derivative, count: Iterations, *given: Any) -> list[Any]:
    # The slots are taken in the order in which they were made. With a custom rule, another may give another answer.
    (_, *point), slots = of.split(given)
    wanted = of.slots[of.missing]
    _require_own_state(of.loop, wanted, count.devices)

    def gradient(*point: Any) -> list[Any]:
        loop, operands, moved = _in_forward_mode(of.loop, list(point), slots[1 : of.missing])
        last = {moved[position]: cotangent for position, cotangent in slots[0].items() if position in moved}
        return or_zeros(reverse_pass.cotangents(loop, operands, count, wanted, last), wanted, loop)

    def along(function: Callable[..., list[Any]], tangents: Values) -> Callable[..., list[Any]]:
        return lambda *point: jaxprs.partial_jvp(function, point, tangents)[1]

    return functools.reduce(along, slots[of.missing + 1 :], gradient)(*point)


def _in_forward_mode(loop: Loop, operands: list[Any], slots: list[Values]) -> tuple[Loop, list[Any], dict[int, int]]:
    """The loop that carries these tangents, its operands, and where each carry's highest derivative is among them."""
    moved = {position: position for position in loop.carried}
    for slot in slots:
        perturbed = loop.perturbed(slot)
        moved = {position: len(operands) + perturbed.index(at) for position, at in moved.items() if at in perturbed}
        loop, operands = loop.with_tangents(perturbed), operands + or_zeros(slot, perturbed, loop)
    return loop, operands, moved


def _require_own_state(loop: Loop, wanted: Sequence[int], devices: frozenset[str]) -> None:
    """JAX takes such a carry to be the same on all devices, and has already summed its cotangents over them."""
    carries = set(loop.perturbed(wanted)).intersection(loop.carried)
    if not all(devices <= loop.types[position].manual_axis_type.varying for position in carries):
        raise refusal(
            "The devices leave this loop at different times, but it carries a value whose type says that they share "
            "it, so it has no reverse-mode gradient",
            'Pass that value through jax.lax.pcast(..., to="varying") before the loop.',
            loop.location,
        )


def _abstract_eval(*operands: Any, of: _Derivative) -> Any:
    if of.missing:  # The backward rule of a `custom_vjp` may have effects.
        graph = _traced(of, operands)
        return graph.out_avals, graph.effects
    # Most are made only to be transposed, so this one is not traced yet.
    types = [of.loop.types[position].to_tangent_aval() for position in of.slots[0]]
    types += [of.loop.types[position] for position in of.loop.carried]
    return list(map(of.lanes.result_type, types)), core.no_effects


def _traced(of: _Derivative, types: Sequence[Any]) -> core.ClosedJaxpr:
    trace = jax.make_jaxpr(functools.partial(_compute, of=of))
    return of.loop.cached((of, *types), lambda: trace(*types))


def _run(*operands: Any, of: _Derivative) -> list[Any]:
    return jaxprs.run(_traced(of, list(map(jax.typeof, operands))), operands)


def _run_compiled(*operands: Any, of: _Derivative) -> list[Any]:
    return list(of.loop.cached(of, lambda: jax.jit(functools.partial(_run, of=of)))(*operands))


# Its rules


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, of: _Derivative) -> Any:
    results, wanted = _derivative.bind(*primals, of=of), of.slots[of.missing]
    (point, slots), ((_, *moved_point), moved_slots) = of.with_lanes(primals), of.with_lanes(tangents)
    sums = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    for index, moved in enumerate([*moved_slots, dict(enumerate(moved_point))]):
        if nonzero := {position: each for position, each in moved.items() if type(each[0]) is not ad.Zero}:
            term = _bind(of.loop, of.lanes, point, [*slots[:index], nonzero, *slots[index + 1 :]], of.missing, wanted)
            # The last state has no tangent here. It goes only to `either`, which differentiates its other operand.
            sums[: len(wanted)] = map(ad.add_tangents, sums[: len(wanted)], term)
    return results, sums


def _transpose(cotangents: Sequence[Any], *operands: Any, of: _Derivative) -> list[Any]:
    point, slots = of.with_lanes(operands)
    given = zip(of.slots[of.missing], cotangents, strict=False)
    slots[of.missing] = {position: (each, of.lanes.by_all) for position, each in given if type(each) is not ad.Zero}
    if not slots[of.missing]:
        return [None] * len(operands)
    linear = [[at for at, (each, _) in slot.items() if ad.is_undefined_primal(each)] for slot in slots]
    ((missing, wanted),) = ((index, positions) for index, positions in enumerate(linear) if positions)
    results = _bind(of.loop, of.lanes, point, slots, missing, wanted)
    found = (summed(result, slots[missing][position][1]) for position, result in zip(wanted, results, strict=False))
    return [next(found) if ad.is_undefined_primal(operand) else None for operand in operands]


def _batch(vmap: Any, operands: Sequence[Any], dims: Sequence[int | None], *, of: _Derivative) -> Any:
    is_mapped = vmap.name in of.loop.axis_names or any(dim is not None for dim in dims)
    if is_mapped:
        lanes, operands = of.lanes.under(vmap, operands, dims)
        of = dataclasses.replace(of, lanes=lanes)
    results = _derivative.bind(*operands, of=of)
    return results, [0 if is_mapped else None] * len(results)


_derivative = Primitive("loop_derivative")
_derivative.multiple_results = True
_derivative.def_impl(_run_compiled)
_derivative.def_effectful_abstract_eval(_abstract_eval)
ad.primitive_jvps[_derivative] = _jvp
ad.primitive_transposes[_derivative] = _transpose
batching.fancy_primitive_batchers[_derivative] = _batch
mlir.register_lowering(_derivative, mlir.lower_fun(_run))
private.with_own_refs(_derivative, _run)

# The identity, typed as the same on all devices, so that selecting by a device's own count changes no carry's type.
_shared = Primitive("shared")
_shared.def_abstract_eval(lambda count: count.update(manual_axis_type=jax.sharding.ManualAxisType()))
mlir.register_lowering(_shared, lambda context, count: [count])
