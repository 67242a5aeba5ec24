"""`sum`, `any`, `all`, `min`, `max`, and the `next` of a generator expression."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, GeneratorType
from typing import Any

from autograph_lite.conversion.marks import generated_name
from autograph_lite.frameworks.active import tracer_backend, tracing
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.containers.sequences import List, Sequence
from autograph_lite.runtime.containers.sets import Set
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.library.framework_calls import refuse_counting
from autograph_lite.runtime.operators import symbolic
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import Thunk, any_of, backend_of, bool_, if_exp, if_stmt, not_, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.iterators import Rows
from autograph_lite.runtime.operators.loops import cursors, iterables, optional
from autograph_lite.runtime.operators.loops.statements import for_stmt
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values import promotion
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins

_COLLECTORS = (list, tuple, set, dict, sorted, collections.Counter, collections.deque)


class Maybe(Reachable):
    """A term of a generator whose filter is traced."""

    def __init__(self, keep: Any, term: Thunk) -> None:
        self.keep, self.term = keep, term


def when(keep: object, term: Thunk) -> Any:
    return term() if keep is True else Maybe(keep, term)


class Terms(Reachable):
    """The terms of a generator expression, which can be made for one item of its source at a time."""

    def __init__(self, generate: Callable[[Any], Iterator[Any]], source: Any) -> None:
        self.generate, self.source = generate, source

    @property
    def filters(self) -> bool:
        codes = [self.generate.__code__]
        for code in codes:  # The list grows.
            if (
                code is codes[0]
                or (generated_name(code) or code.co_name) == "<lambda>"
                or "inner_terms" in code.co_names
            ):
                codes += [each for each in code.co_consts if type(each) is CodeType]
        return any("when" in code.co_names for code in codes)


def inner_terms(generate: Callable[[Any], Iterator[Any]], read: Thunk, keep: object = True) -> Iterable[Any]:
    """The terms of a generator expression's later clauses. If they may be a graph loop, one term stands for all."""
    if keep is not True:
        return (Maybe(keep, lambda: Terms(generate, read())),)
    source = iterables.iterable(read())
    is_long = state.loops and (type(source) is Rows or (type(source) is range and source[3:]))
    return (
        (Terms(generate, source),)
        if is_long or (tracing() and iterables.has_traced_length(source))
        else generate(source)
    )


def reduce(
    function: object, generate: Callable[[Any], Iterator[Any]], source: object, /, *rest: Any, **keywords: Any
) -> Any:
    """``function(generate(source), *rest, **keywords)``, where `function` may be one of these builtins."""
    # Export puts a `max` and a `min` of its own in their place while it traces.
    if any(function is builtin for builtin in (*FORMS, max, min, next, *_COLLECTORS)) and tracing():
        return converted(function)(Terms(generate, source), *rest, **keywords)
    return converted(function)(generate(iterables.iterable(source)), *rest, **keywords)


def generated(generate: Callable[[Any], Iterator[Any]], source: object) -> Iterator[Any]:
    """A generator expression with one `for`. It stays a generator unless its end may come to be traced."""
    source = iterables.iterable(source)
    if not (state.activations and (Terms(generate, source).filters or iterables.has_traced_length(source))):
        return generate(source)

    def produce(item: object, emit: Callable[[Any], None]) -> None:
        for term in generate((item,)):
            if type(term) is Maybe:
                if_stmt(term.keep, lambda term=term: emit(term.term()), None)  # type: ignore[misc]
            else:
                emit(term)

    return cursors.Generated(source, produce)


def _fold(terms: Any, start: Any, step: Callable[[Any, Any], Any], ends_on: bool | None = None) -> Any:
    """A reduction, run as a loop like any of the user's. It ends early once its value is `ends_on`."""
    value = start

    def take(term: object) -> None:
        nonlocal value
        if type(term) is Terms:
            return each_of(term)
        if type(term) is not Maybe:
            value = step(value, term)
            return None

        return if_stmt(term.keep, lambda: take(term.term()), None)

    def loop(source: Any, each: Callable[[Any], None]) -> None:
        done = False

        def body(item: Any) -> None:
            nonlocal done
            each(item)
            if ends_on is not None:
                done = value if ends_on else not_(value)

        for_stmt(source, body, stop=None if ends_on is None else lambda: done, results=("done",))

    def each_of(given: Terms) -> None:
        generate = given.generate
        loop(given.source, lambda item: loop(generate((item,)), take))

    if type(terms) is Terms:
        each_of(terms)
    else:
        loop(terms, take)
    return value


def each_term(terms: Any, use: Callable[[Any], object]) -> None:
    """A loop over an iterable, or over the terms of a generator expression."""
    _fold(terms, None, lambda _, term: (use(term), None)[1])


