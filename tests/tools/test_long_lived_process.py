import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import autograph_lite as ag

DISCARDING = """
import gc, linecache, sys
import autograph_lite as ag
from autograph_lite.conversion import cache

def churn(numbers):
    for n in numbers:
        text = f"def f{n}(x):\\n    return x + {n}\\n"
        name = f"<cell {n}>"
        linecache.cache[name] = len(text), None, text.splitlines(True), name
        namespace = {"__name__": "cells"}
        exec(compile(text, name, "exec"), namespace)
        assert ag.convert(namespace[f"f{n}"])(1) == n + 1
        del linecache.cache[name]

def state():
    gc.collect()
    return len(gc.get_objects()), set(sys.modules), ag.converted_symbols.list(), ag.passes.list(), len(cache.entries)

churn(range(100))
state()
objects, *before = state()
churn(range(100, 10_100))
objects_after, *after = state()
assert before == after
print(objects_after - objects)
"""


@pytest.mark.long
def test_discarding_ten_thousand_functions_leaves_nothing(run_python):
    assert int(run_python("-c", DISCARDING).stdout) < 100


def test_many_threads_convert_the_same_functions(import_text):
    arms = "".join(f"    elif x == {i}:\n        return {i} + N\n" for i in range(60))
    texts = (f"def f{n}(x):\n    if x < 0:\n        return 0\n{arms.replace('N', str(n))}" for n in range(4))
    module = import_text("".join(texts))
    barrier = threading.Barrier(8)
    limit = sys.getrecursionlimit()

    def work(_):
        barrier.wait()
        return [ag.convert(getattr(module, f"f{n}")) for n in range(4)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert all([f(59) for f in functions] == [59, 60, 61, 62] for functions in results)
    assert len({id(f.__code__) for functions in results for f in functions}) == 4
    assert sys.getrecursionlimit() == limit


def test_a_pass_may_convert():
    class Reentrant(ag.Pass):
        def transform(self, tree, context):
            self.result = ag.convert(lambda x: x or 4)(0)
            return tree

    step = Reentrant()
    assert ag.convert(lambda: 1, passes=[step])() == 1 and step.result == 4
