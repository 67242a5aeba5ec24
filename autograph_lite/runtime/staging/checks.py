"""An exception on a traced path becomes a check.

A failure is a code that is carried out of each branch and loop like any state, and tested once, outside them all.
That works where both arms run, as under `vmap`, and where a framework deletes a branch whose results are unused.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.conversion.frames import converted_frames, refusal, user_location
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import Backend, Check
from autograph_lite.runtime.context import Region, current_region, entered, state
from autograph_lite.runtime.staging.deferred_text import Deferred, Message
from autograph_lite.runtime.staging.diagnosis import last_converted_entry
from autograph_lite.runtime.values.trees import backend_within


class Catching:
    """Held in a variable of a converted function while it runs the body of a `try` or a `with`."""

    __slots__ = ("types",)

    def __init__(self, types: Callable[[], Any] = tuple) -> None:
        self.types = types  # The handlers' exception types. None is a bare `except`.

    def catches(self, error: BaseException) -> bool:
        return any(kind is None or isinstance(error, kind) for kind in self.types())


def failure_of(backend: Backend, error: BaseException) -> tuple[int, dict[int, list[Any]]]:
    """The code for `error`, and the values that its message shows. The code is zero if checks are off."""
    entry = last_converted_entry(error)
    frame = entry.tb_frame if entry else next(converted_frames())
    location = Location(frame.f_code.co_filename, entry.tb_lineno if entry else frame.f_lineno)
    _refuse_if_caught(error, location)
    runtime: Any = runtime_of(frame.f_code, frame.f_globals)
    if not runtime.options.checks:
        return 0, {}
    text = Message(_text(error))
    render = text.renderer()
    key = location, type(error), render(None), tuple(str(backend.type_of(value)) for value in text.values)
    code, _ = state.checks.setdefault(key, (len(state.checks) + 1, _maker(type(error), render, location)))
    return code, {code: text.values}


def _text(error: BaseException) -> str:
    if not backend_within(error.args):
        return str(error)
    return str(BaseException(*(Deferred(part) if backend_within(part) else part for part in error.args)))


def _maker(kind: type, render: Callable[[Any], str], location: Location) -> Callable[[Any], BaseException]:
    # The user's class may want other arguments, so only its name is kept. Frameworks wrap the exception anyway.
    stand_in = type(kind.__name__, (Exception,), {"__module__": kind.__module__})

    def make(values: Sequence[Any] | None) -> BaseException:
        error: BaseException = stand_in(f"{render(values)} ({location})".lstrip())
        return error

    return make


def _refuse_if_caught(error: BaseException, location: Location) -> None:
    for frame in converted_frames():
        if any(issubclass(type(value), Catching) and value.catches(error) for value in frame.f_locals.values()):
            raise refusal(
                f"{type(error).__name__} is raised under a traced condition, and `{frame.f_code.co_qualname}` "
                "would catch it, but a graph cannot jump to a handler",
                "Test the condition with `if` in place of catching the exception.",
                location,
            ) from error


def record(region: Region, code: Any, shown: dict[int, list[Any]]) -> None:
    """Add a possible failure to the region. An earlier one comes first, as it would have in Python."""
    if type(code) is int and not code:
        return
    backend = region.backend
    if region.is_root or backend.stops_at_checks:
        if (path := region.path()) is not True:
            code = backend.apply("where", path, code, 0)
        errors = dict(state.checks.values())
        guard = backend.check(code, [Check(key, values, errors[key]) for key, values in shown.items()])
        if backend.stops_at_checks:
            return
        code, shown = code if guard is None else guard, {}
    region.failure, region.shown = first_failure(backend, (region.failure, region.shown), (code, shown))


def first_failure(
    backend: Backend, earlier: tuple[Any, dict[int, list[Any]]], later: tuple[Any, dict[int, list[Any]]]
) -> tuple[Any, dict[int, list[Any]]]:
    if type(earlier[0]) is int:
        return earlier if earlier[0] else later
    failed = backend.apply("not_equal", earlier[0], 0)
    shown = {**earlier[1], **later[1]}
    for code in earlier[1].keys() & later[1].keys():
        pairs = zip(earlier[1][code], later[1][code], strict=True)
        shown[code] = [backend.apply("where", failed, old, new) for old, new in pairs]
    return backend.apply("where", failed, earlier[0], later[0]), shown


def fail_if(backend: Backend, condition: Any, error: Exception) -> None:
    """Stage ``if condition: raise error``, on the runtime's own account."""
    if not backend.is_traced(condition):
        if condition:
            raise error
    elif user_location():
        code, shown = failure_of(backend, error)
        if code:
            record(current_region(backend), backend.apply("where", condition, code, 0), shown)


@contextlib.contextmanager
def assuming(backend: Backend, condition: Any) -> Iterator[None]:
    """For code that Python would run only if `condition` holds, but that has to be traced outside any branch."""
    parent = current_region(backend)
    region = Region(backend, parent, condition, True, is_root=False)
    region.is_old = parent.is_old
    with entered(region):
        yield
    if type(region.failure) is not int:
        record(parent, backend.apply("where", condition, region.failure, 0), region.shown)
