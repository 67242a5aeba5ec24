"""Every graph loop is a `torch.while_loop`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.torch import aliasing, gradients, indexing, nodes, session, subgraphs, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import aten
from autograph_lite.frameworks.torch.writes import Written


def loop(
    body: Graph, state: list[Any], sequences: list[Any], length: int | None, stops: bool
) -> tuple[list[Any], list[Any]]:
    size = len(state)
    if length is not None:
        state = [*state, types.tensor_of(0)]

    def counted(values: list[Any]) -> list[Any]:
        if length is None:
            return body(values)
        results = body(values[:size] + [indexing.get_item(sequence, values[size]) for sequence in sequences])
        following = types.as_number(aten.add.Tensor(values[size], 1))
        return [*results[:size], following, *map(types.tensor_of, results[size:])]

    iteration = Fragment(counted, list(map(types.type_of, state)))
    if length is not None and (own := _counter(iteration, state[:size])) is not None:
        iteration, state, counter = _without_last_state(iteration, state, own), state[:size], own
    else:
        counter = (size, 0)
    bound = None if length is None else _Bound(*counter, length)
    last, stacked = _repeat(iteration, state, (lambda values: values[:1]) if stops else None, bound)
    return last[:size], stacked


def while_loop(test: Graph, body: Graph, state: list[Any]) -> list[Any]:
    # The operator needs at least one carry, and all the others may be loop-invariant.
    padded = [*state, types.tensor_of(True)]
    iteration = Fragment(lambda values: body(values[:-1]) + values[-1:], list(map(types.type_of, padded)))
    return _repeat(iteration, padded, lambda values: test(values[:-1]), None)[0][:-1]


def _repeat(
    iteration: Fragment, state: list[Any], test: Graph | None, bound: _Bound | None
) -> tuple[list[Any], list[Any]]:
    """Returns the last state and the stacked outputs."""
    # A loop-invariant tensor is not carried. It stays the outer tensor itself, so that in-place writes reach it.
    carried = [at for at in range(len(state)) if iteration.passed_on[at] != at] or [len(state) - 1]
    first = [state[at] for at in carried]
    carry_types = list(map(types.type_of, first))

    def whole(values: list[Any]) -> list[Any]:
        given = dict(zip(carried, values, strict=True))
        return [given.get(at, value) for at, value in enumerate(state)]

    def on_carries(values: list[Any]) -> list[Any]:
        results = iteration(whole(values))
        return [results[at] for at in carried] + results[len(state) :]

    step = Fragment(on_carries, carry_types)
    condition = None if test is None else Fragment(lambda values: test(whole(values)), carry_types)
    bound = bound and bound._replace(position=carried.index(bound.position))
    is_total = all(map(gradients.cannot_fail, filter(None, (step, condition))))
    with session.current().construct(is_total=is_total) as event:
        results = _emit(step, condition, first, bound, is_total)
        is_entered = bool(bound and bound.length and condition is None)
        event.append(_repetition(step, condition, first, results)._replace(is_entered=is_entered))
    return whole(types.marked_like(results[: len(first)], first)), results[len(first) :]


class _Bound(NamedTuple):
    """The state at `position` counts the iterations from `start`, and there are at most `length`."""

    position: int
    start: int
    length: int


def _counter(iteration: Fragment, state: list[Any]) -> tuple[int, int] | None:
    """The position and the initial value of a carry that already counts the iterations."""
    if len(iteration.inputs[-1].users) == 1:
        for at, (first, given, new) in enumerate(zip(state, iteration.inputs, iteration.outputs, strict=False)):
            start = nodes.constant_of(session.current().node_of(first))
            counts = new.target is aten.add.Tensor and new.args == (given, 1) and not new.kwargs
            if counts and types.is_number(first) and type(start) is int and first.dtype is torch.int64:
                return at, start
    return None


def _without_last_state(iteration: Fragment, state: list[Any], counter: tuple[int, int]) -> Fragment:
    def run(values: list[Any]) -> list[Any]:
        results = iteration([*values, values[counter[0]]])
        return results[: len(values)] + results[len(state) :]

    return Fragment(run, list(map(types.type_of, state[:-1])))


def repetition(
    events: list[Any], first: list[Any], inputs: list[str], outputs: list[str], results: list[Any]
) -> aliasing.Repeat:
    """What a loop means for aliasing. The outputs and the results that come after the carries are stacked."""

    def memories(values: list[Any]) -> list[str]:
        return [nodes.memory_of(session.current().node_of(value)) for value in values]

    # A stack of outputs stands for a list, which holds the very tensors of every iteration.
    stacks = [f"rows of {memory}" for memory in memories(results[len(first) :])]
    last = [[memory] for memory in outputs]
    for stack, sources in zip(stacks, last[len(first) :], strict=True):
        sources.append(stack)
    return aliasing.Repeat(memories(first) + stacks, inputs + stacks, events, last, memories(results))


def _repetition(step: Fragment, condition: Fragment | None, first: list[Any], results: list[Any]) -> aliasing.Repeat:
    repeat = repetition(step.events, first, step.input_memories, step.output_memories, results)
    if condition is None:
        return repeat
    session.current().same_memory.update(zip(condition.input_memories, step.input_memories, strict=True))
    flag = aliasing.flag_of(condition.outputs[0]) and condition.output_memories[0]
    return repeat._replace(test=condition.events, flag=flag)


def _emit(
    step: Fragment, condition: Fragment | None, first: list[Any], bound: _Bound | None, is_total: bool
) -> list[Any]:
    """Returns the last state, and then the stacked outputs."""
    written, size = Written([step]), len(first)
    rows = step.results[size:]
    if any(types.lost_axes(types.type_of(row)) for row in rows):
        cause = "A staged loop collects tensors whose sizes are known only when the graph runs"
        raise refusal(cause, "Reduce or pad each one, or use set_loop_options(unroll=True).")
    stacks = [
        aten.new_zeros.default(first[0], (bound.length, *r.shape), dtype=r.dtype, device=r.device)
        for r in rows
        if bound
    ]
    start = [*first, *stacks, *written.before]
    gradients.refuse_if_wrong([step], start, is_loop=True)

    end = size + len(stacks)

    def test(values: list[Any], *terms: Any) -> list[Any]:
        if condition:
            terms += (written.run(condition, values[:size], values[end:])[0],)
        if bound:
            terms += (aten.lt.Scalar(values[bound.position], bound.start + bound.length),)
        return [functools.reduce(aten.logical_and.default, terms)]

    def body(values: list[Any]) -> list[Any]:
        results = written.run(step, values[:size], values[end:])
        if bound and stacks:
            index = values[bound.position]
            index = aten.sub.Tensor(index, bound.start) if bound.start else index
            for at in range(size, end):
                results[at] = aten.index_put.default(values[at], [aten.unsqueeze.default(index, 0)], results[at])
        return results

    carry_types: list[ArrayType] = list(map(types.type_of, start))
    if not gradients.may_flow_into(start):
        return written.store(
            _detached(subgraphs.while_loop(Fragment(test, carry_types), Fragment(body, carry_types), start))
        )

    def repaired(runs: Any = None) -> list[Any]:
        # Gating replaces floats by zeros, which may satisfy a loop condition that the real values fail.
        terms = [runs] if runs is not None and condition and _reads_floats(condition) else []
        tested, iteration, state = (
            Fragment(lambda values: test(values, *terms), carry_types),
            Fragment(body, carry_types),
            start,
        )
        operands = {node: session.current().tensor_at(node) for node in iteration.free_tensors()}
        if runs is not None:
            state = [gradients.gated(runs, value) for value in state]
            operands = {node: gradients.gated(runs, value) for node, value in operands.items()}
            tested.use(operands)
            iteration.use(operands)
        return subgraphs.while_loop(tested, iteration, gradients.tied(state, list(operands.values())))

    if (bound is None or bound.length) and (condition is None or _starts_true(condition, first)):
        return written.store(list(map(types.copy, repaired())))  # Its own results cannot be changed in place.
    # PyTorch differentiates a loop that makes no iteration as if it had made one. If that is harmless, it is enough
    # to discard what it gives, which costs far less than a conditional around the loop.
    runs = test(start)[0]
    if is_total:
        pairs = zip(repaired(runs), start, strict=True)
        return written.store([_if_it_ran(runs, a, b) if a.is_floating_point() else types.copy(a) for a, b in pairs])
    arms: list[Callable[[], list[Any]]] = [repaired, lambda: start]
    return written.store(gradients.cond(runs, arms, start, repair=True))


def _if_it_ran(runs: Any, last: Any, first: Any) -> Any:
    result = aten.where.self(runs, last, first)
    session.current().node_of(result).meta[nodes.IS_LOOP_RESULT] = True
    return result


def _starts_true(condition: Fragment, first: list[Any]) -> bool:
    flag = condition.passed_on[0]
    node = condition.free.get(condition.outputs[0]) if flag is None else session.current().node_of(first[flag])
    return node is not None and nodes.constant_of(node) is True


def _reads_floats(fragment: Fragment) -> bool:
    used = [node for node in fragment.inputs if node.users] + fragment.free_tensors()
    return any(gradients.is_inexact(node.meta["val"]) for node in used)


def _detached(results: list[Any]) -> list[Any]:
    """A loop without the repairs must have no gradient at all, as under `no_grad` it would not."""
    return [aten.detach.default(result) if gradients.is_inexact(result) else result for result in results]
