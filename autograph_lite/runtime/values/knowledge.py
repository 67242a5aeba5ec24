"""What the tests on the way to a line have shown. It narrows a value that has alternatives.

A flag is a traced boolean, or the tag of such a value. For each value that a flag may have, its cases say what then
holds of other flags. So after ``found, best = (True, x) if c else (False, None)``, testing `found` narrows `best`.
None of this is kept while no stand-in exists.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.values.facts import python_types
from autograph_lite.runtime.values.side_table import SideTable

Values = frozenset[int | None]  # None stands for a path on which the flag is never read.
Known = Mapping["_Flag", Values]
Side = tuple[Known, Sequence[Any]]  # What holds on one side of a merge, and what that side gives for each result.
_UNSET: Values = frozenset([None])


class _Flag:
    def __init__(self, cases: dict[int | None, Known]) -> None:
        self.cases = cases


_flags: SideTable[_Flag] = SideTable()


def _flag(value: object) -> _Flag | None:
    flag, backend = _flags.get(value), tracer_backend(value)
    if flag is None and backend and (of := backend.type_of(value)).kind == "bool" and not of.shape:
        if backend.immutable_arrays or python_types(value):  # An array may be changed after it was tested.
            _flags.set(value, flag := _Flag({False: {}, True: {}}))
    return flag


def declare(tag: object, values: Iterable[int]) -> None:
    if _flags.get(tag) is None:
        _flags.set(tag, _Flag({value: {} for value in values}))


def possible(value: object, known: Known | None = None) -> Values | None:
    """The values that a flag may have here. None if it is no flag."""
    known = state.known if known is None else known
    if type(value) is int or type(value) is bool:
        return frozenset([value])
    if value is None:
        return _UNSET
    if (flag := _flag(value)) is None:
        return None
    values = known.get(flag, flag.cases.keys())
    return frozenset(each for each in values if each in flag.cases and _agree(flag.cases[each], known))


def _agree(case: Known, known: Known) -> bool:
    return all(values & known.get(flag, values) for flag, values in case.items())


def _either(first: Known, second: Known) -> Known:
    return {flag: values | second[flag] for flag, values in first.items() if flag in second}


def assumed(known: Known, value: object, values: Iterable[int | None]) -> Known:
    """`known`, and that `value` is one of `values`."""
    if not state.stand_ins or (flag := _flag(value)) is None:
        return known
    left = frozenset(values).intersection(possible(value, known) or ())
    implied = functools.reduce(_either, [flag.cases[each] for each in left] or [{}])
    return {**known, **{other: each & known.get(other, each) for other, each in implied.items()}, flag: left}


@contextlib.contextmanager
def knowing(known: Known) -> Iterator[None]:
    outer, state.known = state.known, known
    try:
        yield
    finally:
        state.known = outer


def testing(result: Any, value: object, values: Iterable[int]) -> Any:
    """Note that the boolean `result` says whether `value` is one of `values`, and return it."""
    if state.stand_ins and (flag := _flag(value)) and tracer_backend(result):
        inside = frozenset(values)
        cases = {True: assumed({}, value, inside), False: assumed({}, value, flag.cases.keys() - inside)}
        _flags.set(result, _Flag(dict(cases.items())))
    return result


def relate(results: Sequence[Any], sides: Sequence[Side]) -> None:
    """Give cases to those `results` of a merge that are flags. A side gives None for a result that it never reads."""
    columns = [
        index
        for index, result in enumerate(results)
        if tracer_backend(result) and all(possible(values[index], known) is not None for known, values in sides)
    ]
    flags = {index: _Flag({}) for index in columns}
    for index, flag in flags.items():
        for known, values in sides:
            for value in possible(values[index], known) or ():
                holds = assumed(known, values[index], [value])
                case = {other: each for other, each in holds.items() if state.known.get(other) != each}
                case |= {flags[at]: possible(values[at], holds) or frozenset() for at in columns if at != index}
                flag.cases[value] = _either(flag.cases[value], case) if value in flag.cases else case
        _flags.set(results[index], flag)
