"""The state of the libraries that are built on JAX."""

from __future__ import annotations

from autograph_lite.frameworks.libraries import Library

LIBRARIES: tuple[Library, ...] = ()
