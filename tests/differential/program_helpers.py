"""The classes and callees that generated programs use. None rounds a float that was exact."""

import contextlib
import dataclasses
import enum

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


def digest(items):
    """A number that shows each item, and their order."""
    total = 0
    for item in items:
        total = (7 * total + item + 1) % 101
    return total


# Alternatives


class Phase(enum.Enum):
    SOLID, LIQUID, GAS = 1, 2, 4


NEXT_PHASE = {Phase.SOLID: Phase.LIQUID, Phase.LIQUID: Phase.GAS, Phase.GAS: Phase.SOLID}


def half_if_even(value):
    if value % 2 == 0:
        return value // 2 % 23


# Exceptions that leave state behind


class Overdrawn(Exception):
    def __init__(self, missing):
        super().__init__("too little is left")
        self.missing = missing


class Described(Overdrawn):
    def __init__(self, missing):
        Exception.__init__(self, f"{missing} short")
        self.missing = missing


def withdraw(holder, amount):
    holder.v += 1
    if amount > holder.v:
        raise Overdrawn(amount - holder.v)
    holder.v -= amount
    return holder.v


def withdraw_each(holder, count):
    for amount in range(count):
        withdraw(holder, 2 * amount)


# Recursion


def gcd(first, second):
    return first if second == 0 else gcd(second, first % second)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def digit_sum(n):
    if n < 10:
        return n
    return n % 10 + digit_sum(n // 10)


def power(base, exponent):
    return 1.0 if exponent == 0 else base * power(base, exponent - 1)


def search(values, target, low, high):
    if low >= high:
        return low
    middle = (low + high) // 2
    if values[middle] < target:
        return search(values, target, middle + 1, high)
    return search(values, target, low, middle)


def hanoi(discs, moves):
    if discs:
        hanoi(discs - 1, moves)
        moves.v = (2 * moves.v + discs) % 17
        hanoi(discs - 1, moves)
    return moves.v


def subsets(size):
    count = 1
    for smaller in range(size):
        count += subsets(smaller)
    return count


def extremes(low, high):
    if high - low < 2:
        return low * 5 % 7, low * 5 % 7
    left, right = extremes(low, (low + high) // 2), extremes((low + high) // 2, high)
    return min(left[0], right[0]), max(left[1], right[1])


def first_multiple(start, factor):
    if start > 5:
        return None
    return start if start % factor == 0 else first_multiple(start + 1, factor)


def in_order(depth, visited):
    if depth > 0:
        in_order(depth - 2, visited)
        visited.append(depth)
        in_order(depth - 1, visited)


def reverse(values, low, high):
    if low < high:
        values[low], values[high] = values[high], values[low]
        reverse(values, low + 1, high - 1)


def descend(depth, holder):
    if depth == 0:
        return 0
    withdraw(holder, depth % 3)
    return descend(depth - 1, holder) + 1


# Generators


def naturals(start):
    while True:
        yield start
        start += 1


def odd_below(limit):
    for value in range(limit):
        if value % 2:
            yield value


def collatz(value):
    while value != 1:
        yield value
        value = 3 * value + 1 if value % 2 else value // 2


def signs(values, level):
    for value in values:
        if value > level:
            yield 1
        elif value < level:
            yield -1


def counted(limit, holder):
    for value in range(limit):
        holder.v = (holder.v + 1) % 17
        yield value + holder.v


def both(limit):
    yield from odd_below(limit)
    if limit > 2:
        yield from multiples(limit)


def until_three(items):
    for item in items:
        if item == 3:
            return
        yield item
