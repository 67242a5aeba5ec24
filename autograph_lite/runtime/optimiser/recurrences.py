"""How each carry depends on its own last value. If all do so in a known way, the iterations can run at once."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from autograph_lite.frameworks.target import Iteration, Key
from autograph_lite.runtime.optimiser.dataflow import Dataflow

_ASSOCIATIVE = ("add", "multiply", "maximum", "minimum", "logical_or", "logical_and")
_MIRRORED = {"greater": "less", "greater_equal": "less_equal", "less": "greater", "less_equal": "greater_equal"}


class Dependence(Exception):
    """An iteration needs this carry from the one before."""

    def __init__(self, carry: int) -> None:
        self.carry = carry


class Choice(NamedTuple):
    """Whether an iteration gives a carry a new value."""

    predicate: Key
    if_true: Choice | bool
    if_false: Choice | bool


class Order(NamedTuple):
    """When a candidate takes the place of the best so far."""

    is_greater: bool
    takes_ties: bool
    takes_nan: bool  # As under ``not best > candidate``, which also holds once `best` is NaN.


class Recurrence(NamedTuple):
    """`kind` is one of these:

    "invariant": it never changes.
    "writes": an array of which each iteration writes its own part.
    A name from `_ASSOCIATIVE`: each iteration combines it with values of its own.
    "last": it is overwritten where `sets` holds.
    "best": the same, where that also takes a value to beat the carry `leader`, which may be this one.
    """

    kind: str
    sets: Choice | bool = False
    leader: int = -1
    order: Order | None = None
    factors: tuple[Key, ...] = ()  # Set if all that it adds is the product of these two scalars.


def recurrences(iteration: Iteration, carries: Sequence[tuple[Key, Key]], others: Sequence[Key]) -> list[Recurrence]:
    """One for each carry, which is given as its input and its output. No other output may need a carry."""
    flow, found, versions = Dataflow(iteration), dict[int, Recurrence](), dict[Key, int]()
    for number, (before, after) in enumerate(carries):
        if flow.original(after) == before:
            found[number] = Recurrence("invariant")
        elif not iteration.is_scalar(before) and (own := iteration.partition(before, after)):
            found[number] = Recurrence("writes")
            versions |= dict.fromkeys(own, number)
    flow.follow({before: number for number, (before, _) in enumerate(carries) if number not in found})
    for number, key in (*enumerate(after for _, after in carries), *((-1, key) for key in others)):
        if versions.get(key, number) != number:
            raise Dependence(versions[key])
        if (number < 0 or number in found) and (needed := flow.carries(flow.original(key))):
            raise Dependence(min(needed))
    for number, (_, after) in enumerate(carries):
        if number not in found:
            found[number] = _Chain(flow, [before for before, _ in carries], number).recurrence(flow.original(after))
    for number, each in found.items():
        if each.kind == "best":
            found[number] = leader = found[each.leader]
            if leader._replace(sets=_by_twins(flow, leader.sets)) != each._replace(sets=_by_twins(flow, each.sets)):
                raise Dependence(each.leader)
    ordered = [found[number] for number in range(len(carries))]
    return [each._replace(factors=()) for each in ordered] if iteration.has_gates else ordered


def _by_twins(flow: Dataflow, sets: Choice | bool) -> Choice | bool:
    """The same for two choices that are known to agree."""
    if not isinstance(sets, Choice):
        return sets
    return Choice(flow.twin(sets.predicate), _by_twins(flow, sets.if_true), _by_twins(flow, sets.if_false))


class _Link(NamedTuple):
    """What has been done to a carry on the way to some value."""

    sets: Choice | bool = False
    combined: int = 0  # The most times on one path.


class _Chain:
    """The values between one carry's input and its output."""

    def __init__(self, flow: Dataflow, inputs: Sequence[Key], number: int) -> None:
        self._flow, self._inputs, self._number = flow, inputs, number
        self._operations: set[str] = set()
        self._contests: set[tuple[int, Order]] = set()
        self._is_set_freely = False  # Whether it is overwritten with no contest.
        self._link = functools.cache(self._find_link)

    def recurrence(self, after: Key) -> Recurrence:
        try:
            link = self._link(after)
        except RecursionError:
            raise Dependence(self._number) from None
        if len(self._operations) + len(self._contests) + self._is_set_freely > 1:
            raise Dependence(self._number)
        for name in self._operations:
            if link.combined > 1 and name in ("maximum", "minimum"):  # Then the gradient at a tie would differ.
                raise Dependence(self._number)
            return Recurrence(name, factors=self._factors(after))
        for leader, order in self._contests:
            return Recurrence("best", link.sets, leader, order)
        return Recurrence("last", link.sets)

    def _factors(self, after: Key) -> tuple[Key, ...]:
        flow, own = self._flow, self._inputs[self._number]
        terms = [each for each in flow.operands(after) if each != own] if flow.name(after) == "add" else []
        is_product = len(terms) == 1 and flow.name(terms[0]) == "multiply" and flow.is_scalar(after)
        factors = flow.operands(terms[0]) if is_product else ()
        return factors if len(set(map(flow.twin, factors))) == 2 and all(map(flow.name, factors)) else ()

    def _find_link(self, key: Key) -> _Link:
        flow, name = self._flow, self._flow.name(key)
        if key == self._inputs[self._number]:
            return _Link()
        if not flow.carries(key):
            self._is_set_freely = True
            return _Link(True)
        operands = flow.operands(key) if name else ()
        if name == "where":
            return self._choice(*operands)
        own = [operand for operand in operands if flow.carries(operand)]
        if len(own) != 1 or not (name in _ASSOCIATIVE or (name == "subtract" and own[0] == operands[0])):
            raise Dependence(min(flow.carries(key)))
        return self._combined("add" if name == "subtract" else name, own[0])

    def _combined(self, name: str, operand: Key) -> _Link:
        self._operations.add(name)
        return _Link(combined=self._link(operand).combined + 1)

    def _choice(self, predicate: Key, a: Key, b: Key) -> _Link:
        flow, own = self._flow, self._inputs[self._number]
        if flow.name(predicate) == "logical_not":
            return self._choice(flow.operands(predicate)[0], b, a)
        if flow.carries(predicate) == {self._number} and not (flow.carries(a) and flow.carries(b)):
            # The short circuit of `found or test` and of `ok and test`.
            if (flow.name(a) == "true" or a == predicate) and not flow.carries(b):
                return self._combined("logical_or", predicate)
            if (flow.name(b) == "false" or b == predicate) and not flow.carries(a):
                return self._combined("logical_and", predicate)
        if flow.carries(predicate):
            holds = b == own
            if own not in (a, b) or flow.carries(new := a if holds else b) or not flow.is_scalar(predicate):
                raise Dependence(min(flow.carries(predicate)))
            self._contests.add(self._contest(predicate, holds, new))
            return _Link(Choice(predicate, holds, not holds))
        first, second = self._link(a), self._link(b)
        if not flow.is_scalar(predicate) and (first.sets or second.sets):
            raise Dependence(self._number)
        sets = first.sets if first.sets == second.sets else Choice(predicate, first.sets, second.sets)
        return _Link(sets, max(first.combined, second.combined))

    def _contest(self, test: Key, holds: bool, new: Key) -> tuple[int, Order]:
        """The carry that is beaten, and how, where `test` has this truth."""
        flow, name = self._flow, self._flow.name(test)
        operands, leader = flow.operands(test) if name else (), min(flow.carries(test))
        own = [operand for operand in operands if flow.carries(operand)]
        if name == "logical_not":
            return self._contest(operands[0], not holds, new)
        if len(own) == 1 and holds and (name == "logical_and" or self._is_conjunction(name, operands, own[0])):
            return self._contest(own[0], holds, new)
        if name not in _MIRRORED or own != [self._inputs[leader]]:
            raise Dependence(leader)
        name, candidate = (_MIRRORED[name], operands[1]) if operands[0] == own[0] else (name, operands[0])
        if leader == self._number and flow.twin(candidate) != flow.twin(new):
            raise Dependence(leader)
        return leader, Order(name.startswith("greater") == holds, name.endswith("equal") == holds, not holds)

    def _is_conjunction(self, name: str, operands: tuple[Key, ...], test: Key) -> bool:
        if name != "where" or operands[1] != test:
            return False
        flow = self._flow
        return flow.twin(operands[2]) == flow.twin(operands[0]) or flow.name(operands[2]) == "false"
