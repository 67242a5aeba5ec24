"""Every program of tests/programs. They need NumPy behaviour, which is process-wide, so they get a process."""

import re
from pathlib import Path

import run_programs

PROGRAMS = Path(__file__).parent.parent / "programs"
# TensorFlow's tensors have no `<<`, so the original fails in the same way op by op.
BEYOND_TENSORFLOW = {"fields.crc8": "TypeError: unsupported operand type(s) for <<"}


def test_programs_are_right_or_may_be_refused(run_python):
    # The limit is there to catch a hang, and must not catch a busy machine.
    script = "import run_programs; run_programs.TIME_LIMIT_S = 240; run_programs.main()"
    runners = Path(run_programs.__file__).parent
    output = run_python("-c", script, "--backend", "tensorflow", PROGRAMS, path=[runners]).stdout
    assert re.search(r"on tensorflow: \d+/\d\d\d+ pass .*, 0 WRONG\)", output), output
    failures = dict(re.findall(r"FAIL (\S+)  (.*)", output))
    assert failures.keys() == BEYOND_TENSORFLOW.keys(), output
    assert all(failures[name].startswith(error) for name, error in BEYOND_TENSORFLOW.items())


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
