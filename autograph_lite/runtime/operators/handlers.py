"""Exceptions on their way out of converted code."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

from autograph_lite.errors import AutoGraphError, StagingError
from autograph_lite.runtime.staging import diagnosis, twins
from autograph_lite.runtime.staging.checks import Catching
from autograph_lite.runtime.staging.regions import prefer_unrolling, state


def _refusal_in(error: BaseException | None) -> BaseException | None:
    if isinstance(error, (StagingError, diagnosis.AlwaysFails)):
        return error
    if isinstance(error, AutoGraphError):
        return error if getattr(error, "of_callee", False) else None
    if error is not None and (explanation := diagnosis.explained(error)):
        explanation.__cause__ = error
        return explanation
    return None


def refusals(marker: Catching | None = None) -> Any:
    """As the type of an `except`: matches only an exception that the user's handlers must not swallow."""
    error = sys.exception()
    found = _refusal_in(error)
    if found is None:
        return ()
    if marker:
        marker.refusal = found
    if found is not error:
        raise found
    return BaseException


def unless_refusal(types: Any) -> Any:
    """As the type of the first `except*`."""
    if found := _refusal_in(sys.exception()):
        raise found
    return types


def catching(types: Callable[[], Any]) -> Catching:
    marker = Catching(types)
    if state.optional_loops and any(map(marker.catches, (ZeroDivisionError(), OverflowError(), IndexError()))):
        prefer_unrolling()  # Plain numbers raise these, and traced ones do not.
    return marker


def suppressing() -> Catching:
    return Catching()


def entering(marker: Catching, manager: Any) -> Any:
    if type(manager) is contextlib.suppress:
        earlier, types = marker.types, vars(manager)["_exceptions"]
        marker.types = lambda: (*earlier(), *types)
    return manager


def leaving(marker: Catching) -> None:
    if marker.refusal is not None and sys.exception() is not marker.refusal:
        raise marker.refusal


class Scope:
    """The context manager around each staged body."""

    def __enter__(self) -> None:
        state.depth += 1

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                if state.twins:
                    twins.verify()
            elif explanation := diagnosis.explained(error):
                raise explanation from error
            else:
                diagnosis.hide_runtime(error)
        finally:
            state.depth -= 1
            if not state.depth:
                state.forget()
