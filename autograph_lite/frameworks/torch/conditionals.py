"""`torch.cond`, or for cheap arms the `torch.where` that costs less than calling it."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.torch import aliasing, gradients, nodes, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import Node, aten
from autograph_lite.frameworks.torch.varying_sizes import Padding
from autograph_lite.frameworks.torch.writes import Written

# Operators that cannot fail, whatever they are given. These also turn a zero gradient into a zero gradient.
_LINEAR = frozenset(
    """
    __and__ __or__ __xor__ _assert_tensor_metadata _to_copy add bitwise_and bitwise_not bitwise_or clone eq expand ge
    gt isfinite isinf isnan le logical_and logical_not logical_or lt ne neg rsub scalar_tensor sub where zeros_like
    """.split()
)
_HARMLESS = _LINEAR | frozenset("abs all any exp log max maximum mean min minimum mul relu sqrt sum tanh".split())
_DIVISIONS = frozenset({"div", "floor_divide", "remainder"})
_MOST_OPERATIONS = 16
_MOST_ELEMENTS = 4096


def cond(predicate: Any, if_true: Graph, if_false: Graph) -> list[Any]:
    trace, predicate = session.current(), types.tensor_of(predicate)
    arms = [Fragment(arm, []) for arm in (if_true, if_false)]
    like = arms[0].results
    gradients.refuse_if_wrong(arms, like + [r.meta["val"] for a in arms for r in a.written.values()], is_loop=False)
    test = aliasing.Step([nodes.memory_of(trace.node_of(predicate))], [], None, None)
    with trace.construct() as event:
        if _are_cheap(arms):
            results = [_select(predicate, a, b) for a, b in zip(arms[0]([]), arms[1]([]), strict=True)]
            trace.note_choice(results)
        else:
            written = Written(arms)
            repair = gradients.is_expected(like + written.before)
            padding = Padding.of_arms(like, arms[1].results) if repair else Padding(len(like), [])

            def run(arm: Fragment) -> list[Any]:
                return padding.padded(written.run(arm, [], written.before))

            runs: Any = [functools.partial(run, arm) for arm in arms]
            outputs = [*like, *padding.example_sizes(), *written.before]
            results = padding.trimmed(written.store(gradients.cond(predicate, runs, outputs, repair=repair)))
        paths = [([test, *arm.events], arm.output_memories) for arm in arms]
        memories = [nodes.memory_of(trace.node_of(result)) for result in results]
        event.append(aliasing.Choice(paths, memories, aliasing.flag_of(trace.node_of(predicate))))
    return types.marked_like(results, like)


def _select(predicate: Any, a: Any, b: Any) -> Any:
    if a.dtype is not torch.bool:
        return types.made(types.type_of(a), aten.where.self, predicate, a, b)
    # Not every runtime has a `where` for booleans.
    known = [nodes.constant_of(session.current().node_of(side)) for side in (a, b)]
    if known[0] is True:
        return aten.logical_or.default(predicate, b)
    if known[1] is False:
        return aten.logical_and.default(predicate, a)
    otherwise = aten.logical_and.default(aten.logical_not.default(predicate), b)
    return (
        otherwise if known[0] is False else aten.logical_or.default(aten.logical_and.default(predicate, a), otherwise)
    )


def _are_cheap(arms: list[Fragment]) -> bool:
    made = [node for arm in arms for node in arm.nodes]
    results = arms[0].results
    if not results or len(made) > _MOST_OPERATIONS or not all(map(_is_small, results + arms[1].results)):
        return False
    if any(types.type_of(a).shape != types.type_of(b).shape for a, b in zip(results, arms[1].results, strict=True)):
        return False
    differentiated = gradients.may_flow_into(results)
    return all(_is_harmless(node, differentiated) for node in made)


def _is_small(value: Any) -> bool:
    shape = getattr(value, "shape", ())
    return all(type(size) is int for size in shape) and math.prod(shape) <= _MOST_ELEMENTS


def _is_harmless(node: Node, differentiated: bool) -> bool:
    values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    if getattr(node.target, "namespace", None) != "aten" or not all(map(_is_small, values)) or nodes.written(node):
        return False
    name, last = node.target.overloadpacket.__name__, node.args[-1]
    if name in _LINEAR or (name == "select" and type(last) is int):
        return True
    if name in _DIVISIONS or name == "mul":
        if isinstance(last, (int, float)) and last and math.isfinite(last):
            return True
    return name in _HARMLESS and not (differentiated and gradients.is_inexact(values[0]))
