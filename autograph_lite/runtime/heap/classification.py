"""Whose an object is, which decides how far a walk of the heap goes into it."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType, TracebackType
from typing import Any

from autograph_lite.conversion.frames import converted_frames, is_ours
from autograph_lite.conversion.marks import IMMUTABLE_TYPE, RuntimeBase, runtime_of
from autograph_lite.conversion.policy import is_user_code, is_user_function
from autograph_lite.frameworks.active import active_backends
from autograph_lite.frameworks.libraries import Library
from autograph_lite.runtime.heap import bulk, untrackable
from autograph_lite.runtime.heap.bulk import PLAIN_IDS, Shape
from autograph_lite.runtime.values import libraries
from autograph_lite.runtime.values.stand_ins import Reachable

# Their objects change on their own account, and lead to everything in the process.
_SEALED = frozenset(
    """
    _pytest _thread abc asyncio autograph_lite concurrent enum importlib inspect logging pathlib re threading typing
    unittest
    """.split()
)
# Like a framework's, their objects are not watched, but may hold the user's.
_NUMERICAL = frozenset({"jaxlib", "numpy"})
_DEAD_ENDS = (ModuleType, FrameType, CodeType, TracebackType, RuntimeBase)
# How many of a library's own objects are searched for the user's, from each place where the walk meets the library.
_MOST_SEARCHED, _MOST_SEARCHED_IN_FRAMEWORK = 2048, 64


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_installed(module: object) -> bool:
    """Whether only the option `include` can make this module the user's."""
    return type(module) is str and not is_user_code(module, None, ())


def is_watched_on_entry(code: CodeType, namespace: dict[str, Any]) -> bool:
    """Whether this function's globals are left out until it runs. Else one function of SciPy would lead to all."""
    return is_installed(namespace.get("__name__")) and runtime_of(code, namespace) is None


def slots_of(kind: type) -> list[MemberDescriptorType]:
    slotted = [vars(base).values() for base in kind.__mro__ if "__slots__" in vars(base)]
    return [member for members in slotted for member in members if type(member) is MemberDescriptorType]


def native_base(kind: type) -> type:
    """The nearest base that is written in C. Unless it is `object`, instances have contents of their own."""
    return next(base for base in kind.__mro__ if base.__flags__ & IMMUTABLE_TYPE or _has_fields(base))


def _has_fields(kind: Any) -> bool:
    """Whether the class adds more to its instances than a `class` statement can."""
    added = kind.__basicsize__ - kind.__base__.__basicsize__
    return "__slots__" not in vars(kind) and added > 2 * tuple.__itemsize__


class Classifier:
    """The answers for one walk. They depend on the active backends and on the option `include`."""

    def __init__(self) -> None:
        self.backends = active_backends()
        self.ndarray: Any = getattr(sys.modules.get("numpy"), "ndarray", ())
        self._include: tuple[str, ...] | None = None
        self._shapes: dict[int, Shape | None] = {}
        self._libraries: dict[int, Library | None] = {}

    def _included(self) -> tuple[str, ...]:
        if self._include is None:
            runtime: Any = next((runtime_of(frame.f_code, frame.f_globals) for frame in converted_frames()), None)
            self._include = runtime.options.include if runtime else ()
        return self._include

    def is_users_module(self, name: object) -> bool:
        return is_user_code(name if isinstance(name, str) else None, None, self._included())

    def is_users_class(self, kind: type) -> bool:
        if kind.__flags__ & IMMUTABLE_TYPE or issubclass(kind, Reachable):
            return False
        return self.is_users_module(kind.__module__)

    def is_users_function(self, function: FunctionType) -> bool:
        runtime: Any = runtime_of(function.__code__, function.__globals__)
        if runtime is not None and self._include is None:
            self._include = runtime.options.include
        return runtime is not None or is_user_function(function, self._included())

    def library_of(self, kind: type) -> Library | None:
        if id(kind) not in self._libraries:
            self._libraries[id(kind)] = libraries.library_of(kind)
        return self._libraries[id(kind)]

    def is_framework_array(self, value: object) -> bool:
        return any(backend.is_array(value) for backend in self.backends)

    def is_array_of_numbers(self, value: Any) -> bool:
        return not value.dtype.hasobject if type(value) is self.ndarray else self.is_framework_array(value)

    def is_numerical(self, package: str) -> bool:
        return package in _NUMERICAL or any(package == backend.framework for backend in self.backends)

    def is_sealed(self, package: str) -> bool:
        return package in _SEALED

    def is_watched(self, value: object) -> bool:
        """Whether the attributes of this instance count as the program's state."""
        package = package_of(type(value))
        for backend in self.backends:
            if package == backend.framework:
                return backend.holds_state(value)
        if package == "numpy" and (type(value).__name__ == "poly1d" or "polynomial" in type(value).__module__):
            return True
        return not (package in _SEALED or package in _NUMERICAL) or issubclass(type(value), Reachable)

    def shape_of(self, value: object) -> Shape | None:
        """How a bulk records objects of this one's type. None if they are more than data."""
        key = id(type(value))
        if key not in self._shapes:
            self._shapes[key] = bulk.BUILTIN_SHAPES.get(key) or self._record_shape(value)
        return self._shapes[key]

    def _record_shape(self, value: object) -> Shape | None:
        kind: Any = type(value)
        bases = kind.__mro__[1 : kind.__mro__.index(native_base(kind))]
        if not all(map(self.is_users_class, [kind, *(b for b in bases if package_of(b) not in ("abc", "typing"))])):
            return None
        if native_base(kind) is tuple:
            is_plain = not kind.__dictoffset__ and kind.__iter__ is tuple.__iter__ and kind.__len__ is tuple.__len__
            return bulk.TUPLES if is_plain else None
        if native_base(kind) is not object or kind.__getattribute__ is not object.__getattribute__:
            return None
        if self.is_framework_array(value):
            return None
        if slots := slots_of(kind):
            return None if kind.__dictoffset__ else bulk.slotted_shape(slots)
        return bulk.INSTANCES if kind.__dictoffset__ else None

    def search_library(self, start: object, package: str, searched: set[int]) -> Iterator[tuple[object, bool]]:
        """What a library's function or object refers to, nearest first, and whether each is the user's.

        The search goes no further than the user's objects, and never into a module's globals.
        """
        found, budget = [start], _MOST_SEARCHED_IN_FRAMEWORK if self.is_numerical(package) else _MOST_SEARCHED
        for value in found:  # The list grows.
            if type(value) is FunctionType:
                parts: list[Any] = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
            else:
                parts = [*gc.get_referents(value), untrackable.weak_target(value)]
            for part in parts:
                kind = type(part)
                if id(kind) in PLAIN_IDS or id(part) in searched or issubclass(kind, _DEAD_ENDS):
                    continue
                if self._belongs_to_user(part):
                    yield part, True
                elif len(found) < budget and not (issubclass(kind, type) or package_of(kind) in _SEALED):
                    searched.add(id(part))
                    found.append(part)
                    yield part, False

    def _belongs_to_user(self, value: Any) -> bool:
        kind = type(value)
        if kind is FunctionType:
            return is_ours(value.__globals__) or self.is_users_function(value)
        if id(kind) in bulk.BUILTIN_SHAPES:
            return False
        return self.is_users_class(value if issubclass(kind, type) else kind) or untrackable.is_random_generator(value)
