"""The functions that the runtime asks for by their names in NumPy and `math`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from autograph_lite.frameworks.torch import session, types
from autograph_lite.frameworks.torch.nodes import aten


def apply(name: str, *arguments: Any) -> Any:
    if name in _ON_ARRAYS:
        return _ON_ARRAYS[name](*arguments)
    if name in _LOGICAL:
        return types.as_number(getattr(aten, name)(*map(types.tensor_of, arguments)))
    operands, are_numbers = _alike(arguments)
    result = (_ELEMENTWISE.get(name) or getattr(aten, _RENAMED.get(name, name)))(*operands)
    return types.as_number(result) if are_numbers else result


def _alike(values: Any) -> tuple[list[Any], bool]:
    """The values as tensors of one dtype, and whether they all stand for numbers."""
    values = [_asarray(value) if isinstance(value, (list, tuple)) else value for value in values]
    common = functools.reduce(types.promote, map(types.type_of, values))
    tensors = []
    for value in values:
        if not isinstance(value, torch.Tensor):
            value = types.cast(value, common._replace(shape=types.type_of(value).shape))
        tensors.append(value if value.dtype is common.dtype else types.converted(value, common.dtype))
    return tensors, common.weak


def _where(condition: Any, a: Any, b: Any) -> Any:
    condition = types.tensor_of(condition)
    if type(b) is int and types.is_number(a) and a.dtype is torch.int64 and not condition.shape:
        return types.as_number(aten.where.ScalarOther(condition, a, b))  # One operation in place of two.
    operands, are_numbers = _alike((a, b))
    result = aten.where.self(condition, *operands)
    if are_numbers and not result.shape:
        return types.as_number(result)
    _may_be_one_of(result, [a, b])
    return result


def _stack(items: list[Any]) -> Any:
    result = aten.stack.default(_alike(items)[0])
    _may_be_one_of(result, items)  # A list that is indexed by a traced integer gives the item itself.
    return result


def _unstack(array: Any) -> Any:
    """Of a stand-in that requires no gradient, autograd lets a row be written. The session then repairs the graph."""
    trace = session.current()
    return aten.unbind.int(trace.tensor_at(trace.node_of(array)))


def _may_be_one_of(result: Any, values: list[Any]) -> None:
    if tensors := [value for value in values if isinstance(value, torch.Tensor) and not types.is_number(value)]:
        session.current().may_be(result, tensors)


def _copy(value: Any) -> Any:
    result = aten.clone.default(types.tensor_of(value))
    of = types.type_of(value)
    # A truth value is copied in order to stand for True or False.
    return types.as_number(result) if of.weak or (of.kind == "bool" and not of.shape) else result


def _asarray(items: Any) -> Any:
    if not isinstance(items, (list, tuple)):
        return types.tensor_of(items)
    if all(type(item) in (bool, int, float) for item in items):
        return torch.tensor(items, dtype=functools.reduce(types.promote, map(types.type_of, items)).dtype)
    return _stack(list(map(_asarray, items)))


def _reduction(of_all: Any, along: Any) -> Callable[..., Any]:
    def reduce(array: Any, axis: int | None = None) -> Any:
        (tensor,), is_number = _alike([array])
        result = of_all(tensor) if axis is None else along(tensor, axis)
        return types.as_number(result) if is_number else result

    return reduce


def _gamma(x: Any) -> Any:
    is_negative = aten.logical_and(aten.lt(x, 0), aten.eq(aten.remainder(aten.floor(x), 2), 1))
    size = aten.exp(aten.lgamma(x))
    return aten.where(is_negative, aten.neg(size), size)


_LOGICAL = ("logical_and", "logical_or", "logical_not")
_RENAMED = {"multiply": "mul", "greater": "gt", "greater_equal": "ge", "less": "lt", "less_equal": "le"}
_RENAMED |= {"equal": "eq", "not_equal": "ne", "power": "pow", "degrees": "rad2deg", "radians": "deg2rad"}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "cbrt": lambda x: aten.copysign(aten.pow(aten.abs(x), 1 / 3), x),
    "gamma": _gamma,
    "round": lambda x: aten.round(x) if x.dtype.is_floating_point else aten.clone(x),
    "ldexp": lambda x, power: aten.mul(x, aten.exp2(power)),
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "arange": torch.arange,
    "all": _reduction(aten.all.default, aten.all.dim),
    "any": _reduction(aten.any.default, aten.any.dim),
    "argsort": lambda array: aten.sort.stable(array, stable=True)[1],
    "asarray": _asarray,
    "concatenate": lambda parts: aten.cat.default(_alike(parts)[0]),
    "copy": _copy,
    "flip": lambda array, axis: aten.flip.default(types.tensor_of(array), [axis]),
    "frexp": lambda x: tuple(map(types.as_number, (aten.frexp(x)[0], types.converted(aten.frexp(x)[1], torch.int64)))),
    "cumsum": aten.cumsum.default,
    "max": _reduction(aten.max.default, aten.amax.default),
    "min": _reduction(aten.min.default, aten.amin.default),
    "prod": _reduction(aten.prod.default, aten.prod.dim_int),
    "moveaxis": aten.moveaxis,
    "reshape": lambda array, shape: aten.reshape.default(types.tensor_of(array), shape),
    "stack": _stack,
    "sum": lambda array, axis: aten.sum.dim_IntList(array, [axis]),
    "unstack": _unstack,
    "where": _where,
}
