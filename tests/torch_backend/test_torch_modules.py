import copy
import io
import pickle

import pytest
from torch_oracle import assert_same, check_calls, count, export, reloaded, tensors, torch

import autograph_lite as ag

UP, DOWN = [[1.0, 2.0], [0.5, 0.1]], [[-1.0, -2.0], [0.5, 0.1]]


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)
        self.register_buffer("opened", torch.zeros(()))
        self.register_buffer("last", torch.zeros(2))

    def forward(self, x):
        if x.sum() > 0:
            self.opened += 1
            self.last = x[0].detach() * 2
            return self.linear(x) * self.opened.clone()
        return x + self.last


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = torch.nn.Sequential(Gate(), torch.nn.Tanh(), Gate())

    def forward(self, x):
        for _ in range(int(x[0, 0].abs())):
            x = x * 1.5
        return self.gates(x)


def test_an_instance_gives_a_module_of_the_same_class_and_state():
    model = Stack()
    converted = ag.convert(model)
    assert type(converted) is Stack and converted is not model and "forward" not in vars(model)
    assert list(converted.state_dict()) == list(model.state_dict())
    assert all(a is b for a, b in zip(converted.parameters(), model.parameters(), strict=True))
    twin = copy.deepcopy(converted)
    assert twin.forward.__self__ is twin
    assert_same(pickle.loads(pickle.dumps(converted))(*tensors([UP])), twin(*tensors([UP])))


@pytest.mark.parametrize("make", [Gate, Stack, lambda: torch.nn.Sequential(Gate(), Gate())])
@pytest.mark.parametrize("decompose", [False, True])
def test_buffers_that_a_branch_updates_persist(make, decompose):
    torch.manual_seed(0)
    with torch.no_grad():
        model = make()
        check_calls(model, [UP], [DOWN], [UP], [DOWN], decompose=decompose)
    assert not any("forward" in vars(module) for module in model.modules())


def test_a_decorated_class_and_a_decorated_forward():
    @ag.convert
    class Whole(torch.nn.Module):
        def forward(self, x):
            return x * 2 if x.sum() > 0 else x

    class Method(torch.nn.Sequential):
        @ag.convert
        def forward(self, x):
            return super().forward(x) if x[0, 0] != 0 else x

    for model in Whole(), Method(Gate()):
        graph = torch.export.export(model, tensors([UP])).module()
        assert_same(graph(*tensors([DOWN])), model(*tensors([DOWN])))


def test_hooks_still_run():
    model = Stack()
    model.gates[0].register_forward_pre_hook(lambda module, inputs: inputs[0] + 1)
    model.gates[2].register_forward_hook(lambda module, inputs, output: output * 10)
    model.register_forward_hook(lambda module, inputs, output: output - 3)
    check_calls(model, [UP], [DOWN])


