import functools
import math

import pytest
import unneeded_values
from torch_oracle import assert_same, check_gradient, count, export, reloaded, torch

import autograph_lite as ag


def test_a_loop_of_zero_iterations_adds_no_gradient_and_no_nan():
    def f(x, n):
        scale = x * 1
        for _ in range(n):
            x = torch.sqrt(x) / scale
        return x

    check_gradient(f, [4.0, 2], [-4.0, 0], [0.0, 0])


def test_a_loop_of_zero_iterations_whose_body_would_fail():
    def f(x, i):
        total = x.sum()
        while i < len(x):
            total, i = total * x[i], i + 1
        return total

    check_gradient(f, [[2.0, 3.0], 1], [[2.0, 3.0], 2])


def test_a_carry_that_starts_as_a_constant():
    def f(x, n):
        total = 0
        for _ in range(n):
            total = total * x + x
        return total

    check_gradient(f, [1.5, 3])


def test_a_branch_that_sets_a_flag_and_a_wide_integer():
    def f(x):
        done, code = False, 1
        if x > 0:
            x, done, code = torch.log(x), True, -(2**62) - 1
        return x * (2 if done else 3) * (code % 7)

    check_gradient(f, [2.0], [0.0])


def test_nested_loops_with_a_break_and_a_write():
    def f(x, n):
        out = torch.zeros(3)
        for i in range(n):
            h = x
            while h < 5:
                h = h * x
            out[i] = h * i
            if out.sum() > 7:
                break
        return out.sum()

    check_gradient(f, [2.0, 3], [6.0, 2])


def test_operands_and_results_may_be_changed_afterwards():
    def f(x):
        shift = torch.ones(())
        for step in torch.linspace(0, 1, 17):
            x = torch.sin(x + shift) + step
        shift += 1
        x += shift
        return x

    check_gradient(f, [0.5])


class Noisy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = torch.nn.Linear(2, 2), torch.nn.Dropout(0.5)

    def forward(self, x):
        if x.sum() > 0:
            x = self.dropout(self.linear(x))
        return x


def test_dropout_in_a_differentiated_branch_is_refused():
    with pytest.raises(ag.StagingError, match=r"test_torch_gradients.py:\d+: .* random numbers"):
        export(Noisy(), [1.0, 2.0])


def test_dropout_is_fine_when_it_is_off_or_not_differentiated():
    model, x = Noisy(), torch.ones(2)
    with torch.no_grad():
        graph = export(model, x).module()
    for seed in range(3):
        results = []
        for run in graph, model:
            torch.manual_seed(seed)
            results.append(run(x))
        assert_same(*results)
    assert_same(export(model.eval(), x).module()(x), model(x))


def power(x, n):
    y = torch.ones(())
    for _ in range(n):
        y = y * x
    return y


def test_a_loop_is_repaired_even_if_the_example_needed_no_gradient():
    x = torch.tensor(2.0, requires_grad=True)
    graph = export(power, 2.0, 1).module()
    assert torch.autograd.grad(graph(x, torch.tensor(3)), x)[0] == 12


def test_a_loop_exported_without_gradients_has_none():
    with torch.no_grad():
        graph = export(power, 2.0, 1).module()
    assert not graph(torch.tensor(2.0, requires_grad=True), torch.tensor(3)).requires_grad


def test_no_grad_inside_a_branch():
    def f(x):
        if x > 0:
            with torch.no_grad():
                scale = x * 3
            x = x * scale
        return x

    check_gradient(f, [2.0], [-1.0])


def test_a_loop_of_zero_iterations_that_zeros_would_never_leave():
    def f(x):
        while x < 1:
            x = x * 2
        return x * x

    check_gradient(f, [0.3], [5.0])


