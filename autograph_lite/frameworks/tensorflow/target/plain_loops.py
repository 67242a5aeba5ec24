"""Why a loop that Python could make must not be part of a TensorFlow graph. Unrolled, it would do better."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.target import End
from autograph_lite.frameworks.tensorflow import private, types
from autograph_lite.frameworks.tensorflow.traces import Trace

_CONSTRUCTS = frozenset({"If", "StatelessIf", "StatelessWhile", "While"})
_ORDINARY_EFFECTS = _CONSTRUCTS | {"Assert", "PartitionedCall", "PrintV2"}


def against_staging(body: Trace, ends: Sequence[End]) -> str:
    """A tape may be asked about an item of a list. The rest of the loop would not be computed from that item."""
    floats = [end for end in ends if types.type_of(body.outputs[end.output]).kind == "float"]
    has_both = len({end.is_stacked for end in floats}) == 2
    return "a gradient tape would not see the items of its list" if has_both and private.is_taped() else ""


def against_order(body: Trace) -> str:
    return next(filter(None, map(_against_operation, _operations(body.open.graph))), "")


def _operations(graph: Any) -> Iterator[Any]:
    for op in graph.get_operations():
        yield op
        for arm in private.arms_of(op) if op.type in ("If", "StatelessIf") else ():
            yield from _operations(arm)


def _against_operation(op: Any) -> str:
    if op.op_def.is_stateful and op.type not in _ORDINARY_EFFECTS and not private.takes_resource(op):
        return f"`{op.type}` has a state of its own in each iteration"
    if op.inputs and op.type not in _CONSTRUCTS and _unknown_sizes(op.outputs) > _unknown_sizes(op.inputs):
        return "a size in it would be traced"  # XLA could not compile that.
    return ""


def _unknown_sizes(tensors: Sequence[Any]) -> int:
    return max((sum(type(size) is not int for size in types.shape_of(each)) for each in tensors), default=0)
