"""Converting whatever holds functions: methods, properties, partials, wrappers, callable objects and classes."""

from __future__ import annotations

import sys
import types
from types import FunctionType
from typing import Any, Generic

from autograph_lite.conversion.functions import compiled_name, convert_function
from autograph_lite.conversion.marks import (
    IMMUTABLE_TYPE,
    RuntimeBase,
    is_exempt,
    marked_converted,
    original_code,
    runtime_of,
)
from autograph_lite.conversion.policy import is_user_code, is_user_function
from autograph_lite.conversion.symbols import Symbol, converted_symbols, record_symbol
from autograph_lite.conversion.wrappers import (
    copy_function,
    functions_in,
    innermost,
    map_functions,
    rewrapped,
    unconverted,
    with_metadata,
)
from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.naming import Namer
from autograph_lite.options import Options, Variant
from autograph_lite.syntax.compiling import first_line
from autograph_lite.syntax.source import NoSource, find_definition


class EntityConverter:
    """Converts entities under one set of options. Errors about an entity with no line of its own name `caller`."""

    def __init__(self, options: Options, runtime: RuntimeBase, variant: Variant, caller: Location) -> None:
        self._options = options
        self._runtime = runtime
        self._variant = variant
        self._caller = caller

    def stand_in(self, entity: Any) -> Any:
        """What `convert` returns."""
        if is_exempt(entity):
            return entity
        if isinstance(entity, FunctionType):
            return self._function(entity)
        if isinstance(entity, type):
            return self._class_in_place(entity)
        if (rebuilt := map_functions(entity, self.stand_in)) is not None:
            return rebuilt
        return self._callable_object(entity)

    def renamed(self, entity: Any) -> Any:
        """What `to_graph` returns."""
        if isinstance(entity, type):
            return self._subclass(entity)
        if not isinstance(entity, FunctionType):
            rebuilt = map_functions(entity, self.renamed)
            return self.stand_in(entity) if rebuilt is None else rebuilt
        converted = self.stand_in(entity)
        if converted is entity:
            converted = copy_function(entity, entity.__closure__)
        converted.__name__ = compiled_name(entity.__name__, entity.__qualname__, entity.__globals__)
        converted.__qualname__ = entity.__qualname__.removesuffix(entity.__name__) + converted.__name__
        return converted

    def _function(self, function: FunctionType) -> FunctionType:
        wrapped = vars(function).get("__wrapped__")
        is_ours = is_user_function(function, self._options.include)
        if wrapped is not None and (not is_ours or (isinstance(wrapped, FunctionType) and not self._options.recursive)):
            # The wrapper will not convert what it calls, so it gets a converted function to call.
            if (rebuilt := rewrapped(function, self.stand_in)) is not None:
                function = rebuilt
            elif not is_ours:
                raise self._opaque(function)
            if not is_ours:
                return function
        earlier = runtime_of(function.__code__, function.__globals__)
        if earlier and earlier is not self._runtime and self._options != Options():
            function = unconverted(function)  # The options must not be ignored.
        converted = convert_function(function, self._options, self._runtime, self._variant)
        return converted if converted is function else marked_converted(with_metadata(converted, function))

    def _callable_object(self, entity: Any) -> Any:
        call = next((vars(base)["__call__"] for base in type(entity).__mro__ if "__call__" in vars(base)), None)
        is_python = isinstance(call, FunctionType | staticmethod | classmethod)
        is_wrapper = callable(entity) and hasattr(entity, "__wrapped__")
        if isinstance(entity, ConvertedCallable):
            return entity
        if is_wrapper and not (is_python and is_user_code(type(entity).__module__, None, self._options.include)):
            raise self._opaque(entity)
        if not is_python:
            raise not_convertible(entity, self._caller)
        return ConvertedCallable(entity, self.stand_in(call))

    def _opaque(self, wrapper: Any) -> ConversionError:
        name = getattr(wrapper, "__name__", type(wrapper).__name__)
        cause = f"{name} is wrapped by a decorator that convert cannot see through"
        remedy = "Swap the two decorators, so that convert is the one nearest to the def."
        return ConversionError(message(self._caller, cause, remedy))

    def _class_in_place(self, cls: type) -> type:
        if cls.__flags__ & IMMUTABLE_TYPE:
            raise not_convertible(cls, self._caller)
        members = self._converted_members(cls)
        for name, member in members.items():
            setattr(cls, name, member)
        self._record(cls, cls, members)
        return cls

    def _subclass(self, cls: type) -> type:
        if cls.__flags__ & IMMUTABLE_TYPE:
            raise not_convertible(cls, self._caller)
        members: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            members = {name: member for name, member in members.items() if name not in vars(base)}
            if is_user_code(base.__module__, None, self._options.include):
                members |= self._converted_members(base)
        name = _compiled_class_name(cls)
        qualname = cls.__qualname__.removesuffix(cls.__name__) + name
        body = {"__module__": cls.__module__, "__qualname__": qualname, "__doc__": cls.__doc__, **members}
        if "__slots__" in vars(cls) and not issubclass(cls, type):
            body["__slots__"] = ()
        if "__eq__" in body:
            body.setdefault("__hash__", cls.__hash__)  # Defining __eq__ alone would make it unhashable.

        def fill(namespace: dict[str, Any]) -> None:
            for key, value in body.items():  # A metaclass's namespace may watch each assignment.
                namespace[key] = value

        try:
            parameters = cls.__parameters__ if issubclass(cls, Generic) else ()  # type: ignore[attr-defined]
            subclass = types.new_class(name, (cls[parameters] if parameters else cls,), exec_body=fill)  # type: ignore[index]
        except Exception as error:
            cause = f"{cls.__qualname__} cannot be subclassed: {error}"
            remedy = "Use convert, which converts its methods in place."
            raise ConversionError(message(self._caller, cause, remedy)) from error
        self._record(cls, subclass, members)
        return subclass

    def _converted_members(self, cls: type) -> dict[str, Any]:
        """The members of `cls` that conversion changes. Generated ones and a library's are left as they are."""

        def method(function: Any) -> Any:
            inner = innermost(function)
            if not isinstance(function, FunctionType) or not isinstance(inner, FunctionType):
                return function
            if not is_user_function(inner, self._options.include) or inner.__name__ == "__annotate__":
                return function
            try:
                return self.stand_in(function)
            except NoSource:
                if inner.__code__.co_qualname.startswith(cls.__qualname__ + "."):
                    raise
                return function

        changed = {}
        for name, member in list(vars(cls).items()):
            if _traces_unconverted_code(member):
                raise self._opaque(member)
            new = method(member) if isinstance(member, FunctionType) else map_functions(member, method)
            if new is not None and new is not member:
                changed[name] = new
        return changed

    def _record(self, cls: type, owner: type, members: dict[str, Any]) -> None:
        name = _compiled_class_name(cls)
        keys = [f"{f.__module__}.{f.__qualname__}" for member in members.values() for f in functions_in(member)]
        methods = [converted_symbols.lookup(key) for key in dict.fromkeys(keys) if key in converted_symbols]
        lines = "\n".join(method.source for method in methods).split("\n") if methods else ["pass", ""]
        source = f"class {name}({cls.__name__}):\n" + "\n".join(line and "    " + line for line in lines)
        symbol = Symbol(name, cls.__name__, *class_location(cls, self._caller), source)
        record_symbol(cls.__module__, cls.__qualname__, symbol, owner)


