"""Calls that export, or a runtime after it, would get wrong where a size is known only at run time."""

from __future__ import annotations

from typing import Any

import torch

from autograph_lite.frameworks.torch import assumptions, broadcasting, private, types

_READ_DATA = vars(torch.Tensor.__base__)["data"].__get__


def repaired(function: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """A call that means the same."""
    if function == _READ_DATA:  # Export would lose track of the result.
        return _detached, arguments, keywords
    if function in (torch.narrow, torch.Tensor.narrow):  # Export reads a tensor twice here, and loses one symbol.
        arguments = [
            arguments[0],
            *(types.symbol_of(each) if torch.is_tensor(each) else each for each in arguments[1:]),
        ]
    if function in (torch.any, torch.Tensor.any) and len(arguments) == 1 and not keywords:
        if any(map(private.is_data_dependent, arguments[0].shape)) and arguments[0].dtype is torch.bool:
            return _has_true, arguments, keywords
    arguments, keywords = broadcasting.spelled_out(function, arguments, keywords)
    if function is torch.nn.functional.scaled_dot_product_attention:
        arguments, keywords = assumptions.with_fitting_mask(arguments, keywords)
    return function, arguments, keywords


def _detached(tensor: Any) -> Any:
    return tensor.detach()


def _has_true(mask: Any) -> Any:
    return mask.sum() > 0  # In ONNX, `any` of no elements is true.
