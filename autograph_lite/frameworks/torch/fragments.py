"""Pieces of graph that have been traced in place, and then cut out.

The code runs under PyTorch's own tracer, so whatever it uses from outside shows as an edge into the piece.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.torch import aliasing, assumptions, nodes, private, session, types
from autograph_lite.frameworks.torch.nodes import Node


class Fragment:
    """Call it to paste its nodes at the end of the graph being traced."""

    def __init__(self, function: Graph, input_types: list[ArrayType]) -> None:
        self._session = trace = session.current()
        marker, outer_sizes = trace.last_node(), trace.outer_sizes
        trace.outer_sizes = private.all_symbols()
        try:
            with private.temporary_bindings(trace.tracer):
                given = [self._placeholder(of) for of in input_types]
                inputs = list(map(trace.node_of, given))
                with assumptions.kept_inside(trace):
                    self.results = function(list(given))
                outputs = list(map(trace.node_of, self.results))
                self._copy(trace.nodes_after(marker), inputs, outputs)
        finally:
            trace.outer_sizes = outer_sizes
            made = trace.nodes_after(marker)
            trace.inner_sizes.update(symbol for node in made for symbol in nodes.new_symbols(node))
            self._erase(made)
        positions = {id(value): position for position, value in enumerate(given)}
        # For each result, the input that it is: the same object, perhaps changed in place.
        self.passed_on = [positions.get(id(result)) for result in self.results]

    def _placeholder(self, of: ArrayType) -> Any:
        tracer, node = self._session.tracer, self._session.graph.create_node("placeholder", "state")
        shape = list(of.shape)
        for axis in types.lost_axes(of):
            # With a node that gives the size, PyTorch tests in the graph whatever it goes on to assume of it.
            size = private.add_call(tracer, nodes.aten.sym_size.int, (node, axis), {})
            shape[axis] = private.bind(tracer, private.new_size(types.least(shape[axis])), size)
        return private.bind(tracer, types.example(of._replace(shape=tuple(shape))), node)

    def _copy(self, made: list[Node], inputs: list[Node], outputs: list[Node]) -> None:
        made = [node for node in made if not _is_constant(node)]
        self.events = aliasing.events_of(made)
        self.input_memories, self.output_memories = (list(map(nodes.memory_of, group)) for group in (inputs, outputs))
        own = set(made)
        writes = [(node, nodes.root_of(operand)) for node in made for operand in nodes.written(node)]
        for node, root in writes:
            if nodes.reshapes_in_place(node) and (root not in own or root in inputs):
                raise refusal(
                    "The shape of an older tensor is changed in place under a traced condition",
                    "Use the method without the underscore, and assign its result.",
                    node.meta.get(nodes.LOCATION),
                )
        # The outer tensors that it changes, by their memory.
        self.written = {nodes.memory_of(root): root for _, root in writes if root not in own}
        self.written_inputs = {inputs.index(root) for _, root in writes if root in inputs}

        graph = torch.fx.Graph()
        copies: dict[Node, Node] = {}
        self.free: dict[Node, Node] = {}  # What stands in here for each node from outside.

        def copy_of(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.placeholder("outer")
                copies[node].meta["val"] = node.meta.get("val")
                self.free[copies[node]] = node
            return copies[node]

        for node in _live(made, [*inputs, *outputs]):
            nodes.base_of(node)  # Example values show it now, and will not after pasting.
            copies[node] = graph.node_copy(node, copy_of)
        self.outputs = list(map(copy_of, outputs))
        self.inputs = list(map(copy_of, inputs))
        self.nodes = [node for node in graph.nodes if node.op != "placeholder"]
        self.has_effects = any(map(nodes.has_effects, self.nodes))
        self.is_random = any(map(nodes.is_random, self.nodes))

    def _erase(self, made: list[Node]) -> None:
        """Constants stay. So do sizes of outer tensors, for which the tracer may have kept the node."""
        inner: dict[Node, None] = {}
        for node in made:
            is_outer_size = nodes.is_size_arithmetic(node) and inner.keys().isdisjoint(node.all_input_nodes)
            if not (is_outer_size or _is_constant(node)):
                inner[node] = None
        for node in reversed(inner):
            self._session.graph.erase_node(node)

    def __call__(self, inputs: list[Any], replaced: Mapping[str, Any] | None = None) -> list[Any]:
        """`replaced` gives, for the memory of some outer tensors, the tensor to use in its place."""
        trace = self._session
        pasted = dict(zip(self.inputs, map(trace.node_of, inputs), strict=True))
        for memory, node in zip(self.input_memories, pasted.values(), strict=True):
            trace.same_memory[memory] = nodes.memory_of(node)
        roots = {memory: trace.node_of(tensor) for memory, tensor in (replaced or {}).items()}
        pasted.update({inner: self._outer(outer, roots) for inner, outer in self.free.items()})
        for node in self.nodes:
            pasted[node] = trace.graph.node_copy(node, pasted.__getitem__)
        results = zip(self.results, self.outputs, self.passed_on, strict=True)
        return [self._result(value, pasted[node]) if same is None else inputs[same] for value, node, same in results]

    def _outer(self, node: Node, roots: dict[str, Node]) -> Node:
        """`node`, or the same view of the tensor that takes the place of its memory."""
        if not roots or (new := roots.get(nodes.memory_of(node))) is None:
            return node
        for view in reversed(nodes.lineage(node)[:-1]):
            if not nodes.written(view):
                renamed = {view.args[0]: new}
                new = self._session.graph.node_copy(view, lambda n: renamed.get(n, n))  # noqa: B023
        return new

    def _result(self, value: Any, node: Node) -> Any:
        if not isinstance(value, torch.Tensor):
            return private.bind(self._session.tracer, value, node)
        tensor = self._session.tensor_at(node)
        return types.as_number(tensor) if types.is_number(value) else tensor

    def free_tensors(self) -> list[Node]:
        return [node for node in self.free.values() if nodes.is_tensor(node)]

    def use(self, tensors: Mapping[Node, Any]) -> None:
        """Put these in place of some of `free_tensors`."""
        for inner, outer in self.free.items():
            if outer in tensors:
                self.free[inner] = self._session.node_of(tensors[outer])


def _is_constant(node: Node) -> bool:
    return bool(node.op == "get_attr" and nodes.is_tensor(node))


def _must_stay(node: Node) -> bool:
    return (
        nodes.has_effects(node)
        or nodes.is_random(node)
        or nodes.gives_new_size(node)
        or bool(node.meta.get(nodes.EVENT))
    )


def _live(made: list[Node], needed: list[Node]) -> list[Node]:
    live = set(needed)
    for node in reversed(made):
        if node in live or _must_stay(node):
            live.update([node, *node.all_input_nodes])
    return [node for node in made if node in live]


def without_inputs(function: Callable[[], list[Any]]) -> Fragment:
    return Fragment(lambda _: function(), [])
