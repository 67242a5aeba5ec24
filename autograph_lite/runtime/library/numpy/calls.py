"""What a call of NumPy becomes. With only plain arguments it stays NumPy's own."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import layouts, views
from autograph_lite.runtime.library.numpy import attributes, composed, preconditions, table, ufuncs
from autograph_lite.runtime.library.numpy.operands import (
    as_array,
    backend_among,
    cast,
    counterpart,
    promoted,
    refuse_integers,
    store,
)
from autograph_lite.runtime.library.numpy.table import Entry
from autograph_lite.runtime.operators import sizes, symbolic
from autograph_lite.runtime.operators.branches import bool_
from autograph_lite.runtime.operators.indexing.dispatch import items
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized.padded import Padded
from autograph_lite.runtime.staging import checks, diagnosis, tables
from autograph_lite.runtime.values import aliases, recipes
from autograph_lite.runtime.values.facts import described, facts_of, python_kind
from autograph_lite.runtime.values.promotion import check_cast, dtype_of, dtype_of_array, numpy
from autograph_lite.runtime.values.stand_ins import is_stand_in, takes_stand_ins

Function = Callable[..., Any]
_Staged = Callable[..., Any]  # Takes the backend first.
_FILLED = ("empty", "empty_like", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like")
_LARGE = 1024  # Such an array of more elements is made in the graph, which would otherwise hold it as a constant.
_CONVERSIONS = ("array", "asanyarray", "asarray", "ascontiguousarray", "copy")
_ABOUT_MEMORY = ("order", "subok", "like", "check_finite", "overwrite_a", "overwrite_b")  # They change no value.
_SEEDED = ("default_rng", "MT19937", "PCG64", "Philox", "RandomState", "SeedSequence", "SFC64")
_FAILS = {"cholesky": "Matrix is not positive definite", "inv": "Singular matrix", "solve": "Singular matrix"}
_FAILS |= {"solve_triangular": "singular matrix"}


def form_of(function: Any, receiver: object, name: str) -> Function | None:
    """For a function of NumPy or SciPy, a scalar type, or a method of an array or a ufunc. Else None."""
    if (np := sys.modules.get("numpy")) is None:
        return None
    if entry := table.entry_of(function):
        stage = ufuncs.call if type(function) is np.ufunc else _call
        form = _or_plain(function, lambda backend, *a, **k: stage(backend, entry, function, *a, **k))
        return _made_in_the_graph(entry, function, form) if state.numpy and entry.name in _FILLED else form
    if type(receiver) is np.ufunc and name in ufuncs.METHODS:
        return _or_plain(function, lambda backend, *a, **k: ufuncs.call_method(backend, receiver, name, *a, **k))
    if state.numpy and name in _SEEDED and function is getattr(sys.modules.get("numpy.random"), name, None):
        return functools.partial(_seeded, function)
    if issubclass(type(function), type) and function.__module__ == "numpy":
        if function is np.ndarray and state.numpy:
            return converted(np.empty)  # type: ignore[no-any-return]
        is_scalar_type = issubclass(function, (np.number, np.bool_))
        return _or_plain(function, functools.partial(_scalar, function)) if is_scalar_type else None
    if aliases.is_numpy(receiver):
        return _method_of(receiver, name, function)
    is_numpys = type(function) is np.ufunc or type(function) is type(np.sum)
    return functools.partial(_unlisted, function) if is_numpys else None


def _seeded(function: Any, *arguments: Any, **keywords: Any) -> Any:
    if all(each is None for each in (*arguments, *keywords.values())):
        cause = "A random generator is made with no seed, and every run of the graph would repeat its numbers"
        raise refusal(cause, "Draw the values outside and pass them in, or give it a seed.")
    return function(*arguments, **keywords)


def _or_plain(function: Function, stage: _Staged) -> Function:
    @takes_stand_ins
    def call(*arguments: Any, **keywords: Any) -> Any:
        arguments = tuple(map(sizes.spelled_out, arguments))
        values = [*arguments, *keywords.values()]
        if (backend := backend_among(values)) is None:
            if not symbolic.is_within(values):
                return function(*arguments, **keywords)
            # NumPy can multiply symbolic sizes, as objects. A number from it would rest on the framework's `==`.
            with contextlib.suppress(Exception):
                if numpy().asarray(result := function(*arguments, **keywords)).dtype.hasobject:
                    return result
            backend = tracing_backend()

        def calling(called: Function, *given: Any) -> Any:
            return called(*given[: len(arguments)], **dict(zip(keywords, given[len(arguments) :], strict=True)))

        has_counterparts = backend.numpy_counterpart("numpy", "add") is not None
        for value in filter(is_stand_in, values):
            if value.staged_cases() and not isinstance(value, Padded):
                return _split(value, values, functools.partial(calling, call))
            if not has_counterparts:
                raise value.staged_refusal(f"is handed to NumPy, for which {backend.name} has no counterpart")
        if not has_counterparts:
            return _unlisted(function, *arguments, **keywords)
        staged = functools.partial(stage, backend, *arguments, **keywords)
        if state.axes and not any(map(aliases.has_axes, values)):
            return tables.computed(functools.partial(calling, function), values, staged, False)
        arrays = [value for value in values if hasattr(value, "dtype")]
        for value in arrays if state.axes and all(map(recipes.is_plain, arrays)) else ():
            tables.needs_python(value, "NumPy computes with its index")
        return staged()

    return call


def _split(value: Any, values: list[Any], call: Function) -> Any:
    """The call, made in one arm for each ordinary value that a stand-in may be."""
    return value.staged_split(lambda one: call(*(one if each is value else each for each in values)))


def _unlisted(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Some read only a shape or a dtype, or call a method, and so work as they are."""
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        if not diagnosis.is_tracing_error(error):
            raise
    name = ".".join(filter(None, (getattr(function, "__module__", None), function.__name__)))
    remedy = "Use the framework's own function, or those that the manual's page on NumPy lists."
    raise refusal(f"`{name}` is given a traced value, and has no counterpart", remedy)


