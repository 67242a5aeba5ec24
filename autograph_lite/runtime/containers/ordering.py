"""Sorting, heaps and bisection on a buffer. Each leaves the items where Python's own would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.containers import columns
from autograph_lite.runtime.containers.buffers import Buffer
from autograph_lite.runtime.containers.layouts import is_plain
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.branches import all_of, not_, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.loops.iterables import range_
from autograph_lite.runtime.operators.loops.statements import for_stmt, while_stmt
from autograph_lite.runtime.operators.operations import FUNCTIONS
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.reuse import traced_once
from autograph_lite.runtime.values.forms import Unset
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.trees import Tree


def first_true(backend: Backend, flags: Any) -> tuple[Any, Any]:
    """Whether any of these booleans is true, and the position of the first that is."""
    position = backend.apply("argmax", backend.apply("where", flags, 1, 0))
    return truth(backend.apply("any", flags)), capacities.as_size(backend, position, Interval(0, flags.shape[0] - 1))


def _less(a: object, b: object) -> Any:
    return truth(compare(a, "<", b))


def _greater(a: object, b: object) -> Any:
    return _less(b, a)


Above = Callable[[object, object], Any]  # Whether one item belongs above another in a heap.
MIN_HEAP, MAX_HEAP = _less, _greater


def _index(backend: Backend, value: Any) -> Any:
    """A position as the framework's own integer. It stays within a buffer, so it needs no check."""
    return backend.cast(value, backend.type_of(0)._replace(weak=False))


def _and(contents: Buffer, is_valid: Any, test: Callable[[], Any]) -> Any:
    """Comparing numbers cannot fail, so that need not wait for the test of their positions."""
    if is_plain(contents.layout.item):
        return truth(contents.backend.apply("logical_and", is_valid, test()))
    return all_of(is_valid, test)


def sorted_by(items: Buffer, keys: Buffer, reverse: bool) -> Buffer:
    """A stable sort."""
    if isinstance(keys.layout.item, Unset):
        return items
    backend = items.backend
    size = min(items.layout.capacity, keys.layout.capacity, max(capacities.span(items.length).high, 1))
    positions = backend.apply("arange", size)
    # Python keeps equal items in their order when it reverses: as if it turned the list round before and after.
    order = items.length - 1 - positions if reverse else positions
    keys = keys.taken(order, items.length)
    ranks = _by_columns(keys) if is_plain(keys.layout.item) else _by_insertion(keys)
    ranks = columns.rows(backend, ranks, order) if reverse else ranks
    return items.taken(columns.rows(backend, order, ranks), items.length)


def _by_columns(keys: Buffer) -> Any:
    backend, order = keys.backend, keys.positions()
    is_unused = order >= keys.length
    for column in (*reversed(keys.columns), is_unused):
        kind = backend.type_of(column).kind
        if kind == "float":
            is_nan = backend.apply(
                "logical_and", backend.apply("isnan", column), backend.apply("logical_not", is_unused)
            )
            error = ValueError("A NaN is sorted, and its place depends on the steps of Python's own algorithm")
            checks.guard(backend, [(backend.apply("any", is_nan), error, False)])
        column = backend.apply("where", column, 1, 0) if kind == "bool" else column
        order = backend.get_item(order, backend.apply("argsort", backend.get_item(column, order)))
    return order


def _by_insertion(keys: Buffer) -> Any:
    backend = keys.backend
    order = Buffer.of_rows(backend, keys.positions(), keys.length)

    def insert(position: Any) -> None:
        nonlocal order
        place = bisect(order, keys.get(position), 0, position, keys.get, is_left=False)
        places = order.positions()
        is_moved = backend.apply("logical_and", places > place, places <= position)
        order = order.taken(backend.apply("where", is_moved, places - 1, places), order.length)
        order = Buffer.of_rows(backend, columns.with_row(backend, order.columns[0], place, position), order.length)

    for_stmt(range_(keys.length), insert, carried=("order",), results=("order",))
    return order.columns[0]


