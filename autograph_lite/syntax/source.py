"""Finding the definition that a code object was compiled from.

A text counts as the source only if compiling it gives the running bytecode again. So a later edit is never staged.
"""

from __future__ import annotations

import ast
import functools
import importlib.machinery
import linecache
import os
import sys
import tokenize
import zipimport
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.syntax import bytecode
from autograph_lite.syntax.compiling import FUTURE_FLAGS, all_code, compile_function, first_line
from autograph_lite.syntax.nodes import copy_ast
from autograph_lite.syntax.parsing import compile_quietly, compile_text, parse

_PYTEST_REWRITER = "_pytest.assertion.rewrite"
_PLAIN_LOADERS = (type(None), importlib.machinery.SourceFileLoader, zipimport.zipimporter)


class NoSource(ConversionError):
    """There is no text for a function, as opposed to a text that no longer matches it."""

    __module__, __qualname__ = "autograph_lite", "ConversionError"  # A traceback shows the public name.

    def __reduce__(self) -> tuple[Any, ...]:
        return ConversionError, self.args


class Definition(NamedTuple):
    """A def or a lambda. The ``ast`` nodes are shared: copy them before changing them."""

    node: Any
    enclosing_class: ast.ClassDef | None

    @property
    def class_name(self) -> str | None:
        return self.enclosing_class.name if self.enclosing_class else None


def find_definition(code: CodeType, namespace: Mapping[str, Any]) -> Definition:
    """The definition of `code`, whose globals are `namespace`."""
    location = Location(code.co_filename, code.co_firstlineno)
    problem = None
    try:
        if text := _read(code.co_filename, namespace):
            source = _parsed(text, code.co_filename, code.co_flags & FUTURE_FLAGS)
            if twin := source.twin_of(code, namespace.get("__loader__")):
                if definition := source.definition_of(twin, code.co_firstlineno):
                    return definition
                text = ""  # It is a scope that the compiler made, such as the value of a type alias.
    except (ConversionError, SyntaxError, UnicodeError) as error:
        text, problem = "unreadable", error
    # Unrelated code shares names such as "<string>", and a template engine's code names the template.
    if not text or code.co_filename.startswith("<") or not _is_python_file(code.co_filename, namespace):
        cause = f"There is no source for {code.co_qualname}"
        remedy = "Define it in a file or a notebook cell, or pass its text to convert_source."
        raise NoSource(message(location, cause, remedy))
    cause = f"The source of {code.co_qualname} has changed since it was imported, or an import hook has altered it"
    remedy = "Reload the module or restart Python. If that does not help, delete the __pycache__ folder beside it."
    raise ConversionError(message(location, cause, remedy)) from problem


def _is_python_file(filename: str, namespace: Mapping[str, Any]) -> bool:
    return filename.endswith((".py", ".pyw")) or filename == namespace.get("__file__")


def _read(filename: str, namespace: Mapping[str, Any]) -> str:
    if filename.startswith("<frozen ") or filename == "<dynamic-code>":  # The second is cloudpickle's.
        filename = namespace.get("__file__") or filename
    loader = namespace.get("__loader__")
    try:
        if os.path.isfile(filename):
            with tokenize.open(filename) as file:
                return file.read()
        if isinstance(loader, zipimport.zipimporter):  # Its `get_source` ignores a coding line.
            from importlib.util import decode_source

            return decode_source(loader.get_data(filename))
    except OSError:
        return ""
    return "".join(linecache.getlines(filename, dict(namespace)))  # Notebooks and doctest keep their text here.


