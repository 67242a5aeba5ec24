"""The inputs, classes and helpers of the programs that test alternatives and growing containers."""

import enum
import typing
from dataclasses import dataclass, field

import jax
import numpy as np
from staging_oracle import arrays, assert_close, staged

import autograph_lite as ag

INTEGERS = [3, 1, 4, 1, 5, 2], [-2, 7, 0, 7, -1, 3], [-1, -3, -2, -5, -4, -1], [0, 2, 2, 6, 1, 0]


def matches_numpy(function):
    """Like `agrees` on INTEGERS, without the batch, which takes most of the time."""

    def test():
        graph = jax.jit(staged(function))
        for each in map(arrays, INTEGERS):
            assert_close(graph(*each), function(np, *each))

    return test


class Mode(enum.Enum):
    IDLE = "idle"
    RUN = "run"
    STOP = "stop"


class Node:
    def __init__(self, value, parent=None):
        self.value, self.parent = value, parent

    def bump(self, by):
        self.value += by


@dataclass
class Job:
    cost: int
    done: bool = False


@dataclass(order=True)
class Event:
    time: int
    kind: str = field(compare=False)


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


class Point(typing.NamedTuple):
    x: int
    y: int


def positives(values):
    return [v for v in values if v > 0]


def digest(items):
    total = 0
    for item in items:
        total = (total * 7 + item + 11) % 10007
    return total


def first_over(values, limit):
    for v in values:
        if v > limit:
            return v


@ag.do_not_convert
def or_zero(value):
    return 0 if value is None else value
