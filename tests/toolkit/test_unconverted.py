"""Each reason for which a function runs unconverted has its own message, and the remedy that it gives works."""

import calendar
import colorsys
import enum
import functools
import itertools
import json
import random
import re
import traceback
from pathlib import Path

import pytest

import autograph_lite as ag

jax = pytest.importorskip("jax")
jnp = jax.numpy

SIGN = "def sign(x):\n    return 1 if x > 0 else -1\n"


def sign(x):
    return 1 if x > 0 else -1


def run(function, argument=4, **options):
    return jax.jit(ag.convert(function, **options))(argument)


def refusal(function, pattern, **options):
    with pytest.raises(ag.StagingError, match=pattern) as caught:
        run(function, **options)
    return str(caught.value)


def included(text):
    return re.findall(r"'(\w+)'", re.search(r"include=\[(.*?)\]", text)[1])


def test_a_library_is_named_with_the_option_that_converts_it(stage):
    def program(year):
        return calendar.isleap(year)

    line = program.__code__.co_firstlineno + 1
    pattern = rf"unconverted.py:{line}: `calendar.isleap` needs .* the standard library .* Convert with include="
    with pytest.raises(ag.StagingError, match=pattern) as caught:
        stage(ag.convert(program), 1)
    graph = stage(ag.convert(program, include=included(str(caught.value))), 1)
    assert [bool(graph(year)) for year in (1900, 2024)] == [False, True]


def test_the_option_keeps_what_it_had():
    def program(n):
        return colorsys.rgb_to_hsv(calendar.isleap(n) * 1.0, 0.0, 0.0)[1]

    include = included(refusal(program, "`colorsys.rgb_to_hsv` needs", include=["calendar"]))
    assert include == ["calendar", "colorsys"] and run(program, include=include) == 1


def test_an_installed_package(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages" / "signs_package").mkdir(parents=True)
    (folder / "__init__.py").write_text(
        "from ._inner import sign\nexec('def made(x): return 1 if x else 0')\ndef apply(f, x): return f(x)\n"
    )
    (folder / "_inner.py").write_text(SIGN)
    monkeypatch.syspath_prepend(folder.parent)
    import signs_package

    text = refusal(lambda n: signs_package.sign(n), "`signs_package.sign` needs .* an installed package")
    assert run(lambda n: signs_package.sign(n), include=included(text)) == 1
    text = refusal(lambda n: signs_package.made(n), "made` needs .* has no source", include=["signs_package"])
    assert "include" not in text
    refusal(lambda n: signs_package.apply(sign, n), "is called by `signs_package.apply`.* Decorate `sign`")
    assert run(lambda n: signs_package.apply(ag.convert(sign), n)) == 1


def test_an_included_function_that_unconverted_code_calls():
    def program(n, test=calendar.isleap):
        return list(itertools.starmap(test, [(n,)]))[0]

    text = refusal(program, r"Hand over `autograph_lite.convert\(calendar.isleap\)`", include=["calendar"])
    assert "include" not in text and run(lambda n: program(n, ag.convert(calendar.isleap)))


def test_include_is_not_advised_where_it_cannot_help():
    colours = enum.Enum("Colours", "RED GREEN")
    assert "include" not in refusal(lambda n: colours(n).value, "`enum.* needs the value")
    pattern = r"test_unconverted.py:\d+: `random.Random.randint` is converted, but it cannot be staged"
    assert "include" not in refusal(lambda n: random.randint(0, n), pattern, include=["random"])


def test_a_function_that_is_marked():
    def outer(x):
        return [sign(each) for each in [x]][0]

    assert run(lambda n: outer(n)) == 1
    ag.do_not_convert(outer)
    refusal(lambda n: outer(n), "`sign` needs .* through `outer`, which is marked do_not_convert .* Take the mark off")


def test_a_conversion_that_is_not_recursive():
    refusal(lambda n: sign(n), "recursive=False .* Decorate `sign`", recursive=False)
    decorated = ag.convert(sign)
    assert run(lambda n: decorated(n), recursive=False) == 1
    refusal(lambda n: calendar.isleap(n), r"include=\['calendar'\] and recursive=True", recursive=False)


def test_a_function_with_no_source():
    namespace = {}
    exec(SIGN, namespace)
    refusal(lambda n: namespace["sign"](n), "`sign` needs .* has no source .*convert_source")
    exec(ag.convert_source(SIGN), namespace)
    assert run(lambda n: namespace["sign"](n)) == 1


def test_a_function_that_was_compiled_outside():
    compiled = jax.jit(sign)
    refusal(lambda n: compiled(n), "`sign` needs .* is called by `jax`.* Decorate `sign`")
    compiled = jax.jit(ag.convert(sign))
    assert run(lambda n: compiled(n)) == 1


def test_a_special_method_that_python_calls():
    class Signs:
        def __init__(self, x):
            self.x = x

        def __iter__(self):
            return iter([sign(self.x)])

    def program(n):
        for each in Signs(n):
            return each

    refusal(program, "through `Signs.__iter__`, which is called implicitly.* Decorate `Signs.__iter__`")
    Signs.__iter__ = ag.convert(Signs.__iter__)
    assert run(program) == 1


def test_a_function_that_is_written_in_c():
    assert "include" not in refusal(lambda n: len(hex(n)), "`hex` needs .* in C")


def test_a_cache():
    cached = functools.cache(sign)
    refusal(lambda n: cached(n), "a key of its cache .* Call `sign.__wrapped__`")
    assert run(lambda n: cached.__wrapped__(n)) == 1


def test_a_static_argument_of_the_frameworks():
    def program(n):
        return jnp.ones(8).reshape(n, -1)

    assert "include" not in refusal(program, "`reshape` needs .* a static argument")
    assert jax.jit(ag.convert(program), static_argnums=0)(4).shape == (4, 2)


def test_a_library_that_rejects_a_traced_argument_keeps_its_error_and_gets_a_note():
    with pytest.raises(TypeError, match="(?s)not JSON serializable.*`dumps` is not converted"):
        run(lambda n: json.dumps(n))
    with pytest.raises(TypeError) as caught:
        run(lambda n: json.dumps({1j}))
    assert "is not converted" not in str(getattr(caught.value, "__notes__", ""))


def test_the_frameworks_own_error_does_not_show_the_runtime():
    def program(n):
        while n < 9:
            n += calendar.isleap(n)

    with pytest.raises(ag.StagingError) as caught:
        run(program)
    cause = "".join(traceback.format_exception(caught.value.__cause__))
    assert "in program" in cause and str(Path(ag.__file__).parent) not in cause
