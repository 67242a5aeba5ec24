"""What conversion costs where there is no graph: python benchmarks/plain_python.py [ROW ...]

Every figure is a ratio of CPU times from one run. The two sides take turns, and each counts with its best time.
malt, the peer, is `pip install diastatic-malt`.
"""

import gc
import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from types import FunctionType

import plain_programs

import autograph_lite as ag

LIBRARY = "argparse calendar configparser difflib fractions heapq json.decoder pprint shlex statistics textwrap".split()


def seconds(action):
    start = time.thread_time()
    action()
    return time.thread_time() - start


def best(*measurements, repeats):
    """The least result of each measurement."""
    return [min(column) for column in zip(*([measure() for measure in measurements] for _ in range(repeats)))]


def in_new_process(*arguments, **environment):
    command = [sys.executable, *arguments]
    return json.loads(subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout)


def measure_plain_values():
    """Converted against unconverted, for each program: {name: (ours, malt's)}. The last is the geometric mean."""
    import jax  # noqa: F401 - with a framework imported, converted code has to ask whether it is tracing.
    import malt

    ratios = {}
    for group, programs in plain_programs.PROGRAMS.items():
        for program in programs:
            # malt would convert JAX's own functions, and fail in them.
            ours, peer = ag.convert(program), malt.to_graph(program, recursive=group != "arrays")
            assert ours() == peer() == program()
            plain, converted = best(lambda: seconds(program), lambda: seconds(ours), repeats=15)
            (by_malt,) = best(lambda: seconds(peer), repeats=2)
            ratios[f"{group}: {program.__name__}"] = converted / plain, by_malt / plain
    return ratios | {"geometric mean": tuple(map(statistics.geometric_mean, zip(*ratios.values())))}


def library_functions():
    """Every fourth function and method of some modules of the standard library."""
    found = {}
    for module in map(importlib.import_module, LIBRARY):
        for value in vars(module).values():
            for function in vars(value).values() if isinstance(value, type) else [value]:
                if type(function) is FunctionType and function.__code__.co_filename == module.__file__:
                    found[function.__code__] = function
    return list(found.values())[::4]


def first_conversions():
    """The seconds that we and malt take for each function that malt can convert. Nothing is cached yet."""
    import malt

    times = []
    for function in library_functions():
        try:
            by_malt = seconds(lambda: malt.to_graph(function))
        except Exception:
            continue
        times.append((seconds(lambda: ag.to_graph(function)), by_malt))
    return times


def measure_conversion():
    """How many times faster than malt we convert a function, with both its bodies. Reading its file counts."""
    script = "import json, plain_python; print(json.dumps(plain_python.first_conversions()))"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    runs = [in_new_process("-c", script, PYTHONPATH=path) for _ in range(2)]
    pairs = [tuple(map(min, zip(*repeats))) for repeats in zip(*runs)]
    ours, peer = map(sum, zip(*pairs))
    return {
        f"{len(pairs)} functions in all": peer / ours,
        "median function": statistics.median(b / a for a, b in pairs),
    }


def measure_register():
    """`Registry.register` against an empty call with the same arguments."""
    names = [f"name{number}" for number in range(2000)]

    def each_name(call):
        def run():
            for name in names:
                call(len, name)

        return seconds(run)

    def empty(candidate, name):
        pass

    ours, theirs = best(lambda: each_name(ag.Registry("bench").register), lambda: each_name(empty), repeats=25)
    return {"the call alone": ours / theirs}


def measure_import():
    """`import autograph_lite` against `import malt`, each in a new process, from cached bytecode.

    We load most of the package at its first use, so the second figure includes that.
    """
    script = "import importlib.util, time; start = time.process_time(); import {}; print(time.process_time() - start)"
    work = {"alone": "{0}", "and a first conversion": "{0}, textwrap; {0}.to_graph(textwrap.dedent)"}
    ratios = {}
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        for name, steps in work.items():
            ours, peer = best(
                lambda: in_new_process("-c", script.format(steps.format("autograph_lite")), **settings),
                lambda: in_new_process("-c", script.format(steps.format("malt")), **settings),
                repeats=5,
            )
            ratios[name] = ours / peer
    return ratios


def elif_arms(size):
    arms = "".join(f"    elif x == {arm}:\n        y = x * {arm}\n" for arm in range(1, size))
    return f"def f(x):\n    if x == 0:\n        y = x\n{arms}    else:\n        y = -x\n    return y\n"


def early_returns(size):
    returns = "".join(f"    if x == {case}:\n        return x * {case}\n" for case in range(size))
    return f"def f(x):\n{returns}    return -x\n"


def lines(size):
    block = """
    y = (y * 3 + {0}) % 1009
    if y > 500 and x:
        y -= x
    else:
        y += 1
    for step in range(2):
        if step:
            break
        y = abs(y)"""
    return "def f(x):\n    y = x" + "\n".join(block.format(number) for number in range(size // 10)) + "\n    return y\n"


SHAPES = {elif_arms: 150, early_returns: 150, lines: 500}


def function_from(text, folder):
    """A function that has never been converted."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write(text)
    namespace = {"__name__": "generated"}
    exec(compile(text, file.name, "exec"), namespace)
    return namespace["f"]


def peak_memory(action):
    tracemalloc.start()
    action()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def measure_size():
    """The time and the peak memory of converting and running a function ten times the usual size."""

    def cost(measure, text):
        function = function_from(text, folder)
        gc.collect()
        return measure(lambda: ag.convert(function)(7))

    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for shape, size in SHAPES.items():
            usual, large = shape(size), shape(10 * size)
            times = best(lambda: cost(seconds, usual), lambda: cost(seconds, large), repeats=3)
            ratios[f"{shape.__name__}: time"] = times[1] / times[0]
            ratios[f"{shape.__name__}: peak memory"] = cost(peak_memory, large) / cost(peak_memory, usual)
    return ratios


def measure_longest():
    """The time for 50,000 lines against 5,000. It is slow, so each runs once."""
    with tempfile.TemporaryDirectory() as folder:
        functions = [function_from(lines(size), folder) for size in (5000, 50_000)]
        usual, large = (seconds(lambda: ag.convert(function)(7)) for function in functions)
    return {"lines: time": large / usual}


def measure_staged_size():
    """The time that JAX takes to trace a converted function ten times the usual size."""
    import jax

    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for shape, size in SHAPES.items():
            jax.make_jaxpr(ag.convert(function_from(shape(20), folder)))(7)  # Warms JAX's caches.
            pair = [ag.convert(function_from(shape(each), folder)) for each in (size, 10 * size)]
            # A new function each time, or JAX would find its trace in a cache.
            traces = [lambda f=f: seconds(lambda: jax.make_jaxpr(lambda x: f(x))(7)) for f in pair]
            usual, large = best(*traces, repeats=3)
            ratios[f"{shape.__name__}: time"] = large / usual
    return ratios


ROWS = {
    "plain_values": measure_plain_values,
    "conversion": measure_conversion,
    "register": measure_register,
    "import": measure_import,
    "size": measure_size,
    "longest": measure_longest,
    "staged_size": measure_staged_size,
}

if __name__ == "__main__":
    for row in sys.argv[1:] or ROWS:
        for name, value in ROWS[row]().items():
            figures = "{:6.2f}x   malt {:6.0f}x".format(*value) if type(value) is tuple else f"{value:6.2f}x"
            print(f"{row:14}{name:30}{figures}", flush=True)
