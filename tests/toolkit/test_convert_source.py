import pickle
import textwrap

import pytest

import autograph_lite as ag
from autograph_lite.syntax.printing import PRINTERS

MODULE = textwrap.dedent('''\
    """The docstring."""
    from __future__ import annotations

    seen = []

    def note(function):
        seen.append((function.__name__, function.__qualname__))
        return function

    @note
    def clip(x: Undefined):
        """Clips."""
        def inner():
            pass
        seen.append(inner.__qualname__)
        if x > 1:
            return 1
        return x

    if True:
        async def later():
            pass

    class Box:
        def __init_subclass__(cls):
            note(cls)

        def __side(self):
            return 2

    class Crate(Box):
        pass
''')


@pytest.mark.parametrize("printer", PRINTERS)
def test_the_module_replaces_the_original(import_text, is_converted, printer):
    source = ag.convert_source(MODULE, printer=printer)
    assert source.startswith("# Converted by autograph_lite, format 2.\n") and "def tf__clip(" in source
    module, original = import_text(source), import_text(MODULE)
    assert module.clip is module.tf__clip and module.later is module.tf__later and module.Box is module.TfBox
    assert is_converted(module.clip) and ag.convert(module.clip) is module.clip
    assert module.clip(5) == original.clip(5) and module.seen == original.seen
    assert (module.__doc__, module.clip.__doc__, module.Box()._Box__side()) == ("The docstring.", "Clips.", 2)
    assert pickle.loads(pickle.dumps((module.clip, module.Crate))) == (module.clip, module.Crate)


def test_keeping_names_adds_only_private_ones(import_text):
    added = vars(import_text(ag.convert_source(MODULE, rename=False))).keys() - vars(import_text(MODULE)).keys()
    assert added == {"_ag__"}


def test_names_of_the_module_are_not_taken(import_text):
    module = import_text(ag.convert_source("tf__f = _ag__ = 1\ndef f(x):\n    return _ag__ if x else tf__f + 1"))
    assert (module.tf__f_1(1), module.f(0)) == (1, 2)


def test_the_text_is_not_run():
    assert "raise SystemExit" in ag.convert_source("\ufeffraise SystemExit")


def test_an_empty_module(import_text):
    assert import_text(ag.convert_source("")).__doc__ is None


@pytest.mark.parametrize("text", ["x = 1\ndef f(:\n", "def f():\n    break", "x = 1\nnonlocal x"])
def test_a_syntax_error_has_its_line(text):
    with pytest.raises(ag.ConversionError, match=r"^m\.py:2: Syntax error"):
        ag.convert_source(text, "m.py")
