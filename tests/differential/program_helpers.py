"""The classes and callees that generated programs use. On floats they only add, so they keep a value exact."""

import contextlib
import dataclasses

calls = 0


class Box:
    def __init__(self, v=0):
        self.v = v

    def add(self, amount):
        if amount % 3:
            self.v = (self.v + amount) % 17
        return self.v

    @property
    def half(self):
        return self.v // 2 if self.v % 2 == 0 else self.v

    @half.setter
    def half(self, value):
        self.v = 2 * value


class Slotted:
    __slots__ = ("__weakref__", "v")

    def __init__(self, v=0):
        self.v = v


@dataclasses.dataclass
class Record:
    v: int = 0


class Rejected(ValueError):
    pass


def bump(holder, amount):
    holder.v = (holder.v + amount) % 19


def poke(items, index, value):
    if index % 3:
        items[index % 2] = value


def choose(test, first, second):
    return first if test else second


def clamp(value, low=1, *, high=5):
    if value < low:
        return low
    return high if value > high else value


def first_factor(value):
    for factor in (2, 3, 5):
        if value % factor == 0:
            return factor
    return 1


def countdown(value, depth):
    return value if depth == 0 or value < 2 else countdown(value - 2, depth - 1) + 1


def count(amount):
    global calls
    calls = (calls + amount) % 19
    return calls


def count_by_import(amount):
    import program_state

    program_state.calls = (program_state.calls + amount) % 19 if amount is not None else 0
    return program_state.calls


def counter():
    total = 0

    def add(amount):
        nonlocal total
        total = (total + amount) % 13
        return total

    return add


def dispatcher():
    """Its state is reached only through a table of functions."""
    table = {"even": counter(), "odd": counter()}
    return lambda key, amount: table[key](amount)


def multiples(value):
    yield value
    yield 2 * value


@contextlib.contextmanager
def raised(holder):
    holder.v += 1
    try:
        yield
    finally:
        holder.v -= 1


def checked(value):
    if value % 3 == 1:
        raise Rejected("one more than a multiple of three")
    return value
