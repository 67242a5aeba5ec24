"""The functions of `math`, on traced values."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import request_unrolling, state
from autograph_lite.runtime.library.numbers import Traced, as_number, traced_form
from autograph_lite.runtime.operators import integers
from autograph_lite.runtime.operators.arithmetic import binary, unary
from autograph_lite.runtime.operators.loops.iterables import iterable
from autograph_lite.runtime.staging import checks, tables
from autograph_lite.runtime.values import dtypes, intervals, recipes
from autograph_lite.runtime.values.facts import are_static, facts_of
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.trees import backend_within

FORMS: dict[Any, Callable[..., Any]] = {}
# What each raises for some floats.
_RAISES: dict[str, tuple[type[Exception], ...]] = {
    **dict.fromkeys(
        "acos acosh asin atanh cos fmod log log10 log1p log2 remainder sin sqrt tan".split(), (ValueError,)
    ),
    **dict.fromkeys("cosh exp exp2 expm1 ldexp sinh".split(), (OverflowError,)),
    **dict.fromkeys("gamma lgamma pow".split(), (ValueError, OverflowError)),
}


def _traced_form(function: Callable[..., Any]) -> Callable[[Traced], Traced]:
    return traced_form(function, FORMS, _RAISES.get(function.__name__, ()))


# The functions of `math`, with the names that `Backend.apply` knows them by.
_RENAMED = {"acos": "arccos", "acosh": "arccosh", "asin": "arcsin", "asinh": "arcsinh", "atan": "arctan"}
_RENAMED |= {"atan2": "arctan2", "atanh": "arctanh", "fabs": "abs", "pow": "power"}
_SAME_NAME = """
    cbrt copysign cos cosh degrees erf erfc exp exp2 expm1 fmod gamma lgamma log1p nextafter radians sin
    sinh sqrt tan tanh
