"""Which unconverted functions may be called once, while tracing, in place of once for each iteration."""

from __future__ import annotations

import collections
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from autograph_lite.conversion.marks import IMMUTABLE_TYPE
from autograph_lite.frameworks.active import active_backends, array_backend
from autograph_lite.runtime.heap import hooks
from autograph_lite.runtime.values import libraries
from autograph_lite.runtime.values.aliases import is_numpy

_PACKAGES = frozenset(
    """
    _bisect _functools _heapq _operator autograph_lite builtins chex cmath collections copy dataclasses einops equinox
    functools heapq itertools jaxlib math numpy operator optax statistics types typing
    """.split()
)
_WITH_EFFECTS = frozenset(
    """
    Variable __import__ breakpoint dump eval exec exit fromfile genfromtxt id input load loadtxt open quit save savetxt
    savez savez_compressed set_printoptions seterr tofile
    """.split()
)
_NUMERICAL = ("cmath", "math", "numpy", "statistics")
_VALUES = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, range, collections.deque, BaseException)


def is_pure(function: Any) -> bool:
    """Whether all that it does is to compute, to emit, or to change what a snapshot sees."""
    kind = type(function)
    if libraries.defining(function):
        return True
    if kind in (BuiltinFunctionType, MethodType, MethodWrapperType):
        if (owner := function.__self__) is not None and type(owner) is not ModuleType:
            return _is_pure_method(owner, function)
    if issubclass(kind, type):
        makers = [function.__new__, function.__init__]
        is_inert = not function.__flags__ & IMMUTABLE_TYPE and FunctionType not in map(type, makers)
        return is_inert or hooks.is_record_class(function) or _is_of_pure(function.__module__, function.__name__)
    if kind is FunctionType:  # A wrapper, such as `grad` makes, takes the name and the module of the user's function.
        code = function.__code__
        return code.co_filename == "<string>" or _is_of_pure(function.__globals__.get("__name__"), code.co_name)
    if kind is BuiltinFunctionType:
        return _is_of_pure(function.__module__, function.__name__)
    return _is_of_pure(kind.__module__, "") and not hasattr(function, "func") and not hasattr(function, "cache_info")


def is_numerical(function: Any) -> bool:
    """Whether this pure function computes with numbers, and leaves its arguments as they are."""
    if function is sorted or type(function).__module__ == "numpy":  # NumPy's functions are of its own classes.
        return True
    if type(function) is type:
        return function.__module__ == "numpy" and issubclass(function, sys.modules["numpy"].number)
    return type(function) in (FunctionType, BuiltinFunctionType) and function.__module__ in _NUMERICAL


def _is_pure_method(owner: object, method: Any) -> bool:
    name, module = getattr(method, "__name__", ""), (owner if isinstance(owner, type) else type(owner)).__module__
    if array_backend(owner) or is_numpy(owner) or (isinstance(owner, _VALUES) and type(method) is not MethodType):
        return name not in _WITH_EFFECTS
    return _is_of_pure(module, name)


def _is_of_pure(module: object, name: str) -> bool:
    package, *parts = str(module).split(".")
    is_framework = any(package == backend.framework for backend in active_backends())
    # JAX's random functions take their state as an argument. A TensorFlow one seeds each of its operations apart.
    is_random = package != "jax" and any("random" in part and "stateless" not in part for part in parts)
    return (is_framework or package in _PACKAGES) and name not in _WITH_EFFECTS and not is_random
