"""NumPy's functions on traced tensors, with NumPy as the oracle."""

import numpy as np
import pytest
from numpy_entries import ENTRIES, compare, leaves
from torch_oracle import Function, torch

import autograph_lite as ag
from autograph_lite.frameworks.torch import numpy_layer


def exported(function, **options):
    def run(*arrays):
        model = Function(ag.convert(function, **{"numpy": True, **options}))
        graph = torch.export.export(model, tuple(map(torch.tensor, arrays))).module()
        return [np.asarray(leaf) for leaf in leaves(graph(*map(torch.tensor, arrays)))]

    return run


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", [each for each in ENTRIES if numpy_layer.counterpart(*each[:2])], ids=str)
def test_an_entry_gives_what_numpy_gives(import_text, entry):
    compare(import_text, entry, exported, (np.float64, np.int32))


def test_numpys_attributes_and_updates():
    def program(x):
        total = np.zeros(3)
        row = x[0]
        total += x.std(axis=0) * x.size
        x *= np.arange(3.0)
        return total, row, x.astype(np.float32).T, x.dtype == np.float64

    x = np.arange(6.0).reshape(2, 3) ** 2
    for got, want in zip(exported(program)(x), program(x.copy()), strict=True):
        np.testing.assert_allclose(got, want)


def test_numpys_functions_need_no_option():
    def program(x):
        return np.linalg.norm(np.append(np.sqrt(x), x)), np.allclose(x, x + 1e-9), np.isclose(x, 1)

    x = np.arange(3.0)
    for got, want in zip(exported(program, numpy=False)(x), program(x), strict=True):
        np.testing.assert_allclose(got, want)


def test_a_view_that_runs_backwards_is_refused():
    with pytest.raises(ag.StagingError, match="negative step"):
        exported(lambda x: x[::-1])(np.ones(3))
