"""`jax.export` cannot hold a callback. A function whose only checks are the runtime's is exported without them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir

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


def unless_exported(test: Callable[[Any], list[Any]], code: Any) -> None:
    _guard.bind(code, test=jax.make_jaxpr(test)(code))


def _run(code: Any, *, test: core.ClosedJaxpr) -> Any:
    return jax.core.eval_jaxpr(test.jaxpr, test.consts, code)


def _lower(context: Any, code: Any, *, test: core.ClosedJaxpr) -> Any:
    if not context.module_context.lowering_parameters.for_export:
        return mlir.lower_fun(_run)(context, code, test=test)
    warnings.warn(_WARNING, stacklevel=1)
    return []


_guard = core.Primitive("guard")
_guard.multiple_results = True
_guard.def_impl(_run)
_guard.def_effectful_abstract_eval(lambda code, *, test: ([], {GuardEffect()}))
mlir.register_lowering(_guard, _lower)
mlir.lowerable_effects.add_type(GuardEffect)  # Deserialising looks it up here.
