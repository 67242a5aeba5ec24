"""Traced values in strings, and `print`."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.context import current_region, keep_in_python, note_effect, staged_region, state
from autograph_lite.runtime.staging import tables
from autograph_lite.runtime.staging.cleanups import refuse_misleading_print
from autograph_lite.runtime.staging.deferred_text import Message, formatted, shown
from autograph_lite.runtime.values import recipes
from autograph_lite.runtime.values.facts import facts_of
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins
from autograph_lite.runtime.values.trees import backend_within


def text(value: object) -> Any:
    """A value that is about to be formatted into a string that the program can use, in format 1."""
    if type(value) is not str and tracing() and backend_within(value):
        raise refusal(
            "A traced value is formatted into a string, but it has no digits until the graph runs",
            "Format it directly inside print(), assert or raise, or return it and format it outside.",
        )
    return value


def as_text(builtin: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for `str`, `repr` or `format`."""

    @takes_stand_ins
    def call(*arguments: Any, **keywords: Any) -> Any:
        if arguments and is_stand_in(arguments[0]) and arguments[0].staged_type() is None:
            return arguments[0].staged_split(lambda each: call(each, *arguments[1:], **keywords))
        if not arguments or (value := shown(arguments[0])) is arguments[0]:
            return builtin(*arguments, **keywords)
        return formatted(str.__str__(builtin(value, *arguments[1:], **keywords)))

    return call


def _keep_plain_print(values: list[Any]) -> None:
    """Python prints plain values while tracing, and its floats with more digits."""
    if state.axes and not values:
        raise keep_in_python("it prints plain values")
    is_plain = all((recipe := recipes.recipe_of(value)) and recipe.is_known() for value in values)
    for value in values:
        if is_plain or not facts_of(value).is_python or float in facts_of(value).python_types:
            tables.needs_python(value, "it prints plain values")


@takes_stand_ins
def print_(*values: Any, **keywords: Any) -> None:
    note_effect()
    region = staged_region()
    values = tuple(map(shown, values))
    if region is None and not any(isinstance(value, str) and Message(value).values for value in values):
        print(*values, **keywords)
        return
    silent: dict[str, Any] = {**keywords, "end": "", "file": io.StringIO()}
    print(**silent)  # Python's own complaint about a wrong keyword.
    sep, end, file = map(keywords.get, ("sep", "end", "file"))
    message = Message((" " if sep is None else sep).join(map(str, values)) + ("\n" if end is None else end))
    _keep_plain_print(message.values)
    backend = backend_within(message.values) or (region and region.backend)
    assert backend
    refuse_misleading_print()
    backend.print(current_region(backend).path(), message.values, message.renderer(), file)
