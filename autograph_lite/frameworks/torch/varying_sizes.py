"""Tensors whose size differs between paths.

`torch.while_loop` wants one shape, and so does the backward pass of `torch.cond`. AOTInductor wants the strides of a
`torch.cond`'s results to be known. They get padded tensors and sizes.
"""

from __future__ import annotations

from typing import Any

import torch

from autograph_lite.conversion.frames import converted_frames, user_location
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.frameworks.backend import Graph
from autograph_lite.frameworks.torch import private, session, types
from autograph_lite.frameworks.torch.messages import as_literal
from autograph_lite.frameworks.torch.nodes import aten

_LARGEST = 1 << 40


class Padding:
    """Changes between the runtime's values and the operator's, which have the sizes at their end."""

    def __init__(self, count: int, axes: list[tuple[int, int, int, Any]]) -> None:
        """`axes` has, for each that varies, the position of its tensor, the axis, and the fewest and most items."""
        self._count, self._axes = count, axes

    @staticmethod
    def of_state(state: list[Any]) -> Padding:
        varying = [(at, *each) for at, value in enumerate(state) for each in types.varying_axes(value).items()]
        # A size that is known now spares a compiler a symbol in the type of the loop's state.
        starts = {(at, axis): private.upper_bound(size := state[at].shape[axis]) or size for at, axis, _ in varying}
        return Padding(len(state), [(at, axis, low, starts[at, axis] + _capacity()) for at, axis, low in varying])

    @staticmethod
    def of_arms(first: list[Any], second: list[Any], *, is_differentiated: bool) -> Padding:
        axes = []
        for at, pair in enumerate(zip(first, second, strict=True)):
            a, b = map(types.type_of, pair)
            for axis in types.lost_axes(a._replace(shape=types.common_shape(a.shape, b.shape))):
                bounds = {private.upper_bound(result.shape[axis]) for result in pair}
                # Tracing takes no bound below 2 for a size, and would disagree with a second trace of the operator.
                if not (is_differentiated or (axis and None not in bounds) or bounds <= {0, 1}):
                    continue
                least = min(types.least(each.shape[axis]) for each in (a, b))
                axes.append((at, axis, least, torch.sym_max(*(_most(result, axis) for result in pair))))
        return Padding(len(first), axes)

    def example_sizes(self) -> list[Any]:
        return [types.example(types.type_of(0)) for _ in self._axes]

    def padded(self, values: list[Any]) -> list[Any]:
        """Values after the state stay as they are."""
        state, sizes = values[: self._count], []
        for at, axis, _, most in self._axes:
            tensor = state[at]
            size = tensor.shape[axis]
            sizes.append(types.cast(size, types.type_of(0)))
            text = f"RuntimeError: {user_location()}: An array here outgrows the `capacity` option. Raise it."
            aten._assert_async.msg(aten.le.Scalar(sizes[-1], most), as_literal(text))
            room = aten.new_zeros.default(tensor, [*tensor.shape[:axis], most, *tensor.shape[axis + 1 :]])
            filled = types.made(types.type_of(room), aten.slice_scatter.default, room, tensor, axis, 0, size)
            state[at] = _standing_for(filled, tensor)
        return [*state, *sizes, *values[self._count :]]

    def trimmed(self, values: list[Any]) -> list[Any]:
        state, end = values[: self._count], self._count + len(self._axes)
        for (at, axis, least, most), carried in zip(self._axes, values[self._count : end], strict=True):
            size = types.symbol_of(carried)
            private.assume(size >= least)
            private.assume(size <= _LARGEST)  # A bound that export derives from `most` may not fit in 64 bits.
            private.assume(size <= most)
            state[at] = _standing_for(aten.narrow.default(state[at], axis, 0, size), state[at])
        return [*state, *values[end:]]

    def body(self, body: Graph) -> Graph:
        return lambda values: self.padded(body(self.trimmed(values)))

    def test(self, test: Graph) -> Graph:
        return lambda values: test(self.trimmed(values))


def _standing_for(tensor: Any, original: Any) -> Any:
    result = aten.clone.default(tensor, memory_format=torch.contiguous_format)
    session.current().may_be(result, [original])
    return result


def _most(tensor: Any, axis: int) -> Any:
    size = tensor.shape[axis]
    if axis not in types.lost_axes(types.type_of(tensor)):
        return (private.is_data_dependent(size) and private.upper_bound(size)) or size  # Strides stay known.
    return private.upper_bound(size) or _capacity()


def _capacity() -> int:
    frame = next(converted_frames())
    runtime: Any = runtime_of(frame.f_code, frame.f_globals)
    return int(runtime.options.capacity)
