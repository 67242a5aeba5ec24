"""A loop's test is a graph of its own where it can be, and the loop's code is traced no more often than it must be."""

import logging

import jax
import jax.numpy as jnp
import pytest
from staging_oracle import agrees, arrays, primitives, staged

import autograph_lite as ag


@pytest.fixture
def traces(caplog):
    """What `mark` has been given. Logging happens while tracing, so staging undoes none of this."""
    caplog.set_level(logging.INFO, "marks")
    return lambda: "".join(record.message for record in caplog.records if record.name == "marks")


def mark(letter):
    logging.getLogger("marks").info(letter)
    return True


def test_a_loop_that_writes_into_an_array_is_traced_once(traces):
    def f(xp, x, n):
        while mark("t") and n > 0:
            mark("b")
            x[n] = x[n - 1]
            n -= 1
        return x

    assert jax.jit(staged(f))(*arrays(([1.0, 2.0, 3.0], 2))).tolist() == [1, 1, 2]
    assert traces() == "tbt"


def test_tests_that_change_state_do_not_double_with_each_level(traces, import_text):
    depth = 6
    heads = "".join(f"{'    ' * k}i{k} = n\n{'    ' * k}while (i{k} := i{k} - 1) >= 0:\n" for k in range(1, depth + 1))
    inside = "    " * (depth + 1)
    module = import_text(f"def f(n, mark):\n    total = 0\n{heads}{inside}total += mark('b')\n    return total\n")
    assert jax.jit(lambda n: ag.convert(module.f)(n, mark))(2) == 2**depth
    assert len(traces()) <= depth + 1


@agrees((0, 3), (5, 0), (40, 2))
def test_loop_inside_a_while(xp, total, n):
    while total * total < 900:
        for i in range(n):
            total += i
        total += 1
    return total


def test_a_loop_inside_a_while_does_not_repeat_its_test():
    def f(xp, x, n):
        while xp.sin(x) < 0.9:
            for _ in range(n):
                x += 0.1
        return x

    assert primitives(jax.make_jaxpr(staged(f))(0.0, 2)).count("sin") == 2  # Before the loop, and after each iteration.


@agrees(1, 7, 30)
def test_test_that_needs_what_the_iteration_has_made_plain(xp, n):
    limits, which = {"low": 5, "high": 20}, 0
    while n < limits[("low", "high")[which]]:
        n, which = n + 3, 1
    return n


@agrees((0, 9), (4, 2), (3, 0))
def test_traced_range_after_a_peeled_iteration_that_stopped(xp, n, limit):
    previous, total = None, 0
    for i in range(n + 1):
        if previous is None and limit < 3:
            break
        previous, total = i, total + i
    return total


@agrees(([1.0, 2.0], 2), ([-1.0, 2.0], 0))
def test_write_that_is_never_reached_spoils_no_alias(xp, x, n):
    y = x if x[0] > 0 else x * 2
    is_writing, total = False, 0.0
    for _ in range(n):
        if is_writing:
            x[0] = 0
        total += y[0] + x[1]
    return total, x, y


def test_a_check_in_a_batched_while_stops_its_lane():
    def f(xp, n):
        while n != 1:
            assert n > 0
            n -= 2
        return n

    graph = jax.jit(jax.vmap(staged(f)))
    assert graph(jnp.array([1, 7])).tolist() == [1, 1]
    with pytest.raises(jax.errors.JaxRuntimeError, match="AssertionError"):
        graph(jnp.array([5, 4])).block_until_ready()
