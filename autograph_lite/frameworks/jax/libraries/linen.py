"""Flax Linen. While `init` or `apply` runs, each module is bound to a scope, and the scopes share the state."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

from autograph_lite.frameworks.jax.libraries import linen_keys, linen_setup
from autograph_lite.frameworks.jax.libraries.linen_setup import leaves
from autograph_lite.frameworks.libraries import Cache, Convert, Library, Role, Store, Undecided, nothing

_Path = tuple[Any, ...]


def _linen() -> Any:
    return sys.modules["flax.linen"]


def _is_scope(value: object) -> bool:
    return isinstance(value, sys.modules["flax.core"].Scope)


def _is_bound(value: Any) -> bool:
    return issubclass(type(value), _linen().Module) and vars(value).get("scope") is not None


def _is_modules_state(value: object) -> bool:
    return type(value) is _linen().module._ModuleInternalState


class _Variables(Store):
    """The mutable collections of a root scope."""

    remedy = (
        "A variable must exist on every path or on none. Under `self.is_initializing()`, call each layer outside the "
        "branch or loop, and `sow` after it."
    )

    def __init__(self, scope: Any) -> None:
        super().__init__(scope._variables)
        self._is_mutable = scope.is_mutable_collection

    def read(self) -> dict[Any, Any]:
        return dict(leaves({name: part for name, part in self.subject.items() if self._is_mutable(name)}))

    def put(self, key: _Path, value: Any) -> None:
        functools.reduce(lambda tree, name: tree.setdefault(name, {}), key[:-1], self.subject)[key[-1]] = value

    def delete(self, key: _Path) -> None:
        tree = functools.reduce(dict.__getitem__, key[:-1], self.subject)
        del tree[key[-1]]
        if key[:-1] and not tree:
            self.delete(key[:-1])

    def label(self, owner: str, key: _Path) -> str:
        return "/".join(map(str, key))


class _Draws(Store):
    """How many keys each module has drawn from each stream. Scopes hold on to the inner dicts, so those stay."""

    def read(self) -> dict[Any, Any]:
        return {path: count if type(count) is int else count.traced() for path, count in leaves(self.subject) if count}

    def put(self, key: _Path, value: Any) -> None:
        count = value if type(value) is int else linen_keys.Count(value)
        functools.reduce(dict.__getitem__, key[:-1], self.subject)[key[-1]] = count

    def delete(self, key: _Path) -> None:
        self.put(key, 0)

    def default(self, key: _Path) -> int:
        return 0

    def label(self, owner: str, key: _Path) -> str:
        return f"the draws of {'/'.join(name for _, name in key[:-1]) or 'the model'} from {key[-1]}"


class _NextNumber:
    """Takes the place of the number in the next automatic name, as in `Dense_2`."""

    def __init__(self, undecided: Undecided) -> None:
        self.undecided = undecided

    def __format__(self, spec: str) -> str:
        return format(self + 0, spec)

    def __add__(self, other: int) -> int:
        return int(self.undecided.get()) + other


class _Names(Store):
    """How many layers of each class a compact method has named. They are texts here, which no graph takes over."""

    role = Role.STATIC
    remedy = "Make the layers before the branch or loop, or give each a `name`."

    def read(self) -> dict[Any, Any]:
        counts = self.subject.autoname_cursor.items()
        return {kind: sys.intern(str(count)) if type(count) is int else count.undecided for kind, count in counts}

    def put(self, key: str, value: Any) -> None:
        self.subject.autoname_cursor[key] = int(value) if type(value) is str else _NextNumber(value)

    def delete(self, key: str) -> None:
        del self.subject.autoname_cursor[key]

    def default(self, key: str) -> str:
        return "0"

    def label(self, owner: str, key: str) -> str:
        return f"the name of the next {key}"


class _Reservations(Cache):
    """The names that a scope has given out. Each arm may give out the same one."""

    def read(self) -> dict[Any, Any]:
        return {(name, collection): True for name, collections in self.subject.items() for collection in collections}

    def put(self, key: tuple[str, Any], value: Any) -> None:
        self.subject[key[0]].add(key[1])

    def delete(self, key: tuple[str, Any]) -> None:
        self.subject[key[0]].remove(key[1])
        if not self.subject[key[0]]:
            del self.subject[key[0]]


class _Shortcuts(Cache):
    """A child scope's references into its root's collections."""

    def read(self) -> dict[Any, Any]:
        return dict.fromkeys(self.subject)  # The root's store has what they hold.

    def put(self, key: Any, value: Any) -> None:
        """It is looked up again when it is needed."""


class Linen(Library):
    module = "flax.linen"
    packages = ("flax.linen.", "flax.core.scope.")

    def stores(self, value: Any) -> list[Store]:
        if _is_scope(value):
            shared = [_Shortcuts(value._variables)] if value.parent else [_Variables(value), _Draws(value.rng_counters)]
            return [*shared, _Reservations(value.reservations)]
        if _is_modules_state(value):
            return [_Names(value), linen_setup.Progress(vars(value))]
        return [linen_setup.Attributes(value)] if _is_bound(value) and not value._state.in_setup else []

    def watched_attributes(self, value: Any) -> Callable[[str], bool] | None:
        if _is_bound(value):  # Outside its `setup` it is frozen.
            return None if value._state.in_setup else nothing
        return nothing if _is_scope(value) or _is_modules_state(value) else None

    def references(self, value: Any) -> list[tuple[str, object]]:
        if not _is_scope(value):
            return []
        return [("parent", value.parent), ("rngs", tuple(each.rng for each in value.rngs.values()))]

    def ambient(self) -> list[tuple[str, object]]:
        return [("self", module) for module in _linen().module._context.module_stack[-1:] if module is not None]

    def is_opaque(self, value: Any) -> bool:
        return _is_bound(value)

    def defines(self, function: Any) -> bool:
        return issubclass(type(function.__self__ if type(function) is MethodType else function), _linen().Module)

    def converting(self, function: Any, convert: Convert) -> Any:
        """Linen wraps each method of a module, and lets an interceptor call the method in its place."""

        def intercept(run: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], context: Any) -> Any:
            if run is not context.orig_method:  # There is another interceptor inside this one.
                return run(*arguments, **keywords)
            run = functools.partial(convert(run.func), *run.args)
            if context.method_name == "setup":
                return linen_setup.observed(context.module, run)
            return run(*arguments, **keywords)

        return _linen().intercept_methods(intercept)