def test_batch_statistics_change_only_on_the_path_that_uses_them():
    class Sometimes(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(2)

        def forward(self, x):
            return self.norm(x) if x.sum() > 0 else x

    check_calls(Sometimes(), [UP], [DOWN], [UP])
    with torch.no_grad():
        check_calls(Sometimes(), [UP], [DOWN], [UP], decompose=True)


def test_a_model_with_buffers_trains_for_several_steps():
    model = Gate()
    eager, graph = copy.deepcopy(model), export(model, UP).module()
    for case in UP, UP:
        for run in graph, eager:
            run(*tensors([case])).sum().backward()
    assert_same(graph.linear.weight.grad, eager.linear.weight.grad)
    assert not graph.opened.requires_grad


def test_shared_modules_and_plain_tensor_attributes():
    class Shared(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = self.second = Gate()
            self.offset = torch.tensor([1.0, 2.0])

        def forward(self, x):
            while x.abs().sum() < 9:
                x = x * 2 + self.offset[0] * torch.tensor([0.5, 0.25])
            return self.second(self.first(x))

    with torch.no_grad():
        check_calls(Shared(), [UP], [DOWN])


class Ponder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(2, 2)

    def forward(self, x, steps):
        if steps < 0:
            raise ValueError(f"{steps} steps")
        for _ in range(steps):
            x = torch.tanh(self.cell(x)) + x
            assert x.abs().max() < 100, "diverged"
        return x.sum()


@pytest.mark.parametrize("form", ["plain", "decomposed", "reloaded", "compiled"])
def test_the_program_survives_with_its_checks_and_gradients(form):
    model = Ponder()
    program = export(model, UP, 2)
    assert count(program, "while_loop") == 1
    program = {"decomposed": program.run_decompositions, "reloaded": lambda: reloaded(program)}.get(
        form, lambda: program
    )()
    graph = torch.compile(program.module(), backend="aot_eager") if form == "compiled" else program.module()
    for steps in 0, 3:
        results = [run(*tensors([DOWN, steps])) for run in (graph, model)]
        assert_same(*results)
    slopes = [torch.autograd.grad(result, list(run.parameters())) for result, run in zip(results, (graph, model))]
    assert_same(*slopes)
    with pytest.raises(RuntimeError, match=r"ValueError: <traced> steps \(.*test_torch_modules.py:\d+\)"):
        graph(*tensors([UP, -1]))
    with pytest.raises(RuntimeError, match="AssertionError: diverged"):
        graph(torch.full((2, 2), 500.0), torch.tensor(1))


def test_print_runs_on_its_path(capsys):
    def f(x):
        if x > 0:
            print(f"{{x}} is {x:.2f},", int(x))
        return x

    graph = export(f, 1.0).module()
    capsys.readouterr()
    graph(torch.tensor(-1.0)), graph(torch.tensor(2.5))
    assert capsys.readouterr().out == "{x} is 2.50, 2\n"


@torch.no_grad()
def magnitude(x):
    return x if x > 0 else -x


class Frozen(torch.nn.Module):
    @torch.no_grad()
    def forward(self, x):
        return magnitude(x) if x > -5 else x


def test_callees_under_no_grad_are_converted():
    check_calls(torch.nn.Sequential(Frozen()), [1.0], [-2.0], [-9.0])


def test_to_graph_of_a_module_is_a_module():
    graph = torch.export.export(ag.to_graph(Frozen()), (torch.tensor(1.0),)).module()
    assert graph(torch.tensor(-2.0)) == 2


class Scaled(torch.nn.Module):
    scale = 2

    def forward(self, x):
        return x * self.scale if x.sum() > 0 else x


def by_torch_save(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = {
    "shallow": copy.copy,
    "deep": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "save": by_torch_save,
    "replica": lambda model: model._replicate_for_data_parallel(),
    "converted again": ag.convert,
}


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_copy_of_a_converted_module_is_converted_and_has_its_own_attributes(copied):
    converted, x = ag.convert(Scaled()), torch.ones(2)
    first = copied(converted)
    second = COPIES["pickle"](copied(first))
    first.scale, second.scale = 3, 4
    assert type(second) is Scaled
    for model, scale in (converted, 2), (first, 3), (second, 4):
        assert_same(model(x), x * scale)
        assert_same(torch.export.export(model, (-x,)).module()(x), x * scale)


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_copy_of_a_converted_container_runs_its_own_layers(copied):
    model, x = copied(ag.convert(torch.nn.Sequential(Scaled()))), torch.ones(2)
    model._modules = {"0": Scaled(), "1": Scaled()}
    assert_same(torch.export.export(model, (-x,)).module()(x), x * 4)


def test_a_copy_keeps_a_forward_that_was_assigned_later():
    model = ag.convert(Scaled())
    model.forward = abs
    assert copy.copy(model)(-3) == copy.deepcopy(model)(-3) == 3


def test_a_deep_copy_of_a_parametrized_module():
    model = ag.convert(torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 2)))
    twin = copy.deepcopy(model)
    assert twin.forward.__self__ is twin
    assert_same(twin(torch.ones(2)), model(torch.ones(2)))
