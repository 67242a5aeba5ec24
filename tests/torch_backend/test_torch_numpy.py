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
