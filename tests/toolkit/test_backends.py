import copy
import zipfile

import pytest

import autograph_lite as ag
from autograph_lite import conformance


def test_the_built_in_backends_conform(framework, stage, subtests):
    cases = conformance.cases(framework)
    assert len(cases) > 20
    for case in cases:
        with subtests.test(case.name):
            case.check(stage)


@pytest.fixture
def example(pytestconfig, import_text):
    pytest.importorskip("sympy")
    return import_text((pytestconfig.rootpath / "examples/sympy_backend.py").read_text())


@pytest.fixture
def stage_in_sympy(example):
    import sympy

    def stage(function, *examples):
        symbols = sympy.symbols(f"x:{len(examples)}", real=True)
        results = function(*map(example.Term, symbols))

        def evaluate(result, values):
            if isinstance(result, tuple):
                return [evaluate(part, values) for part in result]
            return example.unwrap(result).subs(zip(symbols, values))

        return lambda *values: evaluate(results, values)

    return stage


def test_the_example_conforms(stage_in_sympy, subtests):
    cases = conformance.cases("sympy")
    assert "branch" in map(repr, cases) and "loop_without_a_bound" not in map(repr, cases)
    for case in cases:
        with subtests.test(case.name):
            case.check(stage_in_sympy)


@pytest.mark.parametrize(
    ("method", "fault", "failing"),
    [
        ("cond", lambda real: lambda self, p, a, b, **k: real(self, p, b, a, **k), "branch"),
        (
            "trace",
            lambda real: lambda self, f, inputs: real(self, f, inputs) and real(self, f, inputs),
            "traces_exactly_once",
        ),
        ("trace", lambda real: lambda self, f, inputs: f, "traces_exactly_once"),
        ("promote", lambda real: lambda self, a, b: a, "promotion_settles"),
    ],
)
def test_the_suite_finds_faults(example, stage_in_sympy, monkeypatch, method, fault, failing):
    monkeypatch.setattr(example.SympyBackend, method, fault(getattr(example.SympyBackend, method)))
    with pytest.raises(AssertionError):
        next(case for case in conformance.cases("sympy") if case.name == failing).check(stage_in_sympy)


def test_the_suite_rejects_a_stage_that_does_not_trace(example):
    for case in conformance.cases("sympy"):
        with pytest.raises(AssertionError, match="`stage` must"):
            case.check(lambda function, *examples: function)


def halve(x):
    while x > 1:
        x = x / 2
    return x


def checked(x):
    assert x > 0
    return x


def noisy(x):
    if x > 0:
        print("positive")
    return x


@pytest.mark.parametrize(("program", "method"), [(halve, "loop"), (checked, "check"), (noisy, "print")])
def test_a_missing_method_is_refused_at_the_users_line(example, program, method):
    import sympy

    with pytest.raises(ag.StagingError, match=rf"test_backends.py:\d+: The backend sympy .* SympyBackend\.{method}"):
        example.to_expression(program, sympy.Symbol("x"))


def test_checks_can_be_left_out(example):
    import sympy

    x = sympy.Symbol("x")
    assert example.to_expression(ag.convert(checked, checks=False), x) == x


def test_the_example(run_python, pytestconfig):
    path = pytestconfig.rootpath / "examples/sympy_backend.py"
    expression, integral = run_python(path).stdout.splitlines()
    assert expression.startswith("Piecewise((x**2/2, ") and integral == "7/3"
    assert len(path.read_text().splitlines()) < 100


def define(**attributes):
    return type("Mine", (ag.Backend,), {"name": "mine", "framework": "absent", "is_traced": bool, **attributes})


def test_the_registry():
    first, again = define(), define()
    assert ag.backends.register(first) is first and ag.backends.lookup("mine") is first
    assert ag.backends.register(again) is ag.backends.lookup("mine")
    assert {"jax", "torch", "tensorflow", "mine"} == set(ag.backends.list())
    for error, candidate in [
        (KeyError, define(__qualname__="Other")),
        (KeyError, define(name="jax")),
        (TypeError, first()),
        (TypeError, int),
        (TypeError, define(framework=None)),
        (TypeError, define(framework="__main__")),
        (TypeError, define(is_traced=ag.Backend.is_traced)),
    ]:
        with pytest.raises(error):
            ag.backends.register(candidate)


def test_built_in_backends_are_imported_only_when_asked_for(run_python):
    run_python(
        "-c",
        "import sys, autograph_lite as ag\n"
        "assert 'jax' in ag.backends and len(ag.backends.list()) == 3\n"
        "assert not {'jax', 'torch', 'tensorflow', 'numpy'} & set(sys.modules)\n"
        "assert issubclass(ag.backends.lookup('jax'), ag.Backend) and 'torch' not in sys.modules\n",
    )


