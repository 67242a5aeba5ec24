"""A generator whose place is a value with alternatives, and whose variables are the cells of its step function."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.marks import generated_name
from autograph_lite.frameworks.active import tracing_backend
from autograph_lite.runtime.containers.stored_items import has_mutable_parts
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.operators.branches import if_exp, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.iterators import TracedIterator, last_item
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree

_START, _END = "start", "end"
_DEEPEST = 3


class _Yielded(NamedTuple):
    item: Any


def _refuse_traced_recursion(step: CodeType) -> None:
    """Each level has loops of its own, so the time to trace it multiplies."""
    if len({depth for frame, depth in state.activations if frame.f_code is step}) < _DEEPEST:
        return
    # In emitted source, the step keeps a name of its own.
    name = step.co_name if generated_name(step) else re.split(r"\.(?:<locals>\.)?", step.co_qualname)[-2]
    if name in {*step.co_freevars, *facts_about(step).names}:
        cause = f"A generator calls itself under a traced condition, more than {_DEEPEST} deep"
        raise advising(Cure.NONE, refusal(cause, "Make it a function that appends to a list, or keep a stack."))


class Generator(TracedIterator):
    """What the generator yields from."""

    def __init__(self, step: Callable[[Generator, str | None], Any]) -> None:
        ahead: Any  # Like a variable of the user's, it is unbound until there is one.

        def keep(item: object) -> None:
            nonlocal ahead
            ahead = item

        def drop() -> None:
            """Were it kept, it would count as another name for an object that the step goes on to change."""
            nonlocal ahead
            with contextlib.suppress(NameError):
                if has_mutable_parts(ahead):
                    del ahead

        self.backend, self.step, self._keep, self._drop = tracing_backend(), step, keep, drop
        self._item: Callable[[], Any] = lambda: ahead
        self.place: Any = _START

    def advance(self) -> Any:
        self._result(lambda at: (self._resume(at), None)[1])  # What it returns need not be merged.
        return self._has_item()

    def advance_or_return(self) -> tuple[Any, Any]:
        """Whether it has another item, and else what it has returned."""
        result = self._result(self._resume)
        return self._has_item(), result

    def _has_item(self) -> Any:
        return truth(compare(self.place, "!=", _END))

    def _result(self, resume: Callable[[str], Any]) -> Any:
        """Run it up to its next `yield`. Returns what it has returned, if it has ended."""
        self._drop()
        if not is_stand_in(at := self.place):
            return resume(at)
        return if_exp(compare(at, "!=", _END), lambda: at.staged_split(resume), lambda: None)

    def _resume(self, at: str) -> Any:
        self.place = _END
        if at == _END:
            return None
        _refuse_traced_recursion(self.step.__code__)
        try:
            outcome = self.step(self, None if at == _START else at)
        except StopIteration as error:
            raise RuntimeError("generator raised StopIteration") from error
        if is_stand_in(outcome) and any(type(part.value) is _Yielded for part in Tree(outcome).children):
            return outcome.staged_split(self._take)
        return self._take(outcome)

    def _take(self, outcome: object) -> object:
        return self._keep(outcome.item) if type(outcome) is _Yielded else outcome

    def suspend(self, label: str, item: object) -> _Yielded | None:
        """What the step returns. A mutable item leaves that way, so that the step's own loops do not carry it."""
        self.place = label
        return _Yielded(item) if has_mutable_parts(item) else self._keep(item)

    def item(self) -> Any:
        return last_item(self._item)

    def __next__(self) -> Any:
        if state.is_priming:  # See `iterables.stepped`.
            state.is_priming = False
            return None
        return self.if_exists(*self.advance_or_return())

    def send(self, value: object) -> Any:
        """Each of its `yield`s is a statement, which ignores what is sent."""
        return next(self)
