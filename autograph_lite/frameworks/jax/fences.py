"""Making XLA finish with an array's old contents before an iteration writes into it.

    old = x[i]
    x[i] = new
    total += old

XLA repeats a cheap read wherever its value is used. Here that is after the write, so it would copy `x` to keep both
versions. So what was read goes through `computed_by_now`, an identity that XLA cannot see through, and so do the
operands of the write, which makes it wait.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from autograph_lite.frameworks.jax.pallas import Primitive

_MOST_COPIED = 64  # The elements of an array that is copied in less time than a fence takes.
_OPAQUE = frozenset({"cond", "scan", "while"})  # XLA fuses nothing across them.
_SAME_ARRAY = frozenset({"convert_element_type", "copy", "maybe_unused", "only_if", "reshape", "stop_gradient"})

_fenced: weakref.WeakKeyDictionary[core.Jaxpr, core.Jaxpr | None] = weakref.WeakKeyDictionary()


class _Read(NamedTuple):
    array: Any
    by: int | None  # The position of the loop or conditional that makes it once. None if XLA may repeat it.


def fenced(graph: core.ClosedJaxpr) -> core.ClosedJaxpr:
    """An iteration, or an arm in one, with a fence before each write that needs one."""
    if graph.jaxpr not in _fenced:
        equations = _with_fences(graph.jaxpr)
        _fenced[graph.jaxpr] = equations and graph.jaxpr.replace(eqns=equations[0], outvars=equations[1])
    jaxpr = _fenced[graph.jaxpr]
    return graph.replace(jaxpr=jaxpr) if jaxpr else graph


def _variables(atoms: Iterable[Any]) -> list[Any]:
    return [atom for atom in atoms if isinstance(atom, core.Var)]


def _size(variable: Any) -> float:
    """Infinite for what must stay out of a fence."""
    of = variable.aval
    if not isinstance(of, jax.core.ShapedArray) or jax.dtypes.issubdtype(of.dtype, jax.dtypes.extended):
        return math.inf
    return math.prod(of.shape) if all(type(size) is int for size in of.shape) else math.inf


def _overwritten(equation: core.JaxprEqn) -> list[Any]:
    """The large operands whose memory its results may take over."""
    name = equation.primitive.name
    if name.startswith("scatter") or name == "dynamic_update_slice":
        found = _variables(equation.invars[:1])
    elif (name in _OPAQUE or name == "jit") and any(map(_writes, core.jaxprs_in_params(equation.params))):
        results = [result.aval for result in equation.outvars]
        found = [each for each in _variables(equation.invars) if each.aval in results]
    else:
        return []
    return [each for each in found if _MOST_COPIED < _size(each) < math.inf]


_writing: weakref.WeakKeyDictionary[core.Jaxpr, bool] = weakref.WeakKeyDictionary()


def _writes(jaxpr: core.Jaxpr) -> bool:
    if jaxpr not in _writing:
        _writing[jaxpr] = any(map(_overwritten, jaxpr.eqns))
    return _writing[jaxpr]


def _with_fences(jaxpr: core.Jaxpr) -> tuple[list[core.JaxprEqn], list[Any]] | None:
    """Its new equations and results. None if it writes nothing."""
    if not _writes(jaxpr):
        return None
    same: dict[Any, Any] = {}  # For another name of an array, the first.
    for equation in jaxpr.eqns:
        if equation.primitive.name in _SAME_ARRAY and isinstance(source := equation.invars[-1], core.Var):
            same[equation.outvars[0]] = same.get(source, source)
    writes = [{same.get(each, each) for each in _overwritten(equation)} for equation in jaxpr.eqns]
    arrays = set().union(*writes)
    last_use = {each: at for at, equation in enumerate(jaxpr.eqns) for each in _variables(equation.invars)}
    last_use |= dict.fromkeys(_variables(jaxpr.outvars), len(jaxpr.eqns))
    smallest = min(map(_size, arrays))

    # For each small value that is still needed, the reads that it may be computed from.
    reads: dict[Any, set[_Read]] = {each: set() for each in (*jaxpr.constvars, *jaxpr.invars) if _size(each) < smallest}
    waits: dict[Any, set[int]] = {}  # For each value, the loops and conditionals that it is computed after.
    renamed: dict[Any, Any] = {}
    equations = []

    def current(atoms: Iterable[Any]) -> list[Any]:
        return [renamed.get(atom, atom) if isinstance(atom, core.Var) else atom for atom in atoms]

    for at, (equation, written) in enumerate(zip(jaxpr.eqns, writes, strict=True)):
        operands, is_opaque = _variables(equation.invars), equation.primitive.name in _OPAQUE
        finished = set().union(*(waits.get(each, ()) for each in operands))
        if written:
            reads = {each: found for each, found in reads.items() if last_use.get(each, -1) >= at}
            later = {read for each, found in reads.items() if last_use[each] > at for read in found}
            own = {read for each in operands for read in reads.get(each, ())}
            # What a write is computed from its own array is read in time, but not what it takes from another.
            elsewhere = {read.array for read in own if read.by is None and not is_opaque} - written
            if any(read.array in written and read.by not in finished for read in later) or (
                elsewhere and _may_be_overtaken(jaxpr.eqns, writes, at, elsewhere)
            ):
                held = [each for each, found in reads.items() if found or each in operands or _is_index(each)]
                results = [core.Var(each.aval) for each in held]
                fence = {"primitive": COMPUTED_BY_NOW, "params": {}, "effects": core.no_effects}
                equations.append(equation.replace(invars=current(held), outvars=results, **fence))
                renamed.update(zip(held, results, strict=True))
                reads = {each: set() for each in reads}
        equations.append(equation.replace(invars=current(equation.invars), params=_fenced_params(equation)))
        found = {_Read(array, None) for array in {same.get(each, each) for each in operands} & arrays - written}
        found = found.union(*(reads.get(each, ()) for each in operands))
        if is_opaque:
            found, finished = {_Read(read.array, at) for read in found}, finished | {at}
        reads.update((each, found) for each in equation.outvars if _size(each) < smallest)
        waits.update(dict.fromkeys(equation.outvars, finished))
    return equations, current(jaxpr.outvars)


def _may_be_overtaken(equations: Sequence[core.JaxprEqn], writes: list[set[Any]], at: int, arrays: set[Any]) -> bool:
    """Whether one of these arrays has a write that need not wait for the equation at this position."""
    after = set(equations[at].outvars)
    for position, (equation, written) in enumerate(zip(equations, writes, strict=True)):
        if position > at and not after.isdisjoint(_variables(equation.invars)):
            after.update(equation.outvars)
        elif written & arrays:
            return True
    return False


def _is_index(variable: Any) -> bool:
    """Through these the later writes wait for the fence too."""
    return not variable.aval.shape and variable.aval.dtype.kind == "i"


def _fenced_params(equation: core.JaxprEqn) -> dict[str, Any]:
    """The runtime's inner loops have their fences already."""
    params: dict[str, Any] = equation.params
    if equation.primitive.name == "cond":
        return {**params, "branches": tuple(map(fenced, params["branches"]))}
    return {**params, "jaxpr": fenced(params["jaxpr"])} if equation.primitive.name == "jit" else params


