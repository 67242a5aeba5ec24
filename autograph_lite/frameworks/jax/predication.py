"""A branch whose writes are under no conditional. XLA may copy an array that one writes, and `vmap` selects all of it.

Both arms run, one after the other. Each write keeps the old elements, and each loop makes no iteration, unless its
arm is the one that is taken. So an array goes through both arms in place. What lies between the writes runs too if it
is harmless, and otherwise under a conditional of its own, which only reads the array.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import jaxprs, private
from autograph_lite.frameworks.jax.fences import COMPUTED_BY_NOW
from autograph_lite.frameworks.jax.identities import checked_operands, only_if
from autograph_lite.frameworks.jax.zero_cotangents import MARK, maybe_unused

# They cannot fail or run long, whatever they are given.
_HARMLESS = frozenset(
    """
    abs add and broadcast_in_dim concatenate convert_element_type copy div dynamic_slice eq floor gather ge gt
    integer_pow is_finite le lt max min mul ne neg not only_if or rem reshape select_n shift_left
    shift_right_arithmetic sign slice sqrt squeeze sub xor
    """.split()
)
_MOST_ELEMENTS = 16  # In the result of an operation that is harmless.
_MOST_SELECTED = 1024  # In what an arm that is not taken may copy, as long as it writes into something larger.
_MOST_OPERATIONS = 256  # That run in both arms.


class _Unfit(Exception):
    pass


class _Part(NamedTuple):
    """Consecutive equations of an arm."""

    equations: list[core.JaxprEqn]
    cost: int | None  # How many operations it runs where the arm is not taken. None if it needs a conditional.


def _size(atom: Any) -> float:
    shape: Any = getattr(atom.aval, "shape", (None,))
    return math.prod(shape) if all(type(size) is int for size in shape) else math.inf


def _is_large(atom: Any) -> bool:
    return _size(atom) > _MOST_ELEMENTS


def _variables(atoms: Iterable[Any]) -> list[Any]:
    return [atom for atom in atoms if isinstance(atom, core.Var)]


def _is_write(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name in ("dynamic_update_slice", "scatter")


def _passed_through(equation: core.JaxprEqn) -> Sequence[Any] | None:
    """For each result, the operand that it equals if its arm is not taken. None for any other equation."""
    name, operands, params = equation.primitive.name, equation.invars, equation.params
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:  # Under `vmap`.
        return None
    if name == "loop_results" and params["loop"].length is not None:  # Its derivative would run it on every path.
        return None
    if name in ("while", "loop_results") or equation.primitive in (MARK, COMPUTED_BY_NOW):
        return list(operands[len(operands) - len(equation.outvars) :])
    if name == "scatter" and params["dimension_numbers"].operand_batching_dims:
        return None
    if _is_write(equation):
        return operands[:1] if max(map(_size, operands[1:])) <= _MOST_SELECTED else None
    is_copy = name in ("copy", "stop_gradient") or (name == "convert_element_type" and _keeps_dtype(equation))
    return operands[:1] if is_copy else None


def _keeps_dtype(equation: core.JaxprEqn) -> bool:
    return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)


def is_scalar_work(equation: core.JaxprEqn) -> bool:
    """Whether it costs next to nothing, in whatever array it reads or writes."""
    if equation.primitive.name == "loop_results":
        return True
    if _is_write(equation):
        return _passed_through(equation) is not None and not any(map(_is_large, equation.invars[1:]))
    if _passed_through(equation) is not None:
        return True
    return equation.primitive.name in _HARMLESS and not any(map(_is_large, equation.outvars))


def _cost(equations: Iterable[core.JaxprEqn]) -> int | None:
    """How many operations they are, if all are harmless. A write or a loop inside a call would go unguarded."""
    total = 0
    for equation in equations:
        if equation.primitive.name == "jit":
            cost = _cost(equation.params["jaxpr"].eqns)
        else:
            is_loop = equation.primitive.name in ("while", "loop_results")
            cost = None if is_loop or not is_scalar_work(equation) or any(map(_is_large, equation.outvars)) else 1
        if cost is None:
            return None
        total += cost
    return total


class _Arm:
    def __init__(self, graph: Graph) -> None:
        self.graph = jax.make_jaxpr(lambda: graph([]))()
        jaxpr = self.graph.jaxpr
        self.uses_ref = any(jaxprs.is_ref(atom) for each in jaxpr.eqns for atom in each.invars)
        # For each version of an array from outside, that array's identity.
        source = {each: id(value) for each, value in zip(jaxpr.constvars, self.graph.consts, strict=True)}
        source = {each: key for each, key in source.items() if _is_large(each)}

        def always_runs(equation: core.JaxprEqn) -> bool:
            given = _passed_through(equation)
            pairs = zip(given, equation.outvars, strict=True) if given is not None else ()
            versions = {result: source[old] for old, result in pairs if isinstance(old, core.Var) and old in source}
            source.update(versions)
            return bool(versions) or (given is not None and equation.primitive.name in ("while", "loop_results"))

        self.parts: list[_Part] = []
        for is_guarded, group in itertools.groupby(jaxpr.eqns, always_runs):
            equations = list(group)
            self.parts.append(_Part(equations, len(equations) if is_guarded else _cost(equations)))
        self.sources = [source.get(each) if isinstance(each, core.Var) else None for each in jaxpr.outvars]
        self._last_use = {
            each: at
            for at, part in enumerate(self.parts)
            for equation in part.equations
            for each in _variables(equation.invars)
        } | dict.fromkeys(_variables(jaxpr.outvars), len(self.parts))

    def needed_after(self, at: int) -> list[Any]:
        made = (each for equation in self.parts[at].equations for each in equation.outvars)
        return [each for each in made if self._last_use.get(each, at) > at]

    def constants_after(self, other: _Arm, results: list[Any]) -> list[Any]:
        """Its own, with each array as the other arm has handed it on."""
        latest = dict(zip(other.sources, results, strict=True))
        return [latest.get(id(each), each) for each in self.graph.consts]

    def run(self, constants: Sequence[Any], is_taken: Any, free: set[Any]) -> list[Any]:
        values = dict(zip(self.graph.jaxpr.constvars, constants, strict=True))
        for at, part in enumerate(self.parts):
            if part.cost is None:
                wanted = self.needed_after(at)
                values.update(zip(wanted, _if_taken(is_taken, part.equations, values, wanted), strict=True))
                continue
            for equation in part.equations:
                operands = _read(values, equation.invars)
                is_free = not free.isdisjoint(equation.outvars)
                results = jaxprs.bind(equation, operands) if is_free else _guarded(equation, operands, is_taken)
                values.update(zip(equation.outvars, results, strict=True))
        return _read(values, self.graph.jaxpr.outvars)


def _read(values: dict[Any, Any], atoms: Iterable[Any]) -> list[Any]:
    return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]


def predicated(predicate: Any, if_true: Graph, if_false: Graph, spare: Sequence[tuple[Any, Any]]) -> list[Any] | None:
    if private.is_in_kernel():
        return None
    first, second = _Arm(if_true), _Arm(if_false)
    if first.uses_ref or second.uses_ref:
        return None
    in_place = [a if a == b else None for a, b in zip(first.sources, second.sources, strict=True)]
    if not _is_worthwhile([first, second], in_place):
        return None
    free = [_spare_writes(arm.graph, other.graph, spare) for arm, other in ((first, second), (second, first))]
    results = first.run(first.graph.consts, predicate, free[0])
    others = second.run(second.constants_after(first, results), jnp.logical_not(predicate), free[1])
    return [b if key else _select(predicate, a, b) for key, a, b in zip(in_place, results, others, strict=True)]


def _is_worthwhile(arms: list[_Arm], in_place: list[int | None]) -> bool:
    arrays = list(filter(None, in_place))
    costs = [part.cost for arm in arms for part in arm.parts]
    if len(set(arrays)) < len(arrays) or sum(filter(None, costs)) > _MOST_OPERATIONS:
        return False
    results = list(zip(in_place, arms[0].graph.jaxpr.outvars, strict=True))
    copied = [result for key, result in results if not key]
    for arm in arms:
        copied += [each for at, part in enumerate(arm.parts) if part.cost is None for each in arm.needed_after(at)]
    largest = max((_size(result) for key, result in results if key), default=0)
    if any(_is_large(each) and (_size(each) > _MOST_SELECTED or _size(each) >= largest) for each in copied):
        return False
    return bool(arrays) or None not in costs


def _spare_writes(arm: core.ClosedJaxpr, other: core.ClosedJaxpr, spare: Sequence[tuple[Any, Any]]) -> set[Any]:
    """The results of the writes into a row that nothing reads unless this arm is taken, as an `append` makes."""
    known: dict[Any, int] = {each: id(value) for each, value in zip(arm.jaxpr.constvars, arm.consts, strict=True)}
    used = {atom for each in other.jaxpr.eqns for atom in _variables(each.invars)}
    theirs = {id(value) for each, value in zip(other.jaxpr.constvars, other.consts, strict=True) if each in used}
    rows, found = {(id(array), id(position)) for array, position in spare if id(array) not in theirs}, set()
    for equation in arm.jaxpr.eqns:
        given = [known.get(atom) if isinstance(atom, core.Var) else None for atom in equation.invars]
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


def _if_taken(is_taken: Any, equations: list[core.JaxprEqn], outer: dict[Any, Any], wanted: list[Any]) -> list[Any]:
    """The wanted results of these equations, or zeros."""

    def compute() -> list[Any]:
        values = dict(outer)
        for equation in equations:
            values.update(zip(equation.outvars, jaxprs.bind(equation, _read(values, equation.invars)), strict=True))
        return _read(values, wanted)

    return list(lax.cond(is_taken, compute, lambda: [ad.zeros_like_aval(each.aval) for each in wanted]))


def _guarded(equation: core.JaxprEqn, operands: list[Any], is_taken: Any) -> Sequence[Any]:
    name, params = equation.primitive.name, equation.params
    if name == "while":
        return _loop_if(is_taken, operands, params)
    if name == "jit":
        return _all_guarded(params["jaxpr"], operands, is_taken)
    for position, harmless in checked_operands(equation):
        if isinstance(equation.invars[position], core.Var):
            operands[position] = only_if(is_taken, operands[position], harmless)
    if name == "dynamic_update_slice":
        old = lax.dynamic_slice(operands[0], operands[2:], operands[1].shape, allow_negative_indices=False)
        operands[1] = _select(is_taken, operands[1], old)
    elif name == "scatter":
        operands[2] = _select(is_taken, operands[2], _replaced_by(params["dimension_numbers"], *operands))
    return jaxprs.bind(equation, operands)


def _all_guarded(graph: core.ClosedJaxpr, inputs: Sequence[Any], is_taken: Any) -> list[Any]:
    return jaxprs.interpret(graph, inputs, lambda equation, operands: _guarded(equation, operands, is_taken))


def _replaced_by(axes: lax.ScatterDimensionNumbers, array: Any, indices: Any, updates: Any) -> Any:
    """The elements that a scatter writes over. An index out of range would keep them too, but trip `checkify`."""
    widths = (jnp.shape(updates)[axis] for axis in axes.update_window_dims)
    sizes = [1 if axis in axes.inserted_window_dims else next(widths) for axis in range(array.ndim)]
    same = lax.GatherDimensionNumbers(
        axes.update_window_dims, axes.inserted_window_dims, axes.scatter_dims_to_operand_dims
    )
    return lax.gather(array, indices, same, sizes, mode="clip")


def _loop_if(is_taken: Any, operands: list[Any], params: dict[str, Any]) -> Sequence[Any]:
    """The runtime's unbounded loops test their path already, so what `loop_results` knows of them stays true."""
    test = params["cond_jaxpr"]

    def both(flag: Any, *values: Any) -> list[Any]:
        if _cost(test.eqns) is None:
            return [lax.cond(flag, lambda: jaxprs.run(test, values)[0], lambda: False)]
        return [lax.bitwise_and(flag, *_all_guarded(test, values, flag))]

    guarded = {"cond_jaxpr": jax.make_jaxpr(both)(is_taken, *test.in_avals), "cond_nconsts": params["cond_nconsts"] + 1}
    return list(lax.while_p.bind(is_taken, *operands, **{**params, **guarded}))
