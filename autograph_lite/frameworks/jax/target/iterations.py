"""Many iterations at once, by `vmap`. What they read and write at their own index becomes slices."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from autograph_lite.frameworks.jax import jaxprs, types
from autograph_lite.frameworks.jax.target.affine import Integers
from autograph_lite.frameworks.jax.target.footprints import WRITES, Footprint, Window, never_sees, window_of
from autograph_lite.frameworks.target import Bounds, Iteration, Key, Part, Step

_NAMES = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "max": "maximum", "min": "minimum"},
    **{"gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal"},
    **dict.fromkeys(("copy", "maybe_unused", "only_if"), "copy"),
}
_OF_FLAGS = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
_MOST_SPARE = 256  # The elements of a block that its iteration may carry along untouched.


class _Constant(tuple[Any, ...]):
    """The key of a literal, which JAX does not hash."""

    literal: core.Literal


def _key(atom: Any) -> Any:
    if isinstance(atom, core.Var):
        return atom
    key = _Constant((atom.aval.dtype, np.asarray(atom.val).tobytes()))
    key.literal = atom
    return key


def _atom(key: Key) -> Any:
    return key.literal if isinstance(key, _Constant) else key


def _without_leading_ones(atom: Any) -> list[int]:
    return list(itertools.dropwhile(lambda size: size == 1, atom.aval.shape))


def _step(equation: core.JaxprEqn) -> Step:
    name, operands, result = equation.primitive.name, equation.invars, equation.outvars[0]
    detail = tuple(map(str, equation.params.items())) if not any(core.jaxprs_in_params(equation.params)) else object()
    if name == "select_n" and operands[0].aval.dtype == bool:
        name, operands = "where", [operands[0], operands[2], operands[1]]
    elif (name == "convert_element_type" and operands[0].aval.dtype == result.aval.dtype) or (
        name in ("reshape", "squeeze") and _without_leading_ones(operands[0]) == _without_leading_ones(result)
    ):
        name = "copy"
    elif name == "broadcast_in_dim" and not operands[0].aval.shape:
        name = "broadcast"
    else:
        name = (_OF_FLAGS.get(name) if result.aval.dtype == bool else None) or _NAMES.get(name, f"jax.{name}")
    keys = tuple(map(_key, operands[-1:] if name == "copy" else operands))
    return Step(name, keys, tuple(equation.outvars), (detail, result.aval))


class _Accesses(NamedTuple):
    versions: set[Key]  # Of one array.
    reads: list[tuple[core.Var, Window]]
    writes: list[Window]


class JaxIteration(Iteration):
    def __init__(self, graph: core.ClosedJaxpr, counter: Bounds, bounds_of: Callable[[Any], Bounds | None]) -> None:
        self._graph, self._counter = jaxprs.pruned(graph, graph.jaxpr.outvars), graph.jaxpr.invars[0]
        self._knowledge = counter, bounds_of
        self._find_integers = functools.cache(lambda: Integers(self._graph, counter, bounds_of))
        self.inputs, self.outputs = graph.jaxpr.invars, list(map(_key, graph.jaxpr.outvars))
        flags = [Step(str(flag).lower(), (), (_Constant((np.dtype(bool), bytes([flag]))),)) for flag in (False, True)]
        self.steps = flags + list(map(_step, self._graph.eqns))
        self._owners: dict[Any, Any] = {}  # For each version of a partitioned array, the first.
        self._footprints: dict[Any, Footprint] = {}  # By the first version.
        self._early_reads: dict[Any, Any] = {}  # The results that could be read before any write, and their arrays.

    def is_scalar(self, key: Key) -> bool:
        return not _atom(key).aval.shape

    def _window(self, equation: core.JaxprEqn) -> Window | None:
        return window_of(equation, self._find_integers())

    def _accesses(self, before: Key, after: Key) -> _Accesses | None:
        """All that is done with an array, if that is only to read and to write blocks of it."""
        versions, reads, writes = found = _Accesses({before}, [], [])
        for equation, step in zip(self._graph.eqns, self.steps[2:], strict=True):
            if versions.isdisjoint(step.operands):
                continue
            if step.name == "where" and versions.issuperset(step.operands[1:]):
                if step.operands[0] in versions or not self._is_uniform(step.operands[0]):
                    return None
            elif step.name != "copy" or equation.outvars[0].aval.shape != _atom(before).aval.shape:
                if not versions.isdisjoint(step.operands[1:]) or (window := self._window(equation)) is None:
                    return None
                if equation.primitive.name not in WRITES:
                    reads.append((equation.outvars[0], window))
                    continue
                writes.append(window)
            versions.add(step.results[0])
        return found if after in versions and writes else None

    def narrowed(self, carries: Sequence[tuple[Key, Key]]) -> tuple[Iteration, dict[int, Part]]:
        fixed: dict[int, Footprint] = {}
        owners: dict[Any, Footprint] = {}
        for number, (before, after) in enumerate(carries):
            if not self.is_scalar(before) and (found := self._accesses(before, after)):
                window, *others = {*found.writes, *(window for _, window in found.reads)}
                is_fixed = all(each.start and not each.start.factor_of(self._counter) for each in window)
                if is_fixed and not others and sum(key in found.versions for key in self.outputs) == 1:
                    fixed[number] = Footprint(0, 0, window)
                    owners |= dict.fromkeys(found.versions, fixed[number])
        if not fixed:
            return self, {}

        def emit(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
            name, first = equation.primitive.name, _key(equation.invars[0]) if operands else None
            if first in owners and (name in WRITES or name == "dynamic_slice"):
                return [owners[first].access(equation, operands)]
            if name == "select_n" and equation.outvars[0] in owners and operands[0].shape:
                operands[0] = scalars[first]
            results = jaxprs.bind(equation, operands)
            if equation.outvars[0] in self._spread:
                scalars[equation.outvars[0]] = operands[0]
            return results

        scalars: dict[Any, Any] = {}
        inputs = [v.aval.update(shape=owners[v].shape) if v in owners else v.aval for v in self._graph.jaxpr.invars]
        graph = jax.make_jaxpr(lambda *values: jaxprs.interpret(self._graph, values, emit))(*inputs)
        outside = dict(zip(self._graph.jaxpr.constvars, self._graph.consts, strict=True))
        return JaxIteration(graph, *self._knowledge), {number: each.part(outside) for number, each in fixed.items()}

    def partition(self, before: Key, after: Key) -> frozenset[Key] | None:
        if not (found := self._accesses(before, after)):
            return None
        versions, reads, writes = found
        early = {read for read, window in reads if all(never_sees(window, each, self._counter) for each in writes)}
        windows = writes + [window for read, window in reads if read not in early]
        footprint = Footprint.around(windows, _atom(before).aval.shape, self._counter)
        touched = sum(math.prod(extent.size for extent in window) for window in windows)
        if footprint is None or footprint.size > touched + _MOST_SPARE:
            return None
        self._owners |= dict.fromkeys(versions, before)
        self._early_reads |= dict.fromkeys(early, before)
        self._footprints[before] = footprint
        return frozenset(versions)

    def _is_uniform(self, predicate: Key) -> bool:
        return self.is_scalar(predicate) or predicate in self._spread

    @functools.cached_property
    def _spread(self) -> dict[Key, Key]:
        """The scalar that each broadcast one is made of."""
        return {step.results[0]: step.operands[0] for step in self.steps if step.name == "broadcast"}

    def _plan(self, shared: set[Any], wanted: Sequence[Any]) -> Iterator[tuple[core.JaxprEqn, list[Any], Any]]:
        """The needed equations, the last first, each with its operands and, if it is one slice, its footprint."""
        needed = set(filter(_is_variable, wanted))
        for equation in reversed(self._graph.eqns):
            if needed.isdisjoint(equation.outvars):
                continue
            name, operands, sliced = equation.primitive.name, list(equation.invars), None
            if name == "dynamic_slice" and _is_variable(operands[0]):
                array = self._early_reads.get(equation.outvars[0]) or self._sources.get(operands[0], operands[0])
                if array in shared and (array not in self._owners or equation.outvars[0] in self._early_reads):
                    window = self._window(equation)
                    footprint = window and Footprint.around([window], array.aval.shape, self._counter)
                    is_slice = footprint and footprint.size == equation.outvars[0].aval.size
                    operands, sliced = ([], (array, footprint)) if is_slice else ([_Whole(array), *operands[1:]], None)
            elif name == "select_n" and equation.outvars[0] in self._owners and _is_variable(operands[0]):
                operands[0] = _atom(self._spread.get(operands[0], operands[0]))
            needed.update(filter(_is_variable, operands))
            yield equation, operands, sliced

    @functools.cached_property
    def _sources(self) -> dict[Any, Any]:
        """What each copy is one of."""
        sources: dict[Any, Any] = {}
        for step in self.steps:
            is_copy = step.name == "copy" and _is_variable(step.operands[0])
            if is_copy and _atom(step.operands[0]).aval.shape == _atom(step.results[0]).aval.shape:
                sources[step.results[0]] = sources.get(step.operands[0], step.operands[0])
        return sources

    def peak_bytes(self, varying: Sequence[Key]) -> int:
        def size(variable: Any) -> int:
            owner = self._owners.get(variable)
            return int((self._footprints[owner].size if owner else variable.aval.size) * variable.aval.dtype.itemsize)

        equations, live = self._graph.eqns, {self._counter, *varying, *self._footprints}
        uses = collections.Counter(filter(_is_variable, [a for each in equations for a in each.invars]))
        uses.update(filter(_is_variable, self._graph.jaxpr.outvars))
        peak = now = sum(map(size, live))
        for equation in equations:
            read = [atom for atom in filter(_is_variable, equation.invars) if atom in live]
            if read:
                live.update(equation.outvars)
                now += sum(map(size, equation.outvars))
                peak = max(peak, now + sum(map(_all_bytes, core.jaxprs_in_params(equation.params))))
                uses.subtract(read)
                now -= sum(size(atom) for atom in set(read) if not uses[atom])
        return peak

    def run(
        self, first: Any, count: int, shared: dict[Key, Any], rows: dict[Key, Any], wanted: Sequence[Key]
    ) -> list[Any]:
        atoms = list(map(_atom, wanted))
        whole: dict[Any, Any] = {**dict(zip(self._graph.jaxpr.constvars, self._graph.consts, strict=True)), **shared}
        plan, at_first = list(self._plan(set(whole), atoms))[::-1], {**whole, self._counter: first}
        numbers = types.cast(lax.iota(int, count) + first, types.type_of(0)._replace(shape=(count,)))
        stacks: dict[Any, Any] = {self._counter: numbers, **rows}
        stacks |= {array: each.cut(whole[array], at_first, count) for array, each in self._footprints.items()}
        slices = list(dict.fromkeys(sliced for _, _, sliced in plan if sliced))
        stacks |= {sliced: sliced[1].cut(whole[sliced[0]], at_first, count) for sliced in slices}

        def one(own: list[Any]) -> list[Any]:
            values = {**whole, **dict(zip(stacks, own, strict=True))}

            def read(atom: Any) -> Any:
                if isinstance(atom, _Whole):
                    return whole[atom.array]
                return atom.val if isinstance(atom, core.Literal) else values[atom]

            for equation, operands, sliced in plan:
                given = list(map(read, operands))
                owner = self._owners.get(operands[0]) if operands and _is_variable(operands[0]) else None
                if sliced:
                    results = [values[sliced]]
                elif owner and (equation.primitive.name in WRITES or equation.primitive.name == "dynamic_slice"):
                    results = [self._footprints[owner].access(equation, given)]
                else:
                    results = jaxprs.bind(equation, given)
                values.update(zip(equation.outvars, results, strict=True))
            return list(map(read, atoms))

        batch = functools.partial(jax.vmap(one), list(stacks.values()))
        has_loop = any(equation.primitive.name == "while" for equation, _, _ in plan)
        results = list(
            map(jnp.asarray, jaxprs.interpret(jax.make_jaxpr(batch)(), [], _in_step) if has_loop else batch())
        )
        for position, key in enumerate(wanted):
            if array := self._owners.get(key):
                results[position] = self._footprints[array].paste(whole[array], results[position], at_first, count)
        return results


def _in_step(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """A batched `while` as JAX would compile it, with one test for all lanes. `checkify` takes no other."""
    if equation.primitive.name != "while" or not (params := equation.params)["cond_jaxpr"].out_avals[0].shape:
        return jaxprs.bind(equation, operands)
    middle, first = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def test(state: list[Any]) -> Any:
        return jaxprs.run(params["cond_jaxpr"], [*operands[:middle], *state])[0]

    def step(state: list[Any]) -> list[Any]:
        going, after = test(state), jaxprs.run(params["body_jaxpr"], [*operands[middle:first], *state])
        masks = [lax.broadcast_in_dim(going, old.shape, range(going.ndim)) for old in state]
        return list(map(lax.select_n, masks, state, after))

    return list(lax.while_loop(lambda state: jnp.any(test(state)), step, operands[first:]))


class _Whole:
    """An array as it was before these iterations, and not the block of one of them."""

    def __init__(self, array: core.Var) -> None:
        self.array = array


def _is_variable(atom: object) -> bool:
    return isinstance(atom, core.Var)


def _all_bytes(jaxpr: core.Jaxpr) -> int:
    results = (result.aval for equation in jaxpr.eqns for result in equation.outvars)
    return sum(each.size * each.dtype.itemsize for each in results) + sum(map(_all_bytes, core.subjaxprs(jaxpr)))
