"""The errors that the package raises. Each names the user's line, the cause and a remedy."""

from __future__ import annotations

from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's source."""

    filename: str
    lineno: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


class AutoGraphError(Exception):
    """The base of every error that this package raises on its own account."""

    __module__ = "autograph_lite"


class ConversionError(AutoGraphError):
    """The source is missing, has changed, is unknown to this version or is over a limit."""

    __module__ = "autograph_lite"


class StagingError(AutoGraphError):
    """A graph cannot express what the code does with traced values."""

    __module__ = "autograph_lite"


def message(location: Location | None, cause: str, remedy: str) -> str:
    """The one form of our errors: ``file:line: cause. remedy``."""
    return f"{location}: {cause}. {remedy}" if location else f"{cause}. {remedy}"
