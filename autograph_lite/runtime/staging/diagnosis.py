"""What an exception means while tracing."""

from __future__ import annotations

import dis
import re
import sys
import traceback
from types import ModuleType, TracebackType

from autograph_lite.conversion.frames import is_converted, is_ours
from autograph_lite.conversion.marks import generated_name
from autograph_lite.conversion.policy import is_user_code
from autograph_lite.errors import AutoGraphError, Location, StagingError, message
from autograph_lite.frameworks.active import active_backends
from autograph_lite.runtime.context import Restart, Retry
from autograph_lite.runtime.heap import hooks

# What plain values raise by their value, as 1 / 0 does, and not by a fault in the program's text.
_DATA_ERRORS = (ArithmeticError, ValueError, LookupError, UnboundLocalError, StopIteration)
_ESCAPE = re.compile("trace level|UnexpectedTracer|JaxTransformError")  # The tracing errors that need no value.
_NUMPY_NEEDS_VALUE = ("setting an array element with a sequence.", "Error setting single item of array.")
_OF_ALTERNATIVE = "_autograph_lite_of_alternative"
_RAISES = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])


class AlwaysFails(BaseException):
    """Every path from here raises, and the checks are recorded. Ends the trace of the region."""


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _location(entry: TracebackType) -> Location:
    return Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno)


def last_converted_entry(error: BaseException) -> TracebackType | None:
    return next((entry for entry in reversed(_entries(error)) if is_converted(entry.tb_frame)), None)


def is_tracing_error(error: BaseException) -> bool:
    tracers = [backend for backend in active_backends() if backend.tracing()]
    # NumPy raises a ValueError of its own where it cannot get a traced array's value.
    if type(error) is ValueError and any(type(text) is str and text in _NUMPY_NEEDS_VALUE for text in error.args):
        return bool(tracers)
    return any(backend.is_tracing_error(error) for backend in tracers)


def may_come_from_tracing(error: BaseException) -> bool:
    """Whether a framework raised `error`, or a library that is built on one. Op by op, it might not have."""
    frameworks = {backend.framework for backend in active_backends()} - sys.stdlib_module_names
    for entry in reversed(_entries(error)):
        namespace = entry.tb_frame.f_globals
        name = str(namespace.get("__name__"))
        if is_converted(entry.tb_frame) or is_user_code(name, entry.tb_frame.f_code.co_filename, ()):
            return False
        imported = [value.__name__ for value in namespace.values() if type(value) is ModuleType]
        if not is_ours(namespace) and any(each.partition(".")[0] in frameworks for each in (name, *imported)):
            return True
    return False


def has_left_the_runtime(error: BaseException) -> bool:
    """Whether it was raised in a function that the runtime called, and not by an operator of Python's own."""
    return not all(is_ours(entry.tb_frame.f_globals) for entry in _entries(error))


def blame_alternative(error: BaseException) -> None:
    """Note that `error` comes of which alternative a value is, as when None is added to, and not of tracing."""
    if not (has_left_the_runtime(error) and is_tracing_error(error)):
        vars(error)[_OF_ALTERNATIVE] = True


def is_ours_to_report(error: BaseException) -> bool:
    """Whether it ends the trace, so that nothing more need be staged."""
    return isinstance(error, (AutoGraphError, Retry, Restart, AlwaysFails)) or is_tracing_error(error)


def can_become_check(error: BaseException) -> bool:
    """Whether the Python program would raise `error` on this path, and on others need not."""
    if not isinstance(error, Exception) or isinstance(error, (AutoGraphError, RecursionError, Retry)):
        return False
    if _OF_ALTERNATIVE in vars(error):
        return True
    if is_tracing_error(error) or may_come_from_tracing(error):
        return False
    if isinstance(error, _DATA_ERRORS) or (
        isinstance(error, (TypeError, AttributeError)) and "'NoneType'" in str(error)
    ):
        return True
    last = _entries(error)[-1]
    return is_converted(last.tb_frame) and last.tb_frame.f_code.co_code[last.tb_lasti] in _RAISES


def explained(error: BaseException) -> StagingError | None:
    """Our error for a framework's complaint that something needed the value of a traced array."""
    if (reason := hooks.frozen_array_refusal(error)) and (entry := last_converted_entry(error)):
        return StagingError(message(_location(entry), *reason))
    if isinstance(error, AutoGraphError) or _OF_ALTERNATIVE in vars(error) or not is_tracing_error(error):
        return None
    summary = "".join(traceback.format_exception_only(error)).splitlines()[0].rstrip(".")
    for entry in reversed(_entries(error)):
        frame = entry.tb_frame
        if is_converted(frame) and _ESCAPE.search(summary):
            cause = f"A library's state is changed under a traced condition, where a graph cannot keep it ({summary})"
            return StagingError(message(_location(entry), cause, "Carry the state in variables, as plain arrays."))
        if is_converted(frame):
            cause = f"This needs the value of a traced array, which is known only when the graph runs ({summary})"
            remedy = "Use the framework's own function, keep shapes plain, or name a library to convert in `include`."
            return StagingError(message(_location(entry), cause, remedy))
        if is_user_code(frame.f_globals.get("__name__"), frame.f_code.co_filename, ()):
            name = frame.f_code.co_qualname
            cause = f"`{name}` needs the value of a traced array, but it runs unconverted ({summary})"
            return StagingError(message(_location(entry), cause, f"Decorate `{name}` with @autograph_lite.convert."))
    return None


def hide_runtime(error: BaseException) -> None:
    """Take the runtime's frames out of the traceback, so that it ends at the user's own line."""
    entries = _entries(error)
    kept = entries[:1]
    for entry in entries[1:]:
        if generated_name(entry.tb_frame.f_code):
            # It is part of the function around it, so the framework's calls between the two say nothing.
            while len(kept) > 1 and (not is_converted(kept[-1].tb_frame) or _location(kept[-1]) == _location(entry)):
                kept.pop()
        if not is_ours(entry.tb_frame.f_globals):
            kept.append(entry)
    for entry, following in zip(kept, [*kept[1:], None], strict=False):
        entry.tb_next = following
