"""Keras programs, each compared with itself op by op. `test_keras.py` runs them on JAX, in a process of their own."""

import jax
import keras
import numpy as np
import pytest
from keras import ops

import autograph_lite as ag

X = np.array([[1, 2], [-3, 1], [2, 2], [-1, -1]] * 2, "float32")
Y = X.sum(1, keepdims=True)


def agrees(run):
    """Turn a layer's class into a test that `run(model)` gives the same, and leaves the same variables, compiled."""

    def decorate(kind):
        def outcome(eager):
            keras.utils.set_random_seed(0)
            model = keras.Sequential([keras.Input((2,)), kind(), keras.layers.Dense(1)])
            model.compile(keras.optimizers.SGD(0.01), "mse", run_eagerly=eager)
            return [run(model), *model.variables]

        def test():
            for got, expected in zip(outcome(False), outcome(True), strict=True):
                np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-4, atol=1e-5)

        return test

    return decorate


def predict(model):
    return model.predict(X, batch_size=1, verbose=0)


def fit(model):
    return model.fit(X, Y, batch_size=2, shuffle=False, verbose=0).history["loss"]


@agrees(predict)
class test_noise_in_a_branch(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.seeds = keras.random.SeedGenerator(7)

    @ag.convert
    def call(self, x):
        if keras.random.uniform((), seed=self.seeds) < 0.5:
            x = x + keras.random.normal(x.shape, seed=self.seeds)
        return x


@agrees(fit)
class test_layers_are_built_and_trained_in_a_branch_and_a_loop(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)
        self.dense = keras.Sequential([keras.layers.Dense(2)])
        self.calls = self.add_weight((), "zeros", trainable=False)

    @ag.convert
    def call(self, x, training=False):
        for _ in range(ops.cast(x[1, 1] > 0, "int32") + 1):
            self.calls.assign_add(1)
            x = self.drop(x, training=training)
        if self.calls % 3 == 2:
            x = self.norm(self.dense(x), training=training)
        return x

    def build(self, shape):
        self.dense.build(shape)
        self.norm.build(shape)


@agrees(fit)
class test_each_arm_adds_a_loss(keras.layers.Layer):
    @ag.convert
    def call(self, x):
        if x[1, 1] > 0:
            self.add_loss(ops.sum(x) + 10)
        else:
            self.add_loss(ops.sum(x) + 20)
        return x


@agrees(fit)
class test_a_setting_and_a_cached_mask_in_a_long_loop(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.noise, self.cell = keras.layers.GaussianNoise(1.0), keras.layers.GRUCell(2, dropout=0.5)

    def build(self, shape):
        self.cell.build(shape)

    def compute_output_shape(self, shape):
        return shape

    @ag.convert
    def call(self, x, training=False):
        self.noise.stddev, states = 1.0, [x]
        for _ in range(20):
            self.noise.stddev *= 0.5
            x, states = self.cell(self.noise(x, training=training), states, training=training)
        self.cell.reset_dropout_mask()
        return x


def test_a_loss_of_one_path_only_is_refused():
    class Penalised(keras.layers.Layer):
        @ag.convert
        def call(self, x):
            if x[0, 0] > 0:
                self.add_loss(ops.sum(x))
            return x

    model = keras.Sequential([keras.Input((2,)), Penalised()])
    model.compile("sgd", "mse")
    with pytest.raises(ag.StagingError, match="Add the loss on every path"):
        fit(model)


def test_layers_that_are_first_called_in_an_arm_are_all_built():
    class Router(keras.Model):
        def __init__(self):
            super().__init__()
            self.easy, self.hard = keras.layers.Dense(1), keras.layers.Dense(1)

        @ag.convert
        def call(self, x):
            return self.easy(x) if ops.sum(x) > 0 else self.hard(x)

    model = Router()
    got = predict(model)
    assert len(model.weights) == 4
    np.testing.assert_allclose(got, np.concatenate([model(row[None]) for row in X]), rtol=1e-5)
    assert not any(isinstance(weight.value, jax.core.Tracer) for weight in model.weights)


def test_a_layer_that_converted_code_calls_is_converted():
    class Absolute(keras.layers.Layer):
        def call(self, x):
            return x if x[0, 0] > 0 else -x

        def compute_output_shape(self, shape):
            return shape

    model = keras.Sequential([keras.Input((2,)), Absolute()])
    assert jax.jit(ag.convert(lambda x: model(x)))(X[1:2]).tolist() == [[3, -1]]


def test_a_mask_goes_with_its_array():
    embed, dense = keras.layers.Embedding(5, 2, mask_zero=True), keras.layers.Dense(2)
    pool = keras.layers.GlobalAveragePooling1D()

    def kept(tokens, n):
        x = embed(tokens)
        if n > 1:
            x = dense(x)
        for _ in range(n):
            x = dense(x)
        return pool(x)

    def dropped_on_one_path(tokens, n):
        x = embed(tokens)
        if n > 1:
            x = x + 1
        return pool(x)

    tokens = np.array([[1, 2, 0, 0]])
    for n in 2, 0:
        expected = kept(tokens, n)
        np.testing.assert_allclose(jax.jit(ag.convert(kept))(tokens, n), expected, rtol=1e-4)
    with pytest.raises(ag.StagingError, match="The Keras mask of `x` depends on a traced value"):
        jax.jit(ag.convert(dropped_on_one_path))(tokens, 2)
