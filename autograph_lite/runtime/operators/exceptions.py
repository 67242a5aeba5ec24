"""Exceptions on their way out of converted code."""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any

from autograph_lite.conversion.frames import converted_frames
from autograph_lite.conversion.marks import original_code, runtime_of
from autograph_lite.errors import AutoGraphError, StagingError
from autograph_lite.frameworks.active import active_backends, tracing
from autograph_lite.runtime.context import Restart, Retry, staged_depth, state
from autograph_lite.runtime.heap import escapes, hooks, lasting, merged_containers
from autograph_lite.runtime.operators.special_methods import special_method
from autograph_lite.runtime.staging import checks, diagnosis, resizing
from autograph_lite.runtime.staging.attempts import Suppression
from autograph_lite.runtime.staging.cleanups import Cleanup
from autograph_lite.runtime.staging.handlers import Catching, ExceptionTypes, in_frames, types_in
from autograph_lite.syntax.source import NoSource, find_definition

ON_ENTRY: list[Callable[[FrameType, int], None]] = []  # `calls/recursion.py` puts its function here.


def _refusal_in(error: BaseException | None) -> BaseException | None:
    if isinstance(error, (StagingError, Retry, Restart, diagnosis.AlwaysFails)):
        return error
    if isinstance(error, AutoGraphError):
        return error if getattr(error, "of_callee", False) else None
    if error is not None and (explanation := diagnosis.explained(error)):
        explanation.__cause__ = error
        return explanation
    return None


def refusals() -> Any:
    """As the type of an `except`: matches only an exception that the user's handlers must not swallow."""
    error = sys.exception()
    found = _refusal_in(error)
    if found is None:
        return ()
    if found is not error:
        raise found
    return BaseException


def unless_refusal(types: object) -> Any:
    """As the type of the first `except*`."""
    if found := _refusal_in(sys.exception()):
        raise found
    return types


handling = Catching


@contextlib.contextmanager
def _registered(marker: Catching) -> Iterator[None]:
    in_frames.add(marker)
    try:
        yield
    finally:
        in_frames.discard(marker)


def handling_in_frame() -> contextlib.AbstractContextManager[None]:
    """Around the body of a `try` in a function that reads its own frame. It counts as catching everything."""
    return _registered(Catching(lambda: (None,), sys._getframe(1)))


class _Suppressing(Catching):
    """Entered twice: around the user's managers, and inside them, where it sees what they are about to see."""

    __slots__ = ("_cleanup", "_entered", "_refusal", "managers")

    def __init__(self) -> None:
        super().__init__()
        self._entered = 0
        self._cleanup: Cleanup | None = None
        self.managers: list[object] = []
        self._refusal: BaseException | None = None

    def __enter__(self) -> Catching:
        self._entered += 1
        if self._entered == 2 and self.managers:
            self._cleanup = Cleanup(self.managers, prints=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._entered -= 1
        if self._cleanup and self._entered:
            self._cleanup.begin(error)
        elif cleanup := self._cleanup:
            self._cleanup, self.managers = None, []
            cleanup.__exit__(kind, error, traceback)
        if self._entered:
            refusal = self._refusal = None if error is None else _refusal_in(error)
        else:
            refusal, self._refusal, self.types, self.sees_errors = self._refusal, None, tuple, False
        if refusal is not None and refusal is not error:
            raise refusal


suppressing = _Suppressing


class _Manager:
    def __init__(self, enter: Callable[[], Any], leave: Callable[..., Any]) -> None:
        self._enter, self._leave = enter, leave

    def __enter__(self) -> Any:
        return self._enter()

    def __exit__(self, *error: Any) -> Any:
        return self._leave(*error)


def _converted_manager(manager: object) -> Any:
    """A stand-in for a context manager whose two methods the user has written."""
    enter, leave = special_method(manager, "__enter__"), special_method(manager, "__exit__")
    return _Manager(enter, leave) if enter and leave and not hasattr(type(manager), "__aenter__") else manager


def entering(marker: Catching, manager: object) -> Any:
    if not tracing():
        return manager
    if state.scopes and type(marker) is _Suppressing and type(manager) is not Suppression:
        marker.managers.append(manager)
        marker.sees_errors |= _sees_errors(manager)
    earlier, types = marker.types, _suppressed_by(manager)
    marker.types = lambda: (*earlier(), *types())
    return _converted_manager(manager) if state.depth else manager


def suppression(manager: object, variables: Callable[[], object]) -> Any:
    """What to enter in place of a call of something that is named `suppress`."""
    return Suppression(manager, variables) if type(manager) is contextlib.suppress and tracing() else manager


def _sees_errors(manager: Any) -> bool:
    """Whether the user's code in it can tell that an exception ends its block."""
    if type(manager) is contextlib._GeneratorContextManager:
        frame = vars(manager)["gen"].gi_frame
        if frame is None or runtime_of(frame.f_code, frame.f_globals) is None:
            return False
        try:
            return not _only_cleans_up(find_definition(original_code(frame.f_code), frame.f_globals).node)
        except NoSource:
            return True
    if leave := special_method(manager, "__exit__"):
        code = original_code(leave.__code__)
        names = code.co_varnames[1 : code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)]
        used = [each.argval for each in dis.get_instructions(code) if "FAST" in each.opname or "CELL" in each.opname]
        return any(name in (each if type(each) is tuple else (each,)) for each in used for name in names)
    return type(manager) is contextlib.ExitStack


