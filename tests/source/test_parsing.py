import argparse
import ast
import inspect
import sys

import gast
import pytest

import autograph_lite as ag
from autograph_lite.syntax import parsing
from autograph_lite.syntax.limits import MAX_DEPTH


@pytest.mark.parametrize("module", [argparse, inspect])
def test_the_translators_agree_with_gast_and_lose_nothing(module):
    tree = ast.parse(inspect.getsource(module))
    translated = parsing.to_gast(tree, "m.py")
    assert ast.dump(translated) == ast.dump(gast.ast_to_gast(tree))
    assert ast.dump(parsing.to_ast(translated), include_attributes=True) == ast.dump(tree, include_attributes=True)


def test_unknown_nodes_and_fields_are_refused_by_name():
    unless = type("Unless", (ast.stmt,), {"_fields": ()})(lineno=4)
    lazy = type("Import", (ast.stmt,), {"_fields": ("names", "is_lazy")})(names=[], is_lazy=1, lineno=4)
    for node, name in ((unless, "Unless"), (lazy, "Import.is_lazy")):
        with pytest.raises(ag.ConversionError, match=f"m.py:4: .* syntax {name}"):
            parsing.to_gast(ast.Module([node], []), "m.py")


@pytest.mark.parametrize(
    "text",
    [
        "x = " + "+".join("a" * (MAX_DEPTH + 1)),
        "x = " + "+".join("a" * 20_000),
        "x = " + "-" * 20_000 + "1",
        "x = " + "(" * 500 + ")" * 500,
    ],
    ids=["just over", "far over", "parser stack", "brackets"],
)
def test_nesting_past_the_limit_is_refused(text):
    with pytest.raises(ag.ConversionError, match=r"m.py:1: .*nest"):
        ag.convert_source(text, "m.py")


def test_size_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_NODES", 100)
    with pytest.raises(ag.ConversionError, match="limit of 100 syntax nodes"):
        ag.convert_source("x = 1\n" * 100)


def test_a_deep_tree_converts_at_a_deep_stack_and_the_limit_is_put_back(import_text):
    arms = "".join(f"    elif x == {i}:\n        y = {2 * i}\n" for i in range(200))
    module = import_text(f"def f(x):\n    if x < 0:\n        y = 0\n{arms}    return y\n")
    limit = sys.getrecursionlimit()

    def descend():
        try:
            return descend()
        except RecursionError:
            return ag.convert(module.f)

    assert descend()(199) == 398
    assert sys.getrecursionlimit() == limit


def test_attributes_that_other_tools_leave_on_shared_nodes(monkeypatch):
    tree = ast.parse("x = y")
    monkeypatch.setattr(tree.body[0].value.ctx, "parent", tree, raising=False)  # As IPython's tracebacks do.
    assert "x = y" in ag.convert_source("x = y")
    assert ag.convert(lambda x: x or 3)(0) == 3


def test_an_integer_with_too_many_digits_to_print():
    namespace = {}
    exec(ag.convert_source("x = 0x" + "f" * 5000), namespace)
    assert namespace["x"] == 16**5000 - 1
