"""Builtins, `math` and containers on traced values."""

import enum
import math
from collections import namedtuple
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from staging_oracle import agrees, refused, staged

NAN = float("nan")


@agrees(2.5, -3.5, 0.0, 17.26)
def test_conversions(xp, x):
    return bool(x), int(x), float(int(x)), abs(x), round(x), round(x, 1), round(int(x), -1), divmod(x, 2), x.item()


@agrees([1.0, 3.0, -2.0], [NAN, 1.0, 2.0], [0.0, NAN, 2.0], [0.0, 0.0, 0.0])
def test_reductions(xp, x):
    a, b, c = x
    extremes = min(x), max(x), min(a, b), max([a, b, c]), max(x, key=abs), min((b, 1), (a, 2)), max([], default=a)
    return *extremes, sum(x), sum([a, b], start=1), any(x), all(x), any([a, 0]), all((a, b)), len(x)


@agrees([1.0, 3.0, -2.0], [-1.0, -1.0, -5.0])
def test_generators_with_traced_filters(xp, x):
    positive = sum(v for v in x if v > 0), sum(1 for v in x if v > 0 if v < 2), max((v for v in x if v > 0), default=-9)
    return *positive, min(v for v in x if v < 0), any(v > 2 for v in x if v > 0), all(v > 2 for v in x if v > 0)


@agrees(2, 9, 13)
def test_generators_over_a_traced_range(xp, n):
    return sum(k * k for k in range(n)), all(n % k for k in range(2, n)), max(k % 5 for k in range(n)), len(range(n))


@agrees(0, 2, 5)
def test_membership_and_comparison(xp, n):
    inside = n in (0, 1), n not in {2: "a"}, n in range(1, 9, 2), 2 in [n, 7], n in np.arange(3), 1 in range(n)
    return (
        *inside,
        (n, 1) in [(2, 1)],
        n in ("a", None, 5),
        (n, 1) < (2, 3),
        [n] == [2],
        (n,) <= (2, 0),
        (n, 1) != (5, 1),
    )


@agrees(0, 2, 5)
def test_truth_values_add_up(xp, n):
    big, even = False, bool(n % 2 == 0)
    if n > 1:
        big = True
    count = big
    count += even
    return big + even, True + big, -big, count, big is True, isinstance(big, bool), sum([big, even])


Point = namedtuple("Point", "x y")


@agrees(0, 1, -1)
def test_containers_with_a_traced_index(xp, i):
    rows, table = [[1, 2], [3, 4]], {0: 1.5, 1: 2.5, -1: 0}
    table[i] += 1
    pairs = ((1, 2.0), (3, 4.0))[i], [Point(1, 2), Point(3, 4)][i].y
    return [1, 2.5][i], rows[i][i], np.eye(2)[i], range(5, 9)[i], table, {1: 7}.get(i, 0), pairs


@pytest.mark.parametrize(
    "name",
    """acos acosh asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor frexp gamma
    isfinite isinf isnan lgamma log log10 log1p log2 modf radians sin sinh sqrt tan tanh trunc""".split(),
)
def test_math_of_one_number(name):
    function = getattr(math, name)
    agrees(*((1.5, 3.0) if name == "acosh" else (0.25, 0.75)))(lambda xp, x: function(float(x)))()


@agrees((7.5, 2.0), (1.25, 3.0))
def test_math_of_several_numbers(xp, a, b):
    pairs = math.atan2(a, b), math.copysign(a, -b), math.fmod(a, b), math.pow(a, b), math.remainder(a, b)
    listed = math.fsum([a, b]), math.prod([a, b]), math.dist((a, b), (0, 1))
    return *pairs, *listed, math.log(a, b), math.hypot(a, b, 1), math.isclose(a, 7.5), math.ldexp(a, 2)


@agrees((12, 5), (9, 0), (0, 3))
def test_math_of_integers(xp, n, k):
    return math.gcd(n, k), math.lcm(n, k), math.isqrt(n * 1000), math.factorial(n), math.comb(n, k), math.perm(n, k)


@dataclass(frozen=True, slots=True)
class Box:
    size: float
    label: str = "box"


@jax.tree_util.register_pytree_node_class
class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def tree_flatten(self):
        return (self.a, self.b), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


@agrees(0, 3)
def test_structures_are_carried(xp, n):
    box, pair, nest = Box(1), Pair(0, 1), {"p": Point(0, [1, None])}
    for i in range(n):
        box, pair = Box(box.size * 1.5), Pair(pair.b, pair.a + pair.b)
        nest = {"p": Point(nest["p"].x + i, [2, None])} if i else nest
    return box.size, len(box.label), pair.a, nest


class Mode(enum.IntEnum):
    IDLE = 0
    BUSY = 1


@agrees(2.0, -3.0)
def test_integer_enum(xp, x):
    mode = Mode.BUSY if x > 0 else Mode.IDLE
    return mode == Mode.BUSY, mode is Mode.BUSY, mode is not Mode.IDLE, isinstance(mode, Mode), mode + 1


def test_print_is_formatted_at_run_time_and_only_on_its_path(capsys):
    def f(xp, n):
        print("start", n, sep=": ")
        for i in range(n):
            if i % 2:
                print(f"odd {i:03d} {[i, 1]!r}", "%d of %.1f" % (i, n), "{} {k}".format(i, k=str(n)), end=";\n")
            else:
                print("even")
        return n

    f(np, 4)
    expected = capsys.readouterr().out
    graph = jax.jit(staged(f)).lower(4).compile()
    assert capsys.readouterr().out == ""
    graph(4)
    jax.effects_barrier()
    assert capsys.readouterr().out == expected


def test_print_under_vmap_shows_only_the_lanes_on_its_path(capsys):
    def f(xp, x):
        while x > 0:
            print(x)
            x -= 2
        return x

    jax.vmap(staged(f))(np.array([3, -1, 2], np.int32))
    jax.effects_barrier()
    assert sorted(capsys.readouterr().out.split()) == ["1", "2", "3"]


@refused(2.0, "has no digits until the graph runs")
def test_formatting_elsewhere(xp, x):
    return len(f"{x}")  # here


@refused(2.0, "has no digits until the graph runs")
def test_str_elsewhere(xp, x):
    return len(str(x))  # here


@refused(2.0, "differs between paths")
def test_isinstance_that_differs_between_paths(xp, x):
    return isinstance(1 if x > 0 else 1.5, int)  # here


@agrees(2.0, 0.5)
def test_sorted(xp, x):
    return sorted([x, 1.0])


@agrees(2, 3)
def test_traced_set_member(xp, n):
    return len({n, 2}), 3 in {n}


@refused(1.0, "has no digits until the graph runs")
def test_ascii_of_a_traced_value(xp, x):
    return len(ascii(x))  # here


@refused(1.0, "has no digits until the graph runs")
def test_format_map_of_a_traced_value(xp, x):
    return len("{x}".format_map({"x": x}))  # here


def test_a_class_from_type_keeps_the_order_of_its_namespace():
    def names(xp, x):
        made = type("Made", (), {"b": 1, "a": 2})
        return x + (list(vars(made))[:3] == ["b", "a", "__module__"] and made.__module__ == __name__)

    assert jax.jit(staged(names))(0) == names(None, 0) == 1
