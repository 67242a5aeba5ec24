"""The package works when it is installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("jax")
ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """
import jax, autograph_lite as ag

@ag.convert
def halvings(x):
    count = 0
    while x > 1:
        x, count = x / 2, count + 1
    return count

assert ag.jit(halvings)(100.0) == 7
print(ag.__file__, jax.jit(halvings)(100.0), "while[" in str(jax.make_jaxpr(halvings)(100.0)), sep="\\n")
"""
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository of the package as it is now."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "autograph_lite", folder / "autograph_lite", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "README.md", "pyproject.toml", "setup.cfg":
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init"], ["add", "."], [*identity, "commit", "--message", "Add the package"]:
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.long
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_package_stages_a_loop(route, repository, run_python, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    source = f"git+{repository.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository], check=True)
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site-packages"
    subprocess.run([*pip, "install", *OFFLINE, "--target", site, source], check=True)
    (tmp_path / "program.py").write_text(PROGRAM)
    output = run_python("program.py", path=[site]).stdout.splitlines()
    assert output == [str(site / "autograph_lite" / "__init__.py"), "7", "True"]
    assert (site / "autograph_lite" / "py.typed").exists()
