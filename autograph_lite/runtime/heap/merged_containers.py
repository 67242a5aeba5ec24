"""A container that differs between paths is rebuilt, so it is no longer the object that it was on each path.

That shows only if one of the two is then changed while the other can still be seen, which is refused.
"""

from __future__ import annotations

import operator
from typing import Any

from autograph_lite.conversion.frames import refusal, user_location
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.reachability import live_heap
from autograph_lite.runtime.values.trees import Tree, take_apart
from autograph_lite.runtime.values.type_specs import attributes_of, spec_class_for


class _Twins:
    def __init__(self, pair: tuple[Any, Any], label: str, location: Any) -> None:
        self.pair, self.label, self.location = pair, label, location
        self.remember()

    def remember(self) -> None:
        self.contents = [_contents(member) for member in self.pair]

    def changed(self) -> list[bool]:
        now = map(_contents, self.pair)
        return [len(a) != len(b) or not all(map(operator.is_, a, b)) for a, b in zip(self.contents, now, strict=True)]


def _contents(container: Any) -> list[Any]:
    if spec_class_for(type(container)):  # Its static part counts too, and its components may come in new containers.
        return list(Tree(attributes_of(container)).leaves())
    node = take_apart(container)
    return node.children if node else []


def is_mutable(container: Any) -> bool:
    frozen = getattr(getattr(type(container), "__dataclass_params__", None), "frozen", False)
    return not (frozen or isinstance(container, tuple))


def record(*occasions: list[tuple[Any, Any, str]], holding: Any = None) -> None:
    """Note each rebuilt container, with a container that it stands for and its label.

    Two that stand for one container are each other's twins only on one occasion: lists may trade places in a loop.
    """
    if any(occasions):
        location, pairs = user_location(), list(state.twins)
        for copies in occasions:
            made: dict[int, list[Any]] = {}
            for copy, source, label in copies:
                others = [t.pair[t.pair[0] is source] for t in state.twins if any(m is source for m in t.pair)]
                for other in (source, *others, *made.setdefault(id(source), [])):
                    if other is not copy:
                        pairs.append(_Twins((copy, other), label, location))
                made[id(source)].append(copy)
        seen = live_heap(holding).seen
        unique = {frozenset(map(id, twins.pair)): twins for twins in pairs}
        state.twins = [twins for members, twins in unique.items() if members <= seen.keys()]
    accept()


def accept() -> None:
    """Take the containers as they are now: it was the runtime that changed them."""
    for twins in state.twins:
        twins.remember()


def verify() -> None:
    changed = [(twins, flags) for twins in state.twins if any(flags := twins.changed())]
    if not changed:
        return
    seen = live_heap().seen
    for twins, flags in changed:
        if any(flag and id(other) in seen for flag, other in zip(flags, reversed(twins.pair), strict=True)):
            state.twins = []
            raise refusal(
                f"On some paths only, `{twins.label}` is a {type(twins.pair[0]).__name__} that another name also "
                "holds, and one of the two is changed afterwards",
                "Make the change on the path that chooses it, or copy it there. If an index chooses it, use an array.",
                twins.location,
            )
    accept()
