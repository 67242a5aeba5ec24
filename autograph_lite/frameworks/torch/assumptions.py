"""What tracing assumes of run-time sizes. The graph tests each assumption."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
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


def with_fitting_mask(arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """PyTorch's other operators assume that two run-time sizes which must broadcast are equal. Attention does not."""
    given = dict(zip(("query", "key", "value", "attn_mask"), arguments, strict=False)) | keywords
    if (mask := given.get("attn_mask")) is None:
        return arguments, keywords
    for axis, wanted in [(-1, given["key"].shape[-2]), (-2, given["query"].shape[-2])][: mask.ndim]:
        mask = _fitted(mask, axis, wanted)
    if "attn_mask" in keywords:
        return arguments, {**keywords, "attn_mask": mask}
    return [*arguments[:3], mask, *arguments[4:]], keywords


def _fitted(mask: Any, axis: int, wanted: Any) -> Any:
    size, message = mask.shape[axis], "The mask of an attention does not have the size of its keys or queries"
    if (type(size) is int and size == 1) or not (private.is_data_dependent(size) or private.is_data_dependent(wanted)):
        return mask
    holds, outer = size == wanted, session.current().outer_sizes
    if private.is_constant(holds) or not private.data_dependent_symbols(holds) <= outer:
        _test_here(holds, message)
        return mask
    # A second trace would take an assumption about outer sizes to hold on every path. This needs none.
    aten._assert_async.msg(types.tensor_of(holds), message)
    return aten.index_select.default(mask, axis, aten.arange.default(wanted, device=mask.device))


def _test_here(holds: Any, message: str) -> None:
    """A compiler traces the graph again, and must meet this test before the operator that relies on it."""
    if not private.is_constant(holds):
        trace = session.current()
        private.add_call(trace.tracer, _ASSERT, (trace.node_of(holds), message), {})
    private.assume(holds)