def _made_in_the_graph(entry: Entry, function: Function, form: Function) -> Function:
    @takes_stand_ins
    def call(*arguments: Any, **keywords: Any) -> Any:
        backend = tracing_backend()
        values = [*arguments, *keywords.values()]
        if backend_among(values) or symbolic.is_within(values) or backend.numpy_counterpart("numpy", "add") is None:
            return form(*arguments, **keywords)
        array = function(*arguments, **keywords)
        if array.size <= _LARGE or array.dtype.kind not in "biufc" or (array.ndim and "full" in entry.name):
            return array
        return counterpart(backend, "numpy", "ones" if "ones" in entry.name else "zeros")(
            array.shape, _width(backend, array.dtype)
        )

    return call


def _width(backend: Backend, dtype: Any) -> Any:
    return backend.type_of(numpy().zeros((), dtype)).dtype


def _scalar(kind: Any, backend: Backend, value: Any) -> Any:
    result = cast(backend, as_array(backend, value), kind)
    return backend.apply("copy", result) if result is value and not is_stand_in(value) else result


def _call(backend: Backend, entry: Entry, function: Function, *given: Any, **keywords: Any) -> Any:
    arguments, keywords = _by_position(entry, function, given, keywords)
    out, name = keywords.pop("out", None), entry.name
    if name in ("ravel", "reshape") and (order := keywords.get("order")) not in ("C", None):
        array = as_array(backend, arguments[0])
        if order == "F":
            shape = keywords.get("shape", arguments[-1]) if name == "reshape" else -1
            return composed.reshaped_by_columns(array, shape)
        if len(getattr(array, "shape", ())) > 1:
            cause = f"`{entry}` is given the order {order!r}, and a traced array has none in memory"
            raise refusal(cause, "Name the order 'C' or 'F'.")
    if entry.module == "scipy.linalg" and name != "expm" and keywords.get("check_finite", True):
        preconditions.check_finite(backend, [as_array(backend, each) for each in arguments[: entry.arrays]])
    keywords = {key: value for key, value in keywords.items() if key not in _ABOUT_MEMORY}
    if name in ("argsort", "sort"):  # It is always stable.
        keywords.pop("kind", None)
    if entry.gives == "nothing":
        return _change(backend, name, *arguments, **keywords)
    if name in _CONVERSIONS:
        return _converted_array(backend, name, *arguments, **keywords)
    if keywords.get("dtype") is not None:
        keywords["dtype"] = _width(backend, keywords["dtype"])
    if name in _ASKED and len(arguments) == 1:
        return _ASKED[name](arguments[0] if name == "isscalar" else as_array(backend, arguments[0]))
    if name == "clip":
        arguments = _without_idle_bounds(arguments)
    arguments = _with_arrays(backend, entry, arguments)
    keywords = {
        key: as_array(backend, each) if type(each) is list and key != "axes" else each for key, each in keywords.items()
    }
    refuse_integers(name, arguments)
    if name == "matrix_power" and type(arguments[1]) is int and arguments[1] == 1:
        return arguments[0]
    preconditions.check(backend, name, arguments, keywords)
    own = composed.FUNCTIONS.get(name)
    result = NotImplemented if own is None else own(backend, *arguments, **keywords)
    if result is NotImplemented:
        result = counterpart(backend, entry.module, name)(*arguments, **keywords)
    if name in ("digitize", "matrix_rank", "searchsorted"):
        result = cast(backend, result, int)
    elif name in ("gradient", "meshgrid") and type(result) is list:
        result = tuple(result)
    elif name == "histogram":
        is_count, bins = keywords.get("weights") is None and not keywords.get("density"), keywords.get("bins")
        result = cast(backend, result[0], int) if is_count else result[0], bins if aliases.has_axes(bins) else result[1]
    if name in _FAILS:
        _fail_if_singular(backend, name, arguments, result)
    if entry.gives == "number":
        return bool_(result) if name in ("allclose", "array_equal") else result
    return _strong(backend, result) if out is None else store(backend, out, result, name)


