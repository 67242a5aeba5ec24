"""Every program, traced once, gets its pinned verdict against plain Python on NumPy."""

import os
import subprocess
import sys
from pathlib import Path

import pinned_verdicts
import pytest
import run_programs

PROGRAMS = [
    pytest.param(path, name, id=f"{path.stem}.{name}") for path, name in run_programs.find(pinned_verdicts.FOLDERS)
]


@pytest.mark.long
@pytest.mark.parametrize("backend", ["jax", "jax-vmap"])
@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_program_gets_its_pinned_verdict(path, name, backend):
    verdict, passed, detail = run_programs.judge(path, name, backend, "autograph_lite")
    pinned_verdicts.check(path, name, backend, verdict, detail)
    assert passed, f"{verdict}: {detail}"


@pytest.mark.long
@pytest.mark.parametrize(
    ("path", "name"), run_programs.find(pinned_verdicts.SLOW_FOLDERS), ids=lambda each: Path(each).stem
)
def test_a_program_that_nobody_adapted_is_right(path, name):
    verdict, _, detail = run_programs.judge(path, name, "jax", "autograph_lite")
    assert verdict == "right", detail


@pytest.mark.long
@pytest.mark.parametrize("folder", pinned_verdicts.SLOW_FOLDERS, ids=lambda folder: folder.name)
def test_and_under_vmap(folder):
    """With XLA's own flags. At the tests' optimisation level of 0, its fusions turn SciPy's Brent into NaN."""
    command = [sys.executable, run_programs.__file__, "--backend", "jax-vmap", "--strict", folder]
    done = subprocess.run(command, env=os.environ | {"XLA_FLAGS": ""}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("want", "got"),
    [((1, None), (1,)), ((None, 1), (1, None)), (None, 0.0), ("a", "b"), (2**53 + 1, 2**53), (2, True), (1.0, 1.1)],
)
def test_the_runner_tells_results_apart(want, got):
    want, got = run_programs.leaves(want), run_programs.leaves(got)
    assert run_programs.agree(want, want) and not run_programs.agree(want, got)


@pytest.mark.parametrize(("pinned", "verdict"), [("right", "refused"), ("refused", "right"), ("WRONG", "WRONG")])
def test_a_verdict_that_moves_or_is_wrong_fails(tmp_path, pinned, verdict):
    pinned_verdicts.pin(tmp_path / "file.py", "program", "jax", pinned)
    with pytest.raises(AssertionError, match="--pin" if verdict == "right" else f"but is {verdict}"):
        pinned_verdicts.check(tmp_path / "file.py", "program", "jax", verdict, "")
