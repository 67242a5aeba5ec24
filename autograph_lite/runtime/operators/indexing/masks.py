"""Recognising a traced mask, and two masks that were made by the same comparison, as in ``x[x < 0] = -x[x < 0]``."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators.comparisons import compared


def has_mask(backend: Backend, parts: tuple[Any, ...]) -> bool:
    for part in parts:
        if backend.is_traced(part) and backend.type_of(part).kind == "bool" and backend.type_of(part).shape:
            return True
        if isinstance(part, list) and any(map(backend.is_traced, part)):
            if all(type(item) is not list and backend.type_of(item).kind == "bool" for item in part):
                return True
    return False


def comparison_of(mask: object) -> tuple[object, ...]:
    return compared.get(mask) or (mask,)
