"""Generated programs give the same results as plain Python, converted, and as a JAX graph.

For a long run, set DIFFERENTIAL_PROGRAMS to their number, DIFFERENTIAL_STATEMENTS to their size and DIFFERENTIAL_SEED
to any integer.
"""

import collections
import linecache
import os

import numpy as np
import pytest
from generated_programs import programs
from hypothesis import HealthCheck, Phase, given, seed, settings

import autograph_lite as ag

jax = pytest.importorskip("jax")

COUNT = int(os.environ.get("DIFFERENTIAL_PROGRAMS", "60"))
STATEMENTS = int(os.environ.get("DIFFERENTIAL_STATEMENTS", "8"))
INPUTS = [(0, 0, [0, 1, 2, 3]), (1, 2, [7, 0, 9, 2]), (5, 3, [4, 4, 1, 8]), (4, 7, [2, 6, 0, 1]), (8, 1, [9, 3, 3, 5])]
# The graph is run five times, so optimising it costs more than it saves.
QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
}
LARGEST = 10_000  # Operations. Nested loops over plain ranges unroll into graphs that XLA takes minutes to compile.


def size(jaxpr):
    return len(jaxpr.eqns) + sum(map(size, jax.extend.core.subjaxprs(jaxpr)))


def load(source):
    filename = f"<generated {hash(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"__name__": "generated"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def outcome(function, *arguments):
    try:
        return [np.asarray(leaf).tolist() for leaf in function(*arguments)]
    except (AssertionError, KeyError, UnboundLocalError) as error:
        return type(error).__name__
    except jax.errors.JaxRuntimeError as error:
        return str(error).strip().splitlines()[-1].partition(":")[0]


def on_numpy(function):
    return [outcome(function, np, a, b, np.array(values, np.int32)) for a, b, values in INPUTS]


def compare(program):
    """Returns what became of the program, and fails if that is anything but right or rightly refused."""
    namespace = load(program.source)
    expected, converted = on_numpy(namespace["program"]), ag.convert(namespace["program"])
    assert on_numpy(converted) == expected
    emitted = dict(namespace)
    exec(ag.to_code(namespace["program"]), emitted)
    assert on_numpy(emitted["tf__program"]) == expected

    inputs = [[np.array(value, np.int32) for value in arguments] for arguments in INPUTS]
    try:
        traced = jax.jit(lambda *arguments: converted(jax.numpy, *arguments)).trace(*inputs[0])
    except ag.StagingError:
        assert program.may_refuse
        return "refused"
    except (AssertionError, KeyError, UnboundLocalError):
        assert all(isinstance(result, str) for result in expected), "it raised while tracing, but Python need not"
        return "always raises"
    if size(traced.jaxpr.jaxpr) > LARGEST:
        return "too large to compile"
    graph = traced.lower().compile(QUICK)
    results = [outcome(graph, *arguments) for arguments in inputs]
    if "finally" in program.source:
        # Where a `finally` block raises too, Python reports its exception and a graph reports the first.
        results, expected = ([isinstance(each, str) or each for each in side] for side in (results, expected))
    assert results == expected
    return "right"


def test_generated_programs_agree_with_python():
    verdicts = collections.Counter()

    @seed(int(os.environ.get("DIFFERENTIAL_SEED", "0")))
    @settings(
        max_examples=COUNT,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink],
    )
    @given(programs(STATEMENTS))
    def run(program):
        verdicts[compare(program)] += 1
        if verdicts.total() % 200 == 0:
            jax.clear_caches()

    run()
    print(dict(verdicts))
    assert verdicts["right"] > 0.7 * COUNT
