"""Making one value of what many iterations have each made of a carry, as if they had run one after another."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.frameworks.target import Key, Target
from autograph_lite.runtime.optimiser.recurrences import Choice, Order
from autograph_lite.runtime.values import dtypes

REDUCTIONS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logical_or": "any", "logical_and": "all"},
}


def neutral(backend: Backend, name: str, of: ArrayType) -> Any:
    """The value that an iteration is given in place of the carry, so that it leaves its own share."""
    value: Any = name in ("multiply", "logical_and", "minimum")
    if name in ("maximum", "minimum") and of.kind != "bool":
        value = (dtypes.exact_integers(of) if of.kind == "int" else (-math.inf, math.inf))[value]
    return backend.cast(value, of)


def predicates(sets: Choice | bool) -> Iterator[Key]:
    if isinstance(sets, Choice):
        yield from (sets.predicate, *predicates(sets.if_true), *predicates(sets.if_false))


class Lanes:
    """Some iterations that have run at once. Each stack has a row for each of them."""

    def __init__(self, backend: Backend, target: Target, count: int) -> None:
        self._backend, self._target, self._apply, self._count = backend, target, backend.apply, count

    def numbers(self) -> Any:
        return self._apply("arange", self._count)

    def first(self, flags: Any) -> Any:
        """The first lane where the flag is set, or else the last of all. `argmax` is several times slower."""
        return self._apply("min", self._apply("where", flags, self.numbers(), self._count - 1))

    def last(self, flags: Any) -> Any:
        return self._apply("max", self._apply("where", flags, self.numbers(), 0))

    def flags(self, sets: Choice | bool, stacks: Mapping[Key, Any]) -> Any:
        if not isinstance(sets, Choice):
            return sets
        if sets[1:] == (True, False):
            return stacks[sets.predicate]
        return self._apply("where", stacks[sets.predicate], *(self.flags(side, stacks) for side in sets[1:]))

    def taken(self, takes: Any, stack: Any, lane: Any, before: Any) -> Any:
        """That lane's row if it `takes`, else the old value. The choice keeps the other rows out of a gradient."""
        return self._apply("where", takes, self._backend.get_item(stack, lane), before)

    def reduced(self, name: str, before: Any, stack: Any) -> Any:
        def fast(before: Any, stack: Any) -> Any:
            share = self._backend.cast(self._apply(REDUCTIONS[name], stack, 0), self._backend.type_of(before))
            return self._apply(name, before, share)

        if name not in ("maximum", "minimum") or self._backend.type_of(before).kind != "float":
            return fast(before, stack)
        return self._target.with_derivative_of(fast, functools.partial(self._halving_ties, name), [before, stack])

    def dot(self, before: Any, first: Any, second: Any) -> Any:
        """In a nest this becomes a product of matrices, which a compiler does not find in a sum."""
        of, vectors = self._backend.type_of(before), [self._apply("reshape", each, (-1,)) for each in (first, second)]
        share = self._target.dot(*vectors) if of.kind == "float" else None
        share = self._apply("sum", vectors[0] * vectors[1]) if share is None else share
        return self._apply("add", before, self._backend.cast(share, of))

    def _halving_ties(self, name: str, before: Any, stack: Any) -> Any:
        """At a tie each operand of `maximum` gets half of the gradient, so the later an item is the more it gets."""
        apply = self._apply
        values = apply("concatenate", [apply("stack", [before]), stack])
        best = apply(REDUCTIONS[name], values, 0)
        ties = apply("equal", values, best)
        rank = apply("cumsum", apply("where", ties, 1, 0), 0)
        halvings = apply("max", rank, 0) - rank + apply("where", rank > 1, 1, 0)
        shares = apply("sum", apply("where", ties, values, 0) * apply("power", 0.5, halvings), 0)
        return self._backend.cast(apply("where", apply("any", ties, 0), shares, best), self._backend.type_of(before))

    def contest(self, order: Order, before: Any, sets: Any, stacks: list[Any]) -> tuple[Any, list[Any]]:
        """Whether a lane beats the old value, and the winner's row of each stack. The first has the candidates."""
        apply, of, (stack, *followers) = self._apply, self._backend.type_of(before), stacks
        if of.shape:  # Its one element is compared. Its axes would be broadcast against the lanes' flags.
            flat = [apply("reshape", stack, (self._count,)), *followers]
            takes, (best, *others) = self.contest(order, apply("reshape", before, ()), sets, flat)
            return takes, [apply("reshape", best, of.shape), *others]
        extreme, beats = ("max", "greater") if order.is_greater else ("min", "less")
        if followers and not (order.takes_ties or order.takes_nan):

            def rows(*stacks: Any) -> list[Any]:
                lane = apply(f"arg{extreme}", stacks[0])
                return [self._backend.get_item(each, lane) for each in stacks]

            def at_once(*stacks: Any) -> list[Any]:
                return self._target.first_extreme(order.is_greater, list(stacks)) or rows(*stacks)

            won = self._target.with_derivative_of(at_once, rows, stacks)
            return apply(beats, won[0], before), won
        has_nan, entered = None, apply("any", sets)
        if order.takes_nan and of.kind == "float":  # A NaN wins, and then loses to whatever comes next.
            nans = apply("logical_and", sets, apply("isnan", stack))
            has_nan, since = apply("any", nans), self.last(nans)
            later = apply("logical_and", sets, self.numbers() > apply("where", has_nan, since, -1))
            sets = apply("where", apply("any", later), later, self.numbers() == since)
            stack = apply("where", sets, stack, -math.inf if order.is_greater else math.inf)

        def winner(stack: Any, sets: Any) -> Any:
            is_best = apply("logical_or", stack == apply(extreme, stack), stack != stack)
            return (self.last if order.takes_ties else self.first)(apply("logical_and", sets, is_best))

        best = self._target.with_derivative_of(
            lambda stack, _: self._backend.cast(apply(extreme, stack), of),
            lambda stack, sets: self._backend.cast(self._backend.get_item(stack, winner(stack, sets)), of),
            [stack, sets],
        )
        takes = apply(beats + "_equal" * order.takes_ties, best, before)
        if has_nan is not None:
            takes = functools.reduce(functools.partial(apply, "logical_or"), (takes, has_nan, before != before))
        if order.takes_ties or has_nan is not None:
            takes = apply("logical_and", entered, takes)
        lane = winner(stack, sets) if followers else None
        return takes, [best, *(self._backend.get_item(each, lane) for each in followers)]
