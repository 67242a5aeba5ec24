#!/usr/bin/env python3
"""Put every function in the standard library's source through the pipeline, and compile it. Nothing is run.

    convert_standard_library.py [--every N] [--with-tests] [--emit]

Each outermost function and method is given both its bodies; the functions inside it are converted with it.
`--emit` also converts each file to source, and compiles that. The last line is the summary.
"""

import argparse
import inspect
import sys
import sysconfig
import tokenize
import warnings
from collections import Counter
from pathlib import Path
from types import CellType, FunctionType

import autograph_lite as ag
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.syntax.compiling import all_code, nested_code
from autograph_lite.syntax.source import NoSource


def is_function(code):
    """Not a class body, a comprehension or one of the scopes that annotations and type parameters get."""
    is_named = code.co_name == "<lambda>" or (code.co_name.isidentifier() and code.co_name != "__annotate__")
    return bool(code.co_flags & inspect.CO_NEWLOCALS) and is_named


def outermost_functions(code):
    for inner in nested_code(code):
        yield from [inner] if is_function(inner) else outermost_functions(inner)


def convert_file(path, emit, counts):
    try:
        with tokenize.open(path) as file:
            text = file.read()
        module = compile(text, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # The test suite has files that are wrong on purpose.
        return
    counts["files"] += 1
    for code in outermost_functions(module):
        function = FunctionType(code, {"__name__": "sample"}, None, None, tuple(CellType() for _ in code.co_freevars))
        try:
            assert runtime_of(ag.convert(function).__code__, {}) is not None, "it came back unconverted"
        except NoSource:
            counts["made by the compiler"] += 1  # Such as the value of a `type` statement.
        except Exception as error:
            report(f"{path}:{code.co_firstlineno}", error, counts)
        else:
            counts["functions"] += sum(map(is_function, all_code(code)))
    if emit:
        try:
            compile(ag.convert_source(text, str(path)), str(path), "exec", dont_inherit=True)
        except Exception as error:
            report(path, error, counts)


def report(place, error, counts):
    is_refusal = isinstance(error, ag.ConversionError) and "does not know the syntax" in str(error)
    counts["refused by name" if is_refusal else "failed"] += 1
    print(f"{place}: {type(error).__name__}: {error}", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Convert and compile every function of the standard library.")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--with-tests", action="store_true", help="take CPython's test suite too")
    parser.add_argument("--emit", action="store_true", help="convert each file to source too")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    left_out = {"site-packages", "dist-packages", *(() if args.with_tests else ("test", "tests", "idle_test"))}
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted(root.rglob("*.py")) if left_out.isdisjoint(path.relative_to(root).parts)]
    counts = Counter(failed=0)
    for path in paths[:: args.every]:
        convert_file(path, args.emit, counts)
    print(f"Python {sys.version.split()[0]}:", ", ".join(f"{count} {what}" for what, count in counts.most_common()))
    return int(counts["failed"] > 0 or not counts["functions"])


if __name__ == "__main__":
    sys.exit(main())
