"""A call of an implementation runs the one that suits the device."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.implementations import Implementation, best_of, difference, group_of, matched_parameters
from autograph_lite.runtime.staging.branch import stage_if


class _Running(threading.local):
    interfaces: frozenset[str] = frozenset()


_running = _Running()


def dispatcher(function: Any, called: Implementation, prepare: Callable[[Any], Any]) -> Callable[..., Any]:
    """What to call in place of `function`. `prepare` converts an implementation, as any other callee would be."""
    choice = _Choice(called, prepare)

    @functools.wraps(function, updated=())
    def chosen(*arguments: Any, **keywords: Any) -> Any:
        return choice.call(function, arguments, keywords)

    return chosen


class _Choice:
    """An object and not a closure, so that a search of the program's state stops short of the runtime's caches."""

    def __init__(self, called: Implementation, prepare: Callable[[Any], Any]) -> None:
        self._called, self._prepare = called, prepare

    def call(self, function: object, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        called, outer = self._called, _running.interfaces
        group = group_of(called.info.interface)
        # One implementation may fall back on another, and must then get the one that it names.
        if called.info.interface in outer or len(group) < 2:
            return self._prepare(function)(*arguments, **keywords)
        bound = called.signature.bind(*arguments, **keywords)
        bound.apply_defaults()

        def run(record: Implementation) -> Callable[[], Any]:
            if record is called:
                return functools.partial(self._prepare(function), *arguments, **keywords)
            if problem := difference(group[0], record) or difference(group[0], called):
                raise refusal(problem, "The first has been defined again: define the others again too.")
            return functools.partial(self._prepare(record.function), *bound.args, **_renamed(bound, record.signature))

        _running.interfaces = outer | {called.info.interface}
        try:
            backend, arrays = _arrays_in([*bound.args, *bound.kwargs.values()])
            return _on_device(backend, arrays, group, run)() if backend else run(best_of(group, "cpu"))()
        finally:
            _running.interfaces = outer


def _renamed(bound: inspect.BoundArguments, target: inspect.Signature) -> dict[str, Any]:
    """The keyword arguments, with those that are keyword-only under the names that `target` has for them."""
    pairs = matched_parameters(bound.signature, target)
    names = {ours.name: theirs.name for ours, theirs in pairs if ours.kind is ours.KEYWORD_ONLY}
    renamed = {names.get(name, name): value for name, value in bound.kwargs.items()}
    if clashes := sorted((bound.kwargs.keys() - names.keys()) & set(names.values())):
        raise TypeError(f"the implementation {target} got multiple values for the keyword argument '{clashes[0]}'")
    return renamed


def _arrays_in(values: list[Any]) -> tuple[Backend | None, list[Any]]:
    """The arrays that decide the device: the arguments themselves, or else those that they hold."""
    if not (backends := active_backends()):
        return None, []
    if not any(backend.is_array(value) for value in values for backend in backends):
        values = [array for array, _ in Heap([(values, "")]).arrays]
    for backend in backends:
        if arrays := [value for value in values if backend.is_array(value)]:
            return backend, arrays
    return None, []


def _on_device(
    backend: Backend, arrays: list[Any], group: list[Implementation], run: Callable[[Implementation], Callable[[], Any]]
) -> Callable[[], Any]:
    call = run(group[0])
    for record in group[1:]:
        if record.info.device:
            there = backend.runs_on(record.info.device, arrays)
            if backend.is_traced(there):  # The framework settles it when it compiles the graph.
                call = functools.partial(stage_if, backend, there, run(record), call)
            elif there:
                return run(record)
    return call
