"""Why a loop that Python could make must not be part of a PyTorch graph. Unrolled, it would do better."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from autograph_lite.frameworks.target import End
from autograph_lite.frameworks.torch import aliasing, gradients, nodes, private, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import Node


def against_staging(body: Fragment, ends: Sequence[End]) -> str:
    """A loop gives new tensors. If Python's had other names, a later write into one would be refused."""
    changed = [end.output for end in ends if end.input is None or body.passed_on[end.output] != end.input]
    memories = [body.output_memories[at] for at in changed if not types.is_number(body.results[at])]
    is_apart = len(set(memories)) == len(memories) and _fresh(body.events).issuperset(memories)
    return "" if is_apart else "it leaves a tensor that has another name"


def _fresh(events: list[Any]) -> set[str]:
    """The tensors that these events make. One that a traced condition picks is no better known when unrolled."""
    found: set[str] = set()
    for event in events:
        if type(event) is aliasing.Step:
            found.update(filter(None, [event.makes]))
        elif type(event) is aliasing.Choice and event.is_by_numbers:
            arms = [(found | _fresh(inner), sources) for inner, sources in event.arms]
            found.update(name for at, name in enumerate(event.results) if all(own[at] in new for new, own in arms))
        else:
            found.update(event.results)
    return found


def against_order(body: Fragment) -> str:
    floats = [node.meta["val"] for node in body.nodes if nodes.is_tensor(node) and nodes.may_have_gradient(node)]
    if gradients.is_expected(floats):
        return "PyTorch would trace its backward pass on every call"
    return next(filter(None, map(_against_node, _all_nodes(body.nodes))), "")


def _all_nodes(made: Sequence[Node]) -> Iterator[Node]:
    for node in made:
        yield node
        if node.target in (torch.ops.higher_order.while_loop, torch.ops.higher_order.cond):
            for subgraph in (each for each in node.args if getattr(each, "op", None) == "get_attr"):
                yield from _all_nodes(getattr(session.current().tracer.root, subgraph.target).graph.nodes)


def _against_node(node: Node) -> str:
    if node.target is torch.ops.higher_order.print or nodes.is_random(node):
        return "it prints or draws random numbers"
    if str(getattr(node.target, "__name__", "")).endswith(("_autocast", "_set_grad_enabled")):
        return "it changes a mode of PyTorch's"
    if nodes.is_tensor(node) and any(map(private.is_data_dependent, node.meta["val"].shape)):
        return "a size in it would be traced"
    return ""
