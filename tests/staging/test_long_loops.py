"""A long loop over plain items becomes a graph loop, and gives what it gives unrolled."""

import cmath
import io
import logging
import math
import random
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging_oracle import assert_close, primitives, staged

import autograph_lite as ag

X = np.linspace(-1, 2, 6, dtype=np.float32)


def stencil(xp, x, n):
    for _ in range(n):
        x = x + 0.2 * (xp.roll(x, 1) - x)
    return x


def time_in_a_float(xp, x, n):
    t = 0.0
    for _ in range(n):
        t += 0.1
        if t < 1.0:  # The tenth sum is just below 1 in 64 bits, and above it in 32.
            x = x * 1.1
        x = x + math.cos(1e4 * t)
    return x, xp.zeros(int(t) // n + 1)


def counters_stay_plain(xp, x, n):
    steps, odd, state = 0, 0, SimpleNamespace(calls=0)
    for i in range(n):
        steps += 2
        state.calls += 1
        if i % 2:
            odd += 1
            x = xp.sin(x)
    assert [steps, odd, state.calls, i] == [2 * n, n // 2, n, n - 1] and type(odd) is int
    return x


def bias_correction(xp, x, n):
    mean = xp.zeros_like(x)
    for step in range(1, n + 1):
        mean = 0.999 * mean + 0.001 * x
        x = x - 0.01 / math.sqrt(step) * mean / (1 - 0.999**step)
    return x


def guarded_division(xp, x, n):
    for i in range(n):
        assert i < n
        if i > 0:
            x = x * (1 - 1 / (3 * i))
    return x


def triangle(xp, x, n):
    total, pairs = 0.0, 0
    for i in range(n):
        for j in range(i + 1, n):
            total += x[i % 6] * x[j % 6] / (j - i)
            pairs += 1
    assert type(pairs) is int
    return total, pairs


def recurrence_in_a_triangle(xp, x, n):
    for i in range(n):
        for j in range(i):
            x = xp.sin(x) + 0.01 * j
    return x


def bound_after_the_first(xp, x, n):
    for i in range(n):
        if i:
            x = x + 0.1 * previous  # noqa: F821
        previous = xp.cos(x)  # noqa: F841
    return x


def none_at_first(xp, x, n):
    previous = None
    for _ in range(n):
        x, previous = xp.sin(x) if previous is None else xp.sin(x + previous), x
    return x


def over_numpy_items(xp, x, n):
    for t, i in zip(np.linspace(0, 1, n), np.arange(n)):
        x = x * (1 - t / n) + (i % 2)
    return x


def reads_tables(xp, x, n):
    weights, rates = np.cos(np.arange(6 * n)).reshape(n, 6), [1 / (k + 1) for k in range(n)]
    for i in range(n):
        x = xp.tanh(x + weights[i]) * (1 - rates[i] * weights[i, 0])
    return x


def written_afterwards(xp, x, n):
    before = now = x
    for _ in range(n):
        before, now = now, xp.sin(now) + 0.1 * before
    now[0] = 7
    return x, before, now


def never_breaks(xp, x, n, limit=None):
    for _ in range(n):
        x = xp.sin(x)
        if limit is not None:
            break
    else:
        x = x + 1
    return x


def stacked_comprehension(xp, x, n):
    return xp.stack([xp.sin(x * i) for i in range(n)])


def nested_comprehension(xp, x, n):
    return xp.array([[x[i % 6] * j for j in range(n)] for i in range(n)])


def named_comprehension(xp, x, n):
    terms = [x[i % 6] ** 2 + i for i in range(n)]
    return sum(terms) / len(terms), max(terms)


def generators(xp, x, n):
    pairs = sum(x[i % 6] * x[j % 6] for i in range(n) for j in range(n))
    return pairs, min(x[i % 6] * (i % 7) for i in range(n)), any(x[i % 6] > i for i in range(n))


def numpy_functions(xp, x, n):
    t = 0.0
    for i in range(n):
        t += 0.1
        x = x * np.exp(-i / 100) + np.sin(1e4 * t)
    return x


def membership(xp, x, n):
    hits = 0
    for i in range(n):
        if i in (3, 17) or i not in {*range(25)} or (i, 1) < (2, 0):
            hits, x = hits + 1, xp.sin(x)
    assert type(hits) is int and xp.zeros(hits).shape
    return x, hits


def unpacked_numpy_rows(xp, x, n):
    times = 1e9 + np.arange(2.0 * n).reshape(n, 2)
    for i in range(n):
        start, end = times[i]
        x = xp.sin(x) + (end - start)
    return x


def one_array_under_three_names(xp, x, n):
    previous = x
    for _ in range(n):
        previous = row = same = xp.sin(previous)
    previous[0] = 7
    return row, same


def scalar_at_first(xp, x, n):
    level = x[0]
    for _ in range(n):
        level = level.mean() / 2 + x * level.size
    return level


def reversed_triangle(xp, x, n):
    for i in range(n):
        for j in reversed(range(i)):
            x = 0.9 * x + math.cos(1e5 * j / 3)
    return x, xp.zeros(j + 1)


def complex_factors(xp, x, n):
    total = 0
    for i in range(n):
        total += x[i % 6] * cmath.exp(-2j * math.pi * i / n)
    return total.real, total.imag


def rotates_three_buffers(xp, x, n):
    a, b, c = x * 1, x * 2, x * 3
    for _ in range(n):
        c[1:] = xp.sin(a[1:] + b[:-1])
        a, b, c = b, c, a
    a[0] = 7
    return a, b, c


def keeps_its_input(xp, x, n):
    before = now = x
    for _ in range(n):
        before, now = now, xp.sin(now) + 0.1 * before
    before[0] = 7
    return x, before, now


def wide_decay(xp, x, n):
    x = xp.tile(x, 1000)
    for _ in range(n):
        x = x * 0.99
    return x


STAGED = [
    *(reversed_triangle, complex_factors, rotates_three_buffers, keeps_its_input),
    *(numpy_functions, membership, unpacked_numpy_rows, one_array_under_three_names, scalar_at_first),
    *(stencil, time_in_a_float, counters_stay_plain, bias_correction, guarded_division, triangle),
    *(recurrence_in_a_triangle, bound_after_the_first, none_at_first, over_numpy_items, reads_tables),
    *(written_afterwards, never_breaks, stacked_comprehension, nested_comprehension, named_comprehension, generators),
]


def graph(function, n):
    return lambda x: staged(function)(x, n)


@pytest.mark.parametrize("function", STAGED)
def test_the_graph_is_right_and_does_not_grow(function):
    short, long = (primitives(jax.make_jaxpr(graph(function, n))(X)) for n in (30, 60))
    assert short == long and not {"debug_callback", "guard"} & set(short)
    assert_close(jax.jit(graph(function, 30))(X), function(np, X.astype(float), 30))


@pytest.mark.parametrize("function", [time_in_a_float, triangle, recurrence_in_a_triangle, named_comprehension])
def test_the_gradient_is_that_of_the_plain_loop(function):
    def loss(run):
        return lambda x: jnp.sum(jax.tree.leaves(run(x))[0])

    assert_close(jax.grad(loss(graph(function, 20)))(X), jax.grad(loss(lambda x: function(jnp, x, 20)))(X))


def plain_work(xp, x, n):
    total, table = 0.0, np.zeros(n)
    for i in range(n):
        total += 0.1
        table[i] = i / 3
    return x, [total, table]


def numpy_state(xp, x, n):
    phase = np.ones(6)
    for _ in range(n):
        phase = np.cos(phase) / 3
        x = x + phase
    return x, [phase]


def plain_records(xp, x, n):
    times, names, by_index, slots = [], [], {}, [0] * n
    for i in range(n):
        x = xp.sin(x)
        times.append(i / 3)
    for i in range(n):
        x = xp.sin(x)
        names.append(f"step {i}")
    for i in range(n):
        x = xp.sin(x)
        by_index[i] = i
    for i in range(n):
        x = xp.sin(x)
        slots[i] = i * i
    return x, [times, names, by_index, slots]


def wide_integers(xp, x, n):
    code = 1
    for i in range(n):
        code = code * 31 + i
        x = x + code % 7
    return x, [code]


def inner_while(xp, x, n):
    halvings = 0
    for i in range(n):
        while i > 1:
            i, halvings, x = i // 2, halvings + 1, xp.sin(x)
    return x, [halvings]


def plain_exit(xp, x, n):
    for i in range(n):
        x = xp.sin(x)
        if i > 20:
            break
    return x, [i]


def draws_numbers(xp, x, n):
    rng, numbers = random.Random(1), iter(range(100))
    for _ in range(n):
        x = xp.sin(x + rng.random())
    for _ in range(n):
        x = xp.sin(x + next(numbers))
    return x, [rng.random(), next(numbers)]


def writes_text(xp, x, n):
    file, other = io.StringIO(), io.StringIO()
    for i in range(n):
        x = xp.sin(x)
        file.write(".")
    for i in range(n):
        x = xp.sin(x)
        print(i / 7, file=other)
    return x, [file.getvalue(), other.getvalue()]


def swaps_buffers(xp, x, n):
    first, second = old, new = x * 1, x * 0
    for _ in range(n):
        new[1:] = old[:-1] + 1
        old, new = new, old
    return first + 2 * second, []


def last_slice(xp, x, n):
    for i in range(n):
        head = x[: i % 5 + 1]
    return head, []


def uses_up_its_iterator(xp, x, n):
    numbers = iter(range(n))
    for i in numbers:
        x = xp.sin(x + i)
    return x, [list(numbers)]


def writes_into_a_listed_row(xp, x, n):
    rows = [x * i for i in range(n)]
    rows[3][0] = 5
    return xp.stack(rows), []


def writes_into_the_last_listed(xp, x, n):
    history = []
    for _ in range(n):
        x = xp.sin(x)
        history.append(x)
    x[0] = 5
    return history[-2:], []


def writes_into_views(xp, x, n):
    table = xp.outer(xp.arange(n), x)
    rows = [table[i] for i in range(n)]
    for i in range(n):
        last = table[i]
        x = x + last
    rows[2][0] = last[1] = 5
    return table, []


def changes_its_dtype(xp, x, n):
    y = x
    for i in range(n):
        x = x * 1.1
        if i == n - 1:
            x = x.astype(np.int32)
    for _ in range(n):
        y = (y + 1).astype(np.int8)
    return x, [str(x.dtype), str(y.dtype)]


def asks_what_it_is(xp, x, n):
    for i in range(n):
        x = x + hasattr(i, "shape")
    for i in range(n):
        x, least, array = xp.sin(x), sorted([i / 10, 1.0])[0], xp.asarray(i / 10)
    return x, [least, hasattr(array, "shape")]


def numpy_windows(xp, x, n):
    times = 1e9 + np.arange(n + 6.0)
    for i in range(n):
        x = x / 2 + (times[i : i + 6] - 1e9)
    return x, []


def plain_recursion(xp, x, n):
    def gcd(a, b):
        return gcd(b, a % b) if b else a

    for i in range(n):
        x = x / 2 + (common := gcd(i, 12))
    return x, [common]


def one_list_under_two_names(xp, x, n):
    previous = [x[0], x[1]]
    for _ in range(n):
        previous = row = [previous[1], xp.sin(previous[0])]
    previous.append(x[2])
    return row, []


def lists_both_kinds(xp, x, n):
    items = [x[0] if i % 2 else i for i in range(n)]
    return items[1], [items[2]]


@pytest.mark.parametrize(
    "function",
    [
        *(plain_work, numpy_state, plain_records, wide_integers, inner_while, plain_exit, draws_numbers, writes_text),
        *(swaps_buffers, last_slice, uses_up_its_iterator, writes_into_a_listed_row, writes_into_the_last_listed),
        *(writes_into_views, changes_its_dtype, asks_what_it_is, numpy_windows, plain_recursion, lists_both_kinds),
        one_list_under_two_names,
    ],
)
def test_plain_values_and_effects_are_exactly_pythons(function):
    seen = []

    def run(x):
        result, plain = staged(function)(x, 24)
        seen.append(plain)
        return result

    expected, plain = function(np, X.copy(), 24)
    assert_close(jax.jit(run)(X), expected)
    assert repr(seen) == repr([plain])


def raises_late(xp, x, n):
    for i in range(n):
        x = xp.sin(x)
        if i == n - 2:
            raise IndexError(i)


def reads_past_a_list(xp, x, n):
    rates = [0.5] * (n - 1)
    for i in range(n):
        x = x * rates[i]


@pytest.mark.parametrize("function", [raises_late, reads_past_a_list])
def test_an_exception_that_plain_values_decide_is_raised_while_tracing(function):
    with pytest.raises(IndexError):
        jax.make_jaxpr(graph(function, 20))(X)


def test_a_sum_of_coarse_floats_keeps_its_order():
    def total(xp, x, n):
        level = x[0].astype(np.float16) + 2048
        for i in range(n):
            level = level + x[i % 2].astype(np.float16)
        return level

    assert jax.jit(graph(total, 40))(np.float32([0, 1])) == 2048


def test_a_wide_product_of_constants_is_not_left_for_xla_to_compute():
    assert "reduce_prod" not in primitives(jax.make_jaxpr(graph(wide_decay, 300))(X))


def writes_into_an_earlier_item(xp, x, n):
    history, now = [], x
    for _ in range(n):
        before, now = now, xp.sin(now)
        history.append(now)
    before[0] = 7
    return history[-3] + history[-1], history[-2]


def writes_into_another_lists_item(xp, x, n):
    starts, ends = [], []
    for _ in range(n):
        starts.append(x)
        ends.append(x := xp.sin(x))
    ends[3][0] = 7
    return starts[3] + starts[5], starts[4]


@pytest.mark.parametrize("function", [writes_into_an_earlier_item, writes_into_another_lists_item])
def test_a_listed_array_is_never_stale_after_a_write_under_another_name(function):
    assert_close(jax.jit(lambda x: graph(function, 20)(x)[0])(X), function(np, X, 20)[0])
    with pytest.raises(ag.StagingError, match="is used after a write"):
        jax.make_jaxpr(lambda x: graph(function, 20)(x)[1] + 1)(X)


def test_each_iteration_logs(caplog):
    @ag.convert
    def noisy(x):
        for _ in range(20):
            logging.getLogger("loop").warning("step")
            x = x * 2
        return x

    jax.make_jaxpr(noisy)(1.0)
    assert len(caplog.records) == 20


def test_a_failed_attempt_costs_a_few_iterations_at_each_level():
    calls = []

    @ag.do_not_convert
    def note(value):
        calls.append(value)

    @ag.convert
    def nest(x):
        for i in range(17):
            for j in range(18):
                note((i, j))
            x = x + 1
        return x

    jax.make_jaxpr(nest)(1.0)
    assert calls == [(i, j) for i in range(17) for j in range(18)]


def test_a_report_says_why_a_loop_stayed_in_python():
    with ag.explain() as report:
        jax.make_jaxpr(graph(inner_while, 20))(X)
    assert "unrolled 20 times; not a graph loop, since its plain values end an inner loop" in str(report)
