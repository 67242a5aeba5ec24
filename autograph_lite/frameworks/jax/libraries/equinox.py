"""Equinox's `State` is a value. A layer marks the one that it was given as spent, to catch a forgotten result."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.libraries import Cache, Library, Store, nothing


def _is_state(value: object) -> bool:
    return isinstance(value, sys.modules["equinox"].nn.State)


class Equinox(Library):
    module = "equinox"
    packages = ("equinox.nn._stateful.",)

    def stores(self, value: Any) -> list[Store]:
        return [Cache(vars(value))] if _is_state(value) else []

    def watched_attributes(self, value: Any) -> Callable[[str], bool] | None:
        return nothing if _is_state(value) else None

    def is_opaque(self, value: Any) -> bool:
        return _is_state(value) and not isinstance(value._state, dict)  # A spent one refuses to be flattened.

    def is_immutable(self, value: Any) -> bool:
        return _is_state(value)
