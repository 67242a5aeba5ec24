import colorsys
import contextlib
import dataclasses
import enum
import functools
import gc
import inspect
import json
import pickle
import sys
import traceback
import types
import typing

import pytest

import autograph_lite as ag
from autograph_lite.conversion.marks import is_exempt, runtime_of
from autograph_lite.conversion.policy import is_user_code


def magnitude(x, /, scale=2, *, shift: int = 0) -> int:
    """The size of x."""
    if x < 0:
        x = -x
    return x * scale + shift


class Base:
    def size(self):
        return 1


class Box(Base):
    __slots__ = ("__side",)

    def __init__(self, side):
        self.__side = side

    def size(self):
        return super().size() + (self.__side if self.__side > 0 else 0)

    def __call__(self, x):
        return x if x > self.__side else Box


def test_the_stand_in_looks_like_the_original(is_converted):
    for converted in (ag.convert(magnitude), ag.convert(recursive=False)(magnitude)):
        assert is_converted(converted) and not is_converted(magnitude)
        assert converted(-3, shift=1) == 7
        assert inspect.signature(converted) == inspect.signature(magnitude)
        for attribute in ("__name__", "__qualname__", "__doc__", "__module__"):
            assert getattr(converted, attribute) == getattr(magnitude, attribute)
        assert ag.convert(converted) is converted


def test_to_graph_shares_globals_cells_and_defaults():
    count = 0

    def bump(seen=[]):
        nonlocal count
        if count < 5:
            count += 1
            seen.append(count)

    before = set(globals())
    converted = ag.to_graph(bump)
    converted()
    bump()
    assert (converted.__name__, count, bump.__defaults__) == ("tf__bump", 2, ([1, 2],))
    assert converted.__globals__ is globals() and set(globals()) == before
    assert ag.to_graph(lambda: 0).__name__ == "tf__lambda"
    assert ag.to_graph(Box.size).__name__ == "size"


def test_closures_of_one_definition_are_converted_once():
    def make(n):
        return lambda x: x if x > n else n

    converted = [ag.convert(make(n)) for n in range(100)]
    assert len({id(function.__code__) for function in converted}) == 1
    assert [function(50) for function in converted] == [max(50, n) for n in range(100)]


def test_equal_code_from_two_files_is_kept_apart(import_text):
    first, second = (import_text("def f(): return 1") for _ in range(2))
    assert first.f.__code__ == second.f.__code__
    assert [ag.convert(m.f).__code__.co_filename for m in (first, second)] == [first.__file__, second.__file__]


def test_methods_keep_super_private_names_and_their_class_as_a_global(is_converted):
    method = ag.convert(Box(3).size)
    assert is_converted(method.__func__) and method() == 4
    assert ag.convert(Box.__call__)(Box(3), 0) is Box


def test_generated_closures_never_show_in_qualified_names():
    def outer(flag):
        if flag:

            def inner():
                return flag and (lambda: 1)

            class Local:
                def method(self):
                    pass

        return [each.__qualname__ for each in (inner, inner(), Local, Local.method)]

    assert ag.convert(outer)(True) == outer(True)


def test_a_user_name_like_ours_is_left_alone():
    def f(ag__, if_body=1):
        if ag__:
            return if_body + ag__
        return "\0"

    assert ag.convert(f)(2) == 3


def test_holders_of_functions(is_converted):
    assert is_converted(ag.convert(staticmethod(magnitude)).__func__)
    assert type(ag.convert(classmethod(magnitude))) is classmethod
    accessors = ag.convert(property(Box.size, Box.__init__, doc="text"))
    assert is_converted(accessors.fget) and is_converted(accessors.fset) and accessors.__doc__ == "text"
    partial = ag.convert(functools.partial(magnitude, -2, shift=1))
    assert is_converted(partial.func) and partial() == 5


def test_a_callable_object_keeps_its_state(is_converted):
    class Counter:
        """Counts."""

        calls = 0

        def __call__(self, step=1):
            self.calls += step
            return sys._getframe()

    counter = Counter()
    converted = ag.convert(counter)
    frame = converted(2)
    assert runtime_of(frame.f_code, {}) and frame.f_back is sys._getframe()
    converted.calls += 1
    assert counter.calls == converted.calls == 3
    assert inspect.signature(converted) == inspect.signature(counter) and converted.__doc__ == "Counts."


def test_a_class_is_converted_in_place(is_converted):
    @dataclasses.dataclass
    class Point:
        x: int

        @property
        def sign(self):
            return 1 if self.x > 0 else -1

        @functools.cached_property
        def double(self):
            return 2 * self.x

        @classmethod
        def origin(cls):
            return cls(0)

        @ag.do_not_convert
        def native(self):
            pass

    assert ag.convert(Point) is Point
    assert all(map(is_converted, (Point.sign.fget, Point.double.func, Point.origin.__func__)))
    assert not is_converted(Point.__init__) and not is_converted(Point.native)
    assert (Point.origin().sign, Point(2).double) == (-1, 4)


def test_to_graph_of_a_class_gives_a_subclass(is_converted):
    class Crate(Box):
        def __eq__(self, other):
            return True

        __hash__ = object.__hash__

    converted = ag.to_graph(Crate)
    assert converted.__name__ == "TfCrate" and converted.__bases__ == (Crate,)
    assert is_converted(converted.size) and not is_converted(Crate.size)
    assert converted(3).size() == 4 and len({converted(1)}) == 1
    assert f"{__name__}.{converted.__qualname__}" in ag.converted_symbols


