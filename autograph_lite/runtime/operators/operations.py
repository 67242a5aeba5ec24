"""Python's arithmetic operators, by their symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.runtime.values import intervals
from autograph_lite.runtime.values.trees import is_numeric

Binary = Callable[[Any, Any], Any]


class Operation(NamedTuple):
    name: str  # As in `operator`, and in the special method.
    range_of: intervals.Rule | None = None  # For the operations that give an integer from integers.
    estimate: Binary | None = None  # For those that may overflow: the result as a float, from floats.

    @property
    def function(self) -> Binary:
        function: Binary = getattr(operator, f"__{self.name}__")
        return _or_backends(function, _SHIFTS[self.name]) if self.name in _SHIFTS else function


_SHIFTS = {"lshift": "left_shift", "rshift": "right_shift"}


def _or_backends(shift: Binary, name: str) -> Binary:
    """TensorFlow's tensors have no shifts, and a Python integer becomes one once a tensor is added to it."""

    def function(left: object, right: object) -> Any:
        backend = tracer_backend(left) or tracer_backend(right)
        if backend and is_numeric(left) and is_numeric(right):
            if not any(hasattr(side, "__lshift__") for side in (left, right) if backend.is_traced(side)):
                return backend.apply(name, left, right)
        return shift(left, right)

    return function


OPERATIONS = {
    "+": Operation("add", intervals.add, operator.add),
    "-": Operation("sub", intervals.subtract, operator.sub),
    "*": Operation("mul", intervals.multiply, operator.mul),
    "/": Operation("truediv"),
    "//": Operation("floordiv", intervals.floor_divide, operator.truediv),
    "%": Operation("mod", intervals.remainder),
    "**": Operation("pow", intervals.power, operator.pow),
    "<<": Operation("lshift", intervals.shift_left, lambda a, b: a * 2.0**b),
    ">>": Operation("rshift", intervals.shift_right),
    "&": Operation("and", intervals.bitwise_and),
    "|": Operation("or", intervals.bitwise),
    "^": Operation("xor", intervals.bitwise),
    "@": Operation("matmul"),
}
FUNCTIONS = {symbol: operation.function for symbol, operation in OPERATIONS.items()}
IN_PLACE = {symbol: getattr(operator, f"__i{operation.name}__") for symbol, operation in OPERATIONS.items()}
IN_PLACE |= {symbol: _or_backends(IN_PLACE[symbol], _SHIFTS[OPERATIONS[symbol].name]) for symbol in ("<<", ">>")}
UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "abs": abs}
BITWISE = ("&", "|", "^")
MODULAR = ("+", "-", "*", "<<", *BITWISE)  # The low bits of their result depend on the low bits of the operands alone.
