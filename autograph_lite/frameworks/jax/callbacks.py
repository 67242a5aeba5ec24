"""Checks and prints, which call back into Python while the graph runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_lite.frameworks.backend import Check, Guard
from autograph_lite.frameworks.jax import guards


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

    def test(code: Any) -> list[Any]:
        lax.cond(code != 0, lambda: jax.debug.callback(fail, code, values), lambda: None)
        return []

    if all(type(check) is Guard for check in checks):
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
    lane = jnp.argmax(code != 0) if batched[0] else 0
    chosen = jax.tree.map(lambda value, has_lanes: value[lane] if has_lanes else value, [code, values], batched)
    results = _first_failure(*chosen)
    return results, jax.tree.map(lambda _: False, results)


_first_failure = jax.custom_batching.custom_vmap(lambda code, values: (code, values))
_first_failure.def_vmap(_first_failing_lane)


def print_(enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
    def write(enabled: Any, *values: Any) -> None:
        if enabled:
            print(show(_on_host(values)), end="", file=file, flush=True)

    # Effects can be ordered on one device only.
    callback = functools.partial(jax.debug.callback, ordered=jax.device_count() == 1)
    callback(write, enabled, *values)


def _on_host(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(value)[()] for value in values]
