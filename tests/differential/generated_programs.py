"""A Hypothesis strategy for programs of nested branches, loops, jumps, closures and mutation.

All values are small integers, so Python, NumPy and a graph must agree exactly.
"""

from typing import NamedTuple

from hypothesis import strategies as st


class Meter:
    def __init__(self):
        self.level = 1

    def add(self, amount):
        if amount % 3 == 0:
            return self.level
        self.level = (self.level + amount) % 17
        return -self.level


def poke(array, index, value):
    if value % 2:
        array[index % 4] = value % 11


HEADER = """\
import contextlib

from generated_programs import Meter, poke

TALLY = 0


def count(amount):
    global TALLY
    for _ in range(amount % 3):
        TALLY = (TALLY * 2 + 1) % 19


def program(xp, a, b, values):
    global TALLY
    TALLY, c, d = 0, 1, 0
    box, table, meter, pair = [0, 1, 2], {"p": 0, "q": 3}, Meter(), (1, 2)
    same_box, row = box, values * 1
    same_row, grid = row, xp.zeros((2, 4), dtype=xp.int32)
    line, kept = grid[1], values * 2

    def bump(amount):
        nonlocal d
        if amount > d:
            d = (d + amount) % 13
        return d

"""
STATE = "(a, b, c, d, TALLY, *box, table['p'], table['q'], meter.level, *pair, same_row, grid, line, kept)"
PLACES = ["a", "b", "c", "d", "box[0]", "same_box[2]", "table['p']", "meter.level", "TALLY"]


class Program(NamedTuple):
    source: str
    may_refuse: bool  # It does something that a graph cannot always express.

    def __repr__(self):
        return self.source.removeprefix(HEADER)


