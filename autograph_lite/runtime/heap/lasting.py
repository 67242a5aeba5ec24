"""The attributes of a model that last from call to call in Python, and that an exported graph would forget."""

from __future__ import annotations

from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.errors import Location
from autograph_lite.frameworks.active import active_backends
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.values.unusable import UNBOUND


class Attribute(NamedTuple):
    own: dict[str, Any]  # Its owner's attributes.
    first: Any
    is_reset: bool  # Whether every call sets it before it reads it.
    is_read: bool = False
    set_at: Location | None = None  # Where it is set under a traced condition.


def _entry(owner: object, name: str, is_reset: bool) -> tuple[Any, Attribute] | None:
    if not any(not each.immutable_arrays and each.holds_state(owner) for each in active_backends()):
        return None
    key = id(own := vars(owner)), name
    return key, state.attributes.get(key) or Attribute(own, own.get(name, UNBOUND), is_reset)


def note_read(owner: object, name: str) -> None:
    if (found := _entry(owner, name, False)) and not found[1].is_read:
        state.attributes[found[0]] = found[1]._replace(is_read=True)


def note_store(owner: object, name: str) -> None:
    is_traced = any(region.choice for region in state.regions) or len(state.loops) > len(state.axes)
    if found := _entry(owner, name, staged_region() is None):
        state.attributes[found[0]] = found[1]._replace(set_at=user_location()) if is_traced else found[1]


def refuse_forgotten() -> None:
    """Called when the outermost converted function returns."""
    for (_, name), each in state.attributes.items():
        if each.set_at and each.is_read and not each.is_reset and each.own.get(name, UNBOUND) is not each.first:
            raise refusal(
                f"The attribute `{name}` is set under a traced condition, and the next call would read it, but an "
                "exported program keeps only buffers",
                "Make it a tensor with register_buffer(), or set it at the start of each call.",
                each.set_at,
            )
