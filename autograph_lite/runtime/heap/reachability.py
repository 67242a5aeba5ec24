"""Everything that some code can reach, and so could change.

Both arms of a staged branch run while tracing, and a loop's body runs once. Comparing what they can reach before
and after finds every write, whoever made it: the code itself, a callee, a method, an alias or a library.
"""

from __future__ import annotations

import collections
import functools
import gc
import sys
import weakref
from collections.abc import Container, Iterable, Mapping
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from autograph_lite.conversion.entities import ConvertedCallable
from autograph_lite.conversion.frames import converted_frames, is_ours
from autograph_lite.conversion.marks import IMMUTABLE_TYPE, RuntimeBase, runtime_of
from autograph_lite.conversion.policy import is_user_code, is_user_function
from autograph_lite.frameworks.active import PLAIN_TYPES, active_backends
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import holders, untrackable
from autograph_lite.runtime.heap.holders import Contents, Holder
from autograph_lite.runtime.implementations import declared, implementations
from autograph_lite.runtime.values.aliases import view_of
from autograph_lite.runtime.values.unusable import UNBOUND

# Their objects change on their own account, in caches and locks, and hold nothing of the user's computation.
_INFRASTRUCTURE = frozenset(
    """
    _pytest _thread abc asyncio autograph_lite concurrent enum importlib inspect jaxlib logging numpy pathlib re
    threading typing unittest weakref
    """.split()
)
CACHED_FUNCTION = type(functools.cache(len))
_PLAIN_IDS = frozenset(map(id, PLAIN_TYPES))
_names_by_code: weakref.WeakKeyDictionary[CodeType, tuple[str, ...]] = weakref.WeakKeyDictionary()


class Reachable:
    """A class of the runtime's own that holds the user's values, and is to be searched like the user's."""

    __slots__ = ()


