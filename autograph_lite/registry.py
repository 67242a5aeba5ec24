"""The one mechanism under every registry of the package."""

from __future__ import annotations

import builtins
import logging
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, Generic, TypeVar

from autograph_lite.errors import AutoGraphError

T = TypeVar("T")

_logger = logging.getLogger("autograph_lite")


class _Entry:
    """A candidate and where it was registered, which is put into words only if someone asks."""

    __slots__ = ("candidate", "place")
    candidate: Any
    place: tuple[str, str, int]  # Not the caller's code, which would keep the functions defined in it alive.

    @property
    def registered_at(self) -> str:
        return "{} ({}:{})".format(*self.place)


class Registry(Generic[T]):
    """Objects by name, in the order of registration. Safe across threads.

    A subclass may set `_entry_point_group`, and override `_replaces` and `_add_entry_point`.
    """

    __module__ = "autograph_lite"

    # Installed packages add entries through this group. It is read at the first query, not on import.
    _entry_point_group: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.RLock()
        self._loaded = False
        self._loading_threads: set[int] = set()

    def register(self, candidate: T, name: str | None = None) -> T:
        """Add `candidate` under `name`, by default its ``__name__``, and return it."""
        key = name if type(name) is str else _text(candidate.__name__ if name is None else name)  # type: ignore[attr-defined]
        frame = sys._getframe(1)
        while "autograph_lite" in (code := frame.f_code).co_filename and _is_ours(frame) and frame.f_back:
            frame = frame.f_back
        entry = _Entry()
        entry.candidate, entry.place = candidate, (code.co_name, code.co_filename, frame.f_lineno)
        if self._entries.setdefault(key, entry) is not entry:  # Atomic, so that a new name needs no lock.
            self._replace(key, entry)
        if _logger.isEnabledFor(logging.DEBUG):
            _logger.debug("Registered %s in the %s registry", key, self.name)
        return candidate

    def unregister(self, name: str | bytes) -> None:
        """Remove the entry for `name`."""
        self._load()
        with self._lock:
            if self._entries.pop(_text(name), None) is None:
                raise self._missing(name)

    def lookup(self, name: str | bytes) -> T:
        """The object registered as `name`."""
        self._load()
        entry = self._entries.get(_text(name))
        if entry is None:
            raise self._missing(name)
        candidate: T = entry.candidate
        return candidate

    def list(self) -> builtins.list[str]:
        """The registered names."""
        self._load()
        return builtins.list(self._entries.copy())

    def __contains__(self, name: object) -> bool:
        self._load()
        return isinstance(name, str | bytes) and _text(name) in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.list())

    def __len__(self) -> int:
        self._load()
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<{self.name} registry: {len(self._entries)} entries>"

    def _replace(self, key: str, entry: _Entry) -> None:
        with self._lock:
            first = self._entries.setdefault(key, entry)
            if first is not entry and not self._replaces(entry.candidate, first.candidate):
                raise KeyError(
                    f"'{key}' is registered twice in the {self.name} registry. "
                    f"The first registration was in {first.registered_at}"
                )
            self._entries[key] = entry

    def _replaces(self, new: T, old: T) -> bool:
        """Whether `new` may take the name of `old`. See `is_redefinition`."""
        return False

    def _add_entry_point(self, name: str, loaded: Any) -> None:
        """Register what an entry point names. Racing threads may each do so, and so may the plug-in on import."""
        with self._lock:
            if name not in self._entries or self._entries[name].candidate is not loaded:
                self.register(loaded, name)

    def _load(self) -> None:
        # A plug-in may query the registry as it loads. No lock is held meanwhile: with the import
        # system's own locks, that could deadlock.
        if self._loaded or self._entry_point_group is None or threading.get_ident() in self._loading_threads:
            return
        from importlib.metadata import entry_points

        self._loading_threads.add(threading.get_ident())
        try:
            for point in sorted(entry_points(group=self._entry_point_group), key=lambda point: point.name):
                try:
                    self._add_entry_point(point.name, point.load())
                except Exception as error:
                    raise AutoGraphError(
                        f"The plug-in '{point.name} = {point.value}' of {self._entry_point_group} failed to load: "
                        f"{error!r}. Repair or uninstall the package that provides it."
                    ) from error
            self._loaded = True
        finally:
            self._loading_threads.discard(threading.get_ident())

    def _missing(self, name: str | bytes) -> LookupError:
        return LookupError(f"{self.name} registry has no entry for: {_text(name)}")


def is_redefinition(new: object, old: object) -> bool:
    """Whether `new` is `old` defined again, as when a notebook cell runs twice."""
    qualname = getattr(new, "__qualname__", "<lambda>")
    return (
        new is not old
        and not qualname.endswith("<lambda>")  # Unrelated lambdas share their name.
        and qualname == getattr(old, "__qualname__", None)
        and new.__module__ == old.__module__
    )


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("autograph_lite.")


def _text(name: str | bytes) -> str:
    if isinstance(name, bytes):
        return name.decode()
    if not isinstance(name, str):
        raise TypeError(f"a registered name is a str, not {name!r}")
    return name
