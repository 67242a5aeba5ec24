"""Finding that a function recurses on a traced value, and calling it through `resuming/recursion.py` from then on."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.functions import convert_function
from autograph_lite.conversion.marks import generated_name, original_code, runtime_of
from autograph_lite.converters.resumable.recursion import WHOLE_LOOPS
from autograph_lite.errors import ConversionError, StagingError
from autograph_lite.frameworks.active import PLAIN_TYPES, array_backend, tracing_backend
from autograph_lite.options import Variant
from autograph_lite.runtime.context import Cure, Restart, cure_for, staged_depth, state
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.holders import cell_value
from autograph_lite.runtime.operators import exceptions
from autograph_lite.runtime.operators.special_methods import class_attribute
from autograph_lite.runtime.resuming import recursion
from autograph_lite.runtime.staging import blocks, diagnosis, journal, tables
from autograph_lite.runtime.staging.rewinding import Mark
from autograph_lite.runtime.values.aliases import has_axes
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_equal, is_numeric

_Key = tuple[str, int, str]
# Where only plain numbers change from call to call, it is traced call by call up to this depth, and this many calls.
_DEEPEST, _MOST_CALLS = 8, 16
_recursive: weakref.WeakKeyDictionary[CodeType, bool] = weakref.WeakKeyDictionary()


class _Recursion:
    def __init__(self) -> None:
        self.calls = 0  # Under a traced condition, since its outermost call.
        self.cycle: set[_Key] | None = None  # The functions that it goes through, once it is to be a loop.
        self.is_running = self.needs_whole_loops = False
        self.mark: Mark | None = None  # Set while its outermost call could be undone.
        self.problem: Exception | None = None  # Why it cannot be a loop.


class _Undone(Restart):
    """Ends the outermost call of a function, which is then made again as a loop."""

    def __init__(self, found: _Recursion) -> None:
        super().__init__(lambda: True, lambda closures: None)
        self.found = found


def _key(code: CodeType) -> _Key:
    original = original_code(code)
    return original.co_filename, original.co_firstlineno, generated_name(code) or original.co_name


def on_entry(frame: FrameType, own_depth: int) -> None:
    """A converted function is beginning, under a traced condition."""
    key = _key(frame.f_code)
    same = [
        at
        for at, (each, _) in enumerate(state.activations)
        if each.f_code.co_firstlineno == frame.f_code.co_firstlineno and _key(each.f_code) == key
    ]
    if not same or original_code(frame.f_code) is frame.f_code:
        return
    found = state.recursions.setdefault(key, _Recursion())
    (previous, depth), outermost_depth = state.activations[same[-1]], state.activations[same[0]][1]
    if found.problem or found.cycle or depth == own_depth:
        return
    found.calls += 1
    changes = list(_plain_changes(previous, frame))
    is_large = len(same) >= _DEEPEST or found.calls > _MOST_CALLS
    if changes and not (is_large and all(map(is_numeric, changes))):
        return
    for condition, _ in [guard for region in state.regions if state.axes for guard in region.guards()][-1:]:
        tables.needs_python(condition, "its plain values end a recursion")
    found.cycle = {_key(each.f_code) for each, _ in state.activations[same[-1] :]}
    for other in found.cycle:
        state.recursions[other] = found
    if found.mark and found.mark.can_rewind():
        raise _Undone(found)
    raise Restart(lambda: staged_depth() > outermost_depth, lambda closures: None)


def _plain_changes(previous: FrameType, frame: FrameType) -> Iterator[object]:
    """The values that differ from the last call's in a way that Python can see, and so may end the recursion."""
    before, now, code = previous.f_locals, frame.f_locals, frame.f_code
    backend = tracing_backend()
    for name in code.co_freevars:  # The wrappers that one decorator makes share their code.
        pair = before.get(name), now.get(name)
        if len({_key(each.__code__) for each in pair if type(each) is FunctionType}) == 2:
            yield now[name]
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]:
        if (value := now.get(name)) is before.get(name) or is_stand_in(value):
            continue
        old, new = list(Tree(before.get(name)).leaves()), list(Tree(value).leaves())
        if len(old) != len(new):
            yield value
        for a, b in zip(old, new, strict=False):
            if backend.is_traced(b) and has_axes(b) and _known_sizes(a) != _known_sizes(b):
                yield _known_sizes(b)
            elif not (backend.is_traced(b) or is_equal(a, b)):
                yield b


def _known_sizes(array: object) -> tuple[int | None, ...] | None:
    shape = getattr(array, "shape", None)
    if backend := array_backend(array):
        shape = backend.type_of(array).shape
    return None if shape is None else tuple(size if type(size) is int else None for size in shape)


