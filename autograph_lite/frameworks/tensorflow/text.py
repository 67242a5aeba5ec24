"""Text that shows traced values, made by the graph itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.tensorflow import lanes
from autograph_lite.frameworks.tensorflow.types import type_of, unwrapped

_FIELD = re.compile("\0(\\d+):([^\0]*)\0")
_SPEC = re.compile(r"(?P<fill>0?)(?P<width>\d*)(?:\.(?P<precision>\d+))?(?P<type>[defg]?)")


class _Field:
    """Stands for a value while Python formats the text around it."""

    def __init__(self, position: int) -> None:
        self._position = position

    def item(self) -> _Field:
        return self

    def __format__(self, spec: str) -> str:
        return f"\0{self._position}:{spec}\0"

    def __repr__(self) -> str:
        return format(self)


def rendered(show: Callable[[Sequence[Any] | None], str], values: list[Any]) -> Any:
    """``show(values)``, as a string tensor."""
    try:
        parts = _FIELD.split(show([_Field(position) for position in range(len(values))]))
    except TypeError:  # As "%d" does, something wants a real number.
        parts = [show(None)]
    pieces = [parts[0]]
    for position, spec, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pieces += [_formatted(values[int(position)], spec), after]
    return lanes.elementwise(tf.strings.join(pieces)) if len(pieces) > 1 else tf.constant(pieces[0])


def _formatted(value: Any, spec: str) -> Any:
    of, tensor, parsed = type_of(value), unwrapped(value), _SPEC.fullmatch(spec)
    if of.shape or of.dtype == tf.variant:
        return _summary(tensor)
    if of.dtype == tf.string:
        return tensor
    if of.kind == "bool":
        return tf.where(tensor, "True", "False")
    if not (spec and parsed):
        digits = lanes.elementwise(tf.strings.as_string(tensor, shortest=of.kind != "int"))
        return (
            lanes.elementwise(tf.strings.regex_replace(digits, r"^-?\d+$", r"\0.0")) if of.kind == "float" else digits
        )
    style = parsed["type"] or ("d" if of.kind == "int" else "g")
    digits = tf.strings.as_string(
        tensor if style == "d" else tf.cast(tensor, tf.float64),
        precision=int(parsed["precision"] or -1),
        scientific=style == "e",
        shortest=style == "g",
        width=int(parsed["width"] or -1),
        fill=parsed["fill"],
    )
    return lanes.elementwise(digits)


def _summary(tensor: Any) -> Any:
    text = tf.strings.format("{}", [tensor])
    lanes.with_rule(text.op, lambda batch: tf.map_fn(_summary, batch, fn_output_signature=tf.TensorSpec([], tf.string)))
    return text
