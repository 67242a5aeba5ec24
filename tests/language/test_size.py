"""Long and deeply nested functions convert and run, or are refused at once."""

import sys

import pytest
from modes import native_body, observe, unconverted

import autograph_lite as ag


def repeated(template, count):
    return "".join(template.format(number) for number in range(count))


LINES = """
    y = (y * 3 + {0}) % 1009
    if y > 500 and x:
        y -= x
    for step in range(2):
        if step:
            break
        y = abs(y)"""
LONG = {
    "elif arms": lambda n: "if x < 0: y = 0\n" + repeated("    elif x == {0}: y = x * {0}\n", n) + "    else: y = -x",
    "early returns": lambda n: "y = -x\n" + repeated("    if x == {0}: return x * {0}\n", n),
    "cases": lambda n: "y = -x\n    match x:\n" + repeated("        case {0}: y = x * {0}\n", n),
    "continues": lambda n: (
        "y = 0\n    for i in (0, 1):\n" + repeated("        if x == {0}: continue\n        y += i\n", n)
    ),
    "operands": lambda n: "y = " + repeated("x == {0} or ", n) + "x < 0",
    "conditional expressions": lambda n: "y = " + repeated("x * {0} if x == {0} else ", n) + "-x",
    "terms": lambda n: "y = " + repeated("x * {0} + ", n) + "x",
    "lines": lambda n: "y = x" + repeated(LINES, n),
}
STAGED_SIZES = {"elif arms": 150, "early returns": 150, "conditional expressions": 30, "lines": 20}


def long_function(import_text, shape, size):
    return import_text(f"def f(x):\n    {LONG[shape](size)}\n    return y\n".encode()).f


@pytest.mark.parametrize("shape", LONG)
def test_a_long_function_runs(shape, import_text, run_converted):
    function = long_function(import_text, shape, 150)
    for x in 149, 150:
        assert run_converted(function, x) == function(x)


@pytest.mark.parametrize("shape", LONG)
def test_a_long_function_stages(shape, import_text):
    jax = pytest.importorskip("jax")
    size = STAGED_SIZES.get(shape, 45)  # Staged branches may nest 40 deep.
    function = long_function(import_text, shape, size)
    staged, inputs = jax.jit(ag.convert(function)), (0, size // 2, size - 1, size)
    assert list(map(staged, inputs)) == list(map(function, inputs))


def test_five_thousand_lines(import_text):
    function = long_function(import_text, "lines", 715)
    assert native_body(function, 3) == function(3)


def test_fifteen_hundred_elif_arms(import_text):
    function = long_function(import_text, "elif arms", 1500)
    assert native_body(function, 1499) == function(1499)


NESTED = {
    "if": ("if log({0}) >= 0:", ""),
    "for": ("for _ in [log({0})]:", ""),
    "while": ("while log({0}) >= 0:", ""),
    "with": ("with suppress(KeyError):", ""),
    "try": ("try:", "except KeyError: log({0})"),
    "finally": ("try:", "finally: log({0})"),
}


def nested_function(import_text, kinds, depth, innermost="if log(1): return 1 / 0"):
    levels = [NESTED[kinds[level % len(kinds)]] for level in range(depth)]
    lines = [" " * level + opening.format(level) for level, (opening, _) in enumerate(levels, 1)]
    lines.append(" " * (depth + 1) + innermost)
    lines += reversed([" " * level + closing.format(level) for level, (_, closing) in enumerate(levels, 1)])
    return import_text("\n".join(["from contextlib import suppress", "def f(log):", *lines, ""]).encode()).f


@pytest.mark.parametrize("kinds", [["for"], ["while"], ["with"], ["try"], ["finally"], ["for", "with", "try"]], ids=str)
def test_as_many_blocks_as_python_allows(kinds, import_text, run_converted):
    function = nested_function(import_text, kinds, 19 if "try" in kinds else 20)
    assert observe(run_converted, function) == observe(unconverted, function)


def test_as_many_managers_as_python_allows(import_text, run_converted):
    managers = repeated("nullcontext(log({0})), ", 20)
    function = import_text(f"from contextlib import nullcontext\ndef f(log):\n with ({managers}):\n  return 1").f
    assert observe(run_converted, function) == observe(unconverted, function)


def test_ninety_levels_of_if(import_text, run_converted):
    function = nested_function(import_text, ["if"], 90)
    assert observe(run_converted, function) == observe(unconverted, function)


def test_a_yield_under_too_many_blocks_is_refused(import_text):
    with pytest.raises(ag.ConversionError, match=r"\.py:\d+: .*too many statically nested blocks"):
        ag.convert(nested_function(import_text, ["with"], 18, "yield"))


def test_a_tree_deeper_than_the_limit_is_refused():
    limit = sys.getrecursionlimit()
    with pytest.raises(ag.ConversionError, match="nests deeper"):
        ag.convert_source(f"def f(x):\n    {LONG['terms'](2500)}\n")
    assert sys.getrecursionlimit() == limit
