"""Finding converted code on the call stack."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from autograph_lite.conversion.marks import runtime_of
from autograph_lite.errors import Location, StagingError, message


def is_converted(frame: FrameType) -> bool:
    return runtime_of(frame.f_code, frame.f_globals) is not None


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module of this package."""
    return str(namespace.get("__name__")).startswith("autograph_lite.")


def converted_frames() -> Iterator[FrameType]:
    """The running frames of converted code, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_converted(frame):
            yield frame
        frame = frame.f_back


def user_location() -> Location | None:
    """The line of converted code that is running."""
    frame = next(converted_frames(), None)
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else None


def refusal(cause: str, remedy: str, location: Location | None = None) -> StagingError:
    """A `StagingError` at `location`, or else at the line that is running."""
    return StagingError(message(location or user_location(), cause, remedy))
