"""Caches that are first filled in a staged construct, and NumPy arrays that an operator changes there."""

import functools

import numpy as np
from staging_oracle import agrees, refused

import autograph_lite as ag


class Body:
    def __init__(self, mass):
        self.mass, self.time = mass, 0

    def doubled(self):
        return 2 * self.mass

    @functools.cached_property
    def weight(self):
        return self.doubled() * 5


@agrees((2.0, 3), (1.0, 0))
def test_cached_property_whose_inputs_stay(xp, mass, n):
    body = Body(mass)
    for _ in range(n):
        body.time += body.weight
    return body.time + body.weight


@agrees((2.0, 3), (1.0, 0))
def test_cached_property_that_is_emptied_on_each_iteration(xp, mass, n):
    body = Body(mass)
    for _ in range(n):
        body.mass += body.weight
        del body.weight
    return body.weight


@refused((2.0, 3), "what it reads changes later")
def test_cached_property_whose_inputs_change_in_the_loop(xp, mass, n):
    body = Body(mass)
    for _ in range(n):
        body.mass += body.weight  # here


@refused(2.0, "what it reads changes later")
def test_cached_property_whose_inputs_change_after_the_branch(xp, x):
    body = Body(1)
    if x > 0:
        x += body.weight
    body.mass = 7
    return body.weight  # here


@agrees(3, 0)
def test_cached_function_of_plain_values(xp, n):
    square, total = functools.cache(lambda k: k * k), 0
    for _ in range(n):
        total += square(3)
    return total


@refused(3, "fills its cache")
def test_cached_function_of_a_traced_value(xp, n):
    first = functools.cache(lambda: n)
    while n < 100:
        n += first()  # here


@refused(3, "fills its cache")
def test_cached_function_that_counts_its_calls(xp, n):
    calls = []
    once = functools.cache(lambda: calls.append(1))
    if n > 0:
        once()  # here


@agrees(3, 0)
def test_numpy_array_with_one_name_that_an_operator_changes(xp, n):
    counts, box = np.zeros(2, np.float32), {"sums": np.ones(2, np.float32)}
    for _ in range(n):
        counts += 1
        box["sums"] *= 2
    return counts, box["sums"]


@agrees(0, 3)
def test_numpy_array_with_two_names_that_an_operator_changes(xp, n):
    counts = same = np.zeros(2)
    for _ in range(n):
        counts += 1
    return same


@refused(3, "one of its several names")
def test_numpy_array_that_an_unconverted_operator_changes(xp, n):
    counts = same = np.zeros(2)
    for _ in range(n):  # here
        counts = ag.do_not_convert(lambda array: array.__iadd__(1) if type(array) is np.ndarray else array + 1)(counts)
    return same


@agrees(0, 3)
def test_numpy_arrays_in_a_list_that_an_operator_changes(xp, n):
    parameters = [np.zeros(2)]
    for _ in range(n):
        for parameter in parameters:
            parameter -= 0.5
    return parameters
