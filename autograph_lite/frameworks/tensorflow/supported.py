"""The backend for the TensorFlow that is installed.

A program may import a version that we cannot stage into, as for its input pipeline. Only tracing with it is an error.
"""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow as tf

from autograph_lite.errors import AutoGraphError
from autograph_lite.frameworks.backend import Backend


class _Unsupported(Backend):
    framework = "tensorflow"

    def is_traced(self, value: Any) -> bool:
        return False

    def tracing(self) -> bool:
        if tf.inside_function():
            _import("private")  # It raises, and says what is missing.
        return False


def _import(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


try:
    _import("private")
except AutoGraphError:
    TensorFlowBackend: type[Backend] = _Unsupported
else:
    TensorFlowBackend = _import("backend").TensorFlowBackend
