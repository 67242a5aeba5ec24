"""The object that generated code knows as ``ag__``.

Emitted source and pickled functions name its attributes, so those of a released format never change their meaning.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from autograph_lite.conversion.emitting import FORMAT_VERSION
from autograph_lite.conversion.marks import RuntimeBase
from autograph_lite.errors import ConversionError
from autograph_lite.frameworks import active
from autograph_lite.frameworks.torch.awaiting import await_torch
from autograph_lite.options import Options, Variant
from autograph_lite.runtime import format_1, loop_options
from autograph_lite.runtime.calls import dispatch as calls
from autograph_lite.runtime.explain import watchers
from autograph_lite.runtime.heap import views
from autograph_lite.runtime.library import containers, displays, reductions, text, type_queries
from autograph_lite.runtime.operators import (
    branches,
    comparisons,
    exceptions,
    operands,
    results,
    sizes,
    unchecked_reads,
    variables,
)
from autograph_lite.runtime.operators.indexing import dispatch as indexing
from autograph_lite.runtime.operators.loops import iterables, stacked_lists, statements
from autograph_lite.runtime.resuming import sources
from autograph_lite.runtime.resuming.generators import Generator
from autograph_lite.runtime.resuming.recursion import Activation
from autograph_lite.runtime.staging import attempts, deferred_text
from autograph_lite.runtime.staging.cleanups import Cleanup

_OPERATORS = {
    format_1: "catching collected collecting growing number positive power",
    indexing: "attributes items plain_items",
    sizes: "declared_size",
    active: "tracing",
    operands: "operand result update updating",
    stacked_lists: "appended_to counted stacking unstacked",
    comparisons: "chain chain_holds compare",
    text: "text",
    deferred_text: "formatted shown",
    attempts: "raised",
    sources: "has_item indexed indexed_call item_at",
    exceptions: "entering handling handling_in_frame refusals suppressing suppression unless_refusal",
    type_queries: "isinstance_ matched",
    branches: "all_of and_ any_of if_exp if_stmt not_ or_ plain static truth",
    loop_options: "loop_options",
    statements: "for_stmt watched while_stmt",
    reductions: "inner_terms generated reduce when",
    iterables: "iterable unpacking unpacking_each",
    variables: "assign free local super_of",
    unchecked_reads: "same_on_all_paths",
    views: "unwritten",
    results: "returned scoped",
    displays: "display gathering spread spread_entries spread_keywords spreading transposing",
    containers: "collect dict_of each provided set_of",
}
NAMES: dict[str, Any] = {
    **{name: getattr(module, name) for module, names in _OPERATORS.items() for name in names.split()},
    "attempt": attempts.Attempt,
    "caught": attempts.Attempt.caught,
    "go_on": attempts.Attempt.go_on,
    "has_caught": attempts.Attempt.has_caught,
    "generator": Generator,
    "resumes": active.tracing,  # Unlike `tracing`, it stays false under `explain`: a step function needs a backend.
    "suspend": Generator.suspend,
    "calling": Activation.calling,
    "pause": Activation.pause,
    "result_of": Activation.result_of,
    "cleanup": Cleanup,
    "scope": exceptions.Scope(),
}


class Runtime(RuntimeBase):
    """The operators, with the options that converted code hands on to its callees."""

    def __init__(self, options: Options, current: Runtime | None = None) -> None:
        """A runtime for format 1 is given the `current` one, for which its callees are converted."""
        vars(self).update(NAMES)
        self.options, self.format_version = options, 1 if current else FORMAT_VERSION
        self.callee = calls.make_callee(current or self, Variant.STAGED)
        self.plain_callee = self._plain_callee = calls.make_callee(current or self, Variant.PLAIN)
        self._watch(_open_reports > 0)

    def _watch(self, on: bool) -> None:
        """Swapping the operators, where each could ask whether a report is open, leaves no cost when none is."""
        vars(self).update(watchers.WATCHERS if on else {name: NAMES[name] for name in watchers.WATCHERS})
        self.plain_callee = watchers.watching_callee(self._plain_callee, self.callee) if on else self._plain_callee

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.format_version, self.options._asdict())

    def __repr__(self) -> str:
        return "<autograph_lite runtime>"


_runtimes: dict[tuple[Options, int], Runtime] = {}
_open_reports = 0
_lock = threading.Lock()


def runtime_for(options: Options, format_version: int = FORMAT_VERSION) -> Runtime:
    await_torch()
    key, current = (options, format_version), None if format_version == FORMAT_VERSION else runtime_for(options)
    with _lock:
        return _runtimes.get(key) or _runtimes.setdefault(key, Runtime(options, current))


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Make every runtime write the journals that are open."""
    _count_reports(1)
    try:
        yield
    finally:
        _count_reports(-1)


def _count_reports(change: int) -> None:
    global _open_reports
    with _lock:
        _open_reports += change
        for runtime in _runtimes.values():
            runtime._watch(_open_reports > 0)


def load(
    format_version: int,
    *,
    recursive: bool = True,
    include: Iterable[str] = (),
    checks: bool = True,
    passes: Iterable[Any] = (),
    verbose: bool = False,
    capacity: int = Options().capacity,
    numpy: bool = False,
) -> Runtime:
    """The runtime for stored code of this format."""
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise ConversionError(
            f"This code was converted to format {format_version}, and this version of autograph_lite knows "
            f"formats up to {FORMAT_VERSION}. Upgrade autograph_lite, or convert the source again."
        )
    if active.has_built_in_framework():
        active.active_backends()  # One with a converter of its own must learn to leave this code alone.
    return runtime_for(
        Options(recursive, tuple(include), tuple(passes), checks, verbose, capacity, numpy), format_version
    )


def _unpickle(format_version: int, options: dict[str, Any]) -> Runtime:
    return load(format_version, **options)
