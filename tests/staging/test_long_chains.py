"""Long chains of `elif` and runs of jumps, which are laid out as trees."""

import runpy

import jax
import numpy as np
import pytest
from staging_oracle import primitives

import autograph_lite as ag


def elif_arms(n):
    arms = "".join(f" {'el' * bool(i)}if x < {i}: y = {i * 7 % 13}.5\n" for i in range(n))
    return f"def f(x):\n{arms} else: y = -x\n return y"


def early_returns(n):
    return "def f(x):\n" + "".join(f" z = x + {i}\n if x < {i}: return z\n" for i in range(n)) + " return -z"


def jumps_in_a_loop(n):
    jumps = ("continue", "break", "return -t")
    body = "".join(f"  t += 1\n  if x + k < {i}: {jumps[i % 3]}\n" for i in range(n))
    return f"def f(x):\n t = 0.0\n for k in (0, 2):\n{body} return t"


def defined(source, folder):
    (path := folder / f"subject_{len(source)}.py").write_text(source + "\n")
    return runpy.run_path(str(path))["f"]


@pytest.mark.parametrize("program", [elif_arms, early_returns, jumps_in_a_loop])
def test_each_arm_is_reached(program, tmp_path):
    f, inputs = defined(program(22), tmp_path), np.arange(-3.5, 24)
    assert jax.jit(jax.vmap(ag.convert(f)))(inputs).tolist() == list(map(f, inputs))


@pytest.mark.parametrize("program", [elif_arms, early_returns])
def test_the_graph_grows_in_proportion(program, tmp_path):
    short, long = (primitives(jax.make_jaxpr(ag.convert(defined(program(n), tmp_path)))(1.0)) for n in (30, 90))
    assert len(long) < 4 * len(short)
