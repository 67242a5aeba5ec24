"""Every graph loop is a `torch.while_loop`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.torch import aliasing, gradients, indexing, nodes, session, subgraphs, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import aten
from autograph_lite.frameworks.torch.writes import Written


def loop(
    body: Graph, state: list[Any], sequences: list[Any], length: int | None, stops: bool
) -> tuple[list[Any], list[Any]]:
    trace, size = session.current(), len(state)
    if length is not None:
        state = [*state, types.tensor_of(0)]

    def counted(values: list[Any]) -> list[Any]:
        if length is None:
            return body(values)
        results = body(values[:size] + [indexing.get_item(sequence, values[size]) for sequence in sequences])
        following = types.as_number(aten.add.Tensor(values[size], 1))
        return [*results[:size], following, *map(types.tensor_of, results[size:])]

    trip = Fragment(counted, list(map(types.type_of, state)))
    if length is not None and (own := _counter(trip, state[:size])) is not None:
        trip, state, counter = _without_last_state(trip, state, own), state[:size], own
    else:
        counter = (size, 0)
    # A tensor that every trip hands on is not state. It is the older tensor itself, and writes must reach that.
    moving = [at for at in range(len(state)) if trip.passed_on[at] != at or (stops and at == 0)]

    def on_moving(values: list[Any]) -> list[Any]:
        given = dict(zip(moving, values, strict=True))
        results = trip([given.get(at, first) for at, first in enumerate(state)])
        return [results[at] for at in moving] + results[len(state) :]

    first = [state[at] for at in moving]
    step = Fragment(on_moving, list(map(types.type_of, first)))
    bound = None if length is None else _Bound(moving.index(counter[0]), counter[1], length)
    with trace.construct() as event:
        results = _emit(step, first, bound, stops)
        event.append(_repetition(step, first, results, stops))
    last = dict(zip(moving, types.marked_like(results[: len(first)], first), strict=True))
    return [last.get(at, state[at]) for at in range(size)], results[len(first) :]


class _Bound(NamedTuple):
    """The state at `position` counts the trips from `start`, and there are at most `length`."""

    position: int
    start: int
    length: int


def _counter(trip: Fragment, state: list[Any]) -> tuple[int, int] | None:
    """The position and the first value of some state that counts the trips already."""
    if len(trip.inputs[-1].users) == 1:
        for at, (first, given, new) in enumerate(zip(state, trip.inputs, trip.outputs, strict=False)):
            start = nodes.constant_of(session.current().node_of(first))
            counts = new.target is aten.add.Tensor and new.args == (given, 1) and not new.kwargs
            if counts and types.is_number(first) and type(start) is int and first.dtype is torch.int64:
                return at, start
    return None


def _without_last_state(trip: Fragment, state: list[Any], counter: tuple[int, int]) -> Fragment:
    def run(values: list[Any]) -> list[Any]:
        results = trip([*values, values[counter[0]]])
        return results[: len(values)] + results[len(state) :]

    return Fragment(run, list(map(types.type_of, state[:-1])))


def _repetition(step: Fragment, first: list[Any], results: list[Any], stops: bool) -> aliasing.Repeat:
    def memories(values: list[Any]) -> list[str]:
        return [nodes.memory_of(session.current().node_of(value)) for value in values]

    # A stack of outputs stands for a list, which holds the very tensors of every trip.
    stacks = [f"rows of {memory}" for memory in memories(results[len(first) :])]
    last = [[memory] for memory in step.output_memories]
    for stack, sources in zip(stacks, last[len(first) :], strict=True):
        sources.append(stack)
    state = step.input_memories + stacks
    return aliasing.Repeat(memories(first) + stacks, state, step.events, last, memories(results), stops)


def _emit(step: Fragment, first: list[Any], bound: _Bound | None, stops: bool) -> list[Any]:
    """Returns the last state, and then the stacked outputs."""
    written, size = Written([step]), len(first)
    rows = step.results[size:]
    stacks = [
        aten.new_zeros.default(first[0], (bound.length, *r.shape), dtype=r.dtype, device=r.device)
        for r in rows
        if bound
    ]
    start = [*first, *stacks, *written.before]
    gradients.refuse_if_wrong([step], start, is_loop=True)

    def test(values: list[Any]) -> list[Any]:
        if bound is None:
            return values[:1]
        has_trips = aten.lt.Scalar(values[bound.position], bound.start + bound.length)
        return [aten.logical_and.default(values[0], has_trips) if stops else has_trips]

    def body(values: list[Any]) -> list[Any]:
        end = size + len(stacks)
        results = written.run(step, values[:size], values[end:])
        if bound and stacks:
            index = values[bound.position]
            index = aten.sub.Tensor(index, bound.start) if bound.start else index
            for at in range(size, end):
                results[at] = aten.index_put.default(values[at], [aten.unsqueeze.default(index, 0)], results[at])
        return results

    kinds: list[ArrayType] = list(map(types.type_of, start))
    if not gradients.may_flow_into(start):
        return written.store(_detached(subgraphs.while_loop(Fragment(test, kinds), Fragment(body, kinds), start)))

    def repaired(runs: Any = None) -> list[Any]:
        trip, state = Fragment(body, kinds), start
        operands = list(map(session.current().tensor_at, trip.free_tensors()))
        if runs is not None:
            state, operands = ([gradients.gated(runs, value) for value in group] for group in (state, operands))
            trip.use(operands)
        return subgraphs.while_loop(Fragment(test, kinds), trip, gradients.tied(state, operands))

    if (bound is None or bound.length) and (not stops or _is_true(first[0])):
        return written.store(list(map(types.copy, repaired())))  # Its own results cannot be changed in place.
    # PyTorch differentiates a loop that makes no trip as if it had made one. If that trip is harmless, it is enough
    # to discard what it gives, which costs far less than a conditional around the loop.
    runs = test(start)[0]
    if gradients.cannot_fail(step):
        pairs = zip(repaired(runs), start, strict=True)
        return written.store(
            [aten.where.self(runs, a, b) if a.is_floating_point() else types.copy(a) for a, b in pairs]
        )
    arms: list[Callable[[], list[Any]]] = [repaired, lambda: start]
    return written.store(gradients.cond(runs, arms, start, repair=True))


def _is_true(flag: Any) -> bool:
    return nodes.constant_of(session.current().node_of(flag)) is True


def _detached(results: list[Any]) -> list[Any]:
    """A loop without the repairs must have no gradient at all, as under `no_grad` it would not."""
    return [aten.detach.default(result) if gradients.is_inexact(result) else result for result in results]
