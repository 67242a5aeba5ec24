"""Python numbers that a graph must hold, and sizes that are known only when it runs."""

import math

import pytest
from torch_oracle import assert_same, check, count, export, reloaded, torch

import autograph_lite as ag


def test_augmented_assignment_rebinds_a_number():
    def f(n):
        i = before = 0
        while i < n:
            before = i
            i += 1
        after = i + 1
        kept = after
        after /= 2
        return before, i, kept, after

    check(f, [3], [0])


def test_a_float_is_as_wide_as_pythons():
    def f(limit):
        t, iterations = 0.0, 0
        while t < float(limit):
            t += 0.1
            iterations += 1
        return iterations, t, 1 / (iterations + 2), 2 - t

    check(f, [1.0], [0.0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32])
def test_a_number_takes_the_dtype_of_the_tensor(dtype):
    def f(x):
        scale, step = (0.5, 2) if x[0] > 0 else (2.0, 3)
        made = torch.tensor([scale, step]), torch.where(x > 0, x, step), x.clamp(max=step)
        return x[0] * scale, x * scale, x[0] + step, step - x, made

    check(f, [torch.tensor([1, 4], dtype=dtype)], [torch.tensor([-1, 4], dtype=dtype)], decompose=False)


def test_item_and_math_inside_later_bodies():
    def f(x):
        top = x.max().item()
        while x.sum() < 3 * top:
            x = x + math.sqrt(top) + math.pow(top, 0.5)
        return x

    check(f, [[1.0, 4.0]], [[9.0, 0.0]])


def test_an_integer_can_be_a_size():
    def f(x):
        k = 2 if x[0] > 0 else 1
        return torch.ones(k).sum() + x.topk(k).values.sum() + x[:k].sum() + torch.arange(k).sum()

    check(f, [[1.0, 4.0, 2.0]], [[-1.0, 4.0, 2.0]], decompose=False)


def test_dynamic_batch_size():
    def f(x):
        batch = x.shape[0]
        total = torch.zeros(batch)
        for row in x:
            total = total + row.sum() / len(x)
        if batch == 1:
            total = total - 100
        elif batch > 3 and total[0] > 0:
            total = total + x.reshape(batch * 2)[:batch].sum() + max(batch, 4)
        for i in range(batch // 2):
            total[i] = -1
        while x.sum() < 20:
            x = x * 2 + x.new_ones(batch, 1)
        return total, x

    program = export(f, torch.ones(3, 2), dynamic_shapes=(({0: torch.export.Dim("batch", max=64)},),))
    assert count(program, "while_loop") == 3
    for form in program, reloaded(program), program.run_decompositions():
        for size in 1, 2, 5:
            assert_same(form.module()(torch.ones(size, 2)), f(torch.ones(size, 2)))


def test_a_size_that_is_first_computed_inside_a_branch():
    def f(x):
        flat = x.flatten()
        if x.sum() > 0:
            x = x + flat.shape[0] + len(x) / 2
        return x * flat.shape[0]

    program = export(f, torch.ones(3, 2), dynamic_shapes=(({0: torch.export.Dim("batch")},),))
    for x in torch.ones(4, 2), -torch.ones(2, 2):
        assert_same(program.module()(x), f(x))


def test_unconverted_code_that_needs_a_value_is_named():
    @ag.do_not_convert
    def sign(x):
        return 1 if x > 0 else -1

    def f(x):
        return x * sign(x)

    with pytest.raises(ag.StagingError, match="sign` needs the value"):
        export(f, 1.0)
