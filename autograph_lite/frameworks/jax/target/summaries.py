"""What it takes to run a jaxpr."""

from __future__ import annotations

import math
import weakref
from typing import Any

import jax
import numpy as np
from jax.extend import core

from autograph_lite.frameworks.target import Summary

# They compile to nothing, or to part of their neighbour's work.
_FREE = frozenset(
    """
    bitcast_convert_type broadcast_in_dim computed_by_now convert_element_type copy loop_results maybe_unused name
    only_if pvary random_unwrap random_wrap reshape squeeze stop_gradient
    """.split()
)
# Each costs about as much as an addition for each element of its result.
_CHEAP = frozenset(
    """
    abs add add_any and ceil clamp clz complex concatenate conj div dynamic_slice dynamic_update_slice eq floor gather
    ge gt imag integer_pow iota is_finite le lt max min mul ne neg nextafter not or pad population_count real
    reduce_precision rem rev round scatter scatter-add scatter-max scatter-min scatter-mul scatter-sub select_n
    shift_left shift_right_arithmetic shift_right_logical sign slice split square stack sub tile transpose unstack xor
    """.split()
)
_DEAR = frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erf_inv erfc exp exp2 expm1 lgamma log log1p logistic pow
    random_bits random_fold_in random_seed random_split rsqrt sin sinh sqrt tan tanh
    """.split()
)
# The same for each element of its operand.
_REDUCING = frozenset(
    """
    argmax argmin cummax cummin cumprod cumsum reduce reduce_and reduce_max reduce_min reduce_or reduce_prod
    reduce_sum reduce_xor
    """.split()
)
_CALLS = frozenset({"closed_call", "custom_jvp_call", "jit", "unchecked"})
_DEAR_FACTOR = 8
_MOST_STATE = 64  # In a batch, each iteration of a `while` selects all of its state.

_summaries: weakref.WeakKeyDictionary[core.Jaxpr, Summary] = weakref.WeakKeyDictionary()


def summary_of(jaxpr: core.Jaxpr) -> Summary:
    if jaxpr not in _summaries:
        total = Summary(obstacle="an effect" if jaxpr.effects else "")
        for equation in jaxpr.eqns:
            total = total if total.obstacle else total.plus(_of_equation(equation))
        _summaries[jaxpr] = total
    return _summaries[jaxpr]


def _of_equation(equation: core.JaxprEqn) -> Summary:
    name, params = equation.primitive.name, equation.params
    if not all(map(_is_ordinary, (*equation.invars, *equation.outvars))):
        return Summary(obstacle="a value of an unknown size or an unusual type")
    if name in _FREE:
        return Summary()
    if name in _CALLS:
        return summary_of(next(iter(core.jaxprs_in_params(params))))
    if name == "cond" and len(params["branches"]) == 2 and not params.get("branches_platforms"):
        both = Summary(1).plus(summary_of(params["branches"][0].jaxpr)).plus(summary_of(params["branches"][1].jaxpr))
        has_loop = both.repeats or any(each.primitive.name == "scan" for arm in params["branches"] for each in arm.eqns)
        return both._replace(skipped=both.work, obstacle=both.obstacle or "a loop under a conditional" * has_loop)
    if name == "scan" and type(params["length"]) is int:
        body = summary_of(params["jaxpr"].jaxpr)
        if body.skipped:  # In a batch, JAX would give each lane its own copy of all that the conditional reads.
            return Summary(obstacle="a loop with a conditional")
        return body._replace(operations=body.operations * params["length"], work=body.work * params["length"])
    if name == "while" and sum(result.aval.size for result in equation.outvars) <= _MOST_STATE:
        both = summary_of(params["cond_jaxpr"].jaxpr).plus(summary_of(params["body_jaxpr"].jaxpr))
        return Summary(obstacle="a loop with a conditional") if both.skipped else both._replace(repeats=True)
    work = _work(equation)
    return Summary(obstacle="a loop" if name == "while" else f"`{name}`") if work is None else Summary(1, work)


def _is_ordinary(atom: Any) -> bool:
    """Of the random generators, only Threefry gives the same numbers in a batch."""
    of = atom.aval
    if not isinstance(of, jax.core.ShapedArray) or not all(type(size) is int for size in of.shape):
        return False
    return isinstance(of.dtype, np.dtype) or of.dtype.name == "key<fry>"


def _work(equation: core.JaxprEqn) -> int | None:
    name, size = equation.primitive.name, sum(result.aval.size for result in equation.outvars)
    if name.startswith("scatter") or name == "dynamic_update_slice":
        return max(operand.aval.size for operand in equation.invars[1:]) if name in _CHEAP else None
    if name in _CHEAP or name in _DEAR:
        return size * (_DEAR_FACTOR if name in _DEAR else 1)
    if name in _REDUCING or name in ("sort", "top_k"):
        return int(equation.invars[0].aval.size) * (1 if name in _REDUCING else _DEAR_FACTOR**2)
    if name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        return int(size * math.prod(equation.invars[0].aval.shape[axis] for axis in contracted))
    return None
