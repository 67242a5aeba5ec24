"""The builtins and the functions of `math` that force a number out of their argument."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import prefer_unrolling
from autograph_lite.runtime.operators.arithmetic import number
from autograph_lite.runtime.operators.iterators import is_traced_range
from autograph_lite.runtime.operators.loops.iterables import iterable
from autograph_lite.runtime.operators.special_methods import length_method
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.mismatches import describe_type, may_be_one_element
from autograph_lite.runtime.values.trees import backend_within

# What each builtin becomes in converted code.
FORMS: dict[Any, Callable[..., Any]] = {}
Traced = Callable[..., Any]


def _traced_form(builtin: Callable[..., Any]) -> Callable[[Traced], Traced]:
    """Register what `builtin` does with traced arguments. It gets the backend first."""

    def register(traced: Traced) -> Traced:
        def call(*arguments: Any, **keywords: Any) -> Any:
            for argument in arguments:
                if backend := tracer_backend(argument):
                    return traced(backend, *arguments, **keywords)
            return builtin(*arguments, **keywords)

        FORMS[builtin] = call
        return traced

    return register


def as_number(backend: Backend, value: Any, kind: type) -> Any:
    """The traced counterpart of ``kind(value)``, where `kind` is a Python number's type."""
    if not backend.is_traced(value):
        return kind(value)
    of = backend.type_of(value)
    if not may_be_one_element(of):
        raise TypeError(f"only an array of one element can become a Python {kind.__name__}, not {describe_type(of)}")
    scalar = backend.apply("reshape", value, ()) if of.shape else value
    to = backend.type_of(kind())._replace(extra=of.extra)
    result = backend.cast(scalar, to)
    if not backend.is_traced(result):
        return kind(result)
    return facts.as_python(backend.apply("copy", result) if result is value else result, kind)


