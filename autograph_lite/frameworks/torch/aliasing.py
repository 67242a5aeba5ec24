"""Finding the writes that a graph would lose.

A result of a branch or a loop is a new tensor, where in Python it may alias an existing one:

    y = x if flag else x * 2
    y += 1    # On one path, Python changes `x` too.

That shows only if one alias is changed in place and the other is then read, which is refused. Tensors are named here by
their memory, so views count.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import Location
from autograph_lite.frameworks.torch import nodes


class Step(NamedTuple):
    reads: list[str]
    writes: list[str]
    makes: str | None
    location: Location | None
    logic: Any = None  # For a truth value: the value itself, or the name of the operation on `reads` that makes it.


class Choice(NamedTuple):
    """One of the arms runs, and its results become `results`."""

    arms: list[tuple[list[Any], list[str]]]
    results: list[str]
    test: str | None = None  # If it is true, the first arm runs.
    is_by_numbers: bool = False  # Whether Python's numbers decide, which would be plain were no loop staged.


class Repeat(NamedTuple):
    """A loop. The carries `state` start as `first`. After an iteration, each aliases one of its entry in `last`."""

    first: list[str]
    state: list[str]
    body: list[Any]
    last: list[list[str]]
    results: list[str]
    test: Sequence[Any] = ()  # It runs before each iteration, and writes nothing.
    flag: str | None = None  # What the test gives.
    is_entered: bool = False  # Whether it is certain to make an iteration.


_LOGIC = ("_to_copy", "clone", "logical_and", "logical_not", "logical_or")
_MOST_CASES = 16


def flag_of(node: nodes.Node) -> str | None:
    """The name of a boolean scalar, unless it is one element of many."""
    example = nodes.root_of(node).meta.get("val")
    is_flag = isinstance(example, torch.Tensor) and example.dtype is torch.bool and not example.shape
    return nodes.memory_of(node) if is_flag else None


def _logic(node: nodes.Node) -> Any:
    if flag_of(node) is None or nodes.base_of(node) is not None:
        return None
    if (constant := nodes.constant_of(node)) is not None:
        return bool(constant)
    name = getattr(getattr(node.target, "overloadpacket", None), "__name__", "")
    return name if name in _LOGIC and all(map(flag_of, node.all_input_nodes)) else None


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
                changed = list(map(nodes.memory_of, writes))
                events.append(Step(reads, changed, makes, node.meta.get(nodes.LOCATION), _logic(node)))
    return events


def _written(events: list[Any]) -> Iterator[str]:
    for event in events:
        if type(event) is Step:
            yield from event.writes
        else:
            for inner in [arm for arm, _ in event.arms] if type(event) is Choice else [event.body]:
                yield from _written(inner)


class _Facts:
    """Which tensors may alias each other at some point of the program, and which have missed a write to an alias."""

    def __init__(self) -> None:
        self.aliases: dict[str, frozenset[str]] = {}
        self.invalidated: dict[str, Location | None] = {}
        self.known: dict[str, bool] = {}  # The flags that are certain here, such as the one that `return` sets.

    def copy(self) -> _Facts:
        new = _Facts()
        new.aliases, new.invalidated, new.known = dict(self.aliases), dict(self.invalidated), dict(self.known)
        return new

    def given(self, flag: str | None, value: bool) -> list[_Facts]:
        """These facts, if `flag` can have this value."""
        new = self.copy()
        return [new] if flag is None or new.known.setdefault(flag, value) is value else []

    def evaluate(self, logic: Any, operands: list[str]) -> bool | None:
        if not isinstance(logic, str):
            return None if logic is None else bool(logic)
        values = [self.known.get(name) for name in operands]
        if logic in ("logical_and", "logical_or") and (deciding := logic == "logical_or") in values:
            return deciding
        return None if None in values else values[0] is not (logic == "logical_not")

    def absorb(self, other: _Facts) -> bool:
        """Add what may hold on another path. Returns whether that changed anything."""
        news = {name: more for name, more in other.aliases.items() if not more <= self.of(name)}
        self.aliases.update({name: self.of(name) | more for name, more in news.items()})
        missed = {name: where for name, where in other.invalidated.items() if name not in self.invalidated}
        self.invalidated.update(missed)
        certain, self.known = len(self.known), dict(self.known.items() & other.known.items())
        return bool(news or missed) or len(self.known) < certain

    def of(self, name: str) -> frozenset[str]:
        return self.aliases.get(name, frozenset())

    def renew(self, name: str) -> None:
        self.invalidated.pop(name, None)
        self.known.pop(name, None)
        for other in self.aliases.pop(name, ()):
            self.aliases[other] -= {name}

    def assign(self, targets: Sequence[str], sources: Sequence[set[str]]) -> None:
        """Each target becomes any one of its sources, all at once."""
        reach = [names.union(*map(self.of, names)) for names in sources]
        missed = {
            t: self.invalidated[n]
            for t, names in zip(targets, sources, strict=True)
            for n in names
            if n in self.invalidated
        }
        values = [{self.known.get(name) for name in names} for names in sources]
        for target, (value, *others) in zip(targets, values, strict=True):
            self.renew(target)
            if value is not None and not others:
                self.known[target] = value
        self.invalidated.update(missed)
        for target, reached in zip(targets, reach, strict=True):
            fellows = {other for other, names in zip(targets, sources, strict=True) if names & reached} - {target}
            for other in reached.difference(targets) | fellows:
                self.aliases[target] = self.of(target) | {other}
                self.aliases[other] = self.of(other) | {target}


class Audit:
    """Follows a whole program. `same` maps each input of a pasted fragment to the tensor passed for it.

    Paths are kept apart while they differ in which written tensors have aliases, so that a write which comes after
    an early `return` is not held against the returned value.
    """

    def __init__(self, events: list[Any], same: dict[str, str]) -> None:
        self._same = same
        self._written = set(map(self._name, _written(events)))
        self._copied_from: dict[str, str] = {}  # For flags that never change.
        self._at_loop_heads: dict[int, dict[Any, _Facts]] = {}
        self._cases = self._run(events, [_Facts()])

    def require_current(self, names: Iterable[str]) -> None:
        """Refuse the program if any of these tensors, which outlive it, has missed a write."""
        names = list(map(self._name, names))
        for facts in self._cases:
            self._read(names, facts)

    def _name(self, name: str) -> str:
        while name in self._same:
            name = self._same[name]
        return name

    def _each(self, groups: Iterable[Iterable[str]]) -> list[set[str]]:
        return [set(map(self._name, group)) for group in groups]

    def _read(self, names: list[str], facts: _Facts) -> None:
        for name in names:
            if name in facts.invalidated:
                raise refusal(
                    "This changes a tensor in place that, on some paths only, shares its elements with another "
                    "that is still in use",
                    "Write `x = x + y` in place of `x += y`, or clone() the tensor where the two names part.",
                    facts.invalidated[name],
                )

    def _join(self, cases: dict[Any, _Facts], more: Iterable[_Facts]) -> bool:
        """Add `more` to `cases`. Returns whether that changed anything."""
        grew = False
        for facts in more:
            key: Any = frozenset(filter(facts.of, self._written))
            key = key if key in cases or len(cases) < _MOST_CASES else None
            grew |= cases[key].absorb(facts) if key in cases else cases.setdefault(key, facts) is facts
        return grew

    def _run(self, events: Sequence[Any], cases: list[_Facts]) -> list[_Facts]:
        for event in events:
            if type(event) is Step:
                for facts in cases:
                    self._step(event, facts)
            elif cases:
                cases = self._choose(event, cases) if type(event) is Choice else self._repeat(event, cases)
        return cases

    def _step(self, step: Step, facts: _Facts) -> None:
        reads = list(map(self._name, step.reads))
        self._read(reads, facts)
        for name in map(self._name, step.writes):
            facts.invalidated.update(dict.fromkeys(facts.of(name), step.location))
            facts.known.pop(name, None)
        if step.makes:
            value = facts.evaluate(step.logic, reads)
            if step.logic == "clone" and self._written.isdisjoint([step.makes, *reads]):
                self._copied_from[step.makes] = reads[0]
            facts.renew(step.makes)
            if value is not None:
                facts.known[step.makes] = value

    def _assigned(self, cases: list[_Facts], targets: list[str], sources: Iterable[Iterable[str]]) -> list[_Facts]:
        names = self._each(sources)
        for facts in cases:
            facts.assign(targets, names)
        return cases

    def _choose(self, choice: Choice, before: list[_Facts]) -> list[_Facts]:
        after: dict[Any, _Facts] = {}
        test = choice.test and self._name(choice.test)
        for side, (events, sources) in enumerate(choice.arms):
            entering = [case for facts in before for case in facts.given(test, side == 0)]
            copies = [copy for copy, source in self._copied_from.items() if source == test]
            for facts in entering:
                facts.known.update(dict.fromkeys(copies, side == 0))
            self._join(after, self._assigned(self._run(events, entering), choice.results, zip(sources)))
        return list(after.values())

    def _repeat(self, loop: Repeat, before: list[_Facts]) -> list[_Facts]:
        state = list(map(self._name, loop.state))
        flag = loop.flag and self._name(loop.flag)
        # An inner loop resumes from its last fixed point, or nesting would multiply the passes.
        head = self._at_loop_heads.setdefault(id(loop), {})
        self._join(head, self._assigned(before, state, zip(loop.first)))
        while True:
            tested = self._run(loop.test, [facts.copy() for facts in head.values()])
            entering = [case for facts in tested for case in facts.given(flag, True)]
            ended = self._assigned(self._run(loop.body, entering), state, loop.last)
            if not self._join(head, [facts.copy() for facts in ended]):
                break
        last = ended if loop.is_entered else [facts.copy() for facts in head.values()]
        after = self._assigned(last, loop.results, zip(state))
        for facts in after:
            for name in state:
                facts.renew(name)
        return after
