"""Finding the writes that a graph would lose.

A result of a branch or a loop is a new tensor, where in Python it may be one that something else holds. That shows
only if one of the two is then changed in place and the other is read, which is refused. Tensors are named here by
their memory, so views count.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import Location
from autograph_lite.frameworks.torch import nodes


class Step(NamedTuple):
    reads: list[str]
    writes: list[str]
    makes: str | None
    location: Location | None


class Choice(NamedTuple):
    """One of the arms runs, and its results become `results`."""

    arms: list[tuple[list[Any], list[str]]]
    results: list[str]


class Repeat(NamedTuple):
    """`state` starts as `first`. After each run of `body`, each part of it is any of that part of `last`."""

    first: list[str]
    state: list[str]
    body: list[Any]
    last: list[list[str]]
    results: list[str]


def events_of(graph_nodes: Iterable[nodes.Node]) -> list[Any]:
    events: list[Any] = []
    for node in graph_nodes:
        if nodes.EVENT in node.meta:
            events += filter(None, [node.meta[nodes.EVENT]])
        elif node.op == "call_function" and not nodes.is_size_arithmetic(node):
            writes, is_new = nodes.written(node), nodes.base_of(node) is None
            if writes or is_new:
                reads = [nodes.memory_of(operand) for operand in node.all_input_nodes if nodes.is_tensor(operand)]
                makes = nodes.memory_of(node) if is_new else None
                events.append(Step(reads, list(map(nodes.memory_of, writes)), makes, node.meta.get(nodes.LOCATION)))
    return events


class _Facts:
    """Which tensors may be one another at some point of the program, and which have missed a write."""

    def __init__(self, aliases: dict[str, frozenset[str]], stale: dict[str, Location | None]) -> None:
        self.aliases, self.stale = aliases, stale

    def copy(self) -> _Facts:
        return _Facts(dict(self.aliases), dict(self.stale))

    def absorb(self, other: _Facts) -> bool:
        """Add what may hold on another path. Returns whether any of it is news."""
        news = {name: more for name, more in other.aliases.items() if not more <= self.of(name)}
        self.aliases.update({name: self.of(name) | more for name, more in news.items()})
        missed = {name: where for name, where in other.stale.items() if name not in self.stale}
        self.stale.update(missed)
        return bool(news or missed)

    def of(self, name: str) -> frozenset[str]:
        return self.aliases.get(name, frozenset())

    def renew(self, name: str) -> None:
        self.stale.pop(name, None)
        for other in self.aliases.pop(name, ()):
            self.aliases[other] -= {name}

    def assign(self, targets: Sequence[str], sources: Sequence[set[str]]) -> None:
        """Each target becomes any one of its sources, all at once."""
        reach = [names.union(*map(self.of, names)) for names in sources]
        missed = {t: self.stale[n] for t, names in zip(targets, sources, strict=True) for n in names if n in self.stale}
        for target in targets:
            self.renew(target)
        self.stale.update(missed)
        for target, reached in zip(targets, reach, strict=True):
            fellows = {other for other, names in zip(targets, sources, strict=True) if names & reached} - {target}
            for other in reached.difference(targets) | fellows:
                self.aliases[target] = self.of(target) | {other}
                self.aliases[other] = self.of(other) | {target}


class Audit:
    """Follows a whole program. `same` gives the older name of each tensor that has two."""

    def __init__(self, events: list[Any], same: dict[str, str]) -> None:
        self._same = same
        self._at_loop_heads: dict[int, _Facts] = {}
        self._facts = self._run(events, _Facts({}, {}))

    def require_current(self, names: Iterable[str]) -> None:
        """Refuse the program if any of these tensors, which outlive it, has missed a write."""
        self._read(names, self._facts)

    def _name(self, name: str) -> str:
        while name in self._same:
            name = self._same[name]
        return name

    def _each(self, groups: Iterable[Iterable[str]]) -> list[set[str]]:
        return [set(map(self._name, group)) for group in groups]

    def _read(self, names: Iterable[str], facts: _Facts) -> None:
        for name in map(self._name, names):
            if name in facts.stale:
                raise refusal(
                    "This changes a tensor in place that, on some paths only, shares its elements with another "
                    "that is still in use",
                    "Write `x = x + y` in place of `x += y`, or clone() the tensor where the two names part.",
                    facts.stale[name],
                )

    def _run(self, events: list[Any], facts: _Facts) -> _Facts:
        for event in events:
            if type(event) is Step:
                self._read(event.reads, facts)
                for name in event.writes:
                    facts.stale.update(dict.fromkeys(facts.of(self._name(name)), event.location))
                if event.makes:
                    facts.renew(event.makes)
            elif type(event) is Choice:
                facts = self._choose(event, facts)
            else:
                facts = self._repeat(event, facts)
        return facts

    def _choose(self, choice: Choice, before: _Facts) -> _Facts:
        after = _Facts({}, {})
        for events, sources in choice.arms:
            end = self._run(events, before.copy())
            end.assign(choice.results, self._each(zip(sources)))
            after.absorb(end)
        return after

    def _repeat(self, loop: Repeat, facts: _Facts) -> _Facts:
        state = list(map(self._name, loop.state))
        facts.assign(state, self._each(zip(loop.first)))
        # An inner loop goes on from what it found last time, or nesting would multiply the passes.
        head = self._at_loop_heads.setdefault(id(loop), _Facts({}, {}))
        head.absorb(facts)
        while True:
            end = self._run(loop.body, head.copy())
            end.assign(state, self._each(loop.last))
            if not head.absorb(end):
                break
        after = head.copy()
        after.assign(loop.results, self._each(zip(state)))
        for name in state:
            after.renew(name)
        return after