PLUG_IN = {
    "pyproject.toml": """
[project]
name = "both-ways"
version = "1"
[project.entry-points."autograph_lite.passes"]
doubling = "both_ways:Doubling"
[project.entry-points."autograph_lite.backends"]
text = "both_ways:TextBackend"
[tool.setuptools]
py-modules = ["both_ways", "text_graphs"]
""",
    "text_graphs.py": "class Text(str): pass",
    "both_ways.py": """
import autograph_lite as ag
from autograph_lite.authoring import ArrayType, expression

class Doubling(ag.Pass):
    def transform(self, tree, context):
        last = tree.body[0].body[-1]
        last.value = expression("[value] * 2", last, value=last.value)
        return tree

class TextBackend(ag.Backend):
    framework = "text_graphs"
    def __init__(self):
        from text_graphs import Text
        self.Text = Text
    def is_traced(self, value): return isinstance(value, self.Text)
    def type_of(self, value): return ArrayType("bool", "bool") if self.is_traced(value) else ArrayType("int", "int")
    def cast(self, value, to): return self.Text(value)
    def trace(self, function, inputs):
        results = function([])
        return lambda _: results
    def cond(self, predicate, if_true, if_false, *, in_test):
        return [self.Text(f"{predicate} ? {a} : {b}") for a, b in zip(if_true([]), if_false([]))]
""",
}
USER = """
import sys
import autograph_lite as ag

@ag.convert(passes=["doubling"])
def choose(flag):
    return 1 if flag else 2

print(choose(False), "text" in ag.backends, "text_graphs" in sys.modules)
from text_graphs import Text
print(choose(Text("p")))
"""


def test_an_installed_package_adds_a_pass_and_a_backend(run_python, tmp_path):
    for name, text in PLUG_IN.items():
        (tmp_path / name).write_text(text)
    run_python("-c", "from setuptools import build_meta; build_meta.build_wheel('dist')")
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:  # Installing a pure wheel is unpacking it.
        archive.extractall(tmp_path / "site")
    (tmp_path / "user").mkdir()
    (tmp_path / "user/main.py").write_text(USER)
    output = run_python("user/main.py", path=[tmp_path / "site"]).stdout
    assert output.splitlines() == ["[2, 2] True False", "['p ? 1 : 2', 'p ? 1 : 2']"]


def test_deepcopy_of_state_that_a_loop_carries(stage):
    def f(n):
        state = {"count": 0, "sums": [0.5]}
        best = copy.deepcopy(state)
        for i in range(n):
            state["count"] += 1
            state["sums"][0] += i
            if i == 1:
                best = copy.deepcopy(state)
        return best["count"] + best["sums"][0]

    graph = stage(ag.convert(f), 3)
    assert [float(graph(n)) for n in (0, 4)] == [f(0), f(4)]


def test_a_loop_writes_into_the_numpy_array_that_it_runs_over(stage):
    np = pytest.importorskip("numpy")

    def f(limit):
        items, total = np.ones(20, np.int32), 0
        for i, value in enumerate(items):
            total += int(value)
            if limit < total:
                break
            if i < 19:
                items[i + 1] += value
        return total

    graph = stage(ag.convert(f), 3)
    assert [int(graph(limit)) for limit in (0, 50)] == [f(0), f(50)]


def test_a_numpy_function_writes_to_the_state_of_a_loop(stage):
    np = pytest.importorskip("numpy")

    def f(n):
        counts = np.zeros(3)
        for _ in range(n):
            np.add(counts, 1, out=counts)
        return counts[0]

    assert float(stage(ag.convert(f), 3)(5)) == f(5)


@pytest.mark.long
@pytest.mark.parametrize(
    "difference", ["del jax.extend.core.find_top_trace", "jax.interpreters.mlir.register_lowering = lambda *rule: None"]
)
def test_an_older_jax_leaves_plain_values_alone(difference, tmp_path, run_python):
    jax = pytest.importorskip("jax")
    (tmp_path / "older.py").write_text(f"""
import jax.extend.core
import autograph_lite as ag

{difference}

@ag.convert
def sign(x):
    for _ in range(1000):
        found = 1 if x > 0 else -1
    return found

print(sign(3), jax.jit(lambda x: x * sign(-3))(2))
jax.jit(sign)(3)
""")
    result = run_python("older.py", check=False)
    assert result.stdout == "1 -2\n" and f"cannot stage into JAX {jax.__version__}" in result.stderr
