"""A record that shows a traced value is logged when the graph runs, where the framework can call back."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.errors import StagingError
from autograph_lite.runtime.context import current_region, note_effect
from autograph_lite.runtime.staging.deferred_text import Deferred, Message, tokens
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


def form_of(function: Any, receiver: object) -> Callable[..., None] | None:
    """The form of one of `logging`'s functions, or of a logger's methods. Else None."""
    logging, name = sys.modules.get("logging"), getattr(function, "__name__", "")
    if logging is None or name not in _LEVELS or getattr(function, "__module__", "") != "logging":
        return None
    logger: Any = logging.root if receiver is None else receiver

    def call(*arguments: Any, **keywords: Any) -> None:
        note_effect()
        keywords["stacklevel"] = keywords.get("stacklevel", 1) + 1
        if not (backend := staging_backend(arguments)):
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
