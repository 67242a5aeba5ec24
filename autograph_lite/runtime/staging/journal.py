"""What became of each branch and loop, written down while a report is open."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import linecache
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import reworded, user_location
from autograph_lite.errors import Location
from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.runtime.values.dtypes import describe_type


class Site(NamedTuple):
    """One call of an operator in converted code. It has the position of the construct that it stands for."""

    filename: str
    text: str  # The file's, or nothing if it has none.
    line: int
    column: int | None
    operator: str


class Note(NamedTuple):
    """What one run of a construct did."""

    site: Site
    under_trace: bool
    iterations: int  # Those outside a graph loop.
    staged: tuple[tuple[str, str], ...] | None  # The graph's state, as labels and types. None if it was not staged.
    length: int | None  # The bound of a graph loop.
    stops: bool
    variables: tuple[str, ...]  # Those of the construct's closures, the passes' own included.
    error: str | None
    emitted: str = ""  # How the optimiser had it emitted, and why.
    choice: str = ""  # Set in a note that only says what the runtime chose at a line.


class Journal:
    def __init__(self) -> None:
        self.is_open = True
        self.texts: dict[str, str] = {}
        self.sites: dict[tuple[int, int], tuple[Any, Site]] = {}  # By the code's identity and offset, with the code.
        self._notes: collections.Counter[Note] = collections.Counter()
        self._lock = threading.Lock()  # A context can be copied into another thread.

    def text_of(self, filename: str, namespace: dict[str, Any] | None = None) -> str:
        if filename not in self.texts:
            linecache.checkcache(filename)
            self.texts[filename] = "".join(linecache.getlines(filename, namespace))
        return self.texts[filename]

    def add(self, note: Note, count: int) -> None:
        with self._lock:
            self._notes[note] += count

    def notes(self) -> dict[Note, int]:
        with self._lock:
            return dict(self._notes)


class Visit:
    """A run of a construct that has not ended."""

    def __init__(self, subject: Any) -> None:
        self.subject = subject  # A branch's predicate or a loop's body. None stands for any loop of the runtime's own.
        self.iterations = 0
        self.staged: tuple[tuple[str, str], ...] | None = None
        self.length: int | None = None
        self.stops = False
        self.emitted = ""
        # The notes of the last trace of its body that was not emitted. They explain a loop that ends in an error.
        self.abandoned: dict[Note, int] = {}

    def stage(self, state: Iterable[tuple[str, ArrayType]]) -> None:
        self.staged = tuple(dict.fromkeys((label, describe_type(of)) for label, of in state))


class _Running(threading.local):
    def __init__(self) -> None:
        self.visits: list[Visit] = []
        self.trials: list[collections.Counter[Note]] = []


journals: contextvars.ContextVar[tuple[Journal, ...]] = contextvars.ContextVar("journals", default=())
running = _Running()


def open_journals() -> list[Journal]:
    """Those of this thread or task. A task may outlive a report that it has inherited."""
    return [journal for journal in journals.get() if journal.is_open]


def write(note: Note, count: int = 1) -> None:
    if running.trials:
        running.trials[-1][note] += count
    else:
        for journal in open_journals():
            journal.add(note, count)


def chose(text: str, location: Location | None = None, about: tuple[str, ...] = ()) -> None:
    """Note a choice, such as a capacity, at `location` or else at the running line. It may be `about` variables."""
    if (books := open_journals()) and (location := location or user_location()):
        site = Site(location.filename, books[0].text_of(location.filename), location.lineno, None, "choice")
        write(Note(site, True, 0, None, None, False, about, None, choice=text))


def branch_staged(predicate: object, state: Callable[[], Iterable[tuple[str, ArrayType]]], emitted: str) -> None:
    """A conditional has been emitted. Those that the runtime makes for itself have no visit, and go unnoted."""
    if running.visits and running.visits[-1].subject is predicate:
        running.visits[-1].stage(state())
        running.visits[-1].emitted = emitted


@contextlib.contextmanager
def revocable() -> Iterator[Callable[[], None]]:
    """For an iteration that may be taken back. Gives the function that strikes it out."""
    notes = collections.Counter[Note]()

    def revoke() -> None:
        notes.clear()
        for visit in running.visits[-1:]:
            visit.iterations -= 1

    running.trials.append(notes)
    try:
        yield revoke
    finally:
        for note, count in running.trials.pop().items():
            write(note, count)


def loop_kept(reason: str) -> None:
    if running.visits:
        running.visits[-1].emitted = reworded(reason)


class Trial:
    """One trace of a loop's body. What happens in it counts only if it is emitted, or if the loop fails with it."""

    def __init__(self, visit: Visit | None) -> None:
        self.visit, self.is_kept = visit, False

    def keep(self, state: Iterable[tuple[str, ArrayType]], length: int | None, stops: bool, emitted: str) -> None:
        self.is_kept = True
        if self.visit:
            self.visit.stage(state)
            self.visit.length, self.visit.stops, self.visit.emitted = length, stops, reworded(emitted)


@contextlib.contextmanager
def trial(closures: tuple[Any, ...]) -> Iterator[Trial]:
    if not running.visits:
        yield Trial(None)
        return
    visit, iterations = running.visits[-1], running.visits[-1].iterations
    attempt = Trial(visit if visit.subject is None or any(visit.subject is closure for closure in closures) else None)
    running.trials.append(collections.Counter())
    try:
        yield attempt
    finally:
        visit.iterations, notes = iterations, running.trials.pop()
        if attempt.visit:
            attempt.visit.abandoned = {} if attempt.is_kept else notes
        if attempt.is_kept:
            for note, count in notes.items():
                write(note, count)
