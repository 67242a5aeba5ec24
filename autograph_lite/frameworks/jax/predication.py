"""A branch without a conditional. XLA copies an array that a conditional writes, and cannot fuse across one.

Both arms run, one after the other. Each write keeps the old elements, and each loop makes no iteration, unless its
arm is the one that is taken. So an array goes through both arms in place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax.zero_cotangents import MARK, maybe_unused

# They cannot fail or run long, whatever they are given.
_HARMLESS = frozenset(
    """
    abs add and broadcast_in_dim concatenate convert_element_type copy div dynamic_slice eq floor ge gt integer_pow
    is_finite le lt max min mul ne neg not only_if or rem reshape select_n shift_left shift_right_arithmetic sign slice
    sqrt squeeze sub xor
    """.split()
)
_WRITES = ("dynamic_update_slice", "scatter")
_MOST_ELEMENTS = 16  # An array with more must go through the arms in place.
_MOST_OPERATIONS = 256


class _Unfit(Exception):
    pass


def _is_large(atom: Any) -> bool:
    return not all(type(size) is int for size in atom.aval.shape) or math.prod(atom.aval.shape) > _MOST_ELEMENTS


def _is_variable(atom: object) -> bool:
    return isinstance(atom, core.Var)


def _passed_through(equation: core.JaxprEqn) -> Sequence[Any] | None:
    """For each result, the operand that it equals if its arm is not taken. None for any other equation."""
    name, operands = equation.primitive.name, equation.invars
    if name == "while" and equation.params["cond_jaxpr"].out_avals[0].shape:  # Under `vmap`.
        return None
    if name in ("while", "loop_results") or equation.primitive is MARK:
        return list(operands[-len(equation.outvars) :])
    if name == "scatter" and not equation.params["dimension_numbers"].operand_batching_dims:
        return operands[:1] if _is_one_window(equation) else None
    is_copy = name in ("copy", "stop_gradient") or (name == "convert_element_type" and _keeps_dtype(equation))
    return operands[:1] if is_copy or (name == "dynamic_update_slice" and not _is_large(operands[1])) else None


def _keeps_dtype(equation: core.JaxprEqn) -> bool:
    return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)


def _is_one_window(equation: core.JaxprEqn) -> bool:
    """Whether this scatter is ``x[i] = v``, which does nothing once its index is out of range."""
    is_dropped = equation.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
    return is_dropped and not any(map(_is_large, equation.invars[1:]))


def _sources(jaxpr: core.Jaxpr) -> tuple[list[int | None], int]:
    """For each large result, the position of the constant that it is a version of. Then the number of operations."""
    source: dict[Any, int] = {variable: at for at, variable in enumerate(jaxpr.constvars)}
    count = 0
    for equation in jaxpr.eqns:
        if (given := _passed_through(equation)) is not None:
            pairs = zip(given, equation.outvars, strict=True)
            source |= {result: source[old] for old, result in pairs if isinstance(old, core.Var) and old in source}
        else:
            count += _cost(equation)
    for result in filter(_is_large, jaxpr.outvars):
        if result not in source:
            raise _Unfit
    return [source[result] if _is_large(result) else None for result in jaxpr.outvars], count


def _cost(equation: core.JaxprEqn) -> int:
    """A write or a loop inside a call would go unguarded."""
    if equation.primitive.name == "while" or any(map(_is_large, equation.outvars)):
        raise _Unfit
    if equation.primitive.name == "jit":
        return sum(map(_cost, equation.params["jaxpr"].jaxpr.eqns))
    if not is_scalar_work(equation):
        raise _Unfit
    return 1


def is_scalar_work(equation: core.JaxprEqn) -> bool:
    """Whether it costs next to nothing, in whatever array it reads or writes."""
    if _passed_through(equation) is not None or equation.primitive is _computed_by_now:
        return True
    return equation.primitive.name in _HARMLESS and not any(map(_is_large, equation.outvars))


def predicated(predicate: Any, if_true: Graph, if_false: Graph, spare: Sequence[tuple[Any, Any]]) -> list[Any] | None:
    arms = [jax.make_jaxpr(lambda arm=arm: arm([]))() for arm in (if_true, if_false)]
    try:
        (first, ours), (second, theirs) = (_sources(arm.jaxpr) for arm in arms)
    except _Unfit:
        return None
    written = [
        [None if at is None else id(arm.consts[at]) for at in each]
        for arm, each in zip(arms, (first, second), strict=True)
    ]
    arrays = list(filter(None, written[0]))
    if written[0] != written[1] or len(set(arrays)) < len(arrays):
        return None
    if ours + theirs > _MOST_OPERATIONS or any(arm.effects for arm in arms):
        return None
    free = [_spare_writes(arm, other, spare) for arm, other in (arms, arms[::-1])]
    results, predicate = _run(arms[0], arms[0].consts, predicate, free[0])
    latest = dict(zip(written[0], results, strict=True))
    others = _run(
        arms[1], [latest.get(id(each), each) for each in arms[1].consts], jnp.logical_not(predicate), free[1]
    )[0]
    return [b if key else _select(predicate, a, b) for key, a, b in zip(written[0], results, others, strict=True)]


def _spare_writes(arm: core.ClosedJaxpr, other: core.ClosedJaxpr, spare: Sequence[tuple[Any, Any]]) -> set[Any]:
    """The results of the writes into a row that nothing reads unless this arm is taken, as an `append` makes."""
    known: dict[Any, int] = {each: id(value) for each, value in zip(arm.jaxpr.constvars, arm.consts, strict=True)}
    used = {atom for each in other.jaxpr.eqns for atom in filter(_is_variable, each.invars)}
    theirs = {id(value) for each, value in zip(other.jaxpr.constvars, other.consts, strict=True) if each in used}
    rows, found = {(id(array), id(position)) for array, position in spare if id(array) not in theirs}, set()
    for equation in arm.jaxpr.eqns:
        given = [known.get(atom) if _is_variable(atom) else None for atom in equation.invars]
        if (
            equation.primitive.name == "convert_element_type"
            and given[0]
            and equation.outvars[0].aval.dtype.kind == "i"
        ):
            known[equation.outvars[0]] = given[0]
        elif equation.primitive.name == "dynamic_update_slice" and (given[0], given[2]) in rows:
            if equation.invars[1].aval.shape[0] == 1:
                found.add(equation.outvars[0])
    return found


def _select(predicate: Any, a: Any, b: Any) -> Any:
    return a if a is b else lax.select_n(predicate, maybe_unused(b), maybe_unused(a))


def _run(arm: core.ClosedJaxpr, constants: Sequence[Any], is_taken: Any, free: set[Any]) -> tuple[list[Any], Any]:
    values: dict[Any, Any] = dict(zip(arm.jaxpr.constvars, constants, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    writes = [each for each in arm.jaxpr.eqns if each.primitive.name in _WRITES and _is_large(each.outvars[0])]
    rewritten = {each.invars[0] for each in writes if each.primitive.name == "scatter"} & {
        each.outvars[0] for each in writes
    }
    for position, equation in enumerate(arm.jaxpr.eqns):
        if equation.primitive is _computed_by_now:  # An inner branch has seen to its own.
            rewritten = set()
        if equation.outvars[0] in rewritten:
            later = [atom for each in arm.jaxpr.eqns[position:] for atom in each.invars] + arm.jaxpr.outvars
            held = [
                each for each in dict.fromkeys(filter(_is_variable, later)) if each in values and not _is_large(each)
            ]
            is_taken, *kept = _computed_by_now.bind(is_taken, *map(read, held))
            values.update(zip(held, kept, strict=True))
        results = _guarded(
            equation, list(map(read, equation.invars)), None if equation.outvars[0] in free else is_taken
        )
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, arm.jaxpr.outvars)), is_taken


def _guarded(equation: core.JaxprEqn, operands: list[Any], is_taken: Any) -> Sequence[Any]:
    name, params = equation.primitive.name, equation.params
    if name == "while":
        return _loop_if(is_taken, operands, params)
    if name == "dynamic_update_slice" and is_taken is not None:
        old = lax.dynamic_slice(operands[0], operands[2:], operands[1].shape, allow_negative_indices=False)
        operands[1] = _select(is_taken, operands[1], old)
    elif name == "scatter":
        operands[1] = lax.select_n(is_taken, jnp.full_like(operands[1], jnp.iinfo(operands[1].dtype).max), operands[1])
        operands[2] = maybe_unused(operands[2])
    results = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(params))
    return results if equation.primitive.multiple_results else [results]


def _loop_if(is_taken: Any, operands: list[Any], params: dict[str, Any]) -> Sequence[Any]:
    """The runtime's own loops test their path already, so what `loop_results` knows of them stays true."""
    test = params["cond_jaxpr"]
    both = jax.make_jaxpr(lambda flag, *values: [lax.bitwise_and(flag, *core.jaxpr_as_fun(test)(*values))])
    guarded = {**params, "cond_jaxpr": both(is_taken, *test.in_avals), "cond_nconsts": params["cond_nconsts"] + 1}
    return list(lax.while_p.bind(is_taken, *operands, **guarded))


# XLA repeats a read wherever its value is used. In a swap that is after the first write, so it would copy the array.
# This identity makes it finish the reads first: it compiles to a loop of at most one iteration, which XLA keeps.
# Where the arm is not taken, it gives zeros.


def _through_a_loop(is_taken: Any, *values: Any) -> Any:
    start = is_taken, jnp.zeros_like(is_taken), *map(jnp.zeros_like, values)
    return lax.while_loop(lambda state: state[0], lambda state: (~state[0], state[0], *values), start)[1:]


_computed_by_now = core.Primitive("computed_by_now")
_computed_by_now.multiple_results = True
_computed_by_now.def_impl(lambda *values: values)
_computed_by_now.def_abstract_eval(lambda *values: values)
ad.primitive_jvps[_computed_by_now] = lambda primals, tangents: (_computed_by_now.bind(*primals), list(tangents))
batching.primitive_batchers[_computed_by_now] = lambda values, dims: (values, dims)
mlir.register_lowering(_computed_by_now, mlir.lower_fun(_through_a_loop))
