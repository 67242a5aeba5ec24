#!/usr/bin/env python3
"""Run the tests that need no framework on each Python that is newer than this one.

    newer_pythons.py [FOLDER ...]

Interpreters are looked for in the folders and on PATH, and the first of each minor version is used.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = "api language source tools toolkit/test_cli.py toolkit/test_convert_source.py toolkit/test_passes.py".split()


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


def passes(minor, python):
    environment = ROOT / f".venv-3.{minor}"
    inside = environment / "bin" / "python"
    subprocess.run([python, "-m", "venv", environment], check=True)
    subprocess.run([inside, "-m", "pip", "install", "--quiet", "--editable", ".[test]"], cwd=ROOT, check=True)
    print(f"Python 3.{minor}: {python}", flush=True)
    tests = [f"tests/{name}" for name in TESTS]
    return subprocess.run([inside, "-m", "pytest", "-q", "-n", "2", *tests], cwd=ROOT).returncode == 0


def main():
    pythons = newer_pythons([*sys.argv[1:], *os.get_exec_path()])
    failed = [f"3.{minor}" for minor, python in pythons.items() if not passes(minor, python)]
    print(f"{len(pythons)} newer interpreters found, {len(failed)} failed", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
