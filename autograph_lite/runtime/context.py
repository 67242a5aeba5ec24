"""The staged branches and loops that are being traced, and what else one thread's staging remembers."""

from __future__ import annotations

import contextlib
import enum
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import FrameType, MappingProxyType
from typing import Any, NamedTuple, TypeVar

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import Backend, Check

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)
Condition = Any  # True, False or a traced boolean.


class Failure(NamedTuple):
    """A pending exception, as a value that is joined and carried like any other."""

    code: Any = 0  # Which check has failed first, or zero. An `int`, or traced.
    shown: Mapping[int, tuple[Any, ...]] = MappingProxyType({})  # For each code, the values that its message shows.
    errors: Mapping[int, Any] = MappingProxyType({})  # For each code that a handler will catch, the exception.

    @property
    def is_possible(self) -> bool:
        return type(self.code) is not int or self.code != 0


class Region:
    """One trace of a branch or a loop's body, or the top level of a framework's own trace."""

    def __init__(
        self, backend: Backend, parent: Region | None, condition: Condition, holds: bool, *, is_root: bool
    ) -> None:
        self.backend, self.parent, self.is_root = backend, parent, is_root
        self.outer = parent  # The region around it, even where its condition implies that one's.
        self.depth = staged_depth() + (not is_root)
        self.trace = backend.current_trace()
        self._condition, self._holds = condition, holds
        self.choice: tuple[object, int] | None = None  # For an arm: its branch, and which of the two it is.
        self.is_guard = False  # Whether anything inside is guarded by the condition.
        self.failure = Failure()
        self.outer_failures: list[Failure] = []  # For each scope that is open in it, what was pending before it.
        self.has_passed: Condition = True  # For a root: whether the checks that it has emitted have all passed.
        # For a root: the code of a check that waits, and one to guard with, which may stand for a whole batch.
        self.cheaper_code: tuple[Any, Any] = 0, 0
        self.is_old: Callable[[object], bool] = lambda value: False  # Whether an object was made before the region.
        # For each array that a write has superseded: its successor, itself, and the array that was written.
        self.superseded: list[tuple[Any, Any, Any]] = []

    def guards(self) -> list[tuple[Condition, bool]]:
        """Its own condition, if that is traced, with the truth that it has in here."""
        return [] if self._condition is True else [(self._condition, self._holds)]

    def path(self) -> Condition:
        """Whether the Python program would be here, and not yet have raised. True, or a traced boolean.

        A graph may run code off this path: under `vmap`, both arms of a conditional run.
        """
        apply, terms = self.backend.apply, []
        region: Region | None = self
        while region is not None:
            if region._condition is not True:
                region.is_guard = True
                terms.append(region._condition if region._holds else apply("logical_not", region._condition))
            waiting, cheaper = region.cheaper_code
            region.is_guard |= type(waiting) is not int
            codes = [failure.code for failure in (*region.outer_failures, region.failure) if failure.is_possible]
            terms += [region.has_passed, *(apply("equal", cheaper if code is waiting else code, 0) for code in codes)]
            region = region.parent
        return conjunction(self.backend, *terms)


def conjunction(backend: Backend, *terms: Condition) -> Condition:
    """Whether all of `terms` hold. Each is True or a traced boolean, and so is the result."""
    traced = [term for term in terms if term is not True]
    return functools.reduce(functools.partial(backend.apply, "logical_and"), traced) if traced else True


class LoopTrace:
    """One trace of a graph loop's body, and what it has found that may call for another."""

    def __init__(self, length: int | None, can_unroll: bool, guesses_ranges: bool) -> None:
        """`length` is the most iterations that it can make."""
        self.length, self.can_unroll = length, can_unroll
        self.guesses_ranges = guesses_ranges  # Whether its carried integers may yet prove to have narrower ranges.
        self.has_range_check = False  # Whether it has a check that narrower ranges might make needless.
        self.has_static_check = False  # Whether unrolling would make one needless.
        self.waits_for_room = False  # Whether a buffer has stayed small, since narrower ranges may prove its size.
        self.counts_bools = False  # Whether it has used a Python bool as an integer.
        self.tests_identity = False  # Whether it has compared two arrays with `is`, which needs all their aliases.
        self.additions = 0  # How many sums of exact integers an iteration makes, those of inner loops included.
        self.inputs: dict[int, object] = {}  # Its carried placeholders, by identity.
        self.is_draft = False  # Whether an inner loop was left out, because this trace was bound to be repeated.


