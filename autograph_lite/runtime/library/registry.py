"""What a call of unconverted code becomes: a builtin's traced form, a watched call, or the call itself."""

from __future__ import annotations

import collections
import copy
import functools
import io
import itertools
import math
import operator
import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import keep_in_python, staged_region, state
from autograph_lite.runtime.heap import caches, hooks, merged_containers, untrackable, views
from autograph_lite.runtime.heap.reachability import CACHED_FUNCTION
from autograph_lite.runtime.library import (
    attributes,
    containers,
    heaps,
    integer_functions,
    iterator_filters,
    iterator_tools,
    logs,
    math_functions,
    numbers,
    purity,
    reductions,
    searches,
    stdlib_wrappers,
    text,
    type_queries,
)
from autograph_lite.runtime.library.framework_calls import framework_call
from autograph_lite.runtime.library.numpy import calls as numpy_calls
from autograph_lite.runtime.operators.branches import all_of, backend_of, bool_, if_exp, if_stmt, not_, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.containers import as_key, look_up, searching_sizes
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.iterators import PlainRows, Rows, TracedIterator, TracedRange
from autograph_lite.runtime.operators.loops import cursors, iterables
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, tables
from autograph_lite.runtime.staging.resizing import STAND_INS
from autograph_lite.runtime.values import facts, libraries
from autograph_lite.runtime.values.stand_ins import takes_stand_ins
from autograph_lite.runtime.values.trees import backend_within, traced_leaves

_RESIZING_METHODS = frozenset(
    """
    add append appendleft clear discard extend extendleft insert pop popitem popleft remove setdefault update
    """.split()
)
_CHANGE_THEIR_ARGUMENT = frozenset({"_heapq", "heapq", "_bisect"})


def _next(*arguments: Any) -> Any:
    if arguments and type(arguments[0]) is reductions.Terms:
        return reductions.first(*arguments)
    if arguments and type(arguments[0]) is GeneratorType:
        arguments = (iterables.stepped(arguments[0]), *arguments[1:])
    if arguments and isinstance(arguments[0], TracedIterator):
        return _next_traced(*arguments)
    region = staged_region()
    if region and arguments and region.is_old(arguments[0]):
        if untrackable.is_iterator(arguments[0]) or type(arguments[0]) in (Rows, PlainRows, TracedRange):
            raise cursors.restart_with_cursor(arguments[0])
    return next(*arguments)


def _next_traced(iterator: TracedIterator, *default: object) -> Any:
    if default:
        return if_exp(truth(iterator.advance()), iterator.item, lambda: default[0])
    exists, result = getattr(iterator, "advance_or_return", lambda: (truth(iterator.advance()), None))()
    if exists is False:
        return iterator.if_exists(exists, result)
    # The exception has no argument where a generator has returned None.
    is_bare = compare(result, "is", None)
    for applies, arguments in (is_bare, ()), (not_(is_bare), (result,)):
        if applies is not False:
            checks.fail_if(iterator.backend, all_of(applies, lambda: not_(exists)), StopIteration(*arguments))
    return iterator.item()


