"""Stage plain Python control flow into JAX, PyTorch and TensorFlow graphs."""

import builtins
import importlib
import math
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from autograph_lite.public import *  # noqa: F403
    from autograph_lite.public import __all__ as __all__
else:
    # `torch.export` replaces these while it runs, which may be when the package loads and looks them up.
    _ORIGINALS = [(builtins, "max", max), (builtins, "min", min), (math, "pow", math.pow)]

    def _load() -> object:
        current = [(module, name, getattr(module, name)) for module, name, _ in _ORIGINALS]
        try:
            for each in _ORIGINALS:
                setattr(*each)
            return importlib.import_module("autograph_lite.public")
        finally:
            for each in current:
                setattr(*each)

    def __getattr__(name: str) -> object:
        # A program that imports the package and converts nothing does not pay for loading it.
        if name == "__all__" or not name.startswith("_"):
            public = _load()
            globals().update({each: getattr(public, each) for each in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'autograph_lite' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
