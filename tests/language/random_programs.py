"""Random functions of jumps, handlers, managers, deletions and lazy operators, as text."""

import random
import textwrap

PRELUDE = """
class Manager:
    def __init__(self, log, mode):
        self.log, self.mode = log, mode

    def __enter__(self):
        return self.log(self.mode)

    def __exit__(self, kind, error, traceback):
        self.log(error)
        if self.mode == 2:
            raise KeyError("exit")
        return self.mode == 1


def drained(log, generator):
    while True:
        try:
            log(next(generator))
        except StopIteration as stop:
            return stop.value
"""
_EXPRESSIONS = [
    "({} and {})",
    "({} or {})",
    "(not {})",
    "({} if {} else {})",
    "({} < {} <= {})",
    "({} + {})",
    "({} in [{}, 2])",
    "log({})",
]
_SIMPLE = ["{v} = {e}", "{v} = {e}", "{v} += {e}", "log({e})", "log({e})", "del {v}", "{v}, {w} = {e}, {e}"]
_SIMPLE += ["assert {e}, {e}", "log(sum({v} for k in range(2) if {p}))", "log([{v} for k in range(2) if {p}])"]
_SIMPLE += ["log((lambda: {v})())"]
_COMPOUND = [
    "if {e}:\n{b}",
    "if {e}:\n{b}\nelse:\n{b}",
    "if {e}:\n{b}\nelif {e}:\n{b}",
    "for {v} in range(pick()):\n{loop}",
    "for {v} in range(pick()):\n{loop}\nelse:\n{b}",
    "while pick() and {e}:\n{loop}\nelse:\n{b}",
    "while True:\n    if not pick():\n        break\n{loop}",
    "try:\n{b}\nexcept (KeyError, NameError):\n{b}",
    "try:\n{b}\nexcept Exception as error:\n    log(error)\n{b}\nelse:\n{b}",
    "try:\n{b}\nfinally:\n{b}",
    "try:\n{b}\nexcept KeyError:\n{b}\nelse:\n{b}\nfinally:\n{b}",
    "with Manager(log, pick()) as {v}:\n{b}",
    "with Manager(log, pick()), Manager(log, pick()):\n{b}",
    "match [pick(), {e}]:\n    case [0, {v}] if {e}:\n{bb}\n    case [1, _] | [_, 1]:\n{bb}",
]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.yields = seed % 4 == 0

    def expression(self, depth=2, walrus=True):
        choose = self.random.choice
        if not depth or self.random.random() < 0.5:
            return choose(["pick()", "pick()", "pick()", "a", "b", "c", "1"])
        if walrus and self.random.random() < 0.15:
            return f"({choose('abc')} := {self.expression(depth - 1)})"
        return choose(_EXPRESSIONS).format(*(self.expression(depth - 1, walrus) for _ in range(3)))

    def block(self, depth, in_loop):
        statements = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 2))]
        if self.random.random() < 0.35:
            jumps = ["return {e}", "return", "raise KeyError({e})", *["break", "continue"] * 2 * in_loop]
            statements.append(self.fill(self.random.choice(jumps), depth, in_loop))
        return textwrap.indent("\n".join(statements), "    ")

    def statement(self, depth, in_loop):
        simple = _SIMPLE + ["yield {e}", "{v} = (yield) or {e}"] * self.yields
        choices = _COMPOUND if depth and self.random.random() < 0.65 else simple
        return self.fill(self.random.choice(choices), depth, in_loop)

    def fill(self, template, depth, in_loop):
        makers = {
            "v": lambda: self.random.choice("abc"),
            "w": lambda: self.random.choice("abc"),
            "e": self.expression,
            "p": lambda: self.expression(walrus=False),
            "b": lambda: self.block(depth - 1, in_loop),
            "bb": lambda: textwrap.indent(self.block(depth - 1, in_loop), "    "),
            "loop": lambda: self.block(depth - 1, True),
        }
        first, *rest = template.split("{")
        return first + "".join(makers[key]() + text for key, text in (part.split("}") for part in rest))


def program(seed):
    """A module whose `run(log, pick)` takes its choices, from 0 to 2, from `pick()`."""
    writer = _Writer(seed)
    body = f"    a = b = 1\n{writer.block(3, False)}\n    c = 0\n{writer.block(1, False)}\n"
    if not writer.yields:
        return f"{PRELUDE}\ndef run(log, pick):\n{body}"
    driver = "def run(log, pick):\n    return drained(log, steps(log, pick))\n"
    return f"{PRELUDE}\ndef steps(log, pick):\n    yield\n{body}\n{driver}"
