"""What the author of a pass needs (templates, scope analysis, the Namer), and the types that a backend exchanges."""

from autograph_lite.analysis.scopes import Scope, bound_names, free_names
from autograph_lite.converters.base import Context, Pass
from autograph_lite.frameworks.backend import ArrayType, Check, Extended, Graph, Node, Stream
from autograph_lite.naming import Namer
from autograph_lite.syntax.nodes import split_header
from autograph_lite.syntax.templates import expression, statements

__all__ = [
    "ArrayType",
    "Check",
    "Context",
    "Extended",
    "Graph",
    "Namer",
    "Node",
    "Pass",
    "Scope",
    "Stream",
    "bound_names",
    "expression",
    "free_names",
    "split_header",
    "statements",
]
