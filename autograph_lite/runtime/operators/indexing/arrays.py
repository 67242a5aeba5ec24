"""Indexing an array in NumPy's manner: with writes, views, traced masks, and windows with a traced start."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend, tracing_backend
from autograph_lite.frameworks.backend import Backend, InRange
from autograph_lite.runtime.context import note_range_check, staged_region, state
from autograph_lite.runtime.heap import array_writes, hooks, layouts, views
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.operators import integers, sizes, symbolic, ufunc_errors
from autograph_lite.runtime.operators.arithmetic import distance, refuse_lost_mask
from autograph_lite.runtime.operators.branches import Thunk
from autograph_lite.runtime.operators.indexing import masks
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.iterators import item_of, note_recipe
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, tables
from autograph_lite.runtime.values import aliases, dtypes, promotion, recipes
from autograph_lite.runtime.values.aliases import View
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, backend_within, staging_backend

SIZED: dict[str, Any] = {}  # The package `sized` puts its "read" and "write" here.


class ArrayItems(Reachable):
    """Stands for an array, a framework's or NumPy's, in ``array[index]``."""

    def __init__(self, array: Any, widths: Sequence[Thunk | None] = ()) -> None:
        self.array, self._widths = array, widths
        self.drops = False  # Whether an index is out of range on purpose, so that nothing is written there.
        state.readers.add(self)  # Evaluating the index, or the value, may write into the array.

    def _backend(self, *operands: Any) -> Backend | None:
        if backend := array_backend(self.array):
            return backend
        parts = [_bounds(part) for operand in operands for part in _parts(operand)]
        return staging_backend(parts)

    def __getitem__(self, index: object) -> Any:
        index = _with_list_as_array(index)
        if (result := by_stand_in(_get, self.array, index)) is not NotImplemented:
            return result
        backend = self._backend(index)
        if backend is None:
            return _with_view_noted(self.array, index) if state.numpy else self.array[index]
        if self._has_traced_size(backend, _parts(index)):
            return SIZED["read"](backend, self.array, index)
        index = self._checked(backend, index)
        parts = _parts(index)
        if not parts and layouts.is_boxed_number(self.array):  # That is a scalar, and not the array again.
            return backend.apply("copy", self.array)
        if backend.dynamic_shapes or not _has_window(parts):
            return item_of(backend, self.array, index)
        take, put = self._window(backend, parts)
        window = take(constant := dtypes.graph_constant(backend, self.array))
        if state.axes and facts_of(self.array).is_numpy:
            note_recipe(described(window, Facts(is_numpy=True)), constant, index)
        if backend.immutable_arrays:
            aliases.set_view(window, View(self.array, take, put))
        return window

    def __setitem__(self, index: object, value: object) -> None:
        index = _with_list_as_array(index)
        if state.numpy and (tracer_backend(value) or aliases.is_numpy(value)):
            value = array_writes.current(value)
        if by_stand_in(_set, self.array, index, value, stores=True) is not NotImplemented:
            return
        holds_objects = aliases.is_numpy(self.array) and self.array.dtype.hasobject  # So it can hold a traced value.
        backend = self._backend(index) if holds_objects else self._backend(index, value)
        if backend is None:
            hooks.before_store(self.array)
            self.array[index] = value
            return
        if state.axes and recipes.is_plain(self.array) and all(map(recipes.is_plain, Tree(value).leaves())):
            for part in Tree((value, *map(_bounds, _parts(index)))).leaves():
                tables.needs_python(part, "it fills a NumPy array with plain values")
        if is_stand_in(value) or self._has_traced_size(backend, _parts(index)):
            SIZED["write"](backend, self.array, index, value)
            return
        index, value = self._checked(backend, index), dtypes.frozen(backend, value)
        if state.numpy:
            value = _for_elements(backend, value, promotion.dtype_of_array(self.array))
        array, parts = dtypes.graph_constant(backend, self.array), _parts(index)
        if name := facts_of(self.array).aliased_by:
            cause = f"This writes into the result of {name}(), which is a copy in NumPy but an alias in {backend.name}"
            raise refusal(cause, "Clone it first, or write into the original.")
        if backend.dynamic_shapes:
            contents = backend.set_item(array, index, value)
        elif _has_window(parts):
            contents = self._window(backend, parts)[1](array, value)
        else:
            contents = backend.set_item(array, index, value)
        if facts_of(self.array).is_numpy:
            described(contents, Facts(is_numpy=True))
        array_writes.write(self.array, contents, index=index)

    def _has_traced_size(self, backend: Backend, parts: tuple[Any, ...]) -> bool:
        if backend.dynamic_shapes:
            return False
        for part in filter(backend.is_traced, parts):
            refuse_lost_mask(part)
        slices = (at for at, part in enumerate(parts) if _has_window((part,)))
        return (
            any(map(is_stand_in, parts))
            or masks.has_mask(backend, parts)
            or any(self._width(parts[at], at) is None or self._is_cut_short(parts, at) for at in slices)
        )

    def _is_cut_short(self, parts: tuple[Any, ...], position: int) -> bool:
        """Whether a window's start is known to come too near the end, as that of a last batch does.

        A window that a branch may guard, or whose start could be anything, stays plain and is checked.
        """
        known, region, shape = facts_of(parts[position].start), staged_region(), self.array.shape
        if not known.range or known.is_static or (region and region.choice):
            return False
        size, width = shape[axes_of(parts, len(shape))[position]], self._width(parts[position], position)
        return type(size) is int and bool(width) and size - (width or 0) < known.range.high <= 2 * size

    def _width(self, part: slice, position: int) -> int | None:
        """The size of a slice whose start is traced, if that is constant."""
        thunk = self._widths[position] if self._widths else None
        width = thunk() if thunk else distance(part.start, part.stop)
        is_window = not (width is None or tracer_backend(width) or tracer_backend(part.step) or (part.step or 1) < 0)
        # A negative width is not always empty: `x[0:-1]` is not.
        return operator.index(width) if is_window and width >= 0 else None  # type: ignore[arg-type, operator]

    def _checked(self, backend: Backend, index: object) -> Any:
        """`index` for the backend. NumPy raises where it is out of range, and a graph would clamp it."""
        parts = [integers.as_index(backend, symbolic.traced(part)) for part in _parts(index)]
        is_numpys = promotion.acts_as_numpy(self.array) and not self.drops
        axes = axes_of(tuple(parts), len(self.array.shape)) if is_numpys else []
        for at, part in enumerate(parts):
            if backend.is_traced(part):
                refuse_lost_mask(part)
                if (of := backend.type_of(part)).kind == "bool" and not of.shape:
                    raise refusal("An array is indexed by a traced boolean scalar", "Use int() of it, or an `if`.")
            if is_numpys and (type(part) is int or _are_positions(backend, part)):
                shape = (
                    self.array.shape if aliases.is_numpy(self.array) else sizes.attribute(backend, self.array, "shape")
                )
                parts[at] = _within_bounds(backend, part, axes[at], shape[axes[at]])
            if is_numpys and type(part) is slice and not backend.is_immutable(self.array) and _is_backwards(part):
                raise refusal(f"A slice has a negative step, for which {backend.name} has no view", "Use its flip().")
        frozen = tuple(checks.harmless_index(backend, dtypes.frozen(backend, part)) for part in parts)
        if is_numpys and state.numpy and not backend.dynamic_shapes and all(_is_in_block(backend, p) for p in frozen):
            sized = zip(frozen, self.array.shape, strict=False)
            return InRange(_from_start(backend, part, size) for part, size in sized)
        return frozen if isinstance(index, tuple) else frozen[0]

    def __delitem__(self, index: object) -> None:
        del self.array[index]

    def _window(self, backend: Backend, parts: tuple[Any, ...]) -> tuple[Any, Any]:
        """How to read and to write an index that has traced slices."""
        shape = backend.type_of(self.array).shape
        used = sum(part is not None and part is not Ellipsis for part in parts)
        windows: dict[int, tuple[Any, int]] = {}
        rest, axis = [], 0
        for position, part in enumerate(parts):
            if _has_window((part,)):
                windows[axis] = self._start_and_width(backend, part, position, shape[axis])
                part = slice(None, None, part.step)
            rest.append(part)
            axis += len(shape) - used if part is Ellipsis else part is not None
        inner = tuple(rest)

        def take(array: object) -> Any:
            return backend.get_item(backend.get_window(array, windows), inner)

        def put(array: object, value: object) -> Any:
            return backend.set_window(
                array, windows, backend.set_item(backend.get_window(array, windows), inner, value)
            )

        return take, put

    def _start_and_width(self, backend: Backend, part: slice, position: int, size: int) -> tuple[Any, int]:
        width, known = self._width(part, position) or 0, facts_of(part.start)
        if not width:
            return 0, 0
        if known.span and type(size) is int and Interval(0, size - width).covers(known.span):
            return part.start, width
        if known.range:
            note_range_check(known.is_static)
        start = backend.apply("where", part.start < 0, part.start + size, part.start)
        # Python would cut such a window short, or leave it empty.
        sticks_out = (start < 0) | (start + width > size) | ((part.start < 0) & (part.stop >= 0))
        checks.fail_past_limit(
            backend, sticks_out, IndexError(f"A window of {width} does not fit in an axis of {size}")
        )
        return start, min(width, size) if type(size) is int else width


def _for_elements(backend: Backend, value: Any, dtype: Any) -> Any:
    """`value`, as NumPy stores it in an array of this dtype."""
    if dtype.kind not in "iu" or is_stand_in(value):
        return value
    ufunc_errors.check_fits(backend, value, dtype)
    is_float = backend.is_traced(value) and backend.type_of(value).kind == "float"
    return promotion.as_dtype(backend, value, dtype) if is_float else value


def _are_positions(backend: Backend, part: Any) -> bool:
    if backend.is_traced(part):
        kind = promotion.dtype_of_array(part).kind if state.numpy else backend.type_of(part).kind[0]
    elif aliases.is_numpy(part) or type(part) is float or (type(part) is list and not backend_within(part)):
        kind = array.dtype.kind if (array := promotion.numpy().asarray(part)).size else ""
    else:
        return False
    if kind == "f" and state.numpy:
        raise IndexError("only integers, slices, `...`, `None` and integer or boolean arrays are valid indices")
    return kind in ("i", "u")


def _with_list_as_array(index: Any) -> Any:
    """A list of a traced length indexes as the array of its items does."""
    if state.stand_ins and is_stand_in(index) and index.staged_type() is list:
        backend = index.staged_backend
        if not backend.dynamic_shapes and (as_array := backend.numpy_counterpart("numpy", "asarray")):
            return converted(as_array)(index)
    return index


def _with_view_noted(array: Any, index: object) -> Any:
    """A NumPy array's item. Should either get traced contents, the other must too."""
    item = array[index]
    if aliases.is_numpy(item) and item.base is not None and all(map(views.is_basic, _parts(index))):
        views.mark_item(tracing_backend(), item, array, index)
    return item


