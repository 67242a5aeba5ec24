"""Loops that write a few elements of `a` in each iteration, at positions that only the data decide."""

import math
import re

import jax
import numpy as np
import pytest
from jax.experimental import checkify
from staging_oracle import assert_close, staged

SIZE = 2000
VALUES = 1.3 * np.random.default_rng(0).standard_normal(SIZE, np.float32)
POSITIONS = np.random.default_rng(1).integers(0, 30, 24, np.int32)


def dear_arm(xp, a, at):
    for i in at:
        if a[i] > 0:
            a[i + 1] = xp.sort(xp.sin(a[i] * xp.arange(40.0)))[30] + xp.log(a[i])
    return a


def nested(xp, a, at):
    for i in at:
        if a[i] > 0:
            a[i] = xp.sqrt(a[i])
            if a[i + 1] < 0:
                a[i + 2] += xp.tanh(a[i + 1])
    return a


def chain(xp, a, at):
    for i in at:
        if a[i] > 1:
            a[i + 1] = 1 / a[i]
        elif a[i] > 0:
            a[i + 2] = xp.exp(a[i])
        elif a[i] > -1:
            pass
        else:
            a[i] *= 0.5
    return a


def both_arms(xp, a, at):
    for i in at:
        if a[i] > a[i + 1]:
            a[i] = a[i + 2]
        else:
            a[i + 1] = a[i] - a[i + 2]
    return a


def swap(xp, a, at):
    for i in at:
        a[i], a[i + 3] = a[i + 3], a[i]
    return a


def old_value_in_an_arm(xp, a, at):
    total = 0.0
    for i in at:
        old = a[i]
        if old > 0:
            a[i] = -total
            total += old
        total -= old / 2
    return a, total


def two_arrays(xp, a, at):
    b = a * 2
    for i in at:
        if a[i] > 0:
            a[i], b[i + 1] = b[i + 1], a[i]
    return a, b


def while_in_an_arm(xp, a, at):
    for i in at:
        if a[i] > 0:
            j = i
            while j > 0 and a[j - 1] > a[j] and j > i - 3:
                a[j - 1], a[j] = a[j], a[j - 1]
                j -= 1
    return a


def scan_in_an_arm(xp, a, at):
    for i in at:
        if a[i] > 0:
            for j in at[:20]:
                a[j] = a[j + 1] / 2 - a[i]
    return a


def check_in_an_arm(xp, a, at):
    for i in at:
        if a[i] > 0:
            assert a[i] < 99, f"{a[i]} at {i}"
            a[i + 1] = a[i] - 1
    return a


def with_a_break(xp, a, at):
    for i in at:
        if a[i] > 2.5:
            a[0] = a[i]
            break
        a[i + 1] = a[i] / 2
    return a


def window(xp, a, at):
    for i in at:
        if a[i] > 0:
            a[i : i + 20] = xp.cos(a[i + 1 : i + 21])
    return a


def rows(xp, a, at):
    a = a.reshape(-1, 20) * 1
    for i in at:
        k = i % 3
        if a[k, 0] > a[k + 1, 1]:
            a[k] = a[k + 1] / 2
        else:
            a[k + 1, i % 20] += 1
    return a


def cleared_or_written(xp, a, at):
    for i in at:
        if a[i] > 2.5:
            a = xp.zeros_like(a)
        else:
            a[i + 1] = a[i] / 2
    return a


def moved(xp, a, at):
    b = a * 2
    for i in at:
        b[i + 1] = a[i]
        a[i] = 0
    return a, b


def breaking_loop_in_an_arm(xp, a, at):
    for i in at:
        if a[i] > 0:
            for j in at[:20]:
                if a[j] > 1.5:
                    break
                a[j] *= 0.9
    return a


def while_with_a_swap(xp, a, at):
    k = at[0] * 0
    while k < len(at):
        i = at[k]
        if a[i] < a[i + 2]:
            old = a[i]
            a[i] = a[i + 2]
            a[i + 2] = old
            a[i + 1] += old
        k += 1
    return a


