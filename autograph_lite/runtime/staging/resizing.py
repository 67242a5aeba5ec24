"""The error for a container whose size depends on a traced value."""

from __future__ import annotations

from autograph_lite.errors import StagingError
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.holders import Contents, Holder, spell
from autograph_lite.runtime.values.mismatches import Sides, structure_change


def resized(holder: Holder, then: Contents, now: Contents, when: Sides) -> StagingError:
    """The error for a container whose keys differ."""
    name, line = spell(holder.route), state.blame.get(id(holder.owner))
    if isinstance(then.keys, range):
        cause = f"`{name}` has {len(then.keys)} items {when[0]} and {len(now.keys)} {when[1]}"
        remedy = "A graph's containers have a fixed size: write into an array of the largest size, and keep a count."
    else:
        cause = f"`{name}` has the keys {list(then.keys)} {when[0]} and {list(now.keys)} {when[1]}"
        remedy = "Give every key a value beforehand."
    return structure_change(cause, remedy, line)
