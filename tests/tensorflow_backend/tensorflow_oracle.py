"""The oracle for these tests is the unconverted function, run op by op."""

import numpy as np
import tensorflow as tf

import autograph_lite as ag


def tensors(arguments):
    return [tf.convert_to_tensor(argument) for argument in arguments]


def graph_of(function, example, specs=None, *, checks=True, **options):
    """The function, converted and traced once."""
    specs = specs or [tf.TensorSpec.from_tensor(tensor) for tensor in tensors(example)]
    staged = tf.function(ag.convert(function, checks=checks), **{"autograph": False, **options})
    return staged.get_concrete_function(*specs)


def assert_same(got, want):
    for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        if tf.is_tensor(b):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if np.asarray(b).dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=1e-12 if a.dtype == tf.float64 else 2e-5, atol=0)
        else:
            np.testing.assert_array_equal(a, b)


def agrees(function, *inputs, specs=None, **options):
    """One graph gives the original's result on each of the inputs. Returns the graph."""
    graph = graph_of(function, inputs[0], specs, **options)
    for arguments in inputs:
        assert_same(graph(*tensors(arguments)), function(*tensors(arguments)))
    return graph


def gradient(function):
    def slope(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return tf.convert_to_tensor(tape.gradient(y, x, unconnected_gradients="zero"))

    return slope


def operations(graph):
    """The type of each operation, in the graph and in its branches and loops."""
    definition = graph.graph.as_graph_def()
    return [
        node.op for nodes in (definition.node, *(f.node_def for f in definition.library.function)) for node in nodes
    ]