class _State(threading.local):
    """Tracing never awaits, so what belongs to the thread belongs to the task."""

    def __init__(self) -> None:
        self.depth = 0  # How many converted functions are running their staged bodies.
        self.contexts: list[contextlib.ExitStack | None] = []  # For each of them, what the backends put around it.
        self.traces: list[dict[Backend, Hashable]] = []  # For each of them, the traces in which its checks may wait.
        self.entries: list[Any] = []  # For each of them that unconverted code has called, what that passed in.
        self.activations: list[tuple[FrameType, int]] = []  # Those under a trace, each with its `staged_depth`.
        self.is_priming = False  # Whether a generator is being started only to reach its step function.
        self.last_branch: tuple[Backend] | None = None  # A new tuple for each branch that is staged.
        self.effects = 0  # See `note_effect`.
        self.impure_calls = 0  # Of unconverted code, while what is done may have to be undone.
        self.logs_writes: Region | None = None  # A root whose array writes may have to be undone.
        self.readers: weakref.WeakSet[Any] = weakref.WeakSet()  # The runtime's own holders of the user's arrays.
        self.numpy = False  # Whether the running function was converted with that option.
        self.outer_numpy: list[bool] = []
        self.checks_are_on = True  # For the outermost of them. It lasts, since a framework goes on with its results.
        self.forget()

    def forget(self) -> None:
        """Drop all that may hold a traced value. Called when the outermost converted function returns."""
        self.regions: list[Region] = []
        self.loops: list[LoopTrace] = []
        self.scopes: list[Any] = []  # See `staging/scopes.py`.
        self.recursions: dict[Hashable, Any] = {}  # See `calls/recursion.py`.
        self.recursions_staged = 0  # Each is a large loop, which an unrolled loop around it would copy.
        self.cleanups: list[Any] = []
        self.raised: dict[int, type] = {}  # For each code that a handler will catch, the class of the exception.
        self.checks: dict[object, Check] = {}
        self.has_waiting_check = False  # Whether a root may hold a failure that is yet to be tested.
        self.deferred: dict[int, Any] = {}
        self.merged: dict[int, Any] = {}
        self.stand_ins: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # The live ones.
        self.known: Mapping[Any, Any] = {}  # See `values/knowledge.py`.
        self.codes: dict[Hashable, Any] = {}  # See `values/codes.py`.
        self.record_types: set[type] = set()  # The plain classes whose instances the graph holds field by field.
        self.widened: dict[int, Any] = {}  # The containers that stand-ins have replaced.
        self.stored: set[str] = set()  # What has happened to the mutable items of buffers.
        self.found_key: tuple[object, object] | None = (
            None  # The last dict to be indexed by a traced key, and that key.
        )
        self.has_symbolic_keys = False  # Whether a dict or a set may hold a symbolic size.
        self.lasting: dict[int, Any] = {}  # See `heap/lasting.py`.
        self.static_changes: dict[Hashable, Any] = {}  # See `heap/library_state.py`.
        self.entered: dict[int, Any] = {}  # The globals that the installed functions which have run mention.
        self.frozen_arrays: dict[int, Any] = {}
        self.blame: dict[int, Location | None] = {}  # Where each container was last seen about to change.
        self.cache_inputs: dict[tuple[int, str], Any] = {}
        self.loop_types: Any = None
        self.handed_over: dict[Hashable, Backend] = {}  # The loops that began in Python and went on in a graph.
        self.unrolled_sites: set[Hashable] = set()  # The loops that could not be graph loops.
        self.python_sites: set[Hashable] = set()  # Those, and the ones that cannot while Python can make them.
        self.axes: list[Any] = []  # The graph loops around here that Python could have made. See `values/recipes.py`.
        self.copies = 1  # The product of the lengths of those that it does make.
        self.unrolled = 1  # The product of the lengths of the unrolled loops around here.


state = _State()


def staged_region() -> Region | None:
    """The innermost branch or loop that is being traced."""
    for region in state.regions[::-1]:
        if not region.is_root:
            return region
    return None


def staged_depth() -> int:
    return sum(not region.is_root for region in state.regions)


def note_effect() -> None:
    """Something has gone into the graph, or been done in Python, that must not happen twice."""
    state.effects += 1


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
    height, known = len(regions), state.known
    regions.append(region)
    state.depth += 1
    try:
        yield region
    finally:
        state.depth -= 1
        state.known = known
        del regions[height:]


def mixed_frameworks(first: Backend, second: Backend) -> Exception:
    return refusal(
        f"Values of both {first.name} and {second.name} meet in one staged construct",
        "A graph belongs to one framework: convert the values before the construct.",
    )


class Cure(enum.Enum):
    """What the loop planner may try when an exception ends the trace of a graph loop."""

    UNROLL = enum.auto()
    PEEL = enum.auto()
    WIDEN = enum.auto()  # Unroll, or else let its state become stand-ins.
    NONE = enum.auto()  # The trace has left a change that cannot be undone.


class Retry(Exception):
    """Asks the planner to unroll a loop. It is raised only inside one that can be, so no user ever sees it."""


class KeptInPython(Retry):
    """Gives up the innermost graph loop that Python could make by itself, and says why."""


class Restart(BaseException):
    """Has a staged branch or loop rolled back, and traced again after `prepare`, as when a list must become a buffer.

    Each construct that it leaves asks `goes_further`, after its own rollback, whether to pass it to the next one out.
    `prepare` is given the closures of the construct at which it stops.
    """

    def __init__(self, goes_further: Callable[[], bool], prepare: Callable[[Sequence[Any]], object]) -> None:
        self.goes_further, self.prepare = goes_further, prepare


def restarting(stage: Callable[[], T], closures: Sequence[Any]) -> T:
    """Stage a construct, as often as a `Restart` asks for."""
    while True:
        try:
            return stage()
        except Restart as restart:
            if restart.goes_further():
                raise
            prepare = restart.prepare
        prepare(closures)


def advising(cure: Cure, error: E) -> E:
    vars(error)["_cure"] = cure
    return error


def cure_for(error: BaseException) -> Cure:
    cure: Cure = vars(error).get("_cure", Cure.UNROLL)
    return cure


def request_unrolling() -> None:
    """Give up a graph loop that need not be one, because concrete values would act differently here."""
    if any(loop.can_unroll for loop in state.loops):
        raise Retry


def keep_in_python(reason: str) -> Exception:
    return advising(Cure.NONE, KeptInPython(reason))  # No other loop on its way out should try again.


def note_range_check(is_static: bool) -> None:
    """A check is about to be staged because the ranges at hand do not prove it needless."""
    if state.loops:
        state.loops[-1].has_range_check = True
        state.loops[-1].has_static_check |= is_static
