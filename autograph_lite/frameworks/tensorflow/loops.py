"""A While operation."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.tensorflow import effects, private
from autograph_lite.frameworks.tensorflow.traces import graph_of, placeholder
from autograph_lite.frameworks.tensorflow.types import type_of, unwrapped, wrapped

_COUNT = ArrayType("int", tf.int32)


def loop(
    function: Graph, state: list[Any], sequences: list[Any], length: int | None, stops: bool
) -> tuple[list[Any], list[Any]]:
    types, tensors = list(map(type_of, state)), list(map(unwrapped, sequences))
    # A While's gradient counts on its first two inputs being the number of trips made, and the bound on that.
    is_bounded = length is not None and length <= tf.int32.max
    start = [tf.constant(0), tf.constant(length if is_bounded else -1), *map(unwrapped, state)]
    body = graph_of(function, "body")
    with body.graph.as_default():
        count, bound, *carried = inputs = [placeholder(of) for of in (_COUNT, _COUNT, *types)]
        rows = [wrapped(tensor[count], type_of(each)) for tensor, each in zip(tensors, sequences, strict=True)]
        results = function([wrapped(*pair) for pair in zip(carried, types, strict=True)] + rows)
        outputs = [tf.add(count, 1), bound, *map(unwrapped, results[: len(state)])]
    added = results[len(state) :]
    columns = [tf.TensorArray(type_of(row).dtype, length, element_shape=row.shape) for row in added]
    with body.graph.as_default():
        for column, row in zip(columns, added, strict=True):
            inputs.append(placeholder(type_of(column)))
            outputs.append(wrapped(inputs[-1], type_of(column)).write(count, unwrapped(row)).flow)
    body.close(inputs, outputs)

    start += [column.flow for column in columns]
    _, _, *last = results = private.emit_while(_test(inputs, is_bounded, stops), body.graph, start)
    effects.keep_order_if_any(results[0].op, [body.graph])
    last = [wrapped(*pair) for pair in zip(last, [*types, *map(type_of, columns)], strict=True)]
    stacked = [wrapped(column.stack(), type_of(row)) for column, row in zip(last[len(state) :], added, strict=True)]
    return last[: len(state)], stacked


def _test(like: list[Any], is_bounded: bool, stops: bool) -> Any:
    test = private.OpenGraph("test")
    with test.graph.as_default():
        count, bound, *state = inputs = [placeholder(type_of(each)) for each in like]
        go = state[0] if stops else None
        if is_bounded or go is None:
            go = tf.less(count, bound) if go is None else tf.logical_and(tf.less(count, bound), go)
    test.close(inputs, [go])
    return test.graph
