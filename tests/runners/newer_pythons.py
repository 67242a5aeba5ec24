#!/usr/bin/env python3
"""Run the tests that need no framework on each Python that is newer than this one, and the newest JAX on the last.

    newer_pythons.py [FOLDER ...]

Interpreters are looked for in the folders and on PATH, and the first of each minor version is used. If the newest
supported version is not among them, it comes from conda-forge where micromamba is installed.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NEWEST = 14
TESTS = "api language source tools toolkit/test_cli.py toolkit/test_convert_source.py toolkit/test_passes.py".split()
# It is slow, and of what an interpreter changes it tests only the reference counts.
ON_THE_LAST_ONLY = "tests/tools/test_long_lived_process.py"
WITH_JAX = [
    "-m pytest -q tests/language/test_lazy_parts.py tests/language/test_snippets.py",
    "tests/runners/run_programs.py --backend jax tests/programs/language.py tests/faults/gradients.py",
]
INSTALLING = threading.Lock()  # Editable installs share a folder.


def newer_pythons(folders):
    found = {}
    for path in (path for folder in folders for path in sorted(Path(folder).glob("python3.*"))):
        match = re.fullmatch(r"python3\.(\d+)", path.name)
        minor = int(match[1]) if match else 0
        # A version manager's shim may be there for a version that it will not start.
        if minor > sys.version_info.minor and minor not in found and starts(path):
            found[minor] = path
    return dict(sorted(found.items()))


def starts(python):
    return subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0


def from_conda_forge(minor):
    """That Python, or None once it has been said why there is none."""
    prefix, micromamba = ROOT / f".venv-conda-3.{minor}", shutil.which("micromamba")
    python = prefix / "bin" / f"python3.{minor}"
    if micromamba and not python.exists():
        subprocess.run([micromamba, "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", f"python=3.{minor}"])
    if python.exists() and starts(python):
        return python
    reason = "micromamba could not install it" if micromamba else "there is no micromamba to install it with"
    print(f"Python 3.{minor} is NOT TESTED: it was not found, and {reason}.", flush=True)
    return None


def passes(minor, python, is_last):
    environment = ROOT / f".venv-3.{minor}"
    inside, log = environment / "bin" / "python", [f"Python 3.{minor}: {python}\n"]
    # Many tests start a process, which would compile the package anew.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def run(*command):
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        log.append(done.stdout + (done.stderr if done.returncode else ""))
        return done.returncode == 0

    def install(*what):
        with INSTALLING:
            return run(inside, "-m", "pip", "install", "--quiet", "--no-compile", *what)

    tests = [f"tests/{name}" for name in TESTS] + ([] if is_last else ["--ignore", ON_THE_LAST_ONLY])
    # It starts empty, so that the first tests find no framework, and the JAX that follows is the newest.
    results = [run(python, "-m", "venv", "--clear", environment) and install("--editable", ".[test]")]
    if results[0]:
        results.append(run(inside, "-m", "pytest", "-q", *tests))
    if results[0] and is_last:
        results.append(install("jax") and run(inside, "-c", "import jax; print('JAX', jax.__version__)"))
        results += [run(inside, *command.split()) for command in WITH_JAX]
    print(*log, sep="", flush=True)
    return all(results)


def main():
    pythons = newer_pythons([*sys.argv[1:], *os.get_exec_path()])
    if sys.version_info.minor < NEWEST and NEWEST not in pythons and (python := from_conda_forge(NEWEST)):
        pythons[NEWEST] = python
    minors = sorted(pythons, reverse=True)  # The last has the most to do, so it starts first.
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda minor: passes(minor, pythons[minor], minor == minors[0]), minors))
    failed = [f"3.{minor}" for minor, passed in zip(minors, results, strict=True) if not passed]
    print(f"{len(pythons)} newer interpreters found, {len(failed)} failed", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
