import jax
import jax.numpy as jnp
import numpy as np
import pytest
from list_indices import PROGRAMS
from staging_oracle import assert_close, staged


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_list_in_an_index_has_numpys_meaning(program):
    matrix, graph = np.arange(9.0).reshape(3, 3), jax.jit(staged(program))
    for i in 0, 1:
        wanted = program(np, matrix.copy(), i)
        assert_close(graph(matrix, i), wanted)
        assert_close(staged(program)(jnp.asarray(matrix), i), wanted)
