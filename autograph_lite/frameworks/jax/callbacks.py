"""Checks and prints, which call back into Python while the graph runs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.extend import core
from jax.interpreters import batching, mlir

from autograph_lite.frameworks.backend import Check, Guard, RareFile
from autograph_lite.frameworks.jax import guards

_CALLING_BACK = frozenset(each.__module__ for each in (jax.debug.print, jax.debug.breakpoint, io_callback))


class _Prints(threading.local):
    def __init__(self) -> None:
        self.traces: list[Any] = []  # That of each converted function that is running.
        self.ordered_in: list[Any] = []  # The traces that hold a print, which a later check must not overtake.


_prints = _Prints()


@contextlib.contextmanager
def noting_prints() -> Iterator[None]:
    _prints.traces.append(core.get_opaque_trace_state())
    try:
        yield
    finally:
        _prints.traces.pop()
        if not _prints.traces:
            _prints.ordered_in = []


def calls_back(function: Any) -> bool:
    return getattr(function, "__module__", None) in _CALLING_BACK


def check(code: Any, checks: list[Check]) -> Any:
    """Returns one code for all the lanes of a `vmap`, which a later loop tests on each iteration at no cost."""
    errors = {check.code: (index, check.error) for index, check in enumerate(checks)}
    if len(checks) == 1:  # Batched, `any` compiles in half the time of `max`.
        code, errors = code != 0, {1: (0, checks[0].error)}

    def fail(code: Any, values: list[list[Any]]) -> None:
        if int(code):
            index, error = errors[int(code)]
            raise error(_on_host(values[index]))

    code, values = _first_failure(jnp.asarray(code), lax.stop_gradient([check.values for check in checks]))

    are_guards = all(type(check) is Guard for check in checks)
    ordered = not are_guards and core.get_opaque_trace_state() in _prints.ordered_in

    def test(code: Any) -> list[Any]:
        lax.cond(code.astype(bool), lambda: jax.debug.callback(fail, code, values, ordered=ordered), lambda: None)
        return []

    if are_guards:
        guards.unless_exported(test, code)
    else:
        test(code)
    return code.astype(int)


def _first_failing_lane(size: int, batched: list[Any], code: Any, values: Any) -> tuple[Any, Any]:
    """`vmap` unrolls a callback into one for each lane, so the batch is first reduced to one lane that failed."""
    if not size:
        nothing = jax.tree.map(lambda v, lanes: jnp.zeros(v.shape[lanes:], v.dtype), [code, values], batched)
        return tuple(nothing), jax.tree.map(lambda _: False, tuple(nothing))
    if not jax.tree.leaves(values):  # With nothing to show, any failure will do, and this reduction is far cheaper.
        return _first_failure((jnp.any if code.dtype == bool else jnp.max)(code), values), (False, batched[1])
    lane = jnp.argmax(code.astype(bool)) if batched[0] else 0
    chosen = jax.tree.map(lambda value, has_lanes: value[lane] if has_lanes else value, [code, values], batched)
    results = _first_failure(*chosen)
    return results, jax.tree.map(lambda _: False, results)


_first_failure = jax.custom_batching.custom_vmap(lambda code, values: (code, values))
_first_failure.def_vmap(_first_failing_lane)


def in_any_lane(code: Any) -> Any:
    """One code for all the lanes of a `vmap`, as `check` returns."""
    return _in_any_lane.bind(code)


_in_any_lane = core.Primitive("in_any_lane")
_in_any_lane.def_impl(lambda code: code)
_in_any_lane.def_abstract_eval(lambda code: code)
batching.primitive_batchers[_in_any_lane] = lambda codes, _: (in_any_lane(jnp.max(codes[0], initial=0)), None)
mlir.register_lowering(_in_any_lane, lambda context, code: [code])


def print_(enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
    def write(enabled: Any, *values: Any) -> None:
        if enabled:
            print(show(_on_host(values)), end="", file=file, flush=True)

    if isinstance(file, RareFile):
        enabled, values = _first_failure(*jax.lax.stop_gradient((jnp.asarray(enabled), values)))
        lax.cond(enabled, lambda: jax.debug.callback(write, True, *values), lambda: None)
        return
    ordered = jax.device_count() == 1  # Effects can be ordered on one device only.
    if ordered:
        _prints.ordered_in += [trace for trace in _prints.traces if trace not in _prints.ordered_in]
    jax.debug.callback(write, enabled, *values, ordered=ordered)


def _on_host(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(value)[()] for value in values]
