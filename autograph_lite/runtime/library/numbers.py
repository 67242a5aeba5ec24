"""The builtins that force a number out of their argument."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import array_backend, tracer_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.library.framework_calls import refuse_counting
from autograph_lite.runtime.operators import integers, symbolic
from autograph_lite.runtime.operators.arithmetic import binary, unary
from autograph_lite.runtime.operators.branches import backend_of
from autograph_lite.runtime.operators.iterators import is_traced_range
from autograph_lite.runtime.operators.operations import OPERATIONS
from autograph_lite.runtime.operators.sizes import SIZES, as_integers
from autograph_lite.runtime.operators.special_methods import converted, length_method
from autograph_lite.runtime.staging import checks, tables
from autograph_lite.runtime.staging.handlers import is_caught, refuse_if_caught
from autograph_lite.runtime.values.dtypes import describe_type, may_be_one_element
from autograph_lite.runtime.values.facts import Facts, facts_of, python_kind
from autograph_lite.runtime.values.forms import integer_part
from autograph_lite.runtime.values.intervals import BOOLEANS, Interval
from autograph_lite.runtime.values.stand_ins import is_stand_in

# What each builtin becomes in converted code.
FORMS: dict[Any, Callable[..., Any]] = {}
Traced = Callable[..., Any]
_OF_ALL_POSITIVE = frozenset("cos log log10 log1p log2 sin sqrt tan".split())  # They raise for no positive integer.


def traced_form(
    builtin: Callable[..., Any], forms: dict[Any, Traced] = FORMS, raises: tuple[type[Exception], ...] = ()
) -> Callable[[Traced], Traced]:
    """Register what `builtin` does with traced arguments. It gets the backend first.

    `raises` are Python's errors for some floats. A graph gives NaN or infinity, which will not do under a handler.
    """

    def register(traced: Traced) -> Traced:
        def call(*arguments: Any, **keywords: Any) -> Any:
            def plainly(*values: Any) -> Any:
                return builtin(*values[: len(arguments)], **dict(zip(keywords, values[len(arguments) :], strict=True)))

            if not state.axes or builtin is divmod:  # That gives two values, each by an operator.
                return stage(*arguments, **keywords)
            return tables.computed(
                plainly, (*arguments, *keywords.values()), lambda: stage(*arguments, **keywords), builtin in (int, abs)
            )

        def stage(*arguments: Any, **keywords: Any) -> Any:
            if builtin is pow and keywords:  # Its operands may be given by name.
                return stage(*inspect.signature(pow).bind(*arguments, **keywords).args)
            if backend := symbolic.backend_of_sizes(*arguments):
                is_operator = builtin.__module__ == "_operator" or builtin in (abs, divmod, pow)
                if builtin is int or (is_operator and len(arguments) < 3):
                    return arguments[0] if builtin is int else traced(backend, *arguments, **keywords)
            arguments = tuple(map(symbolic.traced, arguments))
            if mixed := next(([each] for each in arguments if integer_part(each)), None):
                (value,) = mixed

                def of_one(each: object) -> Any:
                    return call(*(each if argument is value else argument for argument in arguments), **keywords)

                return integers.split(backend_of(value), value, of_one)
            if backend := next(filter(None, map(tracer_backend, arguments)), None):
                is_positive = all((span := facts_of(each).span) and span.low > 0 for each in arguments)
                result = traced(backend, *arguments, **keywords)
                for kind in () if is_positive and builtin.__name__ in _OF_ALL_POSITIVE else raises:
                    _raise_if_caught(backend, builtin.__name__, kind, raises, arguments, result)
                return result
            return builtin(*arguments, **keywords)

        forms[builtin] = call
        return traced

    return register


def _raise_if_caught(
    backend: Backend, name: str, kind: type[Exception], raises: tuple[type, ...], arguments: Any, result: Any
) -> None:
    """A graph's floats may overflow where Python's do not, so its result shows only an error of domain."""
    apply = backend.apply
    if raises == (ValueError,):
        if is_caught(backend, error := kind("math domain error")):
            values = [as_number(backend, each, float) for each in arguments]
            is_nan = functools.reduce(operator.or_, (each != each for each in values))
            is_pole = apply("isinf", result) & functools.reduce(
                operator.and_, (abs(each) < math.inf for each in values)
            )
            checks.fail_if(
                backend, is_pole | apply("logical_and", result != result, apply("logical_not", is_nan)), error
            )
    elif name == "exp":
        if is_caught(backend, error := kind("math range error")):
            value = as_number(backend, arguments[0], float)
            checks.fail_if(backend, (value > math.log(sys.float_info.max)) & (value < math.inf), error)
    else:
        refuse_if_caught(kind())


def as_number(backend: Backend, value: object, kind: type, span: Interval | None = None) -> Any:
    """The traced counterpart of ``kind(value)``, where `kind` is a Python number's type. `span` is a known range."""
    if not backend.is_traced(value):
        return kind(value)
    of, known = backend.type_of(value), facts_of(value)
    if not may_be_one_element(of):
        raise TypeError(f"only an array of one element can become a Python {kind.__name__}, not {describe_type(of)}")
    scalar = backend.apply("reshape", value, ()) if of.shape else value
    if kind in (int, bool):
        span = BOOLEANS if kind is bool else span or integers.narrowed(backend, scalar)
    result = backend.cast(scalar, backend.type_of(kind())._replace(extra=of.extra))
    if not backend.is_traced(result):
        return kind(result)
    facts = Facts(frozenset([kind]), span, known.offsets if kind is int else {}, is_static=known.is_static)
    return integers.own(backend, result, [value], facts)


