"""`jax.numpy` and `jax.scipy`, mended where they lack a derivative or differ from NumPy."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_next_float = jax.custom_jvp(jnp.nextafter)
_next_float.defjvps(lambda tangent, *_: tangent, None)


def _nextafter(x: Any, towards: Any) -> Any:
    return _next_float(*jnp.broadcast_arrays(x, towards))


def _modf(x: Any) -> Any:
    fraction, whole = jnp.modf(x)
    return jnp.where(jnp.isinf(x), 0, fraction), whole


_MENDED: dict[str, Callable[..., Any]] = {
    "modf": _modf,
    "nextafter": _nextafter,
    "spacing": lambda x: jnp.spacing(jax.lax.stop_gradient(x)),
}


def counterpart(module: str, name: str) -> Any:
    if module == "numpy.linalg" and name in ("cholesky", "eigh", "eigvalsh"):  # NumPy reads one triangle alone.
        return functools.partial(getattr(jnp.linalg, name), symmetrize_input=False)
    return _MENDED.get(name) or getattr(importlib.import_module(f"jax.{module}"), name, None)
