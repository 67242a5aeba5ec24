"""What the analyses conclude about small functions."""

import ast
import symtable
import textwrap

import gast
import pytest
import snippets

from autograph_lite.analysis import scopes
from autograph_lite.analysis.assignment import Assignment
from autograph_lite.analysis.containers import literal_variables
from autograph_lite.analysis.helpers import direct_helpers
from autograph_lite.analysis.liveness import JumpTable, Liveness
from autograph_lite.syntax.parsing import to_gast


def function(body):
    return to_gast(ast.parse("def f(p):\n" + textwrap.indent(body, " ")), "<test>").body[0]


def test_locals_are_those_of_the_compiler():
    with open(snippets.__file__, encoding="utf-8") as file:
        text = file.read()
    tables = {table.get_name(): table for table in symtable.symtable(text, "<test>", "exec").get_children()}
    definitions = [node for node in to_gast(ast.parse(text), "<test>").body if isinstance(node, gast.FunctionDef)]
    assert len(definitions) > 40
    for definition in definitions:
        found, expected = scopes.Scope(definition).locals, set(tables[definition.name].get_locals())
        # From Python 3.12, the compiler lists the variables of an inlined comprehension too.
        inlined = [node.target for node in gast.walk(definition) if isinstance(node, gast.comprehension)]
        assert expected - scopes.bound_names(inlined) <= found <= expected, definition.name


@pytest.mark.parametrize(
    ("body", "doubtful"),
    [
        ("if p: a = 1\nreturn a", "a"),
        ("if p: a = 1\nelse: a = 2\nreturn a", ""),
        ("if p: a = 1\nelse: raise p\nreturn a", ""),
        ("for a in p: b = a\nreturn a, b", "ab"),
        ("while True:\n a = 1\n if p: break\nreturn a", ""),
        ("a = 1\nwhile p:\n p(a)\n del a", "a"),
        ("if p and (a := p()): return a", ""),
        ("if p or (a := p()): return a", "a"),
        ("with p: a = 1\nreturn a", "a"),
        ("try: a = 1\nexcept p as b: a = b\nreturn a, b", "b"),
        ("match p:\n case [a]: b = a\n case _: b = 0\nreturn a, b", "a"),
        ("a = 1\ndef g():\n nonlocal a\n del a\nreturn a", "a"),
    ],
)
def test_reads_that_may_be_unbound(body, doubtful):
    tree = function(body)
    assert {name.id for name in Assignment(tree, scopes.Scope(tree)).doubtful} == set(doubtful)


@pytest.mark.parametrize(
    ("rest", "needed"),
    [
        ("return a", "a"),
        ("a = 0\nreturn a + b", "b"),
        ("return [a for a in b]", "b"),
        ("p(lambda: a)\na = 0", "a"),
        ("try:\n a = p()\nexcept p:\n return a", "a"),
        ("while p:\n p(b)\n a = b = 0", "b"),
    ],
)
def test_variables_that_are_needed_after_a_branch(rest, needed):
    tree = function(f"if p: a = b = 1\n{rest}")
    liveness = Liveness(tree, JumpTable(), "ag__")
    assert liveness.needed("ab", liveness.after_arms[tree.body[0]][0]) == list(needed)


@pytest.mark.parametrize(
    ("body", "literal"),
    [
        ("a = []\nb, c = {}, p", "a b"),
        ("a = [p]\nif p: a = (1, 2)", "a"),
        ("a = []\na = p", ""),
        ("a = []\na += p", ""),
        ("p = []", ""),
        ("a, b = *p, []", ""),
        ("global a\na = []", ""),
        ("a = []\nlambda a: a[0]", ""),
        ("a = []\ndef g():\n nonlocal a\n a = p", ""),
    ],
)
def test_variables_that_hold_only_literals(body, literal):
    assert literal_variables(function(body)) == set(literal.split())


@pytest.mark.parametrize(
    ("body", "direct"),
    [
        ("def a(): a()\na()", "a"),
        ("def a(): b()\ndef b(): pass\n[a() for _ in p]", "ab"),
        ("def a(): pass\np(a)", ""),
        ("def a(): pass\nreturn lambda: a()", ""),
        ("def a(): pass\nreturn (a() for _ in p)", ""),
        ("def a(): pass\ndef b(): a()\nreturn b", ""),
        ("def a(): yield\na()", ""),
        ("@p\ndef a(): pass\na()", ""),
        ("def a(): pass\na = p\na()", ""),
        ("global a\ndef a(): pass\na()", ""),
    ],
)
def test_helpers_that_cannot_run_later(body, direct):
    assert set(direct_helpers(function(body))) == set(direct)
