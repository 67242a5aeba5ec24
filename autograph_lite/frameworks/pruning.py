"""The interface of a backend whose framework may run only the operations that a result depends on."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

# A value, with those of its parts replaced that pass a test.
Mapping = Callable[[Any, Callable[[Any], bool], Callable[[Any], Any]], Any]


class Pruning:
    """A second base class of such a backend. It makes a function's results depend on the function's effects."""

    def returning(self, frame: FrameType, value: Any, mapped: Mapping) -> Any:
        """What the converted function in `frame` returns in place of `value`. `Backend.staging` is open around it."""
        raise NotImplementedError

    def keeping_effects(self, function: Callable[..., Any], mapped: Mapping) -> Callable[..., Any]:
        """A stand-in for a function that has no `return` statement, as a lambda has none."""
        raise NotImplementedError
