"""TensorFlow's functions, given a `SymbolicNumber` where op by op they would get a Python number.

They convert a Python number to the dtype of the tensor beside it, but take a `SymbolicNumber` for a tensor itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.tensorflow.types import SymbolicNumber, as_dtype, operand_type, type_of, unwrapped

_OF_ONE_DTYPE = frozenset(
    """
    add arctan2 atan2 clip clip_by_value divide div_no_nan equal floor_div floor_divide floordiv floor_mod greater
    greater_equal less less_equal maximum minimum mod multiply not_equal pow power squared_difference subtract
    true_divide truediv where where_v2
    """.split()
)
_OF_A_LIST = frozenset("add_n reduce_max reduce_mean reduce_min reduce_prod reduce_sum stack".split())


def adapted(function: Any, name: str) -> Callable[..., Any] | None:
    """A stand-in for one of TensorFlow's functions, or None if it needs none."""

    def with_one_dtype(*arguments: Any, **keywords: Any) -> Any:
        if name in _OF_A_LIST:
            lists = [_matched(first) if type(first) in (list, tuple) else first for first in arguments[:1]]
            return function(*lists, *arguments[1:], **keywords)
        conditions = int(name.startswith("where"))
        return function(*arguments[:conditions], *_matched(arguments[conditions:]), **keywords)

    def from_exact(*arguments: Any, **keywords: Any) -> Any:
        if not arguments or type(arguments[0]) is not SymbolicNumber:
            return function(*arguments, **keywords)
        if name == "constant":
            return tf.convert_to_tensor(*arguments, **keywords)
        return function(unwrapped(arguments[0]), *arguments[1:], **keywords)

    if name in _OF_ONE_DTYPE or name in _OF_A_LIST:
        return with_one_dtype
    return from_exact if name in ("cast", "constant") else None


def _matched(values: Any) -> Any:
    if not any(type(value) is SymbolicNumber for value in values):
        return values
    operands = [value for value in values if tf.is_tensor(value) or isinstance(value, int | float)]
    of = operand_type(operands)
    if of.weak:  # No tensor decides, so they get the dtype that a Python number of this kind gets.
        of = type_of(tf.convert_to_tensor(of.dtype.as_numpy_dtype().item()))
    return [as_dtype(value, of.dtype) if type(value) is SymbolicNumber else value for value in values]
