"""The mutable objects of a Python program, each seen as keys with values."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable, Collection, Sequence
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias

from autograph_lite.runtime.values.unusable import UNBOUND

# How the user would spell an object: a name, a holder or a route with a key, or a function that finds the text.
Route: TypeAlias = "str | tuple[Holder | Route, object] | Callable[[], str]"


class Contents(NamedTuple):
    keys: Sequence[Any]
    values: list[Any]

    def is_same(self, other: Contents) -> bool:
        same_values = len(self.values) == len(other.values) and all(map(operator.is_, self.values, other.values))
        return same_values and self.keys == other.keys

    def as_dict(self) -> dict[Any, Any]:
        return dict(zip(self.keys, self.values, strict=True))


def changed_keys(then: Contents, now: Contents) -> list[object]:
    before, after = then.as_dict(), now.as_dict()
    return [key for key in {**before, **after} if before.get(key, UNBOUND) is not after.get(key, UNBOUND)]


def with_keys_of(then: Contents, now: Contents, keys: list[object]) -> Contents:
    """`then`, with these keys as they are `now`."""
    before, after = then.as_dict(), now.as_dict()
    if len(keys) == len(changed_keys(then, now)):
        return now
    if isinstance(then.keys, range) and then.keys != now.keys:
        return then
    before.update((key, after.get(key, UNBOUND)) for key in keys)
    kept = {key: value for key, value in before.items() if key in after or key not in keys}
    return Contents(then.keys if isinstance(then.keys, range) else list(kept), list(kept.values()))


class Holder:
    """One object that holds values."""

    has_names = False  # Whether its keys are variables or attributes, and not the data of a container.
    may_lack_keys = False  # Whether a key that only some paths set becomes a value with alternatives.

    def __init__(self, owner: Any, route: Route) -> None:
        self.owner, self.route = owner, route

    @property
    def subject(self) -> object:
        """The object as the program sees it."""
        return self.owner

    def read(self) -> Contents:
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def get(self, key: Any) -> Any:
        return self.read().as_dict().get(key, UNBOUND)

    def restore(self, contents: Contents) -> None:
        wanted = contents.as_dict()
        for key in changed_keys(self.read(), contents):
            self.put(key, wanted.get(key, UNBOUND))

    def label(self, key: Any) -> str:
        return f"{spell(self.route)}.{key}" if self.has_names and key is not ... else _item(self.route, key)


def spell(route: Route) -> str:
    if isinstance(route, str):
        return route
    if callable(route):
        return route()
    parent, key = route
    return parent.label(key) if isinstance(parent, Holder) else _item(parent, key)


def _item(route: Route, key: object) -> str:
    return f"{spell(route)}[{'...' if key is ... else repr(key)}]"


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class Variable(Holder):
    """A closure's cell. Its one key is None."""

    has_names = True

    def read(self) -> Contents:
        return Contents((None,), [cell_value(self.owner)])

    def get(self, key: Any) -> Any:
        return cell_value(self.owner)

    def put(self, key: Any, value: Any) -> None:
        if value is not UNBOUND:
            self.owner.cell_contents = value
        elif cell_value(self.owner) is not UNBOUND:
            del self.owner.cell_contents

    def label(self, key: Any) -> str:
        return spell(self.route)


class Locals(Holder):
    """The variables of a running frame."""

    has_names = True

    def read(self) -> Contents:
        variables = dict(self.owner.f_locals)
        return Contents(list(variables), list(variables.values()))

    def put(self, key: Any, value: Any) -> None:
        self.owner.f_locals[key] = value
        if sys.version_info < (3, 13):  # Until then `f_locals` is a copy, which debuggers write back like this.
            import ctypes

            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self.owner), ctypes.c_int(0))

    def label(self, key: Any) -> str:
        return str(key)


class Items(Holder):
    """A list or a deque. Its base class does the work, so that no method of the user's runs."""

    def __init__(self, owner: Any, route: Route) -> None:
        super().__init__(owner, route)
        self._base: Any = list if issubclass(type(owner), list) else collections.deque

    def read(self) -> Contents:
        values = list(self._base.__iter__(self.owner))
        return Contents(range(len(values)), values)

    def get(self, key: Any) -> Any:
        return self._base.__getitem__(self.owner, key)

    def put(self, key: Any, value: Any) -> None:
        self._base.__setitem__(self.owner, key, value)

    def restore(self, contents: Contents) -> None:
        if self._base is list:  # In one step, so that no other thread sees it empty.
            list.__setitem__(self.owner, slice(None), contents.values)
            return
        self._base.clear(self.owner)
        self._base.extend(self.owner, contents.values)


