"""Comparisons and `in`. Python takes the truth of each element's comparison, which a traced one does not have yet."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators.logic import Thunk, all_of, and_, backend_of, not_, truth
from autograph_lite.runtime.operators.methods import class_attribute, special_method
from autograph_lite.runtime.operators.sequences import TracedRange
from autograph_lite.runtime.staging import provenance
from autograph_lite.runtime.staging.trees import Tree, backend_within, is_numeric
from autograph_lite.runtime.staging.writes import is_numpy

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COLLECTIONS = (tuple, list, set, frozenset, dict, type({}.keys()), type({}.values()))


def compare(left: Any, symbol: str, right: Any) -> Any:
    """``left <symbol> right``"""
    if symbol in ("in", "not in"):
        found = _contains(right, left)
        return found if symbol == "in" else not_(found)
    if symbol in ("is", "is not"):
        same = _is(left, right)
        return same if symbol == "is" else not_(same)
    if _compares_by_element(left, right, symbol) and backend_within(left, right):
        return _python_bool(_compare_trees(Tree(left), symbol, Tree(right)))
    result = _OPERATORS[symbol](left, right)
    if tracer_backend(result) and _is_python_number(left) and _is_python_number(right):
        provenance.as_python(result, bool)
    return result


def chain(symbols: Sequence[str], left: Any, right: Any, *rest: Thunk) -> Any:
    """``left < right < rest[0]() < ...``, with the given symbols."""
    first = compare(left, symbols[0], right)
    return and_(first, lambda: chain(symbols[1:], right, rest[0](), *rest[1:])) if rest else first


def chain_holds(symbols: Sequence[str], left: Any, right: Any, *rest: Thunk) -> Any:
    """The truth of a `chain`, which takes that of each comparison once."""
    first = compare(left, symbols[0], right)
    return all_of(first, lambda: chain_holds(symbols[1:], right, rest[0](), *rest[1:])) if rest else first


def number(value: Any) -> Any:
    """An operand of arithmetic. ``True + True`` is 2 in Python, but True for arrays."""
    if type(value) is not bool and bool in provenance.python_types(value):
        backend = backend_of(value)
        if backend.type_of(value).kind == "bool":
            return provenance.as_python(backend.apply("where", value, 1, 0), int)
    return value


def _is_python_number(value: Any) -> bool:
    if kinds := provenance.python_types(value):
        return object not in kinds
    backend = tracer_backend(value)
    return bool(backend and backend.type_of(value).weak and not backend.type_of(value).shape)


def _python_bool(value: Any) -> Any:
    return value if type(value) is bool else provenance.as_python(backend_of(value).apply("copy", value), bool)


def _is(left: Any, right: Any) -> Any:
    traced, other = (left, right) if tracer_backend(left) else (right, left)
    if type(other) is not bool or not tracer_backend(traced):
        return left is right
    kinds = provenance.python_types(traced)
    if kinds == {bool}:
        return traced if other else not_(traced)
    of = backend_of(traced).type_of(traced)
    if bool in kinds or (of.kind == "bool" and not of.shape):
        raise refusal(f"A traced value is compared with `is {other}`", "Test its truth: `if flag:` or `if not flag:`.")
    return False


def _compares_by_element(left: Any, right: Any, symbol: str) -> bool:
    for base in tuple, list, dict:
        if issubclass(type(left), base) and issubclass(type(right), base):
            inherited = all(class_attribute(type(side), "__eq__") is base.__eq__ for side in (left, right))
            return inherited and (base is not dict or symbol in ("==", "!="))
    return False


def _compare_trees(left: Tree, symbol: str, right: Tree) -> Any:
    if not _compares_by_element(left.value, right.value, symbol):
        return truth(_OPERATORS[symbol](left.value, right.value))
    if symbol == "!=":
        return not_(_compare_trees(left, "==", right))
    if isinstance(left.value, dict):
        if left.value.keys() != right.value.keys():
            return False
        pairs = [(Tree(value), Tree(right.value[key])) for key, value in left.value.items()]
    else:
        pairs = [(Tree(a), Tree(b)) for a, b in zip(left.value, right.value, strict=False)]
    # From the last pair back: the first pair that differs decides, and if none does the lengths do.
    result = _OPERATORS[symbol](len(left.value), len(right.value))
    if symbol == "==" and not result:
        return False
    for a, b in reversed(pairs):
        same = _equal(a, b)
        if same is not True:
            differing = False if symbol == "==" else _compare_trees(a, symbol, b)
            result = differing if same is False else backend_of(same).apply("where", same, result, differing)
    return result


def _equal(a: Tree, b: Tree) -> Any:
    if a.value is b.value:
        return True
    if (is_numeric(a.value) != is_numeric(b.value)) and backend_within(a.value, b.value):
        return False
    return _compare_trees(a, "==", b)


def _contains(container: Any, item: Any) -> Any:
    if type(container) is TracedRange or (type(container) is range and tracer_backend(item)):
        return _python_bool(_in_range(container, item))
    backend: Backend | None = tracer_backend(container) or tracer_backend(item)
    if backend and (array_backend(container) or is_numpy(container)):
        return _python_bool(truth(backend.apply("any", backend.apply("equal", container, item))))
    if method := special_method(container, "__contains__"):
        return _python_bool(truth(method(item)))
    base = next((base for base in _COLLECTIONS if issubclass(type(container), base)), None)
    searched = (item, list(container)) if base in (tuple, list, _COLLECTIONS[-1]) and type(container) is base else item
    if base is None or not (backend := backend_within(searched)):
        return item in container
    matches = [match for member in container if (match := _equal(Tree(member), Tree(item))) is not False]
    if not matches or any(match is True for match in matches):
        return bool(matches)
    return _python_bool(functools.reduce(lambda a, b: backend.apply("logical_or", a, b), matches))


def _in_range(span: Any, item: Any) -> Any:
    position = (item - span.start) // span.step
    length = span.length() if type(span) is TracedRange else len(span)
    return truth((span.start + position * span.step == item) & (position >= 0) & (position < length))
