import numpy as np
import pytest
from list_indices import PROGRAMS
from torch_oracle import assert_same, export, torch

AS_TUPLES = {"nested", "traced_nested"}  # Eager PyTorch reads the outer list as a tuple, and so must the graph.


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("name", PROGRAMS)
def test_list_in_an_index(name):
    program, matrix = PROGRAMS[name], torch.arange(9.0).reshape(3, 3)
    graph = export(lambda m, i: program(torch, m, i), matrix, 0).module()
    for i in 0, 1:
        wanted = program(torch, matrix.clone(), i) if name in AS_TUPLES else program(np, matrix.numpy().copy(), i)
        assert_same(graph(matrix.clone(), torch.tensor(i)), torch.as_tensor(wanted))


def test_traced_integer_and_list_with_axes_between():
    def f(x, i):
        return x[i, None, :, [1, 0]], x[[1, 0], ..., i]

    x = torch.arange(24.0).reshape(2, 3, 4)
    assert_same(export(f, x, 0).module()(x, torch.tensor(1)), f(x, 1))
