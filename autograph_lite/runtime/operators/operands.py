"""The stand-ins through which converted code reaches `arithmetic`.

``a + b * c`` is converted to ``result(operand(a) + operand(b) * c)``. While nothing traces, both functions give
back their argument, and the operators are Python's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import array_writes, layouts, merged_containers
from autograph_lite.runtime.operators.arithmetic import binary, unary
from autograph_lite.runtime.operators.indexing.arrays import ArrayItems
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.integers import Overflows
from autograph_lite.runtime.operators.operations import IN_PLACE, MODULAR, OPERATIONS, UNARY
from autograph_lite.runtime.staging import journal
from autograph_lite.runtime.values import promotion
from autograph_lite.runtime.values.aliases import has_axes, is_numpy
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.stand_ins import is_stand_in

_DONE = object()  # In place of the result of an update that has stored it already.


class _Operand:
    """The left operand of some arithmetic, and then each of its results in turn."""

    __slots__ = ("by_candidates", "is_item", "is_negated", "overflows", "value")

    def __init__(self, value: Any, overflows: Overflows | None = None) -> None:
        self.value, self.is_negated, self.is_item = value, False, False
        self.by_candidates: Callable[[Callable[[Any], Any]], None] | None = None  # See `updates.py`.
        self.overflows = overflows  # Those of the operations so far, which have not been checked yet.


def operand(value: object) -> Any:
    return _Operand(value) if tracing() else value


def result(value: object) -> Any:
    if type(value) is not _Operand:
        return value
    if value.overflows:
        value.overflows.check()
    return value.value


def update(value: Any, symbol: str, other: object, is_item: bool = False) -> Any:
    """What ``value <symbol>= other`` assigns. An array's item is then assigned, and so need not be changed in place."""
    if not tracing():
        return IN_PLACE[symbol](value, other)
    if state.numpy and layouts.is_boxed_number(value) and (tracer_backend(value) or tracer_backend(other)):
        if not is_item and array_writes.count_holders(value) > 1:
            cause = "An array of no axes that has other holders is changed in place"
            raise refusal(cause, f"Write `x[...] {symbol}= v`, or `x = x {symbol} v` to leave it as it is.")
    # With the option, an array's new contents are computed apart, since NumPy's dtypes decide them. A scalar is new.
    new = binary(value, symbol, other, in_place=not (state.numpy and tracer_backend(value)))
    if state.numpy and new is not value and has_axes(value) and (backend := _staging(new)):
        return _update_as_numpy(backend, value, symbol, new, is_item)
    if new is not value and is_numpy(value) and has_axes(value) and _staging(new):
        journal.chose("NumPy would change this array in place, and with the option numpy=True so does the graph")
    if new is not value and _is_numpys_update(value, other, new):
        held = [value]  # It may be an item or an attribute, whose holders the write updates.
        array_writes.write(value, described(new, Facts(is_numpy=True)), holding=held)
        return held[0]
    if state.merged:
        merged_containers.verify(value)
    return new


def _staging(value: Any) -> Backend | None:
    return value.staged_backend if is_stand_in(value) else tracer_backend(value)


def _update_as_numpy(backend: Backend, array: Any, symbol: str, new: Any, is_item: bool) -> Any:
    if is_stand_in(new):
        promotion.check_cast(new, promotion.dtype_of_array(array), OPERATIONS[symbol].name)
        if not is_item:
            held = [array]
            items(array)[...] = new
            return held[0]
        return new
    if not backend.same_shape(backend.type_of(new).shape, backend.type_of(array).shape):
        raise ValueError(f"non-broadcastable output operand with shape {array.shape} doesn't match {new.shape}")
    new = promotion.for_store(backend, new, promotion.dtype_of_array(array), OPERATIONS[symbol].name)
    if is_item:
        return new
    if not backend.is_immutable(array) and not is_numpy(array):
        return backend.set_item(array, ..., new)
    held = [array]
    array_writes.write(array, new, holding=held)
    return held[0]


def _is_numpys_update(array: Any, other: object, new: Any) -> bool:
    """Whether NumPy would have made this update in place, since neither operand is the framework's own."""
    if not (facts_of(array).is_numpy and (backend := tracer_backend(new)) and backend.immutable_arrays):
        return False
    known = facts_of(other)
    is_numpys = not backend.is_array(other) or known.is_python or known.is_numpy or bool(known.span and known.range)
    return is_numpys and new.shape == array.shape


def _pass_on(left: _Operand, symbol: str, right: _Operand, overflows: Overflows) -> None:
    """An integer that may have wrapped still has the right low bits, so it is checked only once the others matter."""
    mask = right.value if type(right.value) is int else -1
    if (symbol == "&" and mask >= 0) or (symbol == "%" and mask > 0 and not mask & (mask - 1)):
        return
    are_integers = all(facts_of(side.value).span for side in (left, right))
    for side in left, right:
        if side.overflows and are_integers and symbol in MODULAR and not (symbol == "<<" and side is right):
            overflows.extend(side.overflows)
        else:
            result(side)


def _binary_method(symbol: str) -> Callable[[_Operand, Any], _Operand]:
    def method(self: _Operand, other: object) -> _Operand:
        other = other if type(other) is _Operand else _Operand(other)
        overflows = Overflows()
        if self.overflows or other.overflows:
            _pass_on(self, symbol, other, overflows)
        return _Operand(
            binary(self.value, symbol, other.value, is_negated=other.is_negated, overflows=overflows), overflows
        )

    return method


def _unary_method(symbol: str) -> Callable[[_Operand], _Operand]:
    def method(self: _Operand) -> _Operand:
        new = _Operand(unary(symbol, result(self)))
        new.is_negated = symbol == "-"
        return new

    return method


def _update_method(symbol: str) -> Callable[[_Operand, Any], Any]:
    def method(self: _Operand, other: object) -> Any:
        if self.by_candidates is None:
            return update(self.value, symbol, other, self.is_item)
        self.by_candidates(lambda old: update(old, symbol, other))
        return _DONE

    return method


for _symbol, _operation in OPERATIONS.items():
    setattr(_Operand, f"__{_operation.name}__", _binary_method(_symbol))
    setattr(_Operand, f"__i{_operation.name}__", _update_method(_symbol))
for _symbol in "-+~":
    setattr(_Operand, f"__{UNARY[_symbol].__name__}__", _unary_method(_symbol))


def updating(owner: object) -> Any:
    """What stands for `owner` in ``owner[i] += v`` and ``owner.name += v``."""
    return _Updating(owner) if tracing() else owner


class _Updating:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> _Operand:
        owner = object.__getattribute__(self, "owner")
        return _operand_for(getattr(owner, name), owner, name)

    def __setattr__(self, name: str, value: object) -> None:
        if value is not _DONE:
            setattr(object.__getattribute__(self, "owner"), name, value)

    def __getitem__(self, index: object) -> _Operand:
        owner = object.__getattribute__(self, "owner")
        return _operand_for(owner[index], owner, index)

    def __setitem__(self, index: object, value: object) -> None:
        if value is not _DONE:
            object.__getattribute__(self, "owner")[index] = value


def _operand_for(value: object, owner: object, key: object) -> _Operand:
    operand = _Operand(value)
    operand.is_item = type(owner) is ArrayItems or (is_stand_in(owner) and has_axes(owner))
    if (backend := tracer_backend(value)) and not backend.immutable_arrays and not facts_of(value).is_python:
        if way := getattr(type(owner), "by_candidates", None):
            operand.by_candidates = way(owner, key)
    return operand
