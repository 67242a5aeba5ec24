"""Keeping effects where only what a result depends on is run: in a Session, and under `tf.vectorized_map`.

Elsewhere TensorFlow's automatic control dependencies see to that. Here each effect becomes a control dependency of all
that the outermost converted function goes on to make, and of what it returns.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import tensorflow as tf

from autograph_lite.conversion.frames import converted_frames, refusal, user_location
from autograph_lite.errors import Location
from autograph_lite.frameworks.pruning import Mapping
from autograph_lite.frameworks.tensorflow import private
from autograph_lite.frameworks.tensorflow.types import SymbolicNumber, is_a, type_of, unwrapped, wrapped

_RESULTS = private.SymbolicTensor, private.AssignedVariable, tf.TensorArray, tf.Operation
_REPORTS = frozenset({"Assert", "PrintV2"})  # The effects that change no state.


class _Call:
    """A call of a converted function, and the last effect that it has had."""

    def __init__(self, place: private.Place) -> None:
        self.place, self.frame = place, next(converted_frames(), None)
        self.unkept: tuple[Any, Location | None] | None = None  # The last effect, while no result depends on it.
        self._awaited: list[Any] = []
        self._waiting: set[Any] = set()  # The operations that depend on those.
        self._unbound: set[Any] = set()  # Those that need no input of the graph, such as a variable's first value.
        self._reads: list[Any] = []

    def on_operation(self, op: Any) -> None:
        if _running.calls[-1] is not self or not self.place.holds(op):
            return
        self._order(op)
        if not (effects := _effects_of(op)):
            self._reads += [op] * private.takes_resource(op)
        elif self.place.maps and (other := effects - _REPORTS):
            raise refusal(
                f"tf.vectorized_map cannot repeat a change of state ({min(other)}) for each item",
                "Return the value and make the change afterwards, or use tf.map_fn.",
            )
        elif _only_reports(op, effects) or _is_statement(next(converted_frames(), None)):
            self.add(op)  # Else the program has the operation, to run or not.

    def _order(self, op: Any) -> None:
        sources = [each.op for each in op.inputs]
        is_unbound = all(each in self._unbound or each.type == "Const" for each in sources)
        if is_unbound and op.type != "Placeholder" and not private.op_is_stateful(op):
            self._unbound.add(op)
        elif op.type == "Identity" and sources == self._awaited[:1]:
            self._awaited.append(op)  # The effects of a `tf.cond` may run only for the sake of its results.
        else:
            private.run_after(op, self._awaited if self._waiting.isdisjoint(sources) else [])
            self._waiting.add(op)

    def add(self, effect: Any) -> None:
        if self._awaited[:1] == [effect]:
            return
        # A read of what it writes must come first.
        handles = {id(each) for each in effect.inputs if each.dtype == tf.resource}
        earlier = {read for read in self._reads if handles.intersection(map(id, read.inputs))}
        private.run_after(effect, earlier)
        self._reads = [read for read in self._reads if read not in earlier]
        self._awaited, self._waiting, self.unkept = [effect], set(), (effect, user_location())

    def tied(self, value: Any, mapped: Mapping) -> Any:
        if not (self.unkept or self.place.maps):
            return value
        parts: list[Any] = []
        awaited = list(self._awaited)

        def tie(part: Any) -> Any:
            if self.place.maps and type(part) is SymbolicNumber:  # The map would not recognise it as its tensor.
                part = tf.convert_to_tensor(part)
            parts.append(part)
            if not self.unkept:
                return part
            with tf.control_dependencies(awaited):
                if isinstance(part, tf.Operation):
                    return tf.group(part)
                return wrapped(tf.identity(unwrapped(part)), type_of(part))

        value = mapped(value, lambda part: is_a(part, _RESULTS), tie)
        self.unkept = None if parts else self.unkept
        return value


class _Running(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []


_running = _Running()


def _effects_of(op: Any) -> set[str]:
    """The types of the operations, in it or in its functions, that are there only for what they do."""
    if not op.op_def.is_stateful:
        return set()
    if graphs := private.functions_of(op):
        return {kind for graph in graphs for each in graph.get_operations() for kind in _effects_of(each)}
    return set() if op.outputs else {op.type}


def _only_reports(op: Any, effects: set[str]) -> bool:
    """Whether it calls a `tf.function` that checks or prints, which it must do even if its results go unused."""
    return op.type == "StatefulPartitionedCall" and effects <= _REPORTS


def _is_statement(frame: FrameType | None) -> bool:
    """Whether the result of the call that `frame` is making will be thrown away."""
    return frame is not None and frame.f_lasti in _discarding_offsets(frame.f_code)


@functools.lru_cache(64)
def _discarding_offsets(code: CodeType) -> frozenset[int]:
    offsets: list[int] = []
    start = 0
    for instruction in dis.get_instructions(code):
        if instruction.opname == "POP_TOP":
            offsets += range(start, instruction.offset)  # A frame may be at any of an instruction's caches.
        start = instruction.offset
    return frozenset(offsets)


def _current_call(place: private.Place) -> _Call | None:
    return next((call for call in _running.calls[-1:] if call.place == place), None)


@contextlib.contextmanager
def converted_code() -> Iterator[_Call | None]:
    """Around each converted function. Gives the call if it is the outermost one in a graph that is pruned."""
    place = private.Place.current()
    if not place.is_pruned() or _current_call(place):
        yield None
        return
    call = _Call(place)
    _running.calls.append(call)
    try:
        with private.Watching(call.on_operation):
            yield call
    finally:
        _running.calls.pop()
    if call.unkept:
        _keep_without_result(place, *call.unkept)


def keep(op: Any) -> None:
    """Make sure that this operation of ours runs, if it has an effect. The program has no way to ask for it."""
    place = private.Place.current()
    if place.is_pruned() and _effects_of(op):
        if call := _current_call(place):
            call.add(op)
        else:
            _keep_without_result(place, op, user_location())


def _keep_without_result(place: private.Place, op: Any, location: Location | None) -> None:
    if place.graph.building_function and not place.maps:
        place.graph.control_outputs.append(op)
        return
    raise refusal(
        f"{'tf.vectorized_map' if place.maps else 'A Session'} runs only what a result depends on, so it would drop "
        "this check, print or assignment: no tensor is returned after it",
        "Return a tensor from the converted function and use that, or convert its caller.",
        location,
    )


def returning(frame: FrameType, value: Any, mapped: Mapping) -> Any:
    calls = _running.calls
    return calls[-1].tied(value, mapped) if calls and calls[-1].frame is frame else value


def keeping_effects(function: Callable[..., Any], mapped: Mapping) -> Callable[..., Any]:
    @functools.wraps(function)
    def keeping(*arguments: Any, **keywords: Any) -> Any:
        with converted_code() as call:
            value = function(*arguments, **keywords)
            return call.tied(value, mapped) if call else value

    private.mark_as_converted(keeping)  # Else AutoGraph would convert it.
    return keeping
