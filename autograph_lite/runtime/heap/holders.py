"""The mutable objects of a Python program, each seen as keys with values."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable, Collection, Sequence
from types import MemberDescriptorType
from typing import Any, NamedTuple

from autograph_lite.runtime.values.unusable import UNBOUND


class Contents(NamedTuple):
    keys: Sequence[Any]
    values: list[Any]

    def is_same(self, other: Contents) -> bool:
        same_values = len(self.values) == len(other.values) and all(map(operator.is_, self.values, other.values))
        return same_values and self.keys == other.keys

    def as_dict(self) -> dict[Any, Any]:
        return dict(zip(self.keys, self.values, strict=True))


class Holder:
    """One object that holds values. `route` is how the user would spell it: a name, or a holder and a key."""

    has_names = False  # Whether its keys are variables or attributes, and not the data of a container.

    def __init__(self, owner: Any, route: Any) -> None:
        self.owner, self.route = owner, route

    def read(self) -> Contents:
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def get(self, key: Any) -> Any:
        return self.read().as_dict().get(key, UNBOUND)

    def restore(self, contents: Contents) -> None:
        now, then = self.read().as_dict(), contents.as_dict()
        for key in {**now, **then}:
            if now.get(key, UNBOUND) is not then.get(key, UNBOUND):
                self.put(key, then.get(key, UNBOUND))

    def label(self, key: Any) -> str:
        return f"{spell(self.route)}.{key}" if self.has_names else f"{spell(self.route)}[{key!r}]"


def spell(route: Any) -> str:
    if isinstance(route, str):
        return route
    parent, key = route
    return parent.label(key) if isinstance(parent, Holder) else f"{spell(parent)}[{key!r}]"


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

    def __init__(self, owner: Any, route: Any) -> None:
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
        self._base.clear(self.owner)
        self._base.extend(self.owner, contents.values)


class Entries(Holder):
    """A dict."""

    def __init__(self, owner: Any, route: Any) -> None:
        super().__init__(owner, route)
        self._base: Any = collections.OrderedDict if issubclass(type(owner), collections.OrderedDict) else dict

    def read(self) -> Contents:
        return Contents(list(self._base.keys(self.owner)), list(self._base.values(self.owner)))

    def get(self, key: Any) -> Any:
        return dict.get(self.owner, key, UNBOUND)

    def put(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            self._base.pop(self.owner, key, None)
        else:
            self._base.__setitem__(self.owner, key, value)

    def restore(self, contents: Contents) -> None:
        self._base.clear(self.owner)
        for key, value in zip(*contents, strict=True):
            self._base.__setitem__(self.owner, key, value)


class Attributes(Entries):
    """The ``__dict__`` of `instance`."""

    has_names = True
    restore = Holder.restore

    def __init__(self, owner: dict[str, Any], route: Any, instance: Any) -> None:
        super().__init__(owner, route)
        self.instance = instance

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

    def __init__(self, owner: dict[str, Any], route: Any, instance: Any, watched: Callable[[str], bool]) -> None:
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
    has_names = True

    def __init__(self, owner: Any, route: Any, members: Collection[MemberDescriptorType]) -> None:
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


class Slot(NamedTuple):
    """One place that holds one value."""

    holder: Holder
    key: Any

    def label(self) -> str:
        return self.holder.label(self.key)
