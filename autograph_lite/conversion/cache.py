"""Converted code, kept for as long as the code that it came from."""

from __future__ import annotations

import weakref
from types import CodeType
from typing import Any, NamedTuple


class Entry(NamedTuple):
    code: CodeType | None  # None where there is no source.
    cell_order: tuple[int, ...] | None  # The original's cells that `code` takes, or None for all in their order.
    problem: str
    runtime: object  # Held so that its id stays its own.
    watcher: weakref.ref[CodeType]


# The ids of the original code, the runtime and the variant, since code objects from different files can be equal.
# The form for a recursion has the names of its calls in place of the last.
Key = tuple[int, int, int | frozenset[str]]
entries: dict[Key, Entry] = {}
# The runtime's caches of functions made from the entries.
derived: list[dict[Any, Any]] = []


def clear() -> None:
    """Forget every conversion, because the passes have changed."""
    entries.clear()
    clear_derived()


def clear_derived() -> None:
    """Forget what each call was found to run."""
    for table in derived:
        table.clear()


def watch(original: CodeType, key: Key) -> weakref.ref[CodeType]:
    """A reference that drops the entry for `key` when `original` is collected."""
    drop = entries.pop  # Bound now: at exit, this module's globals may go first.
    return weakref.ref(original, lambda _: drop(key, None))
