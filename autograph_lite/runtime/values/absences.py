"""An attribute that only some paths set is in its owner's `__dict__` on all of them."""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.unusable import UNBOUND


def without_absent(attributes: Any) -> Any:
    """`attributes`, unless one of them may not be there."""
    for name, value in attributes.items():
        if is_stand_in(value) and any(each is UNBOUND for each in getattr(value, "staged_alternatives", {}).values()):
            raise refusal(
                f"All the attributes of an object are asked for, but only some paths set `{name}`",
                "Set it on every path, as to None.",
            )
    return attributes
