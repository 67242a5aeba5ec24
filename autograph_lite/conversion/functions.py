"""Converting one live function."""

from __future__ import annotations

import ast
import sys
from types import CodeType, FunctionType
from typing import Any

from autograph_lite.conversion import cache
from autograph_lite.conversion.linking import hold_place_of_runtime, link
from autograph_lite.conversion.marks import RUNTIME_ROOT, RuntimeBase, runtime_of
from autograph_lite.conversion.pass_registry import name_of
from autograph_lite.conversion.pipeline import run_passes
from autograph_lite.conversion.symbols import Symbol, record_symbol
from autograph_lite.converters.base import PipelineContext
from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.gc_pause import gc_paused
from autograph_lite.naming import Namer
from autograph_lite.options import Options, Variant
from autograph_lite.syntax.compiling import compile_function, without_header
from autograph_lite.syntax.limits import Headroom
from autograph_lite.syntax.parsing import measure, to_ast, to_gast
from autograph_lite.syntax.printing import unparse
from autograph_lite.syntax.source import NoSource, find_definition


def convert_function(
    fn: FunctionType,
    options: Options,
    runtime: RuntimeBase,
    variant: Variant,
    recursive_calls: frozenset[str] = frozenset(),
) -> FunctionType:
    """A converted function that shares the globals, cells and defaults of `fn`. `runtime` is that of `options`.

    A function that is already converted is returned as it is. Raises `NoSource` if there is no source.
    With the names of its `recursive_calls`, it gives the form that is suspended at those.
    """
    key = id(fn.__code__), id(runtime), recursive_calls or id(variant)
    entry = cache.entries.get(key)
    if entry is None:
        if runtime_of(fn.__code__, fn.__globals__) is not None:
            return fn
        # No lock is held: passes and imports run in here. Of two threads that race, the first one's result is kept.
        entry = cache.entries.setdefault(key, _new_entry(fn, options, runtime, variant, key))
    code, cell_order, problem, _, _ = entry
    if code is None:
        raise NoSource(problem)
    cells = fn.__closure__
    if cell_order is not None and cells is not None:
        cells = tuple([cells[index] for index in cell_order])
    converted = FunctionType(code, fn.__globals__, fn.__name__, fn.__defaults__, cells)
    converted.__qualname__ = fn.__qualname__
    converted.__kwdefaults__ = fn.__kwdefaults__
    return converted


def compiled_name(name: str, qualname: str, namespace: dict[str, Any]) -> str:
    """The Namer's name for a function. A member of a class keeps its own."""
    scope = qualname.rpartition(".")[0]
    is_member = bool(scope) and not scope.endswith(">") and name != "<lambda>"
    return Namer(namespace).compiled_function_name(name, owner_type=object if is_member else None)


def _new_entry(
    fn: FunctionType, options: Options, runtime: RuntimeBase, variant: Variant, key: cache.Key
) -> cache.Entry:
    original = fn.__code__
    try:
        with gc_paused(), Headroom(Location(original.co_filename, original.co_firstlineno)):
            code = _convert_code(original, fn.__globals__, options, runtime, variant, key[2])
    except NoSource as error:
        return cache.Entry(None, None, str(error), runtime, cache.watch(original, key))
    cell_order = None
    if code.co_freevars != original.co_freevars:
        cell_order = tuple(map(original.co_freevars.index, code.co_freevars))
    return cache.Entry(code, cell_order, "", runtime, cache.watch(original, key))


def _convert_code(
    original: CodeType,
    namespace: dict[str, Any],
    options: Options,
    runtime: RuntimeBase,
    variant: Variant,
    form: int | frozenset[str],
) -> CodeType:
    filename = original.co_filename
    location = Location(filename, original.co_firstlineno)
    definition = find_definition(original, namespace)
    function = without_header(definition.node)
    is_lambda = isinstance(function, ast.Lambda)
    module = ast.Module([ast.copy_location(ast.Expr(function), function) if is_lambda else function], [])
    depth, identifiers = measure(module, filename)
    namer = Namer(namespace)
    namer.reserve([*identifiers, *original.co_freevars])
    context = PipelineContext(namer, filename, namer.new_symbol(RUNTIME_ROOT, ()), variant, definition.class_name)
    context.recursive_calls = form if isinstance(form, frozenset) else frozenset()
    name = compiled_name(original.co_name, original.co_qualname, namespace)
    with Headroom(location, depth):
        tree = run_passes(to_gast(module, filename), context, options, location, original.co_freevars)
        attributes: list[ast.Attribute] = []
        (statement,) = to_ast(tree, attributes).body
        function = statement.value if isinstance(statement, ast.Expr) else statement
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            names = ", ".join(map(name_of, options.passes))
            cause = f"The passes ({names}) replaced {original.co_qualname} by what is not a function"
            raise ConversionError(message(location, cause, "Make them keep the def or the lambda."))
        if isinstance(function, ast.Lambda):
            source = f"{name} = {unparse(function)}"
        else:
            function.name = name
            source = unparse(function)
        hold_place_of_runtime(attributes, context.runtime_name)
        try:
            code = link(
                compile_function(function, original, definition.class_name), original, runtime, namer.generated_names
            )
        except SyntaxError as error:
            cause = f"Python cannot compile {original.co_qualname} once it is converted: {error.msg}"
            where = Location(filename, error.lineno or location.lineno)
            raise ConversionError(message(where, cause, "Split it into smaller functions.")) from error
    if options.verbose:
        print(f"# {location}\n{source}", file=sys.stderr)
    if context.recursive_calls:
        return code
    symbol = Symbol(name, original.co_name, filename, original.co_firstlineno, source)
    record_symbol(namespace.get("__name__"), original.co_qualname, symbol, code)
    return code