def whole_array_work(text, size):
    """The copies and selects of this many elements that a loop of compiled HLO makes."""
    computations = dict(re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S))
    pending = re.findall(r"body=(%[\w.-]+)", text)
    for name in pending:
        pending += [
            each for each in re.findall(r"%[\w.-]+", computations[name]) if each in computations.keys() - pending
        ]
    found = re.findall(r"= f32\[([\d,]+)\]\S* (copy|select)\(", "".join(computations[name] for name in set(pending)))
    return [kind for shape, kind in found if math.prod(map(int, shape.split(","))) >= size]


PROGRAMS = [
    dear_arm,
    nested,
    chain,
    both_arms,
    swap,
    old_value_in_an_arm,
    two_arrays,
    while_in_an_arm,
    scan_in_an_arm,
    check_in_an_arm,
    with_a_break,
    window,
    rows,
    cleared_or_written,
    moved,
    breaking_loop_in_an_arm,
    while_with_a_swap,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_iteration_copies_the_array(program):
    graph = jax.jit(staged(program)).lower(VALUES, POSITIONS).compile()
    assert whole_array_work(graph.as_text(), SIZE) == []
    assert_close(graph(VALUES, POSITIONS), program(np, VALUES.copy(), POSITIONS))


@pytest.mark.parametrize("program", [dear_arm, old_value_in_an_arm])
def test_nor_under_vmap(program):
    batch = np.stack([VALUES, -VALUES]), np.stack([POSITIONS, POSITIONS[::-1]])
    graph = jax.jit(jax.vmap(staged(program))).lower(*batch).compile()
    assert whole_array_work(graph.as_text(), SIZE) == []
    assert_close(jax.tree.map(lambda lanes: lanes[1], graph(*batch)), program(np, -VALUES, POSITIONS[::-1]))


@pytest.mark.long
@pytest.mark.parametrize("program", PROGRAMS)
def test_no_transformation_changes_the_value(program):
    def f(a):
        return staged(program)(a, POSITIONS + jax.numpy.int32(0))

    def transformed(a):
        lanes = jax.vmap(f)(jax.numpy.stack([-a, a]))
        checked = checkify.checkify(f, checkify.float_checks)(a)[1]
        return jax.jvp(f, (a,), (a,))[0], jax.vjp(f, a)[0], checked, jax.tree.map(lambda each: each[1], lanes)

    for result in jax.jit(transformed)(VALUES[:100]):
        assert_close(result, program(np, VALUES[:100].copy(), POSITIONS))


def test_the_search_finds_a_copy():
    def step(a, i):
        return a.at[i].set(a[i + 3]).at[i + 3].set(a[i]), None

    graph = jax.jit(lambda a, at: jax.lax.scan(step, a, at)[0]).lower(VALUES, POSITIONS).compile()
    assert "copy" in whole_array_work(graph.as_text(), SIZE)


def risky(xp, a, at):
    for i in at:
        if i < len(a) and a[i] > 0:
            a[i] = xp.sqrt(a[i]) / a[i] + xp.log(a[i]) + 100 // (i + 1)
            a[i + 1] = 1 / a[i]
    return a


@pytest.mark.parametrize("program", [risky, breaking_loop_in_an_arm])
def test_an_arm_that_is_not_taken_leaves_the_gradient_alone(program):
    values, positions = VALUES[:100] * (np.arange(100) % 5 != 0), POSITIONS[::-1]
    direction = np.cos(np.arange(100.0)) * (values != 0)
    ends = [program(np, values + step * direction, positions).sum() for step in (1e-7, -1e-7)]
    slope = jax.jit(jax.grad(lambda a: staged(program)(a, positions).sum()))(values)
    assert slope @ direction == pytest.approx((ends[0] - ends[1]) / 2e-7, rel=2e-3)


def test_checkify_sees_only_the_arm_that_is_taken():
    values, positions = np.ones(100, np.float32), np.resize(np.int32([3, 500, -1, 7, 9]), 20)
    values[[7, 9, -1]] = 0, -1, 0
    graph = jax.jit(checkify.checkify(staged(risky), checkify.all_checks))
    error, result = graph(values, positions)
    assert error.get() is None
    assert_close(result, risky(np, values.copy(), positions))
    assert "out-of-bounds" in graph(np.ones(100, np.float32), np.full(20, 99, np.int32))[0].get()
