"""The judge of generated programs sees each sort of difference, and no other."""

import numpy as np
import pytest

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import jaxpr_interpreter
import judging
import run_random_programs
from program_writer import HEADER
from shrinking import shrink

import autograph_lite as ag

INPUTS = [(0.0, 1, 2, [0.0] * 4, [0.0] * 17), (2.0, 3, 4, [1.0] * 4, [1.0] * 17)]


def source_of(body, family):
    return HEADER.format(family=family, inputs=INPUTS) + f"    {body}\n"


def throw(error):
    raise error


def failing_check(error):
    return lambda x: (jax.debug.callback(lambda: throw(error)), x)[1]


def stage_as(monkeypatch, staged):
    """Puts `staged(x)` in place of the converter's graph."""

    def convert(program):
        return lambda xp, x, *rest: staged(x) if xp is jnp else program(xp, x, *rest)

    monkeypatch.setattr(ag, "convert", convert)


@pytest.mark.parametrize(
    ("family", "body", "staged", "verdict", "kind"),
    [
        ("floats", "return x / 2", lambda x: x * 0.5, "right", ""),
        ("floats", "return x", lambda x: x + 1e-6, "WRONG", "value"),
        ("floats", "return x", lambda x: x[None], "WRONG", "value"),
        ("floats", "return x + 0.1", lambda x: x, "unfit", ""),
        ("floats", "return x", lambda x: throw(ag.StagingError("no")), "refused", ""),
        ("floats", "return x", lambda x: throw(ValueError()), "WRONG", "error while tracing"),
        ("floats", "return x", failing_check(KeyError()), "WRONG", "error at run time"),
        ("floats", "return x", lambda x: jax.lax.while_loop(lambda x: x < 9, abs, x), "WRONG", "endless loop"),
        ("handlers", "raise KeyError", lambda x: x, "WRONG", "missed error"),
        ("handlers", "raise KeyError", failing_check(IndexError("no")), "WRONG", "other error"),
        ("handlers", "raise KeyError", failing_check(KeyError("no")), "right", ""),
        ("big_integers", "h = 2; h **= 31; return 0", failing_check(OverflowError()), "overflow", ""),
        ("big_integers", "h = 2; h **= 30; return 0", failing_check(OverflowError()), "WRONG", "error at run time"),
        ("gradients", "return (x, xp.sqrt(x * x))[0]", lambda x: x, "right", ""),
        ("gradients", "return (x, xp.sqrt(x * x))[0]", lambda x: x + 0 * jnp.sqrt(x * x), "WRONG", "gradient"),
    ],
)
def test_verdict(monkeypatch, family, body, staged, verdict, kind):
    stage_as(monkeypatch, staged)
    judgement = judging.judge(source_of(body, family), always_compile=True)
    assert (judgement.verdict, judgement.kind, judgement.notes) == (verdict, kind, ())


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_loop_is_judged_both_unrolled_and_staged(monkeypatch, spoilt):
    def convert(program):
        return lambda xp, x, *rest: x + (program.__globals__["UNROLL"] is spoilt)

    monkeypatch.setattr(ag, "convert", convert)
    source = source_of("for _ in xs: ag.set_loop_options(unroll=UNROLL)\n    return x", "floats")
    assert judging.judge(source).kind == "value, unrolled and staged differ"


def test_a_file_is_replayed_alone(monkeypatch, tmp_path):
    (tmp_path / "program.py").write_text("# value\n" + source_of("return x", "floats"))
    assert run_random_programs.replay([tmp_path / "program.py"]) == 0
    stage_as(monkeypatch, lambda x: -x)
    assert run_random_programs.replay([tmp_path / "program.py"]) == 1


def test_a_graph_is_judged_under_vmap_too(monkeypatch):
    first_lane = jax.custom_batching.custom_vmap(lambda x: x)
    first_lane.def_vmap(lambda size, batched, x: (x[0], False))
    stage_as(monkeypatch, lambda x: (first_lane(x),))
    source = source_of("return (x,)", "floats")
    assert judging.judge(source).verdict == "right"
    assert judging.judge(source, batched=True).kind == "value under vmap"


def test_a_program_shrinks_to_its_fault():
    source = source_of("c = 1\n    if a:\n        c = 2\n        fault()\n    return (x, c)", "floats")
    assert shrink(source, lambda smaller: "fault()" in smaller) == source_of("fault()", "floats")


def test_the_interpreter_keeps_to_the_dtypes_of_xla():
    def function(n, x):
        last, rows = jax.lax.scan(lambda h, v: (h * 65537 + v, h // -7), n, jnp.arange(4), reverse=True)
        return last, rows, jax.lax.div(n, 0), jax.lax.rem(n, 0), (n > 0) + (n > 1), x + n, rows.at[n % 4].set(1)

    arguments = np.int32(16777217), np.float32(0.5)
    with judging.quiet():
        interpreted = jaxpr_interpreter.run(jax.make_jaxpr(function)(*arguments), *arguments)
    for got, want in zip(interpreted, jax.jit(function)(*arguments), strict=True):
        np.testing.assert_array_equal(got, np.asarray(want), strict=True)