class Writer:
    def __init__(self, draw, statements):
        self.draw = draw
        self.names = 0
        self.budget = draw(st.integers(2, statements))
        self.may_refuse = False

    def pick(self, *choices):
        return choices[self.draw(st.integers(0, len(choices) - 1))]

    def fill(self, template, visible, depth):
        """Replace each {e} by a number, each {t} by a test and each {p} by a place."""
        first, *rest = template.split("{")
        makers = {"e": self.number, "t": self.test, "p": lambda *_: self.pick(*PLACES)}
        return first + "".join(makers[part[0]](visible, depth) + part[2:] for part in rest)

    def number(self, visible, depth):
        if depth <= 0:
            return self.pick("a", "b", "0", "1", "3", *PLACES, *visible, *visible, "pair[0]", "int(row[1])")
        template = self.pick(
            "{e}",
            "({e} + {e})",
            "({e} * 2 - {e})",
            "({e} if {t} else {e})",
            "min({e}, {e})",
            "max({e}, {e}, 2)",
            "abs({e})",
            "int(same_row[{e} % 4])",
            "int(line[{e} % 4])",
            "box[{e} % 3]",
            "bump({e} % 9)",
            "meter.add({e})",
            "({e} or {e})",
            "({e} and {e})",
            "(bool({t}) + (not {t}))",
            "sum(int(v) for v in values if v > {e})",
            "sum(k for k in range({e} % 4))",
            "(c := {e} % 7)",
        )
        if "for" in template:
            return template.replace("{e}", self.number(visible, 0))
        return self.fill(template, visible, depth - 1)

    def test(self, visible, depth):
        simple = ["{e} < {e}", "{e} % 2 == 0", "a > {e}", "b != {e}", "{e} in (1, 2, b)", "0 < {e} <= {e}", "{e} % 3"]
        compound = ["({t} and {t})", "({t} or {t})", "(not {t})", "({e}, a) < (b, {e})", "any(v == b for v in row)"]
        return self.fill(self.pick(*simple, *compound * (depth > 0)), visible, depth - 1)

    def fresh(self):
        self.names += 1
        return f"i{self.names}"

    def block(self, visible, in_loop, depth):
        lines = []
        for _ in range(self.pick(1, 2, 3)):
            lines += self.statement(visible, in_loop, depth)
        return ["    " + line for line in lines]

    def statement(self, visible, in_loop, depth):
        self.budget -= 1
        kinds = [self.simple, self.simple, self.jump]
        if self.budget > 0 and depth < 4:
            kinds += [self.branch, self.branch, self.for_loop, self.while_loop, self.cleanup, self.match]
        return self.pick(*kinds)(visible, in_loop, depth + 1)

    def simple(self, visible, in_loop, depth):
        risky = ["kept = row", "row = row + 1", "same_box = [a, b, c]", "line = grid[{e} % 2]", "kept[0] = {e} % 5"]
        template = self.pick(
            *["{p} = {e} % 23"] * 5,
            "{p} += {e} % 3",
            "a, b = b % 23, {e} % 23",
            "pair = (pair[1], {e} % 5)",
            "row[{e} % 4] = {e} % 9",
            "same_row[2] += {e} % 2",
            "line[{e} % 4] = {e} % 9",
            "grid[{e} % 2, 1] = {e} % 9",
            "row[row > 5] -= 2",
            "kept = (kept + row) % 7",
            "box[{e} % 3] = {e} % 9",
            "table.update(q={e} % 7)",
            "count({e})",
            "poke(row, {e}, {e})",
            "poke(grid[0], {e}, {e})",
            "late = {e} % 5",
            "c = late % 7",
            "assert {t} or a < 7, 'failed'",
            self.pick(*risky),
        )
        self.may_refuse |= template in risky
        return [self.fill(template, visible, self.pick(0, 1, 1, 2))]

    def jump(self, visible, in_loop, depth):
        jump = self.pick(*["break", "continue"] * 2 * in_loop, f"return {STATE}", "raise KeyError(a)")
        if not jump.startswith("raise") and depth > 1 and self.pick(False, False, True):
            return [jump]
        return [f"if {self.test(visible, 1)}{' and a > 5' * jump.startswith('raise')}:", f"    {jump}"]

    def branch(self, visible, in_loop, depth):
        lines = [f"if {self.test(visible, 2)}:", *self.block(visible, in_loop, depth)]
        for head in self.pick((), ("else",), ("elif",), ("elif", "else")):
            lines += ["else:" if head == "else" else f"elif {self.test(visible, 1)}:"]
            lines += self.block(visible, in_loop, depth)
        return lines

    def loop_else(self, visible, in_loop, depth):
        return ["else:", *self.block(visible, in_loop, depth)] if self.pick(False, False, True) else []

    def for_loop(self, visible, in_loop, depth):
        name = self.fresh()
        source = self.pick("range({e} % 4)", "range(2)", "range(18)", "range(a % 5, b % 3, -1)", "(4, 1)", "row")
        head = [f"for {name} in {self.fill(source, visible, 1)}:"] + [f"    {name} = int({name})"] * (source == "row")
        return [*head, *self.block([*visible, name], True, depth), *self.loop_else(visible, in_loop, depth)]

    def while_loop(self, visible, in_loop, depth):
        fuel = self.fresh()
        head = self.pick(
            [f"while {fuel} < 3 and {self.test(visible, 1)}:"],
            [f"while {fuel} < b % 4:"],
            ["while True:", f"    if {fuel} >= a % 3:", "        break"],
        )
        body = self.block([*visible, fuel], True, depth)
        return [f"{fuel} = 0", *head, f"    {fuel} += 1", *body, *self.loop_else(visible, in_loop, depth)]

    def cleanup(self, visible, in_loop, depth):
        body = self.block(visible, in_loop, depth)
        kind = self.pick("with", "finally", "finally", "except")
        if kind == "with":
            return ["with contextlib.nullcontext():", *body]
        last = self.block(visible, in_loop, depth)
        if kind == "finally":
            # A jump from `finally` swallows an exception, which a graph cannot do.
            self.may_refuse |= any(word in line for line in last for word in ("break", "continue", "return"))
            return ["try:", *body, "finally:", *last]
        return ["try:", *body, "except OSError:", "    a = 0", "else:", *last]

    def match(self, visible, in_loop, depth):
        name = self.fresh()
        subject, patterns = self.pick(
            ("{e} % 4", ["0", "1 | 2", f"{name} if {name} > b"]),
            ("({e} % 2, {e} % 3)", ["(0, 1)", f"(1, {name}) if {name} < a", "(_, 2)"]),
        )
        lines = [f"match {self.fill(subject, visible, 1)}:"]
        for pattern in patterns[: self.pick(1, 2, 3)] + ["_"] * self.pick(0, 1):
            lines += [f"    case {pattern}:", *("    " + line for line in self.block(visible, in_loop, depth))]
        return lines


@st.composite
def programs(draw, statements):
    """Past about this many statements, a program opens no more blocks."""
    writer = Writer(draw, statements)
    lines = [f"    if a > {writer.pick(-1, -1, 2)}:", "        late = 2"]
    while writer.budget > 0:
        lines += writer.block([], False, 0)
    return Program(HEADER + "\n".join([*lines, f"    return {STATE}", ""]), writer.may_refuse)
