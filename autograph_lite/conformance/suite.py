"""Each case stages one program once, runs the graph on several inputs, and compares it with Python."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autograph_lite.api import convert
from autograph_lite.conformance.contracts import CONTRACTS
from autograph_lite.frameworks.active import backends, tracer_backend
from autograph_lite.frameworks.backend import Backend

# Traces a function on placeholders like the examples, and returns the graph as a function of plain values.
Stage = Callable[..., Callable[..., Any]]


class Case:
    """One test of one backend. It has a `name`, and `check` runs it."""

    def __init__(self, name: str, kind: type[Backend], test: Callable[[type[Backend], Stage], None]) -> None:
        self.name, self._kind, self._test = name, kind, test

    def check(self, stage: Stage) -> None:
        """Raise unless the backend passes. ``stage(function, *examples)`` must trace once and return the graph."""
        self._test(self._kind, stage)

    def __repr__(self) -> str:
        return self.name


def cases(name: str) -> list[Case]:
    """The cases for the backend registered as `name`, without those that need a method that it does not define."""
    kind = backends.lookup(name)
    found = [Case(contract.__name__, kind, functools.partial(_keeps, contract)) for contract in CONTRACTS]
    for function, inputs, needs in _programs():
        if all(getattr(kind, method) is not getattr(Backend, method) for method in needs):
            found.append(Case(function.__name__, kind, functools.partial(_agrees, function, inputs)))
    return found


@functools.cache
def _programs() -> Any:
    # The runtime neither converts nor searches this package's own code, so they are loaded as a user's module.
    spec: Any = importlib.util.spec_from_file_location("conformance_programs", Path(__file__).with_name("programs.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.PROGRAMS


def _backend_of(value: Any, kind: type[Backend]) -> Backend:
    backend = tracer_backend(value)
    if not isinstance(backend, kind):
        raise AssertionError(f"`stage` must pass values that {kind.__name__} traces, but it passed {value!r}")
    return backend


def _keeps(contract: Callable[[Backend, Any], None], kind: type[Backend], stage: Stage) -> None:
    def traced(x: Any) -> Any:
        contract(_backend_of(x, kind), x)
        return x * 2

    if not _is_close(stage(traced, 1.0)(3.0), 6.0):
        raise AssertionError(f"The graph of `x * 2` is wrong after {contract.__name__}")


def _agrees(function: Any, inputs: list[tuple[Any, ...]], kind: type[Backend], stage: Stage) -> None:
    converted, traces = convert(function), []

    def traced(*arguments: Any) -> Any:
        traces.append([_backend_of(argument, kind) for argument in arguments])
        return converted(*arguments)

    graph = stage(traced, *inputs[0])
    made = len(traces)
    for arguments in inputs:
        expected, wanted = _outcome(function, copy.deepcopy(arguments))
        result, printed = _outcome(graph, copy.deepcopy(arguments))
        if not made or len(traces) > made:
            raise AssertionError("`stage` must trace the function before it returns, and its graph never again")
        if isinstance(expected, Exception):
            is_right = isinstance(result, Exception) and str(expected) in str(result)
        else:
            is_right = not isinstance(result, Exception) and _is_close(result, expected) and printed == wanted
        if not is_right:
            text = f"{function.__name__}{arguments} gives {expected!r} in Python, and {result!r} in the graph"
            text += f". Python prints {wanted!r}, and the graph {printed!r}" * (printed != wanted)
            raise AssertionError(text) from (result if isinstance(result, Exception) else None)


def _outcome(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, str]:
    """The result or the exception, and what was printed."""
    with tempfile.TemporaryFile("a+") as output, contextlib.redirect_stdout(output):
        standard_output = os.dup(1)
        os.dup2(output.fileno(), 1)  # A graph may print from native code.
        try:
            result = _plain(function(*arguments))  # Reading the result waits for a graph that runs asynchronously.
        except Exception as error:
            result = error
        finally:
            os.dup2(standard_output, 1)
            os.close(standard_output)
        output.seek(0)
        return result, output.read()


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else float(value)


def _is_close(result: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return isinstance(result, list) and len(result) == len(expected) and all(map(_is_close, result, expected))
    return not isinstance(result, list) and math.isclose(result, expected, rel_tol=1e-4, abs_tol=1e-6)
