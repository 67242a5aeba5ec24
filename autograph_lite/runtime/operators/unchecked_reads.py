"""A variable that is read where conversion changes nothing, so that no check can be put on the read."""

from __future__ import annotations

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracer_backend


def same_on_all_paths(is_bound: object, name: str) -> None:
    if tracer_backend(is_bound):
        raise refusal(
            f"`{name}` is assigned here on some paths only, depending on a traced value, and an annotation, a type, "
            "a decorator or the body of a class reads it",
            f"Give `{name}` a value before this statement.",
        )
