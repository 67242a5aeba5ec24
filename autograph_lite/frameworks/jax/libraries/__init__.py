"""The libraries that are built on JAX. Their descriptions import none of them, and rely on their private names."""

from __future__ import annotations

import jax

from autograph_lite.frameworks.jax.libraries.equinox import Equinox
from autograph_lite.frameworks.jax.libraries.linen import Linen
from autograph_lite.frameworks.jax.libraries.nnx import Nnx
from autograph_lite.frameworks.libraries.keras import Keras

LIBRARIES = Keras("jax", lambda value: isinstance(value, jax.Array), has_variables=False), Nnx(), Linen(), Equinox()
