"""A recursion as one graph loop over a stack of frames. An iteration runs to the next call, loop or return."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.containers.buffers import Buffer
from autograph_lite.runtime.containers.layouts import Layout
from autograph_lite.runtime.context import Restart, state
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.holders import cell_value
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.operators.arithmetic import as_integer
from autograph_lite.runtime.operators.branches import all_of, not_, truth
from autograph_lite.runtime.operators.special_methods import converted, unguarded
from autograph_lite.runtime.resuming.ownership import Ownership
from autograph_lite.runtime.staging.emit_loop import Schedule
from autograph_lite.runtime.staging.loop import stage_loop
from autograph_lite.runtime.staging.loop_variables import Variables
from autograph_lite.runtime.staging.merging import select
from autograph_lite.runtime.values import stand_ins
from autograph_lite.runtime.values.aliases import has_axes
from autograph_lite.runtime.values.forms import UNUSED, Unset
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import is_equal, is_numeric
from autograph_lite.runtime.values.unusable import UNBOUND

# Gives the form of a function of the cycle that only binds its arguments, or None for any other function.
Binder = Callable[[FunctionType], FunctionType | None]
_Variable = tuple[Any, str]  # A function's key, and a name.


class _Point(NamedTuple):
    """Where a frame goes on. Its class tells which."""

    key: Any
    step: Any
    outer: frozenset[str]  # Those of the step's cells that belong to functions around it.
    label: str | None
    names: tuple[str, ...]
    shared: tuple[str, ...]


class _Books:
    """What the traces have found. It is not the program's state, so no rollback touches it."""

    def __init__(self, binder: Binder) -> None:
        self.binder, self.ownership = binder, Ownership()
        self.classes: dict[object, Any] = {}
        self.points: dict[type, _Point] = {}
        self.shared: dict[_Variable, int | tuple[object]] = {}  # The position of a first argument, or a constant.
        self.varying: set[_Variable] = set()
        self.is_stale = False  # Whether a variable that was taken for shared has turned out to vary.


class Activation(Reachable):
    """One run of a step. It says what the loop is to do next."""

    def __init__(self, machine: _Machine, point: _Point, cells: dict[str, CellType]) -> None:
        self._machine = machine
        self._where: Callable[[], tuple[_Point, dict[str, CellType]]] = lambda: (point, cells)

    def calling(self, label: str | None, live: tuple[str, ...], function: Any) -> Callable[..., Any]:
        """What to call in place of `function`. With no `label`, this frame ends there."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            machine, (point, cells) = self._machine, self._where()
            callee = machine.entry(function, arguments, keywords)
            result = converted(function)(*arguments, **keywords) if callee is None else None
            rest = (
                None
                if label is None
                else machine.frame(point._replace(label=label), {name: cells[name] for name in live})
            )
            if rest is not None and callee is not None:
                rest = machine.suspended(rest, callee)
            return machine.order(rest, callee, result)

        return call

    def pause(self, label: str, live: tuple[str, ...]) -> Any:
        """End the step at the head of a loop. The same frame goes on next."""
        machine, (point, cells) = self._machine, self._where()
        rest = machine.frame(point._replace(label=label), {name: cells[name] for name in live})
        return machine.order(None, machine.suspended(rest, None), None)

    def result_of(self) -> Any:
        return self._machine.result()


class _Machine(Reachable):
    def __init__(self, backend: Backend, binder: Binder, arguments: list[Any]) -> None:
        self._books = _Books(binder)
        self._backend, self._arguments = backend, arguments
        state.readers.add(self)  # A write into an array must reach the arguments that the frames share.
        self.function: Any
        self.order: Callable[[Any, Any, Any], Any]
        self.result: Callable[[], Any]

    def entry(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The frame in which a call begins, or None if the function is not one of the cycle."""
        if not isinstance(function, (FunctionType, MethodType)):
            function = unguarded(converted(function))
        if type(function) is MethodType:
            function, arguments = function.__func__, (function.__self__, *arguments)
        if type(function) is not FunctionType or (bind := self._books.binder(function)) is None:
            return None
        step, parameters, passed_on = bind(*arguments, **keywords)
        key = bind.__code__, tuple(map(id, bind.__closure__ or ()))
        cells = dict(zip(step.__code__.co_freevars, step.__closure__ or (), strict=True))
        for name in set(parameters) - set(passed_on):
            if is_numeric(value := cell_value(cells[name])) and not has_axes(value):
                self._books.varying.add((key, name))
        outer = frozenset(bind.__code__.co_freevars)
        # The point outlives this call, so it must not hold the arguments, which no write would reach there.
        closure = tuple(cell if name in outer else CellType() for name, cell in cells.items())
        point = _Point(key, FunctionType(step.__code__, step.__globals__, closure=closure), outer, None, (), ())
        return self.frame(point, {name: cells[name] for name in parameters})

    def frame(self, point: _Point, cells: dict[str, CellType]) -> Any:
        """A record of these variables. One that is the same in all frames stays outside, and so keeps its identity."""
        books, values = self._books, {name: cell_value(cell) for name, cell in cells.items()}
        shared = tuple(name for name, value in values.items() if self._is_shared((point.key, name), value, point.label))
        names = tuple(name for name in values if name not in shared)
        if (key := (point.key, point.label, names)) not in books.classes:
            books.classes[key] = collections.namedtuple("Frame", names, rename=True)
            books.points[books.classes[key]] = point._replace(names=names, shared=shared)
        return books.classes[key](*(UNUSED if values[name] is UNBOUND else values[name] for name in names))

    def suspended(self, frame: Any, callee: object) -> Any:
        """The frame as it goes on the stack."""
        return type(frame)(*self._books.ownership.frozen(frame, [callee, self.function, self._arguments]))

    def _is_shared(self, variable: _Variable, value: object, label: str | None) -> bool:
        books = self._books
        if variable not in books.shared and variable not in books.varying:
            position = next((at for at, each in enumerate(self._arguments) if each is value), None)
            is_scalar = is_numeric(value) and not has_axes(value)
            if position is not None and not (label and is_scalar):
                books.shared[variable] = position
            elif label is None and type(value) in (bool, int, float, str, type(None)):
                books.shared[variable] = (value,)
            else:
                books.varying.add(variable)
        if variable not in books.varying and not is_equal(self._shared(variable), value):
            books.varying.add(variable)
            books.is_stale = True
        return variable not in books.varying

    def _shared(self, variable: _Variable) -> Any:
        place = self._books.shared[variable]
        return self._arguments[place] if isinstance(place, int) else place[0]

    def resume(self, frame: Any) -> Any:
        point = self._books.points[type(frame)]
        values = {
            **dict(zip(point.names, map(self._books.ownership.thawed, frame), strict=True)),
            **{n: self._shared((point.key, n)) for n in point.shared},
        }
        code, cells = point.step.__code__, {}
        for name, cell in zip(code.co_freevars, point.step.__closure__ or (), strict=True):
            is_set = values.get(name, UNUSED) is not UNUSED
            cells[name] = cell if name in point.outer else CellType(values[name]) if is_set else CellType()
        step = FunctionType(code, point.step.__globals__, closure=tuple(cells.values()))
        return step(Activation(self, point, cells), point.label)


