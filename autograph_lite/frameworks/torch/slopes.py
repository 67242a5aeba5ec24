"""The slopes of the elementwise operators, as far as their sign and whether they are finite."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from autograph_lite.frameworks.torch import nodes
from autograph_lite.frameworks.torch.nodes import Node, aten

Call = Callable[..., Node]  # Adds a node, from an operator and its operands.
Slope = Callable[..., Any]  # Of a `Call` and the operands.


def _power(call: Call, base: Node, exponent: Any) -> Any:
    if isinstance(exponent, torch.fx.Node):
        power, lower = aten.pow.Tensor_Tensor, call(aten.add.Tensor, exponent, -1)
        slope = call(aten.mul.Tensor, exponent, call(power, base, lower))
        slope = call(aten.where.ScalarOther, call(aten.ne.Scalar, exponent, 0), slope, 0)
    elif exponent in (0, 1):
        return None
    else:
        power = aten.pow.Tensor_Scalar
        slope = call(power, base, exponent - 1)
        if exponent < 1 or exponent % 1 == 0:
            return slope if exponent > 0 else call(aten.neg.default, slope)
    # A fractional power of minus infinity is plus infinity, so it falls as its base grows.
    falls = call(
        aten.logical_and.default,
        call(aten.eq.Scalar, base, -math.inf),
        call(aten.eq.Scalar, call(power, base, exponent), math.inf),
    )
    return call(aten.where.ScalarSelf, call(aten.logical_and.default, falls, slope), -math.inf, slope)


def _one_minus_square(call: Call, x: Node) -> Node:
    return call(aten.rsub.Scalar, call(aten.mul.Tensor, x, x), 1)


def _inverse(call: Call, x: Node) -> Node:
    return call(aten.reciprocal.default, x)


def _arcsine(call: Call, x: Node) -> Node:
    return call(aten.rsqrt.default, _one_minus_square(call, x))


def _divisor(call: Call, a: Node, b: Node) -> Node:
    return call(aten.neg.default, call(aten.div.Tensor, call(aten.div.Tensor, a, b), b))


def _itself(operator: Any) -> tuple[Slope]:
    return (lambda call, x: call(operator, x),)


# For each operand, its slope. These have one that is not finite for some finite operands.
_SINGULAR: dict[Any, tuple[Slope, ...]] = {
    **dict.fromkeys((aten.log.default, aten.log2.default, aten.log10.default), (_inverse,)),
    aten.acos.default: (lambda call, x: call(aten.neg.default, _arcsine(call, x)),),
    aten.acosh.default: (
        lambda call, x: call(aten.rsqrt.default, call(aten.add.Tensor, call(aten.square.default, x), -1)),
    ),
    aten.asin.default: (_arcsine,),
    aten.atanh.default: (lambda call, x: _inverse(call, _one_minus_square(call, x)),),
    aten.div.Tensor: (lambda call, a, b: _inverse(call, b) if isinstance(b, torch.fx.Node) else None, _divisor),
    aten.exp.default: _itself(aten.exp.default),
    aten.expm1.default: _itself(aten.exp.default),
    aten.log1p.default: (lambda call, x: _inverse(call, call(aten.add.Tensor, x, 1)),),
    aten.pow.Tensor_Scalar: (_power,),
    aten.pow.Tensor_Tensor: (_power,),
    aten.reciprocal.default: (lambda call, x: _power(call, x, -1),),
    aten.rsqrt.default: (
        lambda call, x: call(aten.neg.default, call(aten.pow.Tensor_Scalar, call(aten.rsqrt.default, x), 3)),
    ),
    aten.sqrt.default: _itself(aten.rsqrt.default),
}
# These have a finite slope while their operands are finite. A bounded function is NaN just where its slope is.
_REGULAR: dict[Any, tuple[Slope, ...]] = {
    **{
        getattr(aten, name).default: _itself(getattr(aten, name).default)
        for name in "atan cos erf sigmoid sin tanh".split()
    },
    aten.mul.Tensor: (lambda call, a, b: b, lambda call, a, b: a),
    aten.square.default: (lambda call, x: x,),
}
_SAFE_IF_POSITIVE = frozenset("div log log10 log1p log2 pow reciprocal rsqrt sqrt".split())
_KEEPS_SIGN = frozenset("_to_copy clone mean sqrt sum to".split())


def is_of_floats(value: Any) -> bool:
    return (
        isinstance(value, torch.fx.Node) and nodes.is_tensor(value) and bool(value.meta["val"].dtype.is_floating_point)
    )


def has_singular_slope(node: Node) -> bool:
    if node.target not in _SINGULAR or not is_of_floats(node):
        return False
    name, last = node.target.overloadpacket.__name__, node.args[-1]
    if name == "pow" and type(last) in (int, float) and last >= 0 and last % 1 == 0:
        return False
    return not (name in _SAFE_IF_POSITIVE and _is_positive(last if name == "div" else node.args[0]))


def slopes_of(node: Node, call: Call, is_suspect: Callable[[Any], bool]) -> list[tuple[int, Node]]:
    """The position and the slope of each operand that has a gradient, if that slope may not be finite."""
    operands, found = node.args, []
    if not is_of_floats(node) or any(isinstance(x, torch.fx.Node) and not nodes.is_tensor(x) for x in operands):
        return []
    for position, slope_of in enumerate(_SINGULAR.get(node.target) or _REGULAR.get(node.target, ())):
        if is_of_floats(operands[position]) and nodes.may_have_gradient(operands[position]):
            if node.target is not aten.mul.Tensor or is_suspect(operands[1 - position]):
                found.append((position, slope_of(call, *operands)))
    return [(position, slope) for position, slope in found if is_of_floats(slope)]


def _is_positive(value: Any) -> bool:
    """True for the usual ways to stay clear of zero, such as ``x.pow(2).mean() + 1e-6``."""
    if not isinstance(value, torch.fx.Node):
        return type(value) in (int, float) and value > 0
    if (constant := nodes.constant_of(value)) is not None:
        return bool(constant > 0)
    if value.target is aten.add.Tensor and not value.kwargs:
        return any(map(_is_positive, value.args)) and all(map(_is_not_negative, value.args))
    return value.target is aten.sqrt.default and _is_positive(value.args[0])


def _is_not_negative(value: Any) -> bool:
    if not isinstance(value, torch.fx.Node) or not hasattr(value.target, "overloadpacket"):
        return _is_positive(value)
    name, operands = value.target.overloadpacket.__name__, value.args
    is_square = (name == "pow" and operands[1] == 2) or (name == "mul" and operands[0] is operands[1])
    if is_square or name in ("abs", "exp", "linalg_vector_norm", "relu", "square", "var"):
        return True
    return _is_not_negative(operands[0]) if name in _KEEPS_SIGN else False
