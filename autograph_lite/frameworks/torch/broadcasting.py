"""An axis that has one item on some paths. PyTorch assumes that a run-time size never has to be broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from autograph_lite.frameworks.torch import private, session, types
from autograph_lite.frameworks.torch.nodes import aten

_ELEMENTWISE = frozenset(
    """
    add and div eq floordiv ge gt le logical_and logical_or lt masked_fill maximum minimum mul ne or pow rdiv
    remainder rsub sub where xor
    """.split()
)


def note_sizes(result: Any, sides: Sequence[Any]) -> None:
    """`result` is one of `sides`."""
    one_or = session.current().one_or
    for size, *sizes in zip(*(types.type_of(each).shape for each in (result, *sides)), strict=True):
        if private.is_data_dependent(size):
            known = {value for each in sizes for value in _values(each)}
            if len(known) == 2 and 1 in known and None not in known:
                one_or[private.expression_of(size)] = (known - {1}).pop()


def _values(size: Any) -> Sequence[Any]:
    if not isinstance(size, torch.SymInt):
        return [size]
    return [1, session.current().one_or.get(private.expression_of(size))]


def spelled_out(function: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The operands of a call, with such an axis repeated where the call would broadcast it."""
    if private.current_tracer() is None or not session.current().one_or:
        return arguments, keywords
    name = getattr(function, "__name__", "")
    operands = [*arguments, *keywords.values()]
    shapes: list[Sequence[Any]] = [
        private.attributes_of(each)[1] for each in operands if isinstance(each, torch.Tensor)
    ]
    if name == "expand":
        shapes = [operands[1] if isinstance(operands[1], (list, tuple)) else operands[1:]]
    elif name == "scaled_dot_product_attention":  # Its last two axes are no batch.
        shapes = [(*shape[:-2], None, None) for shape in shapes]
    elif name != "expand_as" and name.strip("_") not in _ELEMENTWISE:
        return arguments, keywords
    is_written = name.startswith("__i") or (name.endswith("_") and not name.endswith("__")) or "out" in keywords
    if is_written:
        return [*arguments[:1], *(_repeated(each, shapes[:1]) for each in arguments[1:])], keywords
    return [_repeated(each, shapes) for each in arguments], {k: _repeated(v, shapes) for k, v in keywords.items()}


def _repeated(tensor: Any, shapes: Sequence[Sequence[Any]]) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return tensor
    one_or, sizes = session.current().one_or, private.attributes_of(tensor)[1]
    for axis, size in enumerate(sizes, -len(sizes)):
        if isinstance(size, torch.SymInt) and (full := one_or.get(private.expression_of(size))):
            if any(len(shape) >= -axis and type(shape[axis]) is int and shape[axis] == full for shape in shapes):
                rows = aten.arange.default(full, device=tensor.device)
                positions = aten.remainder.Tensor(rows, types.tensor_of(tensor.shape[axis]))
                tensor = aten.index_select.default(tensor, axis, positions)
    return tensor
