"""TensorFlow's own AutoGraph, Keras and SavedModel."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_oracle import agrees, assert_same, graph_of, tensors

import autograph_lite as ag

keras = pytest.importorskip("keras")

# AutoGraph takes the write into the alias for no change of state, so it would give 50 on both paths.
ALIASED = """
def pick(x):
    weights = [1.0]
    alias = weights
    if x > 0:
        alias.__setitem__(0, 50.0)
    return x * weights[0]
"""


def picks_by_path(function):
    graph = tf.function(function).get_concrete_function(tf.TensorSpec([]))
    return [float(graph(tf.constant(x))) for x in (1.0, -1.0)] == [50.0, -1.0]


def test_autograph_leaves_converted_code_alone(import_text):
    pick = import_text(ALIASED).pick
    converted = ag.convert(pick)
    assert picks_by_path(converted)
    assert picks_by_path(lambda x: converted(x))
    assert picks_by_path(ag.to_graph(pick))
    assert picks_by_path(import_text(ag.convert_source(ALIASED)).pick)
    assert not picks_by_path(pick)


def test_autograph_leaves_inner_functions_and_methods_alone(import_text):
    pick = import_text(ALIASED).pick

    @ag.convert
    def make():
        def inner(x):
            return pick(x)

        return inner

    class Model(tf.Module):
        @tf.function
        @ag.convert
        def run(self, x):
            return pick(x)

    assert picks_by_path(make())
    assert picks_by_path(Model().run)


class Halve(keras.layers.Layer):
    def build(self, shape):
        self.limit = self.add_weight(shape=(), initializer="ones")

    def call(self, x):
        while tf.reduce_max(tf.abs(x)) > self.limit:
            x = x / 2
        return x


class Router(keras.Model):
    def __init__(self):
        super().__init__()
        self.small = keras.layers.Dense(2)
        self.large = keras.Sequential([keras.layers.Dense(2), Halve()])
        self.halve, self.dropout = Halve(), keras.layers.Dropout(0.1)

    def call(self, x, training=False):
        if tf.reduce_mean(x) > 0:
            return self.halve(self.large(x))
        return self.dropout(self.small(x), training=training)


class ConvertedRouter(Router):
    call = ag.convert(Router.call)


BATCHES = [np.full((3, 4), value, np.float32) for value in (9.0, -1.0)]


def test_layers_are_built_in_branches_and_converted_as_they_are_called():
    model = ConvertedRouter()
    graph = tf.function(model).get_concrete_function(tf.TensorSpec([None, 4]))
    assert len(model.weights) == 6
    for x in tensors(BATCHES):
        assert_same(graph(x), Router.call(model, x))
    assert "call" not in vars(model.halve)


def test_a_layer_that_converted_code_calls():
    model = Router()
    agrees(lambda x: model(x), *[(x,) for x in BATCHES])
    assert_same(tf.function(ag.convert(model))(BATCHES[0]), model(BATCHES[0]))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit(jit_compile):
    @ag.convert
    class Gate(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.up, self.down = keras.layers.Dense(1, use_bias=False), keras.layers.Dense(1, use_bias=False)

        def call(self, x):
            return self.up(x) if tf.reduce_sum(x) > 0 else self.down(x)

    gate = Gate()
    model = keras.Sequential([keras.Input((1,)), gate])
    model.compile(keras.optimizers.SGD(0.25), "mse", jit_compile=jit_compile)
    x = np.array([[1.0], [-1.0]] * 20, np.float32)
    model.fit(x, np.abs(x), batch_size=1, verbose=0)
    np.testing.assert_allclose([gate.up.kernel[0, 0], gate.down.kernel[0, 0]], [1, -1], atol=1e-3)


def test_a_training_loop_over_a_dataset():
    data = tf.data.Dataset.from_tensor_slices(([[1.0], [2.0], [3.0]], [[2.0], [4.0], [6.0]])).batch(2).repeat(5)

    def trained(stage):
        model = keras.layers.Dense(1, kernel_initializer="zeros")
        optimizer, mean = keras.optimizers.Adam(0.2), keras.metrics.Mean()

        def train():
            steps = 0
            for x, y in data:
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((model(x) - y) ** 2)
                optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
                mean.update_state(loss)
                steps += 1
                if loss < 0.5:
                    break
            return steps, mean.result()

        return stage(train)(), model.get_weights()

    assert_same(trained(lambda train: tf.function(ag.convert(train))), trained(lambda train: train))


def test_a_layers_own_attributes_are_state():
    class Counting(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self._seen = 0

        def call(self, x):
            self._seen += 1
            return x

    def f(x):
        layer = Counting()
        for _ in range(2):
            if x > 0:
                layer(x)
        return layer._seen

    agrees(f, (1.0,), (-1.0,))


def test_a_loss_that_one_path_adds_is_refused():
    class Penalised(keras.layers.Layer):
        def call(self, x):
            if x > 0:
                self.add_loss(x)
            return x

    with pytest.raises(ag.StagingError, match="_losses"):
        graph_of(lambda x: Penalised()(x), (1.0,))


def test_saved_model_needs_no_autograph_lite(tmp_path, run_python):
    class Counter(tf.Module):
        def __init__(self):
            self.iterations = tf.Variable(0)

        @tf.function(input_signature=[tf.TensorSpec([None])])
        @ag.convert
        def __call__(self, values):
            total = 0
            for i, value in enumerate(values):
                assert value >= 0, f"item {i} is negative"
                self.iterations.assign_add(1)
                if value > 1:
                    total += value * value * i
            print("total", total)
            return total

    tf.saved_model.save(Counter(), str(tmp_path / "model"))
    script = """
