"""Datasets and ragged tensors in a graph loop."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from autograph_lite.frameworks.backend import Stream
from autograph_lite.frameworks.tensorflow.types import is_a

_SOURCES = (tf.data.Dataset, tf.data.Iterator, tf.distribute.DistributedDataset, tf.distribute.DistributedIterator)


def stream(value: Any) -> Stream | None:
    # Not `isinstance`: these classes are abstract, so it would read the `__class__` of the user's object.
    if not is_a(value, (*_SOURCES, tf.RaggedTensor)) or not tf.inside_function():
        return None
    return _of_rows(value) if isinstance(value, tf.RaggedTensor) else _of_iterator(iter(value))


def _of_rows(ragged: Any) -> Stream:
    count = ragged.nrows(tf.int64)

    def advance(last: Any) -> tuple[Any, Any]:
        position = tf.add(last, 1)
        return tf.less(position, count), position

    return Stream(tf.constant(-1, tf.int64), advance, ragged.__getitem__)


def _of_iterator(iterator: Any) -> Stream:
    nothing = tf.experimental.Optional.empty(iterator.element_spec)
    spec = tf.type_spec_from_value(nothing)

    def advance(_: Any) -> tuple[Any, Any]:
        optional = iterator.get_next_as_optional()
        return optional.has_value(), _packed(optional)

    def unpack(packed: Any) -> Any:
        return tf.nest.pack_sequence_as(spec, [tf.stop_gradient(packed)], expand_composites=True).get_value()

    return Stream(_packed(nothing), advance, unpack)


def _packed(optional: Any) -> Any:
    (variant,) = tf.nest.flatten(optional, expand_composites=True)
    return variant