def _get(array: object, index: object) -> Any:
    return ArrayItems(array)[index]


def _set(array: object, index: object, value: object) -> None:
    ArrayItems(array)[index] = value


def _parts(index: object) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _bounds(part: object) -> Any:
    return (part.start, part.stop, part.step) if isinstance(part, slice) else part


def _has_window(parts: tuple[Any, ...]) -> bool:
    return any(isinstance(part, slice) and backend_within(_bounds(part)) for part in parts)


def axes_of(parts: tuple[Any, ...], rank: int) -> list[int]:
    """The first axis that each part of an index applies to."""

    def count(part: Any) -> int:
        is_mask = "bool" in str(getattr(part, "dtype", ""))
        return 0 if part is None or part is Ellipsis else len(part.shape) if is_mask else 1

    spare = rank - sum(map(count, parts))
    if spare < 0:
        raise IndexError(f"too many indices for an array of {rank} axes")
    return list(itertools.accumulate((spare if part is Ellipsis else count(part) for part in parts), initial=0))[:-1]


def _is_in_block(backend: Backend, part: Any) -> bool:
    if type(part) is slice:
        return part.step is None and all(bound is None or type(bound) is int for bound in (part.start, part.stop))
    return type(part) is int or (backend.is_traced(part) and backend.type_of(part).kind == "int" and not part.shape)


