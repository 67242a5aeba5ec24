"""What each loop settled on the last time that the loop around it was traced.

A loop whose state changes type is traced again, and so is every loop inside it. Were the inner ones to start from
nothing each time, the work would double with each level of nesting.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from autograph_lite.conversion.frames import converted_frames
from autograph_lite.runtime.context import state


def call_site() -> tuple[Any, ...]:
    """The running line of converted code, with the lines that called it."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in converted_frames())


class LoopMemory:
    def __init__(self) -> None:
        self.settled: list[Any] = []
        self.iteration_makes_test = False  # Whether its test has turned out to be more than a function of its state.
        self._inner: dict[Any, LoopMemory] = collections.defaultdict(LoopMemory)
        self._visits: collections.Counter[Any] = collections.Counter()

    @staticmethod
    def here() -> LoopMemory:
        outer: LoopMemory | None = state.loop_memory
        if outer is None:
            return LoopMemory()
        site = call_site()
        outer._visits[site] += 1
        return outer._inner[site, outer._visits[site]]

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        outer, state.loop_memory = state.loop_memory, self
        self._visits.clear()
        try:
            yield
        finally:
            state.loop_memory = outer