class Heap:
    """The holders, arrays and opaque objects that can be reached from some roots, with their contents."""

    def __init__(self, roots: Iterable[tuple[Any, str]], known: Container[int] = ()) -> None:
        self.holders: dict[Holder, Contents] = {}
        self.arrays: list[tuple[Any, Any]] = []  # A framework's or NumPy's, each with its route.
        self.opaque: list[tuple[Any, Any, untrackable.Kind]] = []
        self.variables: dict[int, Holder] = {}  # By the identity of the cell.
        self.seen: dict[int, Any] = {}
        self._known = known
        self._backends = active_backends()
        self._ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
        self._globals: dict[int, holders.Globals] = {}
        self._modules: list[ModuleType] = []
        self._names: dict[str, None] = {}
        self._include: tuple[str, ...] | None = None
        self._todo: collections.deque[tuple[Any, Any]] = collections.deque(roots)
        while self._todo:
            while self._todo:
                value, route = self._todo.popleft()
                if id(type(value)) not in _PLAIN_IDS and id(value) not in self.seen and id(value) not in known:
                    self.seen[id(value)] = value
                    self._visit(value, route)
            for module in self._modules:
                self._module(module)
        self._bases: set[int] = set()
        for array, route in self.arrays:  # The list grows: a base may be a view itself.
            if (view := view_of(array)) and self._is_new(view.base):
                self._bases.add(id(view.base))
                self.seen[id(view.base)] = view.base
                self.arrays.append((view.base, route))
        self.holders.update((holder, holder.read()) for holder in self._globals.values())

    def is_held(self, value: Any) -> bool:
        """Whether `value` was reached, and not merely as the base of a view."""
        return id(value) in self.seen and id(value) not in self._bases

    def replace(self, successors: Mapping[int, Any]) -> None:
        """Wherever an object with one of these identities is held, put its successor."""
        for holder, (keys, values) in self.holders.items():
            if successors.keys().isdisjoint(map(id, values)) and not any(map(_is_tuple, set(map(type, values)))):
                continue
            for key, value in zip(keys, values, strict=True):
                if (new := replaced(value, successors)) is not value:
                    holder.put(key, new)

    def _visit(self, value: Any, route: Any) -> None:
        kind = type(value)
        if kind is dict or kind is list:  # Large state is mostly these.
            if value is not sys.modules:
                self._hold(holders.Entries(value, route) if kind is dict else holders.Items(value, route))
            return
        if declared:  # A call of one implementation may run another.
            self._todo += ((other, route) for other in implementations.equivalents(value))
        if kind is FunctionType:
            self._function(value)
        elif kind is FrameType:
            self._frame(value)
        elif kind is CellType:
            self.variables[id(value)] = self._hold(holders.Variable(value, route))
        elif issubclass(kind, (tuple, frozenset)):
            self._todo += ((item, (route, index)) for index, item in enumerate(value))
            if kind is not tuple:
                self._todo.append((kind, kind.__name__))
        elif issubclass(kind, self._ndarray) or any(backend.is_array(value) for backend in self._backends):
            self.arrays.append((value, route))
        elif kind in (MethodType, BuiltinFunctionType, MethodWrapperType):
            if type(value.__self__) is not ModuleType:
                self._todo += [(value.__self__, route), (getattr(value, "__func__", None), route)]
        elif issubclass(kind, ModuleType):
            self._modules.append(value)
        elif issubclass(kind, type):
            self._class(value)
        elif kind in (staticmethod, classmethod):
            self._todo.append((value.__func__, route))
        elif kind is property:
            self._todo += [(value.fget, route), (value.fset, route)]
        elif issubclass(kind, RuntimeBase):
            pass
        elif kind is CACHED_FUNCTION:
            # What it has cached may be changed. `caches` watches what it adds.
            held = [part.values() if type(part) is dict else [part] for part in gc.get_referents(value)]
            self._todo += [(part, route) for parts in held for part in parts]
        elif issubclass(kind, ConvertedCallable):
            self._todo += [(value.__wrapped__, route), (value.__call__, route)]
        elif kind is functools.partial:
            self._todo += [(value.func, route), (value.args, route), (value.keywords, route)]
        elif value is not UNBOUND:
            self._instance(value, route)

    def _hold(self, holder: Holder) -> Holder:
        keys, values = self.holders[holder] = holder.read()
        if not _PLAIN_IDS.issuperset(map(id, map(type, values))):
            pairs = zip(keys, values, strict=True)
            self._todo += [(value, (holder, key)) for key, value in pairs if id(type(value)) not in _PLAIN_IDS]
        return holder

    def _instance(self, value: Any, route: Any) -> None:
        kind = type(value)
        if issubclass(kind, (list, collections.deque)):
            self._hold(holders.Items(value, route))
        elif issubclass(kind, dict):
            self._hold(holders.Entries(value, route))
        elif watched := untrackable.kind_of(value):
            self.opaque.append((value, route, watched))
            if watched.what == "iterator":
                self._todo += ((part, route) for part in untrackable.inner_parts(value))
            return
        elif self._is_infrastructure(value):
            if type(proxied := getattr(kind, "__wrapped__", None)) is GetSetDescriptorType:
                self._todo.append((proxied.__get__(value), route))  # A framework may put a proxy around a user's dict.
            return
        if kind.__dictoffset__ and type(attributes := object.__getattribute__(value, "__dict__")) is dict:
            if id(attributes) not in self.seen:
                self.seen[id(attributes)] = attributes
                self._hold(self._attributes(attributes, route, value))
        slotted = [vars(base).values() for base in kind.__mro__ if "__slots__" in vars(base)]
        if members := [member for values in slotted for member in values if type(member) is MemberDescriptorType]:
            self._hold(holders.Slots(value, route, members))
        self._todo.append((kind, kind.__name__))

    def _attributes(self, attributes: dict[str, Any], route: Any, value: Any) -> Holder:
        for backend in self._backends:
            if watched := backend.watched_attributes(value):
                return holders.SomeAttributes(attributes, route, value, watched)
        return holders.Attributes(attributes, route, value)

    def _is_infrastructure(self, value: Any) -> bool:
        package = str(type(value).__module__).partition(".")[0]
        for backend in self._backends:
            if package == backend.framework:
                return not backend.holds_state(value)
        return package in _INFRASTRUCTURE and not issubclass(type(value), Reachable)

    def _is_users(self, module: Any) -> bool:
        return is_user_code(module if isinstance(module, str) else None, None, self._included())

    def _included(self) -> tuple[str, ...]:
        if self._include is None:
            runtime: Any = next((runtime_of(frame.f_code, frame.f_globals) for frame in converted_frames()), None)
            self._include = runtime.options.include if runtime else ()
        return self._include

    def _class(self, cls: type) -> None:
        if not cls.__flags__ & IMMUTABLE_TYPE and self._is_users(cls.__module__):
            self._hold(holders.ClassAttributes(cls, cls.__name__))
            special = [member for name, member in vars(cls).items() if name.startswith("__") and callable(member)]
            self._todo += ((member, cls.__name__) for member in special)
            self._todo += ((base, base.__name__) for base in cls.__bases__)

    def _function(self, function: FunctionType) -> None:
        code, cells = function.__code__, function.__closure__ or ()
        if is_ours(function.__globals__):
            self._todo += zip(cells, code.co_freevars, strict=True)  # A reduction keeps its state in them.
            return
        runtime: Any = runtime_of(code, function.__globals__)
        if isinstance(runtime, RuntimeBase) and self._include is None:
            self._include = runtime.options.include  # type: ignore[attr-defined]
        if runtime is None and not is_user_function(function, self._included()):
            # A library's decorator may hold the user's function. Its own variables are its own affair.
            inner = [holders.cell_value(cell) for cell in cells] + [getattr(function, "__wrapped__", None)]
            self._todo += ((part, function.__name__) for part in inner if type(part) in (FunctionType, MethodType))
            return
        self._todo += zip(cells, code.co_freevars, strict=True)
        self._todo += [(function.__defaults__, function.__name__), (function.__kwdefaults__, function.__name__)]
        self._hold(holders.Attributes(function.__dict__, function.__name__, function))
        self._mention(function.__globals__, code)

    def _frame(self, frame: FrameType) -> None:
        self._hold(holders.Locals(frame, ""))
        self._mention(frame.f_globals, frame.f_code)

    def _mention(self, namespace: dict[str, Any], code: CodeType) -> None:
        """Follow the globals that `code` mentions."""
        names = mentioned_names(code)
        self._names.update(dict.fromkeys(names))
        self._follow_globals(namespace, names)
        if "random" in names:  # It may be imported inside the function.
            self._todo += (
                (module, "random")
                for module in (sys.modules.get("random"), getattr(sys.modules.get("numpy"), "random", None))
            )

    def _follow_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        holder = self._globals.get(id(namespace)) or self._globals.setdefault(id(namespace), holders.Globals(namespace))
        for name in names:
            if name not in holder.names:
                holder.names[name] = None
                if name in namespace:
                    self._todo.append((namespace[name], name))

    def _module(self, module: ModuleType) -> None:
        namespace = vars(module)
        name = str(namespace.get("__name__"))
        if self._is_users(name):
            self._follow_globals(namespace, self._names)
        elif name in ("random", "numpy.random") and self._is_new(namespace["random"]):
            self._todo.append((namespace["random"], name))  # Its functions are methods of one hidden generator.

    def _is_new(self, value: Any) -> bool:
        return id(value) not in self.seen and id(value) not in self._known


def live_heap(*extra: Any) -> Heap:
    """All that converted code can still see: the variables of its running frames, and what they reach."""
    return Heap((root, "") for root in (*converted_frames(), *state.readers, *extra))


def mentioned_names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that `code` and the functions inside it name."""
    names = _names_by_code.get(code)
    if names is None:
        inner = [name for part in code.co_consts if type(part) is CodeType for name in mentioned_names(part)]
        names = _names_by_code[code] = tuple(dict.fromkeys([*code.co_names, *inner]))
    return names


def _is_tuple(kind: type) -> bool:
    return issubclass(kind, tuple)


def replaced(value: Any, successors: Mapping[int, Any]) -> Any:
    """`value`, or its successor. A tuple cannot be changed, so one that holds a superseded object is rebuilt."""
    if id(value) in successors:
        return successors[id(value)]
    if issubclass(type(value), tuple):
        items = [replaced(item, successors) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return tuple.__new__(type(value), items)
    return value
