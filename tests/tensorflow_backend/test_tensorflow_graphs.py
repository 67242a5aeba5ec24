"""Branches, loops, shapes, gradients and XLA."""

import math

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_oracle import agrees, assert_same, gradient, graph_of, operations, tensors

import autograph_lite as ag


def collatz(n):
    steps = 0
    while n != 1 and steps < 100:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


steps_to_one = ag.convert(collatz)


def recurrence(weights, frames):
    hidden, outputs = tf.zeros_like(frames[0]), []
    for frame in frames:
        hidden = tf.tanh(weights * hidden + frame)
        if hidden[0] > 0.5:
            hidden = hidden * hidden
        outputs.append(hidden)
    return tf.reduce_sum(tf.stack(outputs))


def grow(x):
    while x < 20:
        ag.set_loop_options(maximum_iterations=8)
        x = x * x
    return x


FRAMES = np.sin(np.arange(40, dtype=np.float32)).reshape(20, 2)


@pytest.mark.parametrize("options", [{}, {"autograph": True}, {"jit_compile": True}])
def test_one_loop_and_one_select(options):
    kinds = operations(agrees(collatz, (6,), (27,), (1,), **options))
    assert (kinds.count("StatelessWhile"), kinds.count("StatelessIf")) == (1, 0)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_gradient_inside_the_graph(jit_compile):
    agrees(gradient(recurrence), ([0.5, 0.9], FRAMES), ([-0.5, 0.1], -FRAMES), jit_compile=jit_compile)
    agrees(gradient(grow), (1.5,), (30.0,), jit_compile=jit_compile, checks=False)


def test_gradient_from_outside_the_graph():
    arguments = tensors(([0.5, 0.9], FRAMES))
    assert_same(gradient(tf.function(ag.convert(recurrence)))(*arguments), gradient(recurrence)(*arguments))


def test_gradient_by_the_rows_and_second_gradient():
    agrees(gradient(lambda frames: recurrence(0.5, frames)), (FRAMES,))
    agrees(gradient(gradient(grow)), (1.5,), (3.0,))


def test_custom_gradient_in_a_branch_in_a_loop():
    @tf.custom_gradient
    def odd(x):
        return x * 2.0, lambda upstream: upstream * x

    def f(x, n):
        for _ in range(n):
            x = odd(x) + 1
            if x > 4:
                x = odd(x - 1)
        return x

    agrees(gradient(f), (1.25, 2), (1.25, 0))


def test_unknown_dimensions():
    def f(rows):
        total = 0
        for i, row in enumerate(rows):
            if row[0] > 0:
                total += row * i
        for row in reversed(rows):
            total = total * 0.5 + row
        return total / len(rows)

    agrees(f, (FRAMES,), (FRAMES[:3, :1],), specs=[tf.TensorSpec([None, None])])


def test_unknown_rank():
    def f(x):
        while tf.reduce_max(x) > 1:
            x = x / 2
        return x if x < 0.75 else -x

    agrees(f, (5.0,), ([[7.0]],), specs=[tf.TensorSpec(None)])


def doubling(v, n):
    for _ in range(n):
        v = tf.concat([v, v + 1], 0)
    return v if v[0] > 0 else v[:1]


def test_a_size_may_change():
    agrees(doubling, ([1.0, 2.0], 2), ([-1.0, 2.0], 1), ([1.0, 2.0], 0))


def test_a_size_may_not_change_under_xla():
    def f(v, n):
        for _ in range(n):
            v = v[:1]
        return v

    with pytest.raises(ag.StagingError, match=r"`v` is float32\[\d+\] or float32\[\d+\]"):
        graph_of(f, ([1.0, 2.0], 2), jit_compile=True)

    def doubled(v, n):
        for _ in range(n):
            v = tf.concat([v, v], 0)
        return v

    with pytest.raises(ag.StagingError, match=r"`v` is float32\[\d+\] before an iteration"):
        graph_of(doubled, ([1.0, 2.0], 2), jit_compile=True)


def test_traced_slices_and_masks():
    def f(v, n):
        return [v[:n], v[n : n + 3], v[v > 1]] + [tf.reduce_sum(v[i:n]) for i in [0 if n > 1 else 1]]

    agrees(f, ([1.0, 2.0, 3.0, 0.5], 2), ([1.0, 2.0, 3.0, 4.0], 1))


def test_writes_mean_what_they_do_in_numpy():
    def f(m, i):
        row = m[i]
        for k in range(i + 1):
            m[k, -1] += k
        row[0] = 9
        m[:i, 1] = -1.0
        m[-1] = [row[2], 0, 1]
        m[m > 8] *= 2
        m[m < 0] = 0
        return m, row

    graph = graph_of(f, (np.zeros((3, 3), np.float32), 0))
    for i in range(3):
        start = np.arange(9, dtype=np.float32).reshape(3, 3)
        assert_same(graph(*tensors((start, i))), f(start.copy(), i))
        assert_same(ag.convert(f)(*tensors((start, i))), f(start.copy(), i))


