"""Operators that also write the journal. They take the real ones' places only while a report is open."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from autograph_lite.frameworks import active
from autograph_lite.runtime.library import reductions
from autograph_lite.runtime.operators import branches
from autograph_lite.runtime.operators.loops import iterables, statements
from autograph_lite.runtime.staging import diagnosis, journal
from autograph_lite.runtime.staging.journal import Note, Site, Visit, open_journals


def _site(operator: str, frame: FrameType) -> Site:
    book, code = open_journals()[0], frame.f_code
    key, filename = (id(code), frame.f_lasti), code.co_filename
    if key not in book.sites:
        column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))[2]
        book.sites[key] = (
            code,
            Site(filename, book.text_of(filename, frame.f_globals), frame.f_lineno, column, operator),
        )
    return book.sites[key][1]


class _Noting:
    """Keeps `visit` as the running one, and then writes its note. It is made by the operator that the user called."""

    def __init__(self, operator: str, visit: Visit, *closures: Any) -> None:
        self._site, self._visit = _site(operator, sys._getframe(2)), visit
        self._variables = tuple(name for closure in filter(None, closures) for name in closure.__code__.co_freevars)

    def __enter__(self) -> None:
        journal.running.visits.append(self._visit)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        visit = journal.running.visits.pop()
        error = error.__cause__ if isinstance(error, diagnosis.AlwaysFails) else error
        for note, count in visit.abandoned.items() if error is not None else ():
            journal.write(note, count)
        failure = None if error is None else type(error).__name__
        facts = visit.iterations, visit.staged, visit.length, visit.stops, self._variables, failure, visit.emitted
        journal.write(Note(self._site, active.tracing(), *facts))


def _branch(operator: str) -> Callable[..., Any]:
    real = getattr(branches, operator)

    def branch(test: Any, body: Any, orelse: Any, *rest: Any, **keywords: Any) -> Any:
        if not open_journals():
            return real(test, body, orelse, *rest, **keywords)
        test = branches.truth(test)
        visit = Visit(test)
        if type(test) is not bool:
            visit.stage(())
        # Only the guard that follows a jump has no first arm.
        with _Noting(operator if body else "guard", visit, body, orelse):
            return real(test, body, orelse, *rest, **keywords)

    return branch


def _loop(operator: str) -> Callable[..., Any]:
    real = getattr(statements, operator)

    def loop(source: Any, body: Any, **keywords: Any) -> Any:
        # The loop gets the only reference to its iterable, so that an abandoned generator is closed on time.
        held = [source]
        del source
        if not open_journals():
            return real(held.pop(), body, **keywords)
        visit = Visit(body)

        def counted(*item: Any) -> Any:
            visit.iterations, visit.abandoned = visit.iterations + 1, {}
            return body(*item)

        counted.__wrapped__ = body  # type: ignore[attr-defined]
        with _Noting(operator, visit, body, keywords.get("stop"), held[0] if operator == "while_stmt" else None):
            return real(held.pop(), counted, **keywords)

    return loop


def _native(operator: str, real: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For the test or the iterable of a construct that stays Python's own, as one that yields does."""

    def native(value: Any) -> Any:
        if not open_journals():
            return real(value)
        with _Noting(operator, Visit(value)):
            return real(value)

    return native


def _reduce(*arguments: Any, **keywords: Any) -> Any:
    if not open_journals():
        return reductions.reduce(*arguments, **keywords)
    with _Noting("reduce", Visit(None)):
        return reductions.reduce(*arguments, **keywords)


def _tracing() -> bool:
    """Only the staged body of a function calls the operators, so it runs on plain values too."""
    return bool(open_journals()) or active.tracing()


WATCHERS: dict[str, Any] = {
    **{operator: _branch(operator) for operator in ("if_stmt", "if_exp")},
    **{operator: _loop(operator) for operator in ("for_stmt", "while_stmt")},
    "static": _native("static", branches.static),
    "iterable": _native("iterable", iterables.iterable),
    "reduce": _reduce,
    "tracing": _tracing,
}


def watching_callee(plain: Callable[[Any], Any], staged: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For a native body that was already running when the report was opened."""
    return lambda function: staged(function) if open_journals() else plain(function)
