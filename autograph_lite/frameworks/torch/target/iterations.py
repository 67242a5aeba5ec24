"""An iteration's writes in place become state, and are made once after all the iterations."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.replay.iterations import RecordedIteration
from autograph_lite.frameworks.replay.recording import Declined, Line, Value
from autograph_lite.frameworks.target import Bounds
from autograph_lite.frameworks.torch import gradients, loops, nodes, session, subgraphs, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.target import arrays
from autograph_lite.frameworks.torch.target.reading import Reader, TorchRecording, type_at
from autograph_lite.frameworks.torch.writes import Written


class TorchIteration(RecordedIteration):
    def __init__(
        self, function: Graph, of: list[ArrayType], counter: Bounds, state: list[Any], is_masked: bool
    ) -> None:
        self._state, self._start, self._is_masked = state, len(of) - len(state), is_masked
        self._body, invariant = _with_invariants_outside(Fragment(function, of), of, state)
        if self._body.written_inputs:
            raise Declined("a write into a tensor that the next iteration does not get")
        recording, roots = TorchRecording(counter), self._body.written.values()
        inputs = [Value(each._replace(weak=False)) for each in of]
        befores = [Value(type_at(root)) for root in roots]
        inputs[0].line = Line(1, 0)
        reader = Reader(recording, dict(zip((*self._body.inputs, *roots), (*inputs, *befores), strict=True)))
        with recording.only_where(inputs[1] if is_masked else None):
            outputs = reader.fragment(self._body)
        afters = list(map(reader.value, roots))
        if is_masked:
            afters = [recording.where(inputs[1], *pair) for pair in zip(afters, befores, strict=True)]
        for at in invariant:
            outputs[1 + at] = inputs[self._start + at]
        end = 1 + len(state)
        super().__init__(recording, inputs + befores, [*outputs[:end], *afters, *outputs[end:]])
        if any(each.type.extra != types.CPU for each in (*inputs, *befores, *(value for value, _ in self._operations))):
            raise Declined("a tensor on an accelerator")  # The counter and Python's numbers are not there.
        self._writes = Written([self._body])
        self.written = self._writes.before

    def run(self, *arguments: Any) -> list[Any]:
        with arrays.replaying():
            return super().run(*arguments)

    def around(self, emit: Graph) -> list[Any]:
        trace, size = session.current(), len(self._state)
        with trace.construct() as event:
            marker = trace.last_node()
            # The backward pass may read what is about to be overwritten.
            go, *values = emit([types.copy(each) if gradients.may_flow_into([each]) else each for each in self.written])
            made, end = set(trace.nodes_after(marker)), size + len(self.written)
            values = [
                value if at < size and value is self._state[at] else own_tensor(value, made)
                for at, value in enumerate(values)
            ]
            self._writes.store(values[size:end])
            carried = [at for at in range(size) if values[at] is not self._state[at]]
            inner = self._body.input_memories[self._start :], self._body.output_memories[1:]
            event.append(
                loops.repetition(
                    self._body.events,
                    [self._state[at] for at in carried],
                    [inner[0][at] for at in carried],
                    [inner[1][at] for at in carried] + inner[1][size:],
                    [values[at] for at in carried] + values[end:],
                )._replace(is_entered=not self._is_masked)
            )
        return [go, *values]


def own_tensor(value: Any, made: set[nodes.Node]) -> Any:
    """The value in memory that nothing else has. `made` are the nodes whose memory is still free to take."""
    node = session.current().node_of(value)
    root = nodes.root_of(node)
    if root in made and subgraphs.is_dense(value) and root.meta["val"].numel() == value.numel():
        made.remove(root)
        return value
    return types.marked_like([types.copy(value)], [value])[0]


def _with_invariants_outside(body: Fragment, of: list[ArrayType], state: list[Any]) -> tuple[Fragment, list[int]]:
    """What each iteration hands on is the outer tensor itself, so that a write reaches all its names."""
    start = len(of) - len(state)
    invariant = [at for at in range(len(state)) if body.passed_on[1 + at] == start + at]

    def run(values: list[Any]) -> list[Any]:
        return body([state[at - start] if at - start in invariant else value for at, value in enumerate(values)])

    return Fragment(run, of) if invariant else body, invariant
