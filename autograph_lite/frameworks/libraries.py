"""How a backend describes the state of a library that is built on its framework."""

from __future__ import annotations


class Library:
    module: str  # The description is used once this module has been imported.
