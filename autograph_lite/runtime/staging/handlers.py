"""The handlers around the running line. A graph cannot jump to one, so what they would catch is refused."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from autograph_lite.conversion.frames import converted_frames, refusal
from autograph_lite.errors import Location

ExceptionTypes = Callable[[], Iterable[Any]]  # What each `except` clause names. None is a bare one.


class Catching:
    """Held in a variable of a converted function while it runs the body of a `try` or a `with`."""

    __slots__ = ("__weakref__", "frame", "types")

    def __init__(self, types: ExceptionTypes = tuple, frame: FrameType | None = None) -> None:
        """`frame` is given for a function that can have no new variable."""
        self.types, self.frame = types, frame

    def catches(self, error: BaseException) -> bool:
        return any(kind is None or isinstance(error, kind) for kind in self.types())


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


def refuse_if_caught(error: BaseException, location: Location | None = None) -> None:
    """Python would raise `error` here for some traced values."""
    for frame in converted_frames():
        if any(marker.catches(error) for marker in _markers(frame)):
            raise refusal(
                f"{type(error).__name__} is raised under a traced condition, and `{frame.f_code.co_qualname}` "
                "would catch it, but a graph cannot jump to a handler",
                "Test the condition with `if` in place of catching the exception.",
                location,
            ) from error
