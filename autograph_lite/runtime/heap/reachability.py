"""Everything that some code can reach, and so could change.

Both arms of a staged branch run while tracing, and a loop's body runs once. Comparing what they can reach before
and after finds every write, whoever made it: the code itself, a callee, a method, an alias or a library.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import gc
import sys
import threading
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from itertools import compress
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    TracebackType,
    WrapperDescriptorType,
)
from typing import Any

from autograph_lite.conversion.entities import ConvertedCallable
from autograph_lite.conversion.frames import converted_frames, is_ours
from autograph_lite.conversion.marks import RuntimeBase, runtime_of
from autograph_lite.frameworks.libraries import Library, Role
from autograph_lite.gc_pause import gc_paused
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import barrier, holders, library_state, untrackable
from autograph_lite.runtime.heap.bulk import LARGE, PLAIN_IDS, Bulk, is_large, of_type, types_of
from autograph_lite.runtime.heap.classification import (
    Classifier,
    is_installed,
    is_watched_on_entry,
    native_base,
    package_of,
    slots_of,
)
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.holders import Contents, Holder, Route
from autograph_lite.runtime.implementations import declared, implementations
from autograph_lite.runtime.values.stand_ins import Reachable as Reachable
from autograph_lite.runtime.values.unusable import UNBOUND

CACHED_FUNCTION = type(functools.cache(len))
# Code that mentions one of these may reach a module's globals by a computed name.
_BY_NAME = frozenset({"getattr", "setattr", "vars", "__dict__"})


class Heap:
    """The holders, arrays and opaque objects that can be reached from some roots, with their contents.

    The walk stops at the objects whose identities are `known`. Without `every_array`, the arrays in large
    containers may go unlisted. `is_enough` is asked before each large container, and may end the walk there.
    """

    def __init__(
        self,
        roots: Iterable[tuple[Any, Route]],
        known: Container[int] | None = None,
        *,
        every_array: bool = True,
        is_enough: Callable[[Heap], bool] | None = None,
    ) -> None:
        self.holders: dict[Holder, Contents] = {}
        self.arrays: list[tuple[Any, Route]] = []  # A framework's or NumPy's.
        self.opaque: list[tuple[Any, Route, untrackable.Kind]] = []
        self.variables: dict[int, Holder] = {}  # By the identity of the cell.
        self.tuples: list[tuple[object, ...]] = []
        self.codes: dict[int, CodeType] = {}  # The user's code that was reached.
        self.missing_modules: set[str] = set()  # Those that this code imports, and that are not imported yet.
        self.described: library_state.Described = []
        self.is_complete = True
        self._stores: set[tuple[type, int]] = set()
        self._has_lazy_layers = False
        self._visited: dict[int, Any] = {}
        self.seen: Mapping[int, Any] = self._visited  # Every object, by identity.
        self._known, self._every_array = known, every_array
        self._kinds = Classifier()
        self._bulks: dict[Bulk, Route] = {}
        self._library_containers: list[tuple[Any, Route]] = []
        self._searched: set[int] = set()
        self._globals: dict[int, holders.Globals] = {}
        self._modules: dict[ModuleType, int] = {}  # Each with the number of names that have been looked up in it.
        self._names: dict[str, None] = {}
        self._namespaces: set[int] = set()  # The globals of that code, by identity.
        self._todo: collections.deque[tuple[Any, Route]] = collections.deque()
        self._large: collections.deque[tuple[Any, Route]] = collections.deque()
        self._walk(roots, is_enough)

    def _walk(self, roots: Iterable[tuple[Any, Route]], is_enough: Callable[[Heap], bool] | None = None) -> None:
        todo, visited, known = self._todo, self._visited, () if self._known is None else self._known
        todo += roots
        while True:
            while todo:
                value, route = todo.popleft()
                if id(type(value)) not in PLAIN_IDS and id(value) not in visited and id(value) not in known:
                    visited[id(value)] = value
                    self._visit(value, route)
            for module in self._modules:
                self._module(module)
            if todo:
                continue
            self._read_globals()
            if not self._large:
                return
            if is_enough and is_enough(self):
                self.is_complete = False
                return
            with gc_paused():
                self._bulk(*self._large.popleft())

    def holders_of(self, wanted: Collection[int]) -> list[tuple[Holder, Contents]]:
        """The holders that may have held an object with one of these identities, directly or in a tuple."""
        for bulk in self._bulks:
            bulk.promote_holders(wanted)
        self._adopt_promoted()
        return [
            (holder, contents)
            for holder, contents in self.holders.items()
            if any(map(wanted.__contains__, map(id, contents.values)))
            or any(issubclass(kind, tuple) for kind in types_of(contents.values))
        ]

    def held(self, wanted: Collection[int]) -> set[int]:
        """Those of these identities of arrays that were reached."""
        found = self._visited.keys() & wanted
        if len(found) < len(wanted) and not self._every_array:
            for _, values in self.holders.values():
                if len(values) >= LARGE:
                    found.update(filter(wanted.__contains__, map(id, values)))
            for bulk in self._bulks:
                found |= bulk.others(self._kinds.is_array_of_numbers).arrays.keys() & wanted
        return found

    def replace(self, successors: Mapping[int, Any]) -> None:
        """Wherever an object with one of these identities is held, put its successor."""
        for holder, (keys, values) in self.holders_of(successors) + self._generator_variables(successors):
            tuples = [kind for kind in types_of(values) if issubclass(kind, tuple)]
            affected = {*successors, *(id(value) for kind in tuples for value in of_type(values, kind))}
            for key, value in compress(zip(keys, values, strict=True), map(affected.__contains__, map(id, values))):
                if (new := replaced(value, successors)) is not value:
                    barrier.promote(holder.subject)
                    holder.put(key, new)

    def has_unconverted_iterable(self) -> bool:
        """Whether iterating over something here runs code of the user's that is not converted."""
        for holder in self.holders:
            if type(holder) is holders.ClassAttributes and vars(holder.owner).keys() & {"__iter__", "__next__"}:
                return True
        frames = [value.gi_frame for value, _, _ in self.opaque if type(value) is GeneratorType and value.gi_frame]
        unconverted = [frame for frame in frames if runtime_of(frame.f_code, frame.f_globals) is None]
        return any(self._kinds.is_users_module(frame.f_globals.get("__name__")) for frame in unconverted)

    def _generator_variables(self, wanted: Collection[int]) -> list[tuple[Holder, Contents]]:
        generators = [value for value, _, _ in self.opaque if type(value) is GeneratorType]
        holding = [each for each in generators if any(id(part) in wanted for part in untrackable.inner_parts(each))]
        frames = [holders.Locals(generator.gi_frame, "") for generator in holding if generator.gi_frame]
        return [(frame, frame.read()) for frame in frames]

    def _visit(self, value: Any, route: Route) -> None:
        kind = type(value)
        if value is sys.modules:
            return
        if self._known is None and is_large(value):
            self._large.append((value, route))
            return
        if kind is dict or kind is list:  # Most state is these.
            self._hold(holders.Entries(value, route) if kind is dict else holders.Items(value, route))
            return
        if declared:  # A call of one implementation may run another.
            self._todo += ((other, route) for other in implementations.equivalents(value))
        if kind is FunctionType:
            self._function(value)
        elif kind is FrameType:
            self._hold(holders.Locals(value, ""))
            self._mention(value.f_globals, value.f_code)
        elif kind is holders.Globals:
            self._follow_globals(value.owner, list(value.names))
        elif kind is CellType:
            self.variables[id(value)] = self._hold(holders.Variable(value, route))
        elif issubclass(kind, tuple):
            self.tuples.append(value)
            self._todo += ((item, (route, index)) for index, item in enumerate(tuple.__iter__(value)))
            if kind is not tuple:
                self._attributes(value, route)
        elif issubclass(kind, self._kinds.ndarray):
            self._numpy_array(value, route)
        elif self._kinds.is_framework_array(value):
            self.arrays.append((value, route))
        elif kind in (MethodType, BuiltinFunctionType, MethodWrapperType):
            if type(value.__self__) is not ModuleType:
                self._todo += [(value.__self__, route), (getattr(value, "__func__", None), route)]
        elif issubclass(kind, ModuleType):
            self._modules[value] = 0
        elif issubclass(kind, type):
            self._class(value)
        elif issubclass(kind, (RuntimeBase, CodeType, TracebackType, WrapperDescriptorType)) or value is UNBOUND:
            pass
        elif kind in (staticmethod, classmethod, property):
            self._follow(gc.get_referents(value), route)
        elif kind is CACHED_FUNCTION:
            # What it has cached may be changed. `caches` watches what it adds.
            for part in gc.get_referents(value):
                self._follow(part.values() if type(part) is dict else [part], route)
        elif issubclass(kind, ConvertedCallable):
            self._follow([value.__wrapped__, value.__call__], route)
        elif issubclass(kind, functools.partial):
            self._follow([value.func, value.keywords], route)
            self._hold(holders.PartialArguments(value, route))
        else:
            self._instance(value, route)

    def _follow(self, parts: Iterable[object], route: Route) -> None:
        self._todo += ((part, route) for part in parts if type(part) is not FrameType)

    def _hold(self, holder: Holder, bulk: Bulk | None = None) -> Holder:
        """Record what `holder` holds, and follow it. The members of `bulk` need no visit."""
        keys, values = self.holders[holder] = holder.read()
        pairs: Iterable[tuple[object, object]] = zip(keys, values, strict=True)
        if len(values) >= LARGE:
            pairs = compress(pairs, map(self._types_to_visit(values).__contains__, map(id, map(type, values))))
        members = bulk.members if bulk else ()
        self._todo += [(v, (holder, k)) for k, v in pairs if id(type(v)) not in PLAIN_IDS and id(v) not in members]
        if type(holder) is holders.Entries and types_of(keys):
            self._follow((key for key in keys if id(key) not in members), (holder, ...))
        return holder

    def _types_to_visit(self, values: list[object]) -> set[int]:
        kinds = types_of(values)
        if not self._every_array:
            kinds = [kind for kind in kinds if not self._kinds.is_framework_array(next(of_type(values, kind)))]
        return set(map(id, kinds))

    def _bulk(self, root: object, route: Route) -> None:
        bulk = barrier.bulk_of(root, route, self._kinds.shape_of, _may_iterate_unconverted)
        self._bulks[bulk] = route
        self.seen = collections.ChainMap(self._visited, *(each.members for each in self._bulks))
        for member, holder, _, _ in bulk.promoted.values():
            if member is root or id(member) not in self._visited:
                self._visited[id(member)] = member
                self._hold(holder(member, bulk.route(member, route)), bulk)
        self._follow(bulk.behaviour.values(), route)
        others = bulk.others(self._kinds.is_array_of_numbers)
        self._todo += ((other, bulk.route(other, route)) for other in others.rest)
        if self._every_array and others.arrays:
            arrays = bulk.routed_arrays(others, route)
            if listed := self._visited.keys() & others.arrays.keys():
                arrays = [pair for pair in arrays if id(pair[0]) not in listed]
            self.arrays += arrays
            self._visited.update(others.arrays)

    def _adopt_promoted(self) -> None:
        """Add holders for the members that were promoted after the walk. They were as recorded when it was made."""
        if any(bulk.promoted for bulk in self._bulks):
            owners = {id(holder.owner) for holder in self.holders}
            for bulk, route in self._bulks.items():
                for member, make, recorded, _ in bulk.promoted.values():
                    if id((holder := make(member, bulk.route(member, route))).owner) not in owners:
                        owners.add(id(holder.owner))
                        self.holders[holder] = recorded

    def _numpy_array(self, array: Any, route: Route) -> None:
        if array.dtype.kind == "O":
            self._hold(holders.ObjectArray(array, route))
        elif array.dtype.hasobject:  # Structured, with objects in some fields.
            self._follow([array[name] for name in array.dtype.names or ()], route)
        if not array.dtype.hasobject:
            self.arrays.append((array, route))
        if watched := untrackable.kind_of(array):
            self.opaque.append((array, route, watched))
        if self._kinds.is_users_class(type(array)):
            self._attributes(array, route)

    def _instance(self, value: Any, route: Route) -> None:
        kind = type(value)
        if issubclass(kind, (list, collections.deque)):
            self._hold(holders.Items(value, route))
        elif issubclass(kind, dict):
            self._hold(holders.Entries(value, route))
            if issubclass(kind, collections.defaultdict):
                self._follow([value.default_factory], route)
        elif kind is contextvars.ContextVar and holders.ContextValue(value, route).get(None) is not UNBOUND:
            self._hold(holders.ContextValue(value, route))
        elif issubclass(kind, threading.local) and package_of(kind) != "autograph_lite":
            self._hold(holders.Attributes(threading.local.__getattribute__(value, "__dict__"), route, value))
            self._todo.append((kind, kind.__name__))
            return
        elif (target := untrackable.weak_target(value)) is not None:
            self._follow([target], route)
            return
        elif watched := untrackable.kind_of(value):
            self.opaque.append((value, route, watched))
            self._follow(watched.parts(value), (route, ...))
            if package_of(kind) == "numpy" and kind.__name__ == "flatiter":
                self._follow([value.base], route)  # The collector does not see it.
            if not self._kinds.is_users_class(kind):
                return
        elif not self._kinds.is_watched(value):
            if type(proxied := getattr(kind, "__wrapped__", None)) is GetSetDescriptorType:
                self._todo.append((proxied.__get__(value), route))  # A framework may put a proxy around a user's dict.
            elif package_of(kind) == "numpy" and kind.__name__ in ("void", "record"):
                self._follow([value.base], route)  # An item of a structured array is a view of it.
            elif package_of(kind) == "concurrent" and kind.__name__ == "Future":
                self._follow([value._result], (route, ...))
            elif not self._kinds.is_sealed(package_of(kind)):
                self._search(value, route, package_of(kind))
            return
        elif (native := native_base(kind)) is not object and native is not SimpleNamespace:
            self._native(value, route, package_of(native))
        self._attributes(value, route)

    def _native(self, value: object, route: Route, package: str) -> None:
        """An object of any other class that is written in C. Only the collector can tell what it holds."""
        if watched := untrackable.buffer_kind(value):
            self.opaque.append((value, route, watched))
        elif package.lstrip("_") not in sys.stdlib_module_names and package not in sys.stdlib_module_names:
            self._search(value, route, package)
        elif parts := untrackable.NATIVE.parts(value):
            self._follow(parts, (route, ...))
            if not (issubclass(type(value), BaseException) or type(value).__dictoffset__ or slots_of(type(value))):
                self.opaque.append((value, route, untrackable.NATIVE))

    def _attributes(self, value: Any, route: Route) -> None:
        kind = type(value)
        watched = next(filter(None, (backend.watched_attributes(value) for backend in self._kinds.backends)), None)
        self._has_lazy_layers |= bool(watched)
        if library := self._kinds.library_of(kind):
            watched = watched or library.watched_attributes(value)
            self._library_state(library, value, route)
        if kind.__dictoffset__ and type(attributes := _dict_of(value)) is dict and id(attributes) not in self._visited:
            self._visited[id(attributes)] = attributes
            if watched:
                self._hold(holders.SomeAttributes(attributes, route, value, watched))
            else:
                self._hold(holders.Attributes(attributes, route, value))
        if members := [member for member in slots_of(kind) if not watched or watched(member.__name__)]:
            self._hold(holders.Slots(value, route, members))
        self._todo.append((kind, kind.__name__))

    def _library_state(self, library: Library, value: Any, route: Route) -> None:
        self.described.append((library, value))
        self._has_lazy_layers |= library.draws_seeds
        for store in library.stores(value):
            if (key := (type(store), id(store.subject))) not in self._stores:
                self._stores.add(key)
                holder = library_state.Stored(value, route, store)
                if store.role is Role.STATIC:  # Its alternatives are the runtime's secret, and lead nowhere.
                    self.holders[holder] = holder.read()
                else:
                    self._hold(holder)
        for name, part in library.references(value):
            self._todo.append((part, functools.partial(_attribute_route, route, name)))

    def _search(self, start: object, route: Route, package: str) -> None:
        """Find the user's objects that a library holds, as in a decorator's closure or a dispatch table."""
        keeps_containers = not self._kinds.is_numerical(package)
        for part, is_users in self._kinds.search_library(start, package, self._searched):
            if is_users:
                self._todo.append((part, route))
            elif keeps_containers and type(part) in (dict, list, SimpleNamespace):
                self._library_containers.append((part, route))

    def _class(self, cls: type) -> None:
        if self._kinds.is_users_class(cls):
            self._hold(holders.ClassAttributes(cls, cls.__name__))
            special = [member for name, member in vars(cls).items() if name.startswith("__")]
            self._follow((m for m in special if callable(m) or type(m) in (classmethod, property)), cls.__name__)
            self._todo += ((base, base.__name__) for base in (*cls.__bases__, type(cls)))

    def _function(self, function: FunctionType) -> None:
        code, cells = function.__code__, function.__closure__ or ()
        if is_ours(function.__globals__):
            self._todo += zip(cells, code.co_freevars, strict=True)  # A reduction keeps its state in them.
        elif not self._kinds.is_users_function(function):
            self._search(function, function.__name__, str(function.__globals__.get("__name__")).partition(".")[0])
        else:
            self._todo += zip(cells, code.co_freevars, strict=True)
            self._todo.append((function.__kwdefaults__, function.__name__))
            if function.__defaults__:
                self._hold(holders.Defaults(function, function.__name__))
            self._hold(holders.Attributes(function.__dict__, function.__name__, function))
            if id(function.__globals__) in self._namespaces or not is_watched_on_entry(code, function.__globals__):
                self._mention(function.__globals__, code)

    def _mention(self, namespace: dict[str, Any], code: CodeType) -> None:
        """Follow the globals that `code` mentions, and the modules that it imports."""
        self.codes[id(code)] = code
        self._namespaces.add(id(namespace))
        names, imports = facts_about(code)
        self._names.update(dict.fromkeys(names))
        self._follow_globals(namespace, (*names, *_public(namespace)) if "globals" in names else names)
        for each in imports:
            for name in each.module_names(namespace.get("__package__") or ""):
                if name in sys.modules:
                    self._todo.append((sys.modules[name], name))
                else:
                    self.missing_modules.add(name)

    def _follow_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        holder = self._globals.get(id(namespace)) or self._globals.setdefault(id(namespace), holders.Globals(namespace))
        for name in names:
            if name not in holder.names:
                holder.names[name] = None
                if name in namespace:
                    self._todo.append((namespace[name], name))

    def _read_globals(self) -> None:
        """Record the globals that have been mentioned since the last time."""
        for holder in self._globals.values():
            earlier = self.holders[holder].values if holder in self.holders else []
            keys, values = holder.read()
            self.holders[holder] = Contents(keys, earlier + values[len(earlier) :])

    def _module(self, module: ModuleType) -> None:
        if self._modules[module] == len(self._names):
            return
        self._modules[module], namespace = len(self._names), vars(module)
        name = str(namespace.get("__name__"))
        package = name.partition(".")[0]
        if self._kinds.is_users_module(name):
            self._follow_globals(namespace, self._names)
            if not _BY_NAME.isdisjoint(self._names) and (id(namespace) in self._namespaces or not is_installed(name)):
                self._follow_globals(namespace, _public(namespace))
        elif not (self._kinds.is_numerical(package) or self._kinds.is_sealed(package)):
            self._follow_globals(namespace, [each for each in self._names if each in namespace and each[:2] != "__"])


