"""Finding the tests that ask whether a size is known while tracing, such as ``x.shape[0] is None``.

Only the source tells them from a test of an optional value that happens to be a size, which is never None.
"""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.syntax.nodes import Node

_OF_SHAPES = frozenset({"as_list", "ndims", "num_elements", "rank"})
_OF_ARRAYS = frozenset({"get_shape", "ndim", "shape"})


def asks_if_known(function: Node, comparison: Node) -> bool:
    (symbol,), (other,) = comparison.ops, comparison.comparators
    if not (isinstance(other, gast.Constant) and other.value is None):
        return False
    return isinstance(symbol, (gast.Is, gast.IsNot, gast.Eq, gast.NotEq)) and _is_size(function, comparison.left)


def _is_size(function: Node, node: Node, seen: tuple[str, ...] = ()) -> bool:
    """Whether `node` is read from a shape, or is a variable that starts as something that is."""
    if isinstance(node, gast.Name):
        source = None if node.id in seen else _first_source(function, node.id)
        return source is not None and _is_size(function, source, (*seen, node.id))
    if isinstance(node, gast.Attribute):
        return node.attr in _OF_ARRAYS or (node.attr in _OF_SHAPES and _is_size(function, node.value, seen))
    inner = node.value if isinstance(node, gast.Subscript) else node.func if isinstance(node, gast.Call) else None
    return inner is not None and _is_size(function, inner, seen)


def _first_source(function: Node, name: str) -> Node | None:
    """What a variable is first assigned, unpacked or iterated from. A parameter has none."""
    nodes = list(scopes.own_nodes(function.body if isinstance(function.body, list) else [function.body]))
    stores = [
        node
        for node in (*gast.walk(function.args), *nodes)
        if isinstance(node, gast.Name) and node.id == name and not isinstance(node.ctx, gast.Load)
    ]
    first = min(stores, key=lambda node: (node.lineno, node.col_offset), default=None)
    for node in nodes:
        if isinstance(node, gast.Assign) and first in gast.walk(node.targets[0]):
            return node.value
        if isinstance(node, (gast.For, gast.comprehension)) and node.target is first:
            return node.iter
    return None
