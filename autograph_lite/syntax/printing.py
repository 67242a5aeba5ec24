"""``ast`` trees as text, by either printer."""

from __future__ import annotations

import ast
import functools
import io
from typing import Any

from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.syntax.limits import too_deep
from autograph_lite.syntax.nodes import copy_ast
from autograph_lite.syntax.parsing import compile_quietly

PRINTERS = ("ast", "astunparse")


def unparse(tree: ast.AST) -> str:
    """The text of `tree`, for people to read."""
    try:
        return ast.unparse(tree) + "\n"
    except ValueError:
        return ast.unparse(_Printable().visit(copy_ast(tree))) + "\n"


def print_module(tree: ast.Module, printer: str, location: Location) -> str:
    """The text of `tree`, checked to be text that Python reads back."""
    if printer not in PRINTERS:
        raise ValueError(f"printer is one of {PRINTERS}, not {printer!r}")
    text = unparse(tree)
    if (reread := _reread(text)) is None:
        text = unparse(_Printable().visit(copy_ast(tree)))
        if (reread := _reread(text)) is None:
            raise too_deep(location, "what Python can read as text once it is converted")
    if printer == "ast":
        return text
    parts = []
    for original, statement in zip(tree.body, reread.body, strict=True):
        part = _astunparse(_InHexadecimal().visit(statement))
        again = _reread(part)
        if again is None or [ast.dump(_InHexadecimal().visit(node)) for node in again.body] != [ast.dump(statement)]:
            where = Location(location.filename, original.lineno)
            cause = "astunparse cannot print this statement faithfully"
            raise ConversionError(message(where, cause, 'Use printer="ast".'))
        parts.append(part.rstrip("\n"))
    return "".join(parts).lstrip("\n") + "\n"


def dump(tree: ast.AST) -> str:
    """The structure of `tree`, a field to a line. Its huge integers are changed to print in hexadecimal."""
    import astunparse

    return f"{astunparse.dump(_InHexadecimal().visit(tree))}\n"


def _reread(text: str) -> ast.Module | None:
    try:
        tree: ast.Module = compile_quietly(text, ast.PyCF_ONLY_AST)
    except (SyntaxError, MemoryError):
        return None
    return tree


def _astunparse(statement: ast.stmt) -> str:
    output = io.StringIO()
    try:
        _mended_unparser()(statement, output)
    except (AttributeError, ValueError):  # It has no method for a node, or no digits for a number.
        return ""
    return output.getvalue()


@functools.cache
def _mended_unparser() -> Any:
    import astunparse

    class Unparser(astunparse.Unparser):
        def _Subscript(self, node: ast.Subscript) -> None:
            # The original puts a tuple in parentheses, where a slice is a syntax error.
            self.dispatch(node.value)
            self.write(ast.unparse(ast.Subscript(ast.Name("", ast.Load()), node.slice, ast.Load())))

        def _Attribute(self, node: ast.Attribute) -> None:
            # The original reads `Constant.n`, which Python 3.14 removed.
            self.dispatch(node.value)
            self.write(f" .{node.attr}" if isinstance(node.value, ast.Constant) else f".{node.attr}")

        def _JoinedStr(self, node: ast.JoinedStr) -> None:
            self.write(ast.unparse(node))  # The original does not escape backslashes.

    return Unparser


class _Hexadecimal(int):
    def __repr__(self) -> str:
        return hex(self)


class _InHexadecimal(ast.NodeTransformer):
    """Has huge integers printed in hexadecimal, since Python limits only decimal digits."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if type(node.value) is int and node.value.bit_length() > 2000:
            node.value = _Hexadecimal(node.value)
        return node


class _Printable(_InHexadecimal):
    """Respells what `unparse` may fail on. Before Python 3.12, an f-string cannot hold a backslash or any quotes."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return _call_on("", "join", ast.List([self.visit(part) for part in node.values], ast.Load()))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        conversion = "" if node.conversion < 0 else "!" + chr(node.conversion)
        specification = self.visit(node.format_spec) if node.format_spec else ast.Constant("")
        return _call_on("{" + conversion + ":{}}", "format", self.visit(node.value), specification)


def _call_on(text: str, method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Constant(text), method, ast.Load()), list(arguments), [])
