"""`torch.cond`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.torch import aliasing, broadcasting, gradients, nodes, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.varying_sizes import Padding
from autograph_lite.frameworks.torch.writes import Written


def cond(predicate: Any, if_true: Graph, if_false: Graph) -> list[Any]:
    predicate, arms = types.tensor_of(predicate), [Fragment(arm, []) for arm in (if_true, if_false)]
    written = Written(arms)
    like = arms[0].results
    gradients.refuse_if_wrong(arms, like + written.before, is_loop=False)

    def emit() -> list[Any]:
        repair = gradients.is_expected(like + written.before)
        padding = Padding.of_arms(like, arms[1].results, is_differentiated=repair)

        def run(arm: Fragment) -> list[Any]:
            return padding.padded(written.run(arm, [], written.before))

        runs: Any = [functools.partial(run, arm) for arm in arms]
        outputs = [*like, *padding.example_sizes(), *written.before]
        results = padding.trimmed(written.store(gradients.cond(predicate, runs, outputs, repair=repair)))
        for result, *sides in zip(results, like, arms[1].results, strict=True):
            broadcasting.note_sizes(result, sides)
        return results

    return choice(predicate, arms, emit)


def choice(predicate: Any, arms: list[Fragment], emit: Callable[[], list[Any]]) -> list[Any]:
    """``emit()``, which chooses between the arms in any way. Its results may be, in Python, those of either."""
    trace = session.current()
    test = aliasing.Step([nodes.memory_of(trace.node_of(predicate))], [], None, None)
    with trace.construct() as event:
        results = emit()
        paths = [([test, *arm.events], arm.output_memories) for arm in arms]
        memories = [nodes.memory_of(trace.node_of(result)) for result in results]
        flag = aliasing.flag_of(trace.node_of(predicate))
        event.append(aliasing.Choice(paths, memories, flag, types.is_number(predicate)))
    return types.marked_like(results, arms[0].results)
