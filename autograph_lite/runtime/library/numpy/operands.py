"""The arguments of a NumPy call, as the framework's counterpart takes them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import AutoGraphError
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.library.numpy import derived
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized import padded
from autograph_lite.runtime.sized.padded import Padded
from autograph_lite.runtime.staging import diagnosis
from autograph_lite.runtime.values import aliases, promotion
from autograph_lite.runtime.values.promotion import numpy
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import traced_leaves


def backend_among(values: Any) -> Backend | None:
    """That of the first traced value, also in lists and tuples."""
    for value in values:
        if type(value) is list or type(value) is tuple:
            backend = backend_among(value)
        else:
            backend = value.staged_backend if is_stand_in(value) else tracer_backend(value)
        if backend:
            return backend
    return None


def counterpart(backend: Backend, module: str, name: str) -> Callable[..., Any]:
    """The framework's function, called as converted code would call it, so that views and traced sizes are kept."""
    if (function := backend.numpy_counterpart(module, name) or derived.FUNCTIONS.get((module, name))) is None:
        raise refusal(f"`{module}.{name}` has no counterpart in {backend.name}", "Use the framework's own functions.")

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return converted(function)(*arguments, **keywords)
        except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError) as error:
            is_ours = type(error) is ValueError and not diagnosis.may_come_from_tracing(error)
            if is_ours or isinstance(error, AutoGraphError):
                raise
            problem = error
        _raise_as_numpy(getattr(sys.modules[module], name), arguments, keywords)
        cause = f"The counterpart of `{module}.{name}` in {backend.name} does not take these arguments ({problem})"
        raise refusal(cause, "Use the framework's own functions.") from problem

    return call


def _raise_as_numpy(function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> None:
    """Where shapes do not fit, the program's error is NumPy's own."""

    def example(value: Any) -> Any:
        if type(value) is list or type(value) is tuple:
            return type(value)(map(example, value))
        return numpy().ones(tuple(value.shape), promotion.dtype_of_array(value)) if array_backend(value) else value

    with contextlib.suppress(TypeError, numpy().linalg.LinAlgError, AutoGraphError), numpy().errstate(all="ignore"):
        if all(type(size) is int for each in traced_leaves(arguments) for size in getattr(each, "shape", [None])):
            if not any(map(is_stand_in, arguments)) and all(map(aliases.has_axes, traced_leaves(arguments))):
                function(*example(arguments), **keywords)


def refuse_integers(name: str, values: Sequence[Any]) -> None:
    """The frameworks compute these in floats."""
    if name in ("convolve", "correlate", "reciprocal") and promotion.dtype_of_array(values[0]).kind in "biu":
        raise refusal(f"`numpy.{name}` has a counterpart only for floats", "Convert its arguments to floats.")


def as_array(backend: Backend, value: Any) -> Any:
    """What NumPy would take a list, or anything else that is no array, for. A number stays as it is."""
    if isinstance(value, Padded) or array_backend(value) or value is None or type(value) in (bool, int, float, complex):
        return value
    if type(value) in (list, tuple) and backend_among(value := symbolic.traced(value)):
        parts = [as_array(backend, part) for part in value]
        common = numpy().result_type(*map(promotion.dtype_of, parts))
        return counterpart(backend, "numpy", "stack")([cast(backend, part, common) for part in parts])
    if is_stand_in(value):
        if backend.dynamic_shapes:
            raise value.staged_refusal("is handed to NumPy")
        array = converted(backend.numpy_counterpart("numpy", "asarray"))(value)
        return cast(backend, array, promotion.dtype_of_array(array))
    return numpy().asarray(promotion.without_subclass(value))


def cast(backend: Backend, value: Any, dtype: Any) -> Any:
    if isinstance(value, Padded):
        return (
            value
            if value.dtype == dtype
            else padded.made(backend, cast(backend, value.staged_data, dtype), value.staged_axes)
        )
    return promotion.as_dtype(backend, value, dtype)


def promoted(backend: Backend, arrays: Sequence[Any], rule: str) -> list[Any]:
    """By one of the rules of `table.Entry`."""
    np, given = (
        numpy(),
        [each for each in arrays if hasattr(each, "dtype") or type(each) in (bool, int, float, complex)],
    )
    if rule == "keep" or not given:
        return list(arrays)
    # Only a number that is passed as such gives way to an array's dtype.
    to = np.result_type(*(kind() if isinstance(kind := promotion.dtype_of(each), type) else kind for each in given))
    if rule == "wide" and to.kind in "biu":
        to = np.dtype(np.uint64 if to.kind == "u" else np.int64)
    elif rule == "long":
        to = np.result_type(to, np.int64)
    elif rule == "double" or (rule == "float" and to.kind in "biu"):
        to = np.result_type(to, np.float64)
    return [cast(backend, each, to) if any(each is other for other in given) else each for each in arrays]


def store(backend: Backend, out: Any, value: Any, name: str) -> Any:
    """Write a result into the array `out`, and return that."""
    target = items(out)
    if isinstance(value, Padded):
        promotion.check_cast(value, promotion.dtype_of_array(out), name)
    is_exact = isinstance(value, Padded) or not hasattr(value, "dtype")
    target[...] = value if is_exact else promotion.for_store(backend, value, promotion.dtype_of_array(out), name)
    return getattr(target, "array", out)