def unordered(terms: Any) -> Any:
    """For a consumer whose result does not depend on their order."""
    if type(terms) is Terms:
        return Terms(terms.generate, iterables.in_any_order(terms.source))
    return (
        iterables.iterable(iterables.in_any_order(terms))
        if is_stand_in(terms) or type(terms) is GeneratorType
        else terms
    )


def _vector(value: object) -> Backend | None:
    """The backend of a traced array with one axis, which one operation can reduce."""
    backend = tracer_backend(value)
    return backend if backend and len(backend.type_of(value).shape) == 1 else None


def _is_filled(backend: Backend, vector: object) -> bool:
    """Whether it is known to have an item."""
    return type(size := backend.type_of(vector).shape[0]) is int and size > 0


def sum_(*arguments: Any, **keywords: Any) -> Any:
    if not (1 <= len(arguments) + len(keywords) <= 2 and arguments and set(keywords) <= {"start"} and tracing()):
        return sum(*arguments, **keywords)
    terms, start = (unordered(arguments[0]), *arguments[1:], keywords.get("start", 0))[:2]
    if backend := tracer_backend(terms):
        refuse_counting("sum", terms)
        total = backend.apply("sum", terms, 0)
        if state.numpy and type(start) is int and backend.type_of(terms).kind == "int":  # `+` does not widen.
            total = promotion.as_dtype(backend, total, promotion.dtype_of_array(terms))
        return binary(start, "+", total)
    is_generated = type(terms) is Terms
    source = iterables.iterable(terms.source) if is_generated else terms
    if iterables.may_be_traced(source):
        return _fold(Terms(terms.generate, source) if is_generated else source, start, _add)
    total = start

    def add_terms(item: object) -> None:
        nonlocal total
        total = _fold(terms.generate((item,)), total, _add)

    if is_generated and optional.run_as_graph(source, add_terms):
        return total
    # The builtin rounds in its own way, so it does the sum for as long as nothing is traced.
    remaining = iter(terms.generate(source) if is_generated else source)
    first_traced: list[Any] = []

    def is_concrete(term: object) -> bool:
        if type(term) in (Maybe, Terms) or tracer_backend(term) or is_stand_in(term):
            first_traced.append(term)
        return not first_traced

    starts_traced = tracer_backend(start) or is_stand_in(start)
    total = start if starts_traced else sum(itertools.takewhile(is_concrete, remaining), start)
    if first_traced or starts_traced:
        return _fold(itertools.chain(first_traced, remaining), total, _add)
    return total


@takes_stand_ins
def product(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) != 1 or not set(keywords) <= {"start"}:
        return math.prod(*arguments, **keywords)
    return folded(lambda a, b: binary(a, "*", b), unordered(arguments[0]), keywords.get("start", 1))


def folded(step: Callable[[Any, Any], Any], source: object, *start: Any) -> Any:
    """`functools.reduce`"""
    items = iterables.iterable(source)
    if not iterables.has_traced_length(items):
        return functools.reduce(step, items, *start)
    items = iter(items)
    return _fold(items, start[0] if start else converted(next)(items), step)


def _add(total: object, term: object) -> Any:
    return binary(total, "+", term)


def _any_or_all(builtin: Callable[..., Any], ends_on: bool) -> Callable[..., Any]:

    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) != 1 or keywords or not tracing():
            return builtin(*arguments, **keywords)
        terms = unordered(arguments[0])
        if backend := _vector(terms):
            return bool_(backend.apply(builtin.__name__, terms))
        if type(terms) in (list, tuple):  # Its items exist already, so there is nothing to cut short.
            return bool_(_eagerly(terms, ends_on))
        return bool_(_fold(terms, not ends_on, lambda _, term: truth(term), ends_on))

    return call


def _eagerly(terms: Iterable[Any], ends_on: bool) -> Any:
    result: Any = not ends_on
    for term in map(truth, terms):
        if term is ends_on:
            return ends_on
        if type(term) is not bool:
            result = backend_of(term).apply("logical_or" if ends_on else "logical_and", result, term)
    return result


def first(terms: Terms, *default: Any) -> Any:
    item: Any  # Like a variable of the user's, it is unbound until there is one.

    def step(_: object, term: object) -> bool:
        nonlocal item
        item = term
        return True

    found = _fold(terms, False, step, ends_on=True)
    if found is False:
        return next(iter(()), *default)
    if found is not True and default:
        return select(backend_of(found), found, item, default[0], "the result of next()")
    if found is not True:
        checks.fail_if(backend_of(found), not_(found), StopIteration())
    return item


