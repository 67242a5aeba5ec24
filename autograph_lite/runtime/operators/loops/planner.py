"""Choosing between unrolling a loop and making it a graph loop. The result never depends on the choice."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from autograph_lite.conversion.frames import converted_frames, refusal, user_location
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.frameworks.backend import Backend, has_while_loop
from autograph_lite.runtime.context import Condition, Cure, advising, cure_for, keep_in_python, staged_region, state
from autograph_lite.runtime.heap import holders
from autograph_lite.runtime.heap.reachability import Heap, live_heap
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.loop_options import LoopOptions
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import Thunk, backend_of, not_, truth
from autograph_lite.runtime.operators.iterators import Rows, TracedIterator
from autograph_lite.runtime.operators.loops import iterables, stepping
from autograph_lite.runtime.operators.loops.iterables import MOST_UNROLLED, SHORT, SHORT_NEST, Sequence
from autograph_lite.runtime.staging import checks, resizing
from autograph_lite.runtime.staging.branch import stage_if
from autograph_lite.runtime.staging.emit_loop import Schedule
from autograph_lite.runtime.staging.loop import stage_loop
from autograph_lite.runtime.staging.loop_type_cache import call_site
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.values import gathering, mismatches, recipes
from autograph_lite.runtime.values.recipes import Axis, Recipe
from autograph_lite.runtime.values.unusable import Invalidated

_MOST_UNROLLED_WHILE = 128
MOST_PEELED = 3  # As for `previous = None`, a few iterations may be peeled before the state must keep its structure.
_END = object()
_Way = Callable[[Condition, int], Condition]


def known_backend(closures: tuple[Any, ...], options: LoopOptions) -> Backend | None:
    """The backend that will stage this loop, if that is known before its first iteration."""
    if options.unroll is False:
        arrays = Heap((closure, "") for closure in closures).arrays
        return next(filter(None, (tracer_backend(array) for array, _ in arrays)), None)
    # A loop that starts in Python is traced twice. Inside another such loop, that would double at each level.
    return state.handed_over.get(call_site()) if state.handed_over and staged_region() else None


class _StagedLoop:
    def __init__(self, backend: Backend, variables: Variables, options: LoopOptions, stop: Thunk | None) -> None:
        self._backend, self._variables, self._options, self._stop = backend, variables, options, stop
        self._widens = False
        self._most: int | None = None  # A number of iterations that it is known not to pass.

    def _widening(self, as_graph: _Way) -> _Way:
        def widened(go: Condition, peeled: int) -> Condition:
            self._widens = True
            return as_graph(go, peeled)

        return widened

    def _if_going(self, go: object, iteration: Thunk, *, in_test: bool = False, only_stop: bool = False) -> Any:
        """``go and iteration()``, which says whether to go on. With `only_stop`, only a jump clears `go`."""
        if type(go) is bool:
            return go and iteration()
        variables = self._variables
        dead = variables.unread_between_iterations(), variables.unread_afterwards()
        skip = self._stopped if only_stop else _false
        return stage_if(backend_of(go), go, iteration, skip, dead=dead, closures=variables.closures, in_test=in_test)

    def _stopped(self) -> bool:
        self._set_stop(True)
        return False

    def _not_stopped(self) -> Any:
        return not_(self._stop()) if self._stop else True

    def _set_stop(self, value: bool) -> None:
        """On one path the flag is known, though it is traced outside."""
        if self._stop:
            self._stop.__closure__[0].cell_contents = value  # type: ignore[index]

    def _bound(self, iterations_made: int) -> int | None:
        bound = self._options.maximum_iterations
        return None if bound is None else max(bound - iterations_made, 0)

    def _check_bound(self, wants_more: object) -> None:
        text = f"The loop needs more than maximum_iterations={self._options.maximum_iterations} iterations"
        checks.fail_past_limit(self._backend, wants_more, RuntimeError(text))

    def _note_hand_over(self) -> None:
        if staged_region():
            state.handed_over[call_site()] = self._backend


def _is_outer_variable(holder: holders.Holder, iterator: object) -> bool:
    """Whether this is a global, or a variable that a generator shares with the function around it."""
    if isinstance(holder, holders.Variable):
        functions = [part for part in gc.get_referents(*iterables.parts_of(iterator)) if type(part) is FunctionType]
        return any(cell is holder.owner for function in functions for cell in function.__closure__ or ())
    return isinstance(holder, holders.Globals)


def _plan(
    go: Condition,
    as_graph: _Way,
    peel: _Way,
    widen: _Way | None,
    unroll: Callable[[Condition, int, Exception], Condition] | None,
    errors: type[Exception],
) -> Condition:
    """Make a graph loop. Where `errors` stop that, peel an iteration if that may help, then `widen`, and then unroll.

    Each way is given the loop's condition and the number of peeled iterations, and returns the condition after it.
    """
    peeled, resized = 0, set[object]()
    while True:
        try:
            return as_graph(go, peeled)
        except errors as error:
            cure, problem = cure_for(error), error
        keeps_growing = bool(widen) and mismatches.resized_place(problem) in resized - {None}
        resized.add(mismatches.resized_place(problem))
        if cure is Cure.PEEL and peeled < MOST_PEELED and not keeps_growing:
            try:
                go, peeled = peel(go, peeled), peeled + 1
            except StagingError as error:
                if cure_for(error) is not Cure.PEEL:
                    raise error from None
                raise gathering.confirmed(problem, error) from None  # The loop's own words say more.
        elif cure in (Cure.PEEL, Cure.WIDEN) and widen:
            as_graph, widen = widen, None
        elif cure is Cure.NONE or unroll is None:
            raise problem
        else:
            return unroll(go, peeled, problem)


@contextlib.contextmanager
def _unrolling(length: int) -> Iterator[None]:
    outer = state.unrolled
    state.unrolled *= max(length, 1)
    try:
        yield
    finally:
        state.unrolled = outer


def _false() -> bool:
    return False


class StagedWhile(_StagedLoop):
    def __init__(
        self, backend: Backend, variables: Variables, options: LoopOptions, test: Thunk, body: Thunk, stop: Thunk | None
    ) -> None:
        super().__init__(backend, variables, options, stop)
        self._test, self._body = test, body
        self._is_endless = True  # Whether the test has only ever been True.

    def _next_test(self) -> Any:
        return self._if_going(self._not_stopped(), self._noted_test, in_test=True)

    def _noted_test(self) -> Any:
        go = self._test()
        self._is_endless &= go is True
        return go

    def _graph_loop(self, go: object, bound: int | None, is_first: bool) -> Any:
        go = checks.placed_like_path(self._backend, go) if bound is None else go
        if self._stop or bound is not None or not (is_first and has_while_loop(self._backend)):
            return stage_loop(
                self._backend,
                self._iteration,
                self._variables,
                Schedule(go, bound, widens=self._widens, most=self._most),
            )
        variables = self._variables.also_carrying(self._variables.closures[0].__code__.co_freevars)
        return stage_loop(
            self._backend,
            self._untested_iteration,
            variables,
            Schedule(go, test=self._test, widens=self._widens, most=self._most),
        )

    def _untested_iteration(self, *_: Any) -> bool:
        self._body()
        return True

    def _iteration(self, *_: Any) -> Any:
        self._set_stop(False)
        self._body()
        return self._next_test()

    def run(self, go: object, iterations: int, test_is_plain: bool) -> None:
        """Stage the rest of the loop. `go` is None if the test has not been made since the last iteration."""
        if go is None:
            self._note_hand_over()
            go = self._next_test()
        else:
            self._is_endless = go is True
        if self._options.unroll:
            too_long = refusal("This `while` loop has no end that is known now", "Give maximum_iterations too.")
            self._unroll(go, iterations, too_long)
            return
        is_unrolled = False

        def as_graph(go: Condition, peeled: int) -> Condition:
            bound = self._bound(iterations + peeled)
            go = go if go is False or bound == 0 else self._graph_loop(go, bound, is_first=not peeled)
            if bound is not None:
                self._check_bound(go)
            return go

        def unroll(go: Condition, peeled: int, error: Exception) -> None:
            nonlocal is_unrolled
            self._unroll(go, iterations + peeled, error)
            is_unrolled = True

        _plan(
            go,
            as_graph,
            lambda go, _: self._if_going(go, self._iteration),
            self._widening(as_graph),
            unroll if test_is_plain else None,
            StagingError,
        )
        if test_is_plain and self._is_endless and not is_unrolled:
            self._set_stop(True)  # Only a jump can have ended it.

    def _unroll(self, go: object, iterations: int, too_long: Exception) -> None:
        bound = self._bound(iterations)
        for _ in range(_MOST_UNROLLED_WHILE if bound is None else bound):
            go = self._if_going(go, self._iteration)
            if go is False:
                return
        if bound is None:
            raise too_long
        self._check_bound(go)


class StagedFor(_StagedLoop):
    def __init__(
        self,
        backend: Backend,
        variables: Variables,
        options: LoopOptions,
        body: Callable[[Any], Any],
        stop: Any,
        is_optional: bool = False,
    ) -> None:
        """A loop `is_optional` if Python could make all its iterations, however many."""
        super().__init__(backend, variables, options, stop)
        self._body, self._is_optional = body, is_optional
        self._axis: Axis | None = None

    def _iteration(self, item: object) -> Any:
        self._set_stop(False)
        self._body(item)
        return self._not_stopped()

    def run(self, iterator: object, go: object, iterations: int, is_shared: bool) -> None:
        """Stage the rest of the loop."""
        sequence, self._most = iterables.describe(iterator, self._backend), iterables.most_items(iterator)
        is_stepped = any(isinstance(part, TracedIterator) for part in iterables.parts_of(iterator))
        if sequence is None and is_stepped and iterables.may_be_traced(iterator) | iterables.can_step(iterator):
            self._over_stream(iterator, go)
            return
        if sequence and (type(sequence.length) is not int or self._prefers_graph(sequence.length)):
            if iterations:
                self._note_hand_over()
            self._over_sequence(sequence, go, iterations)
        elif self._unroll_iterator(iterator, go, sequence, self._bound(iterations)):
            return
        if is_shared:
            cause = f"This iterator was left at a traced position by the loop at {user_location()}"
            used_up = Invalidated(cause, "Make a new iterator, or index an array.")
            live_heap().replace({id(part): used_up for part in iterables.parts_of(iterator)})

    def run_optional(self, sequence: Sequence) -> None:
        """Stage all of a loop that Python could make by itself. Its caller sees to any exception."""
        self._axis = Axis(sequence.length, state.axes, None)
        self._graph_loop(sequence, True, 0, sequence.length, True)
        self._set_stop(False)

    def run_whole(self, iterator: object) -> None:
        """Stage all of a loop of known length as it is, with no cure. Its caller sees to any exception."""
        sequence = iterables.describe(iterator, self._backend)
        assert sequence
        self._most = sequence.length
        self._note_hand_over()
        self._graph_loop(sequence, True, 0, sequence.length, True)

    def _over_triangle(self, sequence: Sequence, length: Recipe, go: Any) -> None:
        """A range whose bounds Python would have known, but for a graph loop around this one."""
        self._axis = Axis(self._most or 0, state.axes, length)
        recipes.attach(go, recipes.of_parts(lambda position: length.at(position) > 0, [length]))
        try:
            self._graph_loop(sequence, go, 0, None, False)
        except Exception as error:
            if cure_for(error) is Cure.NONE:
                raise
            raise keep_in_python("an inner loop needs its index") from None

    def _over_stream(self, iterator: object, go: object) -> None:
        """A `while` loop whose test draws the next item."""
        position, depth = 0, len(state.loops)

        def test() -> Any:
            if len(state.loops) > depth and self._most is not None and iterables.most_items(iterator) is None:
                state.loops[depth].length = None  # The loop adds to what it runs over.
            return truth(stepping.advance(iterator, position, self._backend))

        def body() -> None:
            nonlocal position
            self._body(stepping.item(iterator, position, self._backend))
            if not isinstance(iterator, TracedIterator):
                position = binary(position, "+", 1)

        variables = self._variables._replace(closures=(test, body, *self._variables.closures))
        loop = StagedWhile(self._backend, variables, self._options, test, body, self._stop)
        loop._most, go = self._most, loop._if_going(go, test, in_test=True)
        while go is True:  # Until the end is traced, Python makes the iterations.
            go = loop._iteration()
        if go is not False:
            loop._backend = backend_of(go)
            loop.run(go, 0, False)
        elif type(position) is int:
            stepping.catch_up(iterator, position)

    def _prefers_graph(self, length: int) -> bool:
        if self._options.unroll is not None:
            return not self._options.unroll and length > 0
        is_long = length > SHORT or (length > 3 and length * state.unrolled > SHORT_NEST)
        # A use of a growing container may be a loop of its own, and a recursion is one.
        is_long |= length > 3 and bool(state.widened or state.recursions_staged)
        return is_long and (length > MOST_UNROLLED or call_site() not in state.unrolled_sites)

    def _unroll_iterator(self, iterator: Any, go: Any, sequence: Sequence | None, bound: int | None) -> bool:
        """Returns whether the iterator has been left where Python would have left it."""
        with _unrolling(sequence.length if sequence else 1):
            guarded = made = 0
            while go is not False:
                item = next(iterator, _END) if go is True or sequence else self._draw(iterator, go)
                if item is _END:
                    break
                resizing.refuse_stale(item)
                guarded += go is not True
                if made == bound:
                    self._check_bound(go)
                    break
                made += 1
                if guarded > MOST_UNROLLED and not self._options.unroll:
                    raise refusal(
                        f"This loop has a traced exit, and more than {MOST_UNROLLED} items that only Python can make",
                        "Loop over an array or a range, or unroll it anyway with set_loop_options(unroll=True).",
                    )
                go = self._if_going(go, functools.partial(self._iteration, item), only_stop=True)
                if sequence and bound is None and made == 1 and self._prefers_graph(sequence.length - 1):
                    if rest := iterables.describe(iterator, self._backend):
                        self._over_sequence(rest, go, 1)
                        return False
            return not guarded

    def _draw(self, iterator: Any, go: object) -> Any:
        """The next item, which Python might not have asked for. So making it must change nothing else."""
        before = Snapshot([iterator])
        before.buffers.checksum()
        with checks.assuming(self._backend, go):
            item = next(iterator, _END)
        # The iterator's own state may change. That is whatever the program can reach only through it.
        changes = before.changes()
        changed = [holder.owner for holder in changes] + before.changed_buffers()
        outer = any(_is_outer_variable(holder, iterator) for holder in changes)
        if changed:
            own = set(map(id, iterables.parts_of(iterator)))
            others = Heap(((root, "") for root in (*converted_frames(), *self._variables.closures)), own)
            if outer or any(id(owner) in others.seen for owner in changed):
                cause = "This loop has a traced exit, and drawing its next item changes other state"
                raise advising(Cure.NONE, refusal(cause, "Make the items beforehand, in a list or an array."))
        return item

    def _over_sequence(self, sequence: Sequence, go: object, iterations: int) -> None:
        is_known = type(sequence.length) is int
        go = self._and_has_item(sequence, go, 0)
        bound = self._bound(iterations)
        if (length := sequence.plain_length) and not self._stop and length.is_known():
            if bound is not None or self._options.unroll or self._most is None or not has_while_loop(self._backend):
                raise keep_in_python("an inner loop needs its index")
            return self._over_triangle(sequence, length, go)
        if self._options.unroll and not is_known and bound is None:
            raise refusal("This loop has no end that is known now", "Give maximum_iterations too.")
        is_cut_short = bound is not None and not (is_known and sequence.length <= bound)
        end: Any = bound if is_cut_short else sequence.length if is_known else None
        if self._options.unroll:
            wants_more = self._unroll_sequence(sequence, go, 0, end)
        else:
            wants_more = self._as_graph_if_possible(sequence, go, end)
        if is_cut_short:
            self._check_bound(wants_more)
        if sequence.length is None:
            self._set_stop(True)  # Only a jump can have ended it.

    def _as_graph_if_possible(self, sequence: Sequence, go: Any, end: Any) -> Any:
        """Make the iterations up to `end`, which is None if only the graph knows it. Returns whether it wants more."""
        can_unroll = (
            type(sequence.length) is int
            and (end <= MOST_UNROLLED or self._is_optional)
            and self._options.unroll is not False
        )

        def as_graph(go: Condition, peeled: int) -> Condition:
            return self._graph_loop(sequence, go, peeled, None if end is None else end - peeled, can_unroll)

        def peel(go: Condition, peeled: int) -> Condition:
            return self._unroll_sequence(sequence, go, peeled, peeled + 1)

        def unroll(go: Condition, peeled: int, _: Exception) -> Condition:
            state.unrolled_sites.add(call_site())
            state.python_sites.add(call_site())
            return self._unroll_sequence(sequence, go, peeled, end)

        if can_unroll:
            return _plan(go, as_graph, peel, None, unroll, Exception)
        return _plan(go, as_graph, peel, self._widening(as_graph), None, Exception)

    def _and_has_item(self, sequence: Sequence, go: object, index: object) -> Any:
        if sequence.length is None or go is False or (type(sequence.length) is int and type(index) is not int):
            return go
        exists = truth(index < sequence.length)
        if type(exists) is bool:
            return exists and go
        return exists if go is True else self._backend.apply("logical_and", go, exists)

    def _unroll_sequence(self, sequence: Sequence, go: object, start: int, end: int) -> Any:
        with _unrolling(end - start):
            for index in range(start, end):
                iteration = functools.partial(self._iteration_at, sequence, index, {})
                go = self._if_going(go, iteration, only_stop=sequence.length is None or type(sequence.length) is int)
        return go

    def _iteration_at(self, sequence: Sequence, index: Any, fetched: dict[Any, Any]) -> Any:
        go = self._iteration(sequence.item(index, fetched))
        return self._and_has_item(sequence, go, index + 1)

    def _graph_loop(self, sequence: Sequence, go: object, start: int, length: int | None, can_unroll: bool) -> Any:
        if go is False or length == 0:
            return go
        go = checks.placed_like_path(self._backend, go) if length is None else go
        # A row of a mutable array must be a view of it, so the iteration takes that itself.
        can_fetch = type(sequence.length) is int and self._backend.immutable_arrays
        readers = [reader for reader in sequence.readers if can_fetch and type(reader) is Rows]
        arrays = [reader.array for reader in readers]
        end = None
        if length is None and sequence.length is not None and has_while_loop(self._backend):
            end = self._backend.apply("where", go, sequence.length, 0) if self._stop else sequence.length

        def iteration(index: object, rows: list[Any]) -> Any:
            if end is not None:
                return self._iteration(sequence.item(index, {}))
            # Rows that were fetched ahead are out of date if the loop writes into their array.
            fresh = zip(readers, arrays, rows, strict=True)
            return self._iteration_at(sequence, index, {reader: row for reader, a, row in fresh if reader.array is a})

        columns = tuple(self._remaining_rows(reader, start, length or 0) for reader in readers)
        schedule = Schedule(
            go,
            length,
            start,
            columns,
            end=end,
            can_unroll=can_unroll,
            widens=self._widens,
            most=self._most,
            vectorize=self._options.vectorize,
            origin=sequence.origin,
            axis=self._axis,
        )
        return stage_loop(self._backend, iteration, self._variables, schedule, sequence.readers)

    def _remaining_rows(self, reader: Rows, start: int, length: int) -> Any:
        array = self._backend.apply("flip", reader.array, 0) if reader.backwards else reader.array
        start += reader.taken
        return array if (start, length) == (0, reader.length) else array[start : start + length]
