"""`lax.cond`, and the choice of an arm by the platform that the graph is compiled for."""

from __future__ import annotations

import weakref
from typing import Any

import jax
from jax import lax

from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.jax import dependence

_PLATFORMS = {"cpu": ("cpu",), "gpu": ("cuda", "rocm"), "tpu": ("tpu",)}
_device_tests: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()


def is_compiled_for(device: str) -> Any:
    """A predicate of which `cond` compiles only the arm that is taken. The other may not exist for the platform."""
    predicate = _by_platform(device, lambda: True, lambda: False)
    if isinstance(predicate, jax.core.Tracer):
        _device_tests[id(predicate), device] = predicate
    return predicate


def is_device_test(predicate: Any) -> bool:
    return any((id(predicate), device) in _device_tests for device in _PLATFORMS)


def _by_platform(device: str, there: Any, elsewhere: Any) -> Any:
    return lax.platform_dependent(default=elsewhere, **dict.fromkeys(_PLATFORMS[device], there))


def cond(predicate: Any, if_true: Graph, if_false: Graph) -> list[Any]:
    for device in _PLATFORMS:
        if (id(predicate), device) in _device_tests:
            return list(_by_platform(device, lambda: if_true([]), lambda: if_false([])))
    return dependence.with_marked_operands(lambda: lax.cond(predicate, lambda: if_true([]), lambda: if_false([])))
