"""How large and how deep a tree may be, and the room that recursing over it needs."""

from __future__ import annotations

import sys
import threading
from types import FrameType, TracebackType

from autograph_lite.errors import ConversionError, Location, message

MAX_DEPTH = 2_000  # Levels of the tree. Each `elif`, and each operator of `a + b + ...`, is one.
MAX_NODES = 2_000_000

# The passes deepen the tree, and a visitor takes several frames for each level.
_FRAMES_PER_LEVEL = 20
_FRAMES_BESIDES = 250

_lock = threading.RLock()
_requests: list[int] = []  # The recursion limit to restore, then the limit that each conversion in progress needs.


def too_deep(location: Location, limit: str = "what this Python can compile once it is converted") -> ConversionError:
    cause = f"This code nests deeper than {limit}"
    return ConversionError(message(location, cause, "Split it into smaller functions or expressions."))


class Headroom:
    """Room to recurse over a tree of `depth` levels, however deep the caller's stack already is.

    The recursion limit belongs to all threads, so it is raised only when needed, and put back.
    """

    def __init__(self, location: Location, depth: int = 0) -> None:
        self._location = location
        self._limit = _FRAMES_BESIDES + _FRAMES_PER_LEVEL * depth

    def __enter__(self) -> None:
        frame: FrameType | None = sys._getframe()
        while frame:
            self._limit += 3  # On Python 3.11, the C calls between two frames count too.
            frame = frame.f_back
        with _lock:
            if not _requests:
                _requests.append(sys.getrecursionlimit())
            _requests.append(self._limit)
            if self._limit > sys.getrecursionlimit():
                sys.setrecursionlimit(self._limit)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with _lock:
            ours = max(_requests)
            del _requests[_requests.index(self._limit, 1)]
            if max(_requests) < ours == sys.getrecursionlimit():
                sys.setrecursionlimit(max(_requests))
            if len(_requests) == 1:
                _requests.clear()
        if isinstance(error, RecursionError):
            raise too_deep(self._location) from None
