import ast
import importlib.machinery
import linecache
import posixpath
import sys
import warnings
import zipfile
import zipimport
from pathlib import Path

import pytest

import autograph_lite as ag

TEXT = "def f(x):\n    if x > 0:\n        return 'é'\n    return x + 1\n"

FORMS = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "tabs": TEXT.replace("    ", "\t").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "coding line": ("# coding: latin-1\n" + TEXT).encode("latin-1"),
    "form feeds": ("\f\n# \f \u2028\n" + TEXT.replace("    return x", "\f\n    return x")).encode(),
    "no last newline": TEXT.rstrip().encode(),
    "text at the margin": ("if 1:\n def f(x):\n  '''\n'''\n# c\n  return 'é' if x > 0 else x + \\\n1\n").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(import_text, form):
    converted = ag.convert(import_text(FORMS[form], "mes données/à faire.py").f)
    assert (converted(1), converted(-3)) == ("é", -2)


@pytest.mark.parametrize("form", ["crlf", "bom", "coding line", "form feeds"])
def test_zip_imports(tmp_path, form):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("zipped.py", FORMS[form])
    spec = zipimport.zipimporter(str(tmp_path / "code.zip")).find_spec("zipped")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert ag.convert(module.f)(1) == "é"


def test_a_frozen_module():
    assert ag.convert(posixpath.basename)("a/b") == "b"


def test_several_lambdas_on_a_line(import_text):
    module = import_text(
        "import math\n"
        "fs = [lambda x: x + 1, lambda x: x - 1, lambda x: 1, lambda x: 1.0, lambda x: math.sqrt(x), lambda y: -y]\n"
        "outer = lambda x, d=lambda x: x * 3: lambda y: x * y\n"
        "fs += [outer(5), outer.__defaults__[0]]"
    )
    assert repr([ag.convert(f)(4) for f in module.fs]) == repr([f(4) for f in module.fs])
    assert ag.convert(module.outer)(2)(3) == 6


def test_lambdas_without_columns(run_python, tmp_path):
    (tmp_path / "m.py").write_text(
        "import autograph_lite as ag\n"
        "print([ag.convert(f)(5, 2) for f in (lambda a, b: a - b, lambda a, b: b - a, lambda a, b: a + b)])"
    )
    assert run_python("-X", "no_debug_ranges", "m.py").stdout == "[3, -3, 7]\n"


def test_two_definitions_of_one_name(import_text):
    module = import_text("def f(): return 1\nfirst = f\ndef f(): return 2\ndef nan(): return 1e999 - 1e999")
    assert (ag.convert(module.first)(), ag.convert(module.f)(), str(ag.convert(module.nan)())) == (1, 2, "nan")


@pytest.mark.parametrize(
    "edit", [("x + 1", "x - 1"), ("'é'", "'è'"), ("def f", "def g"), ("(x):", "(x:"), ("x + 1", "x + 1.")]
)
def test_an_edit_is_never_staged(import_text, edit):
    module = import_text(TEXT)
    Path(module.__file__).write_text(TEXT.replace(*edit), encoding="utf-8")
    for convert in (ag.convert, ag.to_code):
        with pytest.raises(ag.ConversionError, match=r"\.py:1: The source of f has changed .* Reload"):
            convert(module.f)


def test_an_edit_elsewhere_in_the_file_does_no_harm(import_text):
    module = import_text(TEXT)
    Path(module.__file__).write_text("def g():\n    pass\n\n" + TEXT, encoding="utf-8")
    with pytest.raises(TypeError) as raised:
        ag.convert(module.f)(None)
    assert raised.traceback[1].lineno + 1 == 2


def test_no_source_says_what_to_do(import_text):
    namespace = {}
    exec(TEXT, namespace)
    deleted = import_text(TEXT)
    Path(deleted.__file__).unlink()
    for function in (namespace["f"], namespace["f"], deleted.f):
        with pytest.raises(ag.ConversionError, match=r":1: There is no source for f\. Define it in a file"):
            ag.convert(function)


