"""Staged TensorFlow graphs against the fastest hand-written form.

    python benchmarks/tensorflow_graphs.py

A branch is written with `tf.cond` and with `tf.where`, and a loop with `tf.while_loop` or, where it can be, unrolled or
vectorised. Each figure is converted over the form that is best at that.
"""

import functools
import time

import numpy as np
import tensorflow as tf
from common import against_fastest, collatz, smoothing

import autograph_lite as ag


def by_where(condition, if_true, if_false):
    return tf.nest.map_structure(functools.partial(tf.where, condition), if_true(), if_false())


def both_ways(by_hand):
    return [functools.partial(by_hand, choose) for choose in (tf.cond, by_where)]


def collatz_by_hand(choose, n):
    def step(n, steps):
        return choose(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return tf.while_loop(lambda n, steps: n != 1, step, (n, 0))[1]


def smoothing_by_hand(choose, rate, readings):
    def step(i, level, loss):
        reading = readings[i]

        def update():
            return level + rate * (reading - level), loss + (reading - level) ** 2

        return i + 1, *choose(abs(reading) > 3, lambda: (level, loss), update)

    return tf.while_loop(lambda i, *_: i < readings.shape[0], step, (0, 0.0, 0.0))[2]


def relax(x, matrix):
    for _ in range(1000):
        moved = x + 0.02 * (tf.tanh(tf.linalg.matvec(matrix, x) + 1) - x)
        if tf.reduce_max(abs(moved - x)) < 1e-5:
            break
        x = moved
    return tf.reduce_sum(x)


def relax_by_hand(choose, x, matrix):
    def step(done, x):
        moved = x + 0.02 * (tf.tanh(tf.linalg.matvec(matrix, x) + 1) - x)
        done = tf.reduce_max(abs(moved - x)) < 1e-5
        return done, choose(done, lambda: x, lambda: moved)

    return tf.reduce_sum(tf.while_loop(lambda done, x: ~done, step, (False, x), maximum_iterations=1000)[1])


def rnn(weights, frames):
    hidden, outputs = tf.zeros_like(frames[0]), []
    for frame in frames:
        hidden = tf.tanh(hidden @ weights + frame)
        outputs.append(hidden)
    return tf.reduce_mean(tf.stack(outputs) ** 2)


def rnn_by_hand(weights, frames):
    def step(i, hidden, outputs):
        hidden = tf.tanh(hidden @ weights + frames[i])
        return i + 1, hidden, outputs.write(i, hidden)

    start = 0, tf.zeros_like(frames[0]), tf.TensorArray(tf.float32, frames.shape[0])
    outputs = tf.while_loop(lambda i, *_: i < frames.shape[0], step, start)[2]
    return tf.reduce_mean(outputs.stack() ** 2)


def series(x, terms):
    total = 0.0
    for k in range(terms):
        total += tf.sin(x * k)
    return total


def series_by_hand(x, terms):
    def step(k, total):
        return k + 1, total + tf.sin(x * tf.cast(k, x.dtype))

    return tf.while_loop(lambda k, total: k < terms, step, (0, 0.0))[1]


def series_at_once(x, terms):
    return tf.reduce_sum(tf.sin(x * tf.range(terms, dtype=x.dtype)))


def long_range(x):
    for _ in range(200):
        x = x + 0.2 * (tf.roll(x, 1, 0) - x)
    return tf.reduce_sum(x * x)


def long_range_by_hand(x):
    (x,) = tf.while_loop(lambda x: True, lambda x: (x + 0.2 * (tf.roll(x, 1, 0) - x),), (x,), maximum_iterations=200)
    return tf.reduce_sum(x * x)


def huber(errors):
    total = 0.0
    for error in errors:
        total += 0.5 * error * error if abs(error) < 1 else abs(error) - 0.5
    return total


def huber_at_once(errors):
    sizes = abs(errors)
    return tf.reduce_sum(tf.where(sizes < 1, 0.5 * errors * errors, sizes - 0.5))


def decay(x):
    while x > 1e-3 and x < 1e3:
        assert x != 0.5
        x = x * 0.99
    return x


def decay_by_hand(x):
    def step(x):
        tf.Assert(x != 0.5, ["AssertionError"])
        return (x * 0.99,)

    return tf.while_loop(lambda x: (x > 1e-3) & (x < 1e3), step, (x,))[0]


def programs():
    """For each program: the function, its hand-written forms, whether it has a gradient, and the arguments."""
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    matrix = normal((48, 48)) / 12
    return {
        "while with a branch": (collatz, both_ways(collatz_by_hand), False, [np.int64(63_728_127)]),
        "loop over an array": (smoothing, both_ways(smoothing_by_hand), True, [0.1, 2 * normal(500)]),
        "loop with break": (relax, both_ways(relax_by_hand), True, [normal(48), matrix]),
        "stacked outputs": (rnn, [rnn_by_hand], True, [matrix, normal((200, 8, 48))]),
        "traced range": (series, [series_by_hand, series_at_once], True, [0.3, 1000]),
        "while with a check": (decay, [decay_by_hand], True, [100.0]),
        "long plain range": (long_range, [long_range_by_hand, long_range], True, [normal(256)]),
        "independent iterations": (huber, [huber_at_once], True, [normal(100_000)]),
    }


def traced(function, arguments):
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


def gradient(function):
    def slope(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return tape.gradient(y, x)

    return slope


def run_time(forms, arguments):
    graphs = [functools.partial(traced(function, arguments), *arguments) for function in forms]
    for graph in graphs[1:]:
        np.testing.assert_allclose(graphs[0](), graph(), rtol=1e-3, atol=1e-5)
    return against_fastest(graphs, repeats=80)


def measure():
    """The ratios of converted to hand-written, by row and then by program."""
    rows = {"run time": {}, "gradient run time": {}, "tracing": {}}
    for name, (function, theirs, is_differentiable, arguments) in programs().items():
        forms, arguments = [ag.convert(function), *theirs], list(map(tf.constant, arguments))
        rows["run time"][name] = run_time(forms, arguments)
        if is_differentiable:
            rows["gradient run time"][name] = run_time(list(map(gradient, forms)), arguments)
        tracers = [functools.partial(traced, f, arguments) for f in forms]
        rows["tracing"][name] = against_fastest(tracers, repeats=15, clock=time.thread_time)  # Tracing uses one thread.
    return rows


if __name__ == "__main__":
    for row, ratios in measure().items():
        for name, value in ratios.items():
            print(f"{row:24}{name:26}{value:5.2f}x")
