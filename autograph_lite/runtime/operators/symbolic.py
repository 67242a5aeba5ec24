"""Symbolic sizes, as `jax.export` makes them. One stays symbolic while it can, since a shape needs that.

Where the framework cannot answer for it, it becomes a traced integer.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import symbolic_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values.facts import described, facts_of
from autograph_lite.runtime.values.trees import is_equal, is_numeric

_KEEP_SYMBOLIC = ("+", "-", "*", "//", "%")
_HASHED: tuple[Any, ...] = (set, frozenset, dict, type({}.keys()))


def traced(value: Any) -> Any:
    """A symbolic size as a traced integer. The same in a tuple or a list. Anything else as it is."""
    if (type(value) is tuple or type(value) is list) and is_within(value):
        return type(value)(map(traced, value))
    if issubclass(type(value), tuple) and hasattr(value, "_make") and is_within(value):
        return value._make(map(traced, value))
    backend = symbolic_backend(value)
    return described(backend.cast(value, backend.type_of(0)), facts_of(value)) if backend else value


def backend_of_sizes(*values: object) -> Backend | None:
    """The backend of these symbolic sizes, of which some may be plain integers. None if there is anything else."""
    backends = [symbolic_backend(value) for value in values if type(value) is not int]
    return backends[0] if backends and all(backends) else None


def is_within(value: object) -> bool:
    """Whether it is a symbolic size, or has one among its items, as a shape does. A dict's keys do not count."""
    todo: list[Any] = [value]
    seen = set()
    for each in todo:  # The list grows.
        kind: Any = type(each)
        if kind is list or kind is dict or kind is collections.deque or issubclass(kind, tuple):
            items = each.values() if kind is dict else tuple.__iter__(each) if issubclass(kind, tuple) else each
            todo += () if id(each) in seen else items
            seen.add(id(each))
        elif symbolic_backend(each):
            return True
    return False


def for_arithmetic(left: Any, symbol: str, right: Any) -> tuple[Any, Any]:
    if not (symbolic_backend(left) or symbolic_backend(right)):
        return left, right
    is_polynomial = symbol in _KEEP_SYMBOLIC or (symbol == "**" and type(right) is int and right >= 0)
    if symbol in ("//", "%") and symbolic_backend(right) and compared(right, operator.ne, 0) is None:
        is_polynomial = False  # Where the framework works out such a size, a zero divisor ends the process.
    if (is_polynomial and backend_of_sizes(left, right)) or not (is_numeric(left) and is_numeric(right)):
        return left, right
    if is_polynomial and any(_is_numpy_integer(side) for side in (left, right)):
        return left, right
    return traced(left), traced(right)


def _is_numpy_integer(value: Any) -> bool:
    return type(value).__module__ == "numpy" and not value.shape and value.dtype.kind in "iu"


def compared(left: Any, function: Callable[[Any, Any], Any], right: Any) -> bool | None:
    """The result of a comparison of sizes, if it is the same whatever they turn out to be."""
    if not (backend := backend_of_sizes(left, right)):
        return None
    if function in (operator.eq, operator.ne):  # JAX takes sizes to differ unless it can show that they are equal.
        orders = [compared(left, each, right) for each in (operator.le, operator.ge)]
        is_equal = False if False in orders else None if None in orders else True
        return None if is_equal is None else is_equal == (function is operator.eq)
    try:
        return bool(function(left, right))
    except Exception as error:
        if not backend.is_tracing_error(error):
            raise
        return None


def _are_equal(a: Any, b: Any) -> bool | None:
    """Whether two keys are equal, if that is the same whatever their sizes turn out to be."""
    if issubclass(type(a), tuple) and issubclass(type(b), tuple):
        parts = list(map(_are_equal, a, b))
        return False if len(a) != len(b) or False in parts else None if None in parts else True
    if not (is_numeric(a) and is_numeric(b)):
        return is_equal(a, b)
    if symbolic_backend(a) or symbolic_backend(b):
        return compared(a, operator.eq, b)
    return a == b if type(a) is type(b) is int else True  # It takes only one part that differs.


def may_coincide(keys: Sequence[object], held: Iterable[object] = ()) -> bool:
    """Whether one of `keys` equals another, or one that is `held`, for some sizes only. A hash would miss that."""
    if not (state.has_symbolic_keys or is_within(keys)):
        return False
    held = list(held)
    own = list(filter(is_within, keys))
    state.has_symbolic_keys |= bool(own)
    pairs = (own, [*keys, *held]), (filter(is_within, held), keys)
    return any(_are_equal(a, b) is None for first, second in pairs for a in first for b in second)


def as_keys(keys: Any) -> Any:
    """The keys of a new dict, or the members of a new set. They are traced if it is unknown how many differ."""
    return traced(keys) if type(keys) is list and may_coincide(keys) else keys


def as_changed_key(container: Any, key: object) -> Any:
    """The key to add to a dict or a set, or to remove from it."""
    if not may_coincide([key], container):
        return key
    if is_within(list(container)) or not is_within(key):
        raise _unknown_keys()
    return traced(key)


def refuse_coinciding(*containers: Any) -> None:
    """Python is about to match the keys of these dicts and sets by their hashes."""
    if state.has_symbolic_keys and all(issubclass(type(each), _HASHED) for each in containers):
        refuse_as_keys([key for each in containers for key in each])


def refuse_as_keys(keys: Sequence[object], held: Iterable[object] = ()) -> None:
    if may_coincide(keys, held):
        raise _unknown_keys()


def _unknown_keys() -> Exception:
    return refusal(
        "A symbolic size is in a key of a dict or a member of a set, and for some sizes it equals another one here",
        "Keep them in a list and compare them with `==`, or make the whole dict or set in one display.",
    )
