"""Adding one iteration's cotangents to the totals, for the arrays that a loop only reads.

JAX transposes `rows[i]` into an array of zeros with one row set. Adding that to a total would make each iteration cost
as much as the whole of `rows`, so the row is added where it belongs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jax import lax
from jax.extend import core


class Term(NamedTuple):
    """Part of a cotangent."""

    atoms: Sequence[Any]  # Its values, and then the indices that say where they go.
    add: Callable[..., Any]  # From a total and those, the new total.


def terms(jaxpr: core.Jaxpr, cotangent: Any) -> list[Term]:
    makers = {variable: equation for equation in jaxpr.eqns for variable in equation.outvars}

    def made(atom: Any) -> tuple[Any, Sequence[Any], Any]:
        equation = makers.get(atom) if isinstance(atom, core.Var) else None
        return (equation.primitive.name, equation.invars, equation.params) if equation else (None, (), None)

    def is_zero(atom: Any) -> bool:
        name, operands, _ = made(atom)
        if name in ("broadcast_in_dim", "pvary"):
            return is_zero(operands[0])
        return isinstance(atom, core.Literal) and not atom.aval.shape and bool(atom.val == 0)

    def split() -> Iterator[Term]:
        pending = [cotangent]
        while pending:
            name, operands, params = made(atom := pending.pop())
            if name == "add_any" and atom.aval.shape:
                pending += operands
            elif name == "dynamic_update_slice" and is_zero(operands[0]):
                yield Term(operands[1:], _add_window)
            elif name == "scatter-add" and is_zero(operands[0]):
                yield Term(operands[:0:-1], _scatterer(params))
            else:
                yield Term([atom], lax.add)

    return list(split())


def _add_window(total: Any, window: Any, *starts: Any) -> Any:
    before = lax.dynamic_slice(total, starts, window.shape, allow_negative_indices=False)
    return lax.dynamic_update_slice(total, before + window, starts, allow_negative_indices=False)


def _scatterer(params: dict[str, Any]) -> Callable[..., Any]:
    return lambda total, updates, indices: lax.scatter_add_p.bind(total, indices, updates, **params)
