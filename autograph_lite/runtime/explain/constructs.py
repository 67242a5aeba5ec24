"""Finding the user's own branch or loop at the position of an operator. What has none there is the passes' work."""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

from autograph_lite.errors import ConversionError
from autograph_lite.runtime.staging.journal import Site
from autograph_lite.syntax.parsing import parse

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
STATEMENTS = (ast.If, ast.For, ast.While)


class Construct(NamedTuple):
    node: Any
    function: Any  # The innermost def or lambda around it.


class SourceFile:
    def __init__(self, filename: str, text: str) -> None:
        self.filename, self.lines = filename, text.split("\n")
        self.constructs: list[Construct] = []
        self._at: dict[tuple[str, int, int | None], Construct] = {}
        self._starts: set[tuple[int, int | None]] = set()
        self._functions: list[Any] = []
        self._names: dict[Any, set[str]] = {}
        try:
            todo: list[tuple[Any, Any]] = [(parse(text, filename), None)]
        except ConversionError:  # The file has been edited. Its notes are shown without it.
            todo = []
        for node, function in todo:
            self._index(node, function)
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):  # The body of a class is never converted.
                function = node if isinstance(node, _FUNCTIONS) else None
            if isinstance(node, _FUNCTIONS):
                self._functions.append(node)
            todo += ((child, function) for child in ast.iter_child_nodes(node))

    def _index(self, node: Any, function: Any) -> None:
        if hasattr(node, "lineno"):
            self._starts |= {(node.lineno, node.col_offset), (node.lineno, 0), (node.lineno, None)}
        if function is None or not (anchors := _anchors(node)):
            return
        construct = Construct(node.pattern if isinstance(node, ast.match_case) else node, function)
        self.constructs.append(construct)
        for operator, anchor in anchors:
            for column in anchor.col_offset, None:  # Python can be told to keep no columns.
                self._at.setdefault((operator, anchor.lineno, column), construct)

    def construct_at(self, site: Site) -> Construct | None:
        return self._at.get((site.operator, site.line, site.column))

    def function_at(self, line: int) -> Any:
        """The innermost function that has this line, or None."""
        return next((each for each in reversed(self._functions) if each.lineno <= line <= each.end_lineno), None)

    def has_code_at(self, site: Site) -> bool:
        """Even the passes' own code has the position of some of the user's, unless the text is not what ran."""
        return site.operator == "choice" or (site.line, site.column) in self._starts

    def is_users(self, name: str, function: Any) -> bool:
        """Whether this variable is spelled out in `function`. The Namer avoids all of those."""
        if function not in self._names:
            nodes = [node for node in ast.walk(function) if not isinstance(node, (ast.Constant, ast.Attribute))]
            fields = ("id", "arg", "name", "asname", "rest")
            self._names[function] = {word for node in nodes for field in fields if (word := getattr(node, field, None))}
        unmangled = re.sub(r"^_[^_].*?(?=__)", "", name)
        return name in self._names[function] or unmangled in self._names[function]


def _anchors(node: Any) -> list[tuple[str, Any]]:
    """The operators that can stand for `node`, each with the node whose position it takes."""
    match node:
        case ast.If() | ast.Assert():
            return [("if_stmt", node), ("static", node.test), ("static", node)]
        case ast.IfExp():
            return [("if_exp", node), ("static", node.test)]
        case ast.While():
            return [("while_stmt", node), ("static", node.test)]
        case ast.For():
            # In a step function, a `for` that can be left halfway is a `while`.
            return [("for_stmt", node.iter), ("iterable", node.iter), ("while_stmt", node)]
        case ast.match_case():
            parts = [part for part in ast.walk(node.pattern) if isinstance(part, ast.pattern)]
            return [("if_stmt", part) for part in (*parts, node.guard) if part]
        case ast.Call(func=ast.Attribute(attr="if_stmt" | "if_exp" | "for_stmt" | "while_stmt" as operator)):
            return [(operator, node)]  # Emitted source, which is then all the source there is.
        case ast.Call(args=[ast.GeneratorExp(), *_]):
            return [("reduce", node)]
    return []
