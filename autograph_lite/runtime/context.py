"""The staged branches and loops that are being traced, and what else one thread's staging remembers."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import Backend


class Region:
    """One trace of a branch or a loop's body, or the top level of a framework's own trace."""

    def __init__(self, backend: Backend, parent: Region | None, condition: Any, holds: bool, *, is_root: bool) -> None:
        self.backend, self.parent, self.is_root = backend, parent, is_root
        self.trace = backend.current_trace()
        self._condition, self._holds = condition, holds
        self.is_guard = False  # Whether anything inside is guarded by the condition.
        self.failure: Any = 0  # The code of the first check that failed in here.
        self.shown: dict[int, list[Any]] = {}  # For each code, the values that its message shows.
        self.is_old: Any = lambda value: False
        # For each array that a write has superseded: its successor, itself, and the array that was written.
        self.superseded: list[tuple[Any, Any, Any]] = []

    def path(self) -> Any:
        """Whether the Python program would be here, and not yet have raised. True, or a traced boolean.

        A graph may run code off this path: under `vmap`, both arms of a conditional run.
        """
        apply, terms = self.backend.apply, []
        region: Region | None = self
        while region is not None:
            if region._condition is not True:
                region.is_guard = True
                terms.append(region._condition if region._holds else apply("logical_not", region._condition))
            if type(region.failure) is not int or region.failure:
                terms.append(apply("equal", region.failure, 0))
            region = region.parent
        return conjunction(self.backend, *terms)


def conjunction(backend: Backend, *terms: Any) -> Any:
    """Whether all of `terms` hold. Each is True or a traced boolean, and so is the result."""
    traced = [term for term in terms if term is not True]
    return functools.reduce(functools.partial(backend.apply, "logical_and"), traced) if traced else True


class _State(threading.local):
    """Tracing never awaits, so what belongs to the thread belongs to the task."""

    def __init__(self) -> None:
        self.depth = 0  # How many converted functions are running their staged bodies.
        self.contexts: list[Any] = []  # For each of them, what the backends have put around it.
        self.readers: weakref.WeakSet[Any] = weakref.WeakSet()  # The runtime's own holders of the user's arrays.
        self.forget()

    def forget(self) -> None:
        """Drop all that may hold a traced value. Called when the outermost converted function returns."""
        self.regions: list[Region] = []
        self.checks: dict[Any, Any] = {}
        self.deferred: dict[int, Any] = {}
        self.twins: list[Any] = []
        self.blame: dict[int, Location | None] = {}  # Where each container was last seen about to change.
        self.only_stacked: dict[int, Any] = {}  # The lists, and their stand-ins, whose rows need not be taken apart.
        self.cache_inputs: dict[tuple[int, str], Any] = {}
        self.loop_memory: Any = None
        self.handed_over: dict[Any, Backend] = {}
        self.needs_python: set[Any] = set()
        self.optional_loops = 0  # How many of the graph loops around here could be unrolled instead.
        self.unrolled = 1  # The product of the lengths of the unrolled loops around here.
        self.irreversible = False  # Whether a refused trace has left a change that could not be undone.


state = _State()


def staged_region() -> Region | None:
    """The innermost branch or loop that is being traced."""
    for region in state.regions[::-1]:
        if not region.is_root:
            return region
    return None


def current_region(backend: Backend) -> Region:
    """The region into which `backend` is emitting. A trace that a framework began on its own gets a root."""
    trace = backend.current_trace()
    for region in reversed(state.regions):
        if region.backend is backend and region.trace == trace:
            return region
        if not region.is_root:
            if region.backend is not backend:
                raise mixed_frameworks(region.backend, backend)
            break
    root = Region(backend, None, True, True, is_root=True)
    if state.depth or state.regions:
        state.regions.append(root)
    return root


@contextlib.contextmanager
def entered(region: Region) -> Iterator[Region]:
    regions = state.regions
    height = len(regions)
    regions.append(region)
    state.depth += 1
    try:
        yield region
    finally:
        state.depth -= 1
        del regions[height:]


def prefer_unrolling() -> None:
    """Give up a graph loop that need not be one, because Python's own integers would act differently here."""
    if state.optional_loops:
        raise refusal("This needs a plain integer", "Unroll the loop with set_loop_options(unroll=True).")


def mixed_frameworks(first: Backend, second: Backend) -> Exception:
    return refusal(
        f"Values of both {first.name} and {second.name} meet in one staged construct",
        "A graph belongs to one framework: convert the values before the construct.",
    )
