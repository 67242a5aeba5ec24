"""What replaces a built-in backend if the installed framework lacks something that it needs.

A program may import a version that we cannot stage into, as for its input pipeline. Only a traced value is an error.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import ArrayType, Backend

# What many versions have in common: the name to show, the classes of traced values, and whether it is tracing.
_KNOWN: dict[str, tuple[str, tuple[str, ...], Callable[[Any], bool]]] = {
    "jax": ("JAX", ("Tracer",), lambda jax: not jax._src.core.trace_state_clean()),
    "torch": ("PyTorch", ("FakeTensor", "FunctionalTensor"), lambda torch: torch.compiler.is_exporting()),
    "tensorflow": ("TensorFlow", ("SymbolicTensor",), lambda tf: tf.inside_function()),
}


def backend_for(module: ModuleType, problem: Exception) -> type[Backend]:
    title, tracers, is_tracing = _KNOWN[module.__name__]

    class Unsupported(Backend):
        framework = module.__name__

        def tracing(self) -> bool:
            try:
                return is_tracing(module)
            except AttributeError:
                return True

        def is_traced(self, value: Any) -> bool:
            for kind in type.__dict__["__mro__"].__get__(type(value)):
                if kind.__name__ in tracers and kind.__module__.startswith(self.framework):
                    raise refusal(
                        f"autograph_lite cannot stage into {title} {module.__version__} ({problem})",
                        f"Install the version that `pip install autograph_lite[{self.framework}]` chooses.",
                    )
            return False

        def type_of(self, value: Any) -> ArrayType:
            """The runtime asks which integers a graph could hold even where all values are plain."""
            return ArrayType(type(value).__name__, "int64" if type(value) is int else type(value).__name__)

    return Unsupported
