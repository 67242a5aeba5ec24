"""Making freshly compiled code stand in for the original: its file, its names and its runtime."""

from __future__ import annotations

import ast
from collections.abc import Container
from types import CodeType
from typing import Any

from autograph_lite.conversion.marks import GENERATED, RuntimeBase, with_qualname
from autograph_lite.syntax.compiling import all_code, nested_code

_ITERABLE_COROUTINE = 0x100  # The flag that `types.coroutine` adds.
_NESTED = 0x10

# The runtime is a constant of the code, so that the function needs no new global and no new cell. `compile` takes
# only literals, so this one holds its place.
_PLACEHOLDER = "\0autograph_lite runtime\0"

_Key = tuple[str, int, tuple[str, ...]]


def hold_place_of_runtime(attributes: list[ast.Attribute], runtime_name: str) -> None:
    for attribute in attributes:
        if type(attribute.value) is ast.Name and attribute.value.id == runtime_name:
            attribute.value = ast.copy_location(ast.Constant(_PLACEHOLDER), attribute.value)


def link(compiled: CodeType, original: CodeType, runtime: RuntimeBase, generated: Container[str]) -> CodeType:
    """`compiled` with the runtime in place, and with the names that `original` and the code inside it have.

    A lambda of the passes, or a function with a `generated` name, takes the name of the user's function around it.
    That is what tracebacks, profilers and the frameworks' own errors then show.
    """
    written = set(map(_key, all_code(original)))

    def relink(code: CodeType, twin: CodeType | None, scopes: list[tuple[CodeType, dict[_Key, CodeType]]]) -> CodeType:
        """`twin` is the user's code that `code` stands for. `scopes` are the user's scopes around it."""
        marks: list[Any]
        if twin is not None:
            name, qualname, marks = twin.co_name, twin.co_qualname, [(twin,)]
            scopes = [*scopes, (twin, {_key(inner): inner for inner in nested_code(twin)})]
        elif code.co_name in generated or (code.co_name == "<lambda>" and _key(code) not in written):
            name, qualname, marks = scopes[-1][0].co_name, scopes[-1][0].co_qualname, [GENERATED + code.co_name]
        else:
            name, qualname, marks = code.co_name, f"{scopes[-1][0].co_qualname}.<locals>.{code.co_name}", []
        constants: list[Any] = []
        for constant in code.co_consts:
            if type(constant) is CodeType:
                # A generated lambda can pass for the user's on the same line, hence the search of outer scopes.
                key = _key(constant)
                constant = relink(constant, next((s[key] for _, s in reversed(scopes) if key in s), None), scopes)
            elif type(constant) is str and constant == _PLACEHOLDER:
                constant = runtime
            constants.append(constant)
        constants += [*marks, runtime]
        return with_qualname(code, qualname, constants, co_name=name, co_filename=original.co_filename)

    # A copy, because holding the original would keep its entry in the cache for ever.
    linked = relink(compiled, original.replace(), [])
    inherited = _ITERABLE_COROUTINE | _NESTED
    flags = linked.co_flags & ~inherited | original.co_flags & inherited
    return linked.replace(co_flags=flags)


def _key(code: CodeType) -> _Key:
    return code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount]
