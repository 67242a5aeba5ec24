"""Repeating a change to one container in another, on the paths where the two are one object."""

from __future__ import annotations

import collections
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.heap import holders, hooks, merged_containers
from autograph_lite.runtime.heap.classification import slots_of
from autograph_lite.runtime.staging import resizing
from autograph_lite.runtime.staging.branch import stage_if
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values.stand_ins import is_stand_in


def _holders(container: Any) -> list[holders.Holder]:
    if isinstance(container, (list, collections.deque, dict)):
        return [(holders.Entries if isinstance(container, dict) else holders.Items)(container, "")]
    found: list[holders.Holder] = [holders.Slots(container, "", slots_of(type(container)))]
    return found + ([holders.Attributes(vars(container), "", container)] if hasattr(container, "__dict__") else [])


def mirror(changed: Any, before: list[object], other: Any, are_same: Any, label: str) -> None:
    """`before` has all that `changed` held."""
    backend, old = tracer_backend(are_same), list(before)
    hooks.before_store(other)
    merged_containers.note_rearranged(other)

    def overwrite() -> None:
        source, target = changed, resizing.current(other)
        if is_stand_in(source) != is_stand_in(target):
            ours = source if is_stand_in(source) else target
            source = source if ours is source else resizing.stand_in_for(ours.staged_backend, source)
            target = target if ours is target else resizing.widen(ours.staged_backend, target)
        if type(source) is not type(target):
            raise merged_containers.changed_alias(changed, label)
        for theirs, ours in zip(_holders(source), _holders(target), strict=True):
            ours.restore(theirs.read())
        merged_containers.accept()

    pairs = list(zip(_holders(changed), _holders(other), strict=False))
    is_alike = type(changed) is type(other) and all(a.read().keys == b.read().keys for a, b in pairs)
    now = merged_containers.contents_of(changed)
    if backend is None:
        overwrite()
    elif is_alike and len(now) == len(old):
        new = {id(value) for value, was in zip(now, old, strict=True) if value is not was}
        for theirs, ours in pairs:
            for key, value in zip(*theirs.read(), strict=True):
                if id(value) in new:
                    ours.put(key, select(backend, are_same, value, ours.get(key), label))
    else:
        stage_if(backend, are_same, overwrite, None)


merged_containers.MIRROR.append(mirror)
