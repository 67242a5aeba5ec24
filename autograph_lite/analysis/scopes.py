"""Which names a piece of a function binds, and which its nested functions can reach."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import gast

from autograph_lite.syntax.nodes import (
    COMPREHENSIONS,
    DEFINITIONS,
    FUNCTIONS,
    Node,
    blocks,
    called_name,
    children,
    parameters_in,
    walk,
)

NAMED_SCOPES = (*DEFINITIONS, gast.ClassDef)
# The comprehensions that run in a frame of their own.
OWN_FRAMES = (gast.GeneratorExp,) if sys.version_info >= (3, 12) else COMPREHENSIONS

# The statements and expressions whose code may run later, and then read the variables around them.
CLOSURES = (*FUNCTIONS, gast.ClassDef, gast.GeneratorExp, gast.TypeAlias)

_ANNOTATIONS_ARE_LAZY = sys.version_info >= (3, 14)
_SCOPES = frozenset({*FUNCTIONS, gast.ClassDef})
_NAMED = frozenset({*NAMED_SCOPES, gast.MatchAs, gast.MatchStar})
_BINDERS = _NAMED | {gast.Name, gast.alias, gast.MatchMapping}
_SUSPENSIONS = (gast.Yield, gast.YieldFrom, gast.Await, gast.AsyncFor, gast.AsyncWith)
# The builtins that read their caller's variables, unless they get more arguments than this.
_FRAME_READERS = {"locals": 0, "vars": 0, "dir": 0, "eval": 1, "exec": 1}
_FRAME_GETTERS = ("_getframe", "currentframe")


class Scope:
    """The names of one function or lambda."""

    def __init__(self, function: Node) -> None:
        body = body_of(function)
        statements = own_statements(body)
        self.parameters = parameters(function)
        self.globals = {name for node in statements if isinstance(node, gast.Global) for name in node.names}
        self.nonlocals = {name for node in statements if isinstance(node, gast.Nonlocal) for name in node.names}
        self.locals = (bound_names(body) | set(self.parameters)) - self.globals - self.nonlocals


def body_of(function: Node) -> list[Node]:
    return function.body if isinstance(function.body, list) else [function.body]


def parameters(function: Node) -> list[str]:
    return [parameter.id for parameter in parameters_in(function.args)]


def _annotations(function: Node) -> list[Node]:
    every = [*(parameter.annotation for parameter in parameters_in(function.args)), getattr(function, "returns", None)]
    return [annotation for annotation in every if annotation]


def evaluated_outside(definition: Node) -> list[Node]:
    """The parts of a function or class that run at once, in the scope around it."""
    if isinstance(definition, gast.ClassDef):
        return [*definition.decorator_list, *definition.bases, *definition.keywords]
    parts = [*getattr(definition, "decorator_list", ()), *definition.args.defaults, *definition.args.kw_defaults]
    return [part for part in parts if part] + ([] if _ANNOTATIONS_ARE_LAZY else _annotations(definition))


def read_lazily(definition: Node) -> set[str]:
    """The names in those parts of a def, a class or a `type` statement that run only when someone asks for them."""
    own = getattr(definition, "type_params", None) or []
    parts = [*own, definition.value] if type(definition) is gast.TypeAlias else list(own)
    if _ANNOTATIONS_ARE_LAZY and isinstance(definition, DEFINITIONS):
        parts += _annotations(definition)
    return {node.id for part in parts for node in walk(part) if type(node) is gast.Name} - {each.name for each in own}


def own_statements(block: list[Node]) -> list[Node]:
    """The statements in and under `block`, but not those of nested functions and classes."""
    found = list(block)
    for statement in found:
        for inner in blocks(statement):
            found += inner
    return found


def own_nodes(roots: Iterable[Node]) -> list[Node]:
    """The nodes under `roots`, comprehensions included, but not the bodies of nested functions and classes."""
    found = list(roots)
    for node in found:
        kind = type(node)
        if kind is not gast.Name:
            found += evaluated_outside(node) if kind in _SCOPES else children(node)
    return found


def names_bound_by(node: Node) -> list[str]:
    """The names that this one node assigns or deletes."""
    if type(node) not in _BINDERS:
        return []
    if isinstance(node, gast.Name):
        return [] if isinstance(node.ctx, gast.Load) else [node.id]
    if isinstance(node, gast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if type(node) in _NAMED:
        return [node.name] if node.name else []
    return [node.rest] if node.rest else []


def bound_names(roots: Iterable[Node]) -> set[str]:
    """The names that `roots` assign or delete in the scope that they stand in."""
    names: set[str] = set()
    loop_variables: set[Node] = set()
    for node in own_nodes(roots):
        if type(node) is gast.comprehension:
            loop_variables.update(own_nodes([node.target]))
        elif type(node) in _BINDERS and node not in loop_variables:
            names.update(names_bound_by(node))
    return names


def indexed_names(block: list[Node]) -> set[str]:
    """Each `x` for which `block` has a statement like ``x[i] = v`` or ``x[i][j] += v``."""
    statements = own_statements(block)
    targets = [target for node in statements for target in getattr(node, "targets", ())]
    targets += [node.target for node in statements if type(node) is gast.AugAssign]
    names = set()
    for target in targets:  # The list grows.
        if type(target) is gast.Tuple:
            targets += target.elts
        elif type(target) is gast.Subscript and type(target.value) is gast.Name:
            names.add(target.value.id)
        elif type(target) is gast.Subscript:
            targets.append(target.value)
    return names


def comprehension_variables(node: Node) -> set[str]:
    return bound_names(generator.target for generator in node.generators)


def free_names(scope: Node) -> set[str]:
    """The names of outer scopes that a nested function, class or comprehension may touch."""
    if type(scope) is gast.TypeAlias:
        return read_lazily(scope)
    nodes = own_nodes(children(scope) if isinstance(scope, COMPREHENSIONS) else body_of(scope))
    names = {node.id for node in nodes if type(node) is gast.Name}
    for node in nodes:
        if isinstance(node, (*FUNCTIONS, gast.ClassDef)):
            names |= free_names(node)
        elif isinstance(node, gast.Nonlocal):
            names.update(node.names)
    return (names - Scope(scope).locals if isinstance(scope, FUNCTIONS) else names) | read_lazily(scope)


def suspends(roots: Iterable[Node]) -> bool:
    """Whether this code yields or awaits, which it could not do from inside a closure."""
    return any(isinstance(node, _SUSPENSIONS) or getattr(node, "is_async", False) for node in own_nodes(roots))


def reads_own_frame(function: Node) -> bool:
    """Whether the function asks for its own variables by name, and so would notice ours."""
    return bool(frame_reads(body_of(function)))


def frame_reads(statements: list[Node]) -> list[Node]:
    return [node for node in own_nodes(statements) if type(node) in (gast.Call, gast.Attribute) and _reads_frame(node)]


def _reads_frame(node: Node) -> bool:
    if type(node) is gast.Attribute:
        return node.attr == "f_locals" and called_name(node.value) in _FRAME_GETTERS and not node.value.args
    most = _FRAME_READERS.get(called_name(node) or "")
    if most is None or (type(node.func) is gast.Attribute and getattr(node.func.value, "id", None) != "builtins"):
        return False
    return sum(not _may_be_absent(argument) for argument in node.args) <= most


def _may_be_absent(argument: Node) -> bool:
    return isinstance(argument, gast.Starred) or (isinstance(argument, gast.Constant) and argument.value is None)
