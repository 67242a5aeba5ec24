"""Naming the function that needed the value of a traced array, why it ran unconverted, and what cures that."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Mapping, Sequence
from types import CodeType, FrameType, FunctionType, MethodType, TracebackType
from typing import Any

from autograph_lite.conversion.frames import Reason, converted_frames, is_ours, location_of
from autograph_lite.conversion.marks import is_exempt, runtime_of
from autograph_lite.conversion.policy import is_user_code
from autograph_lite.errors import ConversionError, Location
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend
from autograph_lite.options import Options
from autograph_lite.runtime.heap.reachability import CACHED_FUNCTION
from autograph_lite.syntax.source import NoSource, find_definition

# `calls/guard.py` adds the code that calls what is not converted. Its variables say what it called, and with what.
GUARDS: list[CodeType] = []
_NEEDS = "needs the value of a traced array"
_KEEP_PLAIN = "compute it from shapes and plain values, or make it a static argument of the trace"
_AVOID = "Use the framework's own function in its place, or give it plain values."
_NEVER_CONVERTED = ("__call__", "__getattr__", "__hash__", "__iter__", "__next__")  # Where Python calls them itself.
_CONVERSIONS = ("numpy", "tobytes", "tolist")
_STAGED_METHODS = {"bit_count": "int", "bit_length": "int", "is_integer": "float"}  # By `library/integer_functions.py`.


def needing_value(line: TracebackType, below: Sequence[TracebackType], summary: str) -> Reason:
    """Explain an error that was raised in the frames `below` this `line` of converted code."""
    runtime: Any = runtime_of(line.tb_frame.f_code, line.tb_frame.f_globals)
    callee = _unwrapped(_guarded_call(below).get("function"))
    entries = [entry for entry in below if not is_ours(entry.tb_frame.f_globals)]
    is_test = False  # Whether the value was needed as a condition, which is what converting is sure to cure.
    while entries and _is_primitive(entries[-1].tb_frame):
        is_test = entries.pop().tb_frame.f_code.co_name in ("__bool__", "__torch_function__")
    # A comprehension is converted with the function around it.
    frames = [entry.tb_frame for entry in entries if not entry.tb_frame.f_code.co_name.endswith(("comp>", "genexpr>"))]
    if not frames:
        cause, remedy = _of_primitive(callee)
    else:
        why, remedy = _why_unconverted(frames, callee, runtime.options, is_test)
        cause = f"`{_name(_entry_point(frames, frames[-1]))}` {_NEEDS}, but it runs unconverted, since {why}"
    shown = next((entry for entry in (*reversed(entries), line) if _is_users(entry.tb_frame)), None)
    running = [line.tb_frame, *converted_frames()][::-1]
    if shown is None and (caller := next(filter(_is_users, reversed(running)), None)):
        # The line is in a package that `include` names, so the user cannot change it.
        name = _name(_entry_point(running, running[-1]))
        cause = f"`{name}` is converted, but it cannot be staged. At {location_of(line)}: {cause}"
        location = Location(caller.f_code.co_filename, caller.f_lineno)
        return Reason(location, f"{cause} ({summary})", remedy if frames else _AVOID)
    return Reason(location_of(shown or line), f"{cause} ({summary})", remedy)


def of_number_method(kind: type, name: str) -> tuple[str, str]:
    cause = f"`{name}` is taken of a traced `{kind.__name__}`, which is an array and has no such attribute"
    if name in _STAGED_METHODS:
        return cause, f"Write `{_STAGED_METHODS[name]}.{name}(value)`, which is staged."
    return cause, "Compute it with operators, or return the value and ask for it outside the graph."


def note_on_rejection(below: Sequence[TracebackType]) -> str:
    """For an error that may mean only that a library does not know the type of a traced argument. Else nothing."""
    call = _guarded_call(below)
    callee, given = call.get("function"), [*call.get("arguments", ()), *call.get("keywords", {}).values()]
    if callee is None or call["form"] is not callee or not any(map(tracer_backend, given)):
        return ""
    frames = [entry.tb_frame for entry in below]
    if any(map(_is_users, frames)) or not frameworks().isdisjoint(map(_package, frames)):
        return ""
    return (
        f"`{_callee_name(_unwrapped(callee))}` is not converted, and was given a traced value, which is known only "
        "when the graph runs. If it needs a number, return the value and call it outside the graph."
    )


def _of_primitive(callee: Any) -> tuple[str, str]:
    """The cause and the remedy where no Python function but a framework's or NumPy's was called."""
    if callee is None:
        cause = f"This {_NEEDS}, which is known only when the graph runs"
        return cause, f"Use the framework's own operation, or keep the value plain: {_KEEP_PLAIN}."
    name, is_method = _callee_name(callee), bool(array_backend(getattr(callee, "__self__", None)))
    modules = str(getattr(callee, "__module__", None)), type(callee).__module__
    if type(callee) is CACHED_FUNCTION:
        return f"`{name}` {_NEEDS}, as a key of its cache", f"Call `{name}.__wrapped__`, which has no cache."
    if is_method and name in _CONVERSIONS:
        return f"`{name}` {_NEEDS}", "Go on with the framework's array, or return it and call this outside the graph."
    if is_method or any(module.partition(".")[0].removesuffix("lib") in frameworks() for module in modules):
        cause = f"`{name}` {_NEEDS}, for an argument that the framework must know while tracing, such as a size"
        return cause, f"Keep that argument plain: {_KEEP_PLAIN}. Or use the largest size, with a mask."
    name = name if inspect.isroutine(callee) or issubclass(type(callee), type) else type(callee).__name__
    cause = f"`{name}` {_NEEDS}, and it cannot be converted, since its work is done in C"
    return cause, "Use the framework's own function, or return the value and call this outside the graph."


def _why_unconverted(frames: list[FrameType], callee: Any, options: Options, is_test: bool) -> tuple[str, str]:
    """The reason and the remedy for the last of `frames`. The first was reached from converted code."""
    first, last = frames[0], frames[-1]
    is_called = any(function.__code__ is first.f_code for function in _functions_called(callee))

    def subject(frame: FrameType) -> str:
        return "it" if frame is _entry_point(frames, last) else f"it is reached through `{_name(frame)}`, which"

    for frame in frames:
        if _is_marked(frame, callee if frame is first and is_called else None):
            remedy = f"Take the mark off `{_name(frame)}`, or give it plain values."
            return f"{subject(frame)} is marked do_not_convert", remedy
    if not _has_source(last):
        remedy = "Define it in a file or a notebook cell, or run its text through autograph_lite.convert_source."
        return "it has no source", remedy if _is_users(last) else _AVOID
    if not (_is_users(last, options.include) and (options.recursive or _is_users(last))):
        is_implicit = (
            (callee is None or issubclass(type(callee), type))
            and first.f_code.co_name in _NEVER_CONVERTED
            and not _is_users(first)
        )
        where = "the standard library" if _package(last) in sys.stdlib_module_names else "an installed package"
        return f"it belongs to {where}", _AVOID if is_implicit else _including(frames, options, is_test)
    if not options.recursive and is_called and all(map(_is_users, frames)):
        return "the conversion was given recursive=False", f"{_converting(last)} Or leave that option out."
    # It could be converted, so the chain of converted calls has broken before it.
    breaks = [frame for frame in frames[:-1] if not (_is_users(frame, options.include) and _has_source(frame))]
    called = frames[frames.index(breaks[-1]) + 1] if breaks else first
    remedy = _converting(called if options.recursive else last) if _can_reach(frames) else _AVOID
    if breaks or (callee is not None and not is_called):
        caller = _name(_entry_point(frames, breaks[-1])) if breaks else _callee_name(callee)
        return f"{subject(called)} is called by `{caller}`, which is not converted", remedy
    return f"{subject(called)} is called implicitly, with no call in the source", remedy


def _can_reach(frames: list[FrameType]) -> bool:
    """False where a library reaches its own code through a framework, since no conversion follows it there."""
    before = itertools.dropwhile(lambda frame: _package(frame) != _package(frames[-1]), frames)
    return _is_users(frames[-1]) or not any(map(_is_primitive, before))


def _including(frames: list[FrameType], options: Options, is_test: bool) -> str:
    missing = [_package(frame) for frame in frames if not (_is_users(frame, options.include) or _is_primitive(frame))]
    include = list(dict.fromkeys([*options.include, *missing]))
    needed = " and ".join([f"include={include}"] * bool(missing) + ["recursive=True"] * (not options.recursive))
    if not _can_reach(frames):
        return _AVOID
    if is_test:
        return f"Convert with {needed}, or give it plain values."
    return f"{_AVOID} Converting with {needed} helps only if all that it calls can be staged."


def _converting(frame: FrameType) -> str:
    if frame.f_code.co_name == "<lambda>":
        return "Wrap the lambda in autograph_lite.convert."
    if _is_users(frame):
        return f"Decorate `{_name(frame)}` with @autograph_lite.convert."
    if "." in frame.f_code.co_qualname:
        return _AVOID
    return f"Hand over `autograph_lite.convert({_name(frame)})` in its place."


# What is known of a frame


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def frameworks() -> set[str]:
    return {backend.framework for backend in active_backends()} - sys.stdlib_module_names


def _is_primitive(frame: FrameType) -> bool:
    """Whether it is a framework's or NumPy's, whose need of a value no conversion removes."""
    return _package(frame) in {"numpy", *frameworks()} and not _is_users(frame)


def _is_users(frame: FrameType, include: tuple[str, ...] = ()) -> bool:
    return is_user_code(frame.f_globals.get("__name__"), frame.f_code.co_filename, include)


def _entry_point(frames: list[FrameType], frame: FrameType) -> FrameType:
    """For a library's frame, the one by which that library was entered. The user knows no other."""
    at = frames.index(frame)
    while at and not _is_users(frame) and _package(frames[at - 1]) == _package(frame):
        at -= 1
    return frames[at]


