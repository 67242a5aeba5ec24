import functools
import types

import numpy as np
import pytest
import tensorflow as tf
import unneeded_values
from tensorflow_oracle import assert_same, gradient, operations

import autograph_lite as ag

NAMESPACE = types.SimpleNamespace(sum=tf.reduce_sum, sqrt=tf.sqrt, log=tf.math.log, linspace=tf.linspace)
UNNEEDED = unneeded_values.PROGRAMS | {
    # TensorFlow has `@` for matrices only.
    "clip_by_unit_vector": unneeded_values.clipping(lambda xp, x: xp.sum((x / tf.norm(x))[None] @ x[:, None]))
}


def in_a_graph(function):
    return tf.function(function, autograph=False)


def slopes(function):
    """With the tape inside the graph, and around it."""
    return in_a_graph(gradient(ag.convert(function))), gradient(in_a_graph(ag.convert(function)))


@pytest.mark.parametrize("name", UNNEEDED)
def test_value_that_the_path_does_not_need_adds_no_nan(name):
    function = functools.partial(UNNEEDED[name], NAMESPACE)
    for slope in slopes(function):
        for x in map(tf.constant, unneeded_values.POINTS):
            np.testing.assert_allclose(slope(x), gradient(function)(x), rtol=1e-4, equal_nan=False)


def test_missing_data_adds_no_nan():
    def loss(weight, readings):
        total = 0.0
        for reading in readings:
            error = tf.tanh(weight * reading) - 1
            if not tf.math.is_nan(reading):
                total += error**2
        return total

    arguments = tf.constant(0.5), tf.constant([1.0, np.nan] * 10)
    for slope in slopes(loss):
        np.testing.assert_allclose(slope(*arguments), gradient(loss)(*arguments), rtol=1e-4, equal_nan=False)


def test_needed_slope_stays_infinite():
    def f(x):
        spread = tf.math.log(x)
        return spread if x < 1 else x

    assert all(slope(tf.constant(0.0)) == np.inf for slope in slopes(f))


def test_second_derivative_where_the_first_is_zero():
    def f(x):
        y = tf.math.log(x) / x
        return y * y if x < 2 else x

    x = tf.constant(1.0)
    for second in in_a_graph(gradient(gradient(ag.convert(f)))), gradient(in_a_graph(gradient(ag.convert(f)))):
        assert_same(second(x), gradient(gradient(f))(x))


def test_operation_that_the_tape_did_not_see_gets_no_gradient():
    def choose(x, y):
        return x * y if x > 0 else x

    def slope(x, choose=choose):
        y = tf.math.log(x)
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            z = choose(x, y)
        return tape.gradient(z, x)

    x = tf.constant(2.0)
    assert_same(in_a_graph(ag.convert(slope))(x), slope(x))
    assert_same(in_a_graph(functools.partial(slope, choose=ag.convert(choose)))(x), slope(x))


def test_graph_without_a_gradient_has_no_guard():
    graph = in_a_graph(ag.convert(functools.partial(UNNEEDED["clip_by_log"], NAMESPACE)))
    assert "IsNan" not in operations(graph.get_concrete_function(tf.ones(2)))
