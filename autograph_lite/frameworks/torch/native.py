"""What Dynamo traces in place of the runtime: the operators of a native body, each with nothing left to do."""

from __future__ import annotations

import contextlib
from typing import Any

__all__ = [
    "attributes",
    "catching",
    "entering",
    "iterable",
    "plain_callee",
    "plain_items",
    "refusals",
    "suppressing",
    "tracing",
    "unless_refusal",
    "watched",
]


def _itself(value: Any) -> Any:
    return value


def _nothing(*arguments: Any) -> None:
    return None


attributes = iterable = plain_callee = plain_items = unless_refusal = watched = _itself
catching = _nothing


def suppressing() -> Any:
    return contextlib.nullcontext(contextlib.nullcontext())


def tracing() -> bool:
    return False


def refusals(*arguments: Any) -> tuple[()]:
    return ()


def entering(marker: Any, manager: Any) -> Any:
    return manager
