"""TensorFlow as the optimiser sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.replay.iterations import RecordedIteration, ReplayingTarget
from autograph_lite.frameworks.replay.recording import Declined, Line, Recording, Value
from autograph_lite.frameworks.target import Bounds, End, Iteration, Start, Summary
from autograph_lite.frameworks.tensorflow import conditionals, devices, effects, private, types, zero_cotangents
from autograph_lite.frameworks.tensorflow.target import plain_loops, reading
from autograph_lite.frameworks.tensorflow.target.arrays import TensorFlowArrays
from autograph_lite.frameworks.tensorflow.target.reading import Reader
from autograph_lite.frameworks.tensorflow.traces import Trace, placeholder
from autograph_lite.frameworks.tensorflow.types import unwrapped, wrapped


class TensorFlowTarget(ReplayingTarget):
    def device(self) -> str:
        return devices.of_graph()

    def summarise(self, graph: Graph) -> Summary:
        if not isinstance(graph, Trace):
            return Summary()
        reader = Reader(recording := Recording(TensorFlowArrays()))
        try:
            reader.trace(graph, [Value(reading.type_of(each)) for each in graph.inputs])
            return recording.summary([reader.value(unwrapped(each)) for each in graph.outputs if graph.has(each)])
        except Declined as found:
            return Summary(obstacle=str(found))

    def select(self, predicate: Any, if_true: Graph, if_false: Graph) -> list[Any] | None:
        arms, outputs, of = conditionals.extended(if_true, if_false)
        reader = Reader(recording := Recording(TensorFlowArrays()))

        def read(side: int) -> list[Value]:
            reader.graph(arms[side].graph)
            return list(map(reader.value, outputs[side]))

        try:
            flag = reader.value(unwrapped(predicate))
            pairs = recording.either(flag, lambda: read(0), lambda: read(1))
            wanted = [*(recording.chosen(flag, *pair) for pair in pairs), *(holds for holds, _ in recording.checks)]
        except Declined:
            return None
        if not pairs or self._misses_bad_index(recording, wanted):  # `cond` makes a lone check cheaply.
            return None
        results = recording.emit(wanted, {})
        for holds, (_, message) in zip(results[len(pairs) :], recording.checks, strict=True):
            effects.assert_(holds, message)
        return [wrapped(tf.convert_to_tensor(result), each) for result, each in zip(results, of, strict=False)]

    def _misses_bad_index(self, recording: Recording, results: Sequence[Value]) -> bool:
        """On an accelerator, a gather gives zeros where indexing would fail."""
        needed = recording.needed(results)
        return self.device() != "cpu" and any(operation.name == "may fail" for _, operation in needed)

    def against_staging(self, body: Graph, ends: Sequence[End]) -> str:
        assert isinstance(body, Trace)
        return plain_loops.against_staging(body, ends)

    def against_order(self, body: Graph) -> str:
        assert isinstance(body, Trace)
        return plain_loops.against_order(body)

    def speculate(self, graph: Graph, taken: Any, inputs: list[Any]) -> list[Any]:
        """It only stands for the trace, all of which `iteration` reads under the mask."""
        assert isinstance(graph, Trace)
        inner = [each for each in graph.outputs if graph.has(each)]
        given = list(map(unwrapped, inputs))
        stubs = [placeholder(reading.type_of(unwrapped(each))) for each in inner]
        call = tf.raw_ops.IdentityN(input=[*stubs, tf.constant(0)])
        setattr(call[0].op, reading.CALL, (graph, given, [*map(unwrapped, inner), call[0].op.inputs[-1]]))
        results = iter(call)
        return [wrapped(next(results), types.type_of(each)) if graph.has(each) else each for each in graph.outputs]

    def iteration(
        self,
        function: Graph,
        inputs: list[ArrayType],
        counter: Bounds,
        bounds_of: Callable[[Any], Bounds | None],
        start: Start,
    ) -> Iteration | None:
        scratch = private.OpenGraph("body")
        with scratch.extending():
            stubs = list(map(placeholder, inputs))
            results = function([wrapped(*pair) for pair in zip(stubs, inputs, strict=True)])
            tensors = list(map(unwrapped, results))
        reader = Reader(recording := Recording(TensorFlowArrays(), counter))
        try:
            given = [Value(reading.type_of(stub)) for stub in stubs]
            given[0].line = Line(1, 0)
            reader.bind(stubs, given)
            with recording.only_where(given[1] if start.is_masked else None):
                reader.graph(scratch.graph)
            outputs = list(map(reader.value, tensors))
        except Declined:
            return None
        if self._misses_bad_index(recording, outputs):
            return None
        return _Iteration(recording, given, outputs, list(map(types.type_of, results)))


class _Iteration(RecordedIteration):
    def __init__(self, recording: Recording, inputs: list[Value], outputs: list[Value], of: list[ArrayType]) -> None:
        super().__init__(recording, inputs, outputs)
        self._types = of

    def run(
        self, first: Any, count: int, shared: dict[Any, Any], rows: dict[Any, Any], wanted: Sequence[Any]
    ) -> list[Any]:
        shared, rows = ({key: unwrapped(value) for key, value in each.items()} for each in (shared, rows))
        stacks = super().run(first if type(first) is int else unwrapped(first), count, shared, rows, wanted)
        zero_cotangents.guard_ancestors(stacks)  # As in a While, a path may not need all that an iteration makes.
        return stacks

    def around(self, emit: Graph) -> list[Any]:
        """A stack of Python's numbers stays one."""
        pairs = zip(emit([]), self._types, strict=True)
        return [wrapped(value, of) if type(value) is private.SymbolicTensor else value for value, of in pairs]

    def check(self, flags: list[Any], messages: list[Any]) -> None:
        holds = tf.reshape(tf.stack(flags, 1), [-1])
        first = tf.argmax(tf.cast(tf.logical_not(holds), tf.int8)) % len(messages) if messages[1:] else None
        effects.assert_(tf.reduce_all(holds), messages[0] if first is None else tf.gather(messages, first))
