"""``owner.name += v`` and ``owner[i] += v``, where a traced value chooses the object or the item.

Merging the candidates first would give a copy, and an update in place would miss the original. So it is made in one
arm for each candidate.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import hooks, merged_containers
from autograph_lite.runtime.operators.branches import if_stmt
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.values.trees import backend_within

_MOST_CANDIDATES = 64
Update = Callable[[Any], Any]  # The new value, from the old one.


def by_candidates(container: Any, index: Any) -> Callable[[Update], None] | None:
    """How to update an item of a list that may hold mutable arrays. None if nothing chooses it."""
    if type(container) is not list or not (backend := backend_within(container)) or backend.immutable_arrays:
        return None
    owners = merged_containers.originals(container) if state.merged else None
    size = len(container) if tracer_backend(index) else 1
    if (owners is None and size == 1) or (len(owners) if owners else 1) * size > _MOST_CANDIDATES:
        return None

    def store(owner: list[Any], position: Any, update: Update) -> None:
        hooks.before_store(owner, position)
        owner[position] = update(owner[position])
        merged_containers.verify(owner)

    def each_item(owner: list[Any], update: Update) -> None:
        if not tracer_backend(index):
            return store(owner, index, update)
        for position in range(size):
            is_it = compare(index, "==", position) | compare(index, "==", position - size)
            if_stmt(is_it, lambda position=position: store(owner, position, update), None)  # type: ignore[misc]
        return None

    def run(update: Update) -> None:
        for is_it, owner in owners or [(True, container)]:
            if_stmt(is_it, lambda owner=owner: each_item(owner, update), None)  # type: ignore[misc]

    return run
