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