traced_form(int)(lambda backend, value: as_number(backend, value, int))
traced_form(float)(lambda backend, value: as_number(backend, value, float))
traced_form(complex)(lambda backend, real, imag=0: as_number(backend, real + 1j * imag, complex))
traced_form(abs)(lambda backend, value: unary("abs", value))
traced_form(divmod)(lambda backend, a, b: (binary(a, "//", b), binary(a, "%", b)))


def _as_operator(symbol: str, in_place: bool) -> Traced:
    return lambda backend, a, b: binary(a, symbol, b, in_place=in_place)


for _symbol, _operation in OPERATIONS.items():
    traced_form(getattr(operator, f"__{_operation.name}__"))(_as_operator(_symbol, False))
    traced_form(getattr(operator, f"__i{_operation.name}__"))(_as_operator(_symbol, True))
for _function, _symbol in (operator.neg, "-"), (operator.pos, "+"), (operator.invert, "~"), (operator.abs, "abs"):
    traced_form(_function)(functools.partial(lambda symbol, backend, value: unary(symbol, value), _symbol))


def item(array: object) -> Any:
    """``array.item()``"""
    backend = array_backend(array)
    assert backend
    kinds = {"bool": bool, "int": int, "float": float, "complex": complex}
    return as_number(backend, array, kinds[backend.type_of(array).kind])


def has_traced_length(backend: Backend, array: object) -> bool:
    return any(type(size) is not int for size in backend.type_of(array).shape[:1])


def listed(array: Any) -> Any:
    """``array.tolist()``"""
    if not array.shape:
        return item(array)
    if type(array.shape[0]) is int:
        return [listed(array[at]) for at in range(len(array))]
    rows = converted(list)(array)
    if type(rows) is list:
        return list(map(listed, rows))
    return rows.mapped(lambda at: listed(rows.contents.get(at)))


@traced_form(round)
def _round(backend: Backend, value: Any, ndigits: Any = None) -> Any:
    if backend.type_of(value).kind == "float":
        if ndigits is None:
            return as_number(backend, backend.apply("round", value), int)
        rounded = backend.apply("round", value * 10.0**ndigits) / 10.0**ndigits
        return as_number(backend, rounded, float) if python_kind(value) else rounded
    whole = as_number(backend, value, int)
    if ndigits is None or (type(ndigits) is int and ndigits >= 0):
        return whole
    if backend.is_traced(ndigits):
        raise refusal("An integer is rounded to a traced number of digits", "Divide it by the power of ten.")
    unit = 10**-ndigits
    units, rest = binary(whole, "//", unit), whole % unit
    goes_up = (rest > unit // 2) | ((rest == unit // 2) & (units % 2 == 1))  # A tie goes to the even neighbour.
    return binary(binary(units, "+", as_number(backend, goes_up, int)), "*", unit)


def len_(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1:
        (value,) = arguments
        if is_stand_in(value):
            return value.staged_len()
        if is_traced_range(value):
            return as_number(value.backend, value.backend.apply("maximum", value.length(), 0), int, SIZES)
        if backend := tracer_backend(value):
            refuse_counting("len", value)
            first = backend.type_of(value).shape[:1]
            return first[0] if symbolic.is_within(first) else as_integers(backend, backend.length(value))
        if method := length_method(value):
            return method()
    return len(*arguments, **keywords)


FORMS[len] = len_
