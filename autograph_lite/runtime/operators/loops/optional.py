"""A long loop that Python could make by itself becomes a graph loop, unless that would change anything."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from autograph_lite.frameworks.active import array_backend, tracing_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Cure, KeptInPython, Restart, cure_for, state
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.loop_options import LoopOptions
from autograph_lite.runtime.operators.loops import iterables, stepping
from autograph_lite.runtime.operators.loops.iterables import SHORT, SHORT_NEST
from autograph_lite.runtime.operators.loops.planner import MOST_PEELED, StagedFor
from autograph_lite.runtime.staging import journal
from autograph_lite.runtime.staging.loop_type_cache import call_site
from autograph_lite.runtime.staging.loop_variables import Variables


class OptionalLoop:
    """One run of such a loop. It may be tried again after Python has made an iteration."""

    def __init__(self, iterator: Any, body: Callable[[Any], Any], options: LoopOptions, stop: Any = None) -> None:
        self._iterator, self._body, self._options, self._stop = iterator, body, options, stop
        sequence = iterables.describe(iterator, tracing_backend())
        self._length = sequence.length if sequence and type(sequence.length) is int else 0
        is_long = self._length > SHORT or (self._length > 3 and self._length * state.copies > SHORT_NEST)
        is_free = options.unroll is None and options.maximum_iterations is None
        self.is_open = is_long and is_free and call_site() not in state.unrolled_sites

    @contextlib.contextmanager
    def in_python(self) -> Iterator[None]:
        """Around the iterations that Python makes."""
        outer, state.copies = state.copies, state.copies * max(self._length, 1)
        try:
            yield
        finally:
            state.copies = outer

    def stage(self, variables: Variables, made: int) -> bool:
        """Try the iterations that are left after `made`. If that fails, all is as it was."""
        heap = Heap((root, "") for root in (*variables.closures, *iterables.parts_of(self._iterator)))
        backend = _backend_among(heap)
        if backend is None or made == self._length:  # The first iteration may make the first array.
            return made > 0 and self._give_up("it touches no traced value")
        own = set(map(id, iterables.parts_of(self._iterator)))
        if held := next((kind for each, _, kind in heap.opaque if not kind.restore and id(each) not in own), None):
            return self._give_up(f"it can reach {held.what}")
        sequence, sites, copies = iterables.describe(self._iterator, backend), set(state.unrolled_sites), state.copies
        if sequence is None or backend.target is None:
            return self._give_up("")
        try:
            state.copies //= self._length if made else 1
            StagedFor(backend, variables, self._options, self._body, self._stop).run_optional(sequence)
        except (Exception, Restart) as error:
            state.unrolled_sites = sites  # An inner loop may have failed only for want of this one's index.
            if cure_for(error) is Cure.NONE and not isinstance(error, KeptInPython):
                raise
            may_settle = isinstance(error, Restart) or cure_for(error) is Cure.PEEL
            return not (may_settle and made < MOST_PEELED) and self._give_up(_reason(error))
        finally:
            state.copies = copies
        stepping.catch_up(self._iterator, sequence.length)
        next(self._iterator, None)
        return True

    def _give_up(self, reason: str) -> bool:
        self.is_open = False
        state.unrolled_sites.add(call_site())
        journal.loop_kept(reason and f"not a graph loop, since {reason}")
        return False


def _backend_among(heap: Heap) -> Backend | None:
    backends = filter(None, (array_backend(array) for array, _ in heap.arrays))
    return next((backend for backend in backends if backend.tracing()), None)


def _reason(error: BaseException) -> str:
    if isinstance(error, KeptInPython):
        return str(error)
    return "its body needs Python's own values" if isinstance(error, Exception) else "its state keeps changing its form"
