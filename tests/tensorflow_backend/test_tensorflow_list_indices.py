import numpy as np
import pytest
import tensorflow as tf
from list_indices import PROGRAMS
from tensorflow_oracle import graph_of

import autograph_lite as ag

MATRIX = np.arange(9.0).reshape(3, 3)
AMBIGUOUS = {"rows", "traced", "swap", "update", "read_is_a_copy"}  # To TensorFlow, `m[[1, 0]]` is `m[1, 0]`.


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - AMBIGUOUS))
def test_list_in_an_index_has_numpys_meaning(name):
    program = PROGRAMS[name]
    graph = graph_of(lambda m, i: program(tf, m, i), (MATRIX, 0))
    for i in 0, 1:
        wanted = program(np, MATRIX.copy(), i)
        np.testing.assert_array_equal(graph(tf.constant(MATRIX), tf.constant(i)), wanted, strict=True)


@pytest.mark.parametrize("name", sorted(AMBIGUOUS))
def test_list_that_tensorflow_reads_otherwise_is_refused(name):
    with pytest.raises(ag.StagingError, match=r"list_indices.py:\d+: TensorFlow reads this list"):
        graph_of(lambda m, i: PROGRAMS[name](tf, m, i), (MATRIX, 0))


def test_both_remedies_and_eager_tensorflows_own_meaning():
    element, rows = graph_of(lambda m: (m[1, 0], m[[1, 0], ...]), (MATRIX,))(tf.constant(MATRIX))
    np.testing.assert_array_equal(rows, MATRIX[[1, 0]])
    assert element == ag.convert(lambda m: m[[1, 0]])(tf.constant(MATRIX)) == 3
