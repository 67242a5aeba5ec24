"""What the runtime assumes of each method. Each contract is given the backend and a traced float, inside a trace."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.backend import Backend


def _expect(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def recognises_only_its_own_values(backend: Backend, x: Any) -> None:
    _expect(backend.is_array(x), "is_array must be true of a traced value")
    _expect(backend.tracing(), "tracing must be true while a function is traced")
    _expect(backend.is_traced(x > 0), "a comparison of a traced value must be traced")
    _expect(backend.is_traced(x == 0), "== on a traced value must be traced")
    others: list[Any] = [None, True, 1, 1.0, "text", [x], object(), int, len]
    for other in others:
        _expect(not backend.is_traced(other) and not backend.is_array(other), f"{other!r} is not an array")
    _expect(backend.take_apart(object()) is None, "take_apart must give None for an object that it does not know")


def knows_the_types_of_numbers(backend: Backend, x: Any) -> None:
    for value, kind in (True, "bool"), (1, "int"), (1.5, "float"), (x, "float"), (x > 0, "bool"):
        of = backend.type_of(value)
        _expect((of.kind, tuple(of.shape)) == (kind, ()), f"type_of({value!r}) must be a scalar {kind}, not {of}")
        _expect(of == backend.type_of(value), "type_of must give equal types for one value")


def promotion_settles(backend: Backend, x: Any) -> None:
    """A loop is traced until its types stop changing."""
    types = [backend.type_of(value) for value in (True, 1, 1.5, x)]
    for position, first in enumerate(types):
        for second in types[position:]:
            both = backend.promote(first, second)
            _expect(both.kind == second.kind, f"promote({first}, {second}) must be a {second.kind}")
            _expect(both == backend.promote(second, first), f"promote must be symmetric for {first} and {second}")
            for either in first, second, both:
                _expect(backend.promote(both, either) == both, f"promoting {both} with {either} must change nothing")


def casts_and_copies_make_arrays(backend: Backend, x: Any) -> None:
    _expect(backend.is_array(backend.cast(1, backend.type_of(x))), "cast must make an array of a Python number")
    _expect(backend.is_array(backend.filler(backend.type_of(x))), "filler must make an array")
    _expect(backend.type_of(backend.cast(x > 0, backend.type_of(1))).kind == "int", "cast must make an int of a bool")
    _expect(backend.apply("copy", x) is not x, "apply('copy', x) must give a new object")


def traces_exactly_once(backend: Backend, x: Any) -> None:
    calls: list[Any] = []

    def body(inputs: list[Any]) -> list[Any]:
        calls.append(backend.current_trace())
        _expect(backend.tracing() and calls[-1] == backend.current_trace(), "a trace must keep its token")
        return [x * 2]

    backend.trace(body, [])
    backend.trace(body, [])
    _expect(len(calls) == 2, f"two calls of trace must call the function twice, not {len(calls)} times")


def exceptions_pass_through_a_trace(backend: Backend, x: Any) -> None:
    mine, before = LookupError("the user's own"), backend.current_trace()

    def body(inputs: list[Any]) -> list[Any]:
        raise mine

    try:
        backend.trace(body, [])
    except LookupError as error:
        _expect(error is mine, "trace must let the same exception through")
    else:
        raise AssertionError("trace must not swallow an exception")
    _expect(backend.current_trace() == before, "a trace that raises must be closed")
    _expect(not backend.is_tracing_error(mine), "is_tracing_error must be false of the user's exceptions")


def runs_on_one_device(backend: Backend, x: Any) -> None:
    answers = [backend.runs_on(device, [x]) for device in ("cpu", "gpu", "tpu")]
    known = [bool(answer) for answer in answers if not backend.is_traced(answer)]
    _expect(sum(known) <= 1, "runs_on must be true of one device at most")


CONTRACTS = (
    recognises_only_its_own_values,
    knows_the_types_of_numbers,
    promotion_settles,
    casts_and_copies_make_arrays,
    traces_exactly_once,
    exceptions_pass_through_a_trace,
    runs_on_one_device,
)