class Entries(Holder):
    """A dict."""

    def __init__(self, owner: Any, route: Route) -> None:
        super().__init__(owner, route)
        self._base: Any = collections.OrderedDict if issubclass(type(owner), collections.OrderedDict) else dict

    def read(self) -> Contents:
        while True:  # Another thread may add a key between the two.
            keys, values = list(self._base.keys(self.owner)), list(self._base.values(self.owner))
            if len(keys) == len(values):
                return Contents(keys, values)

    def get(self, key: Any) -> Any:
        return dict.get(self.owner, key, UNBOUND)

    def put(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            self._base.pop(self.owner, key, None)
        else:
            self._base.__setitem__(self.owner, key, value)

    def restore(self, contents: Contents) -> None:
        Holder.restore(self, contents)  # It leaves the other keys alone, for other threads' sake.
        now = list(self._base.keys(self.owner))
        if len(now) == len(contents.keys) and all(map(operator.is_, now, contents.keys)):
            return
        self._base.clear(self.owner)
        for key, value in zip(*contents, strict=True):
            self._base.__setitem__(self.owner, key, value)


class Attributes(Entries):
    """The ``__dict__`` of `instance`."""

    has_names = may_lack_keys = True
    restore = Holder.restore

    def __init__(self, owner: dict[str, Any], route: Route, instance: Any) -> None:
        super().__init__(owner, route)
        self.instance = instance

    @property
    def subject(self) -> object:
        return self.instance

    def get(self, key: Any) -> Any:
        """An attribute that is not set yet reads as the class's default."""
        if key in self.owner:
            return self.owner[key]
        default = next((vars(base)[key] for base in type(self.instance).__mro__ if key in vars(base)), UNBOUND)
        return UNBOUND if hasattr(type(default), "__get__") else default

    def is_cache(self, key: Any) -> bool:
        return isinstance(getattr(type(self.instance), key, None), functools.cached_property)


class SomeAttributes(Attributes):
    """Those that are `watched`."""

    may_lack_keys = False

    def __init__(self, owner: dict[str, Any], route: Route, instance: Any, watched: Callable[[str], bool]) -> None:
        super().__init__(owner, route, instance)
        self._watched = watched

    def read(self) -> Contents:
        names = list(filter(self._watched, self.owner))
        return Contents(names, [self.owner[name] for name in names])


class Globals(Entries):
    """Those globals of a module that some code mentions. Another thread may be changing the rest."""

    has_names = True
    restore = Holder.restore

    def __init__(self, owner: dict[str, Any]) -> None:
        super().__init__(owner, "")
        self.names: dict[str, None] = {}

    def read(self) -> Contents:
        return Contents(list(self.names), [self.owner.get(name, UNBOUND) for name in self.names])

    def label(self, key: Any) -> str:
        return str(key)


class ClassAttributes(Holder):
    has_names = True

    def read(self) -> Contents:
        names = [name for name in vars(self.owner) if not name.startswith(("__", "_abc_"))]
        return Contents(names, [vars(self.owner)[name] for name in names])

    def put(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            type.__delattr__(self.owner, key)
        else:
            type.__setattr__(self.owner, key, value)


class Slots(Holder):
    has_names = may_lack_keys = True

    def __init__(self, owner: Any, route: Route, members: Collection[MemberDescriptorType]) -> None:
        super().__init__(owner, route)
        self._members = {member.__name__: member for member in members}

    def read(self) -> Contents:
        return Contents(list(self._members), [self.get(name) for name in self._members])

    def get(self, key: Any) -> Any:
        try:
            return self._members[key].__get__(self.owner)
        except AttributeError:
            return UNBOUND

    def put(self, key: Any, value: Any) -> None:
        if value is not UNBOUND:
            self._members[key].__set__(self.owner, value)
        elif self.get(key) is not UNBOUND:
            self._members[key].__delete__(self.owner)


class ObjectArray(Holder):
    """A NumPy array of objects."""

    def __init__(self, owner: Any, route: Route) -> None:
        ndarray = sys.modules["numpy"].ndarray
        super().__init__(owner, route)
        self._plain = ndarray.view(owner, ndarray)

    def read(self) -> Contents:
        return Contents(range(self._plain.size), list(self._plain.flat))

    def _index(self, key: int) -> tuple[int, ...]:
        return tuple(map(int, sys.modules["numpy"].unravel_index(key, self._plain.shape)))

    def get(self, key: Any) -> Any:
        return self._plain.item(key)

    def put(self, key: Any, value: Any) -> None:
        box = sys.modules["numpy"].fromiter([value], object)  # So that NumPy does not look inside the value.
        self._plain[(*self._index(key), ...)] = box.reshape(())

    def label(self, key: Any) -> str:
        return f"{spell(self.route)}[{', '.join(map(str, self._index(key)))}]"


class _OneValue(Holder):
    has_names = True
    name: str

    def read(self) -> Contents:
        return Contents((self.name,), [self.get(self.name)])


class ContextValue(_OneValue):
    """A context variable that has a value or a default."""

    name = "get()"

    def get(self, key: Any) -> Any:
        try:
            return self.owner.get()
        except LookupError:
            return UNBOUND

    def put(self, key: Any, value: Any) -> None:
        self.owner.set(value)


class Defaults(_OneValue):
    """The defaults of a function's positional parameters."""

    name = "__defaults__"

    def get(self, key: Any) -> Any:
        return self.owner.__defaults__

    def put(self, key: Any, value: Any) -> None:
        self.owner.__defaults__ = value


class PartialArguments(_OneValue):
    """The positional arguments of a `functools.partial`."""

    name = "args"

    def get(self, key: Any) -> Any:
        return self.owner.args

    def put(self, key: Any, value: Any) -> None:
        function = self.owner
        functools.partial.__setstate__(function, (function.func, value, function.keywords, vars(function)))  # type: ignore[attr-defined]


class Slot(NamedTuple):
    """One place that holds one value."""

    holder: Holder
    key: Any

    def label(self) -> str:
        return self.holder.label(self.key)
