"""Selects, vectorised loops and long plain loops change no value, gradient or error."""

from types import SimpleNamespace

import numpy as np
import optimised_programs as programs
import pytest
import run_programs
import tensorflow as tf
from optimised_programs import INPUTS, WITH_NAN, N
from tensorflow_oracle import agrees, gradient, graph_of, operations

from autograph_lite.runtime.optimiser import policy

XP = SimpleNamespace(log=tf.math.log, sqrt=tf.sqrt, stack=tf.stack, sum=tf.reduce_sum, tanh=tf.tanh, zeros=tf.zeros)
LOOPS, CONDITIONALS = {"While", "StatelessWhile"}, {"If", "StatelessIf"}
STRAIGHT = [each for each in programs.STRAIGHT if each is not programs.products_of_rows]


def bound(function):
    return lambda xs: function(XP, xs)


def loss(function):
    return lambda xs: tf.reduce_sum(tf.sin(tf.nest.flatten(function(XP, xs))[0]))


def assert_is_numpys(graph, function, *inputs):
    for xs in inputs:
        assert run_programs.agree(*map(run_programs.leaves, (function(np, xs.copy()), graph(tf.constant(xs)))))


@pytest.mark.parametrize("function", STRAIGHT + programs.WRITERS)
def test_no_loop_or_conditional_is_left(function):
    graph = graph_of(bound(function), INPUTS[:1])
    assert (LOOPS | CONDITIONALS).isdisjoint(operations(graph)) and len(operations(graph)) < 250
    assert_is_numpys(graph, function, *INPUTS)


@pytest.mark.parametrize(
    "function", [programs.selected, programs.sums_and_products, programs.extremes, programs.search]
)
def test_the_gradient_is_eagers(function):
    graph, xs = graph_of(gradient(loss(function)), INPUTS[:1]), tf.constant(INPUTS[1])
    np.testing.assert_allclose(graph(xs), gradient(loss(function))(xs), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("function", [programs.extremes, programs.writes])
def test_chunks_and_nan(function, monkeypatch):
    monkeypatch.setattr(policy, "lanes", lambda *_: 5)
    assert_is_numpys(graph_of(bound(function), INPUTS[:1]), function, INPUTS[0], WITH_NAN)


def test_the_first_failure_is_reported():
    xs = INPUTS[0].copy()
    xs[[4, 9]] = -6, 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="too small"):
        graph_of(bound(programs.checked), [xs])(tf.constant(xs))


def test_a_check_of_the_running_total_keeps_the_order():
    def bounded(xs):
        total = 0.0
        for x in xs:
            total += x
            assert total < 10, "over"
        return total

    with pytest.raises(tf.errors.InvalidArgumentError, match="over"):
        graph_of(bounded, INPUTS[:1])(tf.ones(N))


def test_an_index_fails_only_where_pythons_does():
    with pytest.raises(tf.errors.InvalidArgumentError):
        graph_of(bound(programs.search), INPUTS[:1])(tf.zeros(N))


def test_a_variable_is_read_by_all_lanes_and_updated_in_order():
    weight, level = tf.Variable(2.0), tf.Variable(0.0)

    def train(xs):
        level.assign(0.0)
        with tf.GradientTape() as tape:
            total = 0.0
            for i in range(N):
                total += tf.sqrt(weight * xs[i]) if xs[i] > 0 else weight
        for i in range(N):
            level.assign(level * 0.5 + xs[i])
        return tape.gradient(total, weight), level.read_value()

    assert sum(map(LOOPS.__contains__, operations(agrees(train, INPUTS[:1], INPUTS[1:])))) == 1


def test_a_tape_sees_the_items_of_a_list():
    def slope(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            state, states = xs, []
            for _ in range(N):
                state = tf.sin(state)
                states.append(state)
        return tape.gradient(state, states[3])

    agrees(slope, INPUTS[:1])


def test_each_iteration_draws_as_it_does_unrolled():
    def noisy(x):
        for _ in range(N):
            x = x + tf.random.uniform([], seed=1)
        return x

    assert operations(graph_of(noisy, [0.0])).count("RandomUniform") == N


@pytest.mark.parametrize("function", [programs.prefixes, programs.decays])
def test_xla_compiles_a_long_loop(function):
    assert_is_numpys(graph_of(bound(function), INPUTS[:1], jit_compile=True), function, INPUTS[0])


def negates(xp, xs):
    is_valid = True
    if xs[3] < 0:
        is_valid = False
    if xs[10] > 5:
        raise ValueError("too large")
    return is_valid, not xs[17] <= 0, 1 if not xs[3] >= 1 else 2


def stops_at_a_large_item(xp, xs):
    level = 0.0
    for x in xs:
        level = level / 2 + 1
        if x > 5:
            break
    return level


def unless_worse(xp, xs):
    best, at = xs[:1, None], 0
    for i, row in enumerate(xs[:, None, None]):
        if not row[0, 0] < best[0, 0]:
            best, at = row, i
    return best, at


@pytest.mark.parametrize("function", [negates, stops_at_a_large_item, unless_worse])
def test_the_negation_of_a_comparison_holds_for_a_nan(function):
    assert_is_numpys(graph_of(bound(function), INPUTS[:1]), function, WITH_NAN, *INPUTS)
