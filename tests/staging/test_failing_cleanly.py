"""A failed check fails its own call, and nothing else. A passing one works under any of JAX's settings."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import autograph_lite as ag

LATER_CALLS = """
import jax, jax.numpy as jnp, pytest
import autograph_lite as ag

@jax.jit
@ag.convert
def total(x):
    print("total", x.sum())
    assert x.sum() > 0
    return x.sum()

# An argument that is still being computed makes the call asynchronous, even on the CPU.
slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, x: x @ x / 256, x))
ones = jnp.ones((256, 256))
own_print = jax.jit(lambda x: jax.debug.print("own {}", x, ordered=True) or x)
total(slow(ones)).block_until_ready()
for later in total, own_print:
    with pytest.raises(jax.errors.JaxRuntimeError, match="AssertionError"):
        total(slow(0 * ones)).block_until_ready()
    later(jnp.float32(1)).block_until_ready()
with pytest.raises(jax.errors.JaxRuntimeError, match="AssertionError"):
    total(slow(0 * ones))
    jax.effects_barrier()
jax.effects_barrier()
"""


@pytest.mark.long
def test_a_failed_check_does_not_fail_later_calls(run_python, tmp_path):
    (tmp_path / "later.py").write_text(LATER_CALLS)
    done = run_python("later.py")
    assert [line for line in done.stdout.splitlines() if line.endswith(" 1.0")] == ["total 1.0", "own 1.0"]
    assert "atexit" not in done.stderr


@pytest.mark.long
def test_a_failed_check_stops_all_devices(run_python, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=4 --xla_backend_optimization_level=0")
    run_python(Path(__file__).with_name("sharded_checks.py"))


def checks_in_a_loop(x, n):
    total = 0
    while x > 1:
        assert x < 100, f"{x} is large"
        x, total = x / 2, total + x
    if total < 0:
        raise ValueError("negative")
    return total


def guards_integers(x, n):
    product, table = 1, np.arange(5.0)
    for i in range(n):
        product = product * 3 + i
        if product > 1000:
            break
    return x * table[product % 7 - 3]


def prints(x, n):
    for i in range(40):
        if x > 2 and i < n:
            print(i, x)
            x -= 1
    assert x > 0
    return x


def handles(x, n):
    try:
        if x > 3:
            raise KeyError(n)
        return max(x, 2) + [1.0, 2.0, 3.0, 4.0][n]
    except KeyError:
        return -x


@pytest.mark.parametrize("program", [checks_in_a_loop, guards_integers, prints, handles])
def test_strict_dtype_promotion(program, capsys):
    expected = program(np.float32(6), 3)
    printed = capsys.readouterr().out
    with jax.numpy_dtype_promotion("strict"):
        graph = jax.jit(jax.vmap(ag.convert(program)))
        assert graph(jnp.float32([6]), jnp.int32([3])) == expected
    jax.effects_barrier()
    assert capsys.readouterr().out == printed


def test_checkify_reports_nothing_from_an_operand_that_and_skips():
    def guarded_index(values, i):
        return 1 if i < len(values) and values[i] > 0 else 0

    error, result = jax.jit(checkify.checkify(ag.convert(guarded_index), errors=checkify.index_checks))(jnp.ones(3), 5)
    assert result == 0 and error.get() is None
