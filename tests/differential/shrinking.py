"""Makes a generated program smaller, for as long as it keeps its fault."""

import ast
import copy

BLOCKS = ("body", "orelse", "finalbody")


def shrink(source, still_fails):
    start = source.index("def program")
    header, tree = source[:start], ast.parse(source[start:])
    while True:
        before, position = ast.unparse(tree), 0
        while position < len(nodes := list(ast.walk(tree))):
            for field, smaller in list(reductions(nodes[position])):
                candidate = copy.deepcopy(tree)
                setattr(list(ast.walk(candidate))[position], field, copy.deepcopy(smaller))
                if is_valid(text := f"{header}{ast.unparse(candidate)}\n") and still_fails(text):
                    tree = candidate
                    break
            else:
                position += 1
        if ast.unparse(tree) == before:
            return f"{header}{before}\n"


def reductions(node):
    """Each field of the node, with a value that lacks a statement or a result, or has a block in place of its owner."""
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple) and len(items := node.value.elts) > 2:
        for index in range(1, len(items)):
            yield "value", ast.Tuple(items[:index] + items[index + 1 :], ast.Load())
    for field in BLOCKS if isinstance(node, ast.stmt | ast.ExceptHandler) else ():
        block = getattr(node, field, [])
        for index, statement in reversed(list(enumerate(block))):
            if isinstance(node, ast.While) and index <= 1:
                continue  # It may be what ends the loop.
            if ast.unparse(statement) in ("a = int(a)", "b = int(b)"):
                continue  # Without it the program would be about NumPy's integers.
            for replacement in [[], *filter(None, (getattr(statement, inner, None) for inner in BLOCKS))]:
                yield field, block[:index] + replacement + block[index + 1 :]


def is_valid(source):
    try:
        compile(source, "<smaller>", "exec")
    except SyntaxError:
        return False
    return True