import sys
sys.modules["autograph_lite"] = None
import tensorflow as tf

model, x = tf.saved_model.load("model"), tf.constant([2.0, 0.5, 3.0])
with tf.GradientTape() as tape:
    tape.watch(x)
    y = model(x)
assert (float(y), int(model.iterations), tape.gradient(y, x).numpy().tolist()) == (18, 3, [0, 0, 12])
try:
    model(tf.constant([1.0, -1.0]))
except tf.errors.InvalidArgumentError as error:
    print(error.message)
"""
    output = run_python("-c", script).stdout
    assert "total 18.0" in output
    assert "AssertionError: item 1 is negative" in output


def test_converted_before_tensorflow_is_imported(tmp_path, run_python):
    ending = "import autograph_lite as ag\npick = ag.convert(pick)\nimport tensorflow as tf\n"
    (tmp_path / "early.py").write_text(ALIASED + ending + "print(float(tf.function(pick)(tf.constant(-1.0))))")
    assert run_python("early.py").stdout == "-1.0\n"


def test_a_tensorflow_that_lacks_a_private_name(tmp_path, run_python):
    ending = """
import autograph_lite as ag, tensorflow as tf
from tensorflow.python.ops import cond_v2

del cond_v2._build_cond
print(ag.convert(pick)(2.0))
tf.function(ag.convert(pick))(tf.constant(2.0))
"""
    (tmp_path / "other_version.py").write_text(ALIASED + ending)
    result = run_python("other_version.py", check=False)
    assert result.stdout == "100.0\n"
    assert f"cannot stage into TensorFlow {tf.__version__}" in result.stderr
    assert "_build_cond" in result.stderr


class Tally:
    count = 0

    def add(self):
        self.count += 1


def test_autograph_leaves_a_converted_call_method_alone():
    class Counter(tf.Module):
        def __call__(self, x):
            tally = Tally()
            if x > 0:
                tally.add()
            return tally.count

    for model in ag.convert(Counter()), ag.to_graph(Counter)(), ag.convert(Counter)():
        for graph in tf.function(model), tf.function(lambda x: model(x)):
            assert [graph(tf.constant(x)) for x in (-1.0, 1.0)] == [0, 1]


def test_a_class_whose_method_is_under_tf_function_needs_convert_below_it():
    class Ready(tf.Module):
        @tf.function
        @ag.convert
        def step(self, x):
            return x

    class Hidden(tf.Module):
        @tf.function
        def step(self, x):
            return x

    assert ag.convert(Ready) is Ready
    with pytest.raises(ag.ConversionError, match="Swap the two"):
        ag.convert(Hidden)