class ConvertedCallable:
    """Stands in for a callable object. Its attributes are the object's own."""

    __slots__ = ("__weakref__", "__wrapped__", "_converted_call")

    def __init__(self, target: Any, call: Any) -> None:
        object.__setattr__(self, "__wrapped__", target)
        object.__setattr__(self, "_converted_call", call.__get__(target, type(target)))

    @property
    def __call__(self) -> Any:  # A property, so that no frame of ours comes between the caller and the method.
        return self._converted_call

    @property
    def __signature__(self) -> Any:
        import inspect

        return inspect.signature(self.__wrapped__)

    def __getattribute__(self, name: str) -> Any:
        if name in ("__wrapped__", "_converted_call", "__call__", "__signature__", "__class__", "__reduce_ex__"):
            return object.__getattribute__(self, name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        call = getattr(self._converted_call, "__func__", self._converted_call)
        return _convert_again, (self.__wrapped__, runtime_of(call.__code__, call.__globals__))

    def __repr__(self) -> str:
        return f"<converted {self.__wrapped__!r}>"


def _convert_again(target: Any, runtime: Any) -> Any:
    return EntityConverter(runtime.options, runtime, Variant.BOTH, Location("<pickle>", 1)).stand_in(target)


def class_location(cls: type, default: Location) -> Location:
    """Where `cls` is defined, as far as its methods tell."""
    for member in list(vars(cls).values()):
        for function in map(innermost, functions_in(member)):
            if isinstance(function, FunctionType) and function.__code__.co_qualname.startswith(cls.__qualname__ + "."):
                try:
                    owner = find_definition(original_code(function.__code__), function.__globals__).enclosing_class
                except ConversionError:
                    continue
                if owner is not None:
                    return Location(function.__code__.co_filename, first_line(owner))
    return default


def not_convertible(entity: Any, caller: Location) -> ConversionError:
    if callable(entity):
        cause = f"{getattr(entity, '__qualname__', type(entity).__qualname__)} has no Python source"
        return ConversionError(message(caller, cause, "Convert a Python function that calls it."))
    cause = f"An object of type {type(entity).__name__} is not a function or a class"
    remedy = "Pass the function itself, and give options by keyword."
    return ConversionError(message(caller, cause, remedy + " For text, use convert_source." * isinstance(entity, str)))


def _traces_unconverted_code(member: Any) -> bool:
    """Whether this is a method under `jax.jit` or `tf.function`, which would go unconverted without a word."""
    if str(type(member).__module__).partition(".")[0] not in ("jaxlib", "tensorflow"):
        return False
    inner = getattr(member, "__wrapped__", None)
    return type(inner) is FunctionType and not is_exempt(inner) and not runtime_of(inner.__code__, inner.__globals__)


def _compiled_class_name(cls: type) -> str:
    return Namer(getattr(sys.modules.get(cls.__module__), "__dict__", {})).compiled_class_name(cls.__name__)
