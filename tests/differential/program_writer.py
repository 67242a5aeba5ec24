"""Writes a small program of one family from a seed: the control flow is common, and the family fills it in."""

import random
import re

from program_families import COMMON_RULES, COMMON_VARIABLES, FAMILIES

HEADER = """\
import bisect
import collections
import contextlib
import heapq
import itertools
import math
import threading
import types
import weakref

import numpy as np
import program_helpers as lib

import autograph_lite as ag

FAMILY = {family!r}
INPUTS = {inputs!r}
UNROLL = None


def program(xp, x, a, b, xs, ys):
"""
FLOATS = [-2.0, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0]
LONG = 17  # The shortest loop that is staged unasked.


def write(family, seed):
    """The source of a module that holds the program and its inputs."""
    writer = Writer(FAMILIES[family], random.Random(f"{family} {seed}"))
    inputs = writer.inputs()
    return HEADER.format(family=family, inputs=inputs) + "".join(f"{line}\n" for line in indent(writer.body()))


def indent(lines):
    return ["    " + line for line in lines]


class Writer:
    def __init__(self, family, generator):
        self.family, self.random = family, generator
        self.rules = COMMON_RULES | family.rules
        self.loops = []  # The index and the float item of each open loop.
        self.loop_count = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def inputs(self):
        def floats(count):
            return self.random.choices(FLOATS, k=count)

        # Each of a and b is small and large, so that most tests go both ways.
        ranges = [((0, 2), (0, 2)), ((0, 3), (3, 8)), ((3, 8), (0, 3)), ((3, 8), (3, 8))]
        xs = [0.0, self.pick(-2.0, -1.0, -0.5), self.pick(0.5, 1.0), self.pick(1.5, 2.0, 3.0)]
        self.random.shuffle(xs)
        return [
            (x, self.random.randrange(*a), self.random.randrange(*b), floats(4), floats(LONG))
            for x, (a, b) in zip(xs, ranges)
        ]

    def body(self):
        """Only the variables that the statements name are set up and returned, which keeps the program small."""
        lines = self.simple() * self.pick(0, 1)
        lines += (self.loop if self.family.has_long_loops else self.pick(self.branch, self.loop))(self.pick(0, 1))
        lines += self.pick(self.simple, self.simple, lambda: self.statement(1), list)() + ["return RESULT"]
        setup, shown = [], []
        for name, (start, observed) in reversed((COMMON_VARIABLES | self.family.variables).items()):
            if re.search(rf"(?<![\w.'])({name})\b", "\n".join([*setup, *lines, self.family.result or ""])):
                setup[:0] = start.split("\n")
                shown += [observed] * bool(observed)
        result = self.family.result or f"({', '.join(['x', *reversed(shown)])},)"
        return setup + [line.replace("RESULT", result) for line in lines]

    def fill(self, template, depth):
        def expand(hole):
            if hole[1] in ("index", "item"):
                return self.pick(*self.loops)[hole[1] == "item"] if self.loops else {"index": "b", "item": "x"}[hole[1]]
            choices = self.rules[hole[1]]
            if depth <= 0:  # Leave out what could go on for ever.
                choices = [choice for choice in choices if not re.search(r"\$[a-z]\b", choice)]
            return self.fill(self.pick(*choices), depth - 1)

        return re.sub(r"\$(\w+)", expand, template)

    def simple(self):
        return self.fill(self.pick(*self.family.statements), self.pick(0, 1, 1, 2)).split("\n")

    def test(self):
        return self.fill("$t", self.pick(0, 1, 1))

    def statement(self, depth):
        if not depth or self.random.random() < 0.55:
            return self.simple()
        return self.pick(self.branch, self.branch, self.branch, self.jump, self.jump, self.loop)(depth - 1)

    def block(self, depth):
        return indent([line for _ in range(self.pick(1, 1, 2, 2, 3)) for line in self.statement(depth)])

    def jump(self, depth):
        return [
            f"if {self.test()}:",
            "    " + self.pick(*["break", "continue"] * 2 * bool(self.loops), "return RESULT"),
        ]

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(depth)]
        return lines + ["else:", *self.block(0)] if self.pick(True, False, False) else lines

    def loop(self, depth):
        self.loop_count += 1
        index, item = f"i{self.loop_count}", f"w{self.loop_count}"
        if self.family.has_long_loops:
            return self.long_loop(index, depth)
        either_way = "    ag.set_loop_options(unroll=UNROLL, vectorize=True)"
        bound = ["    ag.set_loop_options(maximum_iterations=4)"] * self.pick(0, 0, 1)
        head = self.pick(
            [f"for {index} in range(3):", either_way],
            [f"for {index}, {item} in enumerate(xs):", either_way],
            [f"for {index}, {item} in enumerate(xs):", either_way],
            [f"for {index} in range({self.pick('a', 'b')} % 5):", *bound],
            [f"for {index} in range({self.pick('a', 'b')} % 5):", *bound],
            [f"{index} = 0", f"while {index} < a % 4:", *bound, f"    {index} += 1"],
            *[[f"for {index}, {item} in enumerate(ys):"]] * (not self.loops),
        )
        self.loops.append((index, item if item in head[0] else "x"))
        body = self.block(0 if "(ys)" in head[0] else depth)
        self.loops.pop()
        return head + body

    def long_loop(self, index, depth):
        spans = [f"range({LONG})", f"range({LONG})", f"range({LONG - 1}, -1, -1)"]
        if self.loops:
            spans += [f"range({self.loops[-1][0]})", f"range({self.loops[-1][0]} + 1, {LONG})", "range(1, 9, 2)"]
        head = f"for {index} in {self.pick(*spans)}:"
        self.loops.append((index, "x"))
        nests = len(self.loops) == 1 and not self.family.gradient and self.pick(True, False)
        body = indent(self.loop(depth)) + self.block(0) * self.pick(0, 1) if nests else self.block(depth)
        self.loops.pop()
        return [head, *body]
