"""Compiling one function apart from its module."""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from autograph_lite.syntax.parsing import compile_quietly, parse

FUTURE_FLAGS = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag


def nested_code(code: CodeType) -> list[CodeType]:
    """The code objects directly inside `code`."""
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def all_code(code: CodeType) -> Iterator[CodeType]:
    """`code` and every code object inside it."""
    pending = [code]
    while pending:
        yield (code := pending.pop())
        pending += nested_code(code)


def first_line(node: Any) -> int:
    """The ``co_firstlineno`` of a def, a lambda or a class: decorators count."""
    line: int = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return line


def without_header(function: Any) -> Any:
    """A shallow copy of an ``ast`` def or lambda, less all that its definition evaluates."""

    def bare(parameter: Any) -> Any:
        return parameter and ast.copy_location(ast.arg(parameter.arg, None), parameter)

    function, old = copy.copy(function), function.args
    function.args = ast.arguments(
        posonlyargs=[bare(parameter) for parameter in old.posonlyargs],
        args=[bare(parameter) for parameter in old.args],
        vararg=bare(old.vararg),
        kwonlyargs=[bare(parameter) for parameter in old.kwonlyargs],
        kw_defaults=[None] * len(old.kwonlyargs),
        kwarg=bare(old.kwarg),
        defaults=[],
    )
    if not isinstance(function, ast.Lambda):
        function.decorator_list, function.returns, function.type_params = [], None, []
    return function


def compile_function(function: Any, like: CodeType, class_name: str | None) -> CodeType:
    """The code of an ``ast`` def or lambda, with the first line, free variables and features of `like`."""
    function = without_header(function)
    if isinstance(function, ast.Lambda):
        statement = ast.copy_location(ast.Expr(function), function)
    else:
        statement = function
        function.name = "<function>"  # Its own name would become a variable of the shell.
        line = like.co_firstlineno
        function.decorator_list = [ast.Constant(None, lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)]
    code = compile_quietly(in_shells([statement], like.co_freevars, class_name), like.co_flags & FUTURE_FLAGS)
    for _ in range(3 if class_name else 2):
        (code,) = nested_code(code)
    result: CodeType = code
    return result


def in_shells(body: list[Any], free_names: Sequence[str], class_name: str | None = None) -> ast.Module:
    """`body` inside a function that binds `free_names`, inside a class that mangles private names."""
    # The class is outermost, so that its name stays a global.
    module: Any = parse("class shell:\n def shell(): pass" if class_name else "def shell(): pass")
    shell = module.body[0]
    if class_name:
        shell.name, shell = class_name, shell.body[0]
    shell.args.args = [ast.copy_location(ast.arg(name, None), shell) for name in free_names]
    shell.body = body
    result: ast.Module = module
    return result
