"""A While operation."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import ArrayType, Graph
from autograph_lite.frameworks.tensorflow import effects, private, zero_cotangents
from autograph_lite.frameworks.tensorflow.traces import graph_of, placeholder, placeholders
from autograph_lite.frameworks.tensorflow.types import type_of, unwrapped, wrapped

_COUNT = ArrayType("int", tf.int32)


def loop(
    function: Graph, state: list[Any], sequences: list[Any], length: int | None, test: Graph | None
) -> tuple[list[Any], list[Any]]:
    """`test` says from the state whether to make another iteration. Without one, there are `length` iterations."""
    types, tensors = list(map(type_of, state)), list(map(unwrapped, sequences))
    # A While's gradient counts on its first two inputs being the number of iterations made, and the bound on that.
    is_bounded = length is not None and length <= tf.int32.max
    start = [tf.constant(0), tf.constant(length if is_bounded else -1), *map(unwrapped, state)]
    body = graph_of(function, "body")
    with body.extending():
        count, bound, *carried = inputs = placeholders(function, [_COUNT, _COUNT, *types])
        rows = [wrapped(tensor[count], type_of(each)) for tensor, each in zip(tensors, sequences, strict=True)]
        results = function([wrapped(*pair) for pair in zip(carried, types, strict=True)] + rows)
        outputs = [tf.add(count, 1), bound, *map(unwrapped, results[: len(state)])]
    added = results[len(state) :]
    columns = [tf.TensorArray(type_of(row).dtype, length, element_shape=row.shape) for row in added]
    with body.extending():
        for column, row in zip(columns, added, strict=True):
            inputs.append(placeholder(type_of(column)))
            outputs.append(wrapped(inputs[-1], type_of(column)).write(count, unwrapped(row)).flow)
    condition = _condition(test, [_COUNT, _COUNT, *types, *map(type_of, columns)], len(state), is_bounded)
    with body.extending():
        for external in condition.external_captures:
            body.graph.capture(external)
    body.close(inputs, outputs)

    start += [column.flow for column in columns]
    _, _, *last = results = private.emit_while(condition, body.graph, start)
    effects.keep_order_if_any(results[0].op, [body.graph])
    if any(each.dtype.is_floating for each in results[0].op.inputs):
        zero_cotangents.guard_construct(results[0].op, [body.graph])
    last = [wrapped(*pair) for pair in zip(last, [*types, *map(type_of, columns)], strict=True)]
    stacked = [wrapped(column.stack(), type_of(row)) for column, row in zip(last[len(state) :], added, strict=True)]
    return last[: len(state)], stacked


def _condition(test: Graph | None, types: list[ArrayType], state_size: int, is_bounded: bool) -> Any:
    condition = graph_of(test, "test")
    with condition.extending():
        count, bound, *state = inputs = placeholders(test, types)
        terms = [tf.less(count, bound)] if is_bounded or not test else []
        terms += map(unwrapped, test(list(map(wrapped, state[:state_size], types[2:])))) if test else []
        go = functools.reduce(tf.logical_and, terms)
    condition.close(inputs, [go])
    return condition.graph
