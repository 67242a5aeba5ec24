"""The repairs without which PyTorch differentiates its control-flow operators wrongly, or not at all."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.torch import nodes, session, subgraphs, types
from autograph_lite.frameworks.torch.fragments import Fragment, without_inputs
from autograph_lite.frameworks.torch.nodes import aten

_TOTAL_TAGS = frozenset({torch.Tag.pointwise, torch.Tag.reduction})
_TOTAL = frozenset(
    """
    __and __or _assert_tensor_metadata _to_copy cat detach dot expand layer_norm linear log_softmax matmul max min mm
    mv permute reshape scalar_tensor softmax stack t transpose unsqueeze view where
    """.split()
)
_DIVISIONS = frozenset({"div", "floor_divide", "fmod", "pow", "remainder"})
_HALF = 1 << 32
_WIDE = (torch.int64, torch.uint64)


def is_inexact(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def may_flow_into(results: list[Any]) -> bool:
    return torch.is_grad_enabled() and any(map(is_inexact, results))


def is_expected(results: list[Any]) -> bool:
    """Whether the example inputs and the parameters say that these results will be differentiated."""
    return may_flow_into(results) and bool(session.current().trainable)


def refuse_if_wrong(fragments: list[Fragment], results: list[Any], *, is_loop: bool) -> None:
    if not is_expected(results):
        return
    remedy = "or export under torch.no_grad() if no gradient is needed."
    if any(fragment.is_random for fragment in fragments):
        raise refusal(
            "A staged branch or loop draws random numbers, as dropout does, and PyTorch's backward pass would draw "
            "different ones",
            f"Draw them beforehand, call eval() on the model, {remedy}",
        )
    if is_loop and any(result.dtype.is_complex for result in results):
        raise refusal("PyTorch has no gradient for a loop that carries complex values", f"Carry real parts, {remedy}")


def cond(predicate: Any, arms: list[Callable[[], list[Any]]], like: list[Any], *, repair: bool) -> list[Any]:
    """A conditional with the result types of `like`. Its backward pass needs floats, so `repair` encodes the rest."""
    if not repair:
        return subgraphs.cond(predicate, *map(without_inputs, arms))

    def encoded(arm: Callable[[], list[Any]]) -> Fragment:
        return without_inputs(lambda: [part for result in arm() for part in _as_floats(result)])

    parts = iter(subgraphs.cond(predicate, *map(encoded, arms)))
    results = []
    for example in like:
        result = next(parts) if is_inexact(example) else types.converted(next(parts), example.dtype)
        if example.dtype in _WIDE:
            of = types.type_of(result)
            high, low = types.made(of, aten.mul.Tensor, result, _HALF), types.converted(next(parts), example.dtype)
            result = types.made(of, aten.add.Tensor, high, low)
        results.append(result)
    return results


def _as_floats(tensor: Any) -> list[Any]:
    if is_inexact(tensor):
        return [tensor]
    if tensor.dtype not in _WIDE:
        return [types.converted(tensor, torch.float32 if tensor.dtype.itemsize < 4 else torch.float64)]
    of = types.type_of(tensor)
    halves = [types.made(of, part, tensor, _HALF) for part in (aten.floor_divide.default, aten.remainder.Scalar)]
    return [types.converted(half, torch.float64) for half in halves]


def cannot_fail(fragment: Fragment) -> bool:
    """Whether the fragment raises nothing, whatever it is given. Off its path, a loop inside it makes no iterations."""
    return all(node.meta.get(nodes.IS_TOTAL) or _cannot_fail(node) for node in fragment.nodes)


def _cannot_fail(node: Any) -> bool:
    if getattr(node.target, "namespace", None) != "aten":
        return False
    name, last = node.target.overloadpacket.__name__.rstrip("_"), node.args[-1]
    if name in _DIVISIONS and not is_inexact(node.meta["val"]):
        return type(last) is int and last > 0
    is_elementwise = not _TOTAL_TAGS.isdisjoint(node.target.tags)
    return is_elementwise or name in _TOTAL or (name == "select" and type(last) is int)


def gated(runs: Any, value: Any) -> Any:
    """`value` if `runs` holds. If not, no gradient comes back through it, not even a NaN."""
    return aten.where.ScalarOther(runs, value, 0) if value.dtype.is_floating_point else value


def tied(state: list[Any], operands: list[Any]) -> list[Any]:
    """A loop passes no gradient through a carry whose initial value requires none, so each depends on all floats."""
    floats = [value for value in (*state, *operands) if value.dtype.is_floating_point]
    if len(floats) < 2:
        return state
    # The sum of no elements is zero, even beside a NaN.
    nothing = [aten.slice.Tensor(aten.unsqueeze.default(value, 0), 0, 0, 0) for value in floats]
    zero = functools.reduce(aten.add.Tensor, map(aten.sum.default, nothing))

    def tie(value: Any) -> Any:
        is_alike = (zero.dtype, zero.device) == (value.dtype, value.device)
        return aten.sub.Tensor(value, zero if is_alike else types.converted(zero, value.dtype, value.device))

    return [tie(value) if value.dtype.is_floating_point else value for value in state]
