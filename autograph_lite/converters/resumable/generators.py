"""While a framework traces, a generator only hands on what its step function yields."""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.analysis.suspensions import Names
from autograph_lite.converters.declarations import hoist_declarations
from autograph_lite.converters.resumable.steps import Steps, can_hold, step_function
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, blocks, clone, margin, split_header

_YIELDS = (gast.Yield, gast.YieldFrom)
_EITHER = """
if ag.resumes():
    definitions
    return (yield from ag.generator(step))
else:
    body
"""


def _is_yield(node: Node) -> bool:
    return isinstance(node, gast.Expr) and isinstance(node.value, _YIELDS)


def can_step(function: Node) -> bool:
    """Whether it yields, and each `yield` is a statement outside any `try` and `with`."""
    if type(function) is not gast.FunctionDef:
        return False
    points = can_hold(function.body, _is_yield)
    return bool(points) and sum(isinstance(node, _YIELDS) for node in scopes.own_nodes(function.body)) == len(points)


def rewrite(rewriter: Rewriter, function: Node) -> None:
    header, body = split_header(hoist_declarations(function))
    copy, machine = list(map(clone, body)), rewriter.context.fresh("machine")
    _delegate_by_loops(rewriter, copy)
    steps = Steps(rewriter, copy, _is_yield)

    def halves(node: Node, label: str, live: Names) -> tuple[list[Node], list[Node]]:
        value = node.value.value or templates.constant(None, node)
        return rewriter.statements(
            f"return ag.suspend(machine, '{label}', value)", node, machine=machine, value=value
        ), []

    scope = scopes.Scope(function)
    later = (node for node in scopes.own_nodes(steps.body) if isinstance(node, scopes.CLOSURES))
    needed = set(scope.parameters).union(*steps.live.values(), *map(scopes.free_names, later))
    kept = needed & (scope.locals | scopes.bound_names(steps.body)) - scope.globals - scope.nonlocals
    definitions = step_function(rewriter, function, [machine, steps.at], kept, steps.lowered(steps.body, halves))
    parts = {"definitions": definitions, "step": definitions[-1].name, "body": body}
    function.body = header + rewriter.statements(_EITHER, margin(body[0]), **parts)


def _delegate_by_loops(rewriter: Rewriter, block: list[Node]) -> None:
    for index, node in enumerate(block):
        if _is_yield(node) and isinstance(node.value, gast.YieldFrom):
            parts = {"item": rewriter.context.fresh("yielded"), "source": node.value.value}
            (block[index],) = rewriter.statements("for item in source:\n    yield item", node, **parts)
        for inner in blocks(node):
            _delegate_by_loops(rewriter, inner)
