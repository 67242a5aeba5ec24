"""The builtins that reach an attribute or an item by a value, where a stand-in may be met."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import lasting, merged_containers
from autograph_lite.runtime.operators import sizes
from autograph_lite.runtime.operators.branches import if_exp, python_bool, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import attributes, items
from autograph_lite.runtime.staging import tables
from autograph_lite.runtime.values.absences import without_absent
from autograph_lite.runtime.values.stand_ins import is_stand_in, narrowed, takes_stand_ins
from autograph_lite.runtime.values.trees import staging_backend
from autograph_lite.runtime.values.unusable import UNBOUND


def _getattr(*arguments: Any) -> Any:
    """An attribute that one path sets is, on the others, the alternative UNBOUND."""
    _needs_python(arguments)
    if len(arguments) > 1 and type(arguments[1]) is str:
        lasting.note_read(*arguments[:2])
    if len(arguments) > 1 and type(arguments[1]) is str and arguments[1] in sizes.ATTRIBUTES:
        if not is_stand_in(arguments[0]) and staging_backend(arguments[0]):
            arguments = attributes(arguments[0]), *arguments[1:]  # The framework may show None for a traced size.
    value = narrowed(getattr(*arguments))
    if not (is_stand_in(value) or value is UNBOUND):
        return value
    error = AttributeError(f"'{type(arguments[0]).__name__}' object has no attribute '{arguments[1]}'")
    if len(arguments) == 3:
        return if_exp(compare(value, "is", UNBOUND), lambda: arguments[2], lambda: value.staged_present(None))
    if value is UNBOUND:
        raise error
    return value.staged_present(error)


def _setattr(*arguments: Any) -> None:
    if len(arguments) == 3 and type(arguments[1]) is str:
        lasting.note_store(*arguments[:2])
    setattr(*arguments)
    if state.merged:
        merged_containers.verify()


def _needs_python(arguments: tuple[Any, ...]) -> None:
    if state.axes and arguments:
        tables.needs_python(arguments[0], "it asks for an attribute of a plain value")


def _hasattr(*arguments: Any) -> Any:
    _needs_python(arguments)
    if len(arguments) == 2 and type(arguments[1]) is str:
        lasting.note_read(*arguments)
    if len(arguments) != 2 or not state.stand_ins:
        return hasattr(*arguments)
    return python_bool(truth(compare(getattr(*arguments, UNBOUND), "is not", UNBOUND)))


def variables(*arguments: Any) -> Any:
    """`vars`, which would show an attribute that only some paths have."""
    if not arguments:
        return sys._getframe(1).f_locals
    if is_stand_in(owner := narrowed(arguments[0])):
        raise owner.staged_refusal("is asked for all its attributes")
    return without_absent(vars(owner, *arguments[1:]))


@takes_stand_ins
def _getitem(owner: object, index: object) -> Any:
    return items(owner)[index]


FORMS: dict[Any, Callable[..., Any]] = {
    getattr: _getattr,
    hasattr: _hasattr,
    setattr: _setattr,
    operator.getitem: _getitem,
}


def item_getter(getter: Any) -> Callable[[Any], Any]:
    """The form of an `operator.itemgetter`."""
    keys = getter.__reduce__()[1]

    @takes_stand_ins
    def call(owner: object) -> Any:
        found = tuple(_getitem(owner, key) for key in keys)
        return found if len(keys) > 1 else found[0]

    return call
