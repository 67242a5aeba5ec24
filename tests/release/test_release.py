"""What a release promises: its public signatures, and that what users stored with it still runs.

The files in each format's folder were written by the first release of that format. They are never regenerated.
"""

import importlib.util
import pickle
import re
import sys
from pathlib import Path
from typing import NamedTuple

import public_surface
import pytest

from autograph_lite import ConversionError
from autograph_lite.conversion.emitting import FORMAT_VERSION
from autograph_lite.runtime import load

HERE = Path(__file__).parent
STORED = HERE / "format_1"
FORMATS = [1, 2]
ARGUMENTS = [(3, [1.0, -2.0, 4.0, 0.5]), (0, [0.0, 5.0, -1.0, 2.0]), (6, [9.0, 8.0, -7.0, 6.0])]


class Identity:
    """callable.pickle names this class."""

    def __call__(self, value):
        return value


class Gain(NamedTuple):
    """pytree.pickle names this one."""

    weight: float

    def __call__(self, value):
        return self.weight * value if value > 0 else value


def imported(path):
    spec = importlib.util.spec_from_file_location(f"stored_{path.stem}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def emitted(version):
    return imported(HERE / f"format_{version}" / "emitted.py").everything


def pickled(version):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("a function that is pickled by value holds the bytecode of one version of Python")
    pytest.importorskip("cloudpickle")
    return pickle.loads((HERE / f"format_{version}" / "function.pickle").read_bytes())


def test_a_pickled_callable_object_is_converted_again(is_converted):
    stored = pickle.loads((STORED / "callable.pickle").read_bytes())
    assert stored(1) == 1 and is_converted(stored.__call__.__func__)


def test_a_pickled_pytree_is_one_again():
    jax = pytest.importorskip("jax")
    stored = pickle.loads((STORED / "pytree.pickle").read_bytes())
    assert jax.jit(lambda model, value: model(value))(stored, 3.0) == 6


def test_public_signatures_are_as_released():
    assert list(public_surface.surface()) == (HERE / "public_surface.txt").read_text().splitlines()


@pytest.mark.parametrize("version", FORMATS)
def test_runtime_has_every_name_of_the_format(version):
    folder = HERE / f"format_{version}"
    names = (folder / "runtime_names.txt").read_text().split()
    assert [name for name in names if not hasattr(load(version), name)] == []
    assert set(re.findall(r"\b_ag__\.(\w+)", (folder / "emitted.py").read_text())) <= set(names)


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("stored", [emitted, pickled])
def test_stored_code_runs_on_plain_values(stored, version):
    np = pytest.importorskip("numpy")
    original = imported(HERE / f"format_{version}" / "original.py").everything
    for n, values in ARGUMENTS:
        assert stored(version)(np, n, np.array(values)) == original(np, n, np.array(values))


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("stored", [emitted, pickled])
def test_stored_code_stages(stored, version):
    np, jax = pytest.importorskip("numpy"), pytest.importorskip("jax")
    original, function = imported(HERE / f"format_{version}" / "original.py").everything, stored(version)
    graph = jax.jit(lambda n, values: function(jax.numpy, n, values))
    for n, values in ARGUMENTS:
        np.testing.assert_allclose(graph(n, np.array(values)), original(np, n, np.array(values)), rtol=1e-5)


def test_every_format_so_far_is_stored():
    assert FORMATS == list(range(1, FORMAT_VERSION + 1))
    with pytest.raises(ConversionError, match="Upgrade autograph_lite"):
        load(FORMAT_VERSION + 1)


def test_a_pickled_module_is_still_converted():
    torch = pytest.importorskip("torch")
    model, x = pickle.loads((HERE / "format_2" / "module.pickle").read_bytes()), torch.tensor([1.0, -2.0])
    assert torch.export.export(model, (x,)).module()(x).tolist() == [1, 0]
    assert model.forward.__self__ is model and "forward" in vars(model)
