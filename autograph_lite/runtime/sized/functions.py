"""The framework's functions that respect a traced size. A rule gives NotImplemented where it cannot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.sized import indexing, padded
from autograph_lite.runtime.sized.padded import Padded, Selection, along
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import dtypes

Function = Callable[..., Any]
RULES: dict[str, Function] = {}
# Their slope is the same everywhere, so padding cannot spoil it.
_LINEAR = "add array asarray astype copy full_like negative ones_like positive subtract where zeros_like"
_ELEMENTWISE = """
    abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_not bitwise_or bitwise_xor
    cbrt ceil clip conj copysign cos cosh deg2rad degrees digamma divide elu equal erf erfc exp exp2 expit expm1 fabs
    floor floor_divide fmax fmin fmod gammaln gelu greater greater_equal hypot imag invert isclose isfinite isinf isnan
    leaky_relu less less_equal log log10 log1p log2 log_sigmoid logaddexp logical_and logical_not logical_or logical_xor
    logit maximum minimum mod multiply nan_to_num not_equal pow power rad2deg radians real reciprocal relu remainder
    rint round rsqrt selu sigmoid sign silu sin sinc sinh softplus sqrt square stop_gradient tan tanh true_divide trunc
    xlogy
"""


def rule(names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _is_operand(value: object) -> bool:
    return isinstance(value, Padded) or (hasattr(value, "ndim") and not isinstance(value, type))


def elementwise(
    backend: Backend,
    function: Function,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    is_linear: bool,
    may_fail: bool = False,
) -> Any:
    """With `may_fail` the function checks its values, and must find nothing wrong with the padding."""
    values = [*arguments, *keywords.values()]
    values = [padded.parts(backend, each)[0] if type(each) is list else each for each in values]
    places = [at for at, value in enumerate(values) if _is_operand(value)]
    rank = max(padded.rank_of(values[at]) for at in places)
    labels = [range(rank - padded.rank_of(values[at]), rank) for at in places]
    datas, axes = padded.aligned(backend, [values[at] for at in places], labels)
    used = None
    if axes and (may_fail or not is_linear):
        used = padded.in_use(backend, backend.apply("broadcast_shapes", *(each.shape for each in datas)), axes)  # type: ignore[arg-type]
    for at, data in zip(places, datas, strict=True):
        if may_fail and used is not None:
            one = backend.cast(1, backend.type_of(data)._replace(shape=()))
            values[at] = backend.apply("where", used, data, one) if padded.rank_of(data) else data
            continue
        # The function may have no finite slope in the padding, and zero times that is not zero.
        is_gated = used is not None and backend.is_traced(data) and backend.type_of(data).kind in ("float", "complex")
        values[at] = padded.gated(backend, used, data, 1) if is_gated else data
    result = function(*values[: len(arguments)], **dict(zip(keywords, values[len(arguments) :], strict=True)))
    return padded.made(backend, result, axes) if result.ndim == rank else NotImplemented  # type: ignore[arg-type]


@rule(f"{_LINEAR} {_ELEMENTWISE}")
def _elementwise(backend: Backend, name: str, function: Function, *arguments: Any, **keywords: Any) -> Any:
    if name == "where" and len(arguments) + len(keywords) == 1:
        return indexing.nonzero(backend, arguments[0])
    is_nested = name in ("array", "asarray") and not (arguments and isinstance(arguments[0], Padded))
    if is_nested and len(arguments) == 1 and not keywords and all(isinstance(each, Padded) for each in arguments[0]):
        return _stack(backend, name, function, arguments[0])
    if (
        "shape" in keywords
        or is_nested
        or not any(isinstance(each, Padded) for each in (*arguments, *keywords.values()))
    ):
        return NotImplemented
    return elementwise(backend, function, arguments, keywords, name in _LINEAR.split())


def _extreme(backend: Backend, data: Any, is_low: bool) -> Any:
    of = backend.type_of(data)
    if of.kind == "float":
        return -math.inf if is_low else math.inf
    return backend.apply("asarray", dtypes.exact_integers(of)[not is_low], of.dtype)


def _axes_named(axis: Any, rank: int) -> list[int]:
    return (
        list(range(rank)) if axis is None else [each % rank for each in (axis if isinstance(axis, tuple) else (axis,))]
    )


def _after_reducing(backend: Backend, result: Any, axes: dict[int, Selection], reduced: list[int], rank: int) -> Any:
    shift = 0 if result.ndim == rank else 1  # It has kept the axes, or dropped them.
    return padded.made(
        backend, result, {a - shift * sum(r < a for r in reduced): s for a, s in axes.items() if a not in reduced}
    )


def _fail_if_empty(backend: Backend, name: str, axes: dict[int, Selection], reduced: list[int]) -> None:
    for count in [axes[axis].length(backend) for axis in reduced if axis in axes]:
        if not capacities.span(count).low:
            checks.fail_if(backend, count == 0, ValueError(f"zero-size array to reduction operation {name}"))


_NEUTRAL = {"sum": 0, "nansum": 0, "count_nonzero": 0, "any": 0, "prod": 1, "nanprod": 1, "all": 1}


@rule("all amax amin any argmax argmin count_nonzero logsumexp max mean min prod std sum var")
@rule("nanmax nanmean nanmin nanprod nanstd nansum nanvar")
def _reduction(backend: Backend, name: str, function: Function, array: Any, axis: Any = None, **keywords: Any) -> Any:
    if not isinstance(array, Padded) or not keywords.keys() <= {"keepdims", "dtype", "ddof", "initial"}:
        return NotImplemented
    (data, axes), rank = padded.parts(backend, array), padded.rank_of(array)
    reduced = _axes_named(axis, rank)
    own = {each: axes[each] for each in reduced if each in axes}
    # Rows of padding beside those that are reduced get a one, where no slope is infinite.
    data = padded.filled(backend, data, {each: axes[each] for each in axes if each not in own}, 1)
    if name.startswith("arg"):
        if axis is None and set(axes) != {0}:
            return NotImplemented if keywords else _reduction(backend, name, function, flattened(backend, array))
        for each in own:
            data = padded.compacted(backend, data, own, each)
    if name.endswith(("mean", "std", "var")):
        fill: Any = 0
        if own:
            keywords["where"] = padded.in_use(backend, data.shape, own)
    elif name in _NEUTRAL:
        fill = _NEUTRAL[name]
    else:
        is_ignored = name.startswith("nan") and backend.type_of(data).kind == "float"
        fill = math.nan if is_ignored else _extreme(backend, data, name.endswith(("max", "exp")))
        if "initial" not in keywords and name != "logsumexp":
            _fail_if_empty(backend, name, own, reduced)
    result = function(padded.filled(backend, data, own, fill), axis=axis, **keywords)
    return _after_reducing(backend, result, axes, reduced, rank)


@rule("norm")
def _norm(
    backend: Backend, name: str, function: Function, array: Any, ord: Any = None, axis: Any = None, **keywords: Any
) -> Any:
    (data, axes), rank = padded.parts(backend, array), padded.rank_of(array)
    reduced = _axes_named(axis, rank)
    if ord not in (None, "fro") and not (len(reduced) == 1 and ord >= 0):
        return NotImplemented
    data = padded.filled(backend, data, {each: axes[each] for each in axes if each not in reduced}, 1)
    data = padded.filled(backend, data, {each: axes[each] for each in axes if each in reduced}, 0)
    return _after_reducing(backend, function(data, ord, axis, **keywords), axes, reduced, rank)


@rule("median percentile quantile")
def _quantile(backend: Backend, name: str, function: Function, array: Any, *rest: Any, **keywords: Any) -> Any:
    levels = rest[: name != "median"]
    axis = (*rest[len(levels) :], keywords.get("axis"))[0]
    if keywords.keys() - {"axis"} or len(levels) != (name != "median") or len(rest) > len(levels) + 1:
        return NotImplemented
    if not isinstance(array, Padded) or any(isinstance(each, Padded) for each in levels):
        return NotImplemented
    (data, axes), levels = padded.parts(backend, array), tuple(padded.parts(backend, each)[0] for each in levels)
    reduced = _axes_named(axis, data.ndim)
    if any(map(padded.rank_of, levels)) and axes.keys() - reduced:
        return NotImplemented
    result = backend.apply(f"nan{name}", padded.filled(backend, data * 1.0, axes, math.nan), *levels, axis)
    has_nan = backend.apply("any", padded.filled(backend, data != data, axes, False), axis)
    result = backend.apply("where", has_nan, math.nan, result)
    return _after_reducing(backend, result, axes, reduced, data.ndim) if axes.keys() - reduced else result


@rule("argsort cumprod cumsum log_softmax softmax sort")
def _along_an_axis(
    backend: Backend, name: str, function: Function, array: Any, axis: Any = ..., **keywords: Any
) -> Any:
    (data, axes), rank = padded.parts(backend, array), padded.rank_of(array)
    axis = (None if name.startswith("cum") else -1) if axis is ... else axis
    if keywords.keys() - {"dtype", "stable"} or type(axis) is tuple:
        return NotImplemented
    if axis is None and rank > 1:
        return _along_an_axis(backend, name, function, flattened(backend, array), 0, **keywords)
    axis = (axis or 0) % rank
    data = padded.filled(backend, data, {each: axes[each] for each in axes if each != axis}, 1)
    if name.endswith("sort"):  # The sort is stable, so the padding stays behind the largest items.
        data, keywords = padded.compacted(backend, data, axes, axis), {"stable": True}
        fill = math.nan if backend.type_of(data).kind == "float" else _extreme(backend, data, False)
    else:
        fill = {"cumsum": 0, "cumprod": 1}.get(name, -math.inf)
    data = padded.filled(backend, data, {axis: axes[axis]} if axis in axes else {}, fill)
    return padded.made(backend, function(data, axis=axis, **keywords), axes)


def contracted(
    backend: Backend, function: Function, operands: Sequence[Any], labels: Sequence[Sequence[Any]], kept: Sequence[Any]
) -> Any:
    """A sum of products over the labels that are not `kept`."""
    summed = [label for own in labels for label in own if label not in kept]
    datas, found = padded.aligned(backend, operands, labels, summed)
    for at, own in enumerate(labels):
        axes = {axis: found[label] for axis, label in enumerate(own) if label in found}
        axes = {
            axis: each
            for axis, each in axes.items()
            if datas[at].shape[axis] != 1
            or own[axis] in summed
            or (isinstance(operands[at], Padded) and axis in operands[at].staged_axes)
        }
        if beside := {axis: each for axis, each in axes.items() if own[axis] not in summed}:
            datas[at] = padded.gated(backend, padded.in_use(backend, datas[at].shape, beside), datas[at], 0)
        datas[at] = padded.filled(backend, datas[at], {axis: axes[axis] for axis in axes if axis not in beside}, 0)
    return padded.made(
        backend, function(*datas), {axis: found[label] for axis, label in enumerate(kept) if label in found}
    )


@rule("dot inner matmul outer vdot")
def product(backend: Backend, name: str, function: Function, a: Any, b: Any, **keywords: Any) -> Any:
    a, b = (padded.parts(backend, each)[0] if type(each) in (list, tuple) else each for each in (a, b))
    first, second = padded.rank_of(a), padded.rank_of(b)
    if not (first and second) or max(first, second) > {"matmul": 32, "dot": 2}.get(name, 1):
        return NotImplemented
    left: list[Any] = [*range(-first, -2), "rows", "inner"][-first:]
    right: list[Any] = [*range(-second, -2), "inner", "columns"] if second > 1 else ["inner"]
    kept = [*range(-max(first, second), -2), *["rows"] * (first > 1), *["columns"] * (second > 1)]
    if name == "outer":
        left, right, kept = ["rows"], ["columns"], ["rows", "columns"]
    return contracted(backend, lambda *datas: function(*datas, **keywords), [a, b], [left, right], kept)


@rule("einsum")
def _einsum(backend: Backend, name: str, function: Function, spec: Any, *operands: Any, **keywords: Any) -> Any:
    if type(spec) is not str or "." in spec:
        return NotImplemented
    inputs, arrow, output = spec.replace(" ", "").partition("->")
    output = output if arrow else "".join(sorted(each for each in inputs if each != "," and inputs.count(each) == 1))
    return contracted(backend, lambda *datas: function(spec, *datas, **keywords), operands, inputs.split(","), output)


@rule("append concat concatenate hstack vstack")
def _concatenate(backend: Backend, name: str, function: Function, *arguments: Any, **keywords: Any) -> Any:
    arrays, *rest = (arguments[:2], *arguments[2:]) if name == "append" else arguments
    if type(arrays) not in (list, tuple) or keywords.keys() - {"axis"}:
        return NotImplemented
    axis = (*rest, *keywords.values(), None if name == "append" else 0)[0]
    arrays = [
        each if isinstance(each, Padded) else backend.apply("asarray", padded.parts(backend, each)[0])
        for each in arrays
    ]
    if axis is None:
        arrays, axis = [each.reshape(-1) for each in arrays], 0
    if name in ("hstack", "vstack"):
        least = 1 + (name == "vstack")
        arrays = [each[(None,) * (least - each.ndim)] if each.ndim < least else each for each in arrays]
        axis = int(name == "hstack" and arrays[0].ndim > 1)
    rank = arrays[0].ndim
    if any(each.ndim != rank for each in arrays):
        raise ValueError("all the input arrays must have the same number of dimensions")
    return _joined(backend, arrays, axis % rank, rank)


def _joined(backend: Backend, arrays: list[Any], axis: int, rank: int) -> Any:
    labels = [[("own", at) if each == axis else each for each in range(rank)] for at in range(len(arrays))]
    datas, found = padded.aligned(backend, arrays, labels, range(rank))
    axes = {each: found[each] for each in range(rank) if each in found}
    if not any(("own", at) in found for at in range(len(arrays))):
        return padded.made(backend, backend.apply("concatenate", datas, axis), axes)
    starts: list[Any] = [0]
    for at, data in enumerate(datas):
        own = {axis: found["own", at]} if ("own", at) in found else {}
        datas[at] = padded.compacted(backend, data, own, axis)
        starts.append(binary(starts[-1], "+", own[axis].count if own else data.shape[axis]))
    size = capacities.room(backend, starts[-1], max(data.shape[axis] for data in datas), "this array")
    dtype, places = backend.apply("result_type", *datas), backend.apply("arange", size)
    result = padded.resized(backend, backend.apply("astype", datas[0], dtype), axis, size)
    for at, (data, start) in list(enumerate(zip(datas, starts, strict=False)))[1:]:
        if not data.shape[axis]:
            continue
        if ("own", at) in found:
            moved = backend.get_item(data, along(axis, backend.apply("clip", places - start, 0, data.shape[axis] - 1)))
            result = backend.apply("where", padded.lined_up(backend, places >= start, axis, rank), moved, result)
        else:
            result = backend.set_window(result, {axis: (start, data.shape[axis])}, backend.apply("astype", data, dtype))
    return padded.made(backend, result, {**axes, axis: Selection(count=starts[-1])})


@rule("stack")
def _stack(backend: Backend, name: str, function: Function, arrays: Any, axis: int = 0) -> Any:
    if type(arrays) not in (list, tuple):
        return NotImplemented
    rank = padded.rank_of(arrays[0]) + 1
    return _joined(backend, [each[along(axis % rank, None)] for each in arrays], axis % rank, rank)


def flattened(backend: Backend, array: Padded, is_copy: bool = True) -> Any:
    data, axes = padded.parts(backend, array)
    used = backend.apply("broadcast_to", padded.in_use(backend, data.shape, axes), data.shape)
    flat = backend.apply("reshape", backend.apply("copy", data), (-1,))
    selection = Selection(mask=backend.apply("reshape", used, (-1,)))
    return padded.made(backend, flat if is_copy else padded.sharing(flat, data), {0: selection})


@rule("flatten ravel reshape")
def _reshape(backend: Backend, name: str, function: Function, array: Any, *shape: Any) -> Any:
    shape = tuple(shape[0]) if len(shape) == 1 and type(shape[0]) in (tuple, list) else shape or (-1,)
    if not isinstance(array, Padded):
        return NotImplemented
    traced, fixed = list(filter(backend.is_traced, shape)), [size for size in shape if type(size) is int]
    if len(traced) == 1 and len(fixed) == len(shape) - 1 and -1 not in fixed:
        error = ValueError("cannot reshape an array of a traced size into this shape")
        checks.fail_if(backend, traced[0] * math.prod(fixed) != _query(backend, "size", function, array), error)
        shape = tuple(size if type(size) is int else -1 for size in shape)
    if not all(type(size) is int for size in shape):
        return NotImplemented
    if set(array.staged_axes) != {0}:
        return flattened(backend, array, name == "flatten") if shape == (-1,) else NotImplemented
    data, axes = padded.parts(backend, array)
    if shape.count(-1) != 1 or math.prod(shape[: shape.index(-1)]) != 1:
        return NotImplemented
    axis = shape.index(-1)
    factor, rest = divmod(math.prod(data.shape[1:]), math.prod(shape[axis + 1 :]))
    if rest or not factor:
        return NotImplemented
    if factor > 1:
        data = padded.compacted(backend, data, axes, 0)
        axes = {0: Selection(count=binary(axes[0].count, "*", factor))}
    result = backend.apply("reshape", backend.apply("copy", data), shape)
    return padded.made(
        backend, result if name == "flatten" else padded.sharing(result, array.staged_data), {axis: axes[0]}
    )


@rule("swapaxes transpose")
def transposed(backend: Backend, name: str, function: object, array: Any, *order: Any) -> Any:
    rank = padded.rank_of(array)
    axes = [each % rank for each in (order[0] if order and type(order[0]) in (tuple, list) else order)]
    if name == "swapaxes":
        axes = [{axes[0]: axes[1], axes[1]: axes[0]}.get(each, each) for each in range(rank)]
    axes = axes or list(reversed(range(rank)))
    data = padded.sharing(backend.apply("transpose", backend.apply("copy", array.staged_data), axes), array.staged_data)
    return padded.made(backend, data, {axes.index(axis): each for axis, each in array.staged_axes.items()})


@rule("expand_dims")
def _expand_dims(backend: Backend, name: str, function: Function, array: Any, axis: Any) -> Any:
    return array[along(axis % (array.ndim + 1), None)] if type(axis) is int else NotImplemented


@rule("flip")
def _flip(backend: Backend, name: str, function: Function, array: Any, axis: Any = None) -> Any:
    flipped = _axes_named(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if each in flipped else None) for each in range(array.ndim))]


@rule("diff")
def _diff(backend: Backend, name: str, function: Function, array: Any, *, axis: int = -1) -> Any:
    later, earlier = (array[along(axis % array.ndim, part)] for part in (slice(1, None), slice(-1)))
    return binary(later, "^" if "bool" in str(array.dtype) else "-", earlier)


@rule("argwhere flatnonzero nonzero")
def _nonzero(backend: Backend, name: str, function: Function, array: Any) -> Any:
    found = indexing.nonzero(backend, array.reshape(-1) if name == "flatnonzero" else array)
    return (
        found if name == "nonzero" else found[0] if name == "flatnonzero" else _stack(backend, "", function, found, 1)
    )


@rule("unique")
def _unique(backend: Backend, name: str, function: Function, array: Any) -> Any:
    data, axes = padded.parts(
        backend, _along_an_axis(backend, "sort", lambda data, **_: backend.apply("sort", data), array.reshape(-1))
    )
    before = backend.apply("roll", data, 1)
    is_new = (backend.apply("arange", len(data)) == 0) | ((data != before) & (before == before))
    return padded.made(backend, data, {0: Selection(mask=padded.filled(backend, is_new, axes, False))})


@rule("searchsorted")
def _searchsorted(backend: Backend, name: str, function: Function, knots: Any, values: Any, **keywords: Any) -> Any:
    (data, axes), (wanted, selected) = padded.parts(backend, knots), padded.parts(backend, values)
    data = padded.filled(backend, padded.compacted(backend, data, axes, 0), axes, _extreme(backend, data, False))
    found = function(data, wanted, **keywords)
    return padded.made(backend, backend.apply("minimum", found, axes[0].count) if axes else found, selected)


@rule("ndim shape size")
def _query(backend: Backend, name: str, function: Function, array: Any) -> Any:
    return getattr(array, name)
