"""Each snippet does the same converted as it does unconverted."""

import sys
import types

import pytest
import snippets
from modes import native_body, observe, unconverted

SNIPPETS = [f for name, f in vars(snippets).items() if type(f) is types.FunctionType and not name.startswith("_")]

TYPE_PARAMETERS = """
def generic(log):
    if log(True):
        def first[T: (int, str), *Rest, **Given](items: list[T]) -> T:
            return items[0] if items else T

        class Box[T: log("lazy bound") and int]:
            def kind(self):
                return T if self else None

        type Pair[K] = tuple[K, later]
    for later in (int, str):
        pass
    log("defined")
    return first([]), first.__type_params__, Box().kind().__bound__, Pair.__value__
"""
TEMPLATE_STRINGS = """
def template(log):
    for width in range(2):
        text = t"{log(1) and len('ab')!r:>{width}} and {[0][0] if width else None}"
        log((text.strings, text.interpolations))
"""


@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: snippet.__name__)
def test_a_snippet_does_the_same(snippet, run_converted):
    assert observe(run_converted, snippet) == observe(unconverted, snippet)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters are new in Python 3.12")
def test_type_parameters(import_text, run_converted):
    generic = import_text(TYPE_PARAMETERS).generic
    assert observe(run_converted, generic) == observe(unconverted, generic)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="template strings are new in Python 3.14")
def test_template_strings(import_text, run_converted):
    template = import_text(TEMPLATE_STRINGS).template
    assert observe(run_converted, template) == observe(unconverted, template)


def test_a_debugger_sees_the_same_lines_in_a_native_body():
    def lines(run):
        seen = []

        def trace(frame, event, argument):
            if event == "line" and frame.f_code.co_name == "loops_with_else":
                seen.append(frame.f_lineno)
            return trace

        outer = sys.gettrace()
        sys.settrace(trace)
        try:
            observe(run, snippets.loops_with_else)
        finally:
            sys.settrace(outer)
        return seen

    assert lines(native_body) == lines(unconverted) != []
