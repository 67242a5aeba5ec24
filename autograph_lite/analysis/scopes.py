"""Which names a piece of a function binds, and which its nested functions can reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import gast

from autograph_lite.syntax.nodes import COMPREHENSIONS, DEFINITIONS, FUNCTIONS, Node, children

_NAMED = (*DEFINITIONS, gast.ClassDef, gast.MatchAs, gast.MatchStar)
_SUSPENSIONS = (gast.Yield, gast.YieldFrom, gast.Await, gast.AsyncFor, gast.AsyncWith)
# The builtins that read their caller's variables, unless they get more arguments than this.
_FRAME_READERS = {"locals": 0, "vars": 0, "dir": 0, "eval": 1, "exec": 1}


class Scope:
    """The names of one function or lambda."""

    def __init__(self, function: Node) -> None:
        body = body_of(function)
        nodes = list(own_nodes(body))
        self.parameters = parameters(function)
        self.globals = {name for node in nodes if isinstance(node, gast.Global) for name in node.names}
        self.nonlocals = {name for node in nodes if isinstance(node, gast.Nonlocal) for name in node.names}
        self.locals = (bound_names(body) | set(self.parameters)) - self.globals - self.nonlocals


def body_of(function: Node) -> list[Node]:
    return function.body if isinstance(function.body, list) else [function.body]


def parameters(function: Node) -> list[str]:
    arguments = function.args
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter.id for parameter in every if parameter]


def evaluated_outside(definition: Node) -> list[Node]:
    """The parts of a function or class that run in the scope around it."""
    if isinstance(definition, gast.ClassDef):
        return [*definition.decorator_list, *definition.bases, *definition.keywords]
    arguments = definition.args
    parts = [*getattr(definition, "decorator_list", ()), *arguments.defaults, *arguments.kw_defaults]
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    parts += [parameter.annotation for parameter in every if parameter]
    return [part for part in (*parts, getattr(definition, "returns", None)) if part]


def own_nodes(roots: Iterable[Node]) -> Iterator[Node]:
    """The nodes under `roots`, comprehensions included, but not the bodies of nested functions and classes."""
    todo = list(roots)
    for node in todo:
        yield node
        if type(node) is not gast.Name:
            todo += evaluated_outside(node) if isinstance(node, (*FUNCTIONS, gast.ClassDef)) else children(node)


def names_bound_by(node: Node) -> list[str]:
    """The names that this one node assigns or deletes."""
    if isinstance(node, gast.Name):
        return [] if isinstance(node.ctx, gast.Load) else [node.id]
    if isinstance(node, gast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, _NAMED):
        return [node.name] if node.name else []
    return [node.rest] if isinstance(node, gast.MatchMapping) and node.rest else []


def bound_names(roots: Iterable[Node]) -> set[str]:
    """The names that `roots` assign or delete in the scope that they stand in."""
    names: set[str] = set()
    loop_variables: set[Node] = set()
    for node in own_nodes(roots):
        if type(node) is gast.comprehension:
            loop_variables.update(own_nodes([node.target]))
        elif node not in loop_variables:
            names.update(names_bound_by(node))
    return names


def comprehension_variables(node: Node) -> set[str]:
    return bound_names(generator.target for generator in node.generators)


def free_names(scope: Node) -> set[str]:
    """The names of outer scopes that a nested function, class or comprehension may touch."""
    nodes = list(own_nodes(children(scope) if isinstance(scope, COMPREHENSIONS) else body_of(scope)))
    names = {node.id for node in nodes if type(node) is gast.Name}
    for node in nodes:
        if isinstance(node, (*FUNCTIONS, gast.ClassDef)):
            names |= free_names(node)
        elif isinstance(node, gast.Nonlocal):
            names.update(node.names)
    return names - Scope(scope).locals if isinstance(scope, FUNCTIONS) else names


def suspends(roots: Iterable[Node]) -> bool:
    """Whether this code yields or awaits, which it could not do from inside a closure."""
    return any(isinstance(node, _SUSPENSIONS) or getattr(node, "is_async", False) for node in own_nodes(roots))


def reads_own_frame(function: Node) -> bool:
    """Whether the function asks for its own variables by name, and so would notice ours."""
    return any(
        type(node) is gast.Call
        and type(node.func) is gast.Name
        and sum(not _may_be_absent(argument) for argument in node.args) <= _FRAME_READERS.get(node.func.id, -1)
        for node in own_nodes(body_of(function))
    )


def _may_be_absent(argument: Node) -> bool:
    return isinstance(argument, gast.Starred) or (isinstance(argument, gast.Constant) and argument.value is None)
