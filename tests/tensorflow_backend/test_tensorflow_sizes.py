"""A size that is unknown while tracing is the number that it would be op by op."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_oracle import agrees, graph_of, operations

import autograph_lite as ag

BATCHES = [(np.arange(2.0 * rows, dtype=np.float32).reshape(rows, 2),) for rows in (3, 0, 1)]
ANY_BATCH = [tf.TensorSpec([None, 2])]


def conditions_on_a_size(x):
    rows, columns = x.shape
    kept = x[x[:, 0] > 1]
    empty = 1 if kept.shape[0] == 0 else 2 if not kept.shape[0] - 1 else 3
    return empty, rows > columns, bool(rows), x.get_shape()[0] != 1, x.shape.as_list()[0] == 0, isinstance(rows, int)


def test_a_length_is_a_python_integer():
    agrees(lambda x: (isinstance(len(x), int), type(len(x)) is int), *BATCHES, specs=ANY_BATCH)


def comparisons_of_shapes(x):
    same = x.shape == x[:1].shape, x.shape == (3, 2), [1, 2] != x.shape, x.shape[:1] == (0,), tuple(x.shape) == (1, 2)
    return same, 0 in x.shape, tf.ones([3, 2]).shape == (x.shape[0], 2)


def counts(x):
    total = 0.0
    for row in range(x.shape[0]):
        total += x[row, 1] / x.shape[0]
    return total, math.prod(x.shape), x.shape.num_elements(), sum(size for size in x.shape), min(x.shape), len(x.shape)


def new_shapes(x):
    lead = tf.ones((*x.shape[:-1], 1))
    return (
        tf.zeros(x.shape),
        lead,
        tf.reshape(x, [x.shape[0] * 2]),
        tf.ones(x.shape[:1] + (3,)),
        tf.ones((1,) + x.shape),
    )


def shape_from_either_arm(x):
    shape = x[1:].shape if tf.reduce_sum(x) > 2 else x[:2].shape
    return shape[0], tf.ones(shape)


def idioms_for_unknown_sizes(x):
    rows = x.shape[0]
    if rows is None:
        rows = tf.shape(x)[0]
    table = tf.range(tf.shape(x)[0]) if x.shape[0] is None else tf.constant(np.arange(x.shape[0], dtype=np.int32))
    sizes = [-1 if size is None else size for size in x.shape.as_list()]
    return tf.ones([rows]), table, tf.ones([x.shape[0] or tf.shape(x)[0]]), tf.reshape(x, sizes)


def declarations(x):
    y = tf.ensure_shape(x * 2, (x.shape[0], 2))
    y.set_shape(x.shape)
    y.set_shape([x.shape[0], 2])
    assert tf.TensorSpec(tuple(x.shape)).is_compatible_with(y) and x.shape.is_compatible_with(y.shape)
    return tf.TensorArray(tf.float32, 1, element_shape=[x.shape[0], 2]).write(0, y).stack()


def first(x, limit=None):
    if limit is None:
        limit = 2
    return x[:limit]


def size_as_an_optional_argument(x):
    return first(x, x.shape[0])


def shape_by_name(x):
    return getattr(x, "shape")[0] == 0, getattr(x, "shape", ())[0] > 1, getattr([x], "shape", 7)


def ragged_and_sparse(x):
    ragged, sparse = tf.RaggedTensor.from_row_lengths(x, [tf.shape(x)[0]])[: len(x)], tf.sparse.from_dense(x)
    rows = tf.RaggedTensor.from_uniform_row_length(x, 1)
    sizes = ragged.shape[0] == 0, ragged.shape[1] is None, ragged.get_shape()[2], rows.shape == (3, 1, 2)
    return sizes, sparse.shape[0] == 0, sparse.get_shape() == (1, 2), sum(1 for _ in range(sparse.shape[0]))


def control_flow_on_a_size(x):
    while x.shape[0] > 2:
        x = x[1:]
    match tuple(x.shape):
        case (0, _):
            return -1.0
        case (rows, 2):
            return sum(x[row, 0] * row for row in reversed(range(rows)))


@pytest.mark.parametrize(
    "function",
    [
        conditions_on_a_size,
        comparisons_of_shapes,
        counts,
        new_shapes,
        shape_from_either_arm,
        idioms_for_unknown_sizes,
        declarations,
        size_as_an_optional_argument,
        shape_by_name,
        ragged_and_sparse,
        control_flow_on_a_size,
    ],
)
def test_unknown_batch(function):
    agrees(function, *BATCHES, specs=ANY_BATCH)


def test_other_code_still_sees_none():
    @ag.do_not_convert
    def declared(shape):
        return shape.as_list(), shape[0], list(shape)

    def look(x):
        seen.extend([declared(x.shape), None in x.shape, x.shape == (None, 2), x.shape.is_fully_defined()])
        kept.append(x.shape)

    seen, kept = [], []
    graph_of(look, None, ANY_BATCH)
    assert seen == [([None, 2], None, [None, 2]), True, True, False]
    assert ag.convert(lambda: kept[0][0])() is None  # Its graph has been closed.


def test_rows_of_an_unknown_batch_are_stacked():
    def doubled(x):
        rows = []
        for row in range(x.shape[0]):
            rows.append(x[row] * 2)
        return tf.stack(rows)

    agrees(doubled, *BATCHES[::2], specs=ANY_BATCH)


def test_unknown_rank():
    def last_size(x):
        return x.shape[-1] if x.shape.rank == 2 else -x.ndim, tf.zeros(x.shape)

    agrees(last_size, (np.ones((1, 3), np.float32),), (np.ones(4, np.float32),), specs=[tf.TensorSpec(None)])
    with pytest.raises(ag.StagingError, match=r"sizes.py:\d+: This needs all the sizes"):
        graph_of(lambda x: x.shape == (2,), None, [tf.TensorSpec(None)])


def test_known_rank_and_size_are_plain():
    def with_batch(x):
        return x[None] if tf.rank(x) == 1 else x, x[5] if tf.size(x) > 5 else x[0]

    assert not {"If", "StatelessIf"} & set(operations(agrees(with_batch, ([1.0, 2.0],))))


def test_a_size_guards_a_reduction_of_an_empty_tensor():
    def mark_peaks(rows):
        if tf.size(rows) == 0:
            return rows
        return rows + tf.one_hot(tf.argmax(rows, 1), tf.shape(rows)[1])

    agrees(mark_peaks, (tf.zeros([2, 0]),))
    agrees(mark_peaks, (tf.zeros([2, 0]),), ([[1.0, 3.0], [2.0, 0.0]],), specs=[tf.TensorSpec([2, None])])


def test_a_tensor_grows_from_empty_over_a_dataset():
    def extremes(n):
        history = tf.zeros([2, 0])
        for batch in tf.data.Dataset.from_tensor_slices(tf.range(n)).batch(4):
            history = tf.concat([history, [[tf.reduce_min(batch)], [tf.reduce_max(batch)]]], 1)
        return history

    agrees(extremes, (12.0,), (5.0,))


def test_a_range_of_tensors_indexes_a_list_of_models():
    members = [keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]) for _ in range(3)]

    def ensemble(x):
        total = 0.0
        for member in tf.range(3):
            total += members[member](x)
        return total

    agrees(ensemble, *BATCHES[::2], specs=ANY_BATCH)


def test_numpy_is_given_the_sizes_of_a_shape():
    agrees(lambda x: (np.all(np.equal(x.shape, (3, 2))), np.prod(x.shape)), *BATCHES, specs=ANY_BATCH)
