"""What generated code calls. Emitted source imports `load` from here, so that name and its arguments are fixed."""

from autograph_lite.runtime.namespace import load

__all__ = ["load"]
