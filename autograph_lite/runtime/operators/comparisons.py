"""Comparisons and `in`. Python takes the truth of each element's comparison, which a traced one does not have yet."""

from __future__ import annotations

import collections
import enum
import functools
import operator
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, symbolic_backend, tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.operators import integers, sizes, symbolic
from autograph_lite.runtime.operators.arithmetic import elementwise, lists_as_arrays
from autograph_lite.runtime.operators.branches import Thunk, all_of, and_, backend_of, not_, python_bool, truth
from autograph_lite.runtime.operators.iterators import TracedIterator, TracedRange, is_traced_range
from autograph_lite.runtime.operators.special_methods import class_attribute, converted, is_builtin, special_method
from autograph_lite.runtime.staging import diagnosis, tables
from autograph_lite.runtime.staging.branch import stage_if
from autograph_lite.runtime.values import aliases, dtypes, facts, promotion, recipes
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.side_table import SideTable
from autograph_lite.runtime.values.stand_ins import answer, is_stand_in, narrowed
from autograph_lite.runtime.values.trees import Tree, backend_within, is_numeric

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
compared: SideTable[tuple[object, str, object]] = SideTable()  # What each mask was made from.
_NEGATIONS = {"not in": "in", "is not": "is"}
_SEARCHED: tuple[Any, ...] = (tuple, list, collections.deque, type({}.values()))
_COLLECTIONS: tuple[Any, ...] = (*_SEARCHED, set, frozenset, dict, type({}.keys()))


def compare(left: object, symbol: str, right: object) -> Any:
    """``left <symbol> right``"""
    if is_stand_in(left) or is_stand_in(right):
        if (a := narrowed(left)) is not left or narrowed(right) is not right:
            return compare(a, symbol, narrowed(right))
        if symbol in _NEGATIONS:
            return not_(compare(left, _NEGATIONS[symbol], right))
        result = answer(lambda each: each.staged_compare(left, symbol, right), left, right)
        if result is not NotImplemented:
            return result
    if tracing():
        left, right = sizes.comparable(left, symbol, right)
    if symbol in ("in", "not in"):
        found = _as_python(left, "in", right, lambda: _contains(right, left))
        return found if symbol == "in" else not_(found)
    if symbol in ("is", "is not"):
        same = _is(left, right)
        return same if symbol == "is" else not_(same)
    if left is None or right is None or type(left) is str or type(right) is str:  # No graph holds these.
        return COMPARISONS[symbol](left, right)
    left, right = lists_as_arrays(left, right)
    symbolic.refuse_coinciding(left, right)
    if _compares_by_element(left, right, symbol) and (symbolic.is_within([left, right]) or backend_within(left, right)):
        return _as_python(left, symbol, right, lambda: python_bool(_compare_trees(Tree(left), symbol, Tree(right))))
    result = _converted_comparison(left, symbol, right)
    return _of_leaves(left, symbol, right) if result is NotImplemented else result


def _as_python(left: Any, symbol: str, right: Any, stage: Thunk) -> Any:
    if not state.axes:
        return stage()
    if symbol != "in":
        return tables.applied(COMPARISONS[symbol], (left, right), stage)
    if type(right) in (set, dict, type({}.keys())) and not backend_within(list(right)):
        right = frozenset(right)
    elif is_numpy(right) and recipes.recipe_of(left):
        right = tuple(right.flat)
    return tables.applied(operator.contains, (right, left), stage)


def _of_leaves(left: Any, symbol: str, right: Any) -> Any:
    if symbolic_backend(left) or symbolic_backend(right):
        if (known := symbolic.compared(left, COMPARISONS[symbol], right)) is not None:
            return known
        if is_numeric(left) and is_numeric(right):
            left, right = symbolic.traced(left), symbolic.traced(right)
    stage = functools.partial(_in_the_graph, left, symbol, right)
    return tables.computed(COMPARISONS[symbol], (left, right), stage, True) if state.axes else stage()


def _in_the_graph(left: Any, symbol: str, right: Any) -> Any:
    function, backend = COMPARISONS[symbol], tracer_backend(left) or tracer_backend(right)
    if backend is None:
        if state.merged and symbol in ("==", "!=") and class_attribute(type(left), "__eq__") is object.__eq__:
            if (same := merged_containers.are_same(left, right)) is not (left is right):
                return python_bool(same) if symbol == "==" else not_(same)
        return function(left, right)
    if integer_part(left):
        return integers.split(backend, left, lambda each: _of_leaves(each, symbol, right))
    if integer_part(right):
        return integers.split(backend, right, lambda each: _of_leaves(left, symbol, each))
    if state.numpy and not all(facts.facts_of(each).range for each in (left, right)):
        left, right = promotion.for_operator(backend, left, symbol, right)
    is_python = bool(facts.python_kind(left) and facts.python_kind(right))
    if is_python:
        for position, constant in enumerate((left, right)):
            if type(constant) is int and not integers.fits(backend, constant):
                if facts.python_kind((right, left)[position]) is not float:  # No integer of the graph is as large.
                    return function(*((constant, 0) if position == 0 else (0, constant)))
                left, right = (float(left), right) if position == 0 else (left, float(right))
    result = function(_comparable(backend, left, right), _comparable(backend, right, left))
    if not backend.is_traced(result):
        return result
    if is_python:
        return facts.as_bool(result, left, right)
    if aliases.has_axes(result) and backend.immutable_arrays and not (is_numpy(left) or is_numpy(right)):
        compared.set(result, (left, symbol, right))
    return facts.described(result, elementwise(result, [left, right], False)._replace(mask_at=None))


