"""Which carried values may alias one another, or a value from before the loop. It matters to a write and to `is`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.staging.carries import Leaf
from autograph_lite.runtime.values import aliases
from autograph_lite.runtime.values.aliases import Origin
from autograph_lite.runtime.values.forms import UNUSED


class ArrayAliases:
    def __init__(self, older: list[Any]) -> None:
        self._older, self._loop, self._ago = older, object(), object()
        self._inputs: dict[frozenset[Origin], Leaf] = {}  # By the origins that each had in the last trace.

    def mark_inputs(self, leaves: list[Leaf]) -> None:
        arrays = _arrays(leaves)
        self._widen(arrays, [_origins(leaf.first) for leaf in arrays])
        for position, leaf in enumerate(arrays):
            aliases.set_origins(leaf.given, self._possible(leaf, position))
        self._inputs = {frozenset(self._possible(leaf, position)): leaf for position, leaf in enumerate(arrays)}

    def learn(self, leaves: list[Leaf]) -> bool:
        """Take in what an iteration left. Returns whether it shows a new alias."""
        arrays = _arrays(leaves)
        return self._widen(arrays, [_origins(leaf.last) for leaf in arrays])

    def mark_results(self, iterations: int | None, leaves: list[Leaf]) -> None:
        """`iterations` is given if the loop surely makes so many."""
        arrays = _arrays(leaves)
        inputs = {leaf.identity: self._possible(leaf, at) for at, leaf in enumerate(arrays)}
        lasts = {leaf.identity: _origins(leaf.last) for leaf in arrays}
        outside = {identity for array in self._older for identity, _ in _origins(array)}
        known = outside.union(*({identity for identity, _ in origins} for origins in inputs.values()))
        traced_back = [self._traced_back(leaf, iterations, known - outside, known) for leaf in arrays if iterations]
        if traced_back and all(traced_back):
            for leaf, origins in zip(arrays, traced_back, strict=True):
                aliases.set_origins(leaf.given, origins)
            return
        for leaf in arrays:
            # Over several iterations a value can pass from leaf to leaf.
            possible = set(lasts[leaf.identity])
            passed_through = [other for other, _ in possible if other in inputs]
            passed_through += [leaf.identity] * (iterations is None or leaf.last is UNUSED)
            for identity in passed_through:
                # An array that an earlier iteration has made is none that the last one has.
                possible |= {(each if each in known else (self._loop, each), on) for each, on in lasts[identity]}
                possible |= inputs[identity]
                passed_through += {other for other, _ in lasts[identity] if other in inputs} - set(passed_through)
            aliases.set_origins(leaf.given, possible)

    def _traced_back(self, leaf: Leaf, iterations: int, inputs: set[object], known: set[object]) -> set[Origin]:
        """The origins of a result, if arrays pass from leaf to leaf in the same way in each iteration. Else none."""
        path = [leaf]  # Where the array is, each one iteration earlier.
        while len(path) <= iterations and (source := self._inputs.get(_origins(path[-1].last))):
            if source in path:  # They go round.
                start = path.index(source)
                found = _origins(path[start + (iterations - start) % (len(path) - start)].first)
                break
            path.append(source)
        else:
            back = len(path) - 1
            found = _origins(path[-1].first if back == iterations else path[-1].last)
            if back < iterations and any(identity in inputs for identity, _ in found):
                return set()
            if 0 < back < iterations:
                made = [identity for identity, _ in found if identity not in known]
                old = aliases.unconditional(origin for origin in found if origin[0] in known)
                found = old | self._made_earlier(made, self._ago, back)
        # A variable may still hold what the last iteration was given.
        return {*found, *(origin for origin in _origins(leaf.last) if origin[0] in inputs)} if found else set()

    def _made_earlier(self, identities: Iterable[object], choice: object, back: int) -> set[Origin]:
        """For arrays that an iteration before the last has made. Those of different iterations are never one."""
        return aliases.chosen((((self._loop, each), frozenset()) for each in identities), choice, back)

    def of_item(self, item: object, back: int, choice: object) -> set[Origin]:
        """The carried arrays that a value of the body may be, this many iterations before the last."""
        leaves, origins = list(self._inputs.values()), aliases.origins(item)
        given = {identity for origins in self._inputs for identity, _ in origins}
        carried = {identity for leaf in leaves for identity, _ in _origins(leaf.last)} - given
        for steps in range(len(leaves) + 1):
            if not (source := self._inputs.get(origins)):
                identities = {identity for identity, _ in origins}
                if identities & given:
                    return self._made_earlier(carried, choice, back)
                return self._made_earlier(identities & carried, self._ago, back + steps) if back + steps else set()
            origins = _origins(source.last)
        return set()

    def _possible(self, leaf: Leaf, position: int) -> set[Origin]:
        # `a` and `b` may each alias an outer array in different iterations without ever aliasing each other.
        # Tagging each alias with the leaf's position keeps them apart.
        return {(leaf.identity, frozenset()), *leaf.shared, *aliases.chosen(leaf.older, self._loop, position)}

    def _widen(self, arrays: list[Leaf], possible: list[frozenset[Origin]]) -> bool:
        older = {identity for a in self._older if aliases.has_origins(a) for identity, _ in aliases.origins(a)}
        grew = False
        for leaf, origins in zip(arrays, possible, strict=True):
            outside = aliases.unconditional(origin for origin in origins if origin[0] in older)
            grew |= not outside <= leaf.older
            leaf.older |= outside
        for a, b in _overlapping(possible):
            if not arrays[a].shared & arrays[b].shared:
                both: Origin = (object(), frozenset())
                arrays[a].shared.add(both)
                arrays[b].shared.add(both)
                grew = True
        return grew


class ContainerAliases:
    """A trace links its containers to those that the last one left, so each trace shows one iteration more."""

    def __init__(self, is_old: Callable[[object], bool]) -> None:
        self._is_old = is_old
        self._known: set[Hashable] = set()

    def learn(self, containers: Iterable[tuple[Hashable, object]]) -> bool:
        """Take in the containers at these places. Returns whether they show a new alias."""
        mutable = [(place, each) for place, each in containers if merged_containers.is_mutable(each)]
        if not mutable:
            return False
        possible = [merged_containers.origins(each) for _, each in mutable]
        older = merged_containers.older_identities(self._is_old)
        found: set[Hashable] = {frozenset([mutable[a][0], mutable[b][0]]) for a, b in _overlapping(possible)}
        for (place, _), origins in zip(mutable, possible, strict=True):
            found.update((place, identity) for identity, _ in origins if identity in older)
        is_new = not found <= self._known
        self._known |= found
        return is_new


def _overlapping(possible: Sequence[frozenset[Origin]]) -> Iterator[tuple[int, int]]:
    users: dict[object, list[int]] = {}
    for index, origins in enumerate(possible):
        for identity in {identity for identity, _ in origins}:
            users.setdefault(identity, []).append(index)
    pairs = {pair for indices in users.values() for pair in itertools.combinations(indices, 2)}
    return ((a, b) for a, b in pairs if aliases.overlap(possible[a], possible[b]))


def _arrays(leaves: list[Leaf]) -> list[Leaf]:
    return [leaf for leaf in leaves if leaf.form.type.shape]


def _origins(value: object) -> frozenset[Origin]:
    return aliases.origins(value) if aliases.has_axes(value) else frozenset()
