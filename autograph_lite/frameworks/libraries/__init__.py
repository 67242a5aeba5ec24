"""How a backend describes the state of a library that is built on its framework.

The runtime finds the attributes, items and variables of a program by itself. A `Library` tells it the rest: where a
value is really kept, what is only bookkeeping, and which trace may change an object.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Hashable, Iterable
from typing import Any

Convert = Callable[[Any], Any]


class Role(enum.Enum):
    """What becomes of a change that a branch or an iteration makes to a `Store`."""

    VALUES = enum.auto()  # The graph merges and carries it.
    # The library needs it while tracing. Where the paths disagree, the store is given an `Undecided`.
    STATIC = enum.auto()
    CACHE = enum.auto()  # It is rolled back and dropped, since the library would make it again.


class Undecided:
    """A static value that depends on the path. `get` gives it where a line's own path decides it, and else refuses."""

    def __init__(self, get: Callable[[], Any], alternatives: object) -> None:
        self.get, self.alternatives = get, alternatives


class Store:
    """Some of a library's state, as keys with values."""

    role = Role.VALUES
    remedy = "Give it a value of the same structure on every path."  # For where the paths cannot be merged.

    def __init__(self, subject: Any) -> None:
        self.subject = subject  # Two stores of one class that have the same subject are one store.

    def read(self) -> dict[Any, Any]:
        """The entries. A value that has not changed must be the same object each time."""
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        """Set an entry, whichever trace is open, and with none of the library's hooks."""
        raise NotImplementedError

    def delete(self, key: Any) -> None:
        raise NotImplementedError

    def default(self, key: Any) -> Any:
        """What the library takes a missing entry for."""
        raise KeyError(key)

    def objection(self, entries: dict[Any, Any]) -> str | None:
        """Why a cache that has come to hold these entries cannot be dropped, if it cannot."""
        return None

    def label(self, owner: str, key: Any) -> str:
        """How a user would spell the entry, given how they spell the object that has this store."""
        return owner


class Cache(Store):
    """A dict that the library fills on first use."""

    role = Role.CACHE

    def read(self) -> dict[Any, Any]:
        return dict(self.subject)

    def put(self, key: Any, value: Any) -> None:
        self.subject[key] = value

    def delete(self, key: Any) -> None:
        del self.subject[key]


class Library:
    """Its methods that take a `value` are given only instances of the library's classes, and of their subclasses."""

    module: str  # The description is in use once this module has been imported.
    packages: tuple[str, ...]  # Those that define its classes, each with its final dot.
    draws_seeds = False  # Whether it draws from Python's global generator when it builds a layer on first use.
    attaches = ""  # The name of what it attaches to arrays, if anything.

    def applies(self) -> bool:
        """Whether it has the private names that this relies on, and runs on this backend's framework."""
        return True

    # State

    def stores(self, value: Any) -> Iterable[Store]:
        """The state of `value` that is not among its watched attributes."""
        return ()

    def watched_attributes(self, value: Any) -> Callable[[str], bool] | None:
        """Which attributes are ordinary state. None stands for all."""
        return None

    def is_static(self, value: Any, name: str) -> bool:
        """Whether the library's transformations would take a traced value in this attribute for a constant."""
        return False

    def references(self, value: Any) -> Iterable[tuple[str, object]]:
        """The objects with state that its other attributes lead to, each with the attribute's name."""
        return ()

    def ambient(self) -> Iterable[tuple[str, object]]:
        """The objects that the library's functions reach now without being given them, each with a name."""
        return ()

    def move(self, value: Any, source: Hashable, target: Hashable) -> None:
        """If only the trace `source` may change `value`, make that `target`. They are from `current_trace`."""

    # Values

    def is_opaque(self, value: Any) -> bool:
        """Whether the graph must choose `value` as a whole, since a copy that is made of its parts would not work."""
        return False

    def is_immutable(self, value: Any) -> bool:
        """Whether a copy is as good as `value` itself."""
        return False

    def items(self, value: Any) -> list[Any] | dict[Any, Any] | None:
        """The library's own list or dict of layers as a builtin one, which a traced value can index."""
        return None

    def attachment(self, array: Any) -> object:
        """What the library has attached to this array of the framework's, or None."""
        return None

    def attach(self, array: Any, attachment: object) -> None:
        raise NotImplementedError

    # Calls

    def defines(self, function: Any) -> bool:
        """Whether this callable is the library's, and only computes and changes the state that is described here."""
        return False

    def converting(self, function: Any, convert: Convert) -> contextlib.AbstractContextManager[Any]:
        """A context in which such a callable calls ``convert(method)`` in place of each method of the user's."""
        return contextlib.nullcontext()


def nothing(name: str) -> bool:
    """For `watched_attributes`."""
    return False
