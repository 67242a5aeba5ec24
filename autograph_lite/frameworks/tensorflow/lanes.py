"""How `tf.vectorized_map` repeats an operation of ours for each item.

It runs both arms of a branch, each on the items that take it, and TensorFlow's own rules would check and print even in
an arm that no item takes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.tensorflow import private


def with_rule(op: Any, rule: Callable[..., Any]) -> Any:
    """`op`, which a map replaces with `rule` of its inputs. Each has a leading axis there, and so has the result."""

    def convert(given: Any) -> Any:
        given.stack_inputs()
        result = rule(*(each.t for each in given.inputs))
        return result if isinstance(result, tf.Operation) else private.stacked(result, True)

    op.pfor_converter = convert
    return op


def elementwise(text: Any) -> Any:
    """`text`, whose operation works on a whole batch as it is. A map would otherwise loop, and warn."""
    op = text.op
    with_rule(op, lambda *inputs: elementwise(private.bare_op(op.type, list(inputs), tf.string, **op.node_def.attr)))
    return text


def first_failure(holds: Any, messages: Any) -> tuple[Any, Any]:
    """Whether a check holds for all of a batch, which may be empty, and the message of the first item that fails."""
    first = tf.argmin(tf.concat([tf.cast(holds, tf.int32), [0]], 0))
    return tf.reduce_all(holds), tf.gather(tf.concat([messages, [""]], 0), first)
