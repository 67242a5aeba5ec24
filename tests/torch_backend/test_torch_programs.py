"""Every program, exported once, gets its pinned verdict against plain Python on NumPy; and the examples."""

import runpy
from pathlib import Path

import pinned_verdicts
import pytest
import run_programs
from torch_oracle import torch

import autograph_lite as ag

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = [
    pytest.param(path, name, id=f"{path.stem}.{name}") for path, name in run_programs.find(pinned_verdicts.FOLDERS)
]
# In PyTorch its list holds views of the argument, which `*=` then changes on some paths only.
REFUSED = {"slide_tiles": "This changes a tensor in place"}


@pytest.mark.long
@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_program_gets_its_pinned_verdict(path, name):
    verdict, passed, detail = run_programs.judge(path, name, "torch-export", "autograph_lite")
    pinned_verdicts.check(path, name, "torch-export", verdict, detail)
    if name in REFUSED:
        assert verdict == "refused" and REFUSED[name] in detail
    elif path.parent.name == "programs":  # Some of the faults use what PyTorch lacks.
        assert passed, f"{verdict}: {detail}"


def test_a_generator_changes_its_argument_in_place_as_in_eager_pytorch():
    program = run_programs.load(ROOT / "tests" / "dynamic" / "control.py").generator_with_a_traced_loop

    class Model(torch.nn.Module):
        def forward(self, n):
            return ag.convert(program)(torch, n.clone())

    got = torch.export.export(Model(), (torch.tensor(7),)).module()(torch.tensor(9041))
    assert list(map(int, got)) == list(map(int, program(torch, torch.tensor(9041))))


@pytest.mark.long
def test_generate_example():
    transformers = pytest.importorskip("transformers")
    example = runpy.run_path(str(ROOT / "examples" / "generate.py"))
    torch.manual_seed(0)
    sizes = dict(vocab_size=12, n_positions=32, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(initializer_range=1.0, **sizes)).eval()
    prompts = [[1, 2, 3], [7, 7, 1], [4, 9, 10]]
    stop_token = example["Generate"](model, 0)(torch.tensor(prompts[:1]))[0, -1].item()
    results = example["generate_both_ways"](model, stop_token, prompts)
    assert all(from_graph == from_eager for from_graph, from_eager in results)
    assert len({len(from_graph) for from_graph, _ in results}) > 1


def test_onnx_example(capsys):
    pytest.importorskip("onnxruntime"), pytest.importorskip("onnxscript")
    runpy.run_path(str(ROOT / "examples" / "onnx_export.py"), run_name="__main__")
    assert capsys.readouterr().out.count("onnxruntime agrees") == 3


@pytest.mark.long
def test_the_package_is_first_used_inside_an_export(tmp_path, run_python):
    (tmp_path / "late.py").write_text("""
import torch
import autograph_lite as ag

def larger(a, b):
    return max(a, b) if a > 0 else min(a, b)

class Model(torch.nn.Module):
    def forward(self, a, b):
        return ag.convert(larger)(a, b)

graph = torch.export.export(Model(), (torch.tensor(1), torch.tensor(2))).module()
print(*(int(graph(torch.tensor(a), torch.tensor(2))) for a in (1, 3, -1)))
""")
    assert run_python("late.py").stdout == "2 3 -1\n"
