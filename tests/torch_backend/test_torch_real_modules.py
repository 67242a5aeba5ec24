"""What models do that nobody adapted for export. Eager PyTorch is the oracle."""

import logging

import pytest
from torch_oracle import Function, assert_same, check, check_calls, count, export, torch

import autograph_lite as ag

nn = torch.nn
SIGNS = [([1.0, 2.0, 3.0],), ([-1.0, -2.0, 0.5],), ([1.0, 2.0, 3.0],)]


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b = nn.Linear(3, 3), nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        self.listed = nn.ModuleList(nn.Linear(3, 3) for _ in range(3))
        self.named = nn.ModuleDict({f"expert_{i}": nn.Linear(3, 3) for i in range(3)})


class Chosen(Layers):
    def forward(self, x):
        return (self.a if x.sum() > 0 else self.b)(x)


class Indexed(Layers):
    def forward(self, x):
        return self.listed[x.argmin()](x)


class Named(Layers):
    def forward(self, x):
        return self.named[f"expert_{x.argmin()}"](x)


class Listed(Layers):
    def forward(self, x):
        for i in (x > 0).nonzero().flatten().tolist():
            x = self.listed[i](x)
        return x


class Unpacked(Layers):
    def forward(self, x):
        low, _, high = x.tolist()
        return self.a(x) if low + high > 0 else x * high


class TwoRegions(Layers):
    def forward(self, x):
        for layer in self.a, self.b:
            with torch.no_grad():
                hit = (x > 0).nonzero()
            for i in hit:
                x = layer(x) + i
        return x


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("model", [Chosen, Indexed, Named, Listed, Unpacked, TwoRegions])
def test_a_module_or_a_value_is_chosen_by_a_tensor(model, gradients):
    with torch.set_grad_enabled(gradients):
        check_calls(model(), *SIGNS)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_layer_in_a_loop(layer):
    class Repeat(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer(3, 3)

        def forward(self, x, rounds):
            for _ in range(rounds):
                x, _ = self.layer(x)
            return x

    x = torch.randn(4, 2, 3)
    with torch.no_grad():
        check_calls(Repeat(), (x, 2), (x, 5), (x, 0))


def test_a_plain_attribute_that_guards_a_buffer_is_refused():
    class Stale(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", torch.ones(()))
            self.grown = False

        def forward(self, x):
            if x > 4:
                self.scale, self.grown = x.clone(), True
            elif self.grown:
                self.scale, self.grown = torch.ones(()), False
            return x / self.scale

    with pytest.raises(ag.StagingError, match="grown.*buffer"):
        export(Stale(), 2.0)


def test_an_assignment_to_data_in_a_branch_is_refused():
    def f(x):
        y = x * 1
        if x > 0:
            y.data = y + 10
        return y + 0

    with pytest.raises(ag.StagingError, match="`data` is assigned"):
        export(f, 2.0)


def test_a_test_of_a_constant_tensor_is_plain():
    def f(x):
        stop = torch.tensor([2, 3])
        if (stop < 0).any():
            logging.warning(f"negative: {stop}")
            return None
        return x + stop[0]

    assert count(check(f, *SIGNS), "cond") == 0


def test_a_constant_that_a_branch_wrote_is_not_plain():
    def f(x):
        flag = torch.tensor([0])
        if x.sum() > 0:
            flag[0] = 1
        return x * 2 if flag.any() else x

    check(f, *SIGNS)


def test_locals_bars_only_the_branches_that_it_can_observe():
    def f(x, scale=2):
        given = dict(locals())
        if x.sum() > 0:
            x = x * given["scale"]
        return x

    check(f, *SIGNS)


def test_a_selection_may_turn_out_empty():
    def f(scores):
        kept = scores[scores > 0.75]
        if kept.numel() == 0:
            return torch.empty(0)
        return kept / kept.max()

    with torch.no_grad():
        check(f, *SIGNS)


def test_attention_over_two_tensors_that_grow_together():
    def f(x, rounds):
        keys, mask = torch.stack([x, -x])[None, None], torch.ones(1, 1, 1, 2, dtype=torch.bool)
        for _ in range(rounds):
            new = nn.functional.scaled_dot_product_attention(keys[:, :, -1:], keys, keys, mask).sin()
            keys, mask = torch.cat([keys, new], 2), torch.cat([mask, new[..., :1] > 0], 3)
        return keys

    with torch.no_grad():
        check(f, (*SIGNS[0], 3), (*SIGNS[1], 6), (*SIGNS[1], 0))


@pytest.mark.long
def test_the_text_of_a_check_stays_text_in_compiled_code():
    def f(x):
        assert x.sum() > 0, 'a "quote", a \\ and\na second line'
        return x * 2

    torch.compiler.reset()
    compiled = torch.compile(torch.export.export(Function(ag.convert(f)), (torch.ones(3),)).module())
    assert_same(compiled(torch.ones(3)), f(torch.ones(3)))
    with pytest.raises(RuntimeError, match=r'a "quote", a \\ and\na second line'):
        compiled(-torch.ones(3))


def test_a_tensor_of_one_integer_is_an_index():
    def f(x):
        for hit in (x > 0).nonzero():
            x = x + [1.0, 10.0, 100.0][hit]
        return x

    with torch.no_grad():
        check(f, *SIGNS)