_traced_form(int)(lambda backend, value: as_number(backend, value, int))
_traced_form(float)(lambda backend, value: as_number(backend, value, float))
_traced_form(complex)(lambda backend, real, imag=0: as_number(backend, real + 1j * imag, complex))
_traced_form(abs)(lambda backend, value: abs(number(value)))
_traced_form(divmod)(lambda backend, a, b: (number(a) // number(b), number(a) % number(b)))


def item(array: Any) -> Any:
    """``array.item()``"""
    backend = array_backend(array)
    assert backend
    kinds = {"bool": bool, "int": int, "float": float, "complex": complex}
    return as_number(backend, array, kinds[backend.type_of(array).kind])


@_traced_form(round)
def _round(backend: Backend, value: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return as_number(backend, backend.apply("round", number(value)), int)
    if backend.type_of(value).kind != "float":
        return as_number(backend, backend.apply("round", value / 10.0**-ndigits) * 10.0**-ndigits, int)
    return backend.apply("round", value * 10.0**ndigits) / 10.0**ndigits


def len_(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1:
        (value,) = arguments
        if is_traced_range(value):
            return facts.as_python(value.backend.apply("maximum", value.length(), 0), int)
        if backend := tracer_backend(value):
            return backend.length(value)
        if method := length_method(value):
            return method()
    return len(*arguments, **keywords)


FORMS[len] = len_

# The functions of `math`, with the names that `Backend.apply` knows them by.
_RENAMED = {"acos": "arccos", "acosh": "arccosh", "asin": "arcsin", "asinh": "arcsinh", "atan": "arctan"}
_RENAMED |= {"atan2": "arctan2", "atanh": "arctanh", "fabs": "abs", "pow": "power"}
_SAME_NAME = """
    cbrt copysign cos cosh degrees erf erfc exp exp2 expm1 fmod gamma lgamma log10 log1p log2 nextafter radians sin
    sinh sqrt tan tanh
"""


def _floats(backend: Backend, values: Any) -> list[Any]:
    return [as_number(backend, value, float) for value in values]


def _of_floats(name: str, kind: type, backend: Backend, *values: Any) -> Any:
    return as_number(backend, backend.apply(name, *_floats(backend, values)), kind)


def _to_whole(name: str, backend: Backend, value: Any) -> Any:
    return as_number(backend, backend.apply(name, value) if backend.type_of(value).kind == "float" else value, int)


def _of_integers(name: str, backend: Backend, *values: Any) -> Any:
    return as_number(backend, abs(functools.reduce(functools.partial(backend.apply, name), values)), int)


for _name, _known_as in {**{name: name for name in _SAME_NAME.split()}, **_RENAMED}.items():
    _traced_form(getattr(math, _name))(functools.partial(_of_floats, _known_as, float))
for _name in "isfinite", "isinf", "isnan":
    _traced_form(getattr(math, _name))(functools.partial(_of_floats, _name, bool))
for _name in "ceil", "floor", "trunc":
    _traced_form(getattr(math, _name))(functools.partial(_to_whole, _name))
for _name in "gcd", "lcm":
    _traced_form(getattr(math, _name))(functools.partial(_of_integers, _name))


@_traced_form(math.log)
def _log(backend: Backend, value: Any, *base: Any) -> Any:
    logarithm = _of_floats("log", float, backend, value)
    return logarithm / _of_floats("log", float, backend, *base) if base else logarithm


@_traced_form(math.hypot)
def _hypot(backend: Backend, *values: Any) -> Any:
    return functools.reduce(functools.partial(_of_floats, "hypot", float, backend), values, 0.0)


@_traced_form(math.isclose)
def _isclose(backend: Backend, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = backend.apply("maximum", rel_tol * backend.apply("maximum", abs(a), abs(b)), abs_tol)
    return as_number(backend, (a == b) | ((abs(a - b) <= tolerance) & backend.apply("isfinite", a - b)), bool)


@_traced_form(math.isqrt)
def _isqrt(backend: Backend, value: Any) -> Any:
    # The float's root may be off by one either way. Dividing tests it without overflow.
    root = backend.apply("maximum", as_number(backend, _of_floats("sqrt", float, backend, value), int), 1)
    root = backend.apply("where", root > value // root, root - 1, root)
    return as_number(backend, backend.apply("where", root + 1 <= value // (root + 1), root + 1, root), int)


@_traced_form(math.modf)
def _modf(backend: Backend, value: Any) -> Any:
    whole = _of_floats("trunc", float, backend, value)
    return backend.apply("where", backend.apply("isinf", value), 0.0, value - whole), whole


_traced_form(math.frexp)(lambda backend, value: tuple(backend.apply("frexp", as_number(backend, value, float))))
_traced_form(math.ldexp)(lambda backend, value, power: backend.apply("ldexp", as_number(backend, value, float), power))
_traced_form(math.remainder)(lambda backend, a, b: a - b * _of_floats("round", float, backend, a / b))


@_traced_form(math.factorial)
def _factorial(backend: Backend, value: Any) -> Any:
    prefer_unrolling()
    # 20! is the last that fits in 64 bits, and 12! in 32.
    factors = backend.apply("arange", 1, 21)
    return as_number(backend, backend.apply("prod", backend.apply("where", factors <= value, factors, 1)), int)


@_traced_form(math.perm)
def _perm(backend: Backend, n: Any, k: Any = None) -> Any:
    prefer_unrolling()
    steps = backend.apply("arange", 20)
    factors = backend.apply("where", steps < (n if k is None else k), backend.apply("maximum", n - steps, 0), 1)
    return as_number(backend, backend.apply("prod", factors), int)


@_traced_form(math.comb)
def _comb(backend: Backend, n: Any, k: Any) -> Any:
    prefer_unrolling()
    smaller, result = backend.apply("minimum", k, n - k), 1
    for step in range(1, 35):  # Beyond that, no result fits in 64 bits.
        common = backend.apply("gcd", result, step)
        result = backend.apply(
            "where", step <= smaller, result // common * ((n - step + 1) // (step // common)), result
        )
    return as_number(backend, backend.apply("where", smaller < 0, 0, result), int)


def _over_iterables(builtin: Callable[..., Any], traced: Traced) -> None:
    def call(*arguments: Any, **keywords: Any) -> Any:
        listed = [list(iterable(argument)) for argument in arguments]
        backend = backend_within(listed)
        return traced(backend, *listed, **keywords) if backend else builtin(*listed, **keywords)

    FORMS[builtin] = call


_over_iterables(math.fsum, lambda backend, values: sum(_floats(backend, values)))
_over_iterables(math.dist, lambda backend, p, q: _hypot(backend, *(a - b for a, b in zip(p, q, strict=True))))