def _extreme(builtin: Callable[..., Any], symbol: str) -> Callable[..., Any]:
    name = builtin.__name__

    def call(*arguments: Any, **keywords: Any) -> Any:
        allowed = {"key", "default"} if len(arguments) == 1 else {"key"}
        if not arguments or not set(keywords) <= allowed or not tracing():
            return builtin(*arguments, **keywords)
        terms: Any = arguments[0] if len(arguments) == 1 else arguments
        key = None if keywords.get("key") is None else converted(keywords["key"])
        terms = unordered(terms) if key is None else terms
        if key is None and type(terms) in (list, tuple) and (backend := symbolic.backend_of_sizes(*terms)):
            return functools.reduce(functools.partial(_extreme_size, backend, builtin), terms)
        if key is None and (backend := _vector(terms)) and _is_filled(backend, terms):
            return _extreme_of_vector(backend, terms, name)
        if key and type(terms) is Set and terms.is_ordered is not True:
            return _only_best(terms, builtin, symbol, key, keywords)
        if key and isinstance(terms, Sequence) and terms.contents.layout.has_mutable_items():
            return _best_item(terms, builtin, symbol, key, keywords)
        return _best(terms, builtin, symbol, key, keywords)

    return call


def _extreme_size(backend: Backend, builtin: Callable[..., Any], a: Any, b: Any) -> Any:
    return builtin(a, b) if type(a) is type(b) is int else backend.apply(f"{builtin.__name__}imum", a, b)


def _only_best(members: Set, builtin: Callable[..., Any], symbol: str, key: Any, keywords: dict[str, Any]) -> Any:
    """A set's order decides only between members with equal keys, which a check rules out."""
    listed = List(members.contents)
    keys = listed.mapped(lambda at: key(listed[at]))

    def read() -> Any:
        position = _best(iterables.range_(keys.staged_len()), builtin, symbol, lambda at: keys[at], {})
        error = RuntimeError(f"{builtin.__name__}() finds equal keys in a set of traced members. Sort the set first")
        checks.fail_past_limit(members.staged_backend, compare(keys.count(keys[position]), "!=", 1), error)
        return listed[position]

    return if_exp(members, read, lambda: keywords["default"]) if "default" in keywords else read()


def _best_item(terms: Sequence, builtin: Callable[..., Any], symbol: str, key: Any, keywords: dict[str, Any]) -> Any:
    """It is read by its position, so that a change to it can be written back."""

    def read() -> Any:
        return terms[_best(iterables.range_(terms.staged_len()), builtin, symbol, lambda at: key(terms[at]), {})]

    return if_exp(terms, read, lambda: keywords["default"]) if "default" in keywords else read()


def is_bound(read: Thunk) -> bool:
    """A loop may carry a flag from its first trace, before the variable that the flag speaks of has any value."""
    try:
        read()
    except NameError:
        return False
    return True


def _best(terms: object, builtin: Callable[..., Any], symbol: str, key: Any, keywords: dict[str, Any]) -> Any:
    label = f"the result of {builtin.__name__}()"
    best: tuple[Any, Any]  # The best item and its key. Like a variable of the user's, it is unbound until there is one.

    def step(found: object, item: Any) -> bool:
        nonlocal best
        new = (item, key(item)) if key else (item,) * 2
        is_first = found is False or not is_bound(lambda: best)
        wins = is_first or any_of(not_(found), lambda: compare(new[1], symbol, best[1]))
        if wins is not False:
            best = new if wins is True else select(backend_of(wins), wins, new, best, label)
        return True

    found = _fold(_first_apart(terms), False, step)
    if found is False:
        return builtin((), **keywords)
    if found is not True:
        if "default" in keywords:
            return select(backend_of(found), found, best[0], keywords["default"], label)
        checks.fail_if(backend_of(found), not_(found), ValueError(f"{builtin.__name__}() arg is an empty sequence"))
    return best[0]


def _first_apart(terms: Any) -> Any:
    """With the first term taken before the loop, the loop only compares, and so can be vectorised."""
    if type(terms) is not Terms or terms.filters:
        return terms
    source = iterables.iterable(terms.source)
    is_known = any(type(source) is kind for kind in (range, Rows, enumerate, zip))
    if not is_known or iterables.has_traced_length(source):
        return Terms(terms.generate, source)
    items = iter(source)
    return Terms(terms.generate, list(itertools.islice(items, 1))), Terms(terms.generate, items)


def _extreme_of_vector(backend: Backend, values: object, name: str) -> Any:
    """As in Python, the first of equal items wins, and a NaN wins only if it comes first."""
    ranked = values
    if backend.type_of(values).kind == "float":
        ranked = backend.apply("where", backend.apply("isnan", values), backend.get_item(values, 0), values)
    return backend.get_item(values, backend.apply(f"arg{name}", ranked))


FORMS: dict[Any, Callable[..., Any]] = {
    sum: takes_stand_ins(sum_),
    any: takes_stand_ins(_any_or_all(any, True)),
    all: takes_stand_ins(_any_or_all(all, False)),
    min: takes_stand_ins(_extreme(min, "<")),
    max: takes_stand_ins(_extreme(max, ">")),
}
