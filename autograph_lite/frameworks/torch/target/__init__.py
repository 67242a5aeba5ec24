"""PyTorch as the optimiser sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.replay.iterations import ReplayingTarget
from autograph_lite.frameworks.replay.recording import Declined, Value
from autograph_lite.frameworks.target import Bounds, End, Iteration, Start, Summary
from autograph_lite.frameworks.torch import conditionals, constants, gradients, nodes, private, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import aten
from autograph_lite.frameworks.torch.target import arrays, plain_loops
from autograph_lite.frameworks.torch.target.iterations import TorchIteration, own_tensor
from autograph_lite.frameworks.torch.target.reading import Reader, TorchRecording, type_at
from autograph_lite.frameworks.torch.writes import Written


class TorchTarget(ReplayingTarget):
    def device(self) -> str:
        places = {node.meta["val"].device.type for node in session.current().inputs} - {"cpu", "meta"}
        return "tpu" if "xla" in places else "gpu" if places else "cpu"

    def conditional_factor(self) -> int:
        """PyTorch traces the backward pass of `torch.cond` on every call, which takes milliseconds."""
        return 256 if torch.is_grad_enabled() and session.current().trainable else 1

    def kept_state(self, value: Any) -> object:
        return private.buffers_of(value) if issubclass(type(value), torch.nn.Module) else None

    def constant_truth(self, condition: Any) -> bool | None:
        return constants.truth(condition)

    def summarise(self, graph: Graph) -> Summary:
        if not isinstance(graph, Fragment):
            return Summary()
        recording = TorchRecording()
        try:
            reader = Reader(recording, {node: Value(type_at(node)) for node in graph.inputs})
            results = reader.fragment(graph)
            changed = [*graph.written.values(), *(graph.inputs[at] for at in graph.written_inputs)]
            return recording.summary([*results, *map(reader.value, changed)])
        except Declined as found:
            return Summary(obstacle=str(found))

    def select(self, predicate: Any, if_true: Graph, if_false: Graph) -> list[Any] | None:
        trace, predicate = session.current(), types.tensor_of(predicate)
        arms = [Fragment(arm, []) for arm in (if_true, if_false)]
        recording, written = TorchRecording(), Written(arms)

        def read(arm: Fragment) -> list[Value]:
            reader = Reader(recording, dict(zip(written.roots, befores, strict=True)), written.memories)
            return [*reader.fragment(arm), *map(reader.value, written.roots)]

        try:
            flag, befores = recording.outside(trace.node_of(predicate)), list(map(recording.outside, written.roots))
            pairs = recording.either(flag, lambda: read(arms[0]), lambda: read(arms[1]))
            chosen = [recording.chosen(flag, *pair) for pair in pairs]
        except Declined:
            return None

        def emit() -> list[Any]:
            marker, given = trace.last_node(), {}
            if gradients.may_flow_into(written.before):  # The backward pass may read what is about to be overwritten.
                given = dict(zip(befores, map(types.copy, written.before), strict=True))
            with arrays.replaying():
                results = recording.emit(chosen, given)
            made = set(trace.nodes_after(marker))
            return written.store([own_tensor(result, made) for result in results])

        return conditionals.choice(predicate, arms, emit)

    def against_staging(self, body: Graph, ends: Sequence[End]) -> str:
        assert isinstance(body, Fragment)
        return plain_loops.against_staging(body, ends)

    def against_order(self, body: Graph) -> str:
        assert isinstance(body, Fragment)
        return plain_loops.against_order(body)

    def speculate(self, graph: Graph, taken: Any, inputs: list[Any]) -> list[Any]:
        return graph(inputs)  # `iteration` reads all of it under the mask.

    def iteration(
        self,
        function: Graph,
        inputs: list[ArrayType],
        counter: Bounds,
        bounds_of: Callable[[Any], Bounds | None],
        start: Start,
    ) -> Iteration | None:
        try:
            return TorchIteration(function, inputs, counter, start.state, start.is_masked)
        except Declined:
            return None

    def with_derivative_of(self, fast: Callable[..., Any], exact: Callable[..., Any], operands: list[Any]) -> Any:
        trace = session.current()
        if not torch.is_grad_enabled() or not any(nodes.may_have_gradient(trace.node_of(each)) for each in operands):
            return fast(*operands)
        sloped = exact(*operands)
        if isinstance(sloped, list) or not sloped.is_floating_point():
            return sloped
        value = fast(*operands)  # The other may differ in its last bit.
        zero = aten.nan_to_num.default(aten.sub.Tensor(aten.detach.default(sloped), sloped), 0.0)
        return types.marked_like([aten.sub.Tensor(aten.detach.default(value), zero)], [value])[0]
