"""The rules that are written in terms of indexing and of those in `functions.py`."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized import indexing, making, padded
from autograph_lite.runtime.sized.functions import RULES, Function, elementwise, rule
from autograph_lite.runtime.sized.padded import Padded, along
from autograph_lite.runtime.staging import checks


def _apply(backend: Backend, name: str, *arguments: Any) -> Any:
    """The framework's function, whether or not a size is traced."""
    function = functools.partial(backend.apply, name)
    given = [part for each in arguments for part in (each if type(each) is list else [each])]
    is_padded = any(isinstance(each, Padded) for each in given)
    return RULES[name](backend, name, function, *arguments) if is_padded else function(*arguments)


def _array(backend: Backend, value: Any) -> Any:
    return value if isinstance(value, Padded) else backend.apply("asarray", padded.parts(backend, value)[0])


def _with_axis(backend: Backend, value: Any, axis: int | None) -> tuple[Any, int]:
    array = _array(backend, value)
    return (array.reshape(-1), 0) if axis is None else (array, axis % array.ndim)


def _positions(backend: Backend, count: Any, axis: int = 0, rank: int = 1) -> Any:
    found = making.positions(backend, count)
    return found[tuple(slice(None) if at == axis else None for at in range(rank))] if rank > 1 else found


@rule("take")
def _take(backend: Backend, name: str, function: Function, array: Any, indices: Any, axis: Any = None) -> Any:
    array, axis = _with_axis(backend, array, axis)
    return indexing.read(backend, array, along(axis, indices)).copy()


@rule("take_along_axis")
def _take_along(backend: Backend, name: str, function: Function, array: Any, indices: Any, axis: Any = -1) -> Any:
    array, axis = _with_axis(backend, array, axis)
    if any(type(size) is int and size == 1 for size in indices.shape[:axis] + indices.shape[axis + 1 :]):
        return NotImplemented
    sizes = enumerate(indices.shape)
    index = tuple(indices if at == axis else _positions(backend, size, at, array.ndim) for at, size in sizes)
    return indexing.read(backend, array, index)


@rule("roll")
def _roll(backend: Backend, name: str, function: Function, array: Any, shift: Any, axis: Any = None) -> Any:
    if (axis is None and array.ndim > 1) or type(shift) is tuple or type(axis) is tuple:
        return NotImplemented
    count = array.shape[axis or 0]
    sources = binary(binary(_positions(backend, count), "-", shift), "%", backend.apply("maximum", count, 1))
    return _take(backend, name, function, array, sources, axis or 0)


@rule("repeat tile")
def _repeat(backend: Backend, name: str, function: Function, array: Any, times: Any, axis: Any = None) -> Any:
    if type(times) is not int or times < 1 or (name == "tile" and array.ndim > 1):
        return NotImplemented
    array, axis = _with_axis(backend, array, axis)
    count = array.shape[axis]
    places = _positions(backend, binary(count, "*", times))
    sources = (
        binary(places, "//", times) if name == "repeat" else binary(places, "%", backend.apply("maximum", count, 1))
    )
    return _take(backend, name, function, array, sources, axis)


def _check_position(backend: Backend, position: Any, count: Any, last: Any) -> Any:
    """The position, counted from the start."""
    checks.fail_if(backend, (position < -count) | (position > last), IndexError("index is out of bounds"))
    return backend.apply("where", position < 0, position + count, position)


@rule("delete")
def _delete(backend: Backend, name: str, function: Function, array: Any, position: Any, axis: Any = None) -> Any:
    array, axis = _with_axis(backend, array, axis)
    if type(position) in (slice, list, tuple) or padded.rank_of(position):
        return NotImplemented
    count = array.shape[axis]
    position = _check_position(backend, position, count, count - 1)
    places = _positions(backend, binary(count, "-", 1))
    return _take(backend, name, function, array, binary(places, "+", compare(places, ">=", position)), axis)


@rule("insert")
def _insert(backend: Backend, name: str, function: Function, array: Any, position: Any, value: Any) -> Any:
    if any(type(each) in (slice, list, tuple) or padded.rank_of(each) for each in (position, value)):
        return NotImplemented
    array = array.reshape(-1)
    count = array.shape[0]
    position = _check_position(backend, position, count, count)
    longer = _apply(backend, "append", array, _array(backend, value).astype(array.dtype))
    places = _positions(backend, longer.shape[0])
    sources = binary(places, "-", compare(places, ">", position).astype(places.dtype))
    return longer[_apply(backend, "where", compare(places, "==", position), count, sources)]


@rule("atleast_1d")
def _atleast_1d(backend: Backend, name: str, function: Function, array: Any) -> Any:
    return array


@rule("squeeze")
def _squeeze(backend: Backend, name: str, function: Function, array: Any, axis: Any) -> Any:
    is_fixed = type(axis) is int and type(size := array.shape[axis]) is int and size == 1
    return array[along(axis % array.ndim, 0)] if is_fixed else NotImplemented


@rule("column_stack")
def _column_stack(backend: Backend, name: str, function: Function, arrays: Any) -> Any:
    arrays = [_array(backend, each) for each in arrays]
    return _apply(backend, "hstack", [each[:, None] if each.ndim == 1 else each for each in arrays])


@rule("tolist")
def _tolist(backend: Backend, name: str, function: Function, array: Any) -> Any:
    return converted(list)(array) if array.ndim == 1 else NotImplemented


@rule("ptp")
def _ptp(backend: Backend, name: str, function: Function, array: Any, axis: Any = None) -> Any:
    return binary(array.max(axis), "-", array.min(axis))


