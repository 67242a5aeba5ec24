"""Branches and loops that use a `jax.Ref` from outside.

`vmap` refuses such a conditional, and lets the lanes that have left such a loop go on writing. So the construct takes
the contents as a value, and gives back the new ones, which `vmap` selects lane by lane. XLA copies nothing for that:
JAX lowers a `Ref` in the same way.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Extended, Graph
from autograph_lite.frameworks.jax import private
from autograph_lite.frameworks.jax.jaxprs import is_ref
from autograph_lite.frameworks.jax.traces import Traced, ended


class _Stores(threading.local):
    count = 0  # Those that converted code has made. Outside `jit` no equation records them.


_stores = _Stores()


def store(ref: Any, index: Any, value: Any) -> None:
    _stores.count += 1
    usable(ref)[index] = value


def usable(ref: Any) -> Any:
    if private.trace_of(ref) in ended:
        raise refusal("This Ref was made in a staged branch or loop, which it cannot outlive", "Make it before that.")
    return ref


def writes_so_far() -> tuple[int, int]:
    return _stores.count, private.ref_writes_traced()


class Outer:
    """The `Ref`s from outside that some graphs use. A kernel's are its device's memory, and are used where they are."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        traces = [each.inner if isinstance(each, Extended) else each for each in graphs]
        closed = [each.closed for each in traces if isinstance(each, Traced) and each.closed.effects]
        self._refs: dict[int, Any] = {}
        self._written: set[int] = set()
        for graph in closed if not private.is_in_kernel() else ():
            written = private.written_refs(graph.effects)
            for variable, value in zip(graph.jaxpr.constvars, graph.consts, strict=True):
                if is_ref(variable):
                    self._refs[id(value)] = value
                    self._written.update([id(value)] * (variable in written))

    def __bool__(self) -> bool:
        return bool(self._refs)

    def cond(self, emit: Callable[[Graph, Graph], list[Any]], if_true: Graph, if_false: Graph) -> list[Any]:
        before = self._read()

        def arm(graph: Graph) -> Graph:
            return lambda _: self._run(graph, [], before)

        return self._write_back(emit(arm(if_true), arm(if_false)))

    def loop(self, emit: Callable[[Graph, list[Any]], list[Any]], body: Graph, state: list[Any]) -> list[Any]:
        """The contents of those that are written are carried after `state`. `body` takes rows after that."""
        before, size = self._read(), len(state)
        carried = [key for key in self._refs if key in self._written]

        def step(inputs: list[Any]) -> list[Any]:
            now = before | dict(zip(carried, inputs[size:], strict=False))
            return self._run(body, inputs[:size] + inputs[size + len(carried) :], now)

        return self._write_back(emit(step, state + [before[key] for key in carried]))

    def _read(self) -> dict[int, Any]:
        return {key: ref[...] for key, ref in self._refs.items()}

    def _run(self, graph: Graph, inputs: list[Any], contents: dict[int, Any]) -> list[Any]:
        """The results of `graph`, and then what it leaves in those that are written."""
        closed: core.ClosedJaxpr = jax.make_jaxpr(graph)(inputs)
        own = {key: jax.new_ref(each) for key, each in contents.items()}
        results = jax.core.eval_jaxpr(closed.jaxpr, [own.get(id(each), each) for each in closed.consts], *inputs)
        return [*results, *(jax.freeze(ref) for key, ref in own.items() if key in self._written)]

    def _write_back(self, results: list[Any]) -> list[Any]:
        size = len(results) - len(self._written)
        for key, contents in zip((key for key in self._refs if key in self._written), results[size:], strict=True):
            store(self._refs[key], ..., contents)
        return results[:size]