def _through_a_conditional(*values: Any) -> Sequence[Any]:
    """The CPU's compiler drops a barrier before it fuses operations, but after it simplifies conditionals."""
    always = lax.optimization_barrier(jnp.bool_(True))
    results: Sequence[Any] = lax.cond(always, lambda: values, lambda: tuple(map(jnp.zeros_like, values)))
    return results


def _without_unused(used: list[bool], equation: core.JaxprEqn) -> tuple[list[bool], core.JaxprEqn | None]:
    kept = [at for at, is_used in enumerate(used) if is_used]
    operands, results = ([atoms[at] for at in kept] for atoms in (equation.invars, equation.outvars))
    return used, equation.replace(invars=operands, outvars=results) if kept else None


COMPUTED_BY_NOW = Primitive("computed_by_now")
COMPUTED_BY_NOW.multiple_results = True
COMPUTED_BY_NOW.def_impl(lambda *values: values)
COMPUTED_BY_NOW.def_abstract_eval(lambda *values: values)
ad.primitive_jvps[COMPUTED_BY_NOW] = lambda primals, tangents: (COMPUTED_BY_NOW.bind(*primals), list(tangents))
batching.primitive_batchers[COMPUTED_BY_NOW] = lambda values, dims: (COMPUTED_BY_NOW.bind(*values), dims)
partial_eval.dce_rules[COMPUTED_BY_NOW] = _without_unused
mlir.register_lowering(COMPUTED_BY_NOW, mlir.lower_fun(lambda *values: lax.optimization_barrier(values)))
mlir.register_lowering(COMPUTED_BY_NOW, mlir.lower_fun(_through_a_conditional), platform="cpu")
