"""Tracing a computation of the runtime's own once, however often the loops around it are traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import current_region, state
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.staging.blocks import Block, trace_block


def traced_once(
    backend: Backend, key: object, compute: Callable[[list[Any]], list[Any]], arrays: list[Any]
) -> list[Any] | None:
    """``compute(arrays)``, which reads nothing else that equal keys do not share. None if it may fail a check."""
    path = current_region(backend).path()
    inputs = [backend.cast(path, backend.type_of(path)), *arrays]
    types = list(map(backend.type_of, inputs))
    key = key, types, bool(state.loops)  # A backend may emit an outermost loop in another way.
    known: list[tuple[object, Block]] = state.codes.setdefault(traced_once, [])
    block = next((block for other, block in known if other == key), None)
    if block is None:
        block = trace_block(
            backend,
            Snapshot([]),
            lambda given: compute(given[1:]),
            types,
            lambda given: (given[0], True),
            implies_path=True,
        )
        known.append((key, block))
    if block.failure.is_possible:
        return None
    results = block.graph(inputs)
    return [block.resolve(value, results) for value in block.value]