def test_a_scope_that_is_no_def_has_no_source(import_text):
    module = import_text("import sys\ncode = sys._getframe().f_code")
    with pytest.raises(ag.ConversionError, match="no source for <module>"):
        ag.convert(type(add_check)(module.code, vars(module)))


def test_a_cell_that_is_compiled_a_statement_at_a_time(monkeypatch):
    namespace = {"ag": ag}
    for factor in (2, 3):
        cell = f"import math\n@ag.convert\ndef f(x):\n    return math.floor(x) * {factor}\n"
        monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(True), "<cell>"))
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
        assert namespace["f"](1.5) == factor


def test_ipython_cells_run_twice(run_python, tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = "import asyncio, math\n%pwd\nawait asyncio.sleep(0)\n@ag.convert\ndef f(x):\n    return math.floor(x) * N\n"
    cells = ["import autograph_lite as ag"] + [cell.replace("N", n) + "print(f(1.5))" for n in "223"]
    script = f"import IPython\nshell = IPython.InteractiveShell()\nfor c in {cells}: shell.run_cell(c).raise_error()"
    assert run_python("-c", script).stdout.split() == ["2", "2", "3"]


def test_a_function_whose_asserts_pytest_rewrote():
    def f(x):
        assert x > 0, "positive"
        return x

    assert "@pytest_ar" in f.__code__.co_names
    assert ag.convert(f)(1) == 1


def rewriting_loader(rewrite):
    class Loader(importlib.machinery.SourceFileLoader):
        def source_to_code(self, data, path, **options):
            tree = ast.parse(data)
            rewrite(tree.body[0])
            return compile(ast.fix_missing_locations(tree), path, "exec")

    return Loader


def add_check(function):
    check = ast.Expr(ast.Call(ast.Name("id", ast.Load()), [ast.Name("x", ast.Load())], []))
    function.body.insert(0, check)


def test_a_hook_that_adds_checks(import_text):
    assert ag.convert(import_text(TEXT, loader=rewriting_loader(add_check)).f)(-3) == -2


@pytest.mark.parametrize("edit", [("x + 1", "x - 1"), ("    return x + 1\n", "")])
def test_an_edit_under_a_hook_is_never_staged(import_text, edit):
    module = import_text(TEXT, loader=rewriting_loader(add_check))
    Path(module.__file__).write_text(TEXT.replace(*edit), encoding="utf-8")
    with pytest.raises(ag.ConversionError, match="has changed"):
        ag.convert(module.f)


def test_a_hook_that_changes_the_meaning_is_refused(import_text):
    module = import_text(TEXT, loader=rewriting_loader(lambda f: setattr(f.body[1].value, "op", ast.Mult())))
    with pytest.raises(ag.ConversionError, match="import hook"):
        ag.convert(module.f)


def test_the_import_hook_of_jaxtyping(run_python, tmp_path):
    pytest.importorskip("jaxtyping")
    (tmp_path / "hooked.py").write_text(
        "import autograph_lite as ag\n"
        "@ag.convert\n"
        "def f(x: int):\n"
        "    def inner(y: int):\n"
        "        return y + 1\n"
        "    return inner(x) if x else 0\n"
    )
    script = "import jaxtyping\nwith jaxtyping.install_import_hook('hooked', None): import hooked\nprint(hooked.f(2))"
    assert run_python("-c", script).stdout == "3\n"


def test_warnings_of_the_compiler_are_not_repeated(import_text):
    with pytest.warns((SyntaxWarning, DeprecationWarning)):
        module = import_text("def f(x):\n    return x is 1, '\\d'")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        filters = list(warnings.filters)
        assert ag.convert(module.f)(2) == (False, "\\d") and warnings.filters == filters


def test_future_annotations_are_kept(import_text):
    module = import_text("from __future__ import annotations\ndef f():\n    def g(x: Later): pass\n    return g")
    assert ag.convert(module.f)().__annotations__ == {"x": "Later"}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters(import_text):
    module = import_text("class C[T]:\n    def m[U](self, x: U) -> T:\n        return (T, U) if x else None")
    converted = ag.convert(module.C.m)
    assert converted(None, 1) == module.C().m(1) and converted.__type_params__ == module.C.m.__type_params__
