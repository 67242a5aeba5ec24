"""The user's functions that Python or its library calls with no call in the source."""

import contextlib
import functools
import itertools
from dataclasses import dataclass

import numpy as np
from staging_oracle import agrees, refused


class Rectifier:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        self.x = self.x * 2 if self.x > 0 else self.x
        return self

    def __exit__(self, *error):
        self.x = -self.x if self.x < 0 else self.x

    def __lt__(self, other):
        return self.x < other.x if self.x > 0 else False

    def __getitem__(self, sign):
        return self.x if self.x * sign > 0 else 0

    def __bool__(self):
        return True if self.x > 0 else False

    def __neg__(self):
        return -self.x if self.x > 0 else 0  # here


@contextlib.contextmanager
def clipping(box):
    yield
    if box[0] > 1:
        box[0] = 1


@agrees(2.0, -3.0)
def test_context_managers(xp, x):
    box = [0]
    with Rectifier(x) as inside, clipping(box):
        box[0] = inside.x
    return box, inside.x


@agrees(2.0, -3.0)
def test_special_methods(xp, x):
    return Rectifier(x) < Rectifier(5), Rectifier(x)[-1], not Rectifier(x)


@dataclass(order=True)
class Reading:
    level: float
    rank: int = 1

    def __post_init__(self):
        if self.level < 0:
            self.level = 0


@agrees(2.0, -3.0)
def test_dataclass(xp, x):
    return vars(Reading(x)), Reading(x) == Reading(2), Reading(x) != Reading(0), Reading(x) < Reading(2, 0)


@agrees([1.0, -2.0, 3.0], [4.0, 5.0, -6.0])
def test_functions_given_to_the_library(xp, x):
    return functools.reduce(lambda a, b: a if a > b else b, x), list(map(int, x)), list(itertools.accumulate(x, max))


@functools.cache
def shared_list(key):
    return [key]


@agrees(2.0, -3.0)
def test_state_inside_a_cache(xp, x):
    shared_list(1)[0] = 0
    if x > 0:
        shared_list(1)[0] = len(shared_list(2)) + 4
    return shared_list(1)[0]


@agrees(2.0, -3.0)
def test_class_pattern_on_a_traced_number(xp, x):
    match 1 if x > 0 else 2:
        case float():
            return -1
        case int(value):
            return value


@agrees(2.0, -3.0)
def test_arithmetic_operator(xp, x):
    return -Rectifier(x)


@refused(2.0, "Decorate `Rectifier.__neg__`")
def test_operator_that_a_library_applies_names_the_method_to_decorate(xp, x):
    return np.negative(np.array([Rectifier(x)]))


@refused([1.0, 2.0], "may or may not be the same object")
def test_identity_that_differs_between_paths(xp, x):
    return (x if x[0] > 0 else -x) is x  # here
