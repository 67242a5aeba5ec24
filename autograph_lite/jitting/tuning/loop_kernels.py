"""Each loop writes in place, and on the CPU a loop of small operations is compiled as one kernel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core

from autograph_lite.frameworks.jax import fences, jaxprs, kernels
from autograph_lite.jitting.tuning.rewriting import LOOPS, has_loop, retraced, with_bodies

_MOST_ELEMENTS = 4000  # From 4,096 on, XLA may hand an operation to a library, which such a kernel cannot call.
_READ_OR_WRITE_A_PART = ("dynamic_slice", "dynamic_update_slice", "gather", "slice")
_IN_KERNELS = frozenset(
    """
    abs add and argmax argmin atan2 broadcast_in_dim ceil clamp complex concatenate conj convert_element_type cos div
    dot_general dynamic_slice dynamic_update_slice eq exp floor gather ge gt imag integer_pow iota is_finite le log lt
    max min mul ne neg not or pad pow real reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape
    rev round select_n shift_left shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze
    sub tanh transpose xor
    """.split()
)


def with_fences(graph: core.ClosedJaxpr, marks_kernels: bool) -> core.ClosedJaxpr:
    def emit(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        is_loop = equation.primitive.name in LOOPS
        is_kernel = marks_kernels and is_loop and not equation.effects and _fits_a_kernel(equation)

        def rewrite(body: core.ClosedJaxpr) -> core.ClosedJaxpr:
            body = with_fences(body, marks_kernels and not is_kernel)
            return fences.fenced(_reads_first(body)) if is_loop else body

        bind = functools.partial(jaxprs.bind, with_bodies(equation, rewrite), operands)
        return kernels.marked(jax.make_jaxpr(bind)()) if is_kernel else bind()

    return retraced(graph, emit) if has_loop(graph) else graph


def _reads_first(body: core.ClosedJaxpr) -> core.ClosedJaxpr:
    """A read of an array's old contents is moved before the write, where a fence can hold it."""
    if body.effects:
        return body
    after: dict[Any, int] = {}  # For each value, how many writes in a row it waits for.
    ranks = []
    for equation in body.eqns:
        operands, is_write = [each for each in equation.invars if isinstance(each, core.Var)], _is_write(equation)
        rank = max((after.get(each, 0) for each in operands), default=0)
        after |= dict.fromkeys(equation.outvars, rank + is_write)
        ranks.append((rank, is_write))
    order = sorted(range(len(ranks)), key=ranks.__getitem__)
    return body.replace(jaxpr=body.jaxpr.replace(eqns=[body.eqns[at] for at in order]))


def _is_write(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name in ("dynamic_update_slice", "scatter", "cond", *LOOPS)


def _fits_a_kernel(equation: core.JaxprEqn) -> bool:
    name = equation.primitive.name
    if name in (*LOOPS, "cond"):
        return all(_fits_a_kernel(each) for body in core.jaxprs_in_params(equation.params) for each in body.eqns)
    touched = equation.invars[1:] if name in _READ_OR_WRITE_A_PART else equation.invars
    touched = touched if name == "dynamic_update_slice" else [*touched, *equation.outvars]
    return name in _IN_KERNELS and all(each.aval.size <= _MOST_ELEMENTS for each in touched)
