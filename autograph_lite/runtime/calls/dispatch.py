"""``callee(f)`` is what converted code calls in place of `f`."""

from __future__ import annotations

import functools
import gc
import inspect
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from autograph_lite.conversion import cache
from autograph_lite.conversion.functions import convert_function
from autograph_lite.conversion.marks import is_exempt
from autograph_lite.conversion.policy import is_user_function
from autograph_lite.errors import ConversionError
from autograph_lite.frameworks.active import active_backends
from autograph_lite.options import Variant
from autograph_lite.runtime.calls import library_calls, recursion
from autograph_lite.runtime.calls.device_dispatch import dispatcher
from autograph_lite.runtime.calls.guard import guarded, guarded_form
from autograph_lite.runtime.calls.transformations import handing_over
from autograph_lite.runtime.context import state
from autograph_lite.runtime.implementations import declared, implementation_of
from autograph_lite.runtime.library import registry
from autograph_lite.runtime.operators.special_methods import class_attribute, is_builtin, unguarded
from autograph_lite.syntax.source import NoSource

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# What to call, if that never changes; the converted function, if any; the code and defaults that it was made from.
_Known = tuple[Any, Any, Any, Any, Any]


def _is_local(definition: Any) -> bool:
    return "<locals>" in definition.__qualname__ or definition.__name__ == "<lambda>"


def _empty_caches(phase: str, info: dict[str, int]) -> None:
    """A cached function keeps its module alive, so the caches give way to each full collection."""
    if phase == "start" and info["generation"] == 2:
        cache.clear_derived()


gc.callbacks.append(_empty_caches)


