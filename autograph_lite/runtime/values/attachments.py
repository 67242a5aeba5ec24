"""What a library has attached to an array, such as Keras's mask. It goes with the array through a branch or a loop."""

from __future__ import annotations

from typing import Any

from autograph_lite.errors import Location
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.libraries import Library
from autograph_lite.runtime.values import libraries
from autograph_lite.runtime.values.unusable import Invalidated


class Attachment:
    def __init__(self, library: Library, value: object) -> None:
        self.library, self.value = library, value

    def __eq__(self, other: object) -> bool:
        is_lost = type(self.value) is Invalidated
        return type(other) is Attachment and (
            self.value is other.value or (is_lost and type(other.value) is Invalidated)
        )

    def __hash__(self) -> int:
        return hash(self.library)


def of(array: Any) -> Attachment | None:
    for library in libraries.imported():
        if library.attaches and array_backend(array) and (value := library.attachment(array)) is not None:
            return Attachment(library, value)
    return None


def joined(a: Attachment | None, b: Attachment | None, label: str, location: Location | None) -> Attachment | None:
    """Where the two differ, the result refuses to be used."""
    either = a or b
    if either is None or a == b:
        return either
    what = either.library.attaches
    cause = f"The {what} of `{label}` depends on a traced value, since {location}"
    return Attachment(either.library, Invalidated(cause, f"Keep the {what} in a variable, and pass it as an argument."))
