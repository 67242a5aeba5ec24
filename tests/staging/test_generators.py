"""Generators with traced conditions and loops, consumed by converted code."""

import itertools

import jax
from case_oracle import agreement_test, case
from staging_oracle import refused

import autograph_lite as ag

LONG = [float((7 * i) % 23 - 11) for i in range(24)]
LOOPS = (LONG,), ([-1.0] * 24,), ([2.0] * 24,)
COUNTS = (6,), (1,), (27,)


def positives(values):
    for value in values:
        if value > 0:
            yield value


def collatz(n):
    while n != 1:
        yield n
        n = n // 2 if n % 2 == 0 else 3 * n + 1
    yield 1


def newton(a):
    x = a
    while True:
        yield x
        x = (x + a / x) / 2


def counted(n):
    k = 0
    while k < n:
        yield k
        k += 1
    return 10 * k


@case((0,), (1,), (3,))
def what_a_generator_returns(xp, n):
    source = counted(n)
    try:
        return next(source) + next(source)
    except StopIteration as end:
        return -1 if end.value is None else end.value + 100 * len(end.args)


def below(n):
    k = 0
    while k < n:
        yield k
        k += 1


@case(*LOOPS)
def next_with_a_default(xp, values):
    found = positives(values)
    return next(found, -1.0), next(found, -2.0), sum(found)


@case(*LOOPS)
def next_raises(xp, values):
    return next(positives(values))


@case((2.0,), (90.0,), grad=True)
def infinite_with_a_break(xp, a):
    for x in newton(a):
        if abs(x * x - a) < 1e-4 * a:
            break
    return x


@case((2.0,), (90.0,))
def infinite_in_pairs(xp, a):
    for steps, (last, x) in enumerate(itertools.pairwise(newton(a))):
        if abs(x - last) < 1e-3:
            return x, steps
    raise AssertionError


@case((2.0,), (90.0,))
def taken_while(xp, a):
    return sum(itertools.takewhile(lambda x: x * x - a > 1e-2, newton(a)))


def only_delegates(n):
    yield from below(n)
    yield from collatz(n)


@case(*COUNTS)
def delegation_alone(xp, n):
    return sum(only_delegates(n))


@case(*LOOPS)
def effects_are_lazy(xp, values):
    read = 0

    def reading():
        nonlocal read
        for value in values:
            read += 1
            if value > 0:
                yield value

    source, total = reading(), 0.0
    for value in source:
        total += value * read
        if total > 30:
            break
    return total, read, next(source, 0.0), read


class Walk:
    def __init__(self, start):
        self.position = start

    def __iter__(self):
        while self.position > 1:
            self.position = self.position // 2
            yield self.position


@case(*COUNTS)
def iter_is_a_generator(xp, n):
    walk, total = Walk(n), 0
    for position in walk:
        total += position
    return total, walk.position, sum(each for each in Walk(n))


def checked(values):
    for value in values:
        if value < -10.5:
            return
        if value > 10.5:
            raise ValueError("too large")
        yield value


@case(([1.0] * 20,), (LONG[1:21],), (LONG[:20],))
def raises_into_a_handler(xp, values):
    total = 0.0
    try:
        for value in checked(values):
            total += value
    except ValueError:
        total += 1000
    return total


def twice(n):
    yield n
    yield 2 * n


def with_a_tail(n):
    yield 1
    if n > 2:
        yield from twice(n)


@case(*COUNTS)
def generator_without_a_branch_under_a_traced_condition(xp, n):
    return sum(with_a_tail(n)), sum(a * b for a, b in zip(range(1, n), twice(n)))


@case(*COUNTS)
def membership(xp, n):
    rest = collatz(n)
    return 16 in rest, sum(rest)


@case(([1.0, 2.0, -1.0, 4.0] * 5,), ([-1.0] * 20,))
def yields_a_list_and_begins_another(xp, values):
    def batches():
        batch = []
        for value in values:
            batch.append(value)
            if value > 1:
                yield batch
                batch = []
        yield batch

    return max(len(batch) for batch in batches())


def countdown(n):
    if n > 0:
        yield n
        yield from countdown(n - 1)  # here


@refused(3, "A generator calls itself under a traced condition")
def test_recursive_generator(xp, n):
    return sum(countdown(n))


test_agrees_with_python = agreement_test(globals())


def test_a_chain_that_starts_with_an_empty_generator():
    def upto(n):
        for i in range(n):
            yield i + 1

    def program(n):
        total = 0
        for a, b in zip(upto(n), itertools.chain(upto(0), upto(2))):
            total += a * b
        return total

    graph = jax.jit(ag.convert(program))
    assert [graph(n) for n in range(4)] == [program(n) for n in range(4)]
