"""Converting the text of a module, without running it."""

from __future__ import annotations

import ast
from typing import Any

from autograph_lite.conversion.emitting import emit
from autograph_lite.conversion.marks import PRIVATE_RUNTIME_ROOT
from autograph_lite.conversion.pipeline import run_passes
from autograph_lite.converters.base import PipelineContext
from autograph_lite.errors import Location
from autograph_lite.naming import Namer
from autograph_lite.options import Options, Variant
from autograph_lite.syntax.limits import Headroom
from autograph_lite.syntax.parsing import compile_text, measure, parse, to_ast, to_gast
from autograph_lite.syntax.printing import dump


class ModuleConversion:
    """One module's text on its way through the passes."""

    def __init__(self, text: str, filename: str, options: Options) -> None:
        text = text.removeprefix("\ufeff")
        self._options = options
        self._location = Location(filename, 1)
        self._tree = parse(text, filename)
        self._depth, identifiers = measure(self._tree, filename)
        compile_text(text, filename)  # The parser alone accepts a `break` outside a loop, and the like.
        namer = Namer(identifiers)
        self._context = PipelineContext(namer, filename, namer.new_symbol(PRIVATE_RUNTIME_ROOT, ()), Variant.STAGED)

    def source(self, *, rename: bool, printer: str, stop_after: str | None = None) -> str:
        """The text of the module that replaces the original."""
        with Headroom(self._location, self._depth):
            module = self._converted(stop_after)
            if rename:
                module = _BindBothNames(self._context).visit(module)
            return emit(module, self._context.runtime_name, self._options, printer, self._location)

    def dump(self, after: str | None) -> str:
        """The structure of the tree as parsed, or after the pass named `after`."""
        with Headroom(self._location, self._depth):
            return dump(self._tree if after is None else self._converted(after))

    def _converted(self, stop_after: str | None) -> Any:
        tree = to_gast(self._tree, self._location.filename)
        return to_ast(run_passes(tree, self._context, self._options, self._location, stop_after=stop_after))


class _BindBothNames(ast.NodeTransformer):
    """Binds each top-level function and class under the Namer's name and its own."""

    def __init__(self, context: PipelineContext) -> None:
        self._context = context

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        own = node.name
        node.name = self._context.namer.compiled_function_name(own, ("def", own))
        decorator: Any = parse(f"{self._context.runtime_name}.named({own!r})").body[0]
        node.decorator_list.append(decorator.value)
        return [node, *parse(f"{own} = {node.name}").body]

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        # The statement keeps its name, which a metaclass sees and private names are mangled with.
        alias = self._context.namer.compiled_class_name(node.name, ("class", node.name))
        return [node, *parse(f"{alias} = {node.name}").body]
