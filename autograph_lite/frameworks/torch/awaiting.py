"""Preparing Dynamo and the ONNX exporter as soon as each is imported. Neither runs any of our code first."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from autograph_lite.frameworks.torch import onnx_versions

POW = math.pow  # Export replaces it, and may have done so before the rest of the backend is imported.


class _Finder:
    """An import hook that delegates to the other finders, and acts once one module has run."""

    def __init__(self, name: str, prepare: Callable[[ModuleType], object]) -> None:
        self._name, self._prepare, self._is_searching = name, prepare, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_prepare(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._prepare(module)

            spec.loader.exec_module = execute_and_prepare
        return spec


def _once_imported(name: str, prepare: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        prepare(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, prepare))


def await_torch() -> None:
    """A process that has chosen another framework is left alone, until it converts something with PyTorch imported."""
    if "torch" in sys.modules or not ("jax" in sys.modules or "tensorflow" in sys.modules):
        _await()


@functools.cache
def _await() -> None:
    if "torch" in sys.modules or importlib.util.find_spec("torch"):
        _once_imported("torch._dynamo", lambda _: importlib.import_module("autograph_lite.frameworks.torch.dynamo"))
        _once_imported(onnx_versions.MODULE, onnx_versions.mend)
