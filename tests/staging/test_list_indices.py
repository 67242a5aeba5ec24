import jax
import jax.numpy as jnp
import numpy as np
import pytest
from list_indices import PROGRAMS
from staging_oracle import agrees, assert_close, refused, staged


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_list_in_an_index_has_numpys_meaning(program):
    matrix, graph = np.arange(9.0).reshape(3, 3), jax.jit(staged(program))
    for i in 0, 1:
        wanted = program(np, matrix.copy(), i)
        assert_close(graph(matrix, i), wanted)
        assert_close(staged(program)(jnp.asarray(matrix), i), wanted)


@refused(0, "This index is an `int` on some paths and a float on others")
def test_index_that_the_graph_holds_as_a_float(xp, i):
    return xp.arange(3)[[1, 2, 0.5][i]]  # here


@agrees(0, 1)
def test_index_that_is_kept_beside_a_float(xp, i):
    index = [1, 2, 1 << 30, 0.5][i]
    return xp.arange(3)[index], [4, 5, 6][index], sum(range(index))
