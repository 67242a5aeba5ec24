"""What the backend keeps for one trace of PyTorch's, and what it does as that trace goes on and ends."""

from __future__ import annotations

import contextlib
import linecache
import operator
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.frameworks.torch import aliasing, nodes, private, zero_cotangents
from autograph_lite.frameworks.torch.nodes import Node, aten

_ATTRIBUTE = "_autograph_lite_session"
_PURE = (aten._to_copy.default, aten.add.Tensor, aten.clone.default, aten.mul.Tensor, aten.scalar_tensor.default)


class Session:
    """It lives on the tracer, and sees each node that the tracer makes."""

    def __init__(self, tracer: Any) -> None:
        private.require(tracer)
        self.tracer, self.graph = tracer, tracer.graph
        self.is_inside = False  # Whether converted code is running.
        self.same_memory: dict[str, str] = {}
        self.inner_sizes: set[Any] = set()  # The symbols that branches and loops have made.
        self.outer_sizes: set[Any] = set()  # Those that are older than the branch or loop being traced.
        self.one_or: dict[Any, int] = {}  # The sizes that are 1 on one path, each with its value on the other.
        self.subgraphs: dict[str, Any] = {}  # Modules, by their names in the root.
        self.inputs = [node for node in self.graph.find_nodes(op="placeholder") if nodes.is_tensor(node)]
        self.trainable = private.trainable_nodes(tracer)
        self.state_inputs: set[Node] = set()  # Parameters and buffers.
        self.assigned_buffers: dict[Node, Node] = {}  # For an input, the value that it must have in the end.
        self._has_choices = self._has_writes = False
        writes = (
            operand
            for node in self.graph.nodes
            if node.target is not aten.detach_.default
            for operand in nodes.written(node)
        )
        self.written_memories = set(map(nodes.memory_of, writes))
        self.tested_constants: set[str] = set()  # The memories whose values have decided a test.
        self._create_node, tracer.create_node = tracer.create_node, self._watch
        # The tracer has already bound the method that will make the output node, so that node is caught on the graph.
        self._add_node, self.graph.create_node = self.graph.create_node, self._watch_for_the_end

    def node_of(self, value: Any) -> Node:
        return self.tracer.create_arg(self.tracer.unwrap_proxy(value))

    def tensor_at(self, node: Node) -> Any:
        """A new tensor object that stands for the result of `node`, and about whose value nothing is known."""
        with private.untraced():
            return private.bind(self.tracer, node.meta["val"].detach(), node)

    def last_node(self) -> Node:
        return next(iter(reversed(self.graph.nodes)), None)

    def nodes_after(self, marker: Node) -> list[Node]:
        later = []
        for node in reversed(self.graph.nodes):
            if node is marker:
                break
            later.append(node)
        return later[::-1]

    @contextlib.contextmanager
    def construct(self, *, is_total: bool = False) -> Iterator[list[Any]]:
        """Emit nodes whose meaning for aliasing is the one event that is put in the list.

        `is_total` says that they raise nothing, whatever they are given.
        """
        marker, events = self.last_node(), []  # type: Node, list[Any]
        yield events
        made = self.nodes_after(marker)
        for node in made:
            node.meta[nodes.IS_TOTAL] = is_total
        made = [node for node in made if node.op == "call_function" and not nodes.is_size_arithmetic(node)]
        for node in made:
            node.meta[nodes.EVENT] = events[0] if node is made[-1] else None
        self._has_choices = True

    def may_be(self, result: Any, sources: list[Any]) -> None:
        """Note that in Python the new tensor `result` would have been one of `sources`."""
        with self.construct():
            node = nodes.root_of(self.node_of(result))
        arms: Any = [([], [nodes.memory_of(self.node_of(source))]) for source in sources]
        node.meta[nodes.EVENT] = aliasing.Choice(arms, [nodes.memory_of(node)])

    def _watch(self, kind: str, target: Any, args: Any, kwargs: Any, *rest: Any, **keywords: Any) -> Node:
        if kind == "get_attr" and private.is_stand_in(getattr(self.tracer.root, target, None)):
            raise refusal(
                "A tensor that was made in a staged branch or loop is used after it, and reached here through a "
                "library's own state",
                "Keep it in a variable, an attribute or a container of your own.",
            )
        with private.without_stack_traces(self.tracer) as wants_one:
            node = self._create_node(kind, target, args, kwargs, *rest, **keywords)
        if wants_one and kind not in ("placeholder", "output") and not node.stack_trace:
            node.stack_trace = _stack_trace()
        nodes.note_gradient(node)
        for operand in nodes.written(node):
            self._has_writes, node.meta[nodes.LOCATION] = True, user_location()
            if target is not aten.detach_.default:
                self.written_memories.add(nodes.memory_of(operand))
            if nodes.memory_of(operand) in self.tested_constants:
                raise refusal(
                    "This changes a tensor that outlives the call, and that an earlier test took for a constant",
                    "Register it with register_buffer().",
                )
            for view in nodes.lineage(operand):
                if view.target is aten.select.int and getattr(view.args[2], "target", operator.mod) != operator.mod:
                    self._count_from_the_front(view)
                elif view.target is operator.getitem and view.args[0].target is aten.unbind.int:
                    _select_in_place_of(view)
        return node

    def _watch_for_the_end(self, op: str, target: Any, args: Any = None, *rest: Any, **keywords: Any) -> Node:
        if op == "output":
            del self.graph.create_node
            args = self._finish(args)
        return self._add_node(op, target, args, *rest, **keywords)

    def _count_from_the_front(self, select: Node) -> None:
        """PyTorch cannot decompose a write through ``x[i]`` unless it knows the sign of `i`."""

        def call(function: Any, *operands: Any) -> Node:
            node = self._create_node("call_function", function, operands, {})
            values = torch.fx.node.map_arg(operands, lambda operand: operand.meta["val"])
            with private.untraced():
                node.meta["val"] = None if function is aten._assert_scalar.default else function(*values)
            return node

        array, axis, index = select.args
        with self.graph.inserting_before(select):
            size = array.meta["val"].shape[axis]
            size = size if type(size) is int else call(aten.sym_size.int, array, axis)
            from_the_front = call(operator.ge, call(operator.add, index, size), 0)
            for holds in from_the_front, call(operator.lt, index, size):
                call(aten._assert_scalar.default, holds, "index out of range")
            select.update_arg(2, call(operator.mod, index, size))
        select.meta[nodes.HAS_NEW_OFFSET] = True

    def _finish(self, outputs: Any) -> Any:
        returned: list[Node] = []
        torch.fx.node.map_arg(outputs, returned.append)
        if self._has_choices and self._has_writes:
            # A scalar argument plays the part of a number, and no caller counts on `n -= 1` reaching it.
            kept = [node for node in self.inputs if node.meta["val"].ndim] + [*self.state_inputs]
            kept += [
                *filter(nodes.is_tensor, self.graph.find_nodes(op="get_attr")),
                *self.assigned_buffers.values(),
                *returned,
            ]
            audit = aliasing.Audit(aliasing.events_of(self.graph.nodes), self.same_memory)
            audit.require_current(map(nodes.memory_of, kept))
        self._erase_leftovers({*returned, *self.assigned_buffers.values()})
        if self.trainable:
            outputs = self._guard_gradients(outputs, returned)
        if self.assigned_buffers:
            outputs = self._store_buffers(outputs)
        nodes.finish(self.graph)
        used = [self.subgraphs.get(node.target) for node in self.graph.find_nodes(op="get_attr")]
        private.compile_modules(list(self.subgraphs.values()), [module for module in used if module is not None])
        for graph in self.graph, *(module.graph for module in self.subgraphs.values()):
            for node in graph.nodes:
                if nodes.gives_new_size(node):  # Tracing the graph again would take it for a second source.
                    del node.meta["unbacked_bindings"]
                node.meta = {key: value for key, value in node.meta.items() if not key.startswith(nodes.PREFIX)}
        return outputs

    def _guard_gradients(self, outputs: Any, returned: list[Node]) -> Any:
        replaced = zero_cotangents.guard(self.tracer.root, self.graph, returned)
        return torch.fx.node.map_arg(outputs, lambda node: replaced.get(node, node))

    def note_choice(self, results: Any) -> None:
        """Note that in Python, some of what these tensors were picked from may go unused."""
        for result in results if isinstance(results, (list, tuple)) else [results]:
            if isinstance(result, torch.Tensor):
                self.node_of(result).meta[nodes.IS_CHOICE] = True

    def _erase_leftovers(self, needed: set[Node]) -> None:
        """Export keeps every node, even one that only an abandoned trace of some branch or loop used."""
        for node in reversed(self.graph.nodes):
            is_size = node.op == "call_function" and nodes.is_size_arithmetic(node)
            is_leftover = is_size or node.op == "get_attr" or node.target in _PURE
            if is_leftover and not node.users and node not in needed:
                self.graph.erase_node(node)

    def _store_buffers(self, outputs: Any) -> Any:
        modules = dict(list(self.last_node().meta.get("nn_module_stack", {}).items())[:1])  # The outermost.

        def call(function: Any, *operands: Node) -> Node:
            node = self._create_node("call_function", function, operands, {})
            node.meta.update(val=operands[0].meta["val"], nn_module_stack=modules)
            return node

        def rescued(node: Node) -> Node:
            return call(aten.clone.default, node) if nodes.root_of(node) in self.assigned_buffers else node

        outputs = torch.fx.node.map_arg(outputs, rescued)
        for buffer, value in [(buffer, rescued(value)) for buffer, value in self.assigned_buffers.items()]:
            call(aten.copy_.default, buffer, call(aten.detach.default, value))
        return outputs


def _stack_trace() -> str | None:
    """The running line of each `forward`. PyTorch would first format the whole stack, which staging makes deep."""
    lines = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == "forward":
            filename, line = frame.f_code.co_filename, frame.f_lineno
            lines.append(
                f'  File "{filename}", line {line}, in forward\n    {linecache.getline(filename, line).strip()}\n'
            )
        frame = frame.f_back
    return "".join(reversed(lines)).strip() or None


def _select_in_place_of(row: Node) -> None:
    """Autograd refuses a write into one of several views that a single operator has made."""
    rows, position = row.args
    row.target, row.args = aten.select.int, (rows.args[0], nodes.arguments(rows)["dim"], position)


def current() -> Session:
    tracer = private.current_tracer()
    session: Session = vars(tracer).get(_ATTRIBUTE) or vars(tracer).setdefault(_ATTRIBUTE, Session(tracer))
    return session
