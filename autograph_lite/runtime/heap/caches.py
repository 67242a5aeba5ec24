"""A cache that is first filled in a staged construct would be filled on some paths only. So it is left empty.

That changes nothing while computing the value again gives the same, and the rest is refused.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.context import staged_region, state
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.snapshot import Snapshot
from autograph_lite.runtime.values.trees import backend_within


class _Inputs:
    """The attributes that a cached property may read, as they were when it was computed."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._names = owner, _attributes_read(type(owner), name)
        self._values = self._read()
        self._inside = Snapshot(self._values)

    def _read(self) -> list[Any]:
        return list(map(vars(self._owner).get, self._names))

    def have_changed(self) -> bool:
        return any(map(operator.is_not, self._values, self._read())) or bool(self._inside.changes())


def _attributes_read(kind: type, name: str) -> list[str]:
    names, caches = [name], set()
    for each in names:  # The list grows by what each method mentions.
        member = next((vars(base)[each] for base in kind.__mro__ if each in vars(base)), None)
        if isinstance(member, functools.cached_property):
            caches.add(each)
        function = member.func if each in caches else member.fget if isinstance(member, property) else member  # type: ignore[union-attr]
        if type(function) is FunctionType:
            names += [other for other in facts_about(function.__code__).names if other not in names]
    return [each for each in names if each not in caches]


def filling(owner: Any, name: str) -> None:
    """The cached property `name` of `owner` is about to be computed."""
    earlier = state.cache_inputs.get((id(owner), name))
    if earlier and earlier.have_changed():
        raise refusal(
            f"The cached property `{name}` is first read under a traced condition, and what it reads changes later",
            "Read it once before the branch or loop, or make it a plain property.",
        )
    if (region := staged_region()) and region.is_old(owner):
        state.cache_inputs[id(owner), name] = _Inputs(owner, name)


def emptied(owner: Any, name: str) -> None:
    state.cache_inputs.pop((id(owner), name), None)


def watched_function(function: Any) -> Callable[..., Any]:
    """A stand-in for a `functools.cache` function, from which no one entry can be taken back."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        region, misses = staged_region(), function.cache_info().misses
        if region is None or not region.is_old(function):
            return function(*arguments, **keywords)
        before = Snapshot([function.__wrapped__])
        result = function(*arguments, **keywords)
        if function.cache_info().misses > misses and (backend_within(result) or before.changes()):
            function.cache_clear()
            raise refusal(
                f"`{function.__name__}` fills its cache under a traced condition, with a traced value or other changes",
                "Call it once before the branch or loop, or do without the cache.",
            )
        return result

    return call
