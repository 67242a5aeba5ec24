"""Every program gets its pinned verdict. They need NumPy behaviour, which is process-wide, so they get a process."""

import re
from pathlib import Path

import pinned_verdicts
import pytest
import run_programs


@pytest.mark.long
@pytest.mark.parametrize("folder", pinned_verdicts.FOLDERS, ids=lambda folder: folder.name)
def test_programs_get_their_pinned_verdicts(run_python, subtests, folder):
    # The limit is there to catch a hang, and must not catch a busy machine.
    script = "import run_programs; run_programs.TIME_LIMIT_S = 240; run_programs.main()"
    runners = Path(run_programs.__file__).parent
    output = run_python("-c", script, "--backend", "tensorflow", "-v", folder, path=[runners]).stdout
    rows = re.findall(r"^(right|refused|failed|WRONG|bad case) +(FAIL )?(\S+)  (.*)", output, re.MULTILINE)
    programs = run_programs.find([folder])
    assert programs and [row[2] for row in rows] == [f"{path.stem}.{name}" for path, name in programs], output
    for (path, name), (verdict, fails, program, detail) in zip(programs, rows):
        with subtests.test(program):
            pinned_verdicts.check(path, name, "tensorflow", verdict, detail)
            if folder.name == "programs":  # Some of the faults use what TensorFlow lacks.
                assert not fails, detail


def test_python_numbers_stay_weak_under_numpy_behaviour(run_python, tmp_path):
    (tmp_path / "script.py").write_text("""
import tensorflow as tf, autograph_lite as ag
tf.experimental.numpy.experimental_enable_numpy_behavior()

def f(x, n):
    total = 0
    for i in range(n):
        total += x * i + i * 0.5 * x + tf.experimental.numpy.maximum(i, x)
    return total

arguments = tf.constant(1.5), tf.constant(4)
got, want = tf.function(ag.convert(f))(*arguments), f(*arguments)
assert got.dtype == want.dtype == tf.float32 and got == want, (got, want)
""")
    run_python("script.py")
