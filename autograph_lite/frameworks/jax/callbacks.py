"""Checks and prints, which call back into Python while the graph runs."""

from __future__ import annotations

import contextlib
import functools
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
from autograph_lite.frameworks.jax import devices, guards, pallas, private
from autograph_lite.frameworks.jax.pallas import Primitive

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

    def fail(code: Any, *values: Any) -> None:
        if int(code):
            index, error = errors[int(code)]
            private.note_failed_call()
            raise error(_on_host(shown.unflatten(values)[index]))

    values, shown = jax.tree.flatten([check.values for check in checks])
    code, *values = _first_failure(code, values)
    are_guards = all(type(check) is Guard for check in checks)
    ordered = not are_guards and core.get_opaque_trace_state() in _prints.ordered_in
    call = functools.partial(jax.debug.callback, fail, ordered=ordered)
    guards.fail_unless_zero(call, code, values, is_guard=are_guards)
    return code.astype(int)


def _first_failure(code: Any, values: list[Any]) -> list[Any]:
    """The code and the values of one lane that has failed. `vmap` would unroll a callback into one for each lane."""
    return list(_in_any_lane.bind(jnp.asarray(code), *lax.stop_gradient(values)))


def _first_failing_lane(operands: Sequence[Any], dims: Sequence[int | None]) -> Any:
    code, *values = (jnp.moveaxis(each, dim, 0) if dim else each for each, dim in zip(operands, dims, strict=True))
    shared = [None] * len(dims)
    if not any(dim is not None for dim in dims[1:]):  # Any failure will do, and this reduction is far cheaper.
        return _in_any_lane.bind(jnp.any(code) if code.dtype == bool else jnp.max(code, initial=0), *values), shared
    lane = jnp.argmax(devices.replicated(code).astype(bool)) if dims[0] is not None and code.size else 0

    def chosen(value: Any, dim: int | None) -> Any:
        if dim is None:
            return value
        return devices.replicated(value)[lane] if value.size else jnp.zeros(value.shape[1:], value.dtype)

    return _in_any_lane.bind(*map(chosen, (code, *values), dims)), shared


def in_any_lane(code: Any) -> Any:
    """One code for all the lanes of a `vmap`, as `check` returns."""
    return _first_failure(code, [])[0]


_in_any_lane = Primitive("in_any_lane")
_in_any_lane.multiple_results = True
_in_any_lane.def_impl(lambda *operands: operands)
_in_any_lane.def_abstract_eval(lambda *operands: operands)
batching.primitive_batchers[_in_any_lane] = _first_failing_lane
mlir.register_lowering(_in_any_lane, lambda context, *operands: operands)


def print_(enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
    def write(enabled: Any, *values: Any) -> None:
        if enabled:
            print(show(_on_host(values)), end="", file=file, flush=True)

    if private.is_in_kernel():
        pallas.if_interpreted(functools.partial(jax.debug.callback, write), [enabled, *values], is_needed=False)
        return
    if isinstance(file, RareFile):
        enabled, *values = _first_failure(enabled, values)
        lax.cond(enabled, lambda: jax.debug.callback(write, True, *values), lambda: None)
        return
    ordered = jax.device_count() == 1  # Effects can be ordered on one device only.
    if ordered:
        _prints.ordered_in += [trace for trace in _prints.traces if trace not in _prints.ordered_in]
    if jax.sharding.get_abstract_mesh().explicit_axes:
        enabled, values = _gathered(lax.stop_gradient((enabled, values)))
    jax.debug.callback(write, enabled, *values, ordered=ordered)


# `vmap` slices out each lane for a callback, which it cannot do along an axis that is explicitly sharded.
_gathered = jax.custom_batching.custom_vmap(lambda values: values)
_gathered.def_vmap(lambda size, batched, values: (_gathered(jax.tree.map(devices.replicated, values)), batched[0]))


def _on_host(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(value)[()] for value in values]
