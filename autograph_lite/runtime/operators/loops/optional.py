"""A long loop that Python could make by itself becomes a graph loop, unless that would change anything."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable
from typing import Any

from autograph_lite.frameworks.active import array_backend, tracing_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Cure, KeptInPython, Restart, cure_for, state
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.loop_options import LoopOptions
from autograph_lite.runtime.operators.iterators import PlainRows, Rows
from autograph_lite.runtime.operators.loops import iterables, stepping
from autograph_lite.runtime.operators.loops.iterables import SHORT, SHORT_NEST
from autograph_lite.runtime.operators.loops.planner import MOST_PEELED, StagedFor
from autograph_lite.runtime.staging import journal
from autograph_lite.runtime.staging.loop_type_cache import call_site
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.staging.rewinding import Mark
from autograph_lite.runtime.values.facts import are_static

_RANGE_ITERATOR = type(iter(range(0)))


class OptionalLoop:
    """One run of such a loop. It may be tried again after Python has made an iteration."""

    def __init__(
        self, iterator: Any, length: int, body: Callable[[Any], Any], options: LoopOptions, stop: Any, is_shared: bool
    ) -> None:
        self._iterator, self._length, self._is_shared = iterator, length, is_shared
        self._body, self._options, self._stop = body, options, stop
        is_long = length > SHORT or (length > 3 and length * state.copies > SHORT_NEST)
        # NumPy code nests its loops deeply, and was never meant to be unrolled.
        is_long |= state.numpy and (_has_loop(body) or (length > 3 and bool(state.loops)))
        is_free = options.unroll is None and options.maximum_iterations is None
        self.is_open = is_long and is_free and call_site() not in state.python_sites

    @staticmethod
    def over(
        iterator: Any, body: Callable[[Any], Any], options: LoopOptions, stop: Any, is_shared: bool
    ) -> OptionalLoop | None:
        """None unless a graph could take the iterator's items. It `is_shared` if the program may use it again."""
        sequence = iterables.describe(iterator, tracing_backend())
        if not (sequence and type(sequence.length) is int and sequence.length > 1):
            return None
        return OptionalLoop(iterator, sequence.length, body, options, stop, is_shared)

    def in_python(self, item: object) -> None:
        outer, state.copies = state.copies, state.copies * self._length
        try:
            self._body(item)
        finally:
            state.copies = outer

    def can_take_back(self) -> bool:
        """Whether its first iteration is to be made by `with_traced_exit`."""
        is_long_range = self.is_open and self._length > SHORT + 1 and type(self._iterator) is _RANGE_ITERATOR
        if not (self._stop and is_long_range) or self._is_shared or state.axes:
            return False
        return bool((target := tracing_backend().target) and target.erasable())

    def with_traced_exit(self, variables: Variables) -> bool:
        """Make the first iteration. If its exit is traced, take it back, so that the body is compiled only once.

        Returns whether the whole loop has been staged. Otherwise the first iteration has been made.
        """
        backend, whole, first = tracing_backend(), copy.copy(self._iterator), next(self._iterator)
        is_erasable, sites = backend.target and backend.target.erasable(), _sites()
        with Mark(variables.closures) as mark, journal.revocable() as revoke:
            self.in_python(first)
            is_traced = backend.is_traced(stopped := self._stop()) and not are_static(stopped)
            if not (is_traced and is_erasable and is_erasable() and mark.can_rewind(has_no_effects=True)):
                return False
            mark.rewind()
            revoke()
        try:
            StagedFor(backend, variables, self._options, self._body, self._stop).run_whole(whole)
        except Exception as error:
            if cure_for(error) is Cure.NONE:
                raise
        else:
            return True
        state.unrolled_sites, state.python_sites = sites
        self.in_python(first)  # Later iterations may need what it does, as when it sets a variable that was None.
        return False

    def stage(self, variables: Variables, made: int) -> bool:
        """Try the iterations that are left after `made`. If that fails, all is as it was."""
        heap = Heap((root, "") for root in (*variables.closures, *iterables.parts_of(self._iterator)))
        backend = _backend_among(heap)
        if backend is None:  # The first iteration may make the first array.
            return made > 0 and self._give_up("it touches no traced value")
        own = set(map(id, iterables.parts_of(self._iterator)))
        if held := next((kind for each, _, kind in heap.opaque if not kind.restore and id(each) not in own), None):
            return self._give_up(f"the {held.what} that it can reach cannot be rolled back")
        sequence, sites = iterables.describe(self._iterator, backend), _sites()
        if sequence is None or not sequence.length or backend.target is None:
            return self._give_up("")
        try:
            StagedFor(backend, variables, self._options, self._body, self._stop).run_optional(sequence)
        except (Exception, Restart) as error:
            # An inner loop may have failed only for want of this one's index.
            state.unrolled_sites, state.python_sites = sites
            if cure_for(error) is Cure.NONE and not isinstance(error, KeptInPython):
                raise
            may_settle = isinstance(error, Restart) or cure_for(error) is Cure.PEEL
            return not (may_settle and made < MOST_PEELED) and self._give_up(_reason(error))
        if self._is_shared:
            stepping.catch_up(self._iterator, sequence.length)
            next(self._iterator, None)
        return True

    def _give_up(self, reason: str) -> bool:
        self.is_open = False
        state.python_sites.add(call_site())  # Once its exit is traced, it may be a graph loop after all.
        journal.loop_kept(reason and f"not a graph loop, since {reason}")
        return False


def run_as_graph(source: Any, body: Callable[[Any], Any]) -> bool:
    """``for item in source: body(item)``, but only if that can be a graph loop. Otherwise nothing has happened."""
    if not any(type(source) is kind for kind in (range, list, tuple, Rows, PlainRows, enumerate, zip)):
        return False
    iterator = iter(source)
    loop = OptionalLoop.over(iterator, body, LoopOptions(), None, iterator is source)
    return bool(loop and loop.is_open and loop.stage(Variables((body,), None, (), (), (), ()), 0))


def _sites() -> tuple[set[Hashable], set[Hashable]]:
    return set(state.unrolled_sites), set(state.python_sites)


def _has_loop(body: Callable[[Any], Any]) -> bool:
    code = getattr(inspect.unwrap(body), "__code__", None)
    return code is not None and not {"for_stmt", "while_stmt"}.isdisjoint(facts_about(code).names)


def _backend_among(heap: Heap) -> Backend | None:
    backends = filter(None, (array_backend(array) for array, _ in heap.arrays))
    return next((backend for backend in backends if backend.tracing()), None)


def _reason(error: BaseException) -> str:
    if isinstance(error, KeptInPython):
        return str(error)
    return "its body needs Python's own values" if isinstance(error, Exception) else "its state keeps changing its form"
