"""Preparing Dynamo as soon as it is imported. It reads converted code before any of that code has run."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import math
import sys
from typing import Any

_DYNAMO = "torch._dynamo"
POW = math.pow  # Export replaces it, and may have done so before the rest of the backend is imported.


def _prepare() -> None:
    importlib.import_module("autograph_lite.frameworks.torch.dynamo")


class _Finder:
    """An import hook that delegates to the other finders, and acts once Dynamo's module has run."""

    _is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _DYNAMO or self._is_searching:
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
                if module.__name__ == _DYNAMO:
                    _prepare()

            spec.loader.exec_module = execute_and_prepare
        return spec


@functools.cache
def await_dynamo() -> None:
    if _DYNAMO in sys.modules:
        _prepare()
    else:
        sys.meta_path.insert(0, _Finder())