"""


def _floats(backend: Backend, values: Any) -> list[Any]:
    return [as_number(backend, value, float) for value in values]


def _of_floats(name: str, kind: type, backend: Backend, *values: Any) -> Any:
    return as_number(backend, backend.apply(name, *_floats(backend, values)), kind)


def _to_whole(name: str, backend: Backend, value: object) -> Any:
    return as_number(backend, backend.apply(name, value) if backend.type_of(value).kind == "float" else value, int)


def _of_integers(name: str, backend: Backend, *values: Any) -> Any:
    def step(a: object, b: object) -> Any:
        largest = intervals.absolute(_range(a).hull(_range(b)))
        common = as_number(backend, backend.apply("gcd", a, b), int, Interval(0, largest.high).clipped(limits))
        if name == "gcd":
            return common
        divisor = as_number(backend, backend.apply("maximum", common, 1), int, Interval(1, limits.high))
        return unary("abs", binary(binary(a, "//", divisor), "*", b))

    limits = dtypes.integer_limits(backend)
    return unary("abs", functools.reduce(step, (as_number(backend, value, int) for value in values)))


def _range(integer: object) -> Interval:
    return facts_of(integer).range or intervals.UNLIMITED


for _name, _known_as in {**{name: name for name in _SAME_NAME.split()}, **_RENAMED}.items():
    _traced_form(getattr(math, _name))(functools.partial(_of_floats, _known_as, float))
for _name in "isfinite", "isinf", "isnan":
    _traced_form(getattr(math, _name))(functools.partial(_of_floats, _name, bool))
for _name in "ceil", "floor", "trunc":
    _traced_form(getattr(math, _name))(functools.partial(_to_whole, _name))
for _name in "gcd", "lcm":
    _traced_form(getattr(math, _name))(functools.partial(_of_integers, _name))


@_traced_form(math.log)
def _log(backend: Backend, value: object, *base: Any) -> Any:
    logarithm = _of_floats("log", float, backend, value)
    return binary(logarithm, "/", FORMS[math.log](*base)) if base else logarithm


def _exact_log(base: int, backend: Backend, value: object) -> Any:
    """As in Python, the result is whole at a power of `base`, and on the right side of that number next to one."""
    apply, is_integer = backend.apply, backend.type_of(value).kind == "int"
    x = as_number(backend, value, float)
    most = int(math.log(dtypes.integer_limits(backend).clipped(Interval(0, 1 << 62)).high, base))
    nearest = apply("round", apply("log", x) / math.log(base))
    nearest = apply("where", nearest > most, most, apply("where", nearest > 0, nearest, 0))
    exponent = as_number(backend, nearest, int, Interval(0, most))
    power = backend.get_item(apply("asarray", [base**k for k in range(most + 1)]), exponent)
    power = as_number(backend, power, int, Interval(1, base**most))
    whole = as_number(backend, exponent, float)
    result = whole + apply("log", x / (power * 1.0)) / math.log(base)
    exact = as_number(backend, value, int) if is_integer else x
    # Adding a step leaves the gradient as it is.
    step = whole * 2.0 / dtypes.exact_integers(backend.type_of(0.0)).high
    is_over = ((exact < power) & (result >= whole)) | ((result >= most + 1) & is_integer)
    result = result - apply("where", is_over, step, 0.0)
    return as_number(backend, result + apply("where", (exact > power) & (result <= whole), step, 0.0), float)


_traced_form(math.log2)(functools.partial(_exact_log, 2))
_traced_form(math.log10)(functools.partial(_exact_log, 10))


@_traced_form(math.hypot)
def _hypot(backend: Backend, *values: Any) -> Any:
    return functools.reduce(functools.partial(_of_floats, "hypot", float, backend), values, 0.0)


@_traced_form(math.isclose)
def _isclose(backend: Backend, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = backend.apply("maximum", rel_tol * backend.apply("maximum", abs(a), abs(b)), abs_tol)
    return as_number(backend, (a == b) | ((abs(a - b) <= tolerance) & backend.apply("isfinite", a - b)), bool)


def _require_natural(backend: Backend, name: str, *values: Any) -> None:
    error = ValueError(f"{name}() is not defined for negative values")
    checks.guard(backend, [(value < 0, error, True) for value in values if _range(value).low < 0])


@_traced_form(math.isqrt)
def _isqrt(backend: Backend, value: object) -> Any:
    value = as_number(backend, value, int)
    _require_natural(backend, "isqrt", value)
    span = Interval(0, math.isqrt(max(_range(value).high, 0)))
    # The float's root may be off by one either way. Dividing tests it without overflow.
    root = backend.apply("maximum", as_number(backend, _of_floats("sqrt", float, backend, value), int, span), 1)
    root = backend.apply("where", root > value // root, root - 1, root)
    return as_number(backend, backend.apply("where", root + 1 <= value // (root + 1), root + 1, root), int, span)


@_traced_form(math.modf)
def _modf(backend: Backend, value: object) -> Any:
    whole = _of_floats("trunc", float, backend, value)
    return backend.apply("where", backend.apply("isinf", value), 0.0, value - whole), whole


_traced_form(math.frexp)(lambda backend, value: tuple(backend.apply("frexp", as_number(backend, value, float))))
_traced_form(math.ldexp)(lambda backend, value, power: backend.apply("ldexp", as_number(backend, value, float), power))
_traced_form(math.remainder)(lambda backend, a, b: a - b * _of_floats("round", float, backend, a / b))


def _counted(backend: Backend, count: object, estimate: object) -> Any:
    """A number of arrangements, whose float `estimate` shows whether it has wrapped."""
    limits = dtypes.integer_limits(backend)
    if limits != intervals.UNLIMITED:
        has_wrapped = abs(estimate - as_number(backend, count, float)) > float(limits.high)
        checks.guard(backend, [(has_wrapped, integers.overflow(backend), False)])
    return as_number(backend, count, int, Interval(0, limits.high))


@_traced_form(math.perm)
def _perm(backend: Backend, n: object, k: object = None) -> Any:
    if are_static(n, n if k is None else k):
        request_unrolling()
    n, k = as_number(backend, n, int), k if k is None else as_number(backend, k, int)
    _require_natural(backend, "perm", n, n if k is None else k)
    steps = backend.apply("arange", 21)  # With more factors, no product but zero fits in 64 bits.
    factors = backend.apply("where", steps < (n if k is None else k), n - steps, 1)
    factors = factors if k is None else backend.apply("where", k > n, 0, factors)
    floats = backend.type_of(0.0)._replace(shape=(21,), weak=False, extra=backend.type_of(factors).extra)
    return _counted(backend, backend.apply("prod", factors), backend.apply("prod", backend.cast(factors, floats)))


_traced_form(math.factorial)(_perm)


@_traced_form(math.comb)
def _comb(backend: Backend, n: object, k: object) -> Any:
    if are_static(n, k):
        request_unrolling()
    _require_natural(backend, "comb", n, k)
    n, k = as_number(backend, n, int), as_number(backend, k, int)
    smaller, result, estimate = backend.apply("minimum", k, n - k), 1, 1.0
    for step in range(1, 35):  # Beyond that, no result fits in 64 bits.
        common = backend.apply("gcd", result, step)
        grown = result // common * ((n - step + 1) // (step // common))
        result = backend.apply("where", step <= smaller, grown, result)
        estimate = backend.apply("where", step <= smaller, estimate * (n - step + 1) / step, estimate)
    return _counted(
        backend, backend.apply("where", smaller < 0, 0, result), backend.apply("where", smaller < 0, 0.0, estimate)
    )


def _over_iterables(builtin: Callable[..., Any], traced: Traced) -> None:
    def call(*arguments: Any, **keywords: Any) -> Any:
        listed = [list(iterable(argument)) for argument in arguments]
        backend = backend_within(listed)
        if state.axes and all(recipes.is_plain(item) for items in listed for item in items):
            for item in itertools.chain(*listed):
                tables.needs_python(item, f"it gives plain values to {builtin.__name__}()")
        return traced(backend, *listed, **keywords) if backend else builtin(*listed, **keywords)

    FORMS[builtin] = call


_over_iterables(math.fsum, lambda backend, values: as_number(backend, sum(_floats(backend, values)), float))
_over_iterables(math.dist, lambda backend, p, q: _hypot(backend, *(a - b for a, b in zip(p, q, strict=True))))
