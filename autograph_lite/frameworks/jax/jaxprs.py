"""Small transformations of traced graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core, source_info_util
from jax.interpreters import partial_eval


def run(graph: core.ClosedJaxpr, inputs: Iterable[Any]) -> list[Any]:
    return list(jax.core.eval_jaxpr(graph.jaxpr, graph.consts, *inputs))


def interpret(
    graph: core.ClosedJaxpr, inputs: Iterable[Any], emit: Callable[[core.JaxprEqn, list[Any]], Sequence[Any]]
) -> list[Any]:
    """`run`, with `emit` in place of each equation."""
    values = dict(zip((*graph.jaxpr.constvars, *graph.jaxpr.invars), (*graph.consts, *inputs), strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in graph.eqns:
        values.update(zip(equation.outvars, emit(equation, list(map(read, equation.invars))), strict=True))
    return list(map(read, graph.jaxpr.outvars))


def bind(equation: core.JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    """Emit an equation again, under the user's line and names."""
    primitive, source = equation.primitive, equation.source_info
    names = source_info_util.current_name_stack() + source.name_stack
    with source_info_util.user_context(source.traceback, name_stack=names), equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def partial_jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: dict[int, Any]) -> Any:
    """`jax.jvp` with respect to the arguments at these positions only."""
    chosen = {position: jnp.asarray(primals[position]) for position in tangents}
    return jax.jvp(lambda values: function(*replaced(primals, values)), (chosen,), (tangents,))


def partial_vjp(function: Callable[..., Any], primals: Sequence[Any], positions: Iterable[int]) -> Any:
    """The same for `jax.vjp`. The pullback gives a dict of cotangents, by position."""
    chosen = {position: jnp.asarray(primals[position]) for position in positions}
    return jax.vjp(lambda values: function(*replaced(primals, values)), chosen)


def replaced(values: Sequence[Any], changes: dict[int, Any]) -> list[Any]:
    return [changes.get(position, value) for position, value in enumerate(values)]


def pruned(graph: core.ClosedJaxpr, results: Sequence[Any]) -> core.ClosedJaxpr:
    """A graph of the same inputs that computes only these of its variables."""
    names = graph.jaxpr.debug_info._replace(result_paths=None)
    jaxpr = graph.jaxpr.replace(outvars=list(results), debug_info=names)
    return core.ClosedJaxpr(partial_eval.dce_jaxpr(jaxpr, True, instantiate=True)[0], graph.consts)


def inputs_read(graph: core.ClosedJaxpr) -> set[int]:
    """The positions of the inputs that the results depend on."""
    return {position for position, used in enumerate(partial_eval.dce_jaxpr(graph.jaxpr, True)[1]) if used}


def computed_from(graph: core.ClosedJaxpr, positions: Iterable[int]) -> set[Any]:
    """The variables that may depend on the inputs at these positions."""
    found = {graph.jaxpr.invars[position] for position in positions}
    for equation in graph.eqns:
        if equation.effects or any(isinstance(atom, core.Var) and atom in found for atom in equation.invars):
            found.update(equation.outvars)
    return found


def silenced(graph: Any) -> Any:
    """A jaxpr without what it does for the effect alone: prints, checks, and other callbacks that give nothing."""
    if type(graph) is tuple:
        return tuple(map(silenced, graph))
    if not isinstance(graph, core.Jaxpr | core.ClosedJaxpr) or not graph.effects:
        return graph
    if not isinstance(graph, core.Jaxpr):  # In later versions of JAX the two are one class.
        return graph.replace(jaxpr=silenced(graph.jaxpr))
    equations = []
    for equation in graph.eqns:
        if equation.effects and not equation.outvars and not any(map(is_ref, equation.invars)):
            continue
        if equation.effects and any(core.jaxprs_in_params(equation.params)):
            params = {name: silenced(param) for name, param in equation.params.items()}
            equation = equation.replace(params=params, effects=_left(equation, core.jaxprs_in_params(params)))
        equations.append(equation)
    return graph.replace(eqns=equations, effects=_left(graph, equations))


def has(graph: core.ClosedJaxpr | core.Jaxpr, is_wanted: Callable[[core.JaxprEqn], bool]) -> bool:
    """Whether it has such an equation, at any depth."""
    inner = (part for each in graph.eqns for part in core.jaxprs_in_params(each.params))
    return any(map(is_wanted, graph.eqns)) or any(has(part, is_wanted) for part in inner)


def is_ref(atom: Any) -> bool:
    return isinstance(atom.aval, jax.ref.AbstractRef)


def is_mutable(atom: Any) -> bool:
    """Whether it is an object that the graph changes in place, as a `Ref` or one of Flax's hijax variables is."""
    return is_ref(atom) or getattr(atom.aval, "has_qdd", False)


def _left(whole: Any, parts: Iterable[Any]) -> set[Any]:
    # By class, since the effect on a mutable array names a different variable at each level.
    kinds = {type(effect) for part in parts for effect in part.effects}
    return {effect for effect in whole.effects if type(effect) in kinds}
