"""Send a model that branches and loops to ONNX, and run it with onnxruntime.

python examples/onnx_export.py        # needs torch, onnxscript and onnxruntime
"""

import onnxruntime
import torch

import autograph_lite as ag


@ag.convert
class Refiner(torch.nn.Module):
    """Refines its state until that settles, and then answers with one of two heads."""

    def __init__(self):
        super().__init__()
        self.cell, self.calm, self.excited = torch.nn.Linear(4, 4), torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)

    def forward(self, x):
        state, steps = torch.zeros_like(x), 0
        while steps < 50:
            previous, state = state, torch.tanh(self.cell(state) + x)
            steps += 1
            if (state - previous).abs().max() < 1e-3:
                break
        if state.mean() > 0:
            return self.excited(state), steps
        return self.calm(state), steps


def main():
    torch.manual_seed(0)
    model = Refiner().eval()
    with torch.no_grad():
        program = torch.export.export(model, (torch.zeros(4),))
    onnx_model = torch.onnx.export(program, verbose=False).model_proto
    session = onnxruntime.InferenceSession(onnx_model.SerializeToString())
    for x in torch.full((4,), 3.0), torch.full((4,), -0.5), torch.randn(4):
        answer, steps = session.run(None, {"x": x.numpy()})
        wanted, wanted_steps = model(x)
        torch.testing.assert_close(torch.from_numpy(answer), wanted)
        assert steps == wanted_steps
        print(f"onnxruntime agrees with PyTorch after {steps} steps: {answer}")


if __name__ == "__main__":
    main()
