"""The handlers around the running line. A graph reaches those of an attempt. What others catch is refused."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from autograph_lite.conversion.frames import converted_frames, refusal
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import current_region, state

ExceptionTypes = Callable[[], Iterable[Any]]  # What each `except` clause names. None is a bare one.
_serials = itertools.count()
_REMEDY = "Test the condition with `if` in place of catching the exception."


class Catching:
    """Held in a variable of a converted function while it runs the body of a `try` or a `with`."""

    __slots__ = ("__weakref__", "frame", "sees_errors", "serial", "types")

    def __init__(self, types: ExceptionTypes = tuple, frame: FrameType | None = None) -> None:
        """`frame` is given for a function that can have no new variable."""
        self.types, self.frame, self.serial = types, frame, next(_serials)
        self.sees_errors = False  # Whether it acts on an exception that it does not catch.

    def clause_for(self, kind: type) -> int | None:
        return next((at for at, each in enumerate(self.types()) if each is None or issubclass(kind, each)), None)


in_frames: weakref.WeakSet[Catching] = weakref.WeakSet()  # Those that have a `frame`.


def types_in(frame: FrameType) -> list[Any]:
    """All that the frame's open handlers name."""
    return [kind for marker in _markers(frame) for kind in marker.types()]


def _markers(frame: FrameType) -> list[Catching]:
    found = [marker for marker in in_frames.copy() if marker.frame is frame] if in_frames else []
    if any(
        "catching" in name for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars)
    ):
        found += [value for value in frame.f_locals.values() if issubclass(type(value), Catching)]
    return found


def _attempt_for(error: BaseException) -> Any:
    attempts = (scope for scope in reversed(state.scopes) if scope.handlers)
    return next((each for each in attempts if each.handlers.clause_for(type(error)) is not None), None)


def _raised(error: BaseException, obstacle: str, location: Location | None) -> Exception:
    return refusal(f"{type(error).__name__} is raised under a traced condition, and {obstacle}", _REMEDY, location)


def is_caught(backend: Backend | None, error: BaseException, location: Location | None = None) -> bool:
    """Whether an attempt would catch `error`, which Python would raise here for some traced values."""
    attempt = _attempt_for(error) if state.scopes else None
    for frame in converted_frames():
        for marker in _markers(frame):
            if attempt and marker.serial < attempt.handlers.serial:
                continue
            if marker.clause_for(type(error)) is not None or (attempt and marker.sees_errors):
                obstacle = f"`{frame.f_code.co_qualname}` would catch it, or see it, where a graph cannot follow"
                raise _raised(
                    error,
                    f"{obstacle}: in a context manager, a generator, `except*` or a jump from `finally`",
                    location,
                ) from error
    if attempt and backend and not attempt.is_around(current_region(backend)):
        raise _raised(
            error, "its handler is outside a function that the framework traces on its own", location
        ) from error
    return attempt is not None


def refuse_if_caught(error: BaseException) -> None:
    """The graph cannot tell for which values Python would raise `error`."""
    if is_caught(None, error):
        raise _raised(error, "a handler would catch it, but a graph cannot tell when", None) from error