def _name(frame: FrameType) -> str:
    name = frame.f_code.co_qualname.rpartition("<locals>.")[2]
    if _is_users(frame):
        return name
    package, *modules = str(frame.f_globals.get("__name__")).split(".")
    public = itertools.takewhile(lambda module: not module.startswith("_"), modules)
    return package if _is_primitive(frame) else ".".join([package, *public, name])


def _is_marked(frame: FrameType, callee: Any) -> bool:
    """A frame does not know its function, so this looks where its name leads."""
    code = frame.f_code
    found = [*_functions_called(callee), frame.f_globals.get(code.co_name)]
    if code.co_argcount:
        found += _members(type(frame.f_locals.get(code.co_varnames[0])), code.co_name)
    running = [each for each in found if type(each) is FunctionType and each.__code__ is code]
    return any(map(is_exempt, [callee, *running]))


def _has_source(frame: FrameType) -> bool:
    try:
        find_definition(frame.f_code, frame.f_globals)
    except ConversionError as error:
        return not isinstance(error, NoSource)
    return True


# What is known of a callee


def _guarded_call(below: Sequence[TracebackType]) -> Mapping[str, Any]:
    return next((entry.tb_frame.f_locals for entry in below if entry.tb_frame.f_code in GUARDS), {})


def _unwrapped(callee: Any) -> Any:
    while type(callee) is functools.partial:
        callee = callee.func
    return callee


def _callee_name(callee: Any) -> str:
    if type(callee) is MethodType and (backend := array_backend(callee.__self__)):
        return backend.method_name(callee)
    name = getattr(callee, "__name__", None)
    return name if type(name) is str else type(callee).__name__


def _functions_called(callee: Any) -> list[FunctionType]:
    """The Python functions that a call of `callee` may begin with."""
    found = [callee.__func__ if type(callee) is MethodType else callee, *_members(type(callee), "__call__")]
    if issubclass(type(callee), type):
        found += [*_members(callee, "__new__"), *_members(callee, "__init__")]
    return [each for each in found if type(each) is FunctionType]


def _members(cls: type, name: str) -> list[Any]:
    members = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
    return [each.fget if type(each) is property else getattr(each, "__func__", each) for each in members]
