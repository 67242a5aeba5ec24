"""`while` and `for`. A loop runs in Python for as long as it can, and then hands over to the graph."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import user_location
from autograph_lite.frameworks.active import active_backends, tracing, tracing_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.loop_options import LoopOptions
from autograph_lite.runtime.operators.branches import Thunk, backend_of, not_
from autograph_lite.runtime.operators.loops import iterables
from autograph_lite.runtime.operators.loops.iterables import MOST_UNROLLED
from autograph_lite.runtime.operators.loops.optional import OptionalLoop
from autograph_lite.runtime.operators.loops.planner import StagedFor, StagedWhile, known_backend
from autograph_lite.runtime.staging import resizing, tables
from autograph_lite.runtime.staging.loop_variables import Variables

Names = tuple[str, ...]
_NO_OPTIONS = LoopOptions()
_END = object()
_ENDS_INNER_LOOP = "its plain values end an inner loop"
_RESCANNED = (list, tuple, zip, enumerate, itertools.pairwise, itertools.combinations, itertools.product)


class _Reader(Reachable):
    """Shows the items that a loop has yet to reach, so that a write into an array updates its views among them."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator
        state.readers.add(self)


class _Watched(itertools.chain[object]):
    """The same for a native loop, which holds this in place of its iterator."""

    reader: _Reader


def _iterator(items: Any) -> Any:
    """A write can replace the items of a list, but not those of a tuple."""
    return iter(list(items) if type(items) is tuple else items)


def watched(items: object) -> object:
    if type(items) not in _RESCANNED or not any(backend.immutable_arrays for backend in active_backends()):
        return items
    iterator = _iterator(items)
    stand_in = _Watched(iterator)
    stand_in.reader = _Reader(iterator)
    return stand_in


def _variables(closures: tuple[Any, ...], stop: Any, *names: Names) -> Variables:
    closures = tuple(
        map(inspect.unwrap, closures)
    )  # While a report is open, the body is wrapped to count its iterations.
    if stop is None:
        return Variables(closures, None, *names)
    return Variables((*closures, stop), stop.__code__.co_freevars[0], *names)


def _length(iterator: object) -> int:
    """How many items a graph loop could take from a plain iterator."""
    sequence = iterables.describe(iterator, tracing_backend())
    return sequence.length if sequence and type(sequence.length) is int else 0


def while_stmt(
    test: Thunk,
    body: Thunk,
    *,
    stop: Thunk | None = None,
    carried: Names = (),
    results: Names = (),
    scratch: Names = (),
    written: Names = (),
    options: Callable[[], LoopOptions] | None = None,
) -> None:
    """``while test(): body()``, which also ends once ``stop()`` is true. See `Variables` for the names."""
    chosen = options() if options and tracing() else _NO_OPTIONS
    iterations, test_is_plain, backend = 0, False, None
    go = test()
    if go is True and (stop or chosen.unroll is False):
        backend, test_is_plain = known_backend((test, body), chosen), True
    while go is True and backend is None:
        body()
        iterations += 1
        stopped = stop() if stop else False
        if stopped is True:
            return
        if stopped is not False:
            tables.needs_python(stopped, _ENDS_INNER_LOOP)
            backend, go, test_is_plain = backend_of(stopped), None, True
            break
        if state.scopes and len(raises := state.scopes[-1].checkpoints) > iterables.SHORT <= iterations:
            backend, go, test_is_plain = raises[-1].region.backend, None, True  # Only an exception may end it.
            break
        go = test()
    if go is not False:
        tables.needs_python(go, _ENDS_INNER_LOOP)
        variables = _variables((test, body), stop, carried, results, scratch, written)
        StagedWhile(backend or backend_of(go), variables, chosen, test, body, stop).run(go, iterations, test_is_plain)


def for_stmt(
    iterable: object,
    body: Callable[[Any], Any],
    *,
    stop: Thunk | None = None,
    carried: Names = (),
    results: Names = (),
    scratch: Names = (),
    written: Names = (),
    appended: Names = (),
    options: Callable[[], LoopOptions] | None = None,
) -> None:
    """``for item in iterable: body(item)``, which also ends once ``stop()`` is true."""
    chosen = options() if options and tracing() else _NO_OPTIONS
    iterator = _iterator(iterables.iterable(iterable))
    is_shared = iterator is iterable
    if is_shared and state.regions:
        state.blame[id(iterator)] = user_location()
    del iterable
    variables = functools.partial(_variables, (body,), stop, carried, results, scratch, written, appended)
    reader = _Reader(iterator) if active_backends() else None
    try:
        backend = iterables.traced_backend(iterator) if iterables.may_be_traced(iterator) else None
        if backend is None and (stop or chosen.unroll is False):
            backend = known_backend((body,), chosen)
        go, iterations, branch, is_optional = True, 0, state.last_branch, False
        optional = OptionalLoop.over(iterator, body, chosen, stop, is_shared) if backend is None and tracing() else None
        recursions = state.recursions_staged
        while backend is None:
            # One that may stop makes an iteration first, which shows whether its exit is traced.
            if optional and optional.is_open and (iterations or not stop):
                if optional.stage(variables(), iterations):
                    return
            if optional and not iterations and optional.can_take_back():
                if optional.with_traced_exit(variables()):
                    return
            else:
                if (item := next(iterator, _END)) is _END:
                    return
                resizing.refuse_stale(item)
                (optional.in_python if optional else body)(item)
                del item
            iterations += 1
            if reader and state.stand_ins:  # The body may have given the list that it runs over a traced length.
                iterator = reader.iterator
                backend = iterables.traced_backend(iterator) if iterables.may_be_traced(iterator) else None
            stopped = stop() if stop else False
            if stopped is True:
                return
            if stopped is not False:
                tables.needs_python(stopped, _ENDS_INNER_LOOP)
                backend, go = backend_of(stopped), not_(stopped)
            elif backend is None and state.scopes and min(iterations, len(raises := state.scopes[-1].checkpoints)) > 1:
                if iterables.can_step(iterator):  # A handled exception may end it, like a traced `break`.
                    backend = raises[-1].region.backend
            elif backend is None and state.recursions_staged > recursions and not is_shared:
                if is_optional := chosen.unroll is None and _length(iterator) > 3:
                    backend = tracing_backend()
            elif backend is None and iterations == 1 and state.last_branch is not branch and not is_shared:
                if is_optional := chosen.unroll is None and _length(iterator) > MOST_UNROLLED:
                    (backend,) = state.last_branch or (None,)
        StagedFor(backend, variables(), chosen, body, stop, is_optional).run(iterator, go, iterations, is_shared)
    finally:
        del iterator, reader  # A traceback keeps this frame, but Python would close an abandoned generator now.
