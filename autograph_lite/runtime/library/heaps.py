"""`heapq` and `bisect`, on a list whose items or length are traced."""

from __future__ import annotations

import _bisect  # Not `bisect` and `heapq`, which may be converted modules that are loading this one.
import _heapq
import functools
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.containers import ordering, sequences
from autograph_lite.runtime.containers.ordering import Above
from autograph_lite.runtime.containers.sequences import List
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.library import searches
from autograph_lite.runtime.library.containers import ordering_backend, sorted_
from autograph_lite.runtime.operators.branches import all_of, if_stmt
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import resizing
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins
from autograph_lite.runtime.values.trees import staging_backend

FORMS: dict[Any, Callable[..., Any]] = {}


def _form_of(builtin: Any, *, changes: bool = True, plain: Any = None) -> Callable[[Any], Any]:
    """Register what `builtin` does once its first argument is a stand-in."""

    def register(staged: Callable[..., Any]) -> Any:
        @takes_stand_ins
        def call(*arguments: Any, **keywords: Any) -> Any:
            owner = resizing.current(arguments[0]) if arguments else None
            if is_stand_in(owner) and not isinstance(owner, sequences.Sequence):
                return owner.staged_split(lambda each: call(each, *arguments[1:], **keywords))
            if not is_stand_in(owner):
                is_plain = type(owner) in (list, tuple)
                backend = (staging_backend(arguments) or ordering_backend(arguments)) if is_plain else None
                if backend is None or (plain and searches.can_count(arguments, keywords)):
                    result = (plain or builtin)(*arguments, **keywords)
                    merged_containers.verify(owner)
                    return result
                owner = resizing.widen(backend, owner) if changes else sequences.of(backend, owner)
                if owner is None:
                    cause = f"{builtin.__name__}() orders traced items in a list that code which is not converted holds"
                    raise refusal(cause, "Work on a copy of it.")
            return staged(owner, *arguments[1:], **keywords)

        FORMS[builtin] = call
        return staged

    return register


def _push(above: Above, heap: List, item: object) -> None:
    heap._store(ordering.raised(above, heap.contents.grown(1, heap._what), heap.contents.length, item))


def _first(heap: List) -> Any:
    return heap.contents.get(heap._position(0, IndexError("index out of range")), merged_containers.is_removed)


def _pop(above: Above, heap: List) -> Any:
    first, contents = _first(heap), heap.contents
    last = contents.get(contents.length - 1, merged_containers.is_removed)
    heap._store(ordering.lowered(above, contents.shrunk(), 0, last))
    return first


def _replace(above: Above, heap: List, item: object) -> Any:
    first = _first(heap)
    heap._store(ordering.lowered(above, heap.contents, 0, item))
    return first


def _push_pop(above: Above, heap: List, item: object) -> Any:
    def exchange() -> None:
        nonlocal item
        item = _replace(above, heap, item)

    if_stmt(all_of(heap, lambda: above(heap.contents.get(0), item)), exchange, None)
    return item


def _heapify(above: Above, heap: List) -> None:
    heap._store(ordering.heapified(above, heap.contents))


_OF_HEAPS: dict[str, Callable[..., Any]] = {"heappush": _push, "heappop": _pop, "heapreplace": _replace}
_OF_HEAPS |= {"heappushpop": _push_pop, "heapify": _heapify}
for _name, _staged in _OF_HEAPS.items():
    _form_of(getattr(_heapq, _name))(functools.partial(_staged, ordering.MIN_HEAP))
    # These are private before Python 3.14.
    if _for_max := getattr(_heapq, f"{_name}_max", None) or getattr(_heapq, f"_{_name}_max", None):
        _form_of(_for_max)(functools.partial(_staged, ordering.MAX_HEAP))


def _bisection(is_left: bool) -> Callable[..., Any]:
    def find(owner: List, x: object, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        owner._fail_if(compare(lo, "<", 0), ValueError("lo must be non-negative"))
        if hi is not None:
            owner._fail_if(compare(hi, ">", owner.staged_len()), IndexError("list index out of range"))
        end, by = owner.staged_len() if hi is None else hi, (lambda item: item) if key is None else converted(key)
        return ordering.bisect(owner.contents, x, lo, end, by, is_left)

    return find


def _insertion(is_left: bool) -> Callable[..., Any]:
    def insert(owner: List, x: object, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
        owner.insert(_bisection(is_left)(owner, x if key is None else converted(key)(x), lo, hi, key=key), x)

    return insert


for _side, _is_left in ("left", True), ("right", False):
    _search = getattr(_bisect, f"bisect_{_side}")
    _form_of(_search, changes=False, plain=searches.FORMS[_search])(_bisection(_is_left))
    _form_of(getattr(_bisect, f"insort_{_side}"))(_insertion(_is_left))


def extremes(function: object) -> Callable[..., Any] | None:
    """The form of `heapq.nsmallest` or `heapq.nlargest`, if `function` is one of them."""
    name = getattr(function, "__name__", "")
    if name not in ("nsmallest", "nlargest") or getattr(function, "__module__", "") != "heapq":
        return None

    @takes_stand_ins
    def call(n: Any, iterable: object, key: Any = None) -> Any:
        return items(sorted_(iterable, key=key, reverse=name == "nlargest"))[: converted(max)(n, 0)]

    return call
