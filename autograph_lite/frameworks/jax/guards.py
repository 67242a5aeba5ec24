"""The primitive of a check. How it fails is settled when it is lowered, since only then are the devices known.

`jax.export` cannot hold a callback. A function whose only checks are the runtime's guards is exported without them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.extend import core
from jax.interpreters import mlir

from autograph_lite.frameworks.jax import devices, jaxprs, pallas, private

_WARNING = (
    "jax.export cannot hold a check, so this function will not notice a Python integer that outgrows the graph's, or "
    "a bad index into a NumPy array. Convert it with checks=False to accept that."
)
_CallbackEffect: Any = type(*jax.make_jaxpr(lambda: jax.debug.callback(print))().effects)


class GuardEffect(_CallbackEffect):
    """Allowed wherever a callback is. Unlike that it can be serialised, by this class's name."""

    def __eq__(self, other: object) -> bool:
        return type(other) is GuardEffect

    def __hash__(self) -> int:
        return hash(GuardEffect)


def fail_unless_zero(fail: Callable[..., None], code: Any, values: list[Any], *, is_guard: bool) -> None:
    """``if code: fail(code, *values)``, where `fail` emits a callback that raises."""

    def test(code: Any, *values: Any) -> None:
        lax.cond(code.astype(bool), lambda: fail(code, *values), lambda: None)

    if private.is_in_kernel():
        return pallas.if_interpreted(test, [code, *values], is_needed=not is_guard)
    graph = jax.make_jaxpr(test)(code, *values)
    _guard.bind(code, *values, test=graph, fail=fail, is_guard=is_guard, is_parted=False)


def _run(*operands: Any, test: core.ClosedJaxpr, **_: Any) -> Any:
    return jaxprs.run(test, operands)


def _abstract_eval(*operands: Any, test: core.ClosedJaxpr, is_guard: bool, **_: Any) -> Any:
    return [], {GuardEffect()} if is_guard else test.effects


def _lower(context: Any, *operands: Any, test: Any, fail: Any, is_guard: bool, is_parted: bool) -> Any:
    if is_guard and context.module_context.lowering_parameters.for_export:
        warnings.warn(_WARNING, stacklevel=1)
        return []
    if is_parted or (count := private.devices_lowered_for(context)) == 1:
        return mlir.lower_fun(_run)(context, *operands, test=test)

    def together(code: Any, *values: Any) -> list[Any]:
        devices.fail_together(fail, code, list(values), count)
        return []

    return mlir.lower_fun(together)(context, *operands)


_guard = core.Primitive("guard")
_guard.multiple_results = True
_guard.def_impl(_run)
_guard.def_effectful_abstract_eval(_abstract_eval)
mlir.register_lowering(_guard, _lower, cacheable=False)
mlir.lowerable_effects.add_type(GuardEffect)  # Deserialising looks it up here.
private.before_lowering_shard_map(lambda body, has_types: devices.with_parted_marked(body, _guard, has_types))
