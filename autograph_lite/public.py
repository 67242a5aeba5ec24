"""The public names. The package hands them out, and imports this module when the first one is used."""

from autograph_lite.api import convert, convert_source, jit, to_code, to_graph
from autograph_lite.conversion.marks import do_not_convert
from autograph_lite.conversion.pass_registry import passes
from autograph_lite.conversion.symbols import converted_symbols
from autograph_lite.converters.base import Pass
from autograph_lite.errors import AutoGraphError, ConversionError, StagingError
from autograph_lite.frameworks.active import backends
from autograph_lite.frameworks.backend import Backend
from autograph_lite.naming import Namer
from autograph_lite.registry import Registry
from autograph_lite.runtime.explain.report import explain
from autograph_lite.runtime.implementations import implementations, implements
from autograph_lite.runtime.loop_options import set_loop_options
from autograph_lite.runtime.values.type_specs import TypeSpec, type_specs

__all__ = [
    "AutoGraphError",
    "Backend",
    "ConversionError",
    "Namer",
    "Pass",
    "Registry",
    "StagingError",
    "TypeSpec",
    "backends",
    "convert",
    "convert_source",
    "converted_symbols",
    "do_not_convert",
    "explain",
    "implementations",
    "implements",
    "jit",
    "passes",
    "set_loop_options",
    "to_code",
    "to_graph",
    "type_specs",
]
