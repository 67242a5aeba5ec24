"""Judging the `@case` programs of a test module in this process, as `run_programs.py` would on JAX."""

import jax
import pytest
from run_programs import CASES, compare, load

case = load(CASES / "cases.py").case


def agreement_test(namespace):
    programs = {name: value for name, value in namespace.items() if hasattr(value, "case")}

    @pytest.mark.parametrize("program", programs.values(), ids=programs)
    def test(program):
        before = jax.config.read("jax_disable_most_optimizations")
        jax.config.update("jax_disable_most_optimizations", True)  # Compiling would take most of the time.
        try:
            assert compare(program, "jax", "autograph_lite") == ("right", True, "")
        finally:
            jax.config.update("jax_disable_most_optimizations", before)

    return test
