"""Keeping stand-ins away from unconverted code, which would take one for an object like any other."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from types import FrameType, FunctionType
from typing import Any

from autograph_lite.conversion.frames import converted_frames, is_ours
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.errors import StagingError
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import lasting, library_state, merged_containers
from autograph_lite.runtime.heap.holders import Route
from autograph_lite.runtime.heap.reachability import Heap, replaced
from autograph_lite.runtime.values.gathering import all_refusals
from autograph_lite.runtime.values.stand_ins import StandIn, is_stand_in
from autograph_lite.runtime.values.unusable import Invalidated

_CALL_FORWARD = ("torch.nn.modules.module", "torch.fx._symbolic_trace", "torch.fx.experimental.proxy_tensor")


def knows_stand_ins(code: Any, namespace: dict[str, Any]) -> bool:
    runtime: Any = runtime_of(code, namespace)
    return runtime is not None and runtime.format_version > 1


class Exposed(Heap):
    """What unconverted code can reach from some values. It cannot look into a converted function's variables."""

    def __init__(self, values: Iterable[object], frame: FrameType | None = None) -> None:
        """With a `frame`, also all that its code can reach through globals."""
        self.stand_ins: list[StandIn] = []
        self._follows_converted = frame is not None
        super().__init__(((value, "") for value in values), ())
        if frame:
            self._mention(frame.f_globals, frame.f_code)
            self._walk([])

    def _visit(self, value: Any, route: Route) -> None:
        if is_stand_in(value):
            self.stand_ins.append(value)
        else:
            super()._visit(value, route)

    def _function(self, function: FunctionType) -> None:
        if self._follows_converted or not knows_stand_ins(function.__code__, function.__globals__):
            super()._function(function)


def _called_from_outside() -> FrameType | None:
    """The running frame of converted code, if unconverted code has called it."""
    frame = next(converted_frames(), None)
    return frame if frame and _has_unconverted_caller(frame) else None


def _has_unconverted_caller(frame: FrameType) -> bool:
    caller = frame.f_back
    while caller and is_ours(caller.f_globals):
        if caller.f_globals["__name__"].endswith(".staging.blocks"):  # Beyond is the backend that traces an arm.
            return False
        caller = caller.f_back
    # PyTorch's modules call `forward` themselves, and only hand on its result.
    if caller and caller.f_globals.get("__name__") in _CALL_FORWARD and state.depth > 1:
        return _has_unconverted_caller(caller)
    return caller is None or not knows_stand_ins(caller.f_code, caller.f_globals)


def settle(values: list[Any], frame: FrameType | None = None) -> None:
    """Put an ordinary value in the place of each stand-in that `values` reach, in that list too."""
    while (exposed := Exposed([values], frame)).stand_ins:
        with all_refusals() as noted:
            results = noted.map(_result, exposed.stand_ins)
        successors = dict(zip(map(id, exposed.stand_ins), results, strict=True))
        exposed.replace(successors)
        merged_containers.accept()
        if held := next((each for each in Exposed([values], frame).stand_ins if id(each) in successors), None):
            raise held.staged_refusal("leaves converted code")
        values[:] = [replaced(value, successors) for value in values]


def _result(value: StandIn) -> Any:
    return value.staged_result() if (simpler := value.staged_narrowed()) is value else simpler


def returned(value: object) -> Any:
    """What a converted function returns in place of `value`."""
    if not (state.activations and state.stand_ins and _called_from_outside()):
        return value
    held = [value]
    settle(held)
    return held[0]


class Entry:
    """A call of a converted function by unconverted code, which can go on to read whatever it passed in."""

    def __init__(self, frame: FrameType) -> None:
        self._frame, self._arguments = frame, list(frame.f_locals.values())
        lasting.note_entry(self._arguments)
        self.known, self._is_outermost = state.known, not state.depth

    def can_reach(self, value: object) -> bool:
        return id(value) in Exposed(self._arguments, self._frame if self._is_outermost else None).seen

    def leave(self) -> None:
        if state.static_changes and self._is_outermost:
            library_state.refuse_traced_statics(self.can_reach)
        if state.stand_ins:
            variables = self._frame.f_locals
            outer = [variables[name] for name in self._frame.f_code.co_freevars if name in variables]
            if state.depth == 1 and (held := next(filter(is_stand_in, outer), None)) is not None:
                raise held.staged_refusal("is left in a variable of a function that is not converted")
            given = [value for value in (*self._arguments, *outer) if not is_stand_in(value)]
            frame = self._frame if state.depth == 1 else None
            try:
                settle(given, frame)
            except StagingError as error:
                _invalidate(Exposed(given, frame), error)
                raise


def _invalidate(exposed: Exposed, error: StagingError) -> None:
    """The caller may catch the refusal and go on, but a stand-in means nothing once its trace has ended."""
    left = Invalidated(f"This value was set by a call that was then refused ({error})", "Set it again.")
    with contextlib.suppress(StagingError):
        exposed.replace({id(each): left for each in exposed.stand_ins})


def is_visible_outside(value: object) -> bool:
    """Whether code that is not converted may read `value` once the running converted functions have returned."""
    return any(each and each.can_reach(value) for each in state.entries)


def entry() -> Entry | None:
    frame = _called_from_outside()
    return Entry(frame) if frame else None
