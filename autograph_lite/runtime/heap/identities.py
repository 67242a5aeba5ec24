"""Which of some containers a merged one is, as an expression that the graph computes only if the program asks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.context import Region, current_region, state

_DEEPEST = 32
_serials = itertools.count()


class Chosen(NamedTuple):
    region: Region  # Where `chooser` exists.
    chooser: Any  # A boolean that is true for the first side, or a position.
    sides: tuple[Identity, ...]
    depth: int


Identity = int | Chosen | None  # None if it is not known, as for what a loop carries.


def new() -> int:
    return next(_serials) % (1 << 30)


def chosen(backend: Backend, chooser: object, sides: Sequence[Identity]) -> Identity:
    if None in sides or all(side is sides[0] for side in sides):
        return None if None in sides else sides[0]
    depth = 1 + max((side.depth for side in sides if isinstance(side, Chosen)), default=0)
    return Chosen(current_region(backend), chooser, tuple(sides), depth) if depth <= _DEEPEST else None


def _nodes(identity: Identity) -> Iterator[Chosen]:
    todo, seen = [identity], set()
    for each in todo:  # The list grows.
        if isinstance(each, Chosen) and id(each) not in seen:
            seen.add(id(each))
            todo += each.sides
            yield each


def choosers(identity: Identity) -> list[Any]:
    """Those that exist only in a region that is not running."""
    return [node.chooser for node in _nodes(identity) if node.region not in state.regions]


def choosers_in(identity: Identity, region: Region) -> list[Any]:
    return [node.chooser for node in _nodes(identity) if node.region is region]


def is_known(identity: Identity) -> bool:
    return identity is not None and not choosers(identity)


def moved_out(identity: Identity, outer: Callable[[Any], Any]) -> Identity:
    """The same after the arm that made it has ended. `outer` gives each inner chooser as it is outside, or None."""
    if not isinstance(identity, Chosen) or identity.region in state.regions:
        return identity
    if (chooser := outer(identity.chooser)) is None:
        return None
    return chosen(identity.region.backend, chooser, [moved_out(side, outer) for side in identity.sides])


def are_same(first: Identity, second: Identity) -> Any:
    """True, False or a traced boolean."""
    if first is second or not (isinstance(first, Chosen) or isinstance(second, Chosen)):
        return first is second or first == second
    values: dict[int, Any] = {}
    backend = next(side for side in (first, second) if isinstance(side, Chosen)).region.backend

    def value(identity: Any) -> Any:
        if isinstance(identity, Chosen) and id(identity) not in values:
            sides = list(map(value, identity.sides))
            if backend.type_of(identity.chooser).kind == "bool":
                values[id(identity)] = backend.apply("where", identity.chooser, *sides)
            else:
                values[id(identity)] = backend.get_item(backend.apply("asarray", sides), identity.chooser)
        return values.get(id(identity), identity)

    for a, b in (first, second), (second, first):  # One item of a list, and the item at a traced position in it.
        if isinstance(a, Chosen) and a.depth == 1 and a.sides.count(b) == 1 and len(a.sides) > 2:
            return backend.apply("equal", a.chooser, a.sides.index(b))
    return backend.apply("equal", value(first), value(second))
