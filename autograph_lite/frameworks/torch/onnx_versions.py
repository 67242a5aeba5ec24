"""PyTorch's ONNX exporter gives the domain of its own functions two versions once one calls another, and then fails."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

MODULE = "torch.onnx._internal.exporter._ir_passes"
_DOMAIN = "pkg.torch.__subgraph__"


def mend(passes: ModuleType) -> None:
    add_imports = passes.add_opset_imports

    @functools.wraps(add_imports)
    def add_opset_imports(model: Any) -> None:
        add_imports(model)
        for part in model, *model.functions.values():
            if _DOMAIN in part.opset_imports:
                part.opset_imports[_DOMAIN] = 1

    vars(passes)["add_opset_imports"] = add_opset_imports
