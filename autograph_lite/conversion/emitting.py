"""The stored format of emitted source."""

from __future__ import annotations

import ast
import sys
from typing import Any

from autograph_lite.conversion.pass_registry import name_of, passes
from autograph_lite.errors import Location
from autograph_lite.options import Options
from autograph_lite.syntax.parsing import parse
from autograph_lite.syntax.printing import print_module

FORMAT_VERSION = 2
HEADER = "# Converted by autograph_lite, format"


def emit(module: ast.Module, runtime_name: str, options: Options, printer: str, location: Location) -> str:
    """The text of a converted module, headed by its format and the lines that load the runtime."""
    start = 0 if ast.get_docstring(module, clean=False) is None else 1
    while start < len(module.body) and _is_future_import(module.body[start]):
        start += 1
    module.body[start:start] = _preamble(runtime_name, options)
    text = f"{HEADER} {FORMAT_VERSION}.\n{print_module(module, printer, location)}"
    if options.verbose:
        print(text, file=sys.stderr)
    return text


def _is_future_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__" and not statement.level


def _preamble(runtime_name: str, options: Options) -> list[ast.stmt]:
    # Text cannot hold an object, so callees get those passes that can be found again by name.
    names = map(name_of, options.passes)
    stored: dict[str, Any] = options._replace(passes=tuple(n for n in names if n in passes), verbose=False)._asdict()
    keywords = "".join(f", {key}={value!r}" for key, value in stored.items() if value != Options._field_defaults[key])
    return parse(
        f"from autograph_lite.runtime import load as {runtime_name}\n"
        f"{runtime_name} = {runtime_name}({FORMAT_VERSION}{keywords})"
    ).body
