"""Exporting a converted function, with the function itself, run op by op, as the oracle."""

import copy
import io

import pytest

import autograph_lite as ag

torch = pytest.importorskip("torch")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def tensors(values):
    return tuple(value.detach().clone() if torch.is_tensor(value) else torch.tensor(value) for value in values)


def export(function, *example, **keywords):
    model = ag.convert(function) if isinstance(function, torch.nn.Module) else Function(ag.convert(function))
    return torch.export.export(model, example if keywords.pop("as_given", False) else tensors(example), **keywords)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


def assert_same(got, wanted):
    got, wanted = (torch.utils._pytree.tree_leaves(value) for value in (got, wanted))
    assert len(got) == len(wanted)
    for a, b in zip(got, wanted):
        if torch.is_tensor(b):
            torch.testing.assert_close(a, b, equal_nan=True)
        else:
            assert (a.item() if torch.is_tensor(a) else a) == b


def check(function, *cases, decompose=True):
    """The graph gives the function's results, and leaves its arguments as the function does."""
    program = export(function, *cases[0])
    for graph in [program.module()] + ([program.run_decompositions().module()] if decompose else []):
        for case in cases:
            ours, theirs = tensors(case), tensors(case)
            assert_same(graph(*ours), function(*theirs))
            assert_same([value for value in ours if value.ndim], [value for value in theirs if value.ndim])
    return program


def check_gradient(function, *cases):
    """The same for the gradient with respect to the first argument."""

    def arguments(case):
        first, *rest = tensors(case)
        return first.requires_grad_(), *rest

    graph = export(function, *arguments(cases[0]), as_given=True).module()
    for case in cases:
        slopes = []
        for run in graph, function:
            given = arguments(case)
            slopes.append(torch.autograd.grad(run(*given) + 0 * given[0].sum(), given[0]))
        assert_same(*slopes)


def check_calls(model, *cases, decompose=False):
    """A series of calls gives the same results, and leaves the same buffers."""
    eager = copy.deepcopy(model)
    program = export(model, *cases[0])
    graph = (program.run_decompositions() if decompose else program).module()
    for case in cases:
        assert_same(graph(*tensors(case)), eager(*tensors(case)))
        for name, buffer in eager.named_buffers():
            assert_same(graph.get_buffer(name), buffer)


def count(program, operator):
    graphs = [module.graph for module in program.graph_module.modules()]
    return sum(node.target is getattr(torch.ops.higher_order, operator) for graph in graphs for node in graph.nodes)
