"""PyTorch's two control-flow operators, over fragments that change no outer tensor.

Calling the operators would trace each subgraph several more times at each level of nesting, so their nodes are made
directly.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.torch import nodes, private, session, types
from autograph_lite.frameworks.torch.fragments import Fragment, without_inputs
from autograph_lite.frameworks.torch.nodes import Node, aten


def cond(predicate: Any, if_true: Fragment, if_false: Fragment) -> list[Any]:
    if not if_true.results:  # The operator must have a result.
        cond(predicate, *(without_inputs(functools.partial(_with_a_result, arm)) for arm in (if_true, if_false)))
        return []
    trace, operands = session.current(), _Operands([if_true, if_false], [])
    graphs = operands.subgraph("true_graph", if_true), operands.subgraph("false_graph", if_false)
    arguments = (trace.node_of(predicate), *graphs, operands.nodes)
    pairs = zip(map(types.type_of, if_true.results), map(types.type_of, if_false.results), strict=True)
    result_types = [types.with_new_sizes(a._replace(shape=types.common_shape(a.shape, b.shape))) for a, b in pairs]
    results = _emit(torch.ops.higher_order.cond, arguments, [if_true, if_false], result_types)
    for result, *sides in zip(results, if_true.results, if_false.results, strict=True):
        for size, *sizes in zip(*(types.type_of(each).shape for each in (result, *sides)), strict=True):
            if private.is_data_dependent(size) and None not in (bounds := list(map(private.upper_bound, sizes))):
                private.assume(size <= max(filter(None, bounds), default=0))
    return results


def _with_a_result(arm: Fragment) -> list[Any]:
    return [*arm([]), types.tensor_of(True)]


def while_loop(test: Fragment, body: Fragment, state: list[Any]) -> list[Any]:
    operands = _Operands([test, body], [session.current().node_of(dense(value)) for value in state])
    graphs = (
        operands.subgraph("while_loop_cond_graph", test, only=True),
        operands.subgraph("while_loop_body_graph", body),
    )
    arguments = (*graphs, operands.state, operands.nodes)
    return _emit(torch.ops.higher_order.while_loop, arguments, [body], list(map(types.type_of, body.results)))


def is_dense(tensor: Any) -> bool:
    """Whether it is laid out as a new tensor would be. The operators want the same strides on every path."""
    with private.untraced():
        wanted = (0, *(torch.empty(tensor.shape, device="meta").stride() if tensor.ndim > 1 else [1] * tensor.ndim))
        return list(map(str, (tensor.storage_offset(), *tensor.stride()))) == list(map(str, wanted))


def dense(tensor: Any) -> Any:
    return tensor if is_dense(tensor) else types.copy(tensor)


def _emit(
    operator: Any, arguments: tuple[Any, ...], fragments: list[Fragment], result_types: list[ArrayType]
) -> list[Any]:
    tracer = session.current().tracer
    node = tracer.create_node("call_function", operator, arguments, {})
    node.meta[nodes.HAS_EFFECTS] = any(part.has_effects for part in fragments)
    node.meta[nodes.KEEPS_OPERANDS] = torch.is_grad_enabled()
    node.meta[nodes.IS_RANDOM] = any(part.is_random for part in fragments)
    results = list(private.bind(tracer, tuple(map(types.example, result_types)), node))
    if any(nodes.is_observable(inner) for part in fragments for inner in part.nodes):
        aten._assert_tensor_metadata.default(results[0])  # PyTorch deletes an operator whose results are all unused.
    return results


class _Operands:
    """What some fragments use from outside. No two may share memory, and only tensors and integers can be passed."""

    def __init__(self, fragments: list[Fragment], state: list[Node]) -> None:
        self._trace = session.current()
        self._memories: set[str] = set()
        self._passed: dict[Any, Node] = {}
        self.state = tuple(map(self._unshared, state))
        for fragment in fragments:
            for node in fragment.free.values():
                self._add(node)
        self.nodes = tuple(self._passed.values())

    def _add(self, node: Node) -> None:
        if not _can_be_passed(node):
            for operand in node.all_input_nodes:
                self._add(operand)
        elif _key(node) not in self._passed:
            self._passed[_key(node)] = self._unshared(node) if nodes.is_tensor(node) else node

    def _unshared(self, node: Node) -> Node:
        if (memory := nodes.memory_of(node)) in self._memories:
            return self._trace.node_of(types.copy(self._trace.tensor_at(node)))
        self._memories.add(memory)
        return node

    def subgraph(self, name: str, fragment: Fragment, *, only: bool = False) -> Node:
        """A node for the fragment as a module. With `only`, it returns its one result and not a tuple."""
        graph = torch.fx.Graph()

        def placeholder(node: Node) -> Node:
            new = graph.placeholder(f"arg{len(graph.nodes)}")
            new.meta["val"] = node.meta["val"]
            return new

        copies = dict(zip(fragment.inputs, map(placeholder, fragment.inputs), strict=True))
        outer = {key: placeholder(node) for key, node in self._passed.items()}

        def from_outside(node: Node) -> Node:
            if _key(node) not in outer:
                outer[_key(node)] = graph.node_copy(node, from_outside)
            return outer[_key(node)]

        copies.update({inner: from_outside(node) for inner, node in fragment.free.items()})
        for node in fragment.nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            if node.target is aten.lift_fresh_copy.default:  # Its operand is no longer a literal.
                copies[node].target = aten.clone.default
            elif node.target is aten.detach_.default:  # Each use of a literal has one, and it would count as a write.
                copies[node].target = aten.detach.default
        end = graph.output(tuple(copies[node] for node in fragment.outputs))
        nodes.simplify(graph)
        with graph.inserting_before(end):
            outputs = tuple(map(_own_memory(graph), end.args[0]))
        end.args = (outputs[0] if only else outputs,)
        nodes.finish(graph)

        trace = self._trace
        module = private.uncompiled_module(trace.tracer.root, graph)
        private.add_size_assertions(module)
        name = trace.tracer.get_fresh_qualname(f"{name}_")
        trace.tracer.root.register_module(name, module)
        trace.subgraphs[name] = module
        return trace.tracer.create_node("get_attr", name, (), {})


def _own_memory(graph: Any) -> Callable[[Node], Node]:
    """A subgraph's results must share no memory with its inputs, or with one another."""
    taken: set[Node] = set()

    def distinct(node: Node) -> Node:
        root = nodes.root_of(node)
        if root.op != "placeholder" and root not in taken and is_dense(node.meta["val"]):
            taken.add(root)
            return node
        layout = {"memory_format": torch.contiguous_format} if node.meta["val"].ndim else {}
        new = graph.call_function(aten.clone.default, (node,), layout)
        new.meta["val"] = types.example(types.type_of(node.meta["val"]))
        new.meta["nn_module_stack"] = private.module_stack(session.current().tracer)
        return new

    return distinct


def _can_be_passed(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (torch.Tensor, torch.SymInt))


def _key(node: Node) -> Any:
    """Export merges the nodes of equal sizes, and no operand may then be passed twice."""
    if isinstance(value := node.meta.get("val"), torch.SymInt):
        return private.expression_of(value)
    return node.target if node.op == "get_attr" else node
