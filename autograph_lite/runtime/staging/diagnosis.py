"""What an exception means while tracing."""

from __future__ import annotations

import dis
import os
import re
import traceback
from pathlib import Path
from types import ModuleType, TracebackType

from autograph_lite.conversion.frames import converted_frames, is_converted, is_ours, location_of
from autograph_lite.conversion.marks import generated_name
from autograph_lite.conversion.policy import is_user_code
from autograph_lite.errors import AutoGraphError, StagingError, message
from autograph_lite.frameworks.active import active_backends, tracer_backend
from autograph_lite.runtime.context import Restart, Retry
from autograph_lite.runtime.heap import hooks
from autograph_lite.runtime.staging import unconverted
from autograph_lite.runtime.values.facts import python_kind

# What plain values raise by their value, as 1 / 0 does, and not by a fault in the program's text.
_DATA_ERRORS = (ArithmeticError, ValueError, LookupError, UnboundLocalError, StopIteration)
# The tracing errors that need no value: a sign in the text, the cause and the remedy.
_ESCAPES = (
    (
        "trace level|JaxTransformError",
        "An object is changed inside a transformation that was not given it",
        "Pass it as an argument of the library's own transformation, such as `nnx.jit`.",
    ),
    (
        "UnexpectedTracer",
        "A value has outlived the branch, loop or transformation that made it, in state that staging cannot see",
        "Carry the state in variables, and build layers beforehand.",
    ),
)
_NUMPY_NEEDS_VALUE = ("setting an array element with a sequence.", "Error setting single item of array.")
_OF_ALTERNATIVE = "_autograph_lite_of_alternative"
_FOLDER = str(Path(__file__).parents[2]) + os.sep
_RAISES = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])


class AlwaysFails(BaseException):
    """Every path from here raises, and the checks are recorded. Ends the trace of the region."""


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def last_converted_entry(error: BaseException) -> TracebackType | None:
    return next((entry for entry in reversed(_entries(error)) if is_converted(entry.tb_frame)), None)


def is_tracing_error(error: BaseException) -> bool:
    tracers = [backend for backend in active_backends() if backend.tracing()]
    # NumPy raises a ValueError of its own where it cannot get a traced array's value.
    if type(error) is ValueError and any(type(text) is str and text in _NUMPY_NEEDS_VALUE for text in error.args):
        return bool(tracers)
    return bool(_missing_method(error)) or any(backend.is_tracing_error(error) for backend in tracers)


def _missing_method(error: BaseException) -> tuple[type, str] | None:
    """If `error` says that a traced Python number lacks an attribute that the plain one has: its type and that name."""
    if type(error) is AttributeError and error.name and tracer_backend(error.obj):
        if (kind := python_kind(error.obj)) and hasattr(kind, error.name):
            return kind, error.name
    return None


def may_come_from_tracing(error: BaseException) -> bool:
    """Whether a framework raised `error`, or a library that is built on one. Op by op, it might not have."""
    frameworks = unconverted.frameworks()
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
    frozen = hooks.frozen_array_refusal(error)
    if not frozen and (isinstance(error, AutoGraphError) or _OF_ALTERNATIVE in vars(error)):
        return None
    if not (frozen or is_tracing_error(error)) or not (line := last_converted_entry(error) or _running_line()):
        return None
    if frozen:
        return StagingError(message(location_of(line), *frozen))
    if missing := _missing_method(error):
        return StagingError(message(location_of(line), *unconverted.of_number_method(*missing)))
    summary = "".join(traceback.format_exception_only(error)).splitlines()[0].rstrip(".")
    for sign, cause, remedy in _ESCAPES:
        if re.search(sign, summary):
            return StagingError(message(location_of(line), f"{cause} ({summary})", remedy))
    entries = _entries(error)
    below = entries[entries.index(line) + 1 :] if line in entries else entries
    # What follows its first sentence is advice for code that is not converted.
    explanation = StagingError(message(*unconverted.needing_value(line, below, summary.partition(". ")[0])))
    _hide_runtime_in_text(error)
    _hide_frames(error)
    error.__traceback__ = next((entry for entry in _entries(error) if not is_ours(entry.tb_frame.f_globals)), None)
    return explanation


def _running_line() -> TracebackType | None:
    """For an error that has not reached converted code yet."""
    frame = next(converted_frames(), None)
    return frame and TracebackType(None, frame, frame.f_lasti, frame.f_lineno)


def _hide_runtime_in_text(error: BaseException) -> None:
    """A framework may say which function it was tracing. Where that is the runtime's, it means nothing to the user."""
    if len(error.args) == 1 and type(text := error.args[0]) is str:
        error.args = ("".join(line for line in text.splitlines(keepends=True) if _FOLDER not in line),)


def hide_runtime(error: BaseException) -> None:
    """Take the runtime's frames out of the traceback, so that it ends at the user's own line."""
    if isinstance(error, (TypeError, ValueError)) and (line := last_converted_entry(error)):
        entries = _entries(error)
        if note := unconverted.note_on_rejection(entries[entries.index(line) + 1 :]):
            error.add_note(note)
    _hide_frames(error)


def _hide_frames(error: BaseException) -> None:
    entries = _entries(error)
    kept = entries[:1]
    for entry in entries[1:]:
        if generated_name(entry.tb_frame.f_code):
            # It is part of the function around it, so the framework's calls between the two say nothing.
            while len(kept) > 1 and (
                not is_converted(kept[-1].tb_frame) or location_of(kept[-1]) == location_of(entry)
            ):
                kept.pop()
        if not is_ours(entry.tb_frame.f_globals):
            kept.append(entry)
    for entry, following in zip(kept, [*kept[1:], None], strict=False):
        entry.tb_next = following
