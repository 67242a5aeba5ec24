"""NumPy's dtypes for traced operands. Each is cast beforehand, so the framework's own rules have nothing to decide."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.facts import facts_of, python_kind

UFUNCS = {
    **{"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "remainder"},
    **{"**": "power", "@": "matmul", "&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor"},
    **{"<<": "left_shift", ">>": "right_shift", "==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal"},
    **{">": "greater", ">=": "greater_equal"},
}
# NumPy takes a float to a narrow integer through a wider one, and so wraps it. A framework may saturate.
_THROUGH = {**dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32"), "uint32": "int64"}


def numpy() -> Any:
    """Whoever has called one of its functions has imported it, as has each framework that can stand in for it."""
    return sys.modules["numpy"]


def acts_as_numpy(array: object) -> bool:
    """Whether the program takes this for a NumPy array, which it changes in place and may not index out of range."""
    return facts_of(array).is_numpy or bool(state.numpy and array_backend(array) and aliases.has_axes(array))


def dtype_of_array(array: Any) -> Any:
    """NumPy's dtype for that of any framework."""
    own = array.dtype
    return own if isinstance(own, numpy().dtype) else numpy().dtype(str(getattr(own, "name", own)).rpartition(".")[2])


def dtype_of(value: Any) -> Any:
    """Its dtype, or the type of a Python number, which gives way to any array's."""
    kind = python_kind(value)
    return dtype_of_array(value) if kind is None else numpy().dtype(bool) if kind is bool else kind


def as_dtype(backend: Backend, value: Any, dtype: Any) -> Any:
    """An array of this dtype, or of the nearest that the framework allows."""
    if not backend.is_traced(value):
        return numpy().asarray(without_subclass(value), dtype)[()]
    now, to = backend.type_of(value), backend.type_of(example := numpy().zeros((), dtype))
    if now.kind == "float" and to.kind == "int" and example.dtype.name in _THROUGH:
        value = as_dtype(backend, value, _THROUGH[example.dtype.name])
    return value if (now.dtype, now.weak) == (to.dtype, False) else backend.cast(value, now._replace(**_width(to)))


def without_subclass(value: Any) -> Any:
    """A graph would drop a mask, or take the product of matrices element by element."""
    if aliases.is_numpy(value) and type(value).__mul__ is not numpy().ndarray.__mul__:
        cause = f"A `{type(value).__name__}`, which has arithmetic of its own, meets a traced value"
        raise refusal(cause, "Use a plain array.")
    return value


def _width(of: Any) -> dict[str, Any]:
    return {"kind": of.kind, "dtype": of.dtype, "weak": False}


def for_ufunc(
    backend: Backend, ufunc: Any, operands: Sequence[Any], dtype: Any = None, *, keeps_numbers: bool = False
) -> list[Any]:
    """The operands in the dtypes that NumPy would compute in. It raises its own error for those that it cannot."""
    given = (*map(dtype_of, operands), *[None] * ufunc.nout)
    signature = {} if dtype is None else {"signature": (None,) * ufunc.nin + (numpy().dtype(dtype),) * ufunc.nout}
    resolved = ufunc.resolve_dtypes(given, **signature)
    if ufunc.signature is None and all(type(size) is int for each in operands for size in _shape(each)):
        numpy().broadcast_shapes(*map(_shape, operands))
    # A Python number stays weak, which keeps its facts, and spares an integer exponent a general power.
    return [
        value if isinstance(own, type) and keeps_numbers else as_dtype(backend, value, to)
        for value, own, to in zip(operands, given, resolved, strict=False)
    ]


def _shape(value: object) -> tuple[Any, ...]:
    return tuple(getattr(value, "shape", ()))


def for_operator(backend: Backend, left: Any, symbol: str, right: Any) -> list[Any]:
    """The same for an operator. Between Python's own numbers NumPy has no say."""
    if python_kind(left) and python_kind(right):
        return [left, right]
    if not all(hasattr(each, "dtype") or python_kind(each) for each in (left, right)):
        return [left, right]
    operands = for_ufunc(backend, getattr(numpy(), UFUNCS[symbol]), [left, right], keeps_numbers=True)
    if not backend.dynamic_shapes:  # The other frameworks' operators do not take NumPy's values as they are.
        return operands
    is_numpys = [isinstance(each, (numpy().ndarray, numpy().generic)) for each in operands]
    return [_as_frameworks(backend, each) if flag else each for each, flag in zip(operands, is_numpys, strict=True)]


def _as_frameworks(backend: Backend, value: Any) -> Any:
    return backend.cast(array := numpy().asarray(value), backend.type_of(array)._replace(weak=False))


def for_store(backend: Backend, value: Any, dtype: Any, name: str) -> Any:
    """The result of an operation in place, which NumPy refuses to make a lesser kind of number."""
    check_cast(value, dtype, name)
    return as_dtype(backend, value, dtype)


def check_cast(value: Any, dtype: Any, name: str, casting: str = "same_kind") -> None:
    if not numpy().can_cast(own := dtype_of_array(value), dtype, casting):
        raise TypeError(f"Cannot cast the output of {name} from {own} to {dtype} with casting rule '{casting}'")