def make_callee(runtime: Any, variant: Variant) -> Callable[[Any], Any]:
    """The `callee` for code that runs with this runtime, in its staged or its plain body."""
    options = runtime.options
    as_library = registry.plain_form if variant is Variant.PLAIN else guarded_form
    is_plain = variant is Variant.PLAIN
    functions: dict[Any, _Known] = {}  # Those of modules and classes.
    # Holding a closure would keep its variables alive for longer than Python does.
    closures: Any = weakref.WeakKeyDictionary()
    classes: dict[type, tuple[Any, Any, Any]] = {}  # What to call, the `__init__` that it runs, and that converted.
    builtin_classes: dict[type, Any] = {}
    dispatchers: dict[tuple[int, Variant], Any] = {}  # Kept, since frameworks cache by a function's identity.
    cache.derived.extend((functions, closures, classes, builtin_classes, dispatchers))

    def callee(function: Any) -> Any:
        kind = type(function)
        if kind is FunctionType:
            entry = functions.get(function)
            if entry is not None:  # `known`, spelled out: this is the cost of every call.
                call, _, code, defaults, keyword_defaults = entry
                if (
                    code is function.__code__
                    and defaults is function.__defaults__
                    and keyword_defaults is function.__kwdefaults__
                ):
                    return call or of_library(function)
            elif runtime in function.__code__.co_consts[-1:] and not declared:
                return function  # Converted code has defined it.
            return known(function) or of_library(function)
        if kind is BuiltinFunctionType:
            return function if is_plain else as_library(function)
        if kind is MethodType:
            inner = function.__func__
            if type(inner) is FunctionType and (new := known(inner)):
                return MethodType(new, function.__self__)
            return of_framework(function)
        if kind is type and function in builtin_classes:
            return builtin_classes[function]
        if kind is type and function in classes:
            call, initialise, new = classes[function]
            if function.__init__ is initialise and known(initialise) is new:
                return call
        if issubclass(kind, type):
            return of_class(function)
        if kind is functools.partial:
            if unguarded(new := of_framework(function)) is not function:
                return new
            new = callee(function.func)
            return (
                as_library(function)
                if unguarded(new) is function.func
                else functools.partial(new, *function.args, **function.keywords)
            )
        return of_object(function)

    def known(function: FunctionType) -> Any:
        """What `users` gives in place of `function`, or None if it gives the same. Remembers the answer."""
        if entry := functions.get(function) or closures.get(function):
            _, new, code, defaults, keyword_defaults = entry
            is_current = code is function.__code__ and defaults is function.__defaults__
            if is_current and keyword_defaults is function.__kwdefaults__:
                return new
        new = users(function, variant)
        new = None if new is function else new
        parts = function.__code__, function.__defaults__, function.__kwdefaults__
        if _is_local(function):
            closures[function] = new, new, *parts
        else:
            functions[function] = new or (of_library(function) if is_plain else None), new, *parts
        return new

    def users(function: object, variant: Variant) -> Any:
        """What to call in place of an implementation, or else of a function of the user's. Otherwise `function`."""
        if not declared or (called := implementation_of(function)) is None:
            return converted(function, variant)

        def prepare(chosen: object) -> Any:
            return converted(chosen, variant) if type(chosen) is FunctionType else with_converted_call(chosen)

        key = id(function), variant
        return dispatchers.get(key) or dispatchers.setdefault(key, dispatcher(function, called, prepare))

    def converted(function: Any, variant: Variant) -> Any:
        """The converted function, if it is the user's and is to be converted. Otherwise `function`."""
        if type(function) is not FunctionType or not options.recursive or is_exempt(function):
            return function
        if not is_user_function(function, options.include):
            return function
        if variant is Variant.PLAIN and function.__code__.co_flags & _SUSPENDS:
            variant = Variant.BOTH  # Its body runs later, perhaps under a trace.
        try:
            return convert_function(function, options, runtime, variant)
        except NoSource:
            return function
        except ConversionError as error:
            error.of_callee = True  # type: ignore[attr-defined]
            raise

    def of_library(function: object) -> Any:
        for backend in active_backends():
            if options.recursive and backend.is_transformation(function):
                form = handing_over(backend, function, lambda given: users(given, Variant.BOTH))
                return form if is_plain else guarded(function, form)
        return of_framework(function)

    def of_class(cls: Any) -> Any:
        if is_builtin(cls):
            if is_plain and type(cls) is type:
                builtin_classes[cls] = as_library(cls)
            return as_library(cls)
        initialise = class_attribute(cls, "__init__")
        if type(initialise) is not FunctionType or not (new := known(initialise)):
            return of_framework(cls)
        if is_exempt(cls) or class_attribute(type(cls), "__call__") is not type.__dict__["__call__"]:
            return as_library(cls)

        def construct(*arguments: Any, **keywords: Any) -> Any:
            make = cls.__new__
            instance = ((type(make) is FunctionType and known(make)) or make)(cls, *arguments, **keywords)
            if type(instance) is cls:
                result = new(instance, *arguments, **keywords)
            elif cls in type(instance).__mro__:
                result = type(instance).__init__(instance, *arguments, **keywords)
            else:
                return instance
            if result is not None:
                raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
            return instance

        if type(cls) is type and not _is_local(cls):
            classes[cls] = construct, initialise, new
        return construct

    def of_object(instance: object) -> Any:
        return users(instance, variant) if id(instance) in declared else with_converted_call(instance)

    def with_converted_call(instance: object) -> Any:
        call = class_attribute(type(instance), "__call__")
        if type(call) is not FunctionType or not (new := known(call)) or is_exempt(instance):
            return of_framework(instance)
        return MethodType(new, instance)

    def of_framework(function: object) -> Any:
        if variant is not Variant.PLAIN and not is_exempt(function):
            for backend in active_backends():
                if (new := backend.converted_call(function, lambda part: unguarded(callee(part)))) is not None:
                    is_library = type(function) is FunctionType and registry.is_frameworks(function)
                    return guarded(function, new) if is_library or getattr(new, "runs_unconverted", False) else new
            return library_calls.adapted(function, as_library(function), users_method)
        return as_library(function)

    def users_method(method: object) -> Any:
        return unguarded(callee(method)) if type(method) is FunctionType and known(method) else method

    def staged_callee(function: Any) -> Any:
        return recursion.for_call(callee(function), runtime) if state.activations else callee(function)

    return callee if is_plain else staged_callee
