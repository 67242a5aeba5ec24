"""Walking, copying and placing gast nodes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, TypeAlias

import gast

Node: TypeAlias = Any

DEFINITIONS = (gast.FunctionDef, gast.AsyncFunctionDef)
FUNCTIONS = (*DEFINITIONS, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
LOOPS = (gast.While, gast.For, gast.AsyncFor)
TRIES = (gast.Try, gast.TryStar)
WITHS = (gast.With, gast.AsyncWith)

# Fields that hold no node, or only a marker such as `Load` or `Add`. Skipping them halves a walk.
_LEAF_FIELDS = {"ctx", "op", "ops", "id", "attr", "kind", "type_comment", "type_ignores", "conversion", "simple"}


class _ChildFields(dict[type, tuple[str, ...]]):
    def __missing__(self, kind: Any) -> tuple[str, ...]:
        fields = self[kind] = tuple(field for field in kind._fields if field not in _LEAF_FIELDS)
        return fields


CHILD_FIELDS = _ChildFields({gast.Constant: (), gast.MatchSingleton: (), gast.Name: ()})


def children(node: Node) -> list[Node]:
    """The nodes directly under `node`, without contexts, operators and parameters' annotations."""
    found = []
    for field in CHILD_FIELDS[type(node)]:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, gast.AST)]
        elif isinstance(value, gast.AST):
            found.append(value)
    return found


def walk(node: Node) -> Iterator[Node]:
    """`node` and everything under it, breadth first."""
    todo = [node]
    for current in todo:
        yield current
        todo += children(current)
        if type(current) is gast.arguments:
            todo += filter(None, (parameter.annotation for parameter in parameters_in(current)))


def parameters_in(arguments: Node) -> list[Node]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter for parameter in every if parameter]


def blocks(statement: Node) -> list[list[Node]]:
    """The lists of statements directly under a compound statement."""
    if isinstance(statement, gast.Match):
        return [case.body for case in statement.cases]
    if isinstance(statement, TRIES):
        handlers = [handler.body for handler in statement.handlers]
        return [statement.body, *handlers, statement.orelse, statement.finalbody]
    if isinstance(statement, (gast.If, *LOOPS)):
        return [statement.body, statement.orelse]
    return [statement.body] if isinstance(statement, WITHS) else []


def copy_ast(tree: Any) -> Any:
    """A deep copy of an ``ast`` tree. Markers such as `Load` are shared, and other tools hang whole trees on them."""
    markers = {id(node): node for node in ast.walk(tree) if not (node._fields or node._attributes)}
    return deepcopy(tree, markers)


def clone(node: Node) -> Node:
    """A deep copy. Each function in it points to the one it was copied from, as ``origin``."""
    copy = type(node)()
    state = copy.__dict__
    state.update(node.__dict__)
    for field in CHILD_FIELDS[type(node)]:
        value = state.get(field)
        if type(value) is list:
            state[field] = [clone(item) if isinstance(item, gast.AST) else item for item in value]
        elif isinstance(value, gast.AST):
            state[field] = clone(value)
    if isinstance(node, FUNCTIONS):
        copy.origin = node
    return copy


def place(node: Node, anchor: Node) -> Node:
    """Put `node` on the first line of `anchor`, so that tracebacks and debuggers show the user's line."""
    node.lineno = node.end_lineno = anchor.lineno
    node.col_offset = anchor.col_offset
    node.end_col_offset = anchor.end_col_offset if anchor.end_lineno == anchor.lineno else anchor.col_offset
    return node


def margin(node: Node) -> Node:
    """An anchor at the start of this line, where no `if` of the user's can be. So `explain` can tell ours apart."""
    anchor = place(gast.Pass(), node)
    anchor.col_offset = anchor.end_col_offset = 0
    return anchor


def is_docstring(statement: Node) -> bool:
    value = getattr(statement, "value", None)
    return isinstance(statement, gast.Expr) and isinstance(value, gast.Constant) and isinstance(value.value, str)


def split_header(body: list[Node]) -> tuple[list[Node], list[Node]]:
    """Split a function's body after its docstring and its leading declarations."""
    end = int(is_docstring(body[0]))
    while end < len(body) and isinstance(body[end], (gast.Global, gast.Nonlocal)):
        end += 1
    return body[:end], body[end:]


def called_name(node: Node) -> str | None:
    """The last word of what a call calls: ``stack`` for ``jnp.stack(x)``."""
    if not isinstance(node, gast.Call):
        return None
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)


def mangled(name: str, class_name: str | None) -> str:
    """`name` as the compiler spells it inside the class."""
    owner = (class_name or "").lstrip("_")
    return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name
