"""Text to ``ast``, and ``ast`` to gast and back.

gast's own translators drop a node or a field that they do not know. These refuse it.
"""

from __future__ import annotations

import ast
import functools
import re
import threading
import warnings
from typing import Any

import gast

from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.gc_pause import gc_paused
from autograph_lite.syntax.limits import MAX_DEPTH, MAX_NODES, Headroom, too_deep
from autograph_lite.syntax.nodes import Node

_QUIET_FILENAME = "<autograph_lite>"
_QUIET_FILTER = ("ignore", None, Warning, re.compile(re.escape(_QUIET_FILENAME)), 0)
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_LOAD = ast.Load()
_LIST_FIELDS = {"type_params", "type_ignores"}

_compiling = threading.RLock()


def compile_quietly(source: str | ast.Module, flags: int = 0) -> Any:
    """``compile`` under a private file name, without the warnings that the user saw on import."""
    with _compiling:
        # `catch_warnings` would hide other threads' warnings, and make those shown once appear again.
        filters: Any = warnings.filters
        filters.insert(0, _QUIET_FILTER)
        try:
            # Python 3.11 raises SystemError if a collection lets another thread parse while this one builds its tree.
            with gc_paused():
                return compile(source, _QUIET_FILENAME, "exec", flags, dont_inherit=True)
        finally:
            if _QUIET_FILTER in filters:
                filters.remove(_QUIET_FILTER)


def parse(text: str, filename: str = _QUIET_FILENAME) -> ast.Module:
    """The ``ast`` tree of a module's text."""
    tree: ast.Module = compile_text(text, filename, ast.PyCF_ONLY_AST)
    return tree


def compile_text(text: str, filename: str, flags: int = 0) -> Any:
    """``compile_quietly``, with Python's complaints as a `ConversionError`."""
    try:
        try:
            return compile_quietly(text, flags)
        except RecursionError:
            with Headroom(Location(filename, 1), MAX_DEPTH // 10):
                return compile_quietly(text, flags)
    except MemoryError:  # How the parser reports that its stack is full.
        raise too_deep(Location(filename, 1), "what this Python can parse") from None
    except (SyntaxError, ValueError) as error:
        location = Location(filename, getattr(error, "lineno", None) or 1)
        cause = f"Syntax error: {getattr(error, 'msg', error)}"
        raise ConversionError(message(location, cause, "Correct it, or use a Python that accepts it.")) from None


def measure(tree: ast.AST, filename: str) -> tuple[int, set[str]]:
    """The depth of an ``ast`` tree and every identifier in it. Refuses a tree that is over the limits."""
    identifiers: set[str] = set()
    level = [tree]
    depth = size = 0
    while level:
        depth += 1
        size += len(level)
        if depth > MAX_DEPTH or size > MAX_NODES:
            location = Location(filename, max(getattr(node, "lineno", 1) for node in level))
            if depth > MAX_DEPTH:
                raise too_deep(location, f"the limit of {MAX_DEPTH:,} levels")
            cause = f"This code has more than the limit of {MAX_NODES:,} syntax nodes"
            raise ConversionError(message(location, cause, "Split it into smaller parts."))
        below: list[ast.AST] = []
        for node in level:
            if type(node) is ast.Constant:
                continue
            # Only its fields: IPython, for one, leaves attributes on the nodes that all trees share.
            for value in map(node.__dict__.get, node._fields):
                for item in value if type(value) is list else (value,):
                    if type(item) is str:
                        identifiers.add(item.partition(".")[0])  # `import a.b` binds `a`.
                    elif isinstance(item, ast.AST):
                        below.append(item)
        level = below
    return depth, identifiers


def to_gast(tree: ast.AST, filename: str) -> Node:
    """A gast copy of an ``ast`` tree."""

    def refuse(node: Any, what: str) -> ConversionError:
        line = getattr(node, "lineno", None) or getattr(tree, "lineno", 1)
        cause = f"This version of autograph_lite does not know the syntax {what}"
        return ConversionError(message(Location(filename, line), cause, "Write it another way, or upgrade."))

    def copy(node: Any) -> Any:
        kind = type(node)
        if kind is list:
            return [copy(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        fields = node.__dict__
        if kind is ast.Name:
            return _new(gast.Name, {**fields, "ctx": copy(fields["ctx"]), "annotation": None, "type_comment": None})
        if kind is ast.arg:
            new = gast.Name(fields["arg"], gast.Param(), copy(fields.get("annotation")), None)
            return ast.copy_location(new, node)
        target = getattr(gast, kind.__name__, None)
        if target is None:
            raise refuse(node, kind.__name__)
        for field in kind._fields:
            if field not in target._fields and fields.get(field):
                raise refuse(node, f"{kind.__name__}.{field}")
        if type(fields.get("elt")) is ast.Starred or (kind is ast.DictComp and fields.get("value") is None):
            raise refuse(node, f"{kind.__name__} with unpacking")
        new = _new(target, fields.copy())
        for field in target._fields:
            setattr(new, field, copy(fields.get(field, [] if field in _LIST_FIELDS else None)))
        if kind is ast.ExceptHandler and new.name:
            new.name = ast.copy_location(gast.Name(new.name, gast.Store(), None, None), node)
        return new

    return copy(tree)


def to_ast(tree: Node, attributes: list[ast.Attribute] | None = None) -> Any:
    """An ``ast`` copy of a gast tree, which shares no subtree. A node without a position gets its parent's.

    Every attribute access of the copy is appended to `attributes`, which saves the caller a walk.
    """

    def copy(node: Any, position: dict[str, Any], is_parameter: bool = False) -> Any:
        kind, fields = type(node), node.__dict__
        target, names, has_position = _ast_form(node.__class__)
        if fields.get("lineno") is not None:
            get = fields.get
            position = {
                "lineno": get("lineno"),
                "col_offset": get("col_offset"),
                "end_lineno": get("end_lineno"),
                "end_col_offset": get("end_col_offset"),
            }
        if is_parameter and kind is gast.Name:
            annotation = fields["annotation"] and copy(fields["annotation"], position)
            return _new(ast.arg, {"arg": fields["id"], "annotation": annotation, **position})
        copied = position.copy() if has_position else {}
        for name in names:
            value = fields.get(name, [] if name in _LIST_FIELDS else None)
            is_parameter = kind is gast.arguments and "default" not in name
            if type(value) is list:
                value = [copy(item, position, is_parameter) if isinstance(item, ast.AST) else item for item in value]
            elif type(value) is gast.Load:
                value = _LOAD
            elif isinstance(value, ast.AST):
                value = copy(value, position, is_parameter)
            copied[name] = value
        new = _new(target, copied)
        if target is ast.ExceptHandler and isinstance(new.name, ast.Name):
            new.name = new.name.id
        elif target is ast.Attribute and attributes is not None:
            attributes.append(new)
        return new

    return copy(tree, dict(zip(_POSITION, (1, 0, 1, 0), strict=True)))


@functools.cache
def _ast_form(kind: Any) -> tuple[Any, tuple[str, ...], bool]:
    """The ``ast`` class for a gast class, its fields, and whether it has a position."""
    target = getattr(ast, kind.__name__)
    return target, target._fields, bool(target._attributes)


def _new(kind: Any, fields: dict[str, Any]) -> Any:
    node = kind.__new__(kind)  # The constructors check their arguments, at several times the cost.
    node.__dict__ = fields
    return node
