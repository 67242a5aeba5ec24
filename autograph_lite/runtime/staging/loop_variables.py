"""What the converter has found out about a loop's variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple


class Variables(NamedTuple):
    """The variables that a loop assigns, by what becomes of them."""

    closures: tuple[Any, ...]  # The user's closures, whose variables these are.
    stop: str | None  # The flag that ends the loop.
    carried: tuple[str, ...]  # An iteration may read what the last one left.
    results: tuple[str, ...]  # Read after the loop.
    scratch: tuple[str, ...]
    written: tuple[str, ...] = ()  # Others, whose items it may assign. Only a hint.
    appended: tuple[str, ...] = ()  # The same for the lists that each iteration only appends to.

    def unread_afterwards(self) -> set[str]:
        return {*self.carried, *self.scratch} - {*self.results, self.stop or ""}

    def also_carrying(self, names: Iterable[str]) -> Variables:
        more = {*self.results, *self.scratch}.intersection(names).difference(self.carried)
        scratch = tuple(name for name in self.scratch if name not in more)
        return self._replace(carried=(*self.carried, *sorted(more)), scratch=scratch)

    def unread_between_iterations(self) -> set[str]:
        return {*self.scratch} - {self.stop or ""}
