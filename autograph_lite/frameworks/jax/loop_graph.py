"""A loop as data, and the loops that differentiating it needs: one that counts, and one that carries tangents."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad

from autograph_lite.errors import Location
from autograph_lite.frameworks.jax import jaxprs, private

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """``while test(*operands): operands[carried] = body(*operands)``. It closes over no traced value."""

    test: Callable[..., Any]
    body: Callable[..., list[Any]]
    types: tuple[Any, ...]  # Of the operands.
    carried: tuple[int, ...]
    length: int | None  # The most iterations that it makes.
    axis_names: frozenset[Any]  # Those that its collectives name.
    location: Location | None
    _cache: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return str(self.location or "loop")

    @functools.cached_property
    def graph(self) -> core.ClosedJaxpr:
        """The body, for running again: the effects have happened once already."""
        graph = jaxprs.silenced(jax.make_jaxpr(self.body)(*self.types))
        return jaxprs.pruned(graph, graph.jaxpr.outvars)

    @functools.cached_property
    def has_custom_vjp(self) -> bool:
        return _has_custom_vjp(self.graph.jaxpr)

    def step(self, *operands: Any) -> list[Any]:
        return jaxprs.run(self.graph, operands)

    def run(self, operands: Sequence[Any], body: Callable[..., list[Any]]) -> list[Any]:
        """Emit the `while_loop`, with `body` or with `step`."""

        def given(state: list[Any]) -> list[Any]:
            return jaxprs.replaced(operands, dict(zip(self.carried, state, strict=True)))

        start = [operands[position] for position in self.carried]
        return list(lax.while_loop(lambda state: self.test(*given(state)), lambda state: body(*given(state)), start))

    def perturbed(self, positions: Iterable[int]) -> tuple[int, ...]:
        """The operands that have a tangent in some iteration, if these have one at the start."""
        found = set(positions)
        while True:
            results = private.nonzero_tangents(self.graph, [position in found for position in range(len(self.types))])
            reached = {position for position, nonzero in zip(self.carried, results, strict=True) if nonzero}
            if reached <= found:
                return tuple(sorted(found))
            found |= reached

    def counting(self, perturbed: tuple[int, ...]) -> Loop:
        """The loop as it runs while these operands are differentiated. One more operand counts the iterations."""

        def body(*operands: Any) -> list[Any]:
            *own, count = operands
            # The forward rule of a `custom_vjp` stands in for its function, as it does op by op.
            state = jaxprs.partial_vjp(self.step, own, perturbed)[0] if self.has_custom_vjp else self.step(*own)
            return [*state, count + 1]

        return self._extended(("counting", perturbed), body, [jax.typeof(first_count())], [0])

    def with_tangents(self, perturbed: tuple[int, ...]) -> Loop:
        """The loop in forward mode. Each of these operands' tangents is one more operand."""
        size = len(self.types)
        moving = [self.carried.index(position) for position in perturbed if position in self.carried]

        def body(*operands: Any) -> list[Any]:
            def step(*own: Any) -> tuple[list[Any], list[Any]]:
                state = self.step(*own)
                return [state[index] for index in moving], state

            chosen = {position: operands[position] for position in perturbed}
            tangents = dict(zip(perturbed, operands[size:], strict=True))
            differentiate = _jvp_by_transposing if self.has_custom_vjp else jax.jvp
            _, slopes, state = differentiate(
                lambda values: step(*jaxprs.replaced(operands[:size], values)), (chosen,), (tangents,), has_aux=True
            )
            return [*state, *slopes]

        types = [self.types[position].to_tangent_aval() for position in perturbed]
        carried = [index for index, position in enumerate(perturbed) if position in self.carried]
        return self._extended(("tangents", perturbed), body, types, carried)

    def cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Something that is made from this loop. JAX differentiates an enclosing loop's body several times."""
        if key not in self._cache:
            self._cache[key] = make()
        found: _T = self._cache[key]
        return found

    def _extended(self, key: Hashable, body: Callable[..., list[Any]], types: list[Any], carried: list[int]) -> Loop:
        size = len(self.types)
        extended = dataclasses.replace(
            self,
            test=lambda *operands: self.test(*operands[:size]),
            body=body,
            types=(*self.types, *types),
            carried=(*self.carried, *(size + index for index in carried)),
        )
        return self.cached(key, lambda: extended)


def first_count() -> Any:
    return jnp.zeros((), int)


def or_zeros(values: dict[int, Any], positions: Iterable[int], loop: Loop) -> list[Any]:
    """The tangents at these positions, with zeros for those that `values` lacks."""
    return [values[at] if at in values else ad.zeros_like_aval(loop.types[at].to_tangent_aval()) for at in positions]


def _has_custom_vjp(jaxpr: core.Jaxpr) -> bool:
    return any(each.primitive.name == "custom_vjp_call" for each in jaxpr.eqns) or any(
        map(_has_custom_vjp, core.subjaxprs(jaxpr))
    )


def _jvp_by_transposing(function: Callable[..., Any], primals: Any, tangents: Any, *, has_aux: bool) -> Any:
    """A `custom_vjp` has no forward mode, which the second reverse pass over a loop needs."""
    results, pullback, rest = jax.vjp(function, *primals, has_aux=has_aux)
    return results, jax.linear_transpose(pullback, results)(tangents)[0], rest
