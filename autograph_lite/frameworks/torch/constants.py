"""The value of a tensor that no input decides, such as ``torch.tensor(2) < 0``. Export gives it no data either."""

from __future__ import annotations

import operator
from typing import Any

import torch

from autograph_lite.frameworks.torch import nodes, private, session
from autograph_lite.frameworks.torch.nodes import Node, aten

_MOST_NODES = 16  # So a loop that Python makes, and that tests a constant recurrence, is soon a graph loop.
_MOST_ELEMENTS = 1 << 16
_LIKE = [aten.full_like.default, aten.ones_like.default, aten.zeros_like.default]
_LIKE += [aten.new_full.default, aten.new_ones.default, aten.new_zeros.default]  # They read only a shape.


def truth(tensor: Any) -> bool | None:
    trace = session.current()
    if not isinstance(tensor, torch.Tensor) or (needed := _ancestors(trace.node_of(tensor))) is None:
        return None
    memories = set(map(nodes.memory_of, needed))
    if trace.written_memories & memories:
        return None
    values: dict[Node, Any] = {}
    with private.with_real_tensors():
        for node in needed:
            try:
                values[node] = _value(node, values, trace)
            except (RuntimeError, IndexError):  # The graph raises it, on the paths that come here.
                return None
            # Autocasting may have been on where the node was made, and not here, or the reverse.
            if values[node] is None or values[node].dtype != private.attributes_of(node.meta["val"])[0]:
                return None
        trace.tested_constants.update(nodes.memory_of(node) for node in needed if node.op == "get_attr")
        return bool(values[needed[-1]])


def _ancestors(last: Node) -> list[Node] | None:
    """Each after its operands. None unless they are few, small and pure."""
    found: list[Node] = []
    seen: set[Node] = set()

    def add(node: Node) -> bool:
        if node in seen:
            return True
        seen.add(node)
        if len(seen) > _MOST_NODES or not _is_computable(node):
            return False
        is_constant = node.target in _LIKE and _is_small(node.args[0]) and len(node.all_input_nodes) == 1
        is_constant = is_constant or all(map(add, node.all_input_nodes))
        found.append(node)
        return is_constant

    return found if add(last) else None


def _is_small(node: Node) -> bool:
    shape = private.attributes_of(node.meta["val"])[1] if nodes.is_tensor(node) else [None]
    return all(type(size) is int for size in shape) and torch.Size(shape).numel() <= _MOST_ELEMENTS


def _is_computable(node: Node) -> bool:
    is_operator = private.schema_of(node) is not None and "empty" not in str(node.target) and not nodes.is_random(node)
    return _is_small(node) and (node.op == "get_attr" or (is_operator and node.target.namespace == "aten"))


def _value(node: Node, values: dict[Node, Any], trace: session.Session) -> Any:
    if node.op == "get_attr":
        constant = operator.attrgetter(node.target)(trace.tracer.root)
        return None if private.is_stand_in(constant) else constant.detach().clone()

    def given(operand: Node) -> Any:
        dtype, shape, device = private.attributes_of(operand.meta["val"])
        return values[operand] if operand in values else torch.zeros(shape, dtype=dtype, device=device)

    arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), given)
    return node.target(*arguments, **keywords)