class _Source:
    """One text, with its definitions and the code that it compiles to."""

    def __init__(self, text: str, filename: str, flags: int) -> None:
        self._text = text
        self._filename = filename
        self._flags = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._tree = parse(text, filename)
        self._code = _by_name(compile_text(text, filename, self._flags))
        self._code_under_pytest: dict[str, list[CodeType]] | None = None
        self._definitions: dict[int, dict[tuple[str, int], list[Definition]]] = {}

    def twin_of(self, live: CodeType, loader: Any) -> CodeType | None:
        """The code in this text that `live` was compiled from, if it is still there."""
        wanted = bytecode.fingerprint(live)
        for twin in self._compilations(live, loader):
            if bytecode.fingerprint(twin) == wanted:
                return twin
        if type(loader) not in _PLAIN_LOADERS and type(loader).__module__ != _PYTEST_REWRITER:
            for twin in self._code.get(live.co_qualname, ()):
                if twin.co_firstlineno == live.co_firstlineno and bytecode.only_adds_to(live, twin):
                    return twin
        return None

    def _compilations(self, live: CodeType, loader: Any) -> Iterator[CodeType]:
        """What the text gives for the name of `live`, in each of the ways in which Python code gets compiled."""

        def nearest_first(index: dict[str, list[CodeType]]) -> list[CodeType]:
            return sorted(index.get(live.co_qualname, ()), key=lambda c: abs(c.co_firstlineno - live.co_firstlineno))

        yield from nearest_first(self._code)
        if type(loader).__module__ == _PYTEST_REWRITER:
            if self._code_under_pytest is None:
                tree = parse(self._text, self._filename)
                sys.modules[_PYTEST_REWRITER].rewrite_asserts(tree, self._text.encode(), self._filename, loader.config)
                self._code_under_pytest = _by_name(compile_quietly(tree, self._flags))
            yield from nearest_first(self._code_under_pytest)
        # A notebook compiles each statement alone, which changes how a call into an imported module is compiled.
        for statement in self._statements_at(live.co_firstlineno):
            yield from nearest_first(_by_name(compile_quietly(ast.Module([statement], []), self._flags)))

    def _statements_at(self, line: int) -> list[ast.stmt]:
        return [s for s in self._tree.body if line <= (s.end_lineno or line) and first_line(s) <= line]

    def definition_of(self, twin: CodeType, line: int) -> Definition | None:
        """The def or lambda of `twin`, moved to start at `line`."""
        candidates: list[Definition] = []
        for statement in self._statements_at(twin.co_firstlineno):
            if id(statement) not in self._definitions:
                self._definitions[id(statement)] = _definitions_in(statement)
            candidates += self._definitions[id(statement)].get((twin.co_name, twin.co_firstlineno), ())
        if not candidates:
            return None
        found = candidates[0] if len(candidates) == 1 else _closest_lambda(candidates, twin)
        if line != twin.co_firstlineno:  # An edit elsewhere in the file has moved it.
            return found._replace(node=ast.increment_lineno(copy_ast(found.node), line - twin.co_firstlineno))
        return found


_parsed = functools.lru_cache(maxsize=8)(_Source)


def _by_name(module: CodeType) -> dict[str, list[CodeType]]:
    index: dict[str, list[CodeType]] = {}
    for code in all_code(module):
        index.setdefault(code.co_qualname, []).append(code)
    return index


def _definitions_in(statement: ast.stmt) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    pending: list[tuple[ast.AST, ast.ClassDef | None]] = [(statement, None)]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            key = getattr(node, "name", "<lambda>"), first_line(node)
            found.setdefault(key, []).append(Definition(node, owner))
        for child in ast.iter_child_nodes(node):
            pending.append((child, node if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt) else owner))
    return found


def _closest_lambda(candidates: list[Definition], code: CodeType) -> Definition:
    """Which of several lambdas on a line `code` is. Each is compiled alone, which may change a few instructions."""
    wanted = bytecode.facts(code)

    def distance(candidate: Definition) -> tuple[int, bool, bool]:
        try:
            alone = compile_function(candidate.node, code, candidate.class_name)
        except SyntaxError:
            return sys.maxsize, True, True
        differences = len(bytecode.facts(alone) ^ wanted)
        return differences, bytecode.fingerprint(alone) != bytecode.fingerprint(code), alone.co_code != code.co_code

    return min(candidates, key=distance)
