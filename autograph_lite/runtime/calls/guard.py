"""A call of unconverted code under a trace. A stand-in among its arguments must answer for it, or it is refused."""

from __future__ import annotations

import collections
import copy
import functools
import math
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any

from autograph_lite.frameworks.active import PLAIN_TYPES, array_backend, tracing
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import hooks, lasting
from autograph_lite.runtime.heap.escapes import Exposed, knows_stand_ins
from autograph_lite.runtime.library import attributes, registry
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, unconverted
from autograph_lite.runtime.values.stand_ins import StandIn, answer, is_stand_in, narrowed

# These read their caller's frame, so nothing may come between.
_FRAME_BUILTINS = frozenset(map(id, (breakpoint, dir, eval, exec, globals, locals, super, vars)))
_FRAME_MODULES = frozenset("_warnings enum inspect logging pdb sys traceback typing warnings".split())
# Their forms in `library/registry.py` reach a stand-in only through its hooks.
_THROUGH_HOOKS = frozenset(map(id, (bool, enumerate, filter, iter, len, map, zip, functools.reduce)))
# The methods of builtin containers that only store an argument, or give it back, with the first such position.
_STORED_FROM = {"append": 0, "appendleft": 0, "insert": 1, "get": 1, "pop": 1, "setdefault": 1}
# These never look at the items of a container that they are given.
_ONLY_HOLD = frozenset(map(id, (getattr, hasattr, id, next, reversed, setattr)))
_MOST_ARMS = 256
_CONTAINERS = (list, dict, collections.deque)


def guarded_form(function: Any) -> Any:
    """`registry.staged_form`, behind the guard."""
    if function is vars and state.stand_ins:
        return attributes.variables
    if type(function) is BuiltinFunctionType and state.lasting:
        lasting.note_item_read(function.__self__)
    form = registry.staged_form(function)
    return guarded(function, form) if tracing() and _needs_guard(function) else form


def guarded(function: Any, form: Callable[..., Any]) -> Callable[..., Any]:
    """Arguments are evaluated after the callee is chosen, so it cannot be known yet whether one is a stand-in."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if state.has_waiting_check:
            checks.before_call(function)
        if not state.stand_ins:
            return form(*arguments, **keywords)
        arguments = tuple(map(narrowed, arguments))
        keywords = {name: narrowed(value) for name, value in keywords.items()}
        is_marked = type(function) is FunctionType and hasattr(function, "takes_stand_ins")
        takes_them = id(function) in _THROUGH_HOOKS or is_marked or hasattr(form, "takes_stand_ins")
        if takes_them or not (found := _exposed(function, arguments, keywords)):
            return form(*arguments, **keywords)
        if function is copy.deepcopy and all(hasattr(type(each), "__deepcopy__") for each in found):
            return form(*arguments, **keywords)
        result = answer(lambda each: each.staged_call(function, arguments, keywords), *found)
        return _split(found, function, arguments, keywords) if result is NotImplemented else result

    call.unguarded = form  # type: ignore[attr-defined]
    return call


unconverted.GUARDS.append(guarded(None, print).__code__)


def _split(found: list[StandIn], function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The call, made in one arm for each ordinary value that a stand-in may be."""
    name = registry.name_of(function) or getattr(function, "__name__", type(function).__name__)
    handed = f"is handed to `{name}`, which is not converted"
    counts = [each.staged_cases() for each in found]
    value = next((each for each, count in zip(found, counts, strict=True) if count), None)
    if value is None:
        raise found[0].staged_refusal(handed)
    if math.prod(filter(None, counts)) > _MOST_ARMS:
        raise value.staged_refusal(f"{handed}, with others that make more than {_MOST_ARMS} combinations")

    def call(ordinary: object) -> Any:
        held: list[Any] = [function, arguments, dict(keywords)]
        Exposed([held]).replace({id(value): ordinary})
        if any(each is value for each in _exposed(*held)):
            raise value.staged_refusal(handed)
        return converted(function)(*held[1], **held[2])

    return value.staged_split(call)


def _needs_guard(function: Any) -> bool:
    kind = type(function)
    if kind is MethodType:
        if is_stand_in(function.__self__):
            return False
        function, kind = function.__func__, type(function.__func__)
    if kind is FunctionType:
        if knows_stand_ins(function.__code__, function.__globals__):
            return False
        module = function.__globals__.get("__name__")
    elif kind is BuiltinFunctionType or issubclass(kind, type):
        module = function.__module__
    else:
        return not is_stand_in(function)
    if id(function) in _FRAME_BUILTINS or function is collections.namedtuple:
        return False
    return str(module).partition(".")[0] not in _FRAME_MODULES


def _exposed(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[StandIn]:
    """The stand-ins that the call could look at."""
    values, owner = [*arguments, *keywords.values()], registry.receiver_of(function)
    if function is setattr or function is getattr or function is next:
        values = list(arguments[: 1 + (function is not next)])
    elif issubclass(type(function), type) and (hooks.is_record_class(function) or _is_plain_exception(function)):
        return []
    elif type(function) is WrapperDescriptorType and _is_plain_exception(function.__objclass__):
        if function.__name__ == "__init__":
            return []
    if type(function) is BuiltinFunctionType and issubclass(type(owner), _CONTAINERS):
        values = list(arguments[: _STORED_FROM.get(function.__name__, len(arguments))])
        return list(filter(is_stand_in, values))
    if id(function) in _ONLY_HOLD:
        return list(filter(is_stand_in, values))
    values = [value for value in values if type(value) not in PLAIN_TYPES and not array_backend(value)]
    if type(owner) is not ModuleType and not registry.is_frameworks(function):
        values.append(function)
    return Exposed(values).stand_ins if values else []


def _is_plain_exception(kind: type) -> bool:
    return issubclass(kind, BaseException) and type(kind.__init__) is not FunctionType
