"""The functions of `itertools` that ask a predicate, whose answer may be traced."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.operators.branches import all_of, if_stmt, truth
from autograph_lite.runtime.operators.loops.cursors import Generated
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.values.stand_ins import takes_stand_ins

Emit = Callable[[Any], None]


@takes_stand_ins
def _takewhile(predicate: object, source: object, /) -> Any:
    test, holds = converted(predicate), True

    def produce(item: object, emit: Emit) -> None:
        nonlocal holds
        holds = truth(test(item))
        if_stmt(holds, lambda: emit(item), None)

    return Generated(source, produce, lambda: holds)


@takes_stand_ins
def _dropwhile(predicate: object, source: object, /) -> Any:
    test, drops = converted(predicate), True

    def produce(item: object, emit: Emit) -> None:
        nonlocal drops
        drops = all_of(drops, lambda: test(item))
        if_stmt(drops, None, lambda: emit(item))

    return Generated(source, produce)


@takes_stand_ins
def _filterfalse(predicate: object, source: object, /) -> Any:
    test = converted(predicate or bool)
    return Generated(source, lambda item, emit: if_stmt(test(item), None, lambda: emit(item)))


FORMS: dict[Any, Callable[..., Any]] = {
    itertools.dropwhile: _dropwhile,
    itertools.filterfalse: _filterfalse,
    itertools.takewhile: _takewhile,
}
