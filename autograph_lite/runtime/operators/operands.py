"""The stand-ins through which converted code reaches `arithmetic`.

``a + b * c`` is converted to ``result(operand(a) + operand(b) * c)``. While nothing traces, both functions give
back their argument, and the operators are Python's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.operators.arithmetic import IN_PLACE, OPERATIONS, UNARY, binary, unary


class _Operand:
    """The left operand of some arithmetic, and then each of its results in turn."""

    __slots__ = ("is_negated", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.is_negated = value, False


def operand(value: Any) -> Any:
    return _Operand(value) if tracing() else value


def result(value: Any) -> Any:
    return value.value if type(value) is _Operand else value


def update(value: Any, symbol: str, other: Any) -> Any:
    """What ``value <symbol>= other`` assigns."""
    if not tracing():
        return IN_PLACE[symbol](value, other)
    new = binary(value, symbol, other, in_place=True)
    if state.merged:
        merged_containers.verify(value)
    return new


def _binary_method(symbol: str) -> Callable[[_Operand, Any], _Operand]:
    def method(self: _Operand, other: Any) -> _Operand:
        is_negated = type(other) is _Operand and other.is_negated
        return _Operand(binary(self.value, symbol, result(other), is_negated=is_negated))

    return method


def _unary_method(symbol: str) -> Callable[[_Operand], _Operand]:
    def method(self: _Operand) -> _Operand:
        new = _Operand(unary(symbol, self.value))
        new.is_negated = symbol == "-"
        return new

    return method


def _update_method(symbol: str) -> Callable[[_Operand, Any], Any]:
    return lambda self, other: update(self.value, symbol, other)


for _symbol, _operation in OPERATIONS.items():
    setattr(_Operand, f"__{_operation.name}__", _binary_method(_symbol))
    setattr(_Operand, f"__i{_operation.name}__", _update_method(_symbol))
for _symbol in "-+~":
    setattr(_Operand, f"__{UNARY[_symbol].__name__}__", _unary_method(_symbol))


def updating(owner: Any) -> Any:
    """What stands for `owner` in ``owner[i] += v`` and ``owner.name += v``."""
    return _Updating(owner) if tracing() else owner


class _Updating:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> _Operand:
        return _Operand(getattr(object.__getattribute__(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "owner"), name, value)

    def __getitem__(self, index: Any) -> _Operand:
        return _Operand(object.__getattribute__(self, "owner")[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        object.__getattribute__(self, "owner")[index] = value
