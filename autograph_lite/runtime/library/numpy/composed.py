"""Functions in terms of the others, where the counterparts differ from NumPy or need a size that is not traced.

One that gives NotImplemented leaves the call to the counterpart.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.library import numbers
from autograph_lite.runtime.library.numpy.derived import call
from autograph_lite.runtime.library.numpy.operands import as_array, cast, counterpart
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized import padded
from autograph_lite.runtime.sized.padded import Padded, Selection, along
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.promotion import dtype_of_array, numpy


def _has_fixed_shapes(*arrays: Any) -> bool:
    shapes = (getattr(each, "shape", ()) for each in arrays)
    return not any(isinstance(each, Padded) for each in arrays) and all(type(n) is int for s in shapes for n in s)


def _need_fixed_shapes(name: str, *arrays: Any) -> None:
    if not _has_fixed_shapes(*arrays):
        raise refusal(f"`numpy.{name}` is given an array whose size is traced", "Use where() in place of a mask.")


def reshaped_by_columns(array: Any, shape: Any) -> Any:
    backwards = tuple(shape)[::-1] if isinstance(shape, (list, tuple)) else shape
    return call("transpose", call("reshape", call("transpose", array), backwards))


def within(positions: Any, size: Any, mode: str) -> Any:
    return call("remainder", positions, size) if mode == "wrap" else call("clip", positions, 0, size - 1)


def _take(backend: Backend, array: Any, positions: Any, axis: Any = None, mode: str = "raise") -> Any:
    """Indexing checks the positions."""
    if mode != "raise" or not (state.numpy or backend.dynamic_shapes):
        return NotImplemented
    if backend.dynamic_shapes:  # There a precondition does, and the counterpart would clip a negative one.
        return counterpart(backend, "numpy", "take")(array, positions, axis=axis, mode="wrap")
    array, axis = (call("ravel", array), 0) if axis is None else (array, range(array.ndim)[axis])
    positions = cast(backend, as_array(backend, positions), int)
    taken = items(array)[along(axis, positions)]
    return call("copy", taken) if taken.ndim and not positions.ndim else taken


def _along_axis(array: Any, positions: Any, axis: int) -> tuple[Any, ...]:
    if positions.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    index = list(numpy().indices(tuple(array.shape), sparse=True))
    index[axis] = positions
    return tuple(index)


def _take_along_axis(backend: Backend, array: Any, positions: Any, axis: Any = -1) -> Any:
    if not (state.numpy and _has_fixed_shapes(array, positions)) or backend.dynamic_shapes:
        return NotImplemented
    array = call("ravel", array) if axis is None else array
    return items(array)[_along_axis(array, positions, axis or 0)]


def _put_along_axis(backend: Backend, array: Any, positions: Any, values: Any, axis: Any) -> None:
    _need_fixed_shapes("put_along_axis", array, positions)
    if axis is None:
        call("put", array, positions, values)
    else:
        items(array)[_along_axis(array, positions, axis)] = values


def _putmask(backend: Backend, array: Any, mask: Any, values: Any) -> None:
    _need_fixed_shapes("putmask", array, mask, values)
    shape, flat = tuple(array.shape), call("ravel", cast(backend, values, dtype_of_array(array)))
    repeated = items(flat)[numpy().arange(math.prod(shape)).reshape(shape) % flat.shape[0]]
    items(array)[...] = call("where", call("reshape", mask, shape), repeated, array)


def _bincount(backend: Backend, values: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if (kind := dtype_of_array(values)).kind not in "biu":
        raise TypeError(f"Cannot cast array data from {kind!r} to dtype('int64') according to the rule 'safe'")
    values = cast(backend, values, int)
    checks.fail_if(
        backend, call("any", call("less", values, 0)), ValueError("'list' argument must have no negative elements")
    )
    size = minlength
    if not (type(minlength) is int and kind.kind != "b" and numpy().iinfo(kind).max < minlength):
        size = numbers.item(call("maximum", call("add", call("max", values, initial=-1), 1), minlength))
    data, axes = padded.parts(backend, call("zeros", size, int if weights is None else float))
    if isinstance(values, Padded) or isinstance(weights, Padded):
        pair, used = padded.aligned(backend, [values, values if weights is None else weights], [[0], [0]], [0])
        values, given = (padded.filled(backend, each, {0: used[0]}, 0) for each in pair)
        weights = used[0].in_use(backend, values.shape[0]) if weights is None else given
    counts = counterpart(backend, "numpy", "bincount")(
        values, length=data.shape[0], weights=weights if weights is None else cast(backend, weights, data.dtype)
    )
    return padded.made(backend, cast(backend, counts, data.dtype), axes)


def _unique(backend: Backend, array: Any, **keywords: Any) -> Any:
    names = ("return_index", "return_inverse", "return_counts")
    if not (any(map(keywords.get, names)) and keywords.keys() <= set(names)) or backend.dynamic_shapes:
        return NotImplemented
    if not (_has_fixed_shapes(array) and array.size):
        return NotImplemented
    unique = backend.numpy_counterpart("numpy", "unique")
    assert unique
    values, firsts, inverse, counts = unique(array, True, True, True, size=array.size)
    used = {0: Selection(mask=counts > 0)}
    firsts, inverse, counts = (cast(backend, each, int) for each in (firsts, inverse, counts))
    parts = padded.made(backend, firsts, used), inverse, padded.made(backend, counts, used)
    return padded.made(backend, values, used), *(
        part for part, name in zip(parts, names, strict=True) if keywords.get(name)
    )


def _unravel_index(backend: Backend, flat: Any, shape: Any, order: str = "C") -> Any:
    sizes = list(shape) if isinstance(shape, (list, tuple)) else [shape]
    flat, total = cast(backend, flat, int), functools.reduce(lambda a, b: binary(a, "*", b), sizes, 1)
    outside = call("any", call("logical_or", call("less", flat, 0), call("greater_equal", flat, total)))
    checks.fail_if(backend, outside, ValueError("index is out of bounds for an array of that size"))
    step, parts = -1 if order == "C" else 1, []
    for size in sizes[::step]:
        parts.append(call("remainder", flat, size))
        flat = call("floor_divide", flat, size)
    return tuple(parts[::step])


def _partition(name: str, backend: Backend, array: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Any:
    """NumPy leaves the order on each side open, so a sorted array will do."""
    result = call(name, array, axis)
    items(result)[along(range(result.ndim)[axis or 0], kth)]  # It must be in range.
    return result


def _select(backend: Backend, conditions: Any, choices: Any, default: Any = 0) -> Any:
    if len(conditions) != len(choices):
        raise ValueError("list of cases must be same length as list of conditions")
    for at in reversed(range(len(conditions))):
        default = call("where", items(conditions)[at], items(choices)[at], default)
    return default


def _lexsort(backend: Backend, keys: Any, axis: int = -1) -> Any:
    keys = as_array(backend, keys) if hasattr(keys, "dtype") else [as_array(backend, each) for each in keys]
    return cast(backend, counterpart(backend, "numpy", "lexsort")(keys, axis=axis), int)


def _insert(backend: Backend, array: Any, position: Any, values: Any, axis: Any = None) -> Any:
    array, position, values = (as_array(backend, each) for each in (array, position, values))
    _need_fixed_shapes("insert", array, position, values)
    size = math.prod(array.shape) if axis is None else array.shape[axis]
    if type(position) is not int and dtype_of_array(position).kind not in "iu":
        raise refusal("`numpy.insert` is given traced values, and positions that are not integers", "Give integers.")
    outside = call("any", call("logical_or", call("less", position, -size), call("greater", position, size)))
    checks.fail_if(backend, outside, IndexError(f"index is out of bounds for an axis with size {size}"))
    return counterpart(backend, "numpy", "insert")(array, position, cast(backend, values, dtype_of_array(array)), axis)


def _ix(backend: Backend, *vectors: Any) -> Any:
    vectors = tuple(call("flatnonzero", each) if dtype_of_array(each).kind == "b" else each for each in vectors)
    rank = len(vectors)
    return tuple(items(each)[(*[None] * at, slice(None), *[None] * (rank - at - 1))] for at, each in enumerate(vectors))


def _delete(backend: Backend, array: Any, which: Any, axis: Any = None) -> Any:
    if not (getattr(which, "ndim", 0) == 1 and dtype_of_array(which).kind == "b"):
        return NotImplemented
    array, axis = (call("ravel", array), 0) if axis is None else (array, range(array.ndim)[axis])
    return items(array)[along(axis, call("logical_not", which))]


def _multi_dot(backend: Backend, arrays: Any) -> Any:
    return functools.reduce(converted(numpy().dot), arrays)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "argpartition": functools.partial(_partition, "argsort"),
    "bincount": _bincount,
    "delete": _delete,
    "insert": _insert,
    "ix_": _ix,
    "lexsort": _lexsort,
    "multi_dot": _multi_dot,
    "partition": functools.partial(_partition, "sort"),
    "select": _select,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "unique": _unique,
    "unravel_index": _unravel_index,
}
CHANGES: dict[str, Callable[..., None]] = {"put_along_axis": _put_along_axis, "putmask": _putmask}