def test_a_class_that_cannot_be_subclassed_is_refused():
    with pytest.raises(ag.ConversionError, match="cannot be subclassed"):
        ag.to_graph(enum.Enum("Colour", "RED"))


@pytest.mark.parametrize("recursive", [True, False])
def test_above_a_decorator_written_in_python(recursive):
    def counted(function):
        @functools.wraps(function)
        def wrapper():
            wrapper.calls += 1
            return function()

        wrapper.calls = 0
        return wrapper

    @ag.convert(recursive=recursive)
    @counted
    def f():
        return sys._getframe().f_code

    assert runtime_of(f(), {}) and f.calls == 1 and f.__name__ == "f"


def test_above_a_decorator_of_a_library():
    @ag.convert
    @contextlib.contextmanager
    def f():
        yield sys._getframe().f_code

    with f() as code:
        assert runtime_of(code, {}).options.include == ()


@pytest.mark.parametrize("decorator", [functools.cache, functools.singledispatch])
def test_above_an_opaque_decorator_says_to_swap(decorator):
    with pytest.raises(ag.ConversionError, match=r"test_convert.py:\d+: magnitude .* Swap"):
        ag.convert(decorator(magnitude))


@pytest.mark.parametrize("convert", [ag.convert, ag.to_graph, ag.to_code])
@pytest.mark.parametrize("entity", [3, None, "text", len, int, json])
def test_what_is_not_a_python_function_is_refused_at_the_callers_line(convert, entity):
    with pytest.raises(ag.ConversionError, match=r"test_convert.py:\d+: .*(not a function|no Python source)"):
        convert(entity)


@pytest.mark.parametrize("options", [{"recurse": True}, {"include": [json]}, {"passes": [ag.Pass]}])
def test_wrong_options(options):
    with pytest.raises(TypeError, match="option"):
        ag.convert(magnitude, **options)


def test_a_generator_based_coroutine_stays_awaitable():
    @types.coroutine
    def pause():
        yield

    assert inspect.isawaitable(ag.convert(pause)())


def test_verbose_prints_the_source(capsys):
    ag.convert(lambda x: x + 12345, verbose=True)
    assert "12345" in capsys.readouterr().err


def test_do_not_convert_marks_one_object():
    def f():
        pass

    assert ag.do_not_convert(f) is f and ag.convert(f) is f
    assert is_exempt(f) and is_exempt(types.MethodType(f, 1))
    assert not any(map(is_exempt, (functools.wraps(f)(lambda: 0), len, Box, Box(1))))
    marked = ag.do_not_convert(type("Marked", (), {}))
    assert is_exempt(marked) and not is_exempt(type("Child", (marked,), {}))


def test_a_librarys_function_includes_its_own_package():
    assert runtime_of(ag.convert(colorsys.hls_to_rgb).__code__, {}).options.include == ("colorsys",)


@pytest.mark.parametrize(
    ("module", "filename", "include", "expected"),
    [
        (__name__, __file__, (), True),
        ("json", __file__, (), True),
        ("json.decoder", json.decoder.__file__, (), False),
        ("json.decoder", json.decoder.__file__, ("json",), True),
        ("json.decoder", json.decoder.__file__, ("js",), False),
        ("posixpath", "<frozen posixpath>", (), False),
        ("builtins", None, (), False),
        ("pytest", pytest.__file__, (), False),
        ("autograph_lite.api", ag.api.__file__, (), False),
        (None, "<cell>", (), True),
    ],
)
def test_user_code(module, filename, include, expected):
    assert is_user_code(module, filename, include) is expected


def test_a_record_lasts_as_long_as_the_definition(import_text):
    module = import_text("\nimport autograph_lite as ag\n@ag.convert\ndef area(x):\n    return x * x\n")
    key = f"{module.__name__}.tf__area"
    gc.collect()
    record = ag.converted_symbols.lookup(key)
    assert record[:4] == ("tf__area", "area", module.__file__, 3) and record.source.startswith("def tf__area(x)")
    del module.area
    gc.collect()
    assert key not in ag.converted_symbols
    ag.convert(Box.size)
    assert ag.converted_symbols.lookup(f"{__name__}.Box.size").original_name == "size"


def test_importing_and_converting_load_no_framework(run_python):
    script = (
        "import sys, colorsys, autograph_lite as ag\n"
        "converted = ag.convert(colorsys.hls_to_rgb)\n"
        "print(*sys.modules)\n"
        "converted(1, 1, 1)\n"
        "print(*sys.modules)"
    )
    after_converting, after_calling = (set(line.split()) for line in run_python("-c", script).stdout.splitlines())
    assert "importlib.metadata" not in after_converting  # The first call looks for backends' entry points.
    assert not after_calling & {"jax", "torch", "tensorflow", "numpy", "astunparse"}


def test_a_generic_class_stays_generic():
    Item = typing.TypeVar("Item")

    class Stack(typing.Generic[Item]):
        def size(self):
            return 0

    assert ag.to_graph(Stack)[int]().size() == 0


def test_no_source_shows_as_the_public_error():
    with pytest.raises(ag.ConversionError) as raised:
        ag.convert(eval("lambda: 0"))
    assert traceback.format_exception_only(raised.value)[0].startswith("autograph_lite.ConversionError: ")
    assert pickle.loads(pickle.dumps(raised.value)).args == raised.value.args
