"""Flax NNX. Its objects are changed in place, but only by the trace that made them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

import jax

from autograph_lite.frameworks.libraries import Library, Store

_VALUE = "_raw_value"


def _nnx() -> Any:
    return sys.modules["flax.nnx"]


class _Value(Store):
    remedy = "Give the variable a value of the same structure on every path."

    def read(self) -> dict[Any, Any]:
        return {_VALUE: object.__getattribute__(self.subject, _VALUE)}

    def put(self, key: Any, value: Any) -> None:
        object.__setattr__(self.subject, _VALUE, value)


class Nnx(Library):
    module = "flax.nnx"
    packages = ("flax.nnx.",)

    def applies(self) -> bool:
        return hasattr(_nnx().Variable, _VALUE)

    def stores(self, value: Any) -> list[Store]:
        return [_Value(value)] if issubclass(type(value), _nnx().Variable) else []

    def watched_attributes(self, value: Any) -> Callable[[str], bool] | None:
        if type(value) is _nnx().tracers.TraceState:
            return "_jax_trace".__ne__
        return _VALUE.__ne__ if issubclass(type(value), _nnx().Variable) else None

    def is_static(self, value: Any, name: str) -> bool:
        return isinstance(value, _nnx().Pytree) and value._pytree__is_pytree and not value._pytree__nodes.get(name)

    def move(self, value: Any, source: Hashable, target: Hashable) -> None:
        if type(value) is _nnx().tracers.TraceState and value._jax_trace == source:
            value._jax_trace = target

    def is_opaque(self, value: Any) -> bool:
        """Flax takes a tracer that `__init__` assigns for a static attribute, which a rebuilt copy would keep."""
        attributes = vars(value).items() if isinstance(value, _nnx().Pytree) else ()
        return any(isinstance(part, jax.core.Tracer) and self.is_static(value, name) for name, part in attributes)

    def items(self, value: Any) -> list[Any] | dict[Any, Any] | None:
        if isinstance(value, _nnx().Dict):
            return dict(value.items())
        return list(value) if isinstance(value, _nnx().List) else None

    def defines(self, function: Any) -> bool:
        if type(function) is MethodType:
            function = function.__func__
        elif type(function) is not FunctionType and not isinstance(function, type):
            function = type(function).__call__
        module = (
            function.__globals__.get("__name__")
            if type(function) is FunctionType
            else getattr(function, "__module__", "")
        )
        return str(module).startswith("flax.nnx.") and not str(module).endswith((".summary", ".visualization"))
