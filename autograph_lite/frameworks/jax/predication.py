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

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax.zero_cotangents import MARK, maybe_unused

# They cannot fail or run long, whatever they are given.
_HARMLESS = frozenset(
    """
    abs add and broadcast_in_dim concatenate convert_element_type copy div dynamic_slice eq floor ge gt integer_pow
    is_finite le lt max min mul ne neg not or rem reshape select_n shift_left shift_right_arithmetic sign slice sqrt
    squeeze sub xor
    """.split()
)
_MOST_ELEMENTS = 16  # An array with more must go through the arms in place.
_MOST_OPERATIONS = 256


class _Unfit(Exception):
    pass


def _is_large(atom: Any) -> bool:
    return not all(type(size) is int for size in atom.aval.shape) or math.prod(atom.aval.shape) > _MOST_ELEMENTS


def _passed_through(equation: core.JaxprEqn) -> Sequence[Any] | None:
    """For each result, the operand that it equals if its arm is not taken. None for any other equation."""
    name, operands = equation.primitive.name, equation.invars
    if name in ("while", "loop_results") or equation.primitive is MARK:
        return operands[-len(equation.outvars) :]
    if name == "scatter" and not equation.params["dimension_numbers"].operand_batching_dims:
        return operands[:1] if _is_one_window(equation) else None
    is_copy = name in ("copy", "stop_gradient") or (name == "convert_element_type" and _keeps_dtype(equation))
    return operands[:1] if is_copy or (name == "dynamic_update_slice" and not _is_large(operands[1])) else None


def _keeps_dtype(equation: core.JaxprEqn) -> bool:
    return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)  # type: ignore[attr-defined]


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
    if any(map(_is_large, equation.outvars)):
        raise _Unfit
    if equation.primitive.name == "jit":
        return sum(1 if each.primitive is MARK else _cost(each) for each in equation.params["jaxpr"].jaxpr.eqns)
    if equation.primitive.name not in _HARMLESS:
        raise _Unfit
    return 1


def predicated(predicate: Any, if_true: Graph, if_false: Graph) -> list[Any] | None:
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
    results = _run(arms[0], arms[0].consts, predicate)
    latest = dict(zip(written[0], results, strict=True))
    others = _run(arms[1], [latest.get(id(each), each) for each in arms[1].consts], jnp.logical_not(predicate))
    return [b if key else _select(predicate, a, b) for key, a, b in zip(written[0], results, others, strict=True)]


def _select(predicate: Any, a: Any, b: Any) -> Any:
    return a if a is b else lax.select_n(predicate, maybe_unused(b), maybe_unused(a))


def _run(arm: core.ClosedJaxpr, constants: Sequence[Any], is_taken: Any) -> list[Any]:
    values: dict[Any, Any] = dict(zip(arm.jaxpr.constvars, constants, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in arm.jaxpr.eqns:
        results = _guarded(equation, list(map(read, equation.invars)), is_taken)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, arm.jaxpr.outvars))


def _guarded(equation: core.JaxprEqn, operands: list[Any], is_taken: Any) -> Sequence[Any]:
    name, params = equation.primitive.name, equation.params
    if name == "while":
        return _loop_if(is_taken, operands, params)
    if name == "dynamic_update_slice":
        old = lax.dynamic_slice(operands[0], operands[2:], operands[1].shape, allow_negative_indices=False)
        operands[1] = _select(is_taken, operands[1], old)
    elif name == "scatter":
        operands[1] = lax.select_n(is_taken, jnp.full_like(operands[1], jnp.iinfo(operands[1].dtype).max), operands[1])
        operands[2] = maybe_unused(operands[2])
    results = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(params))
    return results if equation.primitive.multiple_results else [results]  # type: ignore[no-any-return]


def _loop_if(is_taken: Any, operands: list[Any], params: dict[str, Any]) -> Sequence[Any]:
    """The runtime's own loops test their path already, so what `loop_results` knows of them stays true."""
    middle, first = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    test, body = (core.jaxpr_as_fun(params[name]) for name in ("cond_jaxpr", "body_jaxpr"))
    return list(
        lax.while_loop(
            lambda state: test(*operands[:middle], *state)[0] & is_taken,
            lambda state: body(*operands[middle:first], *state),
            operands[first:],
        )
    )
