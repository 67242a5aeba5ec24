"""The source that `to_code` gives for a live function or class."""

from __future__ import annotations
import __future__

import ast
import enum
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import gast

from autograph_lite.conversion.detaching import make_free_variables_global, mangle_private_names, name_the_class
from autograph_lite.conversion.emitting import emit
from autograph_lite.conversion.entities import class_location, not_convertible
from autograph_lite.conversion.marks import IMMUTABLE_TYPE, RUNTIME_ROOT, is_exempt, original_code
from autograph_lite.conversion.pipeline import run_passes
from autograph_lite.conversion.policy import is_user_function
from autograph_lite.conversion.wrappers import functions_in, innermost
from autograph_lite.converters.base import PipelineContext
from autograph_lite.errors import ConversionError, Location, message
from autograph_lite.naming import Namer
from autograph_lite.options import Options, Variant
from autograph_lite.syntax import templates
from autograph_lite.syntax.compiling import all_code, first_line
from autograph_lite.syntax.limits import Headroom
from autograph_lite.syntax.nodes import DEFINITIONS, Node, walk
from autograph_lite.syntax.parsing import measure, parse, to_ast, to_gast
from autograph_lite.syntax.source import Definition, NoSource, find_definition


def listing(entity: Any, options: Options, printer: str, caller: Location, is_chosen: Callable[[Any], Any]) -> str:
    """Source that defines the converted `entity`, and the helpers that it calls by name.

    `is_chosen` tells the functions in whose place the runtime may call another.
    """
    if isinstance(entity, type) and not entity.__flags__ & IMMUTABLE_TYPE:
        namespace = getattr(sys.modules.get(entity.__module__), "__dict__", {})
        builder = _Listing(namespace, class_location(entity, caller), options, is_chosen)
        builder.add_class(entity)
        return builder.text(printer)
    function = next(functions_in(entity), None)
    if function is None and callable(entity) and not isinstance(entity, type):
        target = getattr(entity, "__wrapped__", entity)
        function = next(functions_in(target), None) or next(functions_in(type(target).__call__), None)
        if function and not is_user_function(function, options.include):
            cause = f"A library defines how a {type(target).__qualname__} is called"
            raise ConversionError(message(caller, cause, "Give its class, or the method that you wrote."))
    if function is None:
        raise not_convertible(entity, caller)
    code = function.__code__
    builder = _Listing(function.__globals__, Location(code.co_filename, code.co_firstlineno), options, is_chosen)
    builder.add_function(function)
    return builder.text(printer)


