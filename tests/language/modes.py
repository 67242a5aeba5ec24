"""The ways in which converted code runs on plain values, and what can be seen of a run."""

import pytest

import autograph_lite as ag
from autograph_lite.conversion.functions import convert_function
from autograph_lite.options import Options, Variant
from autograph_lite.runtime.namespace import runtime_for


def converted(function, variant):
    new = convert_function(function, Options(), runtime_for(Options()), variant)
    assert new.__code__ is not function.__code__
    return new


def native_body(function, *arguments):
    return converted(function, Variant.BOTH)(*arguments)


def as_callee(function, *arguments):
    return converted(function, Variant.PLAIN)(*arguments)


def staged_body(function, *arguments):
    return converted(function, Variant.STAGED)(*arguments)


def in_a_trace(function, *arguments):
    jax = pytest.importorskip("jax")
    results = []

    def traced():
        try:
            results.append((native_body(function, *arguments), None))
        except BaseException as error:  # JAX would add a note and a cause to it.
            results.append((None, error))

    jax.make_jaxpr(traced)()
    result, error = results.pop()
    if error is not None:
        raise error
    return result


def emitted(function, *arguments):
    namespace = dict(function.__globals__)
    exec(ag.to_code(function), namespace)
    return namespace[f"tf__{function.__name__}"](*arguments)


MODES = {mode.__name__: mode for mode in (native_body, as_callee, staged_body, in_a_trace, emitted)}


def unconverted(function, *arguments):
    return function(*arguments)


def observe(run, function, *arguments):
    """What the function logs, in order, and its result or its chain of exceptions."""
    events = []

    def log(value):
        events.append(repr(value))
        return value

    try:
        events.append(("returned", repr(run(function, log, *arguments))))
    except Exception as raised:
        error = raised
        while error is not None:
            events.append(("raised", type(error).__name__, str(error), repr(error.__cause__)))
            error = error.__context__
    return events
