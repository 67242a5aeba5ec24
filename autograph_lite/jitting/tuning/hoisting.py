"""A matrix times a vector that only the iteration's number decides is one product of matrices, before the loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs, private
from autograph_lite.jitting.tuning.rewriting import has_loop, retraced, with_bodies

_MOST_BYTES = 128 << 20  # In any one value of all the iterations.


def hoisted(graph: core.ClosedJaxpr) -> core.ClosedJaxpr:
    return retraced(graph, _emit) if has_loop(graph) and jaxprs.has(graph, _is_product) else graph


def _is_product(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name == "dot_general" and sorted(each.aval.ndim for each in equation.invars) == [1, 2]


def _emit(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    equation = with_bodies(equation, hoisted)
    if equation.primitive.name == "scan" and not equation.params["reverse"]:
        return _Scan(equation, operands).emit()
    return jaxprs.bind(equation, operands)


class _Scan:
    def __init__(self, equation: core.JaxprEqn, operands: list[Any]) -> None:
        self._equation, self._operands, self._body = equation, operands, equation.params["jaxpr"]
        (self._first, carries), self._length = private.scan_inputs(equation), equation.params["length"]
        self._end = self._first + carries
        inputs, results = self._body.jaxpr.invars, self._body.jaxpr.outvars
        makers = {each.outvars[0]: each for each in self._body.eqns if each.primitive.name == "add"}
        self._steps: dict[int, Any] = {}  # For each carry that only counts, or stays as it is.
        for at, result in zip(range(self._first, self._end), results, strict=False):
            maker = makers.get(result) if isinstance(result, core.Var) else None
            if result is inputs[at]:
                self._steps[at] = None
            elif maker and maker.invars[0] is inputs[at] and isinstance(step := maker.invars[1], core.Literal):
                self._steps |= {at: step.val} if step.aval.dtype.kind == "i" and not result.aval.shape else {}
        self._varying = [at for at in range(self._first, len(inputs)) if self._steps.get(at, 1) is not None]
        self._state = [at for at in range(self._first, self._end) if at not in self._steps]

    def _products(self) -> list[Any]:
        of_state, varying = (jaxprs.computed_from(self._body, each) for each in (self._state, self._varying))
        found = []
        for equation in filter(_is_product, self._body.eqns):
            matrix, result = max(equation.invars, key=lambda each: each.aval.ndim), equation.outvars[0]
            if result in varying and result not in of_state and matrix not in varying:
                needed = jaxprs.pruned(self._body, [result])
                values = [each.aval for step in needed.eqns for each in step.outvars]
                own = jaxprs.computed_from(needed, self._varying)
                sizes = [each.aval.size * each.aval.dtype.itemsize for each in own - set(needed.jaxpr.invars)]
                if values and not has_loop(needed) and max(sizes) * self._length <= _MOST_BYTES:
                    found.append(result)
        return found

    def emit(self) -> Sequence[Any]:
        body, operands, params = self._body, self._operands, self._equation.params
        if body.effects or not (products := self._products()):
            return jaxprs.bind(self._equation, operands)
        ahead = jaxprs.pruned(body, products)

        def of_iteration(number: Any, rows: list[Any]) -> list[Any]:
            counters = {
                at: operands[at] + lax.convert_element_type(number, jax.typeof(operands[at]).dtype) * step
                for at, step in self._steps.items()
                if step is not None
            }
            return jaxprs.run(ahead, [*jaxprs.replaced(operands[: self._end], counters), *rows])

        stacks = jax.vmap(of_iteration)(lax.iota(int, self._length), operands[self._end :])
        equations = [each for each in body.eqns if set(each.outvars).isdisjoint(products)]
        names = body.jaxpr.debug_info.with_unknown_names()
        rest = body.jaxpr.replace(invars=[*body.jaxpr.invars, *products], eqns=equations, debug_info=names)
        graph = jaxprs.pruned(body.replace(jaxpr=rest), rest.outvars)
        return jaxprs.bind(self._equation.replace(params={**params, "jaxpr": graph}), [*operands, *stacks])