def for_call(call: Any, runtime: Any) -> Any:
    """What to call in place of `call`, which `callee` has given."""
    function = call.__func__ if type(call) is MethodType else call
    if type(function) is not FunctionType or (code := original_code(function.__code__)) is function.__code__:
        return call
    found = state.recursions.get(_key(code)) if state.recursions else None
    if found and found.cycle and not found.problem:
        return _wrapping(call, lambda *arguments, **keywords: _known(found, call, runtime, arguments, keywords))
    if (found and (found.mark or found.problem)) or not _may_call_itself(call, function, code):
        return call
    return _wrapping(call, lambda *arguments, **keywords: _outermost(code, call, runtime, arguments, keywords))


def _wrapping(call: object, wrapper: Any) -> Any:
    wrapper.unguarded = call
    return wrapper


def _may_call_itself(call: Any, function: FunctionType, code: CodeType) -> bool:
    """Whether it is named by itself, or by the functions of its module, class or closure that it names in turn."""
    if code not in _recursive:
        owner, todo, names = type(getattr(call, "__self__", None)), [function], set[str]()
        for each in todo:  # The list grows.
            own = original_code(each.__code__)
            cells = dict(zip(each.__code__.co_freevars, map(cell_value, each.__closure__ or ()), strict=True))
            for name in {*own.co_freevars, *facts_about(own).names} - names:
                names.add(name)
                named = cells.get(name), each.__globals__.get(name), class_attribute(owner, name)
                todo += [f for f in named if type(f) is FunctionType and f.__globals__ is function.__globals__]
        _recursive[code] = code.co_name in names and not code.co_name.startswith("__")
    return _recursive[code]


def _outermost(code: CodeType, call: Any, runtime: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Should it prove to recurse on a traced value, one loop replaces all that has been traced of it."""
    found, given = state.recursions.setdefault(_key(code), _Recursion()), [arguments, keywords]
    if found.mark or found.cycle:  # Evaluating the arguments has called it too.
        return for_call(call, runtime)(*arguments, **keywords)
    with Mark([call, given]) as mark:
        found.mark, found.calls = mark, 0
        try:
            return call(*arguments, **keywords)
        except _Undone as undone:
            if undone.found is not found:
                raise
            mark.rewind()
        finally:
            found.mark = None
    return _as_loop(found, call, runtime, *given)  # type: ignore[arg-type]


def _known(found: _Recursion, call: Any, runtime: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A call of a function that has needed a loop before. On plain numbers it may not, and its result is then plain."""
    assert found.cycle
    depths = (depth for frame, depth in state.activations if _key(frame.f_code) in found.cycle)
    is_plain = type(call) is FunctionType and not call.__closure__ and not found.is_running
    if is_plain and all(type(each) in PLAIN_TYPES for each in (*arguments, *keywords.values())):
        if next(depths, staged_depth()) == staged_depth():
            return call(*arguments, **keywords)
    return _as_loop(found, call, runtime, arguments, keywords)


def _as_loop(found: _Recursion, call: Any, runtime: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    assert found.cycle
    if found.is_running:
        raise refusal(
            "A function recurses on a traced value, by a call that a graph loop cannot suspend it at",
            "Call it by its own name, outside any `try`, `with`, lambda, loop test and larger comprehension.",
        )
    found.is_running = True
    try:
        journal.chose("this recursion is one loop over a stack of frames")
        return _run(found, call, runtime, arguments, keywords)
    except (StagingError, ConversionError, TypeError, IndexError) as error:
        if cure_for(error) is Cure.NONE:
            raise
        found.problem = diagnosis.explained(error) or error
    finally:
        found.is_running = False
    try:  # Plain values may end it after all.
        return call(*arguments, **keywords)
    except StagingError as error:
        raise (found.problem if blocks.is_too_deep(error) else error) from None


def _run(found: _Recursion, call: Any, runtime: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Steps of one iteration are quicker to trace, but they put more in frames, where an array may seem an alias."""
    assert found.cycle
    names, backend = frozenset(name for _, _, name in found.cycle), tracing_backend()
    if not found.needs_whole_loops:
        try:
            return recursion.run(backend, _binder(found.cycle, names, runtime), call, arguments, keywords)
        except StagingError as error:
            if cure_for(error) is Cure.NONE:
                raise
            found.needs_whole_loops = True
    return recursion.run(backend, _binder(found.cycle, names | {WHOLE_LOOPS}, runtime), call, arguments, keywords)


def _binder(cycle: set[_Key], names: frozenset[str], runtime: Any) -> Callable[[FunctionType], FunctionType | None]:
    def binder(function: FunctionType) -> FunctionType | None:
        if _key(function.__code__) not in cycle:
            return None
        code = original_code(function.__code__)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        original = FunctionType(
            code, function.__globals__, None, function.__defaults__, tuple(map(cells.__getitem__, code.co_freevars))
        )
        original.__kwdefaults__ = function.__kwdefaults__
        own: Any = runtime_of(function.__code__, function.__globals__) or runtime
        return convert_function(original, own.options, own, Variant.STAGED, names)

    return binder


exceptions.ON_ENTRY.append(on_entry)
