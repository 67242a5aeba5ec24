import inspect
import sys

import pytest

import autograph_lite as ag
from autograph_lite.syntax.printing import PRINTERS

SHAPES = '''
    from __future__ import annotations
    import functools

    def is_even(n: Undefined):
        return True if n == 0 else is_odd(n - 1)

    def is_odd(n):
        return False if n == 0 else is_even(n - 1)

    @functools.cache
    def cached(n):
        return n

    def main(n, is_odd=None):
        """Parity."""
        return is_even(n), is_even(cached(n + 1)), is_odd and is_odd(n)

    class Base:
        def size(self):
            return 1

    class Box(Base):
        DEFAULT = 3

        def __init__(self, side=DEFAULT):
            self.__side = side

        def size(self):
            if self.__side > 0:
                return super().size() + self.__double
            return __class__

        @property
        def __double(self):
            return 2 * self.__side
'''


def run(source, function):
    namespace = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    exec(source, namespace)
    return namespace


@pytest.mark.parametrize("printer", PRINTERS)
def test_helpers_are_emitted_once_and_other_calls_stay_late_bound(import_text, printer):
    module = import_text(SHAPES)
    source = ag.to_code(module.main, printer=printer)
    assert source.splitlines()[0] == "# Converted by autograph_lite, format 2."
    assert [source.count(f"def tf__{name}(") for name in ("main", "is_even", "is_odd", "cached")] == [1, 1, 1, 0]
    converted = run(source, module.main)["tf__main"]
    assert converted(3, str) == (False, True, "3") and converted.__doc__ == "Parity."
    assert source == ag.to_code(ag.convert(module.main), printer=printer)


def test_without_recursion_only_the_function_is_emitted(import_text):
    source = ag.to_code(import_text(SHAPES).main, recursive=False, checks=False)
    assert "tf__is_even" not in source and "ag__(2, recursive=False, checks=False)" in source


def test_the_text_is_the_same_in_every_process(run_python):
    script = "import autograph_lite as ag, difflib; print(ag.to_code(difflib.context_diff))"
    assert run_python("-c", script).stdout == run_python("-c", script).stdout


def test_a_class_keeps_super_and_private_names(import_text):
    module = import_text(SHAPES)
    converted = run(ag.to_code(module.Box), module.main)["TfBox"]
    assert issubclass(converted, module.Box)
    assert converted().size() == 7 and converted(0).size() is module.Box


def test_a_method_alone(import_text):
    module = import_text(SHAPES)
    assert run(ag.to_code(module.Box.size), module.Box.size)["tf__size"](module.Box(2)) == 5


def test_a_class_made_by_a_function():
    class Local(dict):
        __limit = 2

        def clipped(self):
            return super().__len__() if len(self) < self.__limit else self.__limit

    namespace = {}
    exec(ag.to_code(Local), namespace)
    assert [namespace["TfLocal"].fromkeys(range(n)).clipped() for n in (1, 5)] == [1, 2]


def test_closure_variables_become_globals_of_the_namespace():
    total, step = 10, 5

    def add(x, step=step):
        nonlocal total

        def again():
            nonlocal total, x
            total, x = total + x, 0

        if x:
            total += step
        again()
        return total, x

    namespace = run(ag.to_code(add), add)
    assert namespace["tf__add"](1) == (16, 0) and (namespace["total"], total) == (16, 10)


def test_a_lambda_and_a_taken_name(import_text):
    module = import_text("tf__lambda = 0\nf = lambda x: x or 7")
    assert run(ag.to_code(module.f), module.f)["tf__lambda_1"](0) == 7


@pytest.mark.parametrize("printer", PRINTERS)
def test_slices_and_awkward_f_strings(printer):
    class Echo:
        def __getitem__(self, key):
            return key

    def f(x, y):
        return x[:, None], f"""{y if y > 0 else "it's"!r:>{y + 9}}\n\\{y and "q"}"""

    assert run(ag.to_code(f, printer=printer), f)["tf__f"](Echo(), 0) == f(Echo(), 0)


@pytest.mark.parametrize(
    "text",
    [
        "match 1:\n    case 1: pass",
        "try: pass\nexcept* OSError: pass",
        *["type X = int", "def f[T](x: T): pass"] * (sys.version_info >= (3, 12)),
    ],
)
def test_astunparse_refuses_what_it_would_misprint(text):
    with pytest.raises(ag.ConversionError, match=r"m.py:2: astunparse cannot print"):
        ag.convert_source("\n" + text, "m.py", printer="astunparse")


def test_an_unknown_printer():
    with pytest.raises(ValueError, match="printer"):
        ag.to_code(run, printer="black")


def test_defaults_are_the_functions_own(import_text):
    module = import_text("""
        SCALE = (1, 2)
        def helper(scale=SCALE, *, seen=[]):
            seen.append(0)
            return scale[0], len(seen)
        def main():
            return helper()
        SCALE = (7,)
        main()
    """)
    assert run(ag.to_code(module.main), module.main)["tf__main"]() == (1, 2)


def test_a_method_that_was_wrapped_later_keeps_its_wrapper(import_text):
    module = import_text("""
        import functools
        class C:
            def size(self):
                return 1
            def unit():
                return 2
            unit = staticmethod(unit)
        C.size = functools.wraps(C.size)(lambda self, inner=C.size: inner(self) + 100)
    """)
    instance = run(ag.to_code(module.C), module.C.unit)["TfC"]()
    assert (instance.size(), instance.unit()) == (101, 2)


def test_what_source_cannot_stand_for_is_refused(import_text):
    module = import_text("""
        import argparse, enum
        class Colour(enum.Enum):
            RED = 1
        class Kind(argparse.FileType):
            pass
    """)
    for entity, text in (module.Colour, "enumeration"), (module.Kind(), "A library defines"):
        with pytest.raises(ag.ConversionError, match=text):
            ag.to_code(entity)
