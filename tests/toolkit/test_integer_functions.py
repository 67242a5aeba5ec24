"""`pow` with a modulus, and the methods of Python's numbers, against Python on each framework."""

import pytest

import autograph_lite as ag

LOW, HIGH = -(2**31), 2**31 - 1


@pytest.mark.parametrize(
    "framework", ["jax", *(pytest.param(name, marks=pytest.mark.long) for name in ("torch", "tensorflow"))]
)
def test_modular_power(stage):
    graph = stage(ag.convert(lambda a, b, m: pow(int(a), int(b), int(m))), 1, 1, 1)
    fibonacci = 1134903170, -1, 1836311903
    cases = [(3, 100, 7), (-5, 3, 13), (5, 3, -13), (0, 0, 1), (0, 0, 5), (3, -1, 7), (3, -4, -7), fibonacci]
    for case in [*cases, (HIGH - 1, HIGH, HIGH), (LOW, LOW, HIGH), (123456789, 987654321, 10**9 + 7)]:
        assert int(graph(*case)) == pow(*case), case


@pytest.mark.parametrize("framework", ["jax"])
def test_modular_power_with_plain_operands_and_its_errors(stage):
    def program(n):
        return pow(n, 100, 7), pow(2, n, 46337), pow(n, 3, 65521), pow(10**30, n, 11), pow(base=n, exp=2, mod=-5)

    graph = stage(ag.convert(program), 1)
    for n in 65520, -3:
        assert tuple(map(int, graph(n))) == program(n)
    with pytest.raises(TypeError, match="unless all arguments are integers"):
        stage(ag.convert(lambda x: pow(x, 2, 7)), 1.0)

    def caught(m):
        try:
            return pow(2, -1, m)
        except ValueError:
            return -1

    graph = stage(ag.convert(caught), 1)
    assert [int(graph(m)) for m in (0, 4, 5)] == [-1, -1, 3]


def test_methods_of_numbers(stage):
    def program(n, x):
        return int.bit_length(int(n)), int.bit_count(int(n)), float.is_integer(float(x))

    graph = stage(ag.convert(program), 1, 1.0)
    for case in (0, 0.0), (1, 0.5), (-7, -3.0), (256, float("inf")), (LOW, float("nan")), (HIGH, 1e20):
        assert tuple(map(int, graph(*case))) == program(*case), case


def test_a_method_of_a_traced_number_is_refused_past_a_handler(stage):
    def program(n):
        try:
            return int(n).bit_length()
        except AttributeError:
            return 0

    line = program.__code__.co_firstlineno + 2
    with pytest.raises(ag.StagingError, match=rf"functions.py:{line}: .* Write `int.bit_length\(value\)`"):
        stage(ag.convert(program), 1)