class _Called:
    """What a step returns where it has made a call."""


def run(backend: Backend, binder: Binder, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    owner = [function.__self__] if type(function) is MethodType else []
    machine = _Machine(backend, binder, [*owner, *arguments, *keywords.values()])
    machine.function = function  # Each branch must reach what the steps can change through cells and globals.
    state.recursions_staged += 1
    books, stack = machine._books, Buffer(Layout(backend, Unset(), stand_ins.capacity()), 0, 0, ())
    task = machine.entry(function, arguments, keywords)
    result: Any  # What the last function to return has returned.
    waiting: Any  # The frame that goes on the stack.
    pushes = returns = False

    def order(rest: object, callee: object, value: object) -> Any:
        nonlocal task, result, waiting, pushes
        if callee is None and rest is None:
            return value
        if callee is None:
            task, result = rest, value
        elif rest is None:
            task = callee
        else:
            task, waiting, pushes = callee, rest, True
        return _Called

    def advance(frame: object) -> None:
        outcome = machine.resume(frame)
        if is_stand_in(outcome) and outcome.staged_type() is None:
            outcome.staged_split(take)
        else:
            take(outcome)

    def take(outcome: object) -> None:
        nonlocal result, returns
        if outcome is not _Called:
            result, returns = outcome, True

    def iteration(*_: object) -> Any:
        """The stack stays outside the branches, which would copy it."""
        nonlocal task, stack, pushes, returns, waiting
        task.staged_split(advance) if is_stand_in(task) else advance(task)
        if books.is_stale:
            raise Restart(lambda: False, begin_again)
        if pushes is not False:
            stack = stack.pushed_if(as_integer(pushes), waiting, "the stack of this recursion")
            del waiting
        go_on = all_of(returns, lambda: not_(stack.length)) if returns is not False else False
        if returns is not False and not isinstance(stack.layout.item, Unset):
            top = stack.get(stack.length - 1, merged_containers.is_removed)
            task = top if returns is True else select(backend, returns, top, task, "the frame")
            stack = stack.shrunk(as_integer(returns))
        pushes = returns = False
        return truth(not_(go_on))

    def begin_again(closures: object) -> None:
        nonlocal task
        books.is_stale = False
        task = machine.entry(function, arguments, keywords)

    def take_result() -> Any:
        """Were it kept, it would count as another name for an object that the frame goes on to change."""
        nonlocal result
        value = result
        del result
        return value

    machine.order, machine.result = order, take_result
    reads: list[Any] = [iteration, function, functools.partial(list, [point.step for point in books.points.values()])]
    variables = Variables((iteration,), None, ("task",), (), ("waiting",))
    stage_loop(backend, iteration, variables, Schedule(True, widens=True), reads)
    return machine.result()
