"""What each loop settled on the last time that the loop around it was traced.

A loop whose state changes type is traced again, and so is every loop inside it. Were the inner ones to start from
nothing each time, the work would double with each level of nesting.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Hashable, Iterator

from autograph_lite.conversion.frames import converted_frames
from autograph_lite.runtime.context import state
from autograph_lite.runtime.staging.carries import Carry


def call_site() -> Hashable:
    """The running line of converted code, with the lines that called it."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in converted_frames())


class LoopTypes:
    def __init__(self) -> None:
        self.settled: list[tuple[int, object, Carry]] = []  # Each with its position in the snapshot, and its key.
        self.body_makes_test = False  # Whether its test has turned out to be more than a function of its state.
        self.has_been_draft = False
        self._inner: dict[Hashable, LoopTypes] = collections.defaultdict(LoopTypes)
        self._visits: collections.Counter[Hashable] = collections.Counter()

    @staticmethod
    def here() -> LoopTypes:
        outer: LoopTypes | None = state.loop_types
        if outer is None:
            return LoopTypes()
        site = call_site()
        outer._visits[site] += 1
        return outer._inner[site, outer._visits[site]]

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        outer, state.loop_types = state.loop_types, self
        self._visits.clear()
        try:
            yield
        finally:
            state.loop_types = outer
