"""What a graph does besides computing: failing, and printing."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Check
from autograph_lite.frameworks.torch import conditionals, session, types
from autograph_lite.frameworks.torch.messages import as_literal
from autograph_lite.frameworks.torch.nodes import aten


def check(code: Any, checks: list[Check]) -> None:
    for each in checks:
        error = each.error(None)
        aten._assert_async.msg(
            aten.ne.Scalar(types.tensor_of(code), each.code), as_literal(f"{type(error).__name__}: {error}")
        )


class _Field:
    """However it is formatted, the result is a marked field of a format string."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __format__(self, spec: str) -> str:
        return f"\0{self._position}:{spec}\0"

    def __repr__(self) -> str:
        return f"\0{self._position}!r\0"

    def item(self) -> _Number:
        return _Number(self._position)


class _Number(_Field):
    def __repr__(self) -> str:
        return format(self)


def print_(enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
    try:
        text = show([_Field(position) for position in range(len(values))])
    except TypeError:  # `%d` and the like need the number itself.
        text = show(None)
    if file is not None or not text.endswith("\n"):
        raise refusal("A PyTorch graph can print only whole lines, to the standard output", "Leave out file and end.")
    template = re.sub("\0(.*?)\0", r"{value\1}", text[:-1].replace("{", "{{").replace("}", "}}"))

    def emit(_: list[Any]) -> list[Any]:
        trace = session.current()
        fields = {f"value{at}": trace.node_of(value) for at, value in enumerate(values)}
        node = trace.tracer.create_node("call_function", torch.ops.higher_order.print, (template,), fields)
        node.meta["val"] = None
        return []

    if enabled is True:
        emit([])
    else:
        conditionals.cond(enabled, emit, lambda _: [])