def test_nested_unpacking():
    def f(m):
        first, (a, *rest), (b, c) = 1.0, m[0], m[1]
        return first + a + rest[0] + b * c, [p * q for p, q in m], list(map(abs, m[0]))

    agrees(f, ([[1.0, -2.0], [3.0, 4.0]],))


def test_tensor_array():
    def f(x, n):
        powers = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in range(n):
            if i != 2:
                powers = powers.write(powers.size(), x**i)
        return powers.stack()

    agrees(f, ([2.0, 3.0], 4), ([2.0, 3.0], 1))
    agrees(gradient(lambda x, n: tf.reduce_sum(f(x, n))), ([2.0, 3.0], 4))


def test_strings_and_composite_tensors():
    def f(word, n):
        ragged = tf.RaggedTensor.from_row_lengths([1.0, 2.0, 3.0], [2, 1])
        sparse = tf.sparse.from_dense([0.0, 2.0])
        for i in range(n):
            if i % 2:
                word, ragged, sparse = word + "!", ragged * 2, sparse * 3.0
        return word, ragged.to_tensor(), tf.sparse.to_dense(sparse)

    agrees(f, ("hi", 4), ("ho", 0))


def test_functions_handed_to_tensorflow_are_converted():
    def f(v):
        return tf.map_fn(collatz, v), tf.cond(v[0] > 1, lambda: 1 if v[1] > 1 else 2, lambda: 3)

    agrees(f, ([6, 7],), ([1, 3],))


def test_a_value_that_python_needs_is_explained():
    def f(x):
        return x.numpy() if x > 0 else x

    with pytest.raises(ag.StagingError, match=rf"graphs.py:{f.__code__.co_firstlineno + 1}: This needs the value"):
        graph_of(f, (1.0,))


def test_two_frameworks_in_one_construct():
    jax = pytest.importorskip("jax")

    @ag.convert
    def f(x, y):
        return x if y > 0 else x + 1

    with pytest.raises(ag.StagingError, match="both jax and tensorflow"):
        tf.function(lambda x: jax.jit(lambda y: f(x, y))(1.0), autograph=False)(tf.constant(1.0))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_tf_range_whose_size_changes(jit_compile):
    def f(n):
        total = 0
        for i in tf.range(n):
            for j in tf.range(i * 2, 0, -3):
                total += i * j
        return total

    agrees(f, (5,), (0,), jit_compile=jit_compile)


def test_rows_of_a_ragged_tensor():
    def f(values, lengths):
        best = 0.0
        for row in tf.RaggedTensor.from_row_lengths(values, lengths):
            best = max(best, tf.reduce_sum(row * row))
        return best

    inputs = ([1.0, 2.0, 3.0], [1, 2]), ([4.0, 2.0, 3.0], [1, 2])
    agrees(f, *inputs)
    agrees(gradient(f), *inputs)


def test_a_variable_that_stays_bound_needs_no_check_under_xla():
    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in range(n):
                if y < 9:
                    y = y * 2
        return y

    agrees(f, (1.5, 3), (1.5, 0), jit_compile=True)


def test_a_write_through_a_view_of_unknown_size():
    def f(x):
        column = tf.reshape(x, [-1, 1])
        column[0] = 5
        return x

    assert graph_of(f, (), [tf.TensorSpec([None])])(tf.constant([1.0, 2.0])).numpy().tolist() == [5, 2]


def test_builtins_that_iterate():
    def f(v):
        items = []
        items.extend(v)
        return items, math.prod(v), [a * b for a, b in zip(reversed(v), v)], [*v]

    agrees(f, ([3.0, 1.0, 2.0],))


def test_under_vectorized_map():
    agrees(lambda v: tf.vectorized_map(lambda n: tf.convert_to_tensor(steps_to_one(n)), v), ([6, 7, 27],))


def test_in_a_dataset_function():
    assert list(tf.data.Dataset.range(6, 8).map(steps_to_one).as_numpy_iterator()) == [8, 16]


def test_only_what_cannot_fail_is_computed_ahead_of_a_short_circuit():
    def guarded(v, i):
        return v * 2 if i < 2 and v[i] > 0 else v

    def unknown(v, i):
        return v * 2 if i < 2 and tf.linalg.det(tf.eye(2) * v[i]) > 2 else v

    for function, branches in (guarded, 0), (unknown, 1):
        graph = agrees(function, ([1.0, 2.0], 1), ([1.0, -2.0], 0), ([1.0, 2.0], 5))
        assert operations(graph).count("StatelessIf") == branches
