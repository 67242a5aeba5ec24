"""Keeping a tensor that stands for a Python number to that number's meaning.

``i += 1`` rebinds, arithmetic on numbers alone gives a number, a number takes the dtype of the tensor that it meets,
and an integer can be a size.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from autograph_lite.frameworks.torch import export_repairs, private, types
from autograph_lite.frameworks.torch.nodes import aten
from autograph_lite.frameworks.torch.types import is_number

# The names under which Python's operators reach a `TorchFunctionMode`: plain, in place, and reflected.
_SPELLINGS: dict[Any, tuple[str, str, str]] = {
    operator.add: ("add", "add_", ""),
    operator.sub: ("sub", "sub_", "__rsub__"),
    operator.mul: ("mul", "mul_", ""),
    operator.truediv: ("div", "div_", "__rdiv__"),
    operator.floordiv: ("__floordiv__", "floor_divide_", "__rfloordiv__"),
    operator.mod: ("remainder", "remainder_", "__rmod__"),
    operator.pow: ("pow", "pow_", "__rpow__"),
    operator.and_: ("__and__", "__iand__", "bitwise_and"),
    operator.or_: ("__or__", "__ior__", "bitwise_or"),
    operator.xor: ("__xor__", "__ixor__", "bitwise_xor"),
    operator.lshift: ("__lshift__", "__ilshift__", "__rlshift__"),
    operator.rshift: ("__rshift__", "__irshift__", "__rrshift__"),
}
_PLAIN = {names[0]: function for function, names in _SPELLINGS.items()}
_PLAIN |= {"neg": operator.neg, "positive": operator.pos, "abs": operator.abs, "__invert__": operator.invert}
_PLAIN |= {"__eq__": operator.eq, **{name: getattr(operator, name) for name in "eq ne lt le gt ge".split()}}
_IN_PLACE = {names[1]: function for function, names in _SPELLINGS.items()}
_REFLECTED = {names[2]: function for function, names in _SPELLINGS.items() if names[2]}
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_KEEP_BOOLS = (operator.and_, operator.or_, operator.xor, *_COMPARISONS)

_MAKE_TENSORS = frozenset({"tensor", "as_tensor", "asarray", "scalar_tensor"})
_START_WITH_A_SIZE = frozenset("arange empty eye full linspace ones rand randint randn randperm zeros".split())
_TAKE_TENSORS = frozenset("cat clamp clamp_ clip concatenate maximum minimum stack where".split())


class Numbers(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0]
        if arguments and (name in _IN_PLACE or name == "__setitem__" or (name[-1:] == "_" and name[-2:] != "__")):
            with private.ignoring_new_symbols(arguments[0]):
                return self._dispatch(function, arguments, keywords or {})
        return self._dispatch(function, arguments, keywords or {})

    def _dispatch(self, function: Any, arguments: Any, keywords: Any) -> Any:
        asked = function
        function, arguments, keywords = export_repairs.repaired(function, arguments, keywords)
        if function is not asked:
            return function(*arguments)
        if private.is_operator(function) or not any(map(is_number, _leaves([*arguments, *keywords.values()]))):
            return function(*arguments, **keywords)
        name = getattr(function, "__name__", "")
        if name in _IN_PLACE and is_number(arguments[0]):
            return _operate(_IN_PLACE[name], arguments)
        if name in _PLAIN and not keywords:
            return _operate(_PLAIN[name], arguments)
        if name in _REFLECTED:
            return _operate(_REFLECTED[name], arguments[::-1])
        if name in _MAKE_TENSORS:
            return _tensor(*arguments, **keywords)
        if name.startswith("__") or name in _IN_PLACE or _is_method_of_number(function, name, arguments):
            return function(*arguments, **keywords)
        return _call(function, name, arguments, keywords)


def _is_method_of_number(function: Any, name: str, arguments: Sequence[Any]) -> bool:
    return bool(arguments) and is_number(arguments[0]) and getattr(torch.Tensor, name, None) is function


def _leaves(values: Sequence[Any]) -> list[Any]:
    return [leaf for value in values for leaf in (_leaves(value) if type(value) in (list, tuple) else [value])]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(change, part) for part in value)
    return change(value) if is_number(value) else value


def _with_dtype(value: Any, dtype: Any) -> Any:
    return types.converted(value, dtype) if is_number(value) and value.dtype is not dtype else value


def _operate(function: Any, operands: Sequence[Any]) -> Any:
    if not all(isinstance(value, (torch.Tensor, *types.SCALARS)) or hasattr(value, "dtype") for value in operands):
        return NotImplemented
    operand_types = list(map(types.type_of, operands))
    common = functools.reduce(types.promote, operand_types)
    if not common.weak:
        # PyTorch already gives a scalar tensor the dtype of one with axes, unless its kind (int, float) is wider.
        yields = any(of.shape and of.dtype is common.dtype for of in operand_types) and common.kind != "bool"
        is_exact = common.kind == "int" and function in _COMPARISONS
        has_bool = any(of.kind == "bool" for of in operand_types)
        keep = (yields or is_exact) and not has_bool
        return function(*(operands if keep else [_with_dtype(value, common.dtype) for value in operands]))
    dtype = common.dtype
    is_root = function is operator.pow and type(operands[1]) is int and operands[1] < 0
    if (function is operator.truediv or is_root) and common.kind in ("bool", "int"):
        dtype = torch.float64
    elif common.kind == "bool" and function not in _KEEP_BOOLS:
        dtype = torch.int64
    operands = [_with_dtype(int(value) if type(value) is bool else value, dtype) for value in operands]
    if function is operator.truediv or dtype is torch.bool:  # A reflected division would round twice.
        operands = [
            types.cast(value, common._replace(dtype=dtype)) if not _is_tensor(value) else value for value in operands
        ]
    return types.as_number(function(*operands))


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False, **_: Any) -> Any:
    """``torch.tensor(data)``"""
    common = functools.reduce(types.promote, map(types.type_of, _leaves([data])))
    dtype = dtype or (types.default_dtype(common.kind) if common.weak else common.dtype)

    def build(part: Any) -> Any:
        if type(part) in (list, tuple):
            return aten.stack.default(list(map(build, part)))
        return types.converted(types.tensor_of(part), dtype, device and torch.device(device))

    return build(data).requires_grad_() if requires_grad else build(data)


def _call(function: Any, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    leaves = _leaves([*arguments, *keywords.values()])
    tensors = [types.type_of(leaf) for leaf in leaves if _is_tensor(leaf) and not is_number(leaf)]

    def as_tensor(number: Any) -> Any:
        of = types.type_of(number)
        fellow = next((of for of in tensors if of.kind != "bool"), None)
        if of.kind == "bool":
            return number
        return _with_dtype(number, types.promote(of, fellow).dtype if fellow else types.default_dtype(of.kind))

    def as_argument(number: Any) -> Any:
        return (
            types.symbol_of(number) if number.dtype is torch.int64 and name not in _TAKE_TENSORS else as_tensor(number)
        )

    first = [_mapped(as_argument if name in _START_WITH_A_SIZE else as_tensor, value) for value in arguments[:1]]
    rest = [_mapped(as_argument, value) for value in arguments[1:]]
    return function(*first, *rest, **{key: _mapped(as_argument, value) for key, value in keywords.items()})
