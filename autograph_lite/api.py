"""The functions that convert."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypedDict, TypeVar, Unpack, overload

from autograph_lite.conversion.entities import EntityConverter
from autograph_lite.conversion.listings import listing
from autograph_lite.conversion.marks import is_exempt
from autograph_lite.conversion.modules import ModuleConversion
from autograph_lite.conversion.policy import is_user_code
from autograph_lite.conversion.wrappers import functions_in, innermost
from autograph_lite.converters.base import Pass
from autograph_lite.errors import Location
from autograph_lite.frameworks.active import active_backends
from autograph_lite.jitting.function import Jitted
from autograph_lite.options import Options, Variant
from autograph_lite.runtime.implementations import implementation_of
from autograph_lite.runtime.namespace import runtime_for

T = TypeVar("T")

_NOT_GIVEN: Any = object()
# Private: lets the tests run with the optimisation for plain values turned off.
_VARIANT = Variant.STAGED if os.environ.get("AUTOGRAPH_LITE_PLAIN_PATH") == "0" else Variant.BOTH


class _Keywords(TypedDict, total=False):
    include: Iterable[str]
    passes: Iterable[str | Pass]
    checks: bool
    verbose: bool
    capacity: int
    numpy: bool


@overload
def convert(entity: T, *, recursive: bool = True, **options: Unpack[_Keywords]) -> T: ...
@overload
def convert(*, recursive: bool = True, **options: Unpack[_Keywords]) -> Callable[[T], T]: ...
def convert(entity: Any = _NOT_GIVEN, *, recursive: bool = True, **options: Unpack[_Keywords]) -> Any:
    """A stand-in for `entity` that is the same Python on plain values, and stages control flow on traced ones.

    Use it as ``@convert``, ``@convert(**options)`` or ``convert(entity, **options)``. A class has its methods
    converted in place.

    Args:
        recursive: Convert the user's functions that it calls, as they are called.
        include: Names of installed packages or modules to convert too.
        passes: Extra passes, as registered names or `Pass` objects.
        checks: Stage ``assert``, ``raise`` and the like as run-time checks.
        verbose: Print the generated source to standard error.
        capacity: The most items of a container, an array or a recursion whose size no loop's bound proves.
        numpy: The code was written for NumPy, so traced arrays act as NumPy's do.
    """
    chosen = _options(recursive, **options)
    if entity is _NOT_GIVEN:
        return lambda entity: _stand_in(entity, chosen)
    return _stand_in(entity, chosen)


def jit(function: Any = _NOT_GIVEN, *, recursive: bool = True, **options: Unpack[_Keywords]) -> Any:
    """A NumPy function, compiled by JAX in 64 bits. It takes and gives what the original does. See `convert`."""
    chosen = _options(recursive, **options)._replace(numpy=True)
    if function is _NOT_GIVEN:
        return lambda function: Jitted(function, chosen, _stand_in)
    return Jitted(function, chosen, _stand_in)


def to_graph(entity: T, recursive: bool = True, **options: Unpack[_Keywords]) -> T:
    """The converted `entity` under a new name: a function ``tf__f``, or a subclass ``TfC``. See `convert`."""
    chosen = _options(recursive, **options)
    copy = _frameworks_copy(entity, chosen)
    converted: T = _converter(entity, chosen).renamed(entity) if copy is None else copy
    return converted


def to_code(entity: object, recursive: bool = True, *, printer: str = "ast", **options: Unpack[_Keywords]) -> str:
    """Source that defines ``tf__f`` or ``TfC`` when run in a copy of the globals and closure variables of `entity`."""
    return listing(
        entity, _with_own_package(entity, _options(recursive, **options)), printer, _caller(), implementation_of
    )


def convert_source(
    text: str,
    filename: str = "<string>",
    *,
    rename: bool = True,
    printer: str = "ast",
    recursive: bool = True,
    **options: Unpack[_Keywords],
) -> str:
    """The source of a module that replaces the one in `text`, made without running it.

    Top-level functions and classes are bound as ``tf__f`` and ``TfC`` too, unless `rename` is false.
    """
    if not isinstance(text, str):
        raise TypeError(f"convert_source takes the text of a module as a str, not {type(text).__name__}")
    conversion = ModuleConversion(text, os.fspath(filename), _options(recursive, **options))
    return conversion.source(rename=rename, printer=printer)


def _options(recursive: bool, **given: Any) -> Options:
    if unknown := sorted(given.keys() - Options._fields):
        raise TypeError(f"unknown option {unknown[0]!r}; the options are {', '.join(Options._fields)}")
    include = _several("include", given.get("include", ()), (str,), "names of modules")
    passes = _several("passes", given.get("passes", ()), (str, Pass), "registered names or instances of Pass")
    capacity = given.get("capacity", Options().capacity)
    if type(capacity) is not int:
        raise TypeError(f"the option capacity takes an int, not {capacity!r}")
    if capacity < 1:
        raise ValueError(f"the option capacity must be at least 1, not {capacity}")
    checks, verbose = bool(given.get("checks", True)), bool(given.get("verbose"))
    return Options(bool(recursive), include, passes, checks, verbose, capacity, bool(given.get("numpy")))


def _several(option: str, value: Any, kinds: tuple[type, ...], expected: str) -> tuple[Any, ...]:
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, kinds) else (value,)
    for item in items:
        if not isinstance(item, kinds):
            raise TypeError(f"the option {option} takes {expected}, not {item!r}")
    return tuple(sorted(items)) if isinstance(value, set | frozenset) and option == "include" else items


def _stand_in(entity: Any, options: Options) -> Any:
    copy = _frameworks_copy(entity, options)
    return _converter(entity, options).stand_in(entity) if copy is None else copy


def _frameworks_copy(entity: Any, options: Options) -> Any:
    """A model must stay what its framework takes for one."""
    if callable(entity) and not isinstance(entity, FunctionType | type) and not is_exempt(entity):
        # The pickle of a PyTorch module names these two functions.
        convert, callee = functools.partial(_stand_in, options=options), functools.partial(_as_callee, options)
        for backend in active_backends():
            if (copy := backend.converted_copy(entity, convert, callee)) is not None:
                return copy
    return None


def _as_callee(options: Options, function: Any) -> Any:
    return runtime_for(options).callee(function)


def _converter(entity: object, options: Options) -> EntityConverter:
    options = _with_own_package(entity, options)
    return EntityConverter(options, runtime_for(options), _VARIANT, _caller())


def _with_own_package(entity: object, options: Options) -> Options:
    """Whoever converts a library's function means its helpers too."""
    target = innermost(next(functions_in(entity), entity))
    if isinstance(target, FunctionType):
        module, filename = target.__globals__.get("__name__"), target.__code__.co_filename
    elif hasattr(target, "__wrapped__"):
        return options  # A library's wrapper around the user's function.
    else:
        module, filename = (target if isinstance(target, type) else type(target)).__module__, None
    if not isinstance(module, str) or is_user_code(module, filename, options.include):
        return options
    return options._replace(include=(*options.include, module.partition(".")[0]))


def _caller() -> Location:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)