def _only_cleans_up(node: Any) -> bool:
    """Whether all that follows the `yield` in this function, or in this `try`, is `finally` blocks."""
    *before, last = node.body
    if any(isinstance(part, (ast.Yield, ast.YieldFrom)) for statement in before for part in ast.walk(statement)):
        return False
    if type(last) is ast.Try:
        has_jump = any(type(part) is ast.Return for statement in last.finalbody for part in ast.walk(statement))
        return not (last.handlers or has_jump) and _only_cleans_up(last)
    return type(last) is ast.Expr and type(last.value) is ast.Yield


def _suppressed_by(manager: object) -> ExceptionTypes:
    """The exceptions that a context manager may swallow, as far as that can be seen."""
    if type(manager) is contextlib.suppress:
        return lambda: vars(manager)["_exceptions"]
    if type(manager) is contextlib._GeneratorContextManager:
        return lambda: types_in(frame) if (frame := vars(manager)["gen"].gi_frame) else ()
    if type(manager) is contextlib.ExitStack:  # What it holds is known only once its block runs.
        entered = vars(manager)["_exit_callbacks"]
        return lambda: [kind for _, call in entered for kind in _suppressed_by(getattr(call, "__self__", None))()]
    if leave := special_method(manager, "__exit__"):
        return lambda: (None,) if _may_return_true(original_code(leave.__code__)) else ()
    return tuple


def _may_return_true(code: CodeType) -> bool:
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname == "RETURN_CONST" and instruction.argval:
            return True
        if instruction.opname == "RETURN_VALUE":
            if before.opname != "LOAD_CONST" or before.argval or instruction.is_jump_target:
                return True
    return False


class Scope:
    """The context manager around each staged body."""

    def __enter__(self) -> None:
        hooks.on_entry()
        frame = sys._getframe(1)
        if state.activations and (depth := staged_depth()):
            ON_ENTRY[0](frame, depth)
        contexts = None
        backends = [backend for backend in active_backends() if backend.tracing()]
        for backend in backends:
            contexts = contexts or contextlib.ExitStack()
            contexts.enter_context(backend.staging())
        state.entries.append(escapes.entry() if contexts else None)
        if contexts and not state.depth:
            own = next(converted_frames(), None)
            runtime: Any = own and runtime_of(own.f_code, own.f_globals)
            state.checks_are_on = not runtime or runtime.options.checks
        if contexts:
            state.activations.append((frame, staged_depth()))
        checks.on_entry(backends)
        state.outer_numpy.append(state.numpy)
        own_runtime: Any = contexts and runtime_of(frame.f_code, frame.f_globals)
        state.numpy = own_runtime.options.numpy if own_runtime else state.numpy
        state.contexts.append(contexts)
        state.depth += 1

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        entry = state.entries.pop()
        try:
            try:
                _leave(entry, error)
            finally:
                checks.on_exit(entry is not None)
        finally:
            state.depth, state.numpy = state.depth - 1, state.outer_numpy.pop()
            if entry:  # A framework may have called it on some paths only.
                state.known = entry.known
            if not state.depth:
                state.forget()
            if contexts := state.contexts.pop():
                state.activations.pop()
                contexts.__exit__(kind, error, traceback)


def _leave(entry: escapes.Entry | None, error: BaseException | None) -> None:
    hooks.on_exit(error is not None)
    if error is None:
        if state.lasting and state.depth == 1:
            lasting.refuse_forgotten()
        if entry:
            entry.leave()
        if state.widened:
            resizing.refuse_stale_changes()
        if state.merged:
            merged_containers.verify()
    elif explanation := diagnosis.explained(error):
        raise explanation from error
    elif state.depth == 1 or type(error) is not RecursionError:  # At each of its many levels, this is quadratic.
        diagnosis.hide_runtime(error)


def scoped(body: Callable[[], Any]) -> Any:
    """The body of a lambda, which has no room for a `with`."""
    with Scope():
        if runtime := runtime_of(body.__code__, body.__globals__):
            state.numpy = runtime.options.numpy  # type: ignore[attr-defined]
        return escapes.returned(body())
