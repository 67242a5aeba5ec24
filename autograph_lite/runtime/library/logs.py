"""A log record or a warning that depends on a traced value is made when the graph runs, if it can call back."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import user_location
from autograph_lite.errors import Location, StagingError
from autograph_lite.frameworks.backend import Backend, RareFile
from autograph_lite.runtime.context import current_region, note_effect, staged_region, state
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.deferred_text import Deferred, Message, shown, tokens
from autograph_lite.runtime.values.trees import staging_backend

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50, "log": None}


class _Log:
    """A file that logs what is written to it."""

    def __init__(self, logger: Any, level: int) -> None:
        self._logger, self._level = logger, level

    def write(self, text: str) -> None:
        if text:
            self._logger.log(self._level, "%s", text)

    def flush(self) -> None:
        """Each write has been logged."""


class _Warnings(RareFile):
    def __init__(self, category: type[Warning], location: Location) -> None:
        self._category, self._location, self._seen = category, location, dict[Any, Any]()

    def write(self, text: str) -> None:
        if text:
            warnings.warn_explicit(text, self._category, *self._location[:2], registry=self._seen)


def _deferring(arguments: tuple[Any, ...]) -> Backend | None:
    """With the option `numpy`, even a plain text waits for its path to be taken."""
    region = staged_region() if state.numpy else None
    return staging_backend(arguments) or (region.backend if region else None)


def warn(message: Any, category: Any = None, *_: Any, **__: Any) -> None:
    """`warnings.warn`, with the filters that hold now."""
    category, location = type(message) if isinstance(message, Warning) else category or UserWarning, user_location()
    text, backend = Message(str(shown(message))), _deferring(())
    assert location and backend
    with warnings.catch_warnings(record=True) as recorded:
        try:
            warnings.warn_explicit(
                text.renderer()(None), category, *location[:2], sys._getframe(1).f_globals.get("__name__")
            )
        except Warning as error:
            return checks.record(current_region(backend), checks.failure_of(backend, error))
    if recorded:
        note_effect()
        file = _Warnings(category, location)
        try:
            backend.print(current_region(backend).path(), text.values, text.renderer(), file)
        except StagingError:  # The framework prints to the standard streams only.
            file.write(text.renderer()(None))
    return None


def is_deferred_warning(function: object) -> bool:
    return function is warnings.warn and _deferring(()) is not None


def form_of(function: Any, receiver: object) -> Callable[..., None] | None:
    """The form of one of `logging`'s functions, or of a logger's methods. Else None."""
    logging, name = sys.modules.get("logging"), getattr(function, "__name__", "")
    if logging is None or name not in _LEVELS or getattr(function, "__module__", "") != "logging":
        return None
    logger: Any = logging.root if receiver is None else receiver

    def call(*arguments: Any, **keywords: Any) -> None:
        note_effect()
        keywords["stacklevel"] = keywords.get("stacklevel", 1) + 1
        if not (backend := _deferring(arguments)):
            return function(*arguments, **keywords)  # type: ignore[no-any-return]
        given: Any = arguments if name == "log" else (_LEVELS[name], *arguments)
        level, template, *values = given
        if logger.isEnabledFor(level):
            message = Message(tokens(template) % Deferred(tuple(values)) if values else tokens(template))
            try:
                backend.print(current_region(backend).path(), message.values, message.renderer(), _Log(logger, level))
            except StagingError:  # The framework prints to the standard streams only.
                logger.log(level, "%s", message.renderer()(None), **keywords)
        return None

    return call
