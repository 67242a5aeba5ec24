"""A generator whose place is a value with alternatives, and whose variables are the cells of its step function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.operators.branches import if_stmt, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.iterators import TracedIterator
from autograph_lite.runtime.values.stand_ins import is_stand_in

_START, _END = "start", "end"


class Generator(TracedIterator):
    """What the generator yields from."""

    def __init__(self, step: Callable[[Generator, str | None], Any]) -> None:
        ahead: Any  # Like a variable of the user's, it is unbound until there is one.

        def keep(item: object) -> None:
            nonlocal ahead
            ahead = item

        self.backend, self.step, self._keep = tracing_backend(), step, keep
        self._item: Callable[[], Any] = lambda: ahead
        self.place: Any = _START

    def advance(self) -> Any:
        self._result()
        return truth(compare(self.place, "!=", _END))

    def _result(self) -> Any:
        """Run it up to its next `yield`. Returns what it has returned, if it has ended."""
        if not is_stand_in(at := self.place):
            return self._resume(at)
        if_stmt(compare(at, "!=", _END), lambda: at.staged_split(lambda each: (self._resume(each), None)[1]), None)
        return None

    def _resume(self, at: str) -> Any:
        self.place = _END
        try:
            return None if at == _END else self.step(self, None if at == _START else at)
        except StopIteration as error:
            raise RuntimeError("generator raised StopIteration") from error

    def suspend(self, label: str, item: object) -> None:
        self.place = label
        self._keep(item)

    def item(self) -> Any:
        return self._item()

    def __next__(self) -> Any:
        if state.is_priming:  # See `iterables.stepped`.
            state.is_priming = False
            return None
        result = self._result()
        return self.if_exists(truth(compare(self.place, "!=", _END)), result)

    def send(self, value: object) -> Any:
        """Each of its `yield`s is a statement, which ignores what is sent."""
        return next(self)
