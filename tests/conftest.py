import importlib.util
import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
_module_numbers = itertools.count()
# A test's graph runs a few times, so optimising its machine code costs more than it saves. Subprocesses inherit this.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true")


@pytest.fixture
def import_text(tmp_path, monkeypatch):
    """Write text or bytes to a file, and import it as a new module."""

    def load(source, filename=None, loader=None):
        name = f"sample_{next(_module_numbers)}"
        path = tmp_path / (filename or f"{name}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        spec = importlib.util.spec_from_file_location(name, path, loader=loader and loader(name, str(path)))
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def run_python(tmp_path):
    """Run a new interpreter in the test's folder, with this checkout importable."""

    def run(*arguments, input="", check=True, path=()):
        search = [*map(str, path), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(search)},
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert not check or result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result

    return run


@pytest.fixture
def is_converted():
    from autograph_lite.conversion.marks import runtime_of

    return lambda function: runtime_of(function.__code__, function.__globals__) is not None
