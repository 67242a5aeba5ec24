"""The public face of a journal."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from autograph_lite.runtime.namespace import watched
from autograph_lite.runtime.staging.journal import Journal, journals, open_journals


class Report:
    """The source of the converted functions that ran, with a note at each branch and loop."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def __repr__(self) -> str:
        from autograph_lite.runtime.explain import listing, rendering

        return rendering.as_text(listing.sections(self._journal.notes()))

    def _repr_html_(self) -> str:
        from autograph_lite.runtime.explain import listing, rendering

        return rendering.as_html(listing.sections(self._journal.notes()))


@contextlib.contextmanager
def explain() -> Iterator[Report]:
    """Report what converted code does with each branch and loop, in this thread or task, until the block ends."""
    journal = Journal()
    journals.set((*open_journals(), journal))
    try:
        with watched():
            yield Report(journal)
    finally:
        journal.is_open = False
        journal.sites.clear()
        journals.set(tuple(open_journals()))
