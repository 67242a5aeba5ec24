"""Adding one iteration's cotangents to the totals, for the arrays that a loop only reads.

JAX transposes `rows[i]` into an array of zeros with one row set. Adding that to a total would make each iteration cost
as much as the whole of `rows`, so the row is added where it belongs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.extend import core
from jax.interpreters import ad

from autograph_lite.frameworks.jax import jaxprs


class Term(NamedTuple):
    """Part of a cotangent."""

    atoms: Sequence[Any]  # Its values, and then the indices that say where they go.
    add: Callable[..., Any]  # From a total and those, the new total.


class Splitter:
    """Takes the cotangents of a backward graph apart. Afterwards `computing` gives a graph for the parts."""

    def __init__(self, graph: core.ClosedJaxpr) -> None:
        self._graph, self._equations = graph, list(graph.eqns)
        self._makers = {variable: index for index, each in enumerate(graph.eqns) for variable in each.outvars}

    def computing(self, atoms: Sequence[Any]) -> core.ClosedJaxpr:
        return jaxprs.pruned(self._graph.replace(jaxpr=self._graph.jaxpr.replace(eqns=self._equations)), atoms)

    def terms(self, cotangent: Any) -> Iterator[Term]:
        pending = [cotangent]
        while pending:
            name, operands, params = self._made(atom := pending.pop())
            if name == "add_any" and atom.aval.shape:
                pending += operands
            elif name == "dynamic_update_slice" and self._is_zero(operands[0]):
                yield Term(operands[1:], _add_window)
            elif name == "scatter-add" and self._is_zero(operands[0]):
                yield Term(operands[:0:-1], functools.partial(_add_scattered, params))
            elif name == "cond" and atom.aval.shape:
                yield from self._terms_of_arms(atom)
            elif not self._is_zero(atom):
                yield Term([atom], lax.add)

    def _terms_of_arms(self, cotangent: Any) -> list[Term]:
        """The conditional is made to give each arm's terms as well, with zeros for those of the arms not taken."""
        equation = self._equations[self._makers[cotangent]]
        arms, position = equation.params["branches"], equation.outvars.index(cotangent)
        splitters = list(map(Splitter, arms))
        found = [list(each.terms(arm.jaxpr.outvars[position])) for each, arm in zip(splitters, arms, strict=True)]
        if any(term.add is lax.add for terms in found for term in terms):
            return [Term([cotangent], lax.add)]
        atoms = [[atom for term in terms for atom in term.atoms] for terms in found]

        def extended(taken: int, *inputs: Any) -> list[Any]:
            outputs = arms[taken].jaxpr.outvars
            results = jaxprs.run(splitters[taken].computing([*outputs, *atoms[taken]]), inputs)
            before, after = (
                [ad.zeros_like_aval(atom.aval) for each in part for atom in each]
                for part in (atoms[:taken], atoms[taken + 1 :])
            )
            return [*results[: len(outputs)], *before, *results[len(outputs) :], *after]

        outside = [
            term._replace(atoms=[core.Var(atom.aval) for atom in term.atoms]) for terms in found for term in terms
        ]
        branches = tuple(jax.make_jaxpr(functools.partial(extended, at))(*arm.in_avals) for at, arm in enumerate(arms))
        self._equations[self._makers[cotangent]] = equation.replace(
            outvars=[*equation.outvars, *(variable for term in outside for variable in term.atoms)],
            params={**equation.params, "branches": branches},
        )
        return outside

    def _made(self, atom: Any) -> tuple[Any, Sequence[Any], Any]:
        if not isinstance(atom, core.Var) or atom not in self._makers:
            return None, (), None
        equation = self._equations[self._makers[atom]]
        return equation.primitive.name, equation.invars, equation.params

    def _is_zero(self, atom: Any) -> bool:
        name, operands, _ = self._made(atom)
        if name in ("broadcast_in_dim", "pvary"):
            return self._is_zero(operands[0])
        return isinstance(atom, core.Literal) and not atom.aval.shape and bool(atom.val == 0)


def _add_window(total: Any, window: Any, *starts: Any) -> Any:
    before = lax.dynamic_slice(total, starts, window.shape, allow_negative_indices=False)
    return lax.dynamic_update_slice(total, before + window, starts, allow_negative_indices=False)


def _add_scattered(params: dict[str, Any], total: Any, updates: Any, indices: Any) -> Any:
    # An arm that is not taken gives zeros for indices, so they may repeat.
    return lax.scatter_add_p.bind(total, indices, updates, **params | {"unique_indices": False})
