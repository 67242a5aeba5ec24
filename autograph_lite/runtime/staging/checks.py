"""An exception on a traced path becomes a check.

A `Failure` is carried out of each branch and loop like any other value, and tested once, outside them all.
That works where both arms run, as under `vmap`, and where a framework deletes a branch whose results are unused.

Where a backend asks for it, the failures of the top level wait too, and become one check. They are tested before
anything that the path condition cannot guard: unconverted code, whether it is called or returned to.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.conversion.frames import converted_frames, user_location
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import Backend, Check, Guard, gathers_checks, has_checks, runs_on_many_devices
from autograph_lite.runtime.context import Condition, Failure, Region, conjunction, current_region, entered, state
from autograph_lite.runtime.heap import hooks
from autograph_lite.runtime.staging import scopes
from autograph_lite.runtime.staging.deferred_text import Message, formatted, shown
from autograph_lite.runtime.staging.diagnosis import last_converted_entry
from autograph_lite.runtime.staging.handlers import is_caught
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.trees import mapped, staging_backend, take_apart

Case = tuple[Condition, Exception, bool]  # When to fail, with what, and whether Python would raise it too.


def failure_of(
    backend: Backend, error: BaseException, *, is_pythons: bool = True, kind: type[Check] = Check
) -> Failure:
    """The pending exception for `error`, or none if checks are off. No handler applies unless Python would raise it."""
    entry = last_converted_entry(error)
    frame = entry.tb_frame if entry else next(converted_frames())
    location = Location(frame.f_code.co_filename, entry.tb_lineno if entry else frame.f_lineno)
    is_handled = is_pythons and is_caught(backend, error, location)
    runtime: Any = runtime_of(frame.f_code, frame.f_globals)
    if not (runtime.options.checks or is_handled):
        return Failure()
    for cleanup in state.cleanups if is_pythons and not is_handled else ():
        cleanup.note_raise()
    text = Message(_text(error))
    render = text.renderer()
    key = location, type(error), render(None), tuple(str(backend.type_of(value)) for value in text.values), is_handled
    code = state.checks.setdefault(key, kind(len(state.checks) + 1, [], ErrorMaker(error, render, location))).code
    if not is_handled:
        return Failure(code, {code: tuple(text.values)})
    state.raised[code] = type(error)
    return Failure(code, {code: ()}, {code: _as_value(error)})


def _as_value(error: BaseException) -> Any:
    """A copy that a graph can hold field by field."""
    state.record_types.add(type(error))
    node = take_apart(error)
    assert node and node.labels
    copy = node.rebuild([mapped(part, lambda each: type(each) is str, formatted) for part in node.children])
    for name in [name for name in vars(copy) if name.startswith("_autograph_lite")]:
        delattr(copy, name)
    return copy


def _text(error: BaseException) -> str:
    if not staging_backend(error.args):
        return str(error)
    return str(BaseException(*map(shown, error.args)))


class ErrorMaker:
    """Makes a failed check's exception, from the values that its message shows."""

    def __init__(self, example: BaseException, render: Callable[[Any], str], location: Location) -> None:
        self._kind, self._render, self._location = type(example), render, location
        self._needs_room = hasattr(example, "needs_room")
        self._plain_arguments = None if staging_backend(example.args) else example.args

    def __call__(self, values: Sequence[Any] | None) -> BaseException:
        # The user's class may want other arguments, so only its name is kept. Frameworks wrap the exception anyway.
        stand_in = type(self._kind.__name__, (Exception,), {"__module__": self._kind.__module__})
        error: BaseException = stand_in(f"{self._render(values)} ({self._location})".lstrip())
        return error

    def original(self, values: Sequence[Any]) -> BaseException:
        """One of the class that Python would have raised, made without running its constructor."""
        text = self._render(values)
        is_plain = self._plain_arguments is not None and text == str(
            self._kind.__new__(self._kind, *self._plain_arguments)
        )
        error = self._kind.__new__(self._kind, *(self._plain_arguments or () if is_plain else [text]))
        error.add_note(f"Raised at {self._location}")
        if self._needs_room:
            vars(error)["needs_room"] = True
        return error


def aligned(*failures: Failure) -> list[Failure]:
    """The same failures with one structure, so that they can be joined."""
    unused = {code: (UNUSED,) * len(values) for failure in failures for code, values in failure.shown.items()}
    errors = {code: UNUSED for failure in failures for code in failure.errors}
    return [Failure(each.code, {**unused, **each.shown}, {**errors, **each.errors}) for each in failures]


def earliest(backend: Backend, earlier: Failure, later: Failure) -> Failure:
    """The one that Python would have raised."""
    if type(earlier.code) is int:
        return earlier if earlier.code else later
    if not later.is_possible:
        return earlier
    has_failed = backend.apply("not_equal", earlier.code, 0)
    in_both = earlier.shown.keys() & later.shown.keys()
    if not (earlier.errors or later.errors or any(earlier.shown[code] for code in in_both)):
        # There are no values to choose between. `select` would take time for every check so far.
        return Failure(backend.apply("where", has_failed, earlier.code, later.code), {**earlier.shown, **later.shown})
    first, second = aligned(earlier, later)
    failure: Failure = select(backend, has_failed, first, second, "")
    return failure


