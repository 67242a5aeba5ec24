import importlib.util
from pathlib import Path

import pytest


@pytest.mark.long
@pytest.mark.skipif(not importlib.util.find_spec("keras"), reason="needs Keras")
def test_keras_on_jax(run_python, monkeypatch):
    """A process has one Keras backend, and that of the other tests is TensorFlow."""
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    run_python("-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("keras_programs.py"))