class _Listing:
    def __init__(
        self, namespace: dict[str, Any], location: Location, options: Options, is_chosen: Callable[[Any], Any]
    ) -> None:
        self._namespace = namespace
        self._location = location
        self._options = options
        self._is_chosen = is_chosen
        self._namer = Namer(namespace)
        self._statements: list[Node] = []
        self._bodies: list[tuple[Node, CodeType]] = []  # Each function that is emitted, to look for helpers in.
        self._depth = 0

    def add_function(self, function: FunctionType) -> str:
        node = self._detached(function, self._expression("__class__"))
        own_name = function.__name__ if function.__name__.isidentifier() else function.__code__.co_name
        name = self._namer.compiled_function_name(own_name, function)
        self._fix_defaults(node.args, function, own_name)
        if isinstance(node, gast.Lambda):
            target = gast.Name(name, gast.Store(), None, None)
            node = gast.copy_location(gast.Assign([gast.copy_location(target, node)], node, None), node)
        else:
            node.name, node.decorator_list = name, []
        self._statements.append(node)
        return name

    def add_class(self, cls: type) -> None:
        if issubclass(cls, enum.Enum) and cls.__members__:
            cause = f"{cls.__qualname__} cannot be subclassed, since it is an enumeration with members"
            raise ConversionError(message(self._location, cause, "Use convert, or convert_source on its module."))
        methods = [
            function
            for member in vars(cls).values()
            for function in map(innermost, functions_in(member))
            if isinstance(function, FunctionType)
            and function.__code__.co_qualname == f"{cls.__qualname__}.{function.__code__.co_name}"
            and function.__code__.co_name not in ("<lambda>", "__annotate__")
            and not is_exempt(function)
            # One that was wrapped after its `def` is inherited, since its text would lose the wrapper.
            and (function is member or _definition(function).node.decorator_list)
        ]
        methods = sorted(dict.fromkeys(methods), key=lambda method: method.__code__.co_firstlineno)
        owner = cls.__qualname__.rpartition("<locals>.")[2]
        nodes = [self._detached(method, self._expression(owner)) for method in methods]
        name = self._namer.compiled_class_name(cls.__name__, cls)
        is_reachable = owner == cls.__qualname__ or any(owner in method.__code__.co_freevars for method in methods)
        if methods and not is_reachable:
            self._add_copy_of_class(name, methods)
            return
        # A decorator or a default may read a name of the class body, which a subclass's body does not see.
        headers = [part for node in nodes for part in (node.args, node.returns, *node.decorator_list) if part]
        read = {n.id for part in headers for n in walk(part) if type(n) is gast.Name and type(n.ctx) is gast.Load}
        defined = {node.name for node in nodes}
        borrowed = sorted(read.intersection(vars(cls)) - defined)
        if "__eq__" in defined and "__hash__" not in defined:
            borrowed.append("__hash__")
        lines = [repr(cls.__doc__)] if isinstance(cls.__doc__, str) else []
        lines += ["__slots__ = ()"] if "__slots__" in vars(cls) else []
        lines += [f"{attribute} = {owner}.{attribute}" for attribute in borrowed]
        statement = self._parsed(f"class {name}({owner}): {'; '.join(lines) or 'pass'}")
        statement.body = statement.body + nodes if lines or not nodes else nodes
        self._statements.append(statement)

    def _add_copy_of_class(self, name: str, methods: list[FunctionType]) -> None:
        """No name leads to a class that a function made, so its whole statement is emitted in place of a subclass."""
        original: Any = _definition(methods[0]).enclosing_class
        self._namer.reserve(measure(original, self._location.filename)[1])
        statement = to_gast(original, self._location.filename)
        codes = {method.__code__.co_firstlineno: original_code(method.__code__) for method in methods}
        self._bodies.clear()
        for part in statement.body:
            mangle_private_names(part, original.name)
            if isinstance(part, DEFINITIONS) and (code := codes.get(first_line(part))):
                make_free_variables_global(part, code, frozenset(code.co_freevars))
                self._bodies.append((part, code))
        statement.name = name
        self._statements.append(statement)

    def text(self, printer: str) -> str:
        if self._options.recursive:
            for node, code in self._bodies:  # It grows as helpers are found.
                self._rename_calls_of_helpers(node, code)
        filename = self._location.filename
        context = PipelineContext(self._namer, filename, self._namer.new_symbol(RUNTIME_ROOT, ()), Variant.STAGED)
        with Headroom(self._location, self._depth):
            module = to_ast(run_passes(gast.Module(self._statements, []), context, self._options, self._location))
            if any(code.co_flags & __future__.annotations.compiler_flag for _, code in self._bodies):
                module.body[:0] = parse("from __future__ import annotations").body
            return emit(module, context.runtime_name, self._options, printer, self._location)

    def _detached(self, function: FunctionType, owner: Node) -> Node:
        code = original_code(function.__code__)
        definition = _definition(function)
        depth, identifiers = measure(definition.node, code.co_filename)
        self._depth = max(self._depth, depth + 2)
        self._namer.reserve([*identifiers, *code.co_freevars])
        with Headroom(self._location, depth):
            node = to_gast(definition.node, code.co_filename)
            if definition.class_name:
                mangle_private_names(node, definition.class_name)
            if "__class__" in code.co_freevars:
                name_the_class(node, owner)
            make_free_variables_global(node, code, frozenset(code.co_freevars))
        self._bodies.append((node, code))
        return node

    def _rename_calls_of_helpers(self, function: Node, code: CodeType) -> None:
        # A name that is a variable anywhere in the function stays late-bound, which is always right.
        variables = {name for part in all_code(code) for name in part.co_varnames + part.co_cellvars + part.co_freevars}
        body = function.body if isinstance(function.body, list) else [function.body]
        nodes = [node for part in body for node in walk(part)]
        variables.update(n.id for n in nodes if isinstance(n, gast.Name) and not isinstance(n.ctx, gast.Load))
        variables.update(n.name for n in nodes if isinstance(getattr(n, "name", None), str))
        for node in nodes:
            if isinstance(node, gast.Call) and isinstance(node.func, gast.Name) and node.func.id not in variables:
                helper = self._namespace.get(node.func.id)
                if isinstance(helper, FunctionType) and self._is_helper(helper, node.func.id):
                    node.func.id = self._namer.renamed_calls.get(helper) or self.add_function(helper)

    def _is_helper(self, function: FunctionType, name: str) -> bool:
        if function.__globals__ is not self._namespace or function.__code__.co_qualname != name or is_exempt(function):
            return False
        try:
            return not (function.__closure__ or self._is_chosen(function) or _definition(function).node.decorator_list)
        except NoSource:
            return False

    def _fix_defaults(self, arguments: Node, function: FunctionType, name: str) -> None:
        """Give each default its value, which evaluating its expression again might not."""
        named = self._namespace.get(name)
        is_reachable = type(named) is FunctionType and original_code(named.__code__) == original_code(function.__code__)

        def fixed(node: Node, attribute: str, key: Any) -> Node:
            value = getattr(function, attribute)[key]
            if _is_simple(value):
                return templates.constant(value, node)
            if is_reachable and getattr(named, attribute) is getattr(function, attribute):
                return self._parsed(f"{name}.{attribute}[{key!r}]").value
            return node

        if len(function.__defaults__ or ()) == len(arguments.defaults):
            arguments.defaults = [fixed(node, "__defaults__", at) for at, node in enumerate(arguments.defaults)]
        for at, (parameter, node) in enumerate(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)):
            if node is not None and parameter.id in (function.__kwdefaults__ or ()):
                arguments.kw_defaults[at] = fixed(node, "__kwdefaults__", parameter.id)

    def _parsed(self, statement: str) -> Node:
        tree = ast.increment_lineno(parse(statement), self._location.lineno - 1)
        return to_gast(tree.body[0], self._location.filename)

    def _expression(self, text: str) -> Node:
        if not all(part.isidentifier() for part in text.split(".")):
            cause = f"Source cannot refer to a class named {text!r}"
            raise ConversionError(message(self._location, cause, "Use to_graph or convert."))
        return self._parsed(text).value


def _definition(function: FunctionType) -> Definition:
    return find_definition(original_code(function.__code__), function.__globals__)


def _is_simple(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_simple, value))
    return value is None or type(value) in (bool, int, float, str, bytes)
