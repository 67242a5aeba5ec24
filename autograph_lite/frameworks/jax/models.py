"""A callable pytree, such as an Equinox model, is still a pytree once it is converted."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax

from autograph_lite.conversion.entities import ConvertedCallable


class ConvertedPytree(ConvertedCallable):
    __slots__ = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _as_pytree, (ConvertedCallable(self.__wrapped__, self.__call__.__func__),)


def _as_pytree(model: Any) -> ConvertedPytree:
    return ConvertedPytree(model.__wrapped__, model.__call__.__func__)


class _Call:
    """The static part. Two conversions of one method are equal, so that JAX's caches hold."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Call) and self.function.__code__ is other.function.__code__

    def __hash__(self) -> int:
        return id(self.function.__code__)


def converted_copy(instance: Any, convert: Callable[[Any], Any]) -> Any:
    call = type(instance).__call__
    if isinstance(instance, ConvertedCallable) or jax.tree_util.all_leaves([instance]):
        return None
    is_wrapper = hasattr(instance, "__wrapped__") or type(call) is not FunctionType
    return None if is_wrapper else ConvertedPytree(instance, convert(call))


jax.tree_util.register_pytree_node(
    ConvertedPytree,
    lambda model: ([model.__wrapped__], _Call(model.__call__.__func__)),
    lambda call, children: ConvertedPytree(children[0], call.function),
)