def _with_converted_function(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        end = len(arguments) if builtin is map else 2
        sources = list(map(iterables.iterable, arguments[1:end]))
        if len(arguments) == 2 and not keywords:
            if builtin is filter or iterables.has_traced_length(sources[0]):
                return _generated(builtin, converted(arguments[0] or bool), sources[0])
        return builtin(*map(converted, arguments[:1]), *sources, *arguments[end:], **keywords)

    return call


def _generated(builtin: object, function: Callable[[Any], Any], source: object) -> Any:
    if builtin is map:
        return cursors.Generated(source, lambda item, emit: emit(function(item)))
    return cursors.Generated(source, lambda item, emit: if_stmt(function(item), lambda: emit(item), None))


def _deepcopy(x: Any, memo: Any = None, *rest: Any) -> Any:
    """Not every framework can copy a traced value. A number needs no copy, and an immutable array gets a new one."""
    memo = {} if memo is None else memo
    for leaf in traced_leaves(x):
        if facts.python_types(leaf) or facts.python_kind(leaf):
            memo.setdefault(id(leaf), leaf)
        elif (backend := backend_of(leaf)).is_immutable(leaf):
            memo.setdefault(id(leaf), backend.apply("copy", leaf))
    return copy.deepcopy(x, memo, *rest)


# These matter even where nothing is traced, since a row of an immutable array may be written.
OVER_ROWS: dict[int, Callable[..., Any]] = {
    id(enumerate): iterables.over_rows(enumerate),
    id(zip): iterables.over_rows(zip, None),
    id(list): iterables.over_rows(list),
    id(tuple): iterables.over_rows(tuple),
    id(reversed): iterables.reversed_,
}
_FORMS: dict[int, Callable[..., Any]] = {
    **OVER_ROWS,
    **{
        id(builtin): form
        for module in (
            attributes,
            containers,
            heaps,
            integer_functions,
            iterator_filters,
            iterator_tools,
            math_functions,
            numbers,
            reductions,
        )
        for builtin, form in module.FORMS.items()
    },
    **{id(builtin): text.as_text(builtin) for builtin in (str, repr, ascii, format)},
    **{id(builtin): _with_converted_function(builtin) for builtin in (map, filter)},
    id(functools.reduce): lambda step, *rest: reductions.folded(converted(step), *rest),
    id(bool): bool_,
    id(operator.is_): lambda a, b: compare(a, "is", b),
    id(operator.is_not): lambda a, b: compare(a, "is not", b),
    id(operator.eq): lambda a, b: compare(a, "==", b),
    id(operator.ne): lambda a, b: compare(a, "!=", b),
    id(operator.not_): not_,
    id(operator.truth): bool_,
    id(operator.contains): lambda a, b: compare(b, "in", a),
    id(copy.deepcopy): _deepcopy,
    id(itertools.count): iterables.count,
    id(isinstance): type_queries.isinstance_,
    id(type): type_queries.type_,
    id(iter): iterables.iter_,
    id(math.prod): reductions.product,
    id(next): _next,
    id(print): text.print_,
    id(range): iterables.range_,
}


def staged_form(function: Any) -> Any:
    """What to call in place of a function that is not converted."""
    if not tracing():
        return plain_form(function)
    if logs.is_deferred_warning(function):
        return logs.warn
    if state.logs_writes and not purity.is_pure(function):
        state.impure_calls += 1
    if state.axes:
        if not purity.is_pure(function):
            raise keep_in_python(f"it calls `{name_of(function) or type(function).__name__}`, which may have effects")
        tables.needs_python(receiver_of(function), "it calls a method of a plain value")
        if purity.is_numerical(function) and (function is sorted or id(function) not in _FORMS):
            return _on_plain_values(function, _staged_form(function))
    return _staged_form(function)


def _on_plain_values(function: Any, form: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return tables.applied(
            lambda given, named: function(*given, **named), (arguments, keywords), lambda: form(*arguments, **keywords)
        )

    return takes_stand_ins(call) if hasattr(form, "takes_stand_ins") else call


def _staged_form(function: Any) -> Any:
    hooks.before_call(function)
    kind = type(function)
    form: Any = numpy_calls.form_of(function, receiver_of(function), name_of(function))
    if form:
        return form
    is_builtin_method = kind is MethodWrapperType or (
        kind is BuiltinFunctionType and type(function.__self__) is not ModuleType
    )
    name = name_of(function)
    if is_builtin_method and not (array_backend(function.__self__) or _framework_of(function, None)):
        form = _builtin_method(function, name)
        is_container = issubclass(type(function.__self__), (list, tuple, dict, set, frozenset, collections.deque))
        if is_container and (state.merged or name in ("count", "remove")):
            form = _verifying(form, function.__self__)
        return containers.method_form(function.__self__, name, form) if type(function.__self__) in STAND_INS else form
    if kind is operator.itemgetter:
        return attributes.item_getter(function)
    receiver = receiver_of(function)
    if type(receiver) is collections.Counter and function.__name__ in ("most_common", "subtract", "update"):
        return containers.method_form(receiver, function.__name__, function)
    if (kind is FunctionType or kind is MethodType) and (form := logs.form_of(function, receiver)):
        return form
    form = _FORMS.get(id(function)) or (kind is FunctionType and heaps.extremes(function))
    form = form or stdlib_wrappers.around_users_function(function) or plain_form(function)
    if name == "item" and tracer_backend(receiver):
        return lambda *index: numbers.item(receiver[index] if index else receiver)
    if name == "tolist" and (backend := tracer_backend(receiver)) and numbers.has_traced_length(backend, receiver):
        return lambda: numbers.listed(receiver)
    if backend := _framework_of(function, receiver):
        return framework_call(backend, form, name, receiver)
    if state.merged and form is function and _may_change_argument(function) and not libraries.defining(function):
        form = _verifying(form)
    if staged_region():
        if kind is CACHED_FUNCTION:
            return caches.watched_function(function)
        if kind is BuiltinFunctionType and function.__module__ in _CHANGE_THEIR_ARGUMENT:
            return functools.wraps(form)(_blaming_argument(form))
        if untrackable.is_random_generator(receiver):
            state.blame[id(receiver)] = user_location()
    return form


def _framework_of(function: object, receiver: object) -> Backend | None:
    """The backend whose framework defines this function, or the class of its `receiver`."""
    if issubclass(type(function), type) or _is_unbound_method(function):
        return None
    if receiver is not None and type(receiver) is not ModuleType:
        module = type.__dict__["__module__"].__get__(type(receiver))
    elif type(function) is FunctionType or type(function) is BuiltinFunctionType:
        module = function.__module__
    else:
        module = type.__dict__["__module__"].__get__(type(function))
    package = str(module).partition(".")[0].removesuffix("lib")  # JAX's compiled functions are jaxlib's.
    backends = () if package in sys.stdlib_module_names else active_backends()
    return next((backend for backend in backends if backend.framework == package), None) or array_backend(receiver)


def is_frameworks(function: object) -> bool:
    """Whether this is a framework's own function, or a method of one of its arrays."""
    receiver = receiver_of(function)
    return bool(_framework_of(function, receiver)) and (receiver is None or bool(array_backend(receiver)))


def _is_unbound_method(function: object) -> bool:
    """The runtime asks for those to find out whether they are the user's, so they stay as they are."""
    return type(function) is FunctionType and "." in function.__qualname__.rpartition("<locals>.")[2]


def _may_change_argument(function: object) -> bool:
    """Of the builtins, several read their caller's frame, and so cannot be wrapped."""
    if type(function) is BuiltinFunctionType:
        return function is setattr or function is delattr or function.__module__ != "builtins"
    return (
        type(function) is MethodType
        or type(function) is MethodDescriptorType
        or (type(function) is FunctionType and not _is_unbound_method(function))
    )


def _verifying(function: Callable[..., Any], *owner: Any) -> Callable[..., Any]:
    """A change to a merged container is judged by the aliases that it has at that moment."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if owner and arguments and getattr(function, "__name__", "") not in ("append", "appendleft", "insert"):
            merged_containers.refuse_search(arguments[0], owner[0])
        result = function(*arguments, **keywords)
        merged_containers.verify(*owner)
        return result

    return call


def plain_form(function: object) -> Any:
    """The same, where nothing is traced."""
    return OVER_ROWS.get(id(function)) or views.with_numpy_aliasing(function, name_of(function), receiver_of(function))


def name_of(function: object) -> str:
    """The name that a function or a method is called by, found without running any of the user's code."""
    if type(function) is MethodType and (backend := array_backend(function.__self__)):
        return backend.method_name(function)
    if type(function) is MethodType or type(function) is functools.partial:
        return ""
    try:
        name = (type if issubclass(type(function), type) else object).__getattribute__(function, "__name__")
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def receiver_of(function: object) -> Any:
    return function.__self__ if type(function) is MethodType or type(function) is BuiltinFunctionType else None


def _builtin_method(method: Any, name: str) -> Any:
    owner = method.__self__
    if region := staged_region():
        if name in _RESIZING_METHODS or untrackable.kind_of(owner):
            state.blame[id(owner)] = user_location()
        if name == "__next__":
            return lambda: _next(owner)
        if name.startswith(("read", "write")) and isinstance(owner, io.IOBase) and not untrackable.kind_of(owner):
            if name.startswith("write") or region.is_old(owner):
                remedy = "Use print(..., file=...), which is staged, or use the file outside the construct."
                raise refusal("A file is used under a traced condition", remedy)
    if name == "fromkeys" and owner is dict:
        return containers.from_keys
    if name == "extend" and isinstance(owner, list):
        return iterables.over_rows(method)
    if name in ("count", "index") and type(owner) in (list, tuple):
        return searches.index_of(method) if name == "index" else searches.count_of(method)
    if name == "get" and isinstance(owner, dict):
        return lambda *arguments: _get(owner, *arguments)
    return method


def _get(table: dict[Any, Any], *arguments: Any) -> Any:
    arguments = (*(as_key(table, key) for key in arguments[:1]), *arguments[1:])
    found = by_stand_in(lambda _, key: _get(table, key, *arguments[1:]), table, (*arguments, None)[0])
    if found is not NotImplemented:
        return found
    if 1 <= len(arguments) <= 2 and type(arguments[0]) is not str:
        if backend := backend_within(arguments[0]) or searching_sizes(table, arguments[0]):
            return look_up(backend, table, *(*arguments, None)[:2])
    return dict.get(table, *arguments)


def _blaming_argument(function: Any) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        state.blame.update((id(argument), user_location()) for argument in arguments[:1])
        return function(*arguments, **keywords)

    return call
