import re
from pathlib import Path

import pytest

pytest.importorskip("jax")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_hue_shift(run_python, tmp_path):
    image = pytest.importorskip("PIL.Image")
    output = run_python(EXAMPLES / "hue_shift.py", "picture.png").stdout
    assert "TracerBoolConversionError" in output and "ag__.if_stmt" in output and "pixels agree" in output
    with image.open(tmp_path / "picture.png") as picture:
        assert picture.size == (2000, 1000)
        assert picture.getpixel((300, 350)) != picture.getpixel((1300, 350))


def test_cart_pole(run_python, tmp_path):
    pytest.importorskip("gymnasium")
    output = run_python(EXAMPLES / "cart_pole.py", "picture.png").stdout
    assert "scores 500 in the graph, and 500 in plain Python" in output and (tmp_path / "picture.png").exists()


def test_training_stops_early_with_a_good_model(run_python):
    for module in "equinox", "optax", "sklearn":
        pytest.importorskip(module)
    output = run_python(EXAMPLES / "train_digits.py").stdout
    epochs, accuracy = re.search(r"Stopped after (\d+) of 200 epochs. Test accuracy: (\S+)", output).groups()
    assert int(epochs) < 200 and float(accuracy) > 0.93


@pytest.mark.long
def test_pallas_kernel(run_python):
    output = run_python(EXAMPLES / "pallas_kernel.py").stdout
    assert float(re.search(r"(\S+)% of the points agree", output)[1]) > 99.5  # XLA may fuse a product into a sum.
    assert "lowers for tpu" in output and "lowers for cuda" in output