@rule("average")
def _average(backend: Backend, name: str, function: Function, array: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return array.mean(axis)
    array, weights = _array(backend, array), _array(backend, weights)
    if weights.ndim == 1 and type(axis) is int:
        weights = weights[tuple(slice(None) if at == axis % array.ndim else None for at in range(array.ndim))]
    if weights.ndim != array.ndim:
        return NotImplemented
    return binary(binary(array, "*", weights).sum(axis), "/", weights.sum(axis))


@rule("trapezoid")
def _trapezoid(backend: Backend, name: str, function: Function, y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    if y.ndim > 1 or padded.rank_of(x) > 1:
        return NotImplemented
    widths = dx if x is None else _apply(backend, "diff", _array(backend, x))
    return binary(binary(y[1:], "+", y[:-1]), "*", widths).sum() / 2


@rule("isin")
def _isin(backend: Backend, name: str, function: Function, items: Any, wanted: Any) -> Any:
    return compare(_array(backend, items)[..., None], "==", _array(backend, wanted).reshape(-1)).any(-1)


@rule("allclose")
def _allclose(
    backend: Backend, name: str, function: Function, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8
) -> Any:
    return _apply(backend, "isclose", a, b, rtol, atol).all()


@rule("array_equal")
def _array_equal(backend: Backend, name: str, function: Function, a: Any, b: Any) -> Any:
    a, b = _array(backend, a), _array(backend, b)
    if a.ndim != b.ndim:
        return False
    common = tuple(slice(capacities.smaller(backend, *sizes)) for sizes in zip(a.shape, b.shape, strict=True))
    are_equal = compare(indexing.read(backend, a, common), "==", indexing.read(backend, b, common)).all()
    return functools.reduce(operator.and_, map(operator.eq, a.shape, b.shape), are_equal)


@rule("diag trace tril triu")
def _of_diagonal(backend: Backend, name: str, function: Function, array: Any, k: Any = 0) -> Any:
    if name.startswith("tri") and array.ndim == 2:
        data, axes = _in_first_places(backend, array)
        return padded.made(backend, function(data, k), axes)
    if k or array.ndim > 2:
        return NotImplemented
    if array.ndim == 1:
        data, axes = _in_first_places(backend, array)
        return padded.made(backend, function(data), {0: axes[0], 1: axes[0]})
    places = _positions(backend, capacities.smaller(backend, *array.shape))
    return array[places, places].sum() if name == "trace" else array[places, places]


def _in_first_places(backend: Backend, array: Any) -> tuple[Any, dict[int, padded.Selection]]:
    data, axes = padded.parts(backend, array)
    for axis in axes:
        data = padded.compacted(backend, data, axes, axis)
    return data, axes


@rule("cov")
def _covariance(backend: Backend, name: str, function: Function, array: Any, *, rowvar: bool = True) -> Any:
    rows = array[None] if array.ndim == 1 else array if rowvar else array.T
    if type(rows.shape[0]) is not int:
        return NotImplemented
    centred = binary(rows, "-", rows.mean(1, keepdims=True))
    return (binary(centred, "@", centred.T) / backend.apply("maximum", rows.shape[1] - 1, 0)).squeeze()


@rule("interp")
def _interpolate(backend: Backend, name: str, function: Function, at: Any, knots: Any, values: Any) -> Any:
    """Past the last knot the padding repeats it, which is what the function gives there."""
    (knots, values), found = padded.aligned(backend, [knots, values], [[0], [0]], [0])
    if found:
        checks.fail_if(backend, (count := found[0].length(backend)) == 0, ValueError("array of sample points is empty"))
        ranks = backend.apply("minimum", backend.apply("arange", len(knots)), count - 1)
        places = found[0].places(backend, len(knots))[ranks]
        knots, values = knots[places], values[places]

    def interpolated(data: Any) -> Any:
        return function(data, knots, values)

    return elementwise(backend, interpolated, [at], {}, False) if isinstance(at, Padded) else interpolated(at)


@rule("solve inv det cholesky")
def _of_square(backend: Backend, name: str, function: Function, matrix: Any, *right: Any) -> Any:
    """The identity in the padding leaves the rest of the problem as it is."""
    if (
        padded.rank_of(matrix) != 2
        or len(right) != (name == "solve")
        or any(padded.rank_of(each) > 2 for each in right)
    ):
        return NotImplemented
    labels = [[0, 0], *([0, 1][: padded.rank_of(each)] for each in right)]
    (matrix, *sides), found = padded.aligned(backend, [matrix, *right], labels, [0])
    square = dict.fromkeys((0, 1), found[0]) if 0 in found else {}
    if square:
        identity = backend.apply("eye", len(matrix)).astype(matrix.dtype)
        matrix = backend.apply("where", padded.in_use(backend, matrix.shape, square), matrix, identity)
    result = function(matrix, *(padded.filled(backend, each, found, 0) for each in sides))  # type: ignore[arg-type]
    return padded.made(backend, result, {"det": {}, "solve": found}.get(name, square))  # type: ignore[arg-type]


@rule("histogram")
def _histogram(backend: Backend, name: str, function: Function, array: Any, bins: Any = 10, range: Any = None) -> Any:
    if not isinstance(array, Padded) or isinstance(bins, Padded):
        return NotImplemented
    data, axes = padded.parts(backend, array)
    used = backend.apply("broadcast_to", padded.in_use(backend, data.shape, axes), data.shape)
    # Any item in use will do for the padding, since it then moves neither end of the range.
    some = backend.apply("where", used.any(), data.reshape(math.prod(data.shape))[used.argmax()], 0)
    if range is None and type(bins) is int:
        ends = backend.apply("where", used, data, some)
        range = ends.min(), backend.apply("where", used.any(), ends.max(), 1)
    counts, edges = function(backend.apply("where", used, data, some), bins, range, used.astype(int))
    return counts, edges
