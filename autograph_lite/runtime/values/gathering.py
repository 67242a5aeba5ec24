"""Reporting all the refusals of one construct at once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from autograph_lite.conversion.frames import REASONS, Reason
from autograph_lite.errors import StagingError, message
from autograph_lite.runtime.context import Restart

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)
_MOST_SHOWN = 10


class Noted:
    """A context manager that holds a refusal back, so that the rest of the construct's can be found."""

    def __init__(self) -> None:
        self.errors: list[Any] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if is_refusal := bool(_reasons(error)):
            self.errors.append(error)
        return is_refusal

    def map(self, function: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
        """The results of the calls that are not refused."""
        results = []
        for arguments in zip(*columns, strict=True):
            with self:
                results.append(function(*arguments))
        return results


@contextlib.contextmanager
def all_refusals() -> Iterator[Noted]:
    """Ends by raising the first refusal that was noted, with its own cure, and with the text of all."""
    noted = Noted()
    try:
        with noted:
            yield noted
    except (Exception, Restart):
        if not noted.errors:  # Otherwise it comes of going on after a refusal.
            raise
    if noted.errors:
        raise _reporting(noted.errors[0], [reason for error in noted.errors for reason in _reasons(error)])


def confirmed(problem: E, by: BaseException) -> E:
    """`problem`, less what it says of the values that `by`, the error of a second attempt, does not name."""
    subjects = set(map(_subject, _reasons(by)))
    reasons = [reason for reason in _reasons(problem) if _subject(reason) in subjects]
    return _reporting(problem, reasons) if reasons else problem


def _subject(reason: Reason) -> str:
    return reason.cause.partition(" ")[0]


def _reasons(error: BaseException | None) -> list[Reason]:
    return vars(error).get(REASONS, []) if isinstance(error, StagingError) else []


def _reporting(error: E, reasons: list[Reason]) -> E:
    """`error`, with a line for each reason. Each remedy is given once."""
    vars(error)[REASONS] = reasons = list(dict.fromkeys(reasons))
    lines, remedies = [], set()
    for location, cause, remedy in reasons[:_MOST_SHOWN]:
        lines.append(message(location, cause, "" if remedy in remedies else remedy).rstrip())
        remedies.add(remedy)
    if len(reasons) > _MOST_SHOWN:
        lines.append(f"There are {len(reasons) - _MOST_SHOWN} more.")
    error.args = ("\n".join(lines),)
    return error
