"""What a generated program must give: plain Python's outcome, on inputs for which float32 cannot change it."""

import ast
import types
from typing import NamedTuple

import numpy as np

# Multiples of 1/256 below 512 take 17 bits, so float32 adds a loop's worth of them exactly, in any order.
GRID, LARGEST_FLOAT = 256, 512
LARGEST_INTEGER_BITS = 4096  # Repeated squaring would not end.


class Unfit(BaseException):
    """This input cannot judge the program. No handler of the program's catches it."""


class Expected(NamedTuple):
    outcome: list | Exception
    integer_bits: int  # Of the widest Python integer on the way.


class Watched(ast.NodeTransformer):
    """Passes the value of each expression through `watch`."""

    def visit(self, node):
        if isinstance(node, ast.pattern):
            return node
        node = self.generic_visit(node)
        is_read = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Load)
        if is_read or isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Call, ast.Constant)):
            return ast.Call(ast.Name("watch", ast.Load()), [node], [])
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):  # The result may never be read.
            return [node, *ast.parse(f"watch({node.target.id})").body]
        return node


def rounding(function):
    """Its results are NumPy's float64, which nothing else makes and arithmetic keeps: that marks them as rounded."""
    return lambda *arguments: function(*map(np.float64, arguments))


ROUNDING = {name: rounding(getattr(np, name)) for name in ("sqrt", "log", "sin", "divide")}
NUMPY = types.SimpleNamespace(**vars(np) | ROUNDING)


def require_exact(value):
    for number in np.ravel(value).tolist():
        if number != np.inf and not (abs(number) < LARGEST_FLOAT and (number * GRID).is_integer()):
            raise Unfit


def outcome(function, *arguments):
    try:
        result = function(*arguments)
        return [np.asarray(leaf).tolist() for leaf in (result if isinstance(result, (tuple, list)) else [result])]
    except Exception as error:
        return error


def copies(arguments):
    return [argument.copy()[()] for argument in arguments]


def expectations(source, namespace, inputs):
    """An `Expected` for each input, or None where it is unfit."""
    widest = 0

    def watch(value):
        nonlocal widest
        if isinstance(value, int):
            widest = max(widest, (~value if value < 0 else value).bit_length())
            if widest > LARGEST_INTEGER_BITS:
                raise Unfit
        elif type(value) is float or (isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.float32):
            require_exact(value)
        return value

    definition = Watched().visit(ast.parse(source[source.index("def program") :]))
    scope = {**namespace, "watch": watch}
    exec(compile(ast.fix_missing_locations(definition), "<watched>", "exec"), scope)
    results = []
    for arguments in inputs:
        widest = 0
        try:
            results.append(Expected(outcome(scope["program"], NUMPY, *copies(arguments)), widest))
        except Unfit:
            results.append(None)
    return results
