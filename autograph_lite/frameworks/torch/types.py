"""PyTorch's types. A Python number that a graph must hold is a marked tensor, as wide as Python's own."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import torch

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.torch import private, session
from autograph_lite.frameworks.torch.nodes import SYMBOLS, aten

_MARK = "_autograph_lite_number"  # Its value is the symbolic integer that the tensor was made from, or True.
_VARYING = "_autograph_lite_varying"
CPU = torch.device("cpu")
KINDS = ("bool", "int", "float", "complex")  # Each can hold the ones before it.
WIDEST = dict(zip(KINDS, (torch.bool, torch.int64, torch.float64, torch.complex128), strict=True))
_PYTHON_TYPES = {
    "bool": (bool, torch.SymBool),
    "int": (int, torch.SymInt),
    "float": (float, torch.SymFloat),
    "complex": (complex,),
}
SCALARS = (int, float, complex, *SYMBOLS)


class _DataDependent(torch.SymInt):
    """Such a size in a type. Comparing two types must not ask for its value, nor add to the graph."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, torch.SymInt) and bool(private.expression_of(self) == private.expression_of(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(private.expression_of(self))


class _AtLeast(NamedTuple):
    """In a type, a size that differs between paths and is never zero. Much of PyTorch asks about 0 and 1."""

    size: int

    def __repr__(self) -> str:
        return "None"


def least(size: Any) -> int:
    if size is None or type(size) is _AtLeast:
        return size.size if size else 0
    return min(size if type(size) is int else private.lower_bound(size), 2)


def _is_unknown(size: Any) -> bool:
    return size is None or type(size) is _AtLeast


def _is_lost(size: Any) -> bool:
    """Whether only the graph can tell this size, and nothing here can name it."""
    if type(size) is not _DataDependent:
        return _is_unknown(size)
    return not session.current().inner_sizes.isdisjoint(private.data_dependent_symbols(size))


def varying_axes(tensor: Any) -> dict[int, int]:
    """The axes that had no size in the type that `tensor` was cast to, each with the least that it can have."""
    return dict(getattr(tensor, "__dict__", {}).get(_VARYING, ()))


def with_new_sizes(of: ArrayType) -> ArrayType:
    return of._replace(shape=tuple(private.new_size(least(size)) if _is_lost(size) else size for size in of.shape))


def lost_axes(of: ArrayType) -> list[int]:
    return [axis for axis, size in enumerate(of.shape) if _is_lost(size)]