def _without_idle_bounds(arguments: list[Any]) -> list[Any]:
    """A Python integer may lie beyond what the clipped integers can be."""
    if not hasattr(arguments[0], "dtype") or (dtype := dtype_of_array(arguments[0])).kind not in "iu":
        return arguments
    limits = [(max, numpy().iinfo(dtype).min), (min, numpy().iinfo(dtype).max)]
    pairs = zip(arguments[1:], limits, strict=False)
    return [arguments[0], *(nearer(each, limit) if type(each) is int else each for each, (nearer, limit) in pairs)]


def _by_position(entry: Entry, function: Function, given: Any, keywords: dict[str, Any]) -> tuple[list[Any], Any]:
    """Its arrays, and what has no default, by position. The framework orders the rest in its own way."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return list(given), dict(keywords)
    if entry.name == "arange":  # Its arguments shift with their number.
        return list(given), dict(keywords)
    bound, arguments, named = signature.bind(*given, **keywords).arguments, list[Any](), dict[str, Any]()
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        is_leading = position < abs(entry.arrays) or parameter.default is parameter.empty
        if name not in bound:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments += bound[name]
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= bound[name]
        elif position == len(arguments) and (is_leading or parameter.kind is parameter.POSITIONAL_ONLY):
            arguments.append(bound[name])
        else:
            named[name] = bound[name]
    return arguments, named


def _with_arrays(backend: Backend, entry: Entry, arguments: list[Any]) -> list[Any]:
    def operand(value: Any) -> Any:
        array = as_array(backend, value)
        is_number = entry.dtypes == "common" and entry.name not in _NUMBERS_GIVE_WAY and python_kind(array)
        return cast(backend, array, python_kind(array)) if is_number else array

    if entry.arrays < 0:
        if is_stand_in(arguments[0]) or not isinstance(arguments[0], (list, tuple)):
            return arguments
        return [promoted(backend, list(map(operand, arguments[0])), entry.dtypes), *arguments[1:]]
    count = len(arguments) if entry.name in ("einsum", "ix_", "meshgrid") else entry.arrays
    arrays = [each if type(each) is str else operand(each) for each in arguments[:count]]
    if entry.name == "meshgrid":  # Each keeps its dtype.
        return arrays
    if entry.name == "where" and len(arrays) == 3:
        return [arrays[0], *promoted(backend, arrays[1:], "common")]
    rest = [
        as_array(backend, each) if type(each) is list and entry.name in _TAKE_LISTS else each
        for each in arguments[count:]
    ]
    return [*promoted(backend, arrays, entry.dtypes), *rest]


def _attribute(name: str, array: Any) -> Any:
    return getattr(attributes.Attributes(array), name)


_TAKE_LISTS = ("delete", "full", "percentile", "quantile", "repeat", "take")
_NUMBERS_GIVE_WAY = ("allclose", "clip", "isclose")  # The others make an array of a Python number first.
_ASKED: dict[str, Function] = {
    "isscalar": lambda value: (
        hasattr(value, "dtype") and not (aliases.has_axes(value) or layouts.is_boxed_number(value))
    ),
    "iscomplexobj": lambda value: dtype_of_array(value).kind == "c",
    "isrealobj": lambda value: dtype_of_array(value).kind != "c",
    **{name: functools.partial(_attribute, name) for name in ("ndim", "shape", "size")},
}


def _strong(backend: Backend, result: Any) -> Any:
    """NumPy gives no Python number, so its results give way to no other dtype."""
    if not backend.is_traced(result) or not (of := backend.type_of(result)).weak:
        return result
    return described(backend.cast(result, of._replace(weak=False)), facts_of(result)._replace(python_types=frozenset()))


def _converted_array(backend: Backend, name: str, value: Any, dtype: Any = None, **keywords: Any) -> Any:
    array = as_array(backend, value)
    array = cast(backend, array, dtype_of(array) if dtype is None else dtype)
    must_copy = keywords.pop("copy", name in ("array", "copy"))
    if name == "ascontiguousarray":
        must_copy, keywords["ndmin"] = not layouts.is_contiguous(array), 1
    array = counterpart(backend, "numpy", "copy")(array) if must_copy and array is value else array
    missing = keywords.pop("ndmin", 0) - len(array.shape)
    if keywords:
        raise refusal(f"`numpy.{name}` is given traced values and `{next(iter(keywords))}`", "Leave that out.")
    if missing > 0:
        return items(array)[(None,) * missing]
    if state.numpy and backend.is_traced(array) and not array.shape and not layouts.is_boxed_number(array):
        array = counterpart(backend, "numpy", "copy")(array) if array is value else array
        layouts.copy_layout(array, numpy().zeros(()))
    return array


def _change(backend: Backend, name: str, array: Any, *arguments: Any, **keywords: Any) -> None:
    values = [as_array(backend, each) for each in arguments]
    if name == "copyto":
        where = keywords.get("where", True)
        if "casting" in keywords and hasattr(values[0], "dtype"):
            check_cast(values[0], dtype_of_array(array), name, keywords["casting"])
            values[0] = cast(backend, values[0], dtype_of_array(array))
        store(backend, array, values[0] if where is True else converted(numpy().where)(where, values[0], array), name)
        return
    if name in composed.CHANGES:
        composed.CHANGES[name](backend, array, *values, **keywords)
        return
    if name == "put" and (mode := keywords.pop("mode", "raise")) != "raise":
        values[0] = composed.within(values[0], _attribute("size", array), mode)
    elif name == "put":
        # An index out of range fails here, as a scatter would drop it.
        items(converted(numpy().ravel)(array))[values[0]]
    values[-1] = cast(backend, values[-1], dtype_of_array(array))
    store(backend, array, counterpart(backend, "numpy", name)(array, *values, **keywords, inplace=False), name)


def _fail_if_singular(backend: Backend, name: str, arguments: list[Any], result: Any) -> None:
    """The frameworks give NaN or infinity where NumPy raises."""
    if state.numpy and backend.is_traced(result):
        finite = [
            backend.apply("all", backend.apply("isfinite", each))
            for each in (result, *arguments[:2])
            if hasattr(each, "dtype")
        ]
        fails = functools.reduce(functools.partial(backend.apply, "logical_and"), finite[1:], ~finite[0])
        checks.fail_if(backend, fails, numpy().linalg.LinAlgError(_FAILS[name]))


def _method_of(array: Any, name: str, own: Any) -> Function | None:
    """A NumPy array's method, which may be given traced values."""
    if state.numpy and name in ("ravel", "reshape", "squeeze", "swapaxes", "transpose"):
        own = functools.partial(_view_of, array, name)
    if name in table.METHODS:
        function = functools.partial(converted(getattr(numpy(), name)), array)
        return takes_stand_ins(lambda *a, **k: (function if backend_among([*a, *k.values()]) else own)(*a, **k))
    if state.numpy and name in ("reshape", "transpose"):
        return own  # type: ignore[no-any-return]
    return (lambda value: items(array).__setitem__(..., value)) if name == "fill" else None


def _view_of(array: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    take = operator.methodcaller(name, *arguments, **keywords)
    return views.of_numpy(tracing_backend(), array, take)
