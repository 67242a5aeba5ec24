"""A Linen module's `setup`, which is put off until the module is first used.

If that is in a branch or a loop, it is rolled back, and runs again at the next use. So it must give the same each time.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax

from autograph_lite.frameworks.libraries import Cache

_USES = "_autograph_lite_uses"  # In a module's state: what its `setup` did that it might not do alike again.


class Progress(Cache):
    """Whether it has run."""

    def read(self) -> dict[Any, Any]:
        return {"setup_called": self.subject["setup_called"]}


class Attributes(Cache):
    """What it has made."""

    remedy = "Use the module once before the branch or loop, or do this in the method that needs the result."

    def __init__(self, module: Any) -> None:
        super().__init__(vars(module))
        self._pending = None if module._state.setup_called.name == "DONE" else module

    def objection(self, entries: dict[Any, Any]) -> str | None:
        for module in [self._pending, *_submodules(entries)] if self._pending else []:
            if uses := _uses(module):
                return f"`{type(module).__name__}.setup` {uses}, and first runs under a traced condition"
        return None


def _uses(module: Any) -> str:
    """If no converted call was running when it ran, there is only its text to go by."""
    names = inspect.unwrap(type(module).setup).__code__.co_names
    uses: str = vars(module._state).get(_USES, "draws a random key" if "make_rng" in names else "")
    return uses


def _submodules(attributes: dict[str, Any]) -> Iterator[Any]:
    """Those that have been set up, at any depth."""
    for leaf in jax.tree.leaves([part for name, part in attributes.items() if name != "parent"]):
        if isinstance(leaf, sys.modules["flax.linen"].Module) and leaf._state.setup_called:
            yield leaf
            yield from _submodules(vars(leaf))


def observed(module: Any, setup: Callable[[], Any]) -> Any:
    """Run it, and note its use of the state. Making a variable does not count, since a second run would find it."""
    scope, notes = module.scope, vars(module._state)
    if "get_variable" in vars(scope):  # It is a base class's.
        return setup()
    draws, variables = _draws(scope), _variables(scope)
    notes[_USES] = ""

    def get_variable(collection: str, *rest: Any, **keywords: Any) -> Any:
        if collection != "params" and scope.is_mutable_collection(collection):
            notes[_USES] = "uses a mutable variable"
        return type(scope).get_variable(scope, collection, *rest, **keywords)

    scope.get_variable = get_variable
    try:
        return setup()
    finally:
        del scope.get_variable
        now = _variables(scope)
        if any(now.get(path) is not value for path, value in variables.items()):
            notes[_USES] = "uses a mutable variable"
        drawn = {path[-1] for path, count in _draws(scope).items() if count is not draws.get(path, 0)}
        if drawn - ({"params"} if len(now) > len(variables) else set()):
            notes[_USES] = "draws a random key"


def _draws(scope: Any) -> dict[Any, Any]:
    return dict(leaves(scope.rng_counters))


def _variables(scope: Any) -> dict[Any, Any]:
    """Its own and its children's, in the mutable collections."""
    names = filter(scope.is_mutable_collection, list(scope.root._variables))
    return dict(leaves({name: scope._collection(name) or {} for name in names}))


def leaves(tree: Mapping[Any, Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Those of nested dicts, whose keys need have no order."""
    for name, part in tree.items():
        if type(part) is dict:
            yield from leaves(part, (*path, name))
        else:
            yield (*path, name), part
