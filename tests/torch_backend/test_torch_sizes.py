"""Tensors whose size differs between paths or iterations."""

import pytest
from torch_oracle import Function, assert_same, check, check_gradient, reloaded, tensors, torch

import autograph_lite as ag

RISING, FALLING = ([3.0, 1.0, 4.0, 1.5, 5.0, 9.0],), ([-1.0, -2.0, -3.0, -1.5, -5.0, -9.0],)


def subset(x):
    kept = x[x > 2] if x[0] > 0 else x[:2]
    return (kept * kept).sum()


def thinned(x):
    while len(x) > 2:
        x = x[x > x.mean()] * 1.5
    return (x * x).sum()


def continued(x):
    while x.abs().sum() < 100:
        x = torch.cat([x, x[-1:] * 2])
    return x


def first_small_selection(x):
    for level in range(20):
        kept = x[x > level]
        if len(kept) < 3:
            break
    return kept, level


def largest_positive(x):
    try:
        return x[x > 0].max(), max(x[x > 2])
    except RuntimeError:
        return -x[0], x[0]


@pytest.mark.parametrize("function", [subset, thinned])
def test_gradient(function):
    check_gradient(function, RISING, FALLING)


@pytest.mark.parametrize("function", [continued, first_small_selection, largest_positive])
def test_value(function):
    check(function, RISING, FALLING, decompose=False)


def test_a_program_for_inference_is_decomposed_and_saved():
    with torch.no_grad():
        program = check(thinned, RISING, FALLING)
    assert_same(reloaded(program).module()(*tensors(RISING)), thinned(*tensors(RISING)))


def test_growing_past_the_capacity_fails_a_check():
    graph = torch.export.export(Function(ag.convert(continued, capacity=4)), (torch.ones(2),)).module()
    assert graph(torch.tensor([1.0, 20.0])).tolist() == [1, 20, 40, 80]
    with pytest.raises(RuntimeError, match=r"sizes.py:\d+: An array here outgrows the `capacity` option"):
        graph(torch.tensor([0.01, 0.01]))


def test_a_write_that_would_miss_the_first_tensor_is_refused():
    def marked(x):
        kept = x[: (x > 0).sum()]
        while len(kept) > 2:
            kept[0] = 0.0
            kept = kept[kept > kept.mean()]
        return x.sum()

    with pytest.raises(ag.StagingError, match="changes a tensor in place"):
        check(marked, RISING)
