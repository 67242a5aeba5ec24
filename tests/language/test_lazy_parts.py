"""Type aliases, the bounds of type parameters and deferred annotations read variables later, as closures do."""

import sys

import pytest

import autograph_lite as ag

# The first Python that has it, a definition that mentions `kind`, and an expression that evaluates that.
LAZY_PARTS = {
    "alias": ((3, 12), "type Lazy = kind", "Lazy.__value__"),
    "bound of a function": ((3, 12), "def lazy[T: kind](): pass", "lazy.__type_params__[0].__bound__"),
    "bound in a helper": ((3, 12), "def lazy[T: kind](): return T", "lazy().__bound__"),
    "bound of a class": ((3, 12), "class Lazy[T: kind]: pass", "Lazy.__type_params__[0].__bound__"),
    "bound of an alias": ((3, 12), "type Lazy[T: kind] = T", "Lazy.__type_params__[0].__bound__"),
    "default": ((3, 13), "def lazy[T = kind](): pass", "lazy.__type_params__[0].__default__"),
    "parameter": ((3, 14), "def lazy(y: kind): pass", "lazy.__annotations__['y']"),
    "parameter of that name": ((3, 14), "def lazy(*kind: kind): pass", "lazy.__annotations__['kind']"),
    "result": ((3, 14), "def lazy() -> kind: pass", "lazy.__annotations__['return']"),
    "attribute": ((3, 14), "class Lazy: y: kind", "Lazy.__annotations__['y']"),
    "method": ((3, 14), "class Lazy:\n        def method(self, y: kind): pass", "Lazy.method.__annotations__['y']"),
}
PROGRAMS = """
def branch(x):
    {0}
    if x > 0:
        kind = 1
    else:
        kind = 2
    return {1}


def loop(x):
    kind = 0
    {0}
    while x > 0:
        kind, x = x, x - 2
    return {1}


def steps(x):
    yield 0
    {0}
    kind = 1 if x > 0 else 2
    yield 0
    yield {1}


def generator(x):
    return sum(steps(x))


def one_arm(x):
    {0}
    if x > 0:
        kind = 1
    return {1}
"""


@pytest.fixture(params=LAZY_PARTS)
def programs(request, import_text):
    version, definition, reading = LAZY_PARTS[request.param]
    if sys.version_info < version:
        pytest.skip("it needs Python {}.{}".format(*version))
    return import_text(PROGRAMS.format(definition, reading))


def test_on_plain_values(programs, run_converted):
    for function in programs.branch, programs.loop, programs.generator:
        assert [run_converted(function, x) for x in (3, -1)] == [function(3), function(-1)]
    with pytest.raises(NameError, match="kind"):
        run_converted(programs.one_arm, -1)


@pytest.mark.parametrize("name", ["branch", "loop", "generator"])
def test_a_variable_that_is_bound_later_on_a_traced_path(programs, name):
    function = getattr(programs, name)
    staged = pytest.importorskip("jax").jit(ag.convert(function))
    assert [staged(3), staged(-1)] == [function(3), function(-1)]


def test_a_variable_that_one_traced_path_leaves_unbound(programs):
    with pytest.raises(ag.StagingError, match="kind"):
        pytest.importorskip("jax").jit(ag.convert(programs.one_arm))(-1)


def test_an_annotation_reads_a_variable_from_before_a_yield(run_converted):
    def annotated(x):
        def steps():
            kind = x
            yield 0

            def inner(y: kind):
                pass

            yield inner.__annotations__["y"]

        return list(steps())

    assert run_converted(annotated, 3) == [0, 3]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="both are new in Python 3.14")
def test_a_traced_path_through_a_template_string_and_a_bare_pair_of_exceptions(import_text):
    function = import_text("""
        def run(x):
            try:
                if x < 0:
                    raise KeyError
                text = t"{x * 2 if x > 1 else x:>{len('ab')}}"
                return text.values[0] + len(text.interpolations[0].format_spec)
            except ValueError, KeyError:
                return -x
    """).run
    staged = pytest.importorskip("jax").jit(ag.convert(function))
    assert [staged(x) for x in (3, 1, -4)] == [function(x) for x in (3, 1, -4)]


def in_a_class(x):
    if x > 0:
        kind = 1

    class Settings:
        value = kind

    return Settings.value


def in_a_decorator(x):
    if x > 0:
        kind = 1

    @(lambda given: lambda function: given)(kind)
    def value():
        pass

    return value


@pytest.mark.parametrize("function", [in_a_class, in_a_decorator])
def test_a_definition_reads_a_variable_that_one_traced_path_leaves_unbound(function, run_converted):
    assert run_converted(function, 1) == 1
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(ag.StagingError, match=rf"parts.py:{line}: `kind` is assigned here on some paths only"):
        pytest.importorskip("jax").jit(ag.convert(function))(-1)
