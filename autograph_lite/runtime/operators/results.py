"""What a converted function returns."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import active_backends
from autograph_lite.frameworks.pruning import Pruning
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import escapes
from autograph_lite.runtime.operators import exceptions
from autograph_lite.runtime.values.trees import mapped


def returned(value: object) -> Any:
    value = escapes.returned(value)
    if state.activations:
        for backend in active_backends():
            if isinstance(backend, Pruning):
                value = backend.returning(sys._getframe(1), value, mapped)
    return value


def scoped(body: Callable[[], Any]) -> Any:
    """The body of a lambda."""
    run: Callable[..., Any] = exceptions.scoped
    for backend in active_backends():
        if isinstance(backend, Pruning) and backend.tracing():
            run = backend.keeping_effects(run, mapped)
    return run(body)