def _comparable(backend: Backend, value: object, other: object) -> Any:
    """`value` for the graph. A framework would give a Python integer the dtype of `other`, which may not hold it."""
    known = facts.facts_of(value)
    if known.is_python and known.range and backend.is_traced(other) and (of := backend.type_of(other)).kind == "int":
        held, limits = dtypes.exact_integers(of), dtypes.integer_limits(backend)
        if held.high < 1 << 16 and not held.covers(known.range) and limits.covers(known.range):
            return backend.cast(value, backend.type_of(0)._replace(weak=False, extra=of.extra))
    return dtypes.graph_constant(backend, value)


def _converted_comparison(left: Any, symbol: str, right: Any) -> Any:
    """Two objects of one class of the user's, compared by its own method or, for a dataclass, field by field."""
    kind = type(left)
    if kind is not type(right) or is_builtin(kind) or not tracing() or array_backend(left):
        return NotImplemented
    name = f"__{COMPARISONS[symbol].__name__}__"
    if method := special_method(left, name):
        return method(right)
    if (names := compared_fields(kind, symbol)) is not None:
        fields = [tuple(getattr(side, name) for name in names) for side in (left, right)]
        if backend_within(*fields) or symbolic.is_within(fields):
            return compare(fields[0], symbol, fields[1])
    return NotImplemented


def compared_fields(kind: type, symbol: str) -> list[str] | None:
    """The fields that a dataclass's generated method compares. None if it has no such method."""
    method = class_attribute(kind, "__eq__" if symbol == "!=" else f"__{COMPARISONS[symbol].__name__}__")
    code = getattr(method, "__code__", None)
    if not (code and code.co_filename == "<string>" and hasattr(kind, "__dataclass_fields__")):
        return None
    import dataclasses

    return [field.name for field in dataclasses.fields(kind) if field.compare]


def is_hashed_by_parts(value: object) -> bool:
    kind = type(value)
    return issubclass(kind, tuple) or (compared_fields(kind, "==") is not None and kind.__hash__ is not None)


def chain(symbols: Sequence[str], left: object, right: object, *rest: Thunk) -> Any:
    """``left < right < rest[0]() < ...``, with the given symbols."""
    first = compare(left, symbols[0], right)
    return and_(first, lambda: chain(symbols[1:], right, rest[0](), *rest[1:])) if rest else first


def chain_holds(symbols: Sequence[str], left: object, right: object, *rest: Thunk) -> Any:
    """The truth of a `chain`, which takes that of each comparison once."""
    first = compare(left, symbols[0], right)
    return all_of(first, lambda: chain_holds(symbols[1:], right, rest[0](), *rest[1:])) if rest else first


def _is(left: object, right: object) -> Any:
    traced, other = (left, right) if tracer_backend(left) else (right, left)
    if left is right or not tracer_backend(traced):
        return python_bool(merged_containers.are_same(left, right)) if state.merged else left is right
    kinds = facts.python_types(traced)
    if isinstance(other, enum.Enum) and kinds == {type(other)}:
        return python_bool(traced == int(other.value))
    if type(other) is not bool:
        arrays = all(array_backend(side) and aliases.has_axes(side) for side in (left, right))
        for loop in state.loops if arrays else ():
            loop.tests_identity = True
        members = kinds & facts.python_types(other) - {bool, int, float, complex, object}
        if type(other) in (int, float) and type(other) in kinds:  # A sentinel, such as math.inf.
            raise refusal("A traced number is compared with `is`, but a graph keeps only its value", "Use `==`.")
        if members or (arrays and aliases.overlap(aliases.origins(left), aliases.origins(right))):
            if members or aliases.root_of(left) is not aliases.root_of(right):
                raise refusal(
                    "These two may or may not be the same object, depending on a traced value", "Compare their values."
                )
        return False
    if kinds == {bool}:
        return traced if other else not_(traced)
    of = backend_of(traced).type_of(traced)
    if bool in kinds or (of.kind == "bool" and not of.shape):
        raise refusal(f"A traced value is compared with `is {other}`", "Test its truth: `if flag:` or `if not flag:`.")
    return False


