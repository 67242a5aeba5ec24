"""The width of ``x[i:i + k]``, worked out from the source, since a graph needs it before it knows `i`."""

from __future__ import annotations

import collections

import gast

from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, clone, place

# A sum of products: each product of atoms, as their sorted source, has an integer factor.
_Polynomial = collections.Counter[tuple[str, ...]]
_MOST_TERMS = 16


def width(lower: Node, upper: Node) -> Node | None:
    """An expression for ``upper - lower`` in which something has cancelled, or None."""
    atoms: dict[str, Node] = {}
    start, difference = _expand(lower, atoms), _expand(upper, atoms)
    if start is None or difference is None:
        return None
    difference.subtract(start)
    if not any(product and not difference[product] for product in start):
        return None
    total = None
    for product, factor in difference.items():
        if factor:
            factors = [clone(atoms[atom]) for atom in product]
            term = factors.pop() if factor == 1 and factors else _integer(factor, upper)
            for atom in factors:
                term = place(gast.BinOp(term, gast.Mult(), atom), upper)
            total = place(gast.BinOp(total, gast.Add(), term), upper) if total else term
    return total or _integer(0, upper)


def _integer(value: int, anchor: Node) -> Node:
    size = templates.constant(abs(value), anchor)
    return place(gast.UnaryOp(gast.USub(), size), anchor) if value < 0 else size


def _expand(node: Node, atoms: dict[str, Node]) -> _Polynomial | None:
    if isinstance(node, gast.Constant):
        return collections.Counter({(): node.value}) if type(node.value) is int else None
    if not (isinstance(node, gast.BinOp) and isinstance(node.op, (gast.Add, gast.Sub, gast.Mult))):
        if not all(map(_is_pure, gast.walk(node))):
            return None
        source = gast.dump(node)
        atoms[source] = node
        return collections.Counter({(source,): 1})
    left, right = _expand(node.left, atoms), _expand(node.right, atoms)
    if left is None or right is None or len(left) * len(right) > _MOST_TERMS:
        return None
    if not isinstance(node.op, gast.Mult):
        (left.update if isinstance(node.op, gast.Add) else left.subtract)(right)
        return left
    products: _Polynomial = collections.Counter()
    for first, a in left.items():
        for second, b in right.items():
            products[tuple(sorted(first + second))] += a * b
    return products


def _is_pure(node: Node) -> bool:
    """Whether the node can be evaluated a second time."""
    if isinstance(node, gast.Call):
        return (getattr(node.func, "id", None) or getattr(node.func, "attr", None)) in ("len", "local")
    return not isinstance(node, (gast.NamedExpr, gast.Await, gast.Yield, gast.YieldFrom))
