"""Modules of the standard library, converted by the command line, pass CPython's own tests of them."""

import importlib.util

import pytest

MODULES = "argparse bisect calendar colorsys difflib fractions heapq shlex textwrap".split()

# The originals are loaded first, for the runtime's own use. The tests then import the converted module.
RUNNER = """
import sys, unittest
import autograph_lite
name = sys.argv[1]
sys.modules.pop(name, None)
sys.path.insert(0, "converted")
assert "_ag__" in vars(__import__(name))
result = unittest.main(f"test.test_{name}", argv=["test"], exit=False).result
sys.exit(not (result.wasSuccessful() and result.testsRun))
"""


@pytest.mark.long
@pytest.mark.parametrize("name", MODULES)
def test_a_converted_module_passes_its_own_tests(run_python, name):
    if not importlib.util.find_spec("test") or not importlib.util.find_spec(f"test.test_{name}"):
        pytest.skip("this Python ships without its tests")
    original = importlib.util.find_spec(name).origin
    run_python("-m", "autograph_lite", "convert", original, "--keep-names", "-o", f"converted/{name}.py")
    assert "\nOK" in run_python("-c", RUNNER, name).stderr
