"""Indexing by traced integers. As in eager PyTorch, a read gives a view and a write is in place."""

from __future__ import annotations

from typing import Any

import torch

from autograph_lite.frameworks.torch import nodes, private, session, types
from autograph_lite.frameworks.torch.nodes import aten

_LONGEST_AS_TUPLE = 31


def _is_position(part: Any) -> bool:
    if isinstance(part, torch.Tensor):
        return not part.shape and types.kind_of(part.dtype) == "int"
    return isinstance(part, torch.SymInt)


def _symbolic(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(*map(_symbolic, (part.start, part.stop, part.step)))
    if isinstance(part, list) and _holds_scalars(part):
        return _stacked(part)
    return types.symbol_of(part) if isinstance(part, torch.Tensor) and _is_position(part) else part


def _holds_scalars(part: Any) -> bool:
    """Whether a list, perhaps nested, holds an integer or a boolean that is traced."""
    if isinstance(part, list):
        return any(map(_holds_scalars, part))
    return isinstance(part, (torch.Tensor, *nodes.SYMBOLS)) and not getattr(part, "shape", ())


def _stacked(part: Any) -> Any:
    if not isinstance(part, list):
        return types.tensor_of(part)
    rows = list(map(_stacked, part))
    return aten.stack.default(rows if all(row.dtype is torch.bool for row in rows) else list(map(_long, rows)))


def _as_read(index: Any) -> Any:
    """PyTorch reads a short list as a tuple if it holds anything but numbers, as in ``x[[rows, columns]]``."""
    if isinstance(index, list) and len(index) <= _LONGEST_AS_TUPLE:
        others = (list, tuple, slice, type(None), type(Ellipsis))
        if any(isinstance(part, others) or getattr(part, "shape", ()) for part in index):
            return tuple(index)
    return index


def _long(position: Any) -> Any:
    tensor = types.tensor_of(position)
    return tensor if tensor.dtype is torch.int64 else types.converted(tensor, torch.int64)


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _size_under(array: Any, parts: list[Any], at: int) -> Any:
    """That of the axis which this part of an index takes, or None."""
    widths = [0 if part is None or part is Ellipsis else _axes_of(part) for part in parts]
    axis = -sum(widths[at:]) if any(each is Ellipsis for each in parts[:at]) else sum(widths[:at])
    shape = private.attributes_of(array)[1]
    return array.shape[axis] if -len(shape) <= axis < len(shape) else None


def _with_hidden_positions(array: Any, index: Any) -> Any:
    """A compiler traces a branch again. Of ``x[0]`` there, it would conclude that `x` is empty on no path."""
    parts, outer = list(_parts(index)), session.current().outer_sizes
    if not (outer and any(map(private.is_data_dependent, private.attributes_of(array)[1]))):
        return index
    for at, part in enumerate(parts):
        if type(part) is int and private.is_data_dependent(size := _size_under(array, parts, at)):
            if private.lower_bound(size) <= max(part, ~part) and private.data_dependent_symbols(size) <= outer:
                parts[at] = aten.add.Tensor(aten.mul.Tensor(_long(size), 0), part)
    return tuple(parts) if isinstance(index, tuple) else parts[0]


def _with_bounds_in_range(array: Any, index: Any) -> Any:
    """Otherwise a slice makes up a symbol for its size, and PyTorch cannot compile it beside a write into its base."""
    parts = list(_parts(index))
    for at, part in enumerate(parts):
        if isinstance(part, slice) and any(isinstance(bound, torch.Tensor) for bound in (part.start, part.stop)):
            if part.step is None and (size := _size_under(array, parts, at)) is not None:
                parts[at] = _in_range(part, size)
    return tuple(parts) if isinstance(index, tuple) else parts[0]


def _in_range(part: slice, size: Any) -> slice:
    whole, low, bounds = _long(size), _long(0), list[Any]()
    for bound in part.start, part.stop:
        if bound is None:
            bounds.append(None)
            continue
        given = aten.reshape.default(_long(bound), [])
        from_start = aten.where.self(aten.lt.Scalar(given, 0), aten.add.Tensor(given, whole), given)
        low = aten.minimum.default(aten.maximum.default(from_start, low), whole)
        symbol = types.symbol_of(low)
        for holds in symbol >= 0, symbol <= size, *(symbol >= start for start in bounds if start is not None):
            private.assume(holds)
        bounds.append(symbol)
    return slice(*bounds)


def get_item(array: Any, index: Any) -> Any:
    array = types.tensor_of(array)
    index = _with_bounds_in_range(array, _with_hidden_positions(array, _as_read(index)))
    if not isinstance(index, tuple):
        return array[_symbolic(index)]
    if any(isinstance(part, list) for part in index) and any(map(_is_traced_basic, index)):
        # Export takes no symbolic integer beside a list. Eager PyTorch too applies integers and slices first.
        basic = [part if _is_basic(part) else slice(None) for part in index for _ in range(_axes_of(part))]
        array = get_item(array, tuple(basic))
        index = tuple(
            part if part is Ellipsis or not _is_basic(part) else slice(None)
            for part in index
            if not (_is_position(part) or type(part) is int)
        )
    return array[tuple(map(_symbolic, index))]


def _is_basic(part: Any) -> bool:
    return part is None or part is Ellipsis or type(part) in (int, slice) or _is_position(part)


def _is_traced_basic(part: Any) -> bool:
    return any(map(_is_position, (part.start, part.stop) if isinstance(part, slice) else (part,)))


def _axes_of(part: Any) -> int:
    """How many axes a part of an index takes. Only a mask takes more than one."""
    return int(part.ndim) if isinstance(part, torch.Tensor) and part.dtype is torch.bool and part.ndim else 1


def set_item(array: Any, index: Any, value: Any) -> Any:
    array = types.tensor_of(array)
    index = _with_bounds_in_range(array, _as_read(index))
    parts = _parts(index)
    has_arrays = any(isinstance(part, list) or getattr(part, "shape", ()) for part in parts)
    if isinstance(value, (list, tuple)):
        value = torch.tensor(value, dtype=array.dtype, device=array.device)
    elif hasattr(value, "dtype") or isinstance(value, nodes.SYMBOLS):
        value = types.tensor_of(value)
        value = value if value.dtype is array.dtype else types.converted(value, array.dtype, array.device)
    if has_arrays or not any(map(_is_position, parts)):
        parts = tuple(aten.reshape.default(_long(p), [1]) if _is_position(p) else _symbolic(p) for p in parts)
        _put_whole(array, parts if isinstance(index, tuple) else parts[0], value)
    else:
        _put_at(array, parts, value)
    return array


def _put_whole(array: Any, index: Any, value: Any) -> None:
    parts = _parts(index)
    if any(isinstance(part, slice) and _has_symbols(part) for part in parts):
        view = array[index]  # Export handles traced bounds when it reads, and not when it writes.
        if _shares_memory(view, array):
            view.copy_(value) if isinstance(value, torch.Tensor) else view.fill_(value)
            return
    array[index] = value


def _has_symbols(part: slice) -> bool:
    return any(isinstance(bound, torch.SymInt) for bound in (part.start, part.stop))


def _shares_memory(first: Any, second: Any) -> bool:
    trace = session.current()
    return nodes.memory_of(trace.node_of(first)) == nodes.memory_of(trace.node_of(second))


def _put_at(array: Any, parts: tuple[Any, ...], value: Any) -> None:
    """Take the view that keeps the axes of the traced integers, and scatter into that."""
    used = sum(part is not None and part is not Ellipsis for part in parts)
    indices: list[Any] = []
    for part in parts:
        if _is_position(part):
            indices.append(aten.reshape.default(_long(part), [1]))
        elif part is Ellipsis or part is None or isinstance(part, slice):
            indices += [None] * (array.ndim - used if part is Ellipsis else 1)
    rest = tuple(slice(None) if _is_position(part) else part for part in parts)
    view = array if all(map(_is_position, parts)) else get_item(array, rest)
    # With the indexed axes in front, the value lines up with the others, as it would with `array[parts]`.
    indexed = [axis for axis, index in enumerate(indices) if index is not None]
    if indexed != list(range(len(indexed))):
        view = aten.permute.default(view, indexed + [axis for axis in range(view.ndim) if axis not in indexed])
    if not isinstance(value, torch.Tensor):
        value = aten.scalar_tensor.default(value, dtype=array.dtype, device=array.device)
    elif _shares_memory(value, array):
        value = aten.clone.default(value)
    aten.index_put_.default(view, [indices[axis] for axis in indexed], value)