def _compares_by_element(left: object, right: object, symbol: str) -> bool:
    for base in tuple, list, dict, collections.deque:
        if issubclass(type(left), base) and issubclass(type(right), base):
            inherited = all(class_attribute(type(side), "__eq__") is base.__eq__ for side in (left, right))
            return inherited and (base is not dict or symbol in ("==", "!="))
    return False


def _compare_trees(left: Tree, symbol: str, right: Tree) -> Any:
    if is_stand_in(left.value) or is_stand_in(right.value):
        return truth(compare(left.value, symbol, right.value))
    if not _compares_by_element(left.value, right.value, symbol):
        result = _converted_comparison(left.value, symbol, right.value)
        return truth(_of_leaves(left.value, symbol, right.value) if result is NotImplemented else result)
    if symbol == "!=":
        return not_(_compare_trees(left, "==", right))
    if isinstance(left.value, dict):
        if left.value.keys() != right.value.keys():
            return False
        pairs = [(Tree(value), Tree(right.value[key])) for key, value in left.value.items()]
    else:
        pairs = [(Tree(a), Tree(b)) for a, b in zip(left.value, right.value, strict=False)]
    if symbol != "==" and not all(is_numeric(a.value) and is_numeric(b.value) for a, b in pairs):
        return _first_difference(pairs, symbol, COMPARISONS[symbol](len(left.value), len(right.value)))
    # From the last pair back: the first pair that differs decides, and if none does the lengths do.
    result = COMPARISONS[symbol](len(left.value), len(right.value))
    if symbol == "==" and not result:
        return False
    for a, b in reversed(pairs):
        same = _equal(a, b)
        if same is not True:
            differing = False if symbol == "==" else _compare_trees(a, symbol, b)
            result = differing if same is False else backend_of(same).apply("where", same, result, differing)
    return result


def _first_difference(pairs: list[tuple[Tree, Tree]], symbol: str, otherwise: bool) -> Any:
    """Later items may have no order, as in a heap of priorities and objects, so they are compared only on a tie."""
    if not pairs:
        return otherwise

    def order() -> Any:
        try:
            return _compare_trees(pairs[0][0], symbol, pairs[0][1])
        except TypeError as error:
            if not diagnosis.has_left_the_runtime(error):
                diagnosis.blame_alternative(error)
            raise

    if type(same := _equal(*pairs[0])) is bool:
        return _first_difference(pairs[1:], symbol, otherwise) if same else order()
    return stage_if(
        backend_of(same), same, lambda: _first_difference(pairs[1:], symbol, otherwise), order, in_test=True
    )


def _equal(a: Tree, b: Tree) -> Any:
    if a.value is b.value:
        return True
    are_ordinary = not (is_stand_in(a.value) or is_stand_in(b.value))
    if are_ordinary and (is_numeric(a.value) != is_numeric(b.value)) and backend_within(a.value, b.value):
        return False
    return _compare_trees(a, "==", b)


def _contains(container: Any, item: Any) -> Any:
    if type(container) is range or array_backend(container) or is_numpy(container):
        item = symbolic.traced(item)
    if is_traced_range(container) or (type(container) is range and tracer_backend(item)):
        return python_bool(_in_range(container, item))
    backend: Backend | None = tracer_backend(container) or tracer_backend(item)
    if backend and (array_backend(container) or is_numpy(container)):
        return python_bool(
            truth(backend.apply("any", backend.apply("equal", dtypes.graph_constant(backend, container), item)))
        )
    if isinstance(container, (GeneratorType, TracedIterator)) and tracing():
        return converted(any)(converted(map)(lambda member: _equal(Tree(member), Tree(item)), container))
    if method := special_method(container, "__contains__"):
        return python_bool(truth(method(item)))
    base = next((base for base in _COLLECTIONS if issubclass(type(container), base)), None)
    shows_members = base in _SEARCHED or (base and state.has_symbolic_keys)
    searched = (item, list(container)) if shows_members and type(container) is base else item
    if base is None or not (backend_within(searched) or symbolic.is_within(searched)):
        if base and state.merged:
            merged_containers.refuse_search(item, container)
        return item in container
    matches = [match for member in container if (match := _equal(Tree(member), Tree(item))) is not False]
    if not matches or any(match is True for match in matches):
        return bool(matches)
    return python_bool(functools.reduce(lambda a, b: backend_of(a).apply("logical_or", a, b), matches))


def _in_range(span: Any, item: Any) -> Any:
    position = (item - span.start) // span.step
    length = span.length() if type(span) is TracedRange else len(span)
    return truth((span.start + position * span.step == item) & (position >= 0) & (position < length))
