"""What tracing assumes of run-time sizes. The graph tests each assumption."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from autograph_lite.frameworks.torch import private, session, types
from autograph_lite.frameworks.torch.nodes import aten

_ASSERT = aten._assert_scalar.default


@contextlib.contextmanager
def kept_inside(trace: Any) -> Iterator[None]:
    """Keep what a branch or a loop assumes of an outer size to its own path. PyTorch would test that on every path.

    Afterwards those assumptions are forgotten, and their tests are the last nodes that were made.
    """
    known = private.SizeKnowledge()
    try:
        yield
    finally:
        assumed = known.restore()
    for expression, message in assumed:
        holds = private.evaluated(trace.tracer, expression)
        if not isinstance(holds, torch.SymBool):
            continue
        # Loading a program would take a test of an outer symbol to hold on every path.
        is_outer = expression.free_symbols <= trace.outer_sizes
        check, operand = (aten._assert_async.msg, types.tensor_of(holds)) if is_outer else (_ASSERT, holds)
        private.add_call(trace.tracer, check, (trace.node_of(operand), message), {})


def mask_fits_keys(query: Any, key: Any, value: Any, attn_mask: Any = None, *_: Any, **__: Any) -> None:
    """PyTorch's other operators assume that two run-time sizes which must broadcast are equal. Attention does not."""
    if attn_mask is not None:
        for size, wanted in zip(reversed(attn_mask.shape), (key.shape[-2], query.shape[-2]), strict=False):
            broadcasts = type(size) is int and size == 1
            if not broadcasts and (private.is_data_dependent(size) or private.is_data_dependent(wanted)):
                _test_here(size == wanted, "The mask of an attention does not have the size of its keys or queries")


def _test_here(holds: Any, message: str) -> None:
    """A compiler traces the graph again, and must meet this test before the operator that relies on it."""
    if not private.is_constant(holds):
        trace = session.current()
        private.add_call(trace.tracer, _ASSERT, (trace.node_of(holds), message), {})
    private.assume(holds)
