"""A generator that a suspended `for` has made for itself, as a record of its variables.

A graph loop may make it anew in any iteration, so it cannot be one object that the loop knows by its identity.
"""

from __future__ import annotations

import dataclasses
from types import CellType, FunctionType, GeneratorType
from typing import Any, NoReturn

from autograph_lite.conversion.frames import refusal
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.holders import cell_value
from autograph_lite.runtime.heap.reachability import Heap, Reachable
from autograph_lite.runtime.resuming.generators import Generator
from autograph_lite.runtime.values.forms import UNUSED
from autograph_lite.runtime.values.unusable import UNBOUND


class _Definition(Reachable):
    """What all the generators of one function have in common. `step` has empty cells for their `own` variables."""

    def __init__(self, step: Any, own: tuple[str, ...]) -> None:
        self.own = own
        self.step = _with_cells(step, {name: CellType() for name in own})


@dataclasses.dataclass(eq=False)
class Nested(Reachable):
    definition: _Definition
    at: Any
    variables: tuple[Any, ...]
    ahead: Any = UNUSED

    @staticmethod
    def of(made: GeneratorType[Any, Any, Any], generator: Generator) -> Nested:
        """`generator`, which `made` yields from, has yet to begin, and is of no use afterwards."""
        step, generator.step = generator.step, _refuse
        cells = _cells(step)
        own = tuple(name for name in cells if name not in made.gi_code.co_freevars)
        key = Nested, id(step.__code__), *(id(cell) for name, cell in cells.items() if name not in own)
        definition = state.codes.get(key) or state.codes.setdefault(key, _Definition(step, own))
        return Nested(definition, generator.place, tuple(_value(cells[name]) for name in own))

    def advance(self) -> Any:
        values = zip(self.definition.own, self.variables, strict=True)
        cells = {name: CellType() if value is UNUSED else CellType(value) for name, value in values}
        generator = Generator(_with_cells(self.definition.step, cells))
        generator.place, self.variables, self.ahead = self.at, (), UNUSED
        exists = generator.advance()
        self.at, self.variables = generator.place, tuple(map(_value, cells.values()))
        self.ahead = UNUSED if exists is False else generator.item()
        if not Heap([((self.variables, self.ahead), "")]).seen.keys().isdisjoint(map(id, cells.values())):
            cause = "A generator that another one runs over keeps a closure over its variables across a `yield`"
            raise refusal(cause, "Pass it those variables as arguments.")
        return exists


def _cells(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _with_cells(function: Any, cells: dict[str, CellType]) -> FunctionType:
    closure = tuple({**_cells(function), **cells}.values())
    return FunctionType(function.__code__, function.__globals__, closure=closure)


def _value(cell: CellType) -> Any:
    return UNUSED if (value := cell_value(cell)) is UNBOUND else value


def _refuse(*_: object) -> NoReturn:
    raise refusal("This generator has been advanced by a loop within another", "Give it a name before that loop.")
