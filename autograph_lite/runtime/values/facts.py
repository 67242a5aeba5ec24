"""What a traced value would have been in the Python program."""

from __future__ import annotations

import enum
from typing import Any

from autograph_lite.runtime.values.side_table import SideTable

_types: SideTable[frozenset[type]] = SideTable()
_widened: SideTable[Any] = SideTable()


def python_types(value: Any) -> frozenset[type]:
    if type(value) in (bool, int, float, complex) or issubclass(type(value), (enum.IntEnum, enum.IntFlag)):
        return frozenset([type(value)])
    return _types.get(value) or frozenset()


def as_python(value: Any, *kinds: type) -> Any:
    if kinds:
        _types.set(value, frozenset(kinds))
    return value


widened_at, set_widened = _widened.get, _widened.set
