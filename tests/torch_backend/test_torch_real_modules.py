"""What models do that nobody adapted for export. Eager PyTorch is the oracle."""

import logging
import types

import pytest
from torch_oracle import Function, assert_same, check, check_calls, count, export, reloaded, tensors, torch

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


class Hit(Layers):
    def forward(self, x):
        for i in (x > 0).nonzero():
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
@pytest.mark.parametrize("model", [Chosen, Indexed, Named, Listed, Hit, Unpacked, TwoRegions])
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


class Holding(nn.Module):
    shared = 0

    def __init__(self, step):
        super().__init__()
        self.step, self.drop, self.total = step, nn.Dropout(1.0), torch.zeros(())
        self.count, self.table, self.row, self.record = 0, {"n": 0}, [0], types.SimpleNamespace(n=0)

    def forward(self, x):
        return self.step(self, x)


def in_a_dict(model, x):
    if x.sum() > 0:
        model.table["n"] += 1
    return x * model.table["n"]


def in_a_dict_after_a_plain_change(model, x):
    model.table["n"] = model.table.get("n") * 2
    return in_a_dict(model, x)


def in_a_list(model, x):
    if x.sum() > 0:
        model.row[-1] = 1
    return x * sum(model.row)


def in_a_record(model, x):
    while x.sum() > 1:
        x, model.record.n = x / 2, model.record.n + 1
    return x * model.record.n


def in_the_class(model, x):
    if x.sum() > 0:
        type(model).shared += 1
    return x * model.shared


def by_way_of_a_variable(model, x):
    model.count = model.count + 1 if x.sum() > 0 else model.count
    return x * model.count


def in_a_layer(model, x):
    y = model.drop(x)
    if x.sum() < 0:
        model.drop.eval()
    return y


def in_a_tested_tensor(model, x):
    y = x * 2 if model.total > 0 else x
    model.total.add_(1)
    return y


IN_CONTAINERS = [in_a_dict, in_a_dict_after_a_plain_change, in_a_list]


@pytest.mark.parametrize(
    "step", [*IN_CONTAINERS, in_a_record, in_the_class, by_way_of_a_variable, in_a_layer, in_a_tested_tensor]
)
def test_state_that_the_program_would_forget_is_refused(step, monkeypatch):
    monkeypatch.setattr(Holding, "shared", 0)
    with pytest.raises(ag.StagingError, match=r"test_torch_real_modules.py:\d+.*register_buffer"):
        export(Holding(step), *SIGNS[0])


def reset_first(model, x):
    model.table["n"] = 0
    return in_a_dict(model, x)


def set_by_both_arms(model, x):
    if x.sum() > 0:
        model.count = 1
    else:
        model.count = 2
    return x * model.count


@pytest.mark.parametrize("step", [reset_first, set_by_both_arms])
def test_state_that_each_call_sets_is_no_obstacle(step):
    check_calls(Holding(step), *SIGNS)


def test_an_assignment_to_data_is_refused_outside_a_branch_too():
    def f(x):
        y = torch.zeros(3)
        y.data = x * 1
        return y + 0

    with pytest.raises(ag.StagingError, match="`data` is assigned"):
        export(f, *SIGNS[0])


def written_through_data(x):
    total = torch.zeros(3)
    total.data.add_(x.data)
    return x * 2 if total.sum() > 0 else x


def constant_under_autocast(x):
    near_one = torch.full((1, 1), 1.001)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        square = near_one @ near_one
    return x * 2 if square.float() > 1 else x


def constant_that_fails_on_no_path_taken(x):
    if x.sum() > 100 and (torch.tensor([1, 2]) // torch.tensor([0, 0])).any():
        return -x
    return x


def tensor_of_listed_floats(x):
    return torch.tensor(x[x > 0].tolist())


@pytest.mark.parametrize(
    "f", [written_through_data, constant_under_autocast, constant_that_fails_on_no_path_taken, tensor_of_listed_floats]
)
def test_the_edges_of_constants_and_lists(f):
    with torch.no_grad():
        check(f, *SIGNS, decompose=False)


def first_if_any(x):
    kept = x[x > 0]
    return kept[0] + kept[-1] if len(kept) else x[0]


def grown_from_a_selection(x):
    grown = x.new_zeros(0)
    for value in x[x > 0]:
        grown = torch.cat([grown, value[None] * 2])
    return grown


@pytest.mark.parametrize("f", [first_if_any, grown_from_a_selection])
def test_a_decomposed_program_takes_an_empty_selection(f):
    with torch.no_grad():
        check(f, *SIGNS, ([-1.0, -1.0, -1.0],))


def test_a_program_loads_where_a_branch_assumes_a_size():
    def f(x):
        kept = x[x > 0]
        return kept * x if len(kept) == 3 else x

    graph = reloaded(export(f, *SIGNS[0])).module()
    for (x,) in map(tensors, SIGNS):
        assert_same(graph(x), f(x))


def test_a_list_of_some_selections_is_refused():
    def f(x):
        parts = []
        for least in range(3):
            kept = x[x > least]
            if kept.numel() == 0:
                continue
            parts.append(kept)
        return torch.cat(parts) if parts else x[:0]

    with pytest.raises(ag.StagingError, match="A list of traced length holds tensors"):
        export(f, *SIGNS[0])


def test_a_layer_that_is_chosen_for_the_next_call_is_refused():
    def step(model, x):
        y = model.activation(x)
        if x.sum() < 0:
            model.activation = torch.cos
        return y

    model = Holding(step)
    model.activation = torch.sin
    with pytest.raises(ag.StagingError, match="activation.*register_buffer"):
        export(model, *SIGNS[0])


def keyword_on_some_paths(x):
    def scaled(x, **given):
        return x * given.get("scale", 5) + list(given).index("last")

    options = {"first": 1}
    if x.sum() > 0:
        options["scale"] = x.max()
    options["later"] = 2
    return scaled(x, **options, last=0)


def one_row_on_some_paths(x):
    rows = torch.stack([x, -x]) if x.sum() > 0 else x[None]
    both = torch.ones(2, 3)
    both += rows
    return rows * both + torch.where(both > 1, rows, 0), rows.expand(2, -1) + 0, rows + 1


@pytest.mark.parametrize("f", [keyword_on_some_paths, one_row_on_some_paths])
def test_what_an_optional_mask_leads_to(f):
    with torch.no_grad():
        check(f, *SIGNS)
