"""The operators that a replayed block is made of. All are ordinary ones of aten."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.replay.rules import Shape
from autograph_lite.frameworks.torch import nodes, private, session, types
from autograph_lite.frameworks.torch.nodes import Node, aten

_OPERATORS = {
    **{name: getattr(aten, name).default for name in "logical_and logical_not logical_or maximum minimum".split()},
    **{"add": aten.add.Tensor, "equal": aten.eq.Tensor},
}


def elementwise(dtype: Any, operator: Any, *operands: Any, **keywords: Any) -> Any:
    """Up to one axis the result's layout is plain to see, so the call need not be traced."""
    tensors = [each for each in operands if isinstance(each, torch.Tensor)]
    if any(each.ndim > 1 for each in tensors) or any(isinstance(each, torch.Tensor) for each in keywords.values()):
        return operator(*operands, **keywords)
    shape = max((tuple(each.shape) for each in tensors), key=lambda shape: (shape == (0,), shape))
    device = max((each.device for each in tensors), key=lambda device: device.type != "cpu")
    return types.made(ArrayType(types.kind_of(dtype), dtype, shape, False, device), operator, *operands, **keywords)


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    trace, token = session.current(), object()
    marker = trace.last_node()
    yield
    for node in trace.nodes_after(marker):
        node.meta[nodes.REPLAY] = token


def _noted(result: Any, **marks: Any) -> Any:
    """Its backward pass reads a condition or an index, which op by op would have been a Python value."""
    meta = session.current().node_of(result).meta
    meta.update(marks, **{nodes.KEEPS_OPERANDS: torch.is_grad_enabled() and result.is_floating_point()})
    return result


class TorchArrays:
    flag = types.type_of(True)._replace(weak=False)
    index_dtypes: tuple[Any, ...] = (torch.int32, torch.int64)

    def __init__(self, *, gates_keep_values: bool) -> None:
        """Such a gate takes a `detach`, which decomposing removes. But the optimiser takes a gate for a copy."""
        self._gates_keep_values = gates_keep_values

    def outside(self, handle: Node) -> Any:
        trace = session.current()
        if nodes.is_tensor(handle):
            return trace.tensor_at(handle)
        return types.tensor_of(private.bind(trace.tracer, handle.meta["val"], handle))

    def constant(self, number: Any, of: ArrayType) -> Any:
        if of.shape:
            return types.made(of, aten.full.default, list(of.shape), number, dtype=of.dtype, device=of.extra)
        return types.made(of, aten.scalar_tensor.default, number, dtype=of.dtype, device=of.extra)

    def arange(self, count: int) -> Any:
        of = types.type_of(0)._replace(shape=(count,), weak=False)
        return types.made(of, aten.arange.default, count, device=of.extra)

    def cast(self, array: Any, to: ArrayType) -> Any:
        return types.converted(array, to.dtype)

    def reshape(self, array: Any, shape: Shape) -> Any:
        return aten.reshape.default(array, list(shape))

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return aten.expand.default(array, list(shape))

    def transpose(self, array: Any, order: Sequence[int]) -> Any:
        return aten.permute.default(array, list(order))

    def slice(self, array: Any, axis: int, positions: range) -> Any:
        if len(positions) == array.shape[axis]:
            return array
        return aten.slice.Tensor(array, axis, positions.start, positions.stop, positions.step)

    def concatenate(self, parts: list[Any], axis: int) -> Any:
        return aten.cat.default(parts, axis)

    def matmul(self, a: Any, b: Any) -> Any:
        return aten.matmul.default(a, b)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if a.dtype is not torch.bool:
            return _noted(elementwise(a.dtype, aten.where.self, condition, a, b), **{nodes.IS_CHOICE: True})
        # Not every runtime has a `where` for booleans.
        otherwise = self.apply("logical_and", self.apply("logical_not", condition), b)
        return self.apply("logical_or", self.apply("logical_and", condition, a), otherwise)

    def choose(self, condition: Any, a: Any, b: Any) -> Any:
        result = self.where(condition, a, b)
        return _noted(result, **{nodes.ROLE: "select"}) if result.is_floating_point() else result

    def apply(self, name: str, *operands: Any) -> Any:
        dtype = operands[0].dtype if name in ("add", "maximum", "minimum") else torch.bool
        return elementwise(dtype, _OPERATORS[name], *operands)

    def _beside(self, array: Any, indices: list[Any]) -> list[Any]:
        fits = (array.device.type, "cpu")
        return [
            each if each.device.type in fits else types.converted(each, each.dtype, array.device) for each in indices
        ]

    def take(self, array: Any, indices: list[Any]) -> Any:
        return aten.index.Tensor(array, self._beside(array, indices))

    def put(self, array: Any, indices: list[Any], value: Any) -> Any:
        if 0 in array.stride():  # The result would have its layout, in which elements share their memory.
            array = types.copy(array)
        return aten.index_put.default(array, self._beside(array, indices), value)

    def gate(self, mask: Any, array: Any) -> Any:
        if self._gates_keep_values:
            result = elementwise(array.dtype, aten.where.self, mask, array, aten.detach.default(array))
        else:
            result = elementwise(array.dtype, aten.where.ScalarOther, mask, array, 1)
        return _noted(result, **{nodes.ROLE: "gate"})

    def guard(self, mask: Any, array: Any, harmless: Any) -> Any:
        return _noted(elementwise(array.dtype, aten.where.self, mask, array, harmless), **{nodes.ROLE: "guard"})