def bisect(items: Buffer, value: object, low: Any, high: Any, key: Callable[[Any], Any], is_left: bool) -> Any:
    backend = items.backend
    if isinstance(items.layout.item, Unset):
        return low
    low, high = _index(backend, low), _index(backend, high)

    def halve() -> None:
        nonlocal low, high
        middle = (low + high) // 2
        item = key(items.get(middle))
        is_after = _less(item, value) if is_left else not_(_less(value, item))
        low = _index(backend, backend.apply("where", is_after, middle + 1, low))
        high = _index(backend, backend.apply("where", is_after, high, middle))

    while_stmt(lambda: truth(low < high), halve, carried=("low", "high"), results=("low",))
    return capacities.as_size(backend, low, Interval(0, capacities.span(items.length).high))


def _parent(position: Any) -> Any:
    return FUNCTIONS[">>"](position - 1, 1)


def raised(above: Above, heap: Buffer, position: Any, item: object) -> Buffer:
    """The heap with `item` put in the hole at `position`, or as far above it as it belongs."""
    return _sifted(_rise, above, heap.put(position, item), position, item)


def lowered(above: Above, heap: Buffer, top: Any, item: object) -> Buffer:
    """The heap with `item` in place of the one at `top`."""
    return _sifted(_sink, above, heap.fit_for(item), top, item)


def _sifted(sift: Callable[..., Buffer], above: Above, heap: Buffer, position: Any, item: object) -> Buffer:
    """Sifting numbers runs none of the user's code, so one trace serves every operation on heaps of a layout."""
    backend, layout = heap.backend, heap.layout
    position, count = _index(backend, position), len(heap.columns)
    if backend.dynamic_shapes or layout.is_ring or not is_plain(layout.item):
        return sift(above, heap, position, item)

    def compute(inputs: list[Any]) -> list[Any]:
        length, hole, *arrays = inputs
        return list(sift(above, Buffer(layout, length, 0, arrays[:count]), hole, layout.unpack(arrays[count:])).columns)

    inputs = [_index(backend, heap.length), position, *heap.columns, *layout.pack(Tree(item))]
    made = traced_once(backend, (sift, above, layout), compute, inputs)
    return sift(above, heap, position, item) if made is None else Buffer(layout, heap.length, 0, made)


def _rise(above: Above, heap: Buffer, position: Any, item: object, top: Any = 0) -> Buffer:
    def is_below_its_place() -> Any:
        return _and(heap, position > top, lambda: above(item, heap.get(_parent(position))))

    def move_up() -> None:
        nonlocal heap, position
        parent = _parent(position)
        heap, position = heap.moved(parent, position), parent

    while_stmt(is_below_its_place, move_up, carried=("heap", "position"), results=("heap", "position"))
    return heap.put(position, item, is_new=False)


def _sink(above: Above, heap: Buffer, top: Any, item: object) -> Buffer:
    """The hole sinks to a leaf, and the item rises from there."""
    backend, length, position = heap.backend, heap.length, top

    def move_down() -> None:
        nonlocal heap, position
        left = 2 * position + 1
        takes_right = _and(heap, left + 1 < length, lambda: not_(above(heap.get(left), heap.get(left + 1))))
        child = _index(backend, backend.apply("where", takes_right, left + 1, left))
        heap, position = heap.moved(child, position), child

    while_stmt(
        lambda: truth(2 * position + 1 < length), move_down, carried=("heap", "position"), results=("heap", "position")
    )
    return _rise(above, heap, position, item, top)


def heapified(above: Above, heap: Buffer) -> Buffer:
    last = heap.length // 2 - 1

    def settle(count: Any) -> None:
        nonlocal heap
        heap = lowered(above, heap, last - count, heap.get(last - count))

    if not isinstance(heap.layout.item, Unset):
        for_stmt(range_(_index(heap.backend, last + 1)), settle, carried=("heap",), results=("heap",))
    return heap
