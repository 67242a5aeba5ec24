"""A call into a library whose state a backend describes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracing
from autograph_lite.frameworks.libraries import Convert
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.operators.special_methods import unguarded
from autograph_lite.runtime.values import libraries


def adapted(function: Any, form: Callable[..., Any], convert: Convert) -> Callable[..., Any]:
    """`form` is what would otherwise be called in place of `function`."""
    if not (library := libraries.defining(function)) or not tracing():
        return form

    def call(*arguments: Any, **keywords: Any) -> Any:
        # A traced value may have chosen the layer, which is then a copy.
        given = Heap([((function, arguments, keywords), "")], ()).described if state.merged else []
        with library.converting(function, convert):
            result = form(*arguments, **keywords)
        if state.merged:
            merged_containers.verify_call([value for _, value in given])
        return result

    call.unguarded = unguarded(form)  # type: ignore[attr-defined]
    return call
