"""Arithmetic on values that have recipes. Where the graph's would differ, it reads a table that Python has made."""

from __future__ import annotations

import collections
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import keep_in_python, state
from autograph_lite.runtime.staging.traced_index import element
from autograph_lite.runtime.values import aliases, dtypes, recipes
from autograph_lite.runtime.values.facts import Facts, described, facts_of
from autograph_lite.runtime.values.recipes import MOST_VALUES, Position, Recipe, recipe_of
from autograph_lite.runtime.values.trees import Tree

_UNREACHED = object()
_INERT = (str, range, frozenset, type(None))


def needs_python(value: object, reason: str) -> None:
    """Give up the graph loop if this value would be plain without it."""
    if (recipe := recipe_of(value)) and recipe.is_known():
        raise keep_in_python(reason)


def computed(function: Callable[..., Any], operands: Sequence[Any], stage: Callable[[], Any], is_whole: bool) -> Any:
    """``stage()``, which is ``function(*operands)``. It `is_whole` if it gives an integer for integers."""
    recipe = recipes.derived(function, *operands)
    if recipe is None:
        return stage()
    backend = next(filter(None, map(tracer_backend, operands)))
    has_arrays = any(map(aliases.has_axes, operands))
    known = list(map(facts_of, operands))
    is_exact = is_whole and all(each.range and each.python_types <= {int, bool} for each in known)
    if not is_exact and recipe.is_known():
        if has_arrays:
            raise keep_in_python("NumPy computes with its index")
        if recipe.size <= MOST_VALUES:
            return _table(backend, recipe)
    result = stage()
    if backend.is_traced(result) and not any(result is each for each in operands):
        recipes.attach(result, recipe)
    return result


def applied(function: Callable[..., Any], arguments: Sequence[Any], stage: Callable[[], Any]) -> Any:
    """``stage()``, which is ``function(*arguments)``, where those may be containers and the graph may lack a form."""
    tree = Tree(tuple(arguments))
    leaves = list(tree.leaves())
    given = {at: leaf for at, leaf in enumerate(leaves) if type(leaf) not in _INERT}

    def compute(*values: Any) -> Any:
        plain = dict(zip(given, values, strict=True))
        return function(*tree.rebuilt(plain.get(at, leaf) for at, leaf in enumerate(leaves)))

    recipe = None if any(map(aliases.has_axes, given.values())) else recipes.derived(compute, *given.values())
    if recipe is None or recipe.size > MOST_VALUES:
        return stage()
    backend = next(filter(None, map(tracer_backend, leaves)))
    if recipe.is_known():
        return _table(backend, recipe)
    for carry in recipe.unknown():
        carry.is_awaited = True
    with warnings.catch_warnings():  # Python may not come here in the first iteration.
        warnings.simplefilter("ignore")
        example = evaluated(recipe, collections.defaultdict(int))
    return _read(backend, recipe, [example], recipe.axes[-1].index * 0)


def require(function: Callable[..., Any], *operands: Any) -> None:
    """Give up the graph loop if Python's ``function(*operands)`` would raise in some iteration."""
    if (recipe := recipes.derived(function, *operands)) and recipe.is_known() and recipe.size <= MOST_VALUES:
        collections.deque(_values(recipe), 0)


def decides(condition: object) -> bool:
    """Whether Python has been asked for the truth of this condition in each iteration."""
    recipe = recipe_of(condition)
    return bool(recipe and recipe.is_known() and recipe.size <= MOST_VALUES)


def constant_truth(value: object) -> bool | None:
    """Its truth, if that is the same in all the iterations that come here."""
    recipe = recipe_of(value)
    if not (recipe and decides(value)):
        return None
    truths = (bool(each) for each in _values(recipe) if each is not _UNREACHED)
    first = next(truths, False)
    return first if all(each is first for each in truths) else None


def evaluated(part: Any, position: Position) -> Any:
    try:
        return recipes.value_at(part, position)
    except Exception as error:
        raise keep_in_python(f"its own arithmetic raises {type(error).__name__}") from None


def _values(recipe: Recipe) -> Iterator[Any]:
    """One for each iteration of the nest, in order."""
    axes = set(recipe.axes)
    guards = [(recipe_of(condition), holds) for region in state.regions for condition, holds in region.guards()]
    known = [(guard, holds) for guard, holds in guards if guard and axes.issuperset(guard.axes) and guard.is_known()]
    triangular = [(axis, axis.count) for axis in recipe.axes if axis.count]
    for numbers in itertools.product(*(range(axis.length) for axis in recipe.axes)):
        position = dict(zip(recipe.axes, numbers, strict=True))
        is_made = not triangular or all(position[axis] < evaluated(count, position) for axis, count in triangular)
        is_reached = is_made and (not known or all(bool(evaluated(each, position)) is holds for each, holds in known))
        yield evaluated(recipe, position) if is_reached else _UNREACHED


def _table(backend: Backend, recipe: Recipe) -> Any:
    values = list(_values(recipe))
    example = next((value for value in values if value is not _UNREACHED), 0)
    values = [example if value is _UNREACHED else value for value in values]
    kinds, index = set(map(type, values)), 0
    if len(kinds) == 1 and values.count(example) == len(values) and (example or kinds <= {bool, int}):
        return example
    for axis in recipe.axes:
        index = axis.index if type(index) is int else index * axis.length + axis.index
    return _read(backend, recipe, values, index)


def _read(backend: Backend, recipe: Recipe, values: list[Any], index: Any) -> Any:
    kinds, example = set(map(type, values)), values[0]
    if kinds <= {bool, int, float}:
        result = element(backend, values, index)
    elif kinds == {complex}:
        result = backend.get_item(backend.apply("asarray", values), index)
        result = backend.cast(result, backend.type_of(example)._replace(extra=backend.type_of(result).extra))
        described(result, Facts(frozenset(kinds)))
    elif len(kinds) == 1 and recipes.is_number(example):
        table = sys.modules["numpy"].array(values)
        result = backend.get_item(dtypes.graph_constant(backend, table), index)
        described(result, Facts(range=dtypes.numpy_range(table)))
    else:
        raise keep_in_python(f"its index gives a {type(example).__name__}")
    if backend.is_traced(result):
        recipes.attach(described(result, facts_of(result)._replace(is_static=True)), recipe)
    return result
