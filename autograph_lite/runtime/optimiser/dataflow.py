"""Which values of an iteration are the same, and which carries each is computed from."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from autograph_lite.frameworks.target import Iteration, Key, Step

_NONE: frozenset[int] = frozenset()


class Dataflow:
    def __init__(self, iteration: Iteration) -> None:
        self.is_scalar = iteration.is_scalar
        self._originals: dict[Key, Key] = {}
        self._twins: dict[Key, Key] = {}
        self._steps: dict[Key, Step] = {}
        self._carries: dict[Key, frozenset[int]] = {}
        seen: dict[Hashable, Step] = {}
        for step in iteration.steps:
            step = step._replace(operands=tuple(map(self.original, step.operands)))
            if step.name == "where" and self.name(step.operands[0]) == "broadcast":
                step = step._replace(operands=(*self._steps[step.operands[0]].operands, *step.operands[1:]))
            if step.name == "copy" or (step.name == "where" and step.operands[1] == step.operands[2]):
                self._originals[step.results[0]] = step.operands[-1]
            else:
                twin = seen.setdefault((step.name, tuple(map(self.twin, step.operands)), step.detail), step)
                self._twins.update(zip(step.results, twin.results, strict=True))
                self._steps.update(dict.fromkeys(step.results, step))

    def original(self, key: Key) -> Key:
        """The value that this one is a copy of. The other methods take and give only such keys."""
        return self._originals.get(key, key)

    def twin(self, key: Key) -> Key:
        """The first value that is computed in the same way. It is only for comparing, and must not be emitted.

        It may be in an arm, and a derivative gives an arm that is not taken other operands.
        """
        return self._twins.get(key, key)

    def name(self, key: Key) -> str:
        return self._steps[key].name if key in self._steps else ""

    def operands(self, key: Key) -> tuple[Key, ...]:
        return self._steps[key].operands

    def follow(self, carries: Mapping[Key, int]) -> None:
        """Find what is computed from these inputs, each of which is the carry of that number."""
        self._carries = {key: frozenset([number]) for key, number in carries.items()}
        for key, step in self._steps.items():
            self._carries[key] = _NONE.union(*map(self.carries, step.operands))

    def carries(self, key: Key) -> frozenset[int]:
        return self._carries.get(key, _NONE)
