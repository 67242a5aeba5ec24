"""The record of what has been converted."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from autograph_lite.registry import Registry


class Symbol(NamedTuple):
    """One converted function or class."""

    name: str
    original_name: str
    filename: str
    lineno: int
    source: str


class SymbolRegistry(Registry[Symbol]):
    """Records by module and qualified name. The latest conversion wins."""

    def _replaces(self, new: Symbol, old: Symbol) -> bool:
        return True

    def _forget(self, key: str, symbol: Symbol) -> None:
        with self._lock:
            if key in self._entries and self._entries[key].candidate is symbol:
                del self._entries[key]


converted_symbols = SymbolRegistry("converted_symbols")


def record_symbol(module: str | None, qualname: str, symbol: Symbol, owner: object) -> None:
    """Keep `symbol` in `converted_symbols` for as long as `owner` lives."""
    key = ".".join(filter(None, (module, qualname.rpartition(".")[0], symbol.name)))
    converted_symbols.register(symbol, key)
    weakref.finalize(owner, converted_symbols._forget, key, symbol).atexit = False
