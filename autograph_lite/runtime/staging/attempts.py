"""A `try` whose handlers the graph can reach. They are also written as branches, which ask it what it has caught."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

from autograph_lite.frameworks.active import tracing
from autograph_lite.runtime.context import Failure, state
from autograph_lite.runtime.staging import checks, diagnosis, handlers
from autograph_lite.runtime.staging.handlers import Catching, ExceptionTypes
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.staging.scopes import Scope
from autograph_lite.runtime.staging.settling import settle
from autograph_lite.runtime.values import facts
from autograph_lite.runtime.values.stand_ins import is_stand_in


class Attempt:
    """Entered around the body. `variables` is a closure over all that the body mentions."""

    def __init__(self, types: ExceptionTypes, variables: Callable[[], object]) -> None:
        self._scope: Scope | None = None
        self._clauses: dict[int, list[int]] = {}  # For each clause, the codes of the failures that it catches.
        self._raised = Failure()
        self._always_raises: BaseException | None = None
        self._is_exhaustive = False  # Whether one of the clauses runs on every path.
        self._types, self._variables = types, variables

    def __enter__(self) -> Attempt:
        if state.depth and tracing():
            variables = self._variables
            self._scope = Scope(lambda: [variables], sys._getframe(1))
            self._scope.handlers = Catching(self._types)
            state.scopes.append(self._scope)
        del self._types, self._variables
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        scope, self._scope = self._scope, None
        if scope is None:
            return False
        try:
            is_staged = scope.region is not None and self._take(scope, error)
        finally:
            state.scopes.remove(scope)
            raised = scope.close() if scope.region else Failure()
        if is_staged:
            self._sort(scope, raised)
        return is_staged

    def _take(self, scope: Scope, error: BaseException | None) -> bool:
        """Some paths have raised already, so an exception that ends the body is raised on the others only."""
        assert scope.region
        if isinstance(error, diagnosis.AlwaysFails):
            self._always_raises = error.__cause__
        elif error is not None:
            if not diagnosis.can_become_check(error):
                if isinstance(error, Exception) and not diagnosis.is_ours_to_report(error):
                    handlers.refuse_if_caught(error)
                return False
            checks.record(scope.region, checks.failure_of(scope.region.backend, error))
            self._always_raises = error
        settle(scope)
        return True

    def _sort(self, scope: Scope, raised: Failure) -> None:
        assert scope.region and scope.handlers
        self._raised, self._backend = raised, scope.region.backend
        for code in raised.errors:
            if (clause := scope.handlers.clause_for(state.raised[code])) is not None:
                self._clauses.setdefault(clause, []).append(code)
        caught = [code for codes in self._clauses.values() for code in codes]
        shown = {code: values for code, values in raised.shown.items() if code not in caught}
        if shown:
            code = self._backend.apply("where", self._is_among(caught), 0, raised.code) if caught else raised.code
            errors = {code: error for code, error in raised.errors.items() if code not in caught}
            checks.record(scope.region, Failure(code, shown, errors))
        self._is_exhaustive = self._always_raises is not None and not shown
        if not caught:
            self.go_on()

    def _is_among(self, codes: list[int]) -> Any:
        code, apply = self._raised.code, self._backend.apply
        if type(code) is int:
            return code in codes
        tests = (apply("equal", code, each) for each in codes)
        return facts.as_bool(functools.reduce(functools.partial(apply, "logical_or"), tests))

    def has_caught(self, clause: int) -> Any:
        if clause not in self._clauses:
            return False
        return (self._is_exhaustive and clause == max(self._clauses)) or self._is_among(self._clauses[clause])

    def caught(self, clause: int) -> Any:
        """The exception."""
        first, *others = self._clauses[clause]
        error = self._raised.errors[first]
        for code in others:
            is_it = self._is_among([code])
            if is_it is not False:
                other = self._raised.errors[code]
                error = other if is_it is True else select(self._backend, is_it, other, error, "the exception")
        return error

    def go_on(self) -> None:
        """No clause runs."""
        if self._always_raises is not None:
            raise diagnosis.AlwaysFails from self._always_raises


class Suppression(Attempt):
    """`contextlib.suppress`, which has one empty clause."""

    def __init__(self, manager: Any, variables: Callable[[], object]) -> None:
        super().__init__(lambda: (vars(manager)["_exceptions"],), variables)
        self._manager = manager

    def __enter__(self) -> None:  # type: ignore[override]
        super().__enter__()
        if self._scope:
            self._scope._frame = sys._getframe(1)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> bool:
        return super().__exit__(kind, error, traceback) or bool(self._manager.__exit__(kind, error, traceback))


def raised(error: object) -> Any:
    """What a `raise` is given in place of `error`, which may be one of several."""
    if not is_stand_in(error):
        return error

    def throw(each: BaseException) -> None:
        diagnosis.blame_alternative(each)
        raise each

    return error.staged_split(throw)