def record(region: Region, failure: Failure) -> None:
    """Add a possible failure to the region."""
    if not failure.is_possible:
        return
    backend = region.backend
    if failure.errors:
        around = scopes.open_in(region)
        region.failure = earliest(backend, region.failure, failure)
        scopes.checkpoint(region, around)
        return
    if backend.stops_at_checks:
        _emit(backend, _only_if(backend, region.path(), failure))
    elif not region.is_root or region.outer_failures:
        region.failure = earliest(backend, region.failure, failure)
    else:
        # A guard stops the loops of a whole batch, so a lane that has not failed may seem to fail afterwards.
        guarded = region if region.is_guard else region.parent
        on_path = _only_if(backend, guarded.path() if guarded else True, failure)
        region.failure = earliest(backend, region.failure, on_path)
        if state.traces and state.traces[-1].get(backend, UNUSED) == region.trace:
            region.cheaper_code = region.failure.code, backend.waiting_check(region.failure.code)
            state.has_waiting_check = True
        else:
            emit_waiting(region)


def emit_waiting(region: Region) -> None:
    """Emit the check of all that has failed at the top level, outside any `try`, since the last one."""
    backend, outer = region.backend, region.outer_failures
    failure = outer[0] if outer else region.failure
    if not failure.is_possible:
        return
    if outer:
        outer[0] = Failure()
    else:
        region.failure = Failure()
    code = _emit(backend, _only_if(backend, region.has_passed, failure))
    region.has_passed = conjunction(backend, region.has_passed, backend.apply("equal", code, 0))


def _emit(backend: Backend, failure: Failure) -> Any:
    """Returns the code to guard later work with."""
    known = {each.code: each for each in state.checks.values()}
    cases = [known[code]._replace(values=list(values)) for code, values in failure.shown.items()]
    cheaper = backend.check(failure.code, cases)
    return failure.code if cheaper is None else cheaper


def _waiting_roots() -> list[Region]:
    """Those into which a check can be emitted from here."""
    roots = (region for region in state.regions if region.is_root and gathers_checks(region.backend))
    return [region for region in roots if region.trace == region.backend.current_trace()]


def before_call(function: Any) -> None:
    """This function, which is not converted, is being called."""
    for region in _waiting_roots():
        if hooks.may_do_anything(function) or region.backend.may_have_effects(function):
            emit_waiting(region)


def on_entry(backends: Sequence[Backend]) -> None:
    """A converted function has started while these backends are tracing."""
    state.traces.append({backend: backend.current_trace() for backend in backends if gathers_checks(backend)})


def on_exit(has_unconverted_caller: bool) -> None:
    traces = state.traces.pop()
    if state.has_waiting_check and (has_unconverted_caller or state.traces[-1:] != [traces]):
        for region in _waiting_roots():
            emit_waiting(region)


def _guarding(backend: Backend) -> Iterator[tuple[Any, bool]]:
    """The traced values that the path condition is made of, each with whether it tells of a failure."""
    region: Region | None = current_region(backend)
    while region:
        codes = [failure.code for failure in (*region.outer_failures, region.failure)]
        yield from ((each, True) for each in (*codes, region.has_passed) if backend.is_traced(each))
        yield from ((condition, False) for condition, _ in region.guards())
        region = region.parent


def may_have_failed(backend: Backend) -> bool:
    return any(is_failure for _, is_failure in _guarding(backend))


def placed_like_path(backend: Backend, flag: Condition) -> Condition:
    """`flag`, with a type that allows it to differ between devices wherever the path condition may."""
    if not runs_on_many_devices(backend):
        return flag
    own = wanted = backend.type_of(flag)
    for value, _ in _guarding(backend):
        wanted = backend.promote(wanted, own._replace(extra=backend.type_of(value).extra))
    return flag if wanted == own else backend.cast(flag, wanted)


def _only_if(backend: Backend, condition: Condition, failure: Failure) -> Failure:
    if condition is True or not failure.is_possible:
        return failure
    return failure._replace(code=backend.apply("where", condition, failure.code, 0))


def fail_if(backend: Backend, condition: Condition, error: Exception) -> None:
    """Stage ``if condition: raise error``, where Python would raise it."""
    _fail_at_first(backend, [(condition, error, True)])


def fail_past_limit(backend: Backend, condition: Condition, error: Exception) -> None:
    """The same where Python would go on, but the graph cannot."""
    _fail_at_first(backend, [(condition, error, False)])


def _fail_at_first(backend: Backend, cases: Sequence[Case], kind: type[Check] = Check) -> None:
    failure = Failure()
    for condition, error, is_pythons in cases:
        if not backend.is_traced(condition):
            if condition:
                raise error
        elif user_location():
            case = _only_if(backend, condition, failure_of(backend, error, is_pythons=is_pythons, kind=kind))
            if backend.stops_at_checks and bool(case.errors) != bool(failure.errors):  # Only the one is carried.
                record(current_region(backend), failure)
                failure = Failure()
            failure = earliest(backend, failure, case)
    record(current_region(backend), failure)


def guard(backend: Backend, cases: Sequence[Case]) -> None:
    """Several such cases as one check, which keeps an integer or an index exact. Not every backend has checks."""
    if has_checks(backend):
        _fail_at_first(backend, cases, Guard)


def harmless_index(backend: Backend, index: Any) -> Any:
    """A graph runs on after an exception that a handler will catch, and some frameworks raise for a wild index."""
    if not (backend.dynamic_shapes and backend.is_traced(index) and scopes.open_checkpoints()):
        return index
    path = current_region(backend).path()
    return index if path is True or backend.type_of(index).kind != "int" else backend.apply("where", path, index, 0)


@contextlib.contextmanager
def assuming(backend: Backend, condition: Condition) -> Iterator[None]:
    """For code that Python would run only if `condition` holds, but that has to be traced outside any branch."""
    parent = current_region(backend)
    region = Region(backend, parent, condition, True, is_root=False)
    region.is_old = parent.is_old
    with entered(region):
        yield
    record(parent, _only_if(backend, condition, region.failure))