def test_nested_loops_of_zero_iterations_need_no_conditional():
    def f(x, n):
        for _ in range(n):
            while x.sum() < 1:
                x = torch.sqrt(x) * 2
            x = x / 8
        return x.sum()

    check_gradient(f, [[0.01, 0.02], 2], [[0.0, -1.0], 0], [[4.0, 0.0], 1])
    assert count(export(f, [0.01, 0.02], 2), "cond") == 0


@pytest.mark.parametrize("name", sorted(unneeded_values.PROGRAMS.keys() - {"clip_by_unit_vector"}))
def test_value_that_the_path_does_not_need_adds_no_nan(name):
    function = functools.partial(unneeded_values.PROGRAMS[name], torch)
    check_gradient(function, *([point] for point in unneeded_values.POINTS[:2]))


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, 200.0, math.inf, -math.inf, math.nan]
FORMULAS = {
    **{name: getattr(torch, name) for name in "acos acosh asin atanh exp expm1 log log1p log2 rsqrt sqrt".split()},
    "inverse": lambda x: 1 / x,
    "quotient": lambda x: x / x.t().clone(),
    "powers": lambda x: x**-2 + x**1.5,
    "traced power": lambda x: x ** x.t().detach().nan_to_num(3, 1.5, 0.5),
    "product": lambda x: x.log() * x.t().nan_to_num(1, 2, 3),
    "square": lambda x: x.log().square() + x.log() ** 2,
    "bounded": lambda x: x.sqrt().tanh().sin(),
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_guarded_operator_keeps_its_values_and_its_slopes(formula):
    def f(x, needed):
        y = formula(x)
        return y if needed else x * 2

    x = torch.tensor(SPECIAL).repeat(len(SPECIAL), 1).requires_grad_()
    graph = export(f, x, torch.tensor(True), as_given=True).module()
    for needed in torch.tensor(True), torch.tensor(False):
        got, wanted = (run(x, needed) for run in (graph, f))
        torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(got[got == 0].signbit(), wanted[got == 0].signbit())
        got, wanted = (torch.autograd.grad(y.sum(), x)[0] for y in (got, wanted))
        finite = wanted.isfinite()
        assert_same(got[finite], wanted[finite])
        infinite = wanted.isinf() & x.isfinite()  # At minus infinity, a fractional power's slope has no true sign.
        assert_same(got[infinite], wanted[infinite])
        assert not got[~finite].isfinite().any()


def test_needed_value_keeps_its_nan_and_gets_no_guard():
    def f(x):
        y = torch.sqrt(x) ** 2
        return torch.sin(y) if x < 1 else torch.cos(y)

    check_gradient(f, [0.0], [2.0])
    assert "isfinite" not in str(export(f, torch.ones((), requires_grad=True), as_given=True))


def test_no_guard_without_a_gradient_or_for_a_positive_operand():
    def normalised(x):
        y = x * torch.rsqrt(x.pow(2).mean() + 1e-6)
        return y if x[0] > 0 else x

    clip = functools.partial(unneeded_values.PROGRAMS["clip_by_sqrt"], torch)
    assert "isfinite" not in str(export(clip, [3.0, 4.0]))
    assert "isfinite" not in str(export(normalised, torch.ones(2, requires_grad=True), as_given=True))


def test_guards_survive_saving_and_compiling():
    clip = functools.partial(unneeded_values.PROGRAMS["clip_by_sqrt"], torch)
    x = torch.zeros(2, requires_grad=True)
    program = export(clip, x, as_given=True)
    for graph in reloaded(program).module(), torch.compile(program.module(), backend="aot_eager"):
        assert_same(torch.autograd.grad(graph(x), x)[0], torch.ones(2))
    assert_same(program.run_decompositions().module()(x + 1), clip(x + 1))


def test_loop_whose_every_iteration_is_needed_gets_no_guard():
    def newton(a):
        x = a
        while (x * x - a).abs() > 1e-4:
            x = (x + a / x) / 2
        return x

    check_gradient(newton, [2.0], [0.0])
    assert "isfinite" not in str(export(newton, torch.ones((), requires_grad=True), as_given=True))
