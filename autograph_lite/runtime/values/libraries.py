"""The backends' descriptions of the libraries that the program has imported."""

from __future__ import annotations

from autograph_lite.frameworks.active import active_backends, is_imported
from autograph_lite.frameworks.libraries import Library


def imported() -> list[Library]:
    described = (each for backend in active_backends() for each in backend.libraries)
    return [each for each in described if is_imported(each.module) and each.applies()]


def library_of(kind: type) -> Library | None:
    """The library that defines this class, or a base of it."""
    for library in imported():
        if any(f"{base.__module__}.".startswith(library.packages) for base in kind.__mro__):
            return library
    return None


def defining(function: object) -> Library | None:
    return next((library for library in imported() if library.defines(function)), None)