def _from_start(backend: Backend, part: Any, size: Any) -> Any:
    if type(part) is slice or ((span := facts_of(part).span) and span.low >= 0):
        return part
    if type(part) is int:
        return symbolic.traced(part + size)
    wide = backend.cast(part, backend.type_of(0)._replace(extra=backend.type_of(part).extra))
    return recipes.noted(backend.apply("where", wide < 0, wide + size, wide), lambda at: at % size, part)


def _is_backwards(part: slice) -> bool:
    return type(part.step) is int and part.step < 0


def _within_bounds(backend: Backend, index: Any, axis: int, size: Any) -> Any:
    """Stage NumPy's error for an index that is out of range."""
    span, is_fixed = facts_of(index).span, type(size) is int
    if is_fixed and span and Interval(-size, size - 1).covers(span):
        return index
    error = IndexError(f"index is out of bounds for axis {axis}" + f" with size {size}" * is_fixed)
    if is_fixed and type(index) is int:
        raise error
    if type(index) is list or aliases.is_numpy(index):
        known = promotion.numpy().asarray(index)
        if is_fixed and not -size <= int(known.min()) <= int(known.max()) < size:
            raise error
        return index
    if (
        is_fixed
        and backend.is_traced(index)
        and not dtypes.exact_integers(backend.type_of(index)).covers(Interval(-size, size))
    ):
        index = promotion.as_dtype(backend, index, int)  # Its own dtype cannot hold the bounds.
    outside = backend.apply("logical_or", index < -size, index >= size)
    if facts_of(index).range and is_fixed:
        note_range_check(False)
    checks.guard(backend, [(backend.apply("any", outside) if aliases.has_axes(index) else outside, error, True)])
    # A framework that raises by itself might do so before the check.
    return backend.apply("where", outside, 0, index) if backend.dynamic_shapes and is_fixed else index
