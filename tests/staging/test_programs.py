"""Every program of tests/programs, traced once and compared with plain Python on NumPy."""

from pathlib import Path

import pytest
import run_programs

FOLDER = Path(__file__).parent.parent / "programs"
PROGRAMS = [
    pytest.param(path, name, id=f"{path.stem}.{name}")
    for path in sorted(FOLDER.glob("*.py"))
    for name, value in vars(run_programs.load(path)).items()
    if hasattr(value, "case")
]


@pytest.mark.parametrize("backend", ["jax", "jax-vmap"])
@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_program_is_right_or_may_be_refused(path, name, backend):
    pytest.importorskip("jax")
    verdict, passed, detail = run_programs.judge(path, name, backend, "autograph_lite")
    assert passed, f"{verdict}: {detail}"
