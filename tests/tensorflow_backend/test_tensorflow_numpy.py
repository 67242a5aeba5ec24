"""NumPy's functions on symbolic tensors, with NumPy as the oracle."""

import numpy as np
import pytest
import tensorflow as tf
from numpy_entries import ENTRIES, compare, leaves

import autograph_lite as ag
from autograph_lite.frameworks.tensorflow import numpy_layer


def graph(function, **options):
    staged = tf.function(ag.convert(function, **{"numpy": True, **options}), autograph=False)
    return lambda *arrays: [np.asarray(leaf) for leaf in leaves(staged(*map(tf.constant, arrays)))]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", [each for each in ENTRIES if numpy_layer.counterpart(*each[:2])], ids=str)
def test_an_entry_gives_what_numpy_gives(import_text, entry):
    compare(import_text, entry, graph, (np.float64, np.int32))


def test_numpys_functions_need_no_option():
    def program(x):
        return np.linalg.norm(np.sqrt(x)), np.allclose(x, x + 1e-9), np.isclose(x, 1)

    x = np.arange(3.0)
    for got, want in zip(graph(program, numpy=False)(x), program(x), strict=True):
        np.testing.assert_allclose(got, want)


def test_an_index_into_a_traced_size_is_checked():
    last_positive = graph(lambda x: x[x > 0][-1])
    assert last_positive(np.array([1.0, 2.0, -1.0])) == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"IndexError|out of bounds"):
        last_positive(-np.ones(3))
