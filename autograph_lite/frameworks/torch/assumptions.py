"""What tracing assumes of an outer size inside a branch or a loop. PyTorch would test that on every path."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from autograph_lite.frameworks.torch import private
from autograph_lite.frameworks.torch.nodes import aten


@contextlib.contextmanager
def kept_inside(session: Any) -> Iterator[None]:
    """Afterwards those assumptions are forgotten, and their tests are the last nodes that were made."""
    known = private.SizeKnowledge()
    try:
        yield
    finally:
        assumed = known.restore()
    for expression, message in assumed:
        holds = private.evaluated(session.tracer, expression)
        if isinstance(holds, torch.SymBool):
            private.add_call(session.tracer, aten._assert_scalar.default, (session.node_of(holds), message), {})
