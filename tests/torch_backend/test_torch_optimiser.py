"""Selects, vectorised loops and long plain loops change no value, gradient or error."""

import optimised_programs as programs
import pytest
from optimised_programs import INPUTS, WITH_NAN, N
from torch_oracle import assert_same, check, check_calls, count, export, tensors, torch

from autograph_lite.runtime.optimiser import policy


def bound(function):
    return lambda xs: function(torch, xs)


def value_and_slope(run, xs):
    xs = torch.tensor(xs, requires_grad=True)
    result = run(xs)
    return result, torch.autograd.grad(torch.utils._pytree.tree_leaves(result)[0].sin().sum(), xs)


def is_straight(program):
    return not count(program, "cond") and not count(program, "while_loop")


@pytest.mark.parametrize("function", programs.STRAIGHT + programs.WRITERS)
def test_no_loop_or_conditional_is_left_and_the_gradient_is_eagers(function):
    program = export(bound(function), torch.tensor(INPUTS[0], requires_grad=True), as_given=True)
    assert is_straight(program) and len(program.graph.nodes) < 150
    for xs in INPUTS:
        assert_same(value_and_slope(program.module(), xs), value_and_slope(bound(function), xs))


@pytest.mark.parametrize("function", [programs.extremes])
def test_chunks_and_nan(function, monkeypatch):
    monkeypatch.setattr(policy, "lanes", lambda *_: 5)
    assert count(check(bound(function), (INPUTS[0],), (WITH_NAN,), decompose=False), "while_loop") == 1


def test_a_dear_branch_is_a_select_only_for_a_gradient():
    def dear(a):
        return a @ a if a[0, 0] > 0 else a

    graphs = [export(dear, torch.ones(32, 32, requires_grad=trains), as_given=True) for trains in (False, True)]
    assert [count(program, "cond") for program in graphs] == [1, 0]


def repeats_an_index(xs):
    out = xs * 1
    if xs[0] > 0:
        out[torch.tensor([1, 1, 2])] = 5.0
    return out


def unneeded_in_an_iteration(xs):
    total = 0.0
    for x in xs:
        y = torch.log(x)
        if x > 0:
            total = total + y * x
    return total


def unneeded_in_an_arm(xs):
    total = xs[1]
    if xs[5] > -5:
        y = torch.sqrt(xs[0] * xs[0])
        if xs[0] > 0:
            total = total + y
    return total


@pytest.mark.parametrize("function", [repeats_an_index, unneeded_in_an_iteration, unneeded_in_an_arm])
def test_what_a_select_does_not_take_leaves_the_gradient_alone(function):
    program = export(function, torch.tensor(INPUTS[0], requires_grad=True), as_given=True)
    assert is_straight(program)
    for xs in INPUTS:
        assert_same(value_and_slope(program.module(), xs), value_and_slope(function, xs))


def stores_in_another_dtype(xs):
    signs, counts = xs * 1, torch.full((N,), 200, dtype=torch.uint8)
    if xs[0] > 0:
        signs.gt_(0)
        counts += (xs > -9).long() * 100
        xs = xs * counts - signs
    return xs


def scales_halves(xs):
    halves, scale = (xs / 1000).half(), xs[5] + 1e5
    if xs[0] > 0:
        halves = halves * scale
    return halves, torch.stack([halves / (x + 1e5) for x in xs])


@pytest.mark.parametrize("function", [stores_in_another_dtype, scales_halves])
def test_mixed_dtypes_are_eagers(function):
    assert is_straight(check(function, (INPUTS[0],), (INPUTS[1],)))


def test_the_first_failure_is_reported():
    graph, (xs,) = export(bound(programs.checked), INPUTS[0]).module(), tensors(INPUTS[:1])
    xs[[4, 9]] = torch.tensor([-6.0, 6.0])
    with pytest.raises(RuntimeError, match="too small"):
        graph(xs)


def test_an_index_fails_only_where_pythons_does():
    graph = export(bound(programs.search), INPUTS[0]).module()
    with pytest.raises(IndexError):
        graph(torch.zeros(N))


@pytest.mark.parametrize("function", [programs.decays, programs.reads_the_last_write])
def test_a_long_loop_that_works_in_place_is_a_graph_loop(function):
    assert count(check(bound(function), (INPUTS[0],), (INPUTS[1],), decompose=False), "while_loop") == 1


def test_a_write_reaches_every_name_and_buffer():
    class Meter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def forward(self, xs):
            seen, total = self.total, self.total
            for i in range(N):
                if xs[i] > 0:
                    total += xs[i]
            return seen * 2

    check_calls(Meter(), (INPUTS[0],), (INPUTS[1],), decompose=True)


def written_afterwards(xs):
    x = xs
    for _ in range(N):
        x = torch.sin(x)
    x += 1
    return x


def last_state_is_listed(xs):
    states = []
    for _ in range(N):
        xs = torch.sin(xs)
        states.append(xs)
    xs += 1
    return torch.stack(states)


def changed_in_some_iterations(xs):
    x = xs
    for i in range(N):
        if i % 2:
            x = torch.sin(x)
    x += 1
    return x


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (written_afterwards, 1),
        (last_state_is_listed, 0),
        (changed_in_some_iterations, 0),
        (bound(programs.prefixes), 0),
    ],
)
def test_what_works_unrolled_is_not_refused(function, loops):
    assert count(check(function, (INPUTS[0],), decompose=False), "while_loop") == loops


def test_a_listed_row_can_be_written_under_a_gradient():
    def listed(xs):
        rows = [xs * i for i in range(N)]
        rows[3][0] = 5
        return torch.stack(rows)

    graph = export(listed, torch.tensor(INPUTS[0], requires_grad=True), as_given=True).module()
    assert_same(value_and_slope(graph, INPUTS[1]), value_and_slope(listed, INPUTS[1]))


def test_dropout_in_a_long_loop_draws_eagers_numbers():
    layers = torch.nn.Sequential(torch.nn.Linear(N, N), torch.nn.Dropout())

    class Deep(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = layers

        def forward(self, x):
            for _ in range(N):
                x = self.layers(x)
            return x

    results = []
    for run in export(Deep(), INPUTS[0]).module(), Deep():
        torch.manual_seed(0)
        results.append(run(*tensors(INPUTS[:1])))
    assert_same(*results)