def _attribute_route(route: Route, name: str) -> str:
    return f"{holders.spell(route)}.{name}"


def _public(namespace: dict[str, Any]) -> list[str]:
    return [name for name in list(namespace) if not name.startswith(("__", "@"))]


def _dict_of(value: object) -> object:
    try:
        return object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):  # A class that is written in C may keep one and not show it.
        return None


def live_roots(*extra: Any) -> list[tuple[Any, Route]]:
    return [(root, "") for root in (*converted_frames(), *state.readers, *state.entered.values(), *extra)]


def _may_iterate_unconverted() -> bool:
    """Iteration is not reported to the barrier, and a data loader may shuffle or refill its lists as it goes."""
    return Heap(live_roots(), is_enough=lambda _: True).has_unconverted_iterable()


def live_heap(*extra: Any) -> Heap:
    """All that converted code can still see: the variables of its running frames, and what they reach."""
    return Heap(live_roots(*extra))


def replaced(value: Any, successors: Mapping[int, Any]) -> Any:
    """`value`, or its successor. A tuple cannot be changed, so one that holds a superseded object is rebuilt."""
    if id(value) in successors:
        return successors[id(value)]
    if issubclass(type(value), tuple):
        items = [replaced(item, successors) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return tuple.__new__(type(value), items)
    return value
