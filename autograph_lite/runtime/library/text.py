"""Traced values in strings, and `print`."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.context import current_region, staged_region
from autograph_lite.runtime.staging.cleanups import refuse_misleading_print
from autograph_lite.runtime.staging.deferred_text import Deferred, Message
from autograph_lite.runtime.values.stand_ins import takes_stand_ins
from autograph_lite.runtime.values.trees import backend_within, staging_backend


def text(value: object) -> Any:
    """A value that is about to be formatted into a string that the program can use."""
    if type(value) is not str and tracing() and backend_within(value):
        raise refusal(
            "A traced value is formatted into a string, but it has no digits until the graph runs",
            "Format it directly inside print(), assert or raise, or return it and format it outside.",
        )
    return value


def shown(value: object) -> Any:
    """A value that is about to be formatted for `print`, `assert` or `raise`."""
    return Deferred(value) if type(value) is not str and tracing() and staging_backend(value) else value


def as_text(builtin: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for `str`, `repr` or `format`."""
    return lambda *arguments, **keywords: builtin(*map(text, arguments[:1]), *arguments[1:], **keywords)


@takes_stand_ins
def print_(*values: Any, **keywords: Any) -> None:
    region = staged_region()
    values = tuple(map(shown, values))
    if region is None and not any(isinstance(value, str) and Message(value).values for value in values):
        print(*values, **keywords)
        return
    silent: dict[str, Any] = {**keywords, "end": "", "file": io.StringIO()}
    print(**silent)  # Python's own complaint about a wrong keyword.
    sep, end, file = map(keywords.get, ("sep", "end", "file"))
    message = Message((" " if sep is None else sep).join(map(str, values)) + ("\n" if end is None else end))
    backend = backend_within(message.values) or (region and region.backend)
    assert backend
    refuse_misleading_print()
    backend.print(current_region(backend).path(), message.values, message.renderer(), file)
