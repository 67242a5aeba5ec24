"""Finding converted code on the call stack."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple

from autograph_lite.conversion.marks import runtime_of
from autograph_lite.conversion.user_terms import Vocabulary
from autograph_lite.errors import Location, StagingError, message

REASONS = "_reasons"  # The attribute in which a refusal keeps them.
# Most frames under a trace are these packages'. Their code is kept, so that its identity stays its own.
_TRACERS = ("autograph_lite.runtime.", "autograph_lite.frameworks.", "jax._src.")
_never_converted: dict[int, CodeType] = {}


def is_converted(frame: FrameType) -> bool:
    return runtime_of(frame.f_code, frame.f_globals) is not None


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module of this package."""
    return str(namespace.get("__name__")).startswith("autograph_lite.")


def converted_frames() -> Iterator[FrameType]:
    """The running frames of converted code, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if id(frame.f_code) not in _never_converted:
            if is_converted(frame):
                yield frame
            elif str(frame.f_globals.get("__name__")).startswith(_TRACERS):
                _never_converted[id(frame.f_code)] = frame.f_code
        frame = frame.f_back


def location_of(entry: TracebackType) -> Location:
    return Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)


def user_location() -> Location | None:
    """The line of converted code that is running."""
    frame = next(converted_frames(), None)
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else None


class Reason(NamedTuple):
    """One line of a refusal's message."""

    location: Location | None
    cause: str
    remedy: str


def reworded(text: str) -> str:
    """`text` without the names of the running code's generated variables."""
    return Vocabulary(frame.f_code for frame in converted_frames()).text(text) if "`" in text else text


def user_label(label: str) -> str:
    """The same for the label of a value that is being joined now. The runtime's closures have variables too."""
    converted, ours = list(converted_frames()), []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        ours += [frame.f_code] * is_ours(frame.f_globals)
        frame = frame.f_back
    return Vocabulary((each.f_code for each in converted), ours).label(label)


def refusal(cause: str, remedy: str, location: Location | None = None) -> StagingError:
    """A `StagingError` at `location`, or else at the line that is running."""
    reason = Reason(location or user_location(), reworded(cause), remedy)
    error = StagingError(message(*reason))
    vars(error)[REASONS] = [reason]
    return error
