"""Converted code directly under `torch.compile`, and beside other frameworks and other versions."""

import threading

import pytest
from torch_oracle import assert_same, export, torch

import autograph_lite as ag


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def halve(x):
    while x.sum() > 1:
        x = x / 2
    return x


@ag.convert
def branching(x):
    x[0] += 1
    if x.sum() > 0:
        return halve(x) * 3
    return -x


def test_graph_breaks_give_the_eager_result():
    compiled = torch.compile(branching, backend="eager")
    for values in [3.0, 4.0], [-3.0, 1.0]:
        ours, theirs = torch.tensor(values), torch.tensor(values)
        assert_same((compiled(ours), ours), (branching(theirs), theirs))


def test_fullgraph_is_refused_with_the_export_route():
    with pytest.raises(ag.StagingError, match=r"test_torch_compile.py:\d+: .*torch.export.export"):
        torch.compile(branching, backend="eager", fullgraph=True)(torch.ones(2))


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factor, self.layers = 2, torch.nn.ModuleList([torch.nn.Tanh()])

    def forward(self, x):
        with torch.no_grad():
            for layer in self.layers:
                x = layer(x.T)
        try:
            return x * self.factor if self.training else x[:1]
        except KeyError:
            return x


def test_plain_control_flow_is_one_graph_that_never_goes_stale():
    model, x = ag.convert(Scaled()), torch.ones(2, 2)
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    for change in lambda: None, lambda: setattr(model, "factor", 5), model.eval:
        change()
        assert_same(compiled(x), model(x))


def test_conversion_may_come_before_the_import_of_torch(run_python, tmp_path):
    (tmp_path / "early.py").write_text(
        "import autograph_lite as ag\n"
        "@ag.convert\n"
        "def f(x):\n"
        "    return x * 2 if x > 0 else x\n"
        "import torch\n"
        "print(torch.compile(f, backend='eager')(torch.tensor(2)).item())\n"
    )
    assert run_python("early.py").stdout == "4\n"


def test_another_thread_stays_eager_during_an_export():
    results, x = [], torch.tensor([3.0, 4.0])

    @ag.do_not_convert
    def meanwhile():
        thread = threading.Thread(target=lambda: results.append(branching(x).tolist()))
        thread.start()
        thread.join()

    export(lambda x: meanwhile() or x, 1.0)
    assert results == [[1.5, 1.5]]


def test_two_frameworks_in_one_construct_are_refused():
    jnp = pytest.importorskip("jax.numpy")
    other = jnp.ones(2)
    with pytest.raises(ag.StagingError, match="both torch and jax"):
        export(lambda x: x if x.sum() > 0 else other, [1.0, 2.0])


def test_a_pytorch_without_a_private_name_is_refused(monkeypatch):
    from autograph_lite.frameworks.torch import private

    monkeypatch.setattr(private, "_NEEDED", "ops.higher_order.removed")
    assert branching(torch.zeros(2)).tolist() == [3, 0]
    with pytest.raises(ag.StagingError, match=r"PyTorch .* has no `ops.higher_order.removed`"):
        export(branching, [1.0, 2.0])