def same_shape(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Two sizes that are known while tracing differ, so that a short loop is unrolled before they become unknown."""
    return len(first) == len(second) and all(
        any(_is_unknown(size) or type(size) is _DataDependent for size in pair) or _is_same(*pair)
        for pair in zip(first, second, strict=True)
    )


def _is_same(first: Any, second: Any) -> bool:
    if _is_unknown(first) or _is_unknown(second):
        return type(first) is type(second) and first == second
    return bool(second == first if type(second) is _DataDependent else first == second)


def common_shape(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a if _is_same(a, b) else _either(a, b) for a, b in zip(first, second, strict=True))


def _either(first: Any, second: Any) -> _AtLeast | None:
    return _AtLeast(size) if (size := min(least(first), least(second))) else None


def is_number(value: Any) -> bool:
    """Whether `value` is a tensor that stands for a Python number."""
    return isinstance(value, torch.Tensor) and _MARK in value.__dict__


def as_number(tensor: Any) -> Any:
    tensor.__dict__[_MARK] = True
    return tensor


def marked_like(results: list[Any], like: list[Any]) -> list[Any]:
    """`results`, with numbers just where `like` has them."""
    for result, example in zip(results, like, strict=True):
        result.__dict__.pop(_MARK, None)
        if is_number(example):
            as_number(result)
    return results


def symbol_of(tensor: Any) -> Any:
    """The value of a tensor of one element, as a symbolic number."""
    if isinstance(symbol := tensor.__dict__.get(_MARK), torch.SymInt):
        return symbol
    trace = session.current()
    return aten.item.default(trace.tensor_at(trace.node_of(tensor)))


def kind_of(dtype: Any) -> str:
    if dtype is torch.bool:
        return "bool"
    return "complex" if dtype.is_complex else "float" if dtype.is_floating_point else "int"


def _plain(value: Any) -> Any:
    """PyTorch treats a NumPy scalar as the Python number."""
    is_numpys = isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    return value.item() if is_numpys else value


def type_of(value: Any) -> ArrayType:
    if isinstance(value, torch.Tensor):
        dtype, shape, device = private.attributes_of(value)
        shape = tuple(_DataDependent(size.node) if private.is_data_dependent(size) else size for size in shape)
        return ArrayType(kind_of(dtype), dtype, shape, is_number(value), device)
    value = _plain(value)
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(value)
    for kind, classes in _PYTHON_TYPES.items():
        if isinstance(value, classes):
            return ArrayType(kind, WIDEST[kind], (), True, CPU)
    dtype = getattr(torch, value.dtype.name)
    return ArrayType(kind_of(dtype), dtype, value.shape, False, CPU)


@functools.cache
def _promoted(first: Any, second: Any) -> Any:
    with private.untraced():
        return torch.promote_types(first, second)


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    device = second.extra if first.extra == CPU else first.extra
    if first.weak == second.weak:
        dtype = _promoted(first.dtype, second.dtype)
    else:
        number, tensor = (first, second) if first.weak else (second, first)
        fits = KINDS.index(number.kind) <= KINDS.index(tensor.kind)
        dtype = tensor.dtype if fits else _promoted(tensor.dtype, default_dtype(number.kind))
    shape = common_shape(first.shape, second.shape) if len(first.shape) == len(second.shape) else first.shape
    return ArrayType(kind_of(dtype), dtype, shape, first.weak and second.weak, device)


def default_dtype(kind: str) -> Any:
    """The dtype that PyTorch gives to a Python number."""
    real = torch.get_default_dtype()
    return {"float": real, "complex": _promoted(real, torch.complex64)}.get(kind, WIDEST[kind])


def _sizes(shape: tuple[Any, ...]) -> list[Any]:
    return [torch.SymInt(size.node) if type(size) is _DataDependent else size for size in shape]


def example(of: ArrayType) -> Any:
    """A tensor of this type that is no part of the graph yet."""
    with private.untraced():
        tensor = torch.empty(_sizes(of.shape), dtype=of.dtype, device=of.extra)
    return as_number(tensor) if of.weak else tensor


def made(of: ArrayType, operator: Any, *arguments: Any, **keywords: Any) -> Any:
    """The result, of a known type, of an operator. This takes a fraction of the time of tracing a call."""
    trace = session.current()
    operands = tuple(trace.node_of(a) if isinstance(a, (torch.Tensor, *SYMBOLS)) else a for a in arguments)
    return private.bind(trace.tracer, example(of), private.add_call(trace.tracer, operator, operands, keywords))


def copy(tensor: Any) -> Any:
    return made(type_of(tensor)._replace(weak=False), aten.clone.default, tensor, memory_format=torch.contiguous_format)


def converted(tensor: Any, dtype: Any, device: Any = None) -> Any:
    """A copy with this dtype."""
    place = {} if device in (None, tensor.device) else {"device": device}
    of = ArrayType(kind_of(dtype), dtype, tuple(tensor.shape), False, place.get("device", tensor.device))
    return made(of, aten._to_copy.default, tensor, dtype=dtype, memory_format=torch.contiguous_format, **place)


def tensor_of(value: Any) -> Any:
    return value if isinstance(value, torch.Tensor) else cast(value, type_of(value))


def cast(value: Any, to: ArrayType) -> Any:
    value, now = _plain(value), type_of(value)
    varying = lost_axes(to)
    if isinstance(value, SCALARS):
        result = made(to._replace(shape=()), aten.scalar_tensor.default, value, dtype=to.dtype, device=to.extra)
    elif not isinstance(value, torch.Tensor):
        result = torch.tensor(value.copy(), dtype=to.dtype, device=to.extra)
    elif not varying and (now.dtype, now.weak, now.extra, len(now.shape)) == (
        to.dtype,
        to.weak,
        to.extra,
        len(to.shape),
    ):
        return value
    else:
        result = converted(value, to.dtype, to.extra)
    if len(now.shape) != len(to.shape):
        shape = [1 if axis in varying else size for axis, size in enumerate(_sizes(to.shape))]  # One broadcasts to any.
        result = copy(aten.expand.default(result, shape))
    if varying:
        result.__dict__[_VARYING] = {axis: least(to.shape[axis]) for axis in varying}
    if to.weak:
        result.__dict__[_MARK] = value if isinstance(value, torch.SymInt) and to.kind == "int" else True
    elif isinstance(value, torch.Tensor) and not now.weak:
        session.current().may_be(result, [value])
    return result
